"""Renders a model's chat template around one user message."""

import json
import re
import time
from typing import Any, NoReturn

from tokendyno.base.errors import InputError
from tokendyno.load.model_files import find_file, read_model_json
from tokendyno.load.tokenizer import Tokenizer, special_tokens

_MARK = "TokendynoMessageMark"


def chat_frame(tokenizer: Tokenizer, variables: dict[str, Any]) -> tuple[str, str] | None:
    """The text before and after a user's message, or None for a model with no template."""
    if not (template := _find(tokenizer)):
        return None
    messages = [{"role": "user", "content": _MARK}]
    known: dict[str, Any] = {"tools": None, "documents": None, **special_tokens(tokenizer.settings)}
    known |= {"messages": messages, "add_generation_prompt": True}
    try:
        before, after = _render(template, known | variables).split(_MARK)
    except Exception as error:  # A template can raise whatever its expressions can.
        raise InputError(
            f"The chat template of {tokenizer.source} does not render one user message: {error}. "
            "Measure /v1/completions without the chat template, or name another --tokenizer."
        ) from None
    return before, after


def _find(tokenizer: Tokenizer) -> str | None:
    found = tokenizer.settings.get("chat_template")
    if path := find_file(tokenizer.source, "chat_template.jinja", ask_hub=not found):
        return path.read_text(encoding="utf-8", errors="replace")
    found = found or read_model_json(tokenizer.source, "chat_template.json").get("chat_template")
    if isinstance(found, list):
        return next((one["template"] for one in found if one["name"] == "default"), None)
    return found


def _render(template: str, variables: dict[str, Any]) -> str:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    def to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    # These are the settings and the helpers that templates are written for.
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = to_json
    jinja.globals.update(raise_exception=refuse, strftime_now=time.strftime)
    # A `generation` block only marks text for training; `with` renders the same.
    plain = re.sub(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})", r"\1with\2", template)
    return jinja.from_string(plain).render(variables)
