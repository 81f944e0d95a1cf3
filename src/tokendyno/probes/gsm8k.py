"""The built-in GSM8K task, whose settings are in gsm8k.toml."""

from copy import deepcopy
from typing import Any

from tokendyno.base.data import table_beside

NAME = "gsm8k"
FIELDS = ("question", "answer")
ANSWER_MARK = "#### "


def settings(*, local: bool) -> dict[str, Any]:
    table = deepcopy(table_beside(__file__))  # lm-eval changes what it is given.
    own_examples = {"fewshot_config": {"sampler": "first_n", "samples": table["examples"]}}
    return {**table["settings"], **(own_examples if local else {"fewshot_split": "train"})}
