"""What the shell offers for a config's key and for a run's id. A mistake offers nothing."""

from collections.abc import Callable, Iterable
from pathlib import Path

import typer

from tokendyno.base.errors import Failure, InputError


def config_keys(ctx: typer.Context) -> list[str]:
    from tokendyno.base.tree import DiskTree
    from tokendyno.catalog.load import survey_catalog

    return _offered(ctx, lambda root: survey_catalog(DiskTree(root)).documents)


def run_ids(ctx: typer.Context) -> list[str]:
    from tokendyno.store.store import open_store

    return _offered(ctx, lambda root: (run.id for run in open_store(root, read_only=True).runs()))


def _offered(ctx: typer.Context, words_in: Callable[[Path], Iterable[str]]) -> list[str]:
    folders = ctx.find_root().params.get("folders") or ()  # -C is not obeyed while completing.
    try:
        return list(words_in(Path.cwd().joinpath(*(Path(each).expanduser() for each in folders))))
    except (InputError, Failure, OSError):
        return []
