"""Finds a data set's file, reads its talks in order, and says what it is known by."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from msgspec import ValidationError

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import Stamp, content_hash, stamp_of
from tokendyno.base.tree import DiskTree, Tree, opened, parts_in
from tokendyno.load.documents import Passage, documents, sound
from tokendyno.load.talks import FORMS, ReadImage, Talk, talk_in
from tokendyno.model.workload import HUB

# Of a larger file, only the records that a load sends are read.
_ALWAYS_READ = 64 << 20
_ADDRESS = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)@([0-9a-f]{40})/(.+)")
_known: dict[str, tuple[dict[str, Stamp | None], str]] = {}
_UNPINNED = (
    "a data set on the hub must be pinned. Write hf://datasets/OWNER/NAME@COMMIT/FILE, with all "
    "40 digits of the commit."
)


def hub_digest(address: str) -> str:
    """A commit fixes the content, so nothing needs fetching."""
    if not _ADDRESS.fullmatch(address):
        raise InputError(Problem(_UNPINNED, address))
    return content_hash([address.encode()])


def local_file(source: str) -> str:
    if not source.startswith(HUB):
        return str(Path(source).expanduser())
    if not (address := _ADDRESS.fullmatch(source)):
        raise InputError(Problem(_UNPINNED, source))
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(address[1], address[3], repo_type="dataset", revision=address[2])
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        message = f"the hub did not give it: {cause} Check the address; a gated one needs HF_TOKEN."
        raise InputError(Problem(message, source)) from None


def talks_of(tree: Tree, path: str, wanted: int | None) -> Iterator[tuple[Passage, Talk]]:
    """Raises InputError, after the sound ones, for every mistake that it has met."""

    def read_image(name: str) -> bytes | None:
        return tree.read(beside(path, name))

    return sound(_talks(tree, path, read_image, lambda count: wanted and count >= wanted))


def beside(path: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def _talks(
    tree: Tree, path: str, read_image: ReadImage, is_enough: Callable[[int], object]
) -> Iterator[tuple[Passage, Talk] | Problem]:
    if tree.size(path) is None:
        yield Problem("there is no such file. Name the data set's file.", path)
        return
    count = mistakes = 0
    with opened(tree, path) as stream:
        for document in documents(path, stream):
            found = document if isinstance(document, Problem) else _talk(document, read_image)
            if found:
                yield found
                mistakes += isinstance(found, Problem)
                count += 1
            if mistakes == count == 1 and isinstance(document, Passage) and _is_table(path):
                return  # Its columns are wrong, which each row would only say again.
            if is_enough(count) and stream.tell() > _ALWAYS_READ:
                return
    if not count:
        yield Problem(f"the data set has no prompts. {FORMS}", path)


def _is_table(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv", ".txt", ".parquet"))


def _talk(document: Passage, read_image: ReadImage) -> tuple[Passage, Talk] | Problem | None:
    try:
        talk = talk_in(document, read_image)
    except ValidationError as error:
        return document.problem(error, FORMS if "no prompt" in str(error) else "Fix or remove it.")
    return (document, talk) if talk else None


def dataset_digest(tree: Tree, path: str) -> str:
    """Of its file, and of the images that it names. Raises InputError for its mistakes."""
    images = {}

    def read_image(name: str) -> bytes | None:
        if data := tree.read(beside(path, name)):
            images[name] = hashlib.sha256(data).digest()
        return data and b"-"

    for _ in sound(_talks(tree, path, read_image, lambda _: not images)):
        pass
    return content_hash(chain(parts_in(tree, path), images.values()))


def dataset_sha256(source: str) -> str:
    if source.startswith(HUB):
        return hub_digest(source)
    path = local_file(source)
    stamps, digest = _known.get(path, ({}, ""))
    if not digest or any(stamp_of(file) != stamp for file, stamp in stamps.items()):
        tree = _Stamping(Path())
        _known[path] = tree.stamps, (digest := dataset_digest(tree, path))
    return digest


class _Stamping(DiskTree):
    """Notes the state of each file that is looked at, so that a large one is hashed only once."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self.stamps: dict[str, Stamp | None] = {}

    def size(self, path: str) -> int | None:
        self.stamps.setdefault(path, stamp_of(path))
        return super().size(path)


def files_of(path: str) -> list[str]:
    """A data set's own file, and the images that it names."""
    dataset_sha256(path)
    return list(_known[local_file(path)][0])
