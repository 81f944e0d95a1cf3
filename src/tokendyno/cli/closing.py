"""Prints how a run went: a table of its points, its counts and its GPU time."""

from tokendyno.analysis.series import topology_of, workload_of
from tokendyno.analysis.titles import TITLES
from tokendyno.base.groups import grouped
from tokendyno.cli.output import note, print_json
from tokendyno.cli.tables import print_table
from tokendyno.inferencex.rows import Row
from tokendyno.model.records import Answer, Run
from tokendyno.store.curves import mean_row
from tokendyno.store.manifests import first_line
from tokendyno.store.store import Store
from tokendyno.sweep.summary import summary_of, summary_text


def print_closing(run: Run, store: Store, *, as_json: bool) -> None:
    if as_json:
        note(summary_text(run))
        print_json(summary_of(run))
        return
    rows = {row["id"]: row for row in store.rows_of_run(run) if row["valid"]}
    repeats = [(a, [rows[id_] for id_ in a.measurements if id_ in rows]) for a in run.points]
    means = [(answer, mean_row(own)) for answer, own in repeats if own]
    _print_points([(answer, row) for answer, row in means if not answer.eval])
    _print_evals([(answer, row) for answer, row in means if answer.eval])
    _print_failures(run)
    print(summary_text(run))


def _print_points(points: list[tuple[Answer, Row]]) -> None:
    """A table for each config, whose name is too long to be a column of a narrow terminal."""
    for config, own in grouped(points, lambda point: point[0].config).items():
        print(config)
        print_table(
            ["workload", "topology", "conc", *TITLES.values(), "status"],
            (
                [workload_of(row), topology_of(row), row["conc"]]
                + [row[name] for name in TITLES]
                + [a.status + (f" ×{row['repeats']}" if row["repeats"] > 1 else "")]
                for a, row in own
            ),
        )
        print()


def _print_evals(evals: list[tuple[Answer, Row]]) -> None:
    if not evals:
        return
    print_table(
        ["config", "eval", "topology", "conc", "score", "error", "status"],
        (
            [a.config, r["task"], topology_of(r), r["conc"], r["score"], r["score_se"], a.status]
            for a, r in evals
        ),
    )
    print()


def _print_failures(run: Run) -> None:
    failed = (answer for answer in run.points if answer.status == "failed")
    alike = grouped(failed, lambda answer: (answer.config, first_line(answer.reason or "")))
    for (config, reason), same in alike.items():
        kept = f' See "tokendyno show {same[0].measurements[-1]}".' if same[0].measurements else ""
        print(f"{config}: {len(same)} failed: {reason}{kept}")
