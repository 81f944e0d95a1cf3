"""Edits that are not saved yet: they keep every other byte, and are saved all or not at all."""

import re
import stat
from contextlib import ExitStack
from pathlib import Path

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import decode_exactly, encoding_of, newline_of, write_whole
from tokendyno.base.tree import DiskTree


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
        return decode_exactly(self.read(path) or b"", path)

    def write(self, path: str, text: str) -> None:
        """Give a file new text, in the encoding that it has."""
        old = self.read(path) or b""
        if (new := _encoded_like(old, text)) != old:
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


def _encoded_like(old: bytes, text: str) -> bytes:
    """Text in a file's encoding. Python's own byte-order mark is always this machine's."""
    encoding = encoding_of(old)
    mark = old[: len("".encode(encoding))]
    if encoding in ("utf-16", "utf-32"):
        encoding += "-be" if mark.endswith(b"\xff") else "-le"
    return mark + text.encode(encoding.removesuffix("-sig"))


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
