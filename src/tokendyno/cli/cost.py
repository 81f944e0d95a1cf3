"""`tokendyno cost`: the dashboard's calculator, for every chart at once."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tokendyno.cli.common import Json, new_app, positive
from tokendyno.cli.output import print_json, warn
from tokendyno.cli.tables import cell, print_table
from tokendyno.dashboard.ranking import rank_charts
from tokendyno.model.hardware import Basis

app = new_app()

_COLUMNS = {
    "tok/s/user": "interactivity",
    "{} tok/s/GPU": "tput_per_gpu",
    "$/GPU-hour": "usd_per_gpu_hr",
    "$/M tokens": "usd_per_mtok",
}
_TOKENS = {"total": "in+out", "input": "input", "output": "output"}


@app.command()
def cost(
    interactivity: Annotated[
        float, typer.Option(metavar="N", callback=positive, help="Tokens a second for each user.")
    ],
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
    """Rank each model's series by dollars per million tokens at an interactivity."""
    day = date.date().isoformat() if date else ""
    rankings = rank_charts(Path.cwd(), model, workload, interactivity, tokens, basis, day, warn)
    if as_json:
        print_json([row for rows in rankings.values() for row in rows])
        return
    for chart, rows in filter(lambda each: each[1], rankings.items()):
        print(f"{chart.model}, {chart.workload}, at {interactivity:g} tokens/s/user or more:")
        _print_ranking(rows, interactivity, tokens)
    if any(row["tput_per_gpu_range"] for rows in rankings.values() for row in rows):
        print("A range lies between points that are far apart. Measure between them to narrow it.")
    print(f'Prices are the "prices" in tokendyno.yaml, or else those of --basis {basis}.')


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
    return [row["series"]["label"], *figures, between, row["date"]]
