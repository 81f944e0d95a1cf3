"""Finds a launch's model: staged weights, a path or the hub. Gives it as a GGUF file on request."""

import re
from pathlib import Path
from typing import NamedTuple

from tokendyno.artifacts import hub
from tokendyno.artifacts.hashes import combined, hash_files, hash_path, stamps_below
from tokendyno.artifacts.prepared import OnFetch
from tokendyno.base.files import cache_folder, locked
from tokendyno.base.outputs import is_log
from tokendyno.base.words import listed
from tokendyno.catalog.fleet import Fleet
from tokendyno.catalog.weights import local_path
from tokendyno.model.failures import LaunchError

_CONVERTER = 1  # Raise it when a conversion's output changes.
_SPELLINGS = {"fp32": "f32", "fp16": "f16", "half": "f16", "int8": "q8_0", "int4": "q4_0"}
_SPELLINGS |= {"q8": "q8_0", "q4": "q4_0"}
_FOR_CONVERSION = re.compile(
    r"(model[^/]*\.safetensors|[^/]*\.json|chat_template\.jinja|merges\.txt)"
)
_LARGEST_NOTE = 4 * 2**20
_COUNTS = re.compile(
    r"[^.].*\.(safetensors|gguf|bin|pt|pth|engine|onnx|npz|npy)"
    r"|[^/]*(\.(model|tiktoken|jinja|py)|(config|token|vocab|index)[^/]*\.json)|merges\.txt"
)


class Model(NamedTuple):
    source: str  # A path, or a name on the hub.
    revision: str | None = None
    repository: hub.HubModel | None = None


def find(name: str, fleet: Fleet, root: Path, *, remote: bool = False) -> Model:
    """`remote` says that the model is for other machines, which alone may have it."""
    path = local_path(name, fleet, root)
    if path is None:
        repository = hub.look_up(name)
        return Model(name, repository.revision if repository else None, repository)
    if path.exists() and not on_a_volume(path, fleet):
        return Model(str(path), revision_of(path))
    where = 'the fleet\'s "models"' if name in fleet.models else "the config's model"
    summary = f'The model "{name}" is not at {path}. Check {where}.'
    if remote:
        if only_on_nodes(path, fleet):
            return Model(str(path))
        summary += ' If only the nodes have it, add its path to the fleet\'s "mounts" or "volumes".'
    raise LaunchError(summary, "missing-model")


def on_a_volume(path: Path, fleet: Fleet) -> bool:
    return any(map(path.is_relative_to, fleet.volumes))


def only_on_nodes(path: Path, fleet: Fleet) -> bool:
    """Whether a path lies in a fleet's mount of which this machine shows nothing."""
    if on_a_volume(path, fleet):
        return True
    if path.exists():
        return False
    folders = (Path(mount.partition(":")[0]) for mount in fleet.mounts)
    return any(path.is_relative_to(each) and not any(each.glob("*")) for each in folders)


def revision_of(path: Path) -> str:
    """Logs and notes that lie beside the weights don't count."""
    if not path.is_dir():
        return hash_path(path)
    stamps = stamps_below(path)
    for link in (each for each in path.iterdir() if each.is_symlink() and each.is_dir()):
        stamps |= {f"{link.name}/{name}": stamp for name, stamp in stamps_below(link).items()}
    return hash_files(path, {n: stamp for n, stamp in stamps.items() if _counts(n, stamp.size)})


def _counts(name: str, size: int) -> bool:
    return bool(_COUNTS.fullmatch(name)) or (size > _LARGEST_NOTE and not is_log(name))


def as_gguf(model: Model, precision: str, progress: OnFetch) -> str:
    precision = _SPELLINGS.get(precision.lower(), precision.lower())
    folder = Path(model.source)
    if folder.is_absolute() and (folder.is_file() or folder.suffix == ".gguf"):
        return model.source
    if model.revision is None:
        summary = f'The model "{model.source}" can\'t be reached and is in no cache.'
        raise LaunchError(f"{summary} Check the network.", "failed-download", is_transient=True)
    if model.repository:
        files = list(model.repository.files)
    else:
        files = [str(file.relative_to(folder)) for file in folder.rglob("*")]

    def fetch(names: list[str]) -> Path:
        return hub.download(model.repository, names, progress) if model.repository else folder

    if parts := _parts_named(files, precision):
        return str(fetch(parts) / parts[0])
    if not any(file.endswith(".safetensors") for file in files):
        offered = listed(sorted(file for file in files if file.endswith(".gguf")), 20)
        summary = f'"{model.source}" has no safetensors, and no GGUF file of precision {precision}.'
        raise LaunchError(summary + (f" It has: {offered}." if offered else ""), "missing-model")
    key = combined([model.revision, str(_CONVERTER)])[-16:]
    target = cache_folder() / "models" / key / f"{folder.name}-{precision}.gguf"
    if not target.exists():
        from tokendyno.artifacts import convert

        with locked(target.with_suffix(".lock")):
            if not target.exists():
                # Checked first, so that no weights are fetched in vain.
                convert.check(fetch(["config.json"]), precision, model.source)
                source = fetch(list(filter(_FOR_CONVERSION.fullmatch, files)))
                convert.write(source, precision, target, progress)
    return str(target)


def _parts_named(files: list[str], precision: str) -> list[str]:
    """The GGUF file of a precision, or all of its parts in order."""
    ending = re.compile(rf"(.*(?:^|[-._/]){re.escape(precision)})(-\d+-of-\d+)?\.gguf", re.I)
    found = [m for file in sorted(files) if "mmproj" not in file and (m := ending.fullmatch(file))]
    whole = [match[0] for match in found if not match[2]]
    return whole[:1] or [match[0] for match in found if match[1] == found[0][1]]
