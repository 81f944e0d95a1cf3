"""Edits that are not saved yet: they keep every other byte, and are saved all or not at all."""

import codecs
import re
import stat
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import decode, write_whole
from tokendyno.base.tree import DiskTree

# UTF-32 comes before UTF-16, whose little-endian mark starts its own.
_CODECS = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


@dataclass(frozen=True)
class _Form:
    """How a file is saved."""

    codec: str = "utf-8"
    mark: bytes = b""


class Draft(DiskTree):
    """The working tree as it would be with the edits, so that they can be checked first."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.edited: dict[str, bytes] = {}

    def read(self, path: str) -> bytes | None:
        return self.edited[path] if path in self.edited else super().read(path)

    def size(self, path: str) -> int | None:
        return len(self.edited[path]) if path in self.edited else super().size(path)

    def paths(self, folder: str = "") -> list[str]:
        prefix = folder.rstrip("/") + "/" if folder else ""
        return sorted({*super().paths(folder), *(p for p in self.edited if p.startswith(prefix))})

    def text(self, path: str) -> str:
        """A file's text with its own line endings. A missing file is empty."""
        return raw_text(self.read(path) or b"", path)

    def write(self, path: str, text: str) -> None:
        """Give a file new text, in the encoding that it has."""
        old = self.read(path) or b""
        form = _form(old)
        if (new := form.mark + text.encode(form.codec)) != old:
            self.edited[path] = new

    def save(self) -> list[str]:
        """Write the edited files and return their paths. A fault puts back those written."""
        with ExitStack() as undo:
            for path, content in self.edited.items():
                try:
                    _replace((self.root / path).resolve(), content, undo)
                except OSError as error:
                    message = f"cannot be written: {error.strerror}. No file was changed."
                    raise InputError(Problem(message, path)) from None
            undo.pop_all()
        return list(self.edited)


def raw_text(content: bytes, path: str) -> str:
    """Text less its byte-order mark, from which the same bytes can be made again."""
    decode(content, path)  # It tells of bytes that are no text.
    form = _form(content)
    return content[len(form.mark) :].decode(form.codec)


def newline_of(text: str) -> str:
    found = re.search(r"\r\n|\r|\n", text)
    return found[0] if found else "\n"


def in_lines_of(text: str, block: str) -> str:
    """A block with the line endings of the text that it will join."""
    return re.sub(r"\r\n|\r|\n", newline_of(text), block)


def appended(text: str, block: str) -> str:
    """Text with a block of YAML at the end of its document, after one empty line."""
    end = re.search(r"(?<=[\r\n])\.\.\.\s*\Z", text)
    before, after = (text[: end.start()], end[0]) if end else (text, "")
    breaks = len(re.findall(r"\r\n|\r|\n", before[len(before.rstrip()) :]))
    gap = "\n" * max(2 - breaks, before.endswith((" ", "\t"))) if before.strip() else ""
    return before + in_lines_of(text, gap + block.rstrip() + "\n") + after


def _form(content: bytes) -> _Form:
    for codec in _CODECS:
        if content.startswith(mark := codecs.encode("\ufeff", codec)):
            return _Form(codec, mark)
    if len(content) >= 2 and (content[0] == 0) != (content[1] == 0):
        return _Form("utf-16-be" if content[0] == 0 else "utf-16-le")
    return _Form()


def _replace(path: Path, content: bytes, undo: ExitStack) -> None:
    if not path.exists():
        write_whole(path, content)
        undo.callback(path.unlink)
        return
    old, mode = path.read_bytes(), stat.S_IMODE(path.stat().st_mode)
    _write(path, content, mode)
    undo.callback(_write, path, old, mode)


def _write(path: Path, content: bytes, mode: int) -> None:
    write_whole(path, content)
    path.chmod(mode)
