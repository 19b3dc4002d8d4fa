"""The prompts of reviews and investigations."""

from functools import partial

from teamtree.runner import instructions

prompt = partial(instructions.prompt, package=__name__)
