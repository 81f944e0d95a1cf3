"""Writes lines for a shell, in which no text of a recipe or a result can become a command."""

import hashlib
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping


def comment(text: str) -> str:
    return f"# {' '.join(text.split())}"


def writing(path: str, content: str) -> list[str]:
    """Lines that make a file."""
    end = "END_OF_FILE"
    # A terminal drops control characters, which could join the pieces of that word.
    if end in content or re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", content):
        end += f"_{hashlib.sha256(content.encode(errors='replace')).hexdigest()[:12]}"
    folder = posixpath.dirname(path)
    lines = [shlex.join(["mkdir", "-p", folder])] if folder else []
    lines.append(f"cat > {shlex.quote(path)} <<'{end}'")
    return [*lines, *(content.removesuffix("\n").split("\n") if content else ()), end]


def command_line(argv: Iterable[str], env: Mapping[str, str]) -> str:
    variables = (f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in env.items())
    return " ".join([*variables, shlex.join(argv)])
