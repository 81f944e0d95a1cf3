"""Packs a folder of entries into a ZIP or tar file, and unpacks one without trusting it."""

import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import replacing
from tokendyno.exchange.transfer.backends import MOST_LISTING_BYTES
from tokendyno.store.entries import LISTING, NAME, Listing, is_entry

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
# Results pack to a tenth or so. Only a made-up file packs to less than this share of itself.
_MOST_RATIO, _ALWAYS_LIKELY = 100, 64 << 20
_BLOCK = 4096  # What even an empty file takes.
_UNREADABLE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def unpack(archive: Path, folder: Path) -> list[str]:
    """Write the archive's entries into an empty folder, and return its other files' names."""
    others = []
    try:
        listed = _listed_sizes(archive, folder)
        for name, size, content in _members(archive):
            # An archive made by hand may have the store inside some folder.
            *entry, file = name.split("/")[-4:]
            target = folder.joinpath(*entry, file)
            if not (is_entry("/".join(entry)) and NAME.fullmatch(file)):
                others.append(name)
                continue
            if size > listed.get(name, size):
                continue  # Its entry then counts as damaged.
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as out:
                shutil.copyfileobj(content, out)
    except (*_UNREADABLE, NotImplementedError, RuntimeError, UnicodeError) as error:
        cause = str(error).partition("\n")[0].rstrip(":.")
        raise _refusal(archive, f"it is no whole ZIP or tar file ({cause})") from None
    return others


def _listed_sizes(archive: Path, folder: Path) -> dict[str, int]:
    """The sizes that the entries' own listings give. It refuses what would unpack to too much."""
    room = shutil.disk_usage(folder).free
    likely = _ALWAYS_LIKELY + _MOST_RATIO * archive.stat().st_size
    listed, total = dict[str, int](), 0
    for name, size, content in _members(archive):
        total += size + _BLOCK
        if total > room:
            raise _refusal(archive, f"unpacked, it is larger than the room in {folder.parent}")
        if total > likely:
            raise _refusal(archive, f"it unpacks to over {_MOST_RATIO} times its size")
        entry, _, file = name.rpartition("/")
        if file == LISTING and size < MOST_LISTING_BYTES:
            with suppress(msgspec.DecodeError, RecursionError):
                files = msgspec.json.decode(content.read(), type=Listing).files
                listed |= {f"{entry}/{each}": seal.size for each, seal in files.items()}
    return listed


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with archive.open("rb") as file:
        zipped = file.read(2) == b"PK"
    if zipped:
        with zipfile.ZipFile(archive) as zip_file:
            for item in zip_file.infolist():
                _check(archive, item.filename, plain=not stat.S_ISLNK(item.external_attr >> 16))
                if not item.is_dir():
                    with zip_file.open(item) as content:
                        yield item.filename, item.file_size, content
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            _check(archive, member.name, plain=member.isfile() or member.isdir())
            if member.isfile() and (extracted := tar.extractfile(member)):
                yield member.name, member.size, extracted
        # tarfile takes a cut between two members for the end, and leaves gzip's checksum unread.
        assert tar.fileobj
        if len(tar.fileobj.read(2**20)) < tarfile.BLOCKSIZE:
            raise EOFError("its end is missing")


def _check(archive: Path, name: str, *, plain: bool) -> None:
    if not plain or name.startswith("/") or ".." in name.replace("\\", "/").split("/"):
        raise _refusal(archive, f"{name!r} is a link, or leads out of the store")


def _refusal(archive: Path, cause: str) -> InputError:
    message = f'{cause}. Nothing was copied. Delete it, and make it again with "tokendyno push".'
    return InputError(Problem(message, str(archive)))


def pack(folder: Path, archive: Path) -> None:
    """Replace the archive, whole or not at all."""
    files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.glob("*/*/*/*"))}
    with replacing(archive) as draft, draft.open("wb") as out:
        _write(files, out, archive.suffix.lower())


def _write(files: dict[str, Path], out: IO[bytes], suffix: str) -> None:
    if suffix == ".zip":
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as zip_file:
            for name, path in files.items():
                zip_file.write(path, name)
        return
    with tarfile.open(fileobj=out, mode="w" if suffix == ".tar" else "w:gz") as tar:
        for name, path in files.items():
            tar.add(path, name)
