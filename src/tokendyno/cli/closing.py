"""Prints how a run went: a table of its points, its counts and its GPU time."""

from collections.abc import Sequence

from tokendyno.analysis.verdicts import COMPARED
from tokendyno.base.data import grouped
from tokendyno.base.words import first_line
from tokendyno.cli.compare import print_comparison
from tokendyno.cli.output import note, print_json
from tokendyno.cli.tables import print_table
from tokendyno.model.metrics import METRICS
from tokendyno.model.records import Answer, Run
from tokendyno.model.result import PROFILE, Repeats
from tokendyno.model.summary import summary_of, summary_text
from tokendyno.results.sides import endpoint_verdicts
from tokendyno.store.store import Store


def print_closing(run: Run, store: Store, *, as_json: bool) -> None:
    history = endpoint_verdicts(store, run)
    if as_json:
        note(summary_text(run))
        print_json(vars(summary_of(run)) | ({"history": history} if history else {}))
        return
    valid = {each.id: each for each in store.results_of_run(run) if each.valid}
    tries = [(a, [valid[id_] for id_ in a.measurements if id_ in valid]) for a in run.points]
    points = [(a, Repeats.of(own)) for a, own in tries if own and own[0].kind != PROFILE]
    _print_points([(answer, point) for answer, point in points if not answer.eval])
    _print_evals([(answer, point) for answer, point in points if answer.eval])
    for each in (each for each in valid.values() if each.kind == PROFILE):
        print(f"{each.config} {each.at.name}: {store.folder(each.id)}")
    if history:
        print("Endpoints, against their last runs:")
        print_comparison(history)
        print()
    _print_failures(run)
    print(summary_text(run))


def _print_points(points: list[tuple[Answer, Repeats]]) -> None:
    """A table for each config, whose name is too long to be a column of a narrow terminal."""
    headings = [METRICS[name].heading for name in COMPARED]
    for config, own in grouped(points, lambda point: point[0].config).items():
        print(config)
        print_table(
            ["workload", "topology", "conc", *headings, "status"],
            (_cells(answer, point, COMPARED) for answer, point in own),
        )
        print()


def _print_evals(evals: list[tuple[Answer, Repeats]]) -> None:
    if evals:
        print_table(
            ["config", "eval", "topology", "conc", "score", "error", "status"],
            ([a.config, *_cells(a, point, ("score", "score_se"))] for a, point in evals),
        )
        print()


def _cells(answer: Answer, point: Repeats, metrics: Sequence[str]) -> list[object]:
    at, repeats = point.at, len(point.tries)
    status = answer.status + (f" ×{repeats}" if repeats > 1 else "")
    return [at.workload.name, at.topology.name, at.load.conc, *map(point.mean, metrics), status]


def _print_failures(run: Run) -> None:
    failed = (answer for answer in run.points if answer.status == "failed")
    alike = grouped(failed, lambda answer: (answer.config, first_line(answer.reason or "")))
    for (config, reason), same in alike.items():
        kept = f' See "tokendyno show {same[0].measurements[-1]}".' if same[0].measurements else ""
        print(f"{config}: {len(same)} failed: {reason}{kept}")
