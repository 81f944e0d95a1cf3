"""Makes a run's results official. A promotion is one new entry, so it is atomic."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tokendyno.base.errors import Failure
from tokendyno.base.git import ask
from tokendyno.base.tree import DiskTree
from tokendyno.model.passmark import shortfall
from tokendyno.model.point import Point
from tokendyno.model.records import FORMAT, Promotion, Run
from tokendyno.model.result import LOAD, Result, result_of
from tokendyno.plan.planned import Planned
from tokendyno.results.merged import require_merged
from tokendyno.store.answers import repeats_of
from tokendyno.store.entries import new_id, write_entry
from tokendyno.store.store import Store
from tokendyno.workspace import plan


class Promoted(NamedTuple):
    promoted: tuple[Planned, ...]  # The merged tree's points that the run answers.
    left: tuple[Planned, ...]  # Those that can run, and still have no official result.
    stale: int  # How many of the run's measured points the merged tree lacks.


def promote_here(store: Store, run: Run) -> Promoted:
    """`promote` for the working tree, where it is a Failure if nothing could be promoted."""
    points = plan(DiskTree(store.root)).checked()
    answered = {answer.fingerprint for answer in run.points}
    require_merged(store.root, [p for p in points if answered.intersection(p.fingerprints)])
    done = promote(store, run, points)
    if not any(each.valid for each in store.results_of_run(run)):
        raise Failure(f'Run {run.id} has no valid result. "tokendyno show {run.id}" says why.')
    if done.stale and not done.promoted:
        raise Failure(
            f"No point was promoted, since this tree has none of those of run {run.id}. "
            "Merge its change first."
        )
    return done


def promote(store: Store, run: Run, merged: Sequence[Planned]) -> Promoted:
    """Promote the run's valid results for the points of the merged tree. Safe to repeat.

    Raises Failure, and promotes nothing, if a marked point among them has no passing eval.
    """
    if (reason := store.retraction(run.id)) is not None:
        raise Failure(f"Run {run.id} was retracted ({reason}), so it cannot be promoted.")
    results = [each for each in store.results_of_run(run) if each.valid]
    answered = {each.fingerprint: each for each in results}
    promoted = tuple(p for p in merged if p.fingerprint in answered)
    current = {p.fingerprint for p in merged}
    ids = [each.id for each in results if each.fingerprint in current]
    ids += _passing_evals(store, merged, answered)
    if ids and not (run.official and all(each.official for each in store.results(id=ids))):
        promotion = Promotion(
            format=FORMAT,
            id=new_id(),
            time=time.time(),
            run=run.id,
            measurements=tuple(dict.fromkeys(ids)),
            commit=ask(store.root, "rev-parse", "--verify", "--quiet", "HEAD"),
        )
        write_entry(store.writable(), "promotions", promotion)
        store.refresh()
    official = store.measured(current, official=True)
    left = tuple(p for p in merged if not p.skip and p.fingerprint not in official)
    stale = sum(r.kind == LOAD and r.fingerprint not in current for r in answered.values())
    return Promoted(promoted, left, stale)


def _passing_evals(
    store: Store, merged: Iterable[Planned], answered: Mapping[str | None, Result]
) -> list[str]:
    """The evals that go with the promoted points, and the passing ones that the run made alone."""
    ids: list[str] = []
    lacking: list[str] = []
    for planned in merged:
        timed = answered.get(planned.fingerprint)
        if not (planned.eval and (timed or planned.eval.fingerprint in answered)):
            continue
        evals = _latest_evals(store, planned, planned.eval, timed)
        if not (why := shortfall(evals, planned.eval)):
            ids += [each.id for each in evals]
        elif timed:
            lacking.append(f"  {planned.config}, {planned.point.coordinates.name}: {why}")
    if lacking:
        raise Failure(
            "\n".join(["Nothing was promoted. These points need a passing eval:", *lacking])
            + '\nMeasure them with "tokendyno run --evals-only", then promote again.'
        )
    return ids


def _latest_evals(
    store: Store, planned: Planned, check: Point, timed: Result | None
) -> list[Result]:
    """The repeats of the latest eval, from whichever run, of the engine that was timed."""
    evals = store.valid_measurements(check.fingerprint)
    if timed and check.launch == planned.point.launch:
        # A tag may have moved to another image between the two.
        evals = [each for each in evals if each.resolved.engine == timed.engine]
    repeats = repeats_of(store, evals[0]) if evals else set()
    return [result_of(each) for each in evals if each.id in repeats]
