"""Slots: what a launch leaves open until it starts, so that it stays out of fingerprints.

A slot is written `@{name}` in a server's argv, environment, set-up steps and files.

| Slot | Is filled with |
|---|---|
| `host` | The address to listen on |
| `address` | The address at which other nodes reach this process |
| `port`, `port:NAME` | A free port: the one to serve on, and any further one |
| `files` | The folder that holds the recipe's `files` |
| `model` | The staged weights, or else the model's name |
| `gguf:PRECISION` | The model as a GGUF file |
| `worker`, `node_rank` | This worker's number in its role, and this node's in its worker, from 0 |
| `ROLE.N.address`, `ROLE.N.port`, `ROLE.N.port:NAME` | The same for worker N's first node |
| `leader.address`, `leader.port:NAME` | The same for this worker's first node |
"""

import re
from collections.abc import Callable

_SLOT = re.compile(r"@\{([\w.:-]+)\}")
_QUOTED_NUMBER = re.compile(r"""(["'])(@\{([\w.-]+\.)?(port(:[\w-]+)?|worker|node_rank)\})\1""")


def slot(name: str) -> str:
    return f"@{{{name}}}"


def slots_in(text: str) -> list[str]:
    return _SLOT.findall(text)


def fill(text: str, value_of: Callable[[str], str]) -> str:
    return _SLOT.sub(lambda match: value_of(match[1]), text)


def unquote_numbers(text: str) -> str:
    """JSON or YAML in which a slot that is filled with a number is not a string."""
    return _QUOTED_NUMBER.sub(r"\2", text)
