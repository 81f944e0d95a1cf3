"""Makes a run's results official, and withdraws results. Each is one new entry, so it is atomic."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tokendyno.base.errors import Failure, InputError
from tokendyno.base.git import ask
from tokendyno.inferencex.rows import LOAD, Row
from tokendyno.model.point import Point
from tokendyno.model.records import FORMAT, Measurement, Promotion, Retraction, Run
from tokendyno.plan.planned import Planned
from tokendyno.store.folders import new_id, write_entry
from tokendyno.store.store import Named, Store


class Promoted(NamedTuple):
    promoted: tuple[Planned, ...]  # The merged tree's points that the run answers.
    left: tuple[Planned, ...]  # Those that can run, and still have no official result.
    stale: int  # How many of the run's measured points the merged tree lacks.


def promote(store: Store, run: Run, merged: Sequence[Planned]) -> Promoted:
    """Promote the run's valid results for the points of the merged tree. Safe to repeat.

    Raises Failure, and promotes nothing, if a marked point among them has no passing eval.
    """
    if (reason := store.retraction(run.id)) is not None:
        raise Failure(f"Run {run.id} was retracted ({reason}), so it cannot be promoted.")
    rows = [row for row in store.rows_of_run(run) if row["valid"]]
    answered = {row["fingerprint"]: row for row in rows}
    promoted = tuple(p for p in merged if p.fingerprint in answered)
    current = {p.fingerprint for p in merged}
    ids = [row["id"] for row in rows if row["fingerprint"] in current]
    ids += _passing_evals(store, merged, answered)
    if ids and not (run.official and all(row["official"] for row in store.rows(id=ids))):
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
    stale = sum(row["kind"] == LOAD and point not in current for point, row in answered.items())
    return Promoted(promoted, left, stale)


def _passing_evals(store: Store, merged: Iterable[Planned], answered: dict[str, Row]) -> list[str]:
    """The evals that go with the promoted points, and the passing ones that the run made alone."""
    ids: list[str] = []
    lacking: list[str] = []
    for planned in merged:
        timed = answered.get(planned.fingerprint)
        if not (planned.eval and (timed or planned.eval.fingerprint in answered)):
            continue
        evals = _latest_evals(store, planned, planned.eval, timed)
        if not (shortfall := _shortfall(evals, planned.eval)):
            ids += [each.id for each in evals]
        elif timed:
            case = planned.point.case
            lacking.append(f"  {planned.config}, tp {case.tp}, conc {case.conc}: {shortfall}")
    if lacking:
        raise Failure(
            "\n".join(["Nothing was promoted. These points need a passing eval:", *lacking])
            + '\nMeasure them with "tokendyno run --evals-only", then promote again.'
        )
    return ids


def _latest_evals(
    store: Store, planned: Planned, check: Point, timed: Row | None
) -> list[Measurement]:
    """The repeats of the latest eval, from whichever run, of the engine that was timed."""
    evals = store.reusable(check.fingerprint)
    if timed and check.launch == planned.point.launch:
        # A tag may have moved to another image between the two.
        evals = [each for each in evals if each.resolved.engine == timed["engine"]]
    repeats = store.repeats_of(evals[0]) if evals else set()
    return [each for each in evals if each.id in repeats]


def _shortfall(evals: list[Measurement], check: Point) -> str | None:
    assert check.eval
    scores = [score for each in evals if (score := each.probes.get("score")) is not None]
    if not scores:
        return f"it has no valid {check.eval.task} eval."
    if min(scores) < check.eval.pass_mark:
        mark = check.eval.pass_mark
        return f"its {check.eval.task} eval scored {min(scores):.4g}, under the pass mark {mark:g}."
    return None


def retractable(store: Store, prefix: str) -> Named:
    named = store.named(prefix)
    if named.kind == "fingerprint":
        raise InputError(
            f"{named.id} is a point's fingerprint. Name a run or a measurement: "
            f'"tokendyno show {named.id}" lists them.'
        )
    return named


def retract(store: Store, prefix: str, reason: str) -> tuple[Named, list[Row]]:
    """Withdraw what an id names, and return it with its rows. Safe to repeat.

    Of a run, the measurements that it made are withdrawn; those that it reused are another run's.
    """
    reason = reason.encode(errors="replace").decode().strip()
    if not reason:
        raise InputError("--reason is empty. Say why the result is withdrawn.")
    named = retractable(store, prefix)
    if store.retraction(named.id) is None:
        record = Retraction(
            format=FORMAT, id=new_id(), time=time.time(), target=named.id, reason=reason
        )
        write_entry(store.writable(), "retractions", record)
        store.refresh()
    return named, store.rows(batch=named.id) or store.rows(id=named.id)
