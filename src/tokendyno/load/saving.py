"""Writes the result file of `tokendyno load`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tokendyno.base.files import write_whole
from tokendyno.base.masking import Masker


def save(result: dict[str, Any], path: Path) -> Path:
    """Returns where it went. An invalid result goes beside a good one, never over it."""
    if not result["valid"] and path.exists() and not _is_invalid(path):
        path = path.with_stem(f"{path.stem}.invalid")
    write_whole(path.resolve(), Masker().json(msgspec.json.encode(result) + b"\n"))
    return path


def _is_invalid(path: Path) -> bool:
    with suppress(OSError, msgspec.DecodeError):
        content = path.read_bytes()
        return not content or msgspec.json.decode(content, type=dict).get("valid") is False
    return False
