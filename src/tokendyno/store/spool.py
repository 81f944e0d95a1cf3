"""Keeps a finished measurement that the store can't take, until it can."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tokendyno.base.files import cache_folder
from tokendyno.base.tree import STATE
from tokendyno.model.records import Measurement
from tokendyno.store.entries import move_entries, write_measurement

_RESERVE_BYTES = 256 << 10


def reserve(file: Path) -> None:
    """Set room aside for one record, in case every disk fills."""
    with suppress(OSError):
        file.write_bytes(os.urandom(_RESERVE_BYTES))


def store_or_keep(
    root: Path, results: Path, measurement: Measurement, files: Mapping[str, bytes], reserved: Path
) -> None:
    """Store a measurement. If that fails, it is kept wherever there is room, and this raises."""
    try:
        write_measurement(results, measurement, files)
    except OSError:
        reserved.unlink(missing_ok=True)
        spools = _spools(root, results)
        tries = [*((each, files) for each in spools), *((each, {}) for each in (results, *spools))]
        for folder, attachments in tries:
            with suppress(OSError):
                write_measurement(folder, measurement, attachments)
                break
        raise


def recover(root: Path, results: Path) -> None:
    for spool in _spools(root, results):
        move_entries(spool, results)


def _spools(root: Path, results: Path) -> list[Path]:
    name = hashlib.sha256(os.fsencode(results)).hexdigest()[:16]
    return [folder / "unstored" / name for folder in (cache_folder(), root / STATE)]
