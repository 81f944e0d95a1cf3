"""Where a command's words go: results to standard output, and all else to standard error."""

import io
import os
import re
import sys
from collections.abc import Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING

from tokendyno.base.masking import Masker

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@cache
def console(*, stderr: bool = False) -> "Console":
    """Colour only on a terminal and without NO_COLOR. Text is never read as markup."""
    from rich.console import Console

    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    styled = on_terminal and not os.environ.get("NO_COLOR")  # Rich alone would keep bold.
    return Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        color_system="auto" if styled else None,
        width=None if on_terminal else 10_000,  # A pipe gets whole lines.
    )


def printable(text: str) -> str:
    """Logs and imports come from elsewhere, so they may not steer the terminal."""
    return _CONTROLS.sub("", text)


def note(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(printable(message), file=sys.stderr)


def warn(problems: Iterable[object]) -> None:
    for problem in problems:
        note(f"warning: {problem}")


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(Masker().json(msgspec.json.encode(value) + b"\n"))


class _MaskedStream(io.TextIOWrapper):
    @cached_property
    def _masker(self) -> Masker:
        return Masker()

    def write(self, text: str, /) -> int:
        super().write(self._masker.text(text) if isinstance(text, str) else text)
        return len(text)


def mask_output() -> None:
    """From here on, all text passes a masker on its way to the terminal."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is getattr(sys, f"__{name}__") and stream:
            by_line = stream.line_buffering or stream.write_through
            masked = _MaskedStream(
                stream.buffer, stream.encoding, "backslashreplace", None, by_line
            )
            setattr(sys, name, masked)
