"""Compares two sets of results: a change, an interval and a verdict for each point and metric."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from tokendyno.analysis.accuracy import Scores
from tokendyno.analysis.causes import SettingsById, cause_notes, changes_among
from tokendyno.analysis.failing import newly_failing, partial_failure_notes, unpaired
from tokendyno.analysis.judge import Judge
from tokendyno.analysis.likeness import differences
from tokendyno.analysis.noise import ALPHA, noise_between_runs, spread_of
from tokendyno.analysis.pairing import has_one_series_each, pair
from tokendyno.analysis.verdicts import COMPARED, MARGIN, Comparison
from tokendyno.base.data import grouped
from tokendyno.model.coordinates import RANDOM_SPECULATION
from tokendyno.model.metrics import AGENTIC_INTERACTIVITY, INTERACTIVITY, interactivity_among
from tokendyno.model.result import EVAL, LOAD, PROFILE, Repeats, Result, points_of


def compare(
    base: Sequence[Result],
    new: Sequence[Result],
    *,
    margin: float = MARGIN,
    history: Sequence[Result] = (),
    metrics: Sequence[str] = COMPARED,
    scores: Callable[[Result], Scores] = lambda _: {},
    settings: SettingsById = lambda _: {},
) -> Comparison:
    """Compare two sides, failed results included.

    `history` holds earlier results, oldest first, and `scores` gives an eval's score by question.
    Intervals from measured noise hold together at 95%, however many points there are.
    """
    any_series = has_one_series_each(base, new)
    base_points, new_points = (
        points_of(r for r in side if r.kind != PROFILE) for side in (base, new)
    )
    olds, news = ([p for p in side if p.valid] for side in (base_points, new_points))
    pairing = pair(olds, news, any_series)
    evals = [(old, fresh) for old, fresh in pairing.pairs if fresh.kind == EVAL]
    loads = [_without_overlap(old, fresh) for old, fresh in pairing.pairs if fresh.kind == LOAD]
    tests = len(metrics) * sum(old != fresh for old, fresh in loads) + len(evals)
    compared = {each.id for each in (*base, *new)}
    past = [each for each in history if each.valid and each.id not in compared]
    noisy, distinct = {*COMPARED, AGENTIC_INTERACTIVITY, *metrics}, _distinct(olds, news)
    judge = Judge(
        margin=margin,
        alpha=ALPHA / max(tests, 1),
        pooled={name: spread_of(point.values(name) for point in distinct) for name in noisy},
        history=_history_noise(past, noisy),
    )
    judged = [[judge.change(*both, metric) for metric in _of(both, metrics)] for both in loads]
    moves = (next((c.also_moved for c in own if c.also_moved), None) for own in judged)
    losses = [(fresh, moved) for (_, fresh), moved in zip(loads, moves, strict=True) if moved]
    changed = changes_among(((old.latest, fresh.latest) for old, fresh in pairing.pairs), settings)
    return Comparison(
        margin=margin,
        points=[change for own in judged for change in own],
        settings=changed,
        unpaired=list(unpaired(pairing, base_points, new_points, any_series)),
        newly_failing=newly_failing(pairing, new_points, any_series),
        accuracy=[judge.accuracy(*both, scores) for both in evals],
        frontiers=list(judge.frontiers(olds, news, any_series)),
        notes=[
            *cause_notes(changed, losses),
            *differences(pairing.pairs),
            *partial_failure_notes(base_points, new_points),
            *[RANDOM_SPECULATION] * any(point.at.speculates_on_random for point in news),
        ],
    )


def _of(points: Iterable[Repeats], metrics: Sequence[str]) -> Sequence[str]:
    """Among the usual metrics, a pair is judged by the interactivity that its frontier has."""
    own = interactivity_among(each.figures for point in points for each in point.valid)
    return [own if name == INTERACTIVITY and metrics == COMPARED else name for name in metrics]


def _without_overlap(base: Repeats, new: Repeats) -> tuple[Repeats, Repeats]:
    """A measurement that both sides hold, as after a top-up of repeats, counts for one only."""
    old_ids, new_ids = ({each.id for each in side.valid} for side in (base, new))
    if old_ids == new_ids:
        return new, new
    if fresh := [each for each in new.valid if each.id not in old_ids]:
        return base, Repeats.of(fresh)
    return Repeats.of([each for each in base.valid if each.id not in new_ids]), new


def _distinct(base: list[Repeats], new: list[Repeats]) -> list[Repeats]:
    """The points of both sides, with each measurement once."""
    known = {each.id for point in base for each in point.valid}
    fresh = ([each for each in point.valid if each.id not in known] for point in new)
    return [*base, *map(Repeats.of, filter(None, fresh))]


def _history_noise(
    results: Sequence[Result], metrics: set[str]
) -> dict[tuple[Hashable, str], float | None]:
    """For each curve and metric, how far its points have moved between runs of the same thing."""
    found = {}
    for curve, own in grouped(results, lambda each: each.at.curve()).items():
        points = grouped(own, lambda each: (each.at.place(), each.fingerprint, each.image))
        by_run = (grouped(point, lambda each: each.run or each.id) for point in points.values())
        histories = [list(map(Repeats.of, runs.values())) for runs in by_run]
        for metric in metrics:
            found[curve, metric] = noise_between_runs(histories, metric)
    return found
