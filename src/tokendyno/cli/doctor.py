"""`tokendyno doctor`: checks what a sweep needs, and says how to mend what is missing."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from tokendyno.base.errors import InputError
from tokendyno.base.words import counted
from tokendyno.cli.common import Json, Keys, new_app
from tokendyno.cli.output import print_json
from tokendyno.cli.tables import print_lines

if TYPE_CHECKING:
    from tokendyno.catalog.fleet import Fleet
    from tokendyno.launch.checks import Check
    from tokendyno.plan.planned import Planned

app = new_app()

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@app.command()
def doctor(keys: Keys = None, as_json: Json = False) -> None:
    """Check the runtimes, GPUs, Slurm, models, disk, open files and store that a sweep needs.

    It downloads nothing and starts nothing. The exit status is 1 if a check fails.
    """
    from tokendyno.base.tree import DiskTree
    from tokendyno.catalog.load import master_files
    from tokendyno.catalog.settings import read_settings
    from tokendyno.cli.selection import select

    tree = DiskTree(Path.cwd())
    fleets = read_settings(tree).fleet
    points = select(keys) if keys or master_files(tree) else ()
    checks = list(dict.fromkeys(_checks(tree.root, points, fleets)))
    if as_json:
        print_json({"checks": [check._asdict() for check in checks]})
    else:
        _print(checks)
    raise typer.Exit(int(any(check.status == "error" for check in checks)))


def _checks(
    root: Path, points: "Sequence[Planned]", fleets: "Mapping[str, Fleet]"
) -> "Iterator[Check]":
    from tokendyno.artifacts.resolve import has_own_tokenizer
    from tokendyno.base.files import cache_folder
    from tokendyno.catalog.fleet import Fleet
    from tokendyno.launch import checks
    from tokendyno.load.hub import hub_cache
    from tokendyno.probes import evals, gpus
    from tokendyno.sweep.executors.local import lacks

    no_fleet, needs, skipped, conc, has_evals = Fleet(), [], {}, 1, False
    for planned in (planned for planned in points if not planned.skip):
        point = planned.point
        fleet = fleets.get(point.case.runner, no_fleet)
        if fleet.executor == "local" and (reason := lacks(point.case, fleet)):
            skipped[point.case.runner] = reason.rstrip(".")
        elif point.launch:
            needs.append(checks.Need(point.launch, fleet, has_own_tokenizer(point)))
            has_evals = has_evals or planned.eval is not None
            conc = max(conc, point.case.conc)
    if points:
        message = f"{len(needs):,} of its {counted(len(points), 'point')} can be run."
        fix = '"tokendyno plan" says which need a recipe, and the "gpus" check which need a GPU.'
        yield checks.Check(
            "workspace", "ok" if needs else "warning", message, None if needs else fix
        )
    else:
        fix = 'Write one with "tokendyno init", or name one with -C.'
        yield checks.Check("workspace", "warning", "This folder declares no configs.", fix)
    if has_evals and (missing := evals.missing_library()):
        message = 'Some points have evals, so "run" refuses them without --no-evals.'
        yield checks.Check("workspace", "warning", message, missing)
    yield from checks.check_runtimes(needs, root)
    yield from checks.check_gpus(skipped)
    if missing := gpus.missing_library():
        yield checks.Check("gpus", "warning", "Points will have no energy figures.", missing)
    yield from checks.check_slurm(fleets)
    yield from checks.check_models(needs, root)
    yield from checks.check_disk(
        [(cache_folder(), "TOKENDYNO_CACHE"), (hub_cache(), "HF_HUB_CACHE")]
    )
    yield from checks.check_open_files(conc)
    yield from _check_store(root)


def _check_store(root: Path) -> "Iterator[Check]":
    from tokendyno.launch.checks import check_disk, from_error
    from tokendyno.store.store import open_store

    try:
        store = open_store(root, read_only=True)
    except InputError as error:
        yield from_error("store", str(error))
        return
    for check in check_disk([(store.results, "TOKENDYNO_RESULTS")]):
        yield check._replace(check="store")
    for problem in store.damaged():
        yield from_error("store", str(problem).removeprefix(f"{root}{os.sep}"), "warning")


def _print(checks: "Sequence[Check]") -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in checks:
        text = f"{check.message}\nFix: {check.fix}" if check.fix else check.message
        table.add_row(Text(check.status, _COLOURS[check.status]), check.check, text)
    print_lines(table)
