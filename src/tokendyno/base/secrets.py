"""What a secret is, and how it is kept out of recipes, results and logs."""

import os
import re
from collections.abc import Iterable
from typing import Any

MASK = "***"

_SECRET_NAME = re.compile(
    r"(^|_)((HF|HUB|AUTH|ACCESS|API|SESSION|GITHUB)_TOKEN|(API|ACCESS|SECRET)_?KEY"
    r"|SECRET|PASSWORD|AUTHORIZATION)$"
)
# Any other "token" may be a model's, as in `eos-token: </s>` or `pard-token: 128020`.
_TOKEN_NAME = re.compile(r"(^|_)TOKEN$")
_TOKEN_VALUE = re.compile(r"[\w.+/=:~-]{8,}")
_SHORTEST_MASKED = 6  # Masking a shorter value would garble the text around it.
_FLAG_WITH_SECRET = re.compile(r"""(--api-key|--header|-H)([ =])("[^"]*"|'[^']*'|\S+)""")
# A workflow's tokens, its store's keys, and the files through which it can change later steps.
_OF_WORKFLOW = re.compile(
    r"(ACTIONS|AWS|GH)_\w+|GITHUB_(TOKEN|ENV|PATH|OUTPUT|STATE)|TOKENDYNO_\w+_TOKEN"
)


def is_secret(name: str, value: object) -> bool:
    """Whether a variable, a flag or a field is for a credential."""
    name = name.upper().replace("-", "_")
    if _TOKEN_NAME.search(name) and isinstance(value, str) and _TOKEN_VALUE.fullmatch(value):
        return True
    return bool(_SECRET_NAME.search(name))


def secret_values(declared: Iterable[str] = ()) -> list[str]:
    """The secrets in this process's environment, with those of the declared variables."""
    variables = {name: value.strip() for name, value in os.environ.items()}
    values = {variables.get(name, "") for name in declared}
    for name, value in variables.items():
        if len(value) >= _SHORTEST_MASKED and is_secret(name, value):
            values.add(value)
    return sorted(values - {""}, key=len, reverse=True)


def masked(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # One may be part of another.
        text = text.replace(secret, MASK)
    return text


def without_secrets(data: Any) -> Any:
    """Another tool's saved settings, less their keys. Any header may hold one."""
    if isinstance(data, dict):
        return {
            name: without_secrets(value)
            for name, value in data.items()
            if not (is_secret(name, value) or "headers" in name.lower())
        }
    if isinstance(data, list):
        return list(map(without_secrets, data))
    return _FLAG_WITH_SECRET.sub(rf"\1\2{MASK}", data) if isinstance(data, str) else data


def api_key_header() -> dict[str, str]:
    """What every request to a server carries, if OPENAI_API_KEY is set."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return {"Authorization": f"Bearer {key}"} if key else {}


def workflow_credentials() -> list[str]:
    """The names of the variables that are for a workflow's steps, and for no server."""
    return list(filter(_OF_WORKFLOW.fullmatch, os.environ))
