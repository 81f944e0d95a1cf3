"""`tokendyno search`: the most load that one arm takes within its objectives."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokendyno.analysis.slo import Objective, Scale, Trial, parse_objectives
from tokendyno.base.errors import InputError
from tokendyno.cli.common import Json, Key, new_app, positive, resumable
from tokendyno.cli.output import note, print_json
from tokendyno.cli.selection import Arg, Arm, Env, Image, one_arm, overrides_of, select
from tokendyno.cli.tables import cell, print_table

if TYPE_CHECKING:
    from tokendyno.experiments.search import Found

app = new_app()

_CONCURRENCIES = 1, 4096
_RATES = 0.125, 4096
_SECONDS = 60


def _amount(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, callback=positive, help=text)


@app.command()
def search(
    key: Key,
    slo: Annotated[
        list[str],
        typer.Option(metavar="METRIC=LIMIT", help="An objective, such as p99_ttft=2 (seconds)."),
    ],
    arm: Arm = None,
    by_rate: Annotated[
        bool, typer.Option("--by-rate", help="Search requests a second, not concurrency.")
    ] = False,
    lowest: Annotated[
        float | None, _amount("LOAD", "The least load to try.", "--min", "--min-conc")
    ] = None,
    highest: Annotated[
        float | None,
        _amount("LOAD", "The most load to try; 4096 by default.", "--max", "--max-conc"),
    ] = None,
    conc: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="At a rate, the most requests in flight."),
    ] = None,
    duration: Annotated[
        float | None, _amount("SECONDS", "At a rate, how long requests arrive for; 60 by default.")
    ] = None,
    image: Image = None,
    arg: Arg = None,
    env: Env = None,
    force: Annotated[bool, typer.Option("--force", help="Reuse no stored measurement.")] = False,
    as_json: Json = False,
) -> None:
    """Find the highest concurrency, or request rate, that meets every objective."""
    from tokendyno.cli.progress import showing_progress
    from tokendyno.experiments import search as searching
    from tokendyno.sweep.control.controller import open_sweep
    from tokendyno.sweep.control.options import Options
    from tokendyno.sweep.summary import summary_of, summary_text

    objectives, scale = parse_objectives(slo), _scale(lowest, highest, by_rate)
    if (conc or duration) and not by_rate:
        raise InputError(
            "--conc and --duration go with --by-rate. Bound a search with --min and --max."
        )
    if by_rate and not any(objective.sees_backlog for objective in objectives):
        raise InputError(
            "At a rate, only TTFT and end-to-end latency show that the server falls behind, so "
            "every rate could pass. Add an objective such as --slo p99_ttft=2."
        )
    arms = searching.arms_of(select([key], None, None, image, arg, env))
    chosen = arms[one_arm(arms, arm)]
    root, overrides = Path.cwd(), overrides_of(image, arg, env)
    conc, duration = conc or chosen.point.case.conc, duration or _SECONDS
    point_at = (
        searching.by_rate(root, chosen, overrides, conc, duration)
        if by_rate
        else searching.by_concurrency(root, chosen, overrides)
    )
    options = Options(force=force, evals=False, keep_servers=True)
    with (
        resumable(forced=force),
        showing_progress() as reporter,
        open_sweep(root, options, reporter) as sweep,
    ):
        found = searching.search(
            sweep, point_at, objectives, scale, lambda t: reporter.say(_told(t, scale))
        )
        sweep.conclude(f"Search for {', '.join(map(str, objectives))}. {_conclusion(found, scale)}")
    if as_json:
        note(_conclusion(found, scale))
        about = summary_of(sweep.run) | {"config": chosen.config}
        print_json(about | _as_json(found, objectives, scale))
    else:
        _print_trials(found, objectives, scale)
        print(_conclusion(found, scale))
        print(summary_text(sweep.run))
    if not found.best or (found.over and found.over.failure):
        raise typer.Exit(1)


def _scale(lowest: float | None, highest: float | None, by_rate: bool) -> Scale:
    least, most = _RATES if by_rate else _CONCURRENCIES
    low, high = lowest or min(least, highest or least), highest or max(most, lowest or most)
    if low > high:
        raise InputError(f"--min {low:g} is above --max {high:g}. Swap them.")
    if by_rate:
        return Scale(low, high, whole=False)
    if low % 1 or high % 1:
        raise InputError("A concurrency is a whole number. Mend --min and --max.")
    return Scale(int(low), int(high), whole=True)


def _named(load: float, scale: Scale) -> str:
    return f"concurrency {load}" if scale.whole else f"{load:g} requests/s"


def _verdict(trial: Trial) -> str:
    if trial.failure:
        return "failed"
    return f"misses {', '.join(trial.missed)}" if trial.missed else "meets"


def _told(trial: Trial, scale: Scale) -> str:
    figures = ", ".join(f"{name} {cell(value)}" for name, value in trial.figures.items())
    return f"  {_named(trial.load, scale)} {_verdict(trial)}{figures and f' ({figures})'}"


def _conclusion(found: "Found", scale: Scale) -> str:
    from tokendyno.store.manifests import first_line

    best, over = found.best, found.over
    sentences = [
        f"The most load that meets every objective is {_named(best.load, scale)}."
        if best
        else "No load meets every objective."
    ]
    if not over:
        sentences.append("That is the most that was allowed; raise --max to go on.")
    elif over.failure:
        failure = first_line(over.failure)
        sentences.append(f"But {_named(over.load, scale)} could not be judged: {failure}")
    else:
        missed = ", ".join(f"{name} is {cell(over.figures[name])}" for name in over.missed)
        sentences.append(f"At {_named(over.load, scale)}, {missed}.")
    if not found.settled:
        sentences.append("Noise kept moving the boundary, so it may lie a little to either side.")
    return " ".join(sentences)


def _as_json(found: "Found", objectives: Sequence[Objective], scale: Scale) -> dict[str, Any]:
    name = "conc" if scale.whole else "request_rate"

    def row(trial: Trial) -> dict[str, Any]:
        verdict = {"meets": trial.meets, "missed": trial.missed, "failure": trial.failure}
        return {name: trial.load, "tries": trial.tries} | verdict | trial.figures

    return {
        "conc": None,
        "request_rate": None,
        name: found.best and found.best.load,
        "settled": found.settled,
        "objectives": list(map(asdict, objectives)),
        "best": found.best and row(found.best),
        "over": found.over and row(found.over),
        "trials": list(map(row, found.trials)),
    }


def _print_trials(found: "Found", objectives: Sequence[Objective], scale: Scale) -> None:
    load = "conc" if scale.whole else "requests/s"
    metrics = [*(objective.metric for objective in objectives), "tput_per_gpu"]
    print_table(
        [load, *map(str, objectives), "in+out tok/s/GPU", "tries", "verdict"],
        ([t.load, *map(t.figures.get, metrics), t.tries, _verdict(t)] for t in found.trials),
    )
    print()
