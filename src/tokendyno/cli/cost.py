"""`tokendyno cost`: the dashboard's calculator, for every chart at once."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tokendyno.analysis.slo import Objective, parse_objectives
from tokendyno.base.errors import InputError
from tokendyno.base.words import listed
from tokendyno.cli.common import Json, Objectives, new_app, positive
from tokendyno.cli.output import print_json, warn
from tokendyno.cli.tables import cell, print_table
from tokendyno.dashboard.ranking import for_each_chart, ranking
from tokendyno.dashboard.sizing import sizing
from tokendyno.model.coordinates import RANDOM_SPECULATION
from tokendyno.model.hardware import Basis
from tokendyno.model.metrics import INTERACTIVITY

app = new_app()

_COLUMNS = {
    "tok/s/user": "interactivity",
    "{} tok/s/GPU": "tput_per_gpu",
    "$/GPU-hour": "usd_per_gpu_hr",
    "$/M tokens": "usd_per_mtok",
}
_SIZES = {
    "replicas": "replicas",
    "GPUs": "gpus",
    "$/hour": "usd_per_hour",
    "$/M requests": "usd_per_million_requests",
    "topology": "topology",
    "conc": "conc",
    "requests/s each": "requests_per_replica",
}
_TOKENS = {"total": "in+out", "input": "input", "output": "output"}


@app.command()
def cost(
    interactivity: Annotated[
        float | None,
        typer.Option(metavar="N", callback=positive, help="Tokens a second for each user."),
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="R", callback=positive, help="Size for so many requests a second."),
    ] = None,
    slo: Objectives = None,
    model: Annotated[
        str | None,
        typer.Option("--model", "--model-prefix", metavar="NAME", help="Only this one: dsr1."),
    ] = None,
    workload: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this workload: 8192/1024 or 8k1k.")
    ] = None,
    tokens: Annotated[
        Literal["total", "input", "output"], typer.Option(help="The tokens that bear the price.")
    ] = "total",
    basis: Annotated[
        Basis, typer.Option(help="The assumed prices. Those in tokendyno.yaml come first.")
    ] = "hyperscale",
    date: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="As it stood on this day."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank each model's series by cost: per token at an interactivity, or per hour at a rate."""
    day, objectives = date.date().isoformat() if date else "", parse_objectives(slo or ())
    if rate:
        objectives += (Objective(INTERACTIVITY, interactivity),) if interactivity else ()
        rows_of = partial(sizing, rate=rate, objectives=objectives, basis=basis, date=day)
    elif interactivity and not objectives:
        rows_of = partial(ranking, least=interactivity, tokens=tokens, basis=basis, date=day)
    else:
        missing = "--rate" if objectives else "--interactivity"
        raise InputError(f'{missing} is missing. See "tokendyno cost --help".')
    charts = for_each_chart(Path.cwd(), model, workload, rows_of, day, warn)
    every_row = [row for rows in charts.values() for row in rows]
    if as_json:
        print_json(every_row)
        return
    for chart, rows in filter(lambda each: each[1], charts.items()):
        if rate:
            within = f", with {listed(map(str, objectives), 9)}" if objectives else ""
            print(f"{chart.model}, {chart.workload}, for {rate:g} requests/s{within}:")
            _print_sizes(rows)
        elif interactivity:
            print(f"{chart.model}, {chart.workload}, at {interactivity:g} tokens/s/user or more:")
            _print_ranking(rows, interactivity, tokens)
    if any(row.get("tput_per_gpu_range") for row in every_row):
        print("A range lies between points that are far apart. Measure between them to narrow it.")
    if any(row["random_speculation"] for row in every_row):
        print(f"* {RANDOM_SPECULATION}")
    if rate:
        print("Each replica runs at its measured load, so allow more for bursts and failures.")
    print(f'Prices are the "prices" in tokendyno.yaml, or else those of --basis {basis}.')


def _label(row: dict[str, Any]) -> str:
    return f"{row['series']['label']}{' *' * row['random_speculation']}"


def _print_sizes(rows: list[dict[str, Any]]) -> None:
    if sized := [row for row in rows if row["replicas"]]:
        print_table(
            ["series", *_SIZES], ([_label(row), *map(row.get, _SIZES.values())] for row in sized)
        )
    for row in (row for row in rows if not row["replicas"]):
        print(f"{cell(_label(row))}: {row['reason']}.")
    print()


def _print_ranking(rows: list[dict[str, Any]], target: float, tokens: str) -> None:
    if meeting := [row for row in rows if row["tput_per_gpu"]]:
        print_table(
            [
                "series",
                *(title.format(_TOKENS[tokens]) for title in _COLUMNS),
                "measured at",
                "date",
            ],
            map(_cells, meeting),
        )
    for row in rows:
        label = cell(row["series"]["label"])
        if row["interactivity"] < target:
            print(f"{label} reaches only {cell(row['interactivity'])}.")
        if then := row["earlier"]:
            price = f", or ${cell(then['usd_per_mtok'])}/M tokens" if then["usd_per_mtok"] else ""
            rate = cell(then["tput_per_gpu"])
            print(f"{label} did better by --date {then['date']}: {rate} tok/s/GPU{price}.")
    print()


def _cells(row: dict[str, Any]) -> list[object]:
    between = ", ".join(f"{speed:.0f}" for speed in row["measured_at"])
    figures = (
        " to ".join(map(cell, ends)) if (ends := row.get(f"{name}_range")) else row[name]
        for name in _COLUMNS.values()
    )
    return [_label(row), *figures, between, row["date"]]
