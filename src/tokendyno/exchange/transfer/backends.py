"""The two kinds of place that hold entries: a folder and an S3 bucket."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from tokendyno.base.drafts import scratch_folder
from tokendyno.base.errors import Failure, InputError, missing_extra
from tokendyno.store.entries import (
    LISTING,
    Damaged,
    Seal,
    days_in,
    drafted,
    entries_in,
    is_entry,
    read_listing,
    read_record,
)

MOST_LISTING_BYTES = 2**20


class Backend(Protocol):
    def entries(self) -> list[str]: ...

    def sizes(self, entry: str) -> dict[str, int]:
        """The size of each file that an entry has here."""

    def download(self, entry: str, name: str, target: Path) -> None: ...

    def holds(self, entry: str, source: "Backend") -> bool:
        """Whether the entry is here, and looks sound."""

    def receive(self, entry: str, source: "Backend") -> None:
        """Copy an entry here, so that it appears whole or not at all. Raises Damaged."""


def fetch(source: Backend, entry: str, folder: Path) -> None:
    """Copy an entry's files into an empty folder, and check each. Raises Damaged."""
    sizes = source.sizes(entry)
    if sizes.get(LISTING, MOST_LISTING_BYTES) >= MOST_LISTING_BYTES:
        raise Damaged(f"{LISTING} is missing or too large")
    source.download(entry, LISTING, folder / LISTING)
    for name, seal in read_listing(folder).files.items():
        if sizes.get(name) != seal.size:
            raise Damaged(f"{name} is missing or of the wrong size")
        source.download(entry, name, folder / name)
    _verify(folder, entry)


def _verify(folder: Path, entry: str) -> None:
    for name, seal in read_listing(folder).files.items():
        if not (folder / name).is_file() or _seal_of_file(folder / name) != seal:
            raise Damaged(f"{name} does not match its checksum")
    read_record(folder, entry)


def _seal_of_file(path: Path) -> Seal:
    with path.open("rb") as file:
        return Seal(
            size=path.stat().st_size, sha256=hashlib.file_digest(file, "sha256").hexdigest()
        )


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def entries(self) -> list[str]:
        return [entry for day in days_in(self.root) for entry in entries_in(self.root, day)]

    def sizes(self, entry: str) -> dict[str, int]:
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self.root / entry) as found,
        ):
            return {file.name: file.stat().st_size for file in found if file.is_file()}
        return {}

    def download(self, entry: str, name: str, target: Path) -> None:
        shutil.copyfile(self.root / entry / name, target)

    def holds(self, entry: str, source: Backend) -> bool:
        try:
            _verify(self.root / entry, entry)
        except Damaged:
            return False
        return True

    def receive(self, entry: str, source: Backend) -> None:
        folder = self.root / entry
        with drafted(folder) as draft:
            fetch(source, entry, draft)
            if os.path.lexists(folder) and not self.holds(entry, source):
                # Nothing is deleted: a damaged entry may hold the only copy of some log.
                folder.rename(folder.with_name(f".{folder.name}.{os.urandom(4).hex()}.damaged"))


class Bucket:
    """S3 has no rename, so the listing goes last, and an entry without one does not exist."""

    def __init__(self, url: str) -> None:
        try:
            import s3fs
        except ImportError:
            raise InputError(missing_extra("S3", "s3")) from None
        self._url = url
        self._root = url.removeprefix("s3://").strip("/")
        self._s3 = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        self._files: dict[str, dict[str, int]] = {}
        for key, size in self._objects():
            entry, _, name = key.rpartition("/")
            if is_entry(entry):
                self._files.setdefault(entry, {})[name] = size

    def entries(self) -> list[str]:
        return [entry for entry, files in self._files.items() if LISTING in files]

    def sizes(self, entry: str) -> dict[str, int]:
        return self._files.get(entry, {})

    def download(self, entry: str, name: str, target: Path) -> None:
        with self._asking():
            self._s3.get_file(f"{self._root}/{entry}/{name}", str(target))

    def holds(self, entry: str, source: Backend) -> bool:
        if LISTING not in self.sizes(entry):
            return False
        if self.sizes(entry) == source.sizes(entry):
            return True
        with scratch_folder() as scratch, suppress(Damaged):
            fetch(self, entry, scratch)
            return True
        return False

    def receive(self, entry: str, source: Backend) -> None:
        with scratch_folder() as scratch:
            folder, echo = scratch, Path(scratch, ".echo")
            fetch(source, entry, folder)
            for name in (*read_listing(folder).files, LISTING):
                with self._asking():
                    self._s3.put_file(str(folder / name), f"{self._root}/{entry}/{name}")
                self.download(entry, name, echo)
                if _seal_of_file(echo) != _seal_of_file(folder / name):
                    raise Failure(f"{self._url} gave back another {entry}/{name} than it was sent.")

    def _objects(self) -> Iterator[tuple[str, int]]:
        # s3fs's own `find` takes a missing bucket for an empty one.
        bucket, _, folder = self._root.partition("/")
        prefix = f"{folder}/" if folder else ""
        request = {"Bucket": bucket, "Prefix": prefix}
        while True:
            with self._asking():
                page = self._s3.call_s3("list_objects_v2", **request)
            for item in page.get("Contents", ()):
                yield item["Key"].removeprefix(prefix), item["Size"]
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

        try:
            yield
        except (OSError, ValueError, BotoCoreError, ClientError) as error:
            raise Failure(
                f"{self._url}: {str(error).rstrip('.')}. Check the bucket's name, "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            ) from None
