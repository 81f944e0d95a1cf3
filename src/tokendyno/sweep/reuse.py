"""Finds the stored measurements that answer a point."""

from tokendyno.launch.resolve import still_matches
from tokendyno.store.records import Measurement, Resolved
from tokendyno.store.store import Store
from tokendyno.sweep.goals import Goal
from tokendyno.sweep.options import Options


def reusable(store: Store, goal: Goal, options: Options) -> list[Measurement]:
    """All repeats of the point's latest run, and older ones only as far as more are wanted."""
    # A node to itself is never worse, and a neighbour can't move an eval's score.
    alone = options.wants_whole_nodes(goal.fleet) and not goal.task.point.eval

    def matches(stored: Resolved) -> bool:
        assert goal.prepared
        return still_matches(stored, goal.prepared.resolved) and not (alone and stored.shared)

    found = store.reusable(goal.task.fingerprint, official=options.official, matches=matches)
    usable = [each for each in found if each.finished >= goal.oldest]
    if len(usable) > goal.wanted:
        repeats = store.repeats_of(usable[0])
        usable.sort(key=lambda each: each.id not in repeats)
        del usable[max(goal.wanted, sum(each.id in repeats for each in usable)) :]
    return usable[::-1]


def gpu_seconds_saved(reused: list[Measurement]) -> float:
    """What measuring them again would cost, with each server's boot counted once."""
    boots = {m.provenance.boot: (m.boot_seconds or 0) * m.point.case.gpus for m in reused}
    return sum(boots.values()) + sum((m.finished - m.started) * m.point.case.gpus for m in reused)
