"""`tokendyno search`: the most load that one arm takes within its objectives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from tokendyno.analysis.slo import Objective, Scale, parse_objectives, scale_of
from tokendyno.cli.common import Json, Key, new_app, positive, resumable
from tokendyno.cli.output import note, print_json
from tokendyno.cli.progress import showing_progress
from tokendyno.cli.selection import Arg, Arm, Env, Image, overrides_of, select
from tokendyno.cli.tables import print_table
from tokendyno.experiments import search as searching
from tokendyno.experiments.search import Found
from tokendyno.experiments.search_text import conclusion_of, search_json, trial_line, trial_verdict
from tokendyno.model.summary import summary_of, summary_text
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.options import Options

app = new_app()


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
    objectives, scale = parse_objectives(slo), scale_of(lowest, highest, by_rate)
    searching.check_request(objectives, by_rate, conc, duration)
    root, overrides = Path.cwd(), overrides_of(image, arg, env)
    chosen = searching.chosen_arm(select([key], overrides=overrides), arm)
    if by_rate:
        point_at = searching.by_rate(root, chosen, overrides, conc, duration)
    else:
        point_at = searching.by_concurrency(root, chosen, overrides)
    options = Options(force=force, evals=False, keep_servers=True)
    with (
        resumable(forced=force),
        showing_progress() as reporter,
        open_sweep(root, options, reporter) as sweep,
    ):
        found = searching.search(
            sweep, point_at, objectives, scale, lambda t: reporter.say(trial_line(t, scale))
        )
        sweep.conclude(
            f"Search for {', '.join(map(str, objectives))}. {conclusion_of(found, scale)}"
        )
    if as_json:
        note(conclusion_of(found, scale))
        about = vars(summary_of(sweep.run)) | {"config": chosen.config}
        print_json(about | search_json(found, objectives, scale))
    else:
        _print_trials(found, objectives, scale)
        print(conclusion_of(found, scale))
        print(summary_text(sweep.run))
    if not found.best or (found.over and found.over.failure):
        raise typer.Exit(1)


def _print_trials(found: Found, objectives: Sequence[Objective], scale: Scale) -> None:
    load = "conc" if scale.whole else "requests/s"
    metrics = [*(objective.metric for objective in objectives), "tput_per_gpu"]
    print_table(
        [load, *map(str, objectives), "in+out tok/s/GPU", "tries", "verdict"],
        ([t.load, *map(t.figures.get, metrics), t.tries, trial_verdict(t)] for t in found.trials),
    )
    print()
