"""Looks up and downloads models on the Hugging Face hub, or in its cache when offline."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tokendyno.artifacts.prepared import OnFetch
from tokendyno.base.files import cache_folder, write_whole
from tokendyno.base.hubcache import cached_snapshot
from tokendyno.model.failures import LaunchError

_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_TIMEOUT_S = 10


class HubModel(NamedTuple):
    name: str
    revision: str
    files: tuple[str, ...]
    access: Literal["open", "by-token", "unknown"] = "unknown"  # Unknown, if it is from a cache.


def look_up(name: str) -> HubModel | None:
    """A model as the hub has it, or as it was last seen. None if neither can tell."""
    if not _NAME.fullmatch(name):
        summary = f'The model "{name}" is neither a path that exists nor a name on the hub.'
        raise LaunchError(f"{summary} Check its spelling.", "missing-model")
    from huggingface_hub import HfApi

    try:
        info = HfApi().model_info(name, timeout=_TIMEOUT_S)
        if info.gated:  # Anyone may read about it, but not everyone may download it.
            HfApi().auth_check(name)
    except Exception as error:  # The HTTP client's errors, and the hub's own.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cached = _cached(name)
        refused = status in (401, 403, 404) or isinstance(error, ValueError)
        fetched = cached and cached_snapshot(name, cached.revision)
        if fetched or not refused:
            return cached
        summary = f'The model "{name}" is not on the hub, or not open to you.'
        advice = "Check its name, and set HF_TOKEN if it is private or gated."
        raise LaunchError(f"{summary} {advice}", "missing-model") from None
    found = HubModel(name, str(info.sha), tuple(each.rfilename for each in info.siblings or ()))
    if found != _remembered(name):
        with suppress(OSError):
            write_whole(_memo(name), "\n".join([found.revision, *found.files]).encode())
    return found._replace(access="by-token" if info.gated or info.private else "open")


def _memo(name: str) -> Path:
    return cache_folder() / "hub" / name.replace("/", "--")


def _remembered(name: str) -> HubModel | None:
    try:
        revision, *files = _memo(name).read_text().splitlines()
    except (OSError, ValueError):
        return None
    return HubModel(name, revision, tuple(files))


def _cached(name: str) -> HubModel | None:
    remembered, snapshot = _remembered(name), cached_snapshot(name)
    if not snapshot or (remembered and remembered.revision == snapshot.name):
        return remembered
    # An engine that is offline serves what the cache holds, whatever the hub said last.
    files = (str(file.relative_to(snapshot)) for file in snapshot.rglob("*") if file.is_file())
    return HubModel(name, snapshot.name, tuple(files))


def download(repository: HubModel, files: Sequence[str], progress: OnFetch) -> Path:
    """The folder that holds the files. huggingface_hub locks, resumes and renames into place."""
    from huggingface_hub import hf_hub_download

    for file in files:
        try:
            path = hf_hub_download(
                repository.name,
                file,
                revision=repository.revision,
                tqdm_class=_bar(f"Downloading {repository.name}/{file}", progress),
            )
        except Exception as error:
            raise _failed_download(repository.name, file, error) from None
    return Path(path).parents[files[-1].count("/")]


def _failed_download(name: str, file: str, error: Exception) -> LaunchError:
    if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
        advice = "Accept its terms on the hub, and set HF_TOKEN."
        return LaunchError(f'The model "{name}" is gated. {advice}', "missing-model")
    reason = " ".join(str(error).split())[:300].rstrip(".")
    summary = f"Downloading {file} of {name} failed: {reason}. Check the network and the disk."
    return LaunchError(summary, "failed-download", is_transient=True)


def _bar(what: str, progress: OnFetch) -> Any:
    class Bar:
        """As much of tqdm as a download uses."""

        def __init__(self, total: int | None = None, initial: int = 0, **_: object) -> None:
            self.total, self.n = total, initial

        def update(self, count: float = 1) -> None:
            self.n += int(count)
            progress(what, self.n, self.total)

        def __enter__(self) -> "Bar":
            return self

        def __exit__(self, *_: object) -> None:
            pass

        def __getattr__(self, name: str) -> Any:
            return lambda *_, **__: None

    return Bar
