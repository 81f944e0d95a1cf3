"""`tokendyno compare`: whether a run is better or worse than another."""

from pathlib import Path
from typing import Annotated

import typer

from tokendyno.analysis.verdict_text import headline, notes, tables
from tokendyno.analysis.verdicts import MARGIN, Comparison
from tokendyno.cli.common import Json, new_app, run_argument
from tokendyno.cli.output import note, print_json
from tokendyno.cli.tables import print_table
from tokendyno.results.sides import compare_in

app = new_app()


def _fraction(text: str | float) -> float:
    try:
        margin = float(str(text).removesuffix("%")) / (100 if str(text).endswith("%") else 1)
    except ValueError:
        margin = -1
    if not 0 <= margin < 1:
        raise typer.BadParameter("give a fraction such as 0.02, or a percentage such as 2%.")
    return margin


Margin = Annotated[
    float,
    typer.Option(parser=_fraction, metavar="FRACTION", help='A change within this is "same".'),
]
FailOnRegression = Annotated[
    bool,
    typer.Option(
        "--fail-on-regression",
        help="Exit with 1 if anything is worse or newly failing, or if nothing could be compared.",
    ),
]


@app.command()
def compare(
    base: Annotated[str, run_argument("BASE_RUN", 'A run, an import, "official" or "history".')],
    new: Annotated[
        str | None, run_argument("[NEW_RUN]", 'The same. A run of "ab" has both sides itself.')
    ] = None,
    margin: Margin = MARGIN,
    fail_on_regression: FailOnRegression = False,
    as_json: Json = False,
) -> None:
    """Say for each point whether it got better or worse, with an interval."""
    comparison = compare_in(Path.cwd(), base, new, margin)
    if as_json:
        print_json(comparison)
    else:
        print_comparison(comparison)
    if fail_on_regression:
        require_no_regression(comparison)


def require_no_regression(comparison: Comparison) -> None:
    if comparison.is_empty:
        note("No point or eval could be compared, so --fail-on-regression does not pass.")
    if comparison.is_empty or comparison.regressed:
        raise typer.Exit(1)


def print_comparison(comparison: Comparison) -> None:
    for table in tables(comparison):
        print(f"{table.title}:")
        print_table(table.columns, table.rows)
        print()
    print(*notes(comparison), headline(comparison), sep="\n")
