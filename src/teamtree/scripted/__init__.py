"""A loopback Messages server that plays a script for each member. It needs no key and no model."""

from teamtree.scripted.files import load_script
from teamtree.scripted.request import Request, Result
from teamtree.scripted.server import ScriptedServer, ScriptError, has_called, was_sent
from teamtree.scripted.steps import Script, Step, call, fail, reply, say, think

__all__ = [
    "Request",
    "Result",
    "Script",
    "ScriptError",
    "ScriptedServer",
    "Step",
    "call",
    "fail",
    "has_called",
    "load_script",
    "reply",
    "say",
    "think",
    "was_sent",
]
