"""What the engine itself says to a model."""

from functools import partial

from teamtree.config.prompts import read_prompt

prompt = partial(read_prompt, __name__)
