"""Keeps the account of one selection of points: which are reused, due, measured or lost."""

from collections.abc import Callable, Iterable, Sequence

from tokendyno.artifacts.resolve import still_matches
from tokendyno.base.data import grouped
from tokendyno.model.manifests import first_line
from tokendyno.model.passmark import shortfall
from tokendyno.model.records import Answer, Measurement, Resolved
from tokendyno.store.store import Store
from tokendyno.sweep.control.goals import Goal, Selected
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.peers import Peers
from tokendyno.sweep.jobs.events import Tried


class Ledger:
    def __init__(
        self, store: Store, peers: Peers, options: Options, say: Callable[[str], None]
    ) -> None:
        self._store = store
        self._peers = peers
        self._options = options
        self._say = say
        self._selected: dict[Goal, list[Selected]] = {}
        self._in_order: Sequence[Selected] = ()
        self._watched: set[str] = set()  # Measurements that were made under this run's eyes.
        self._told: set[str] = set()
        self.open: dict[Goal, None] = {}
        self.unclaimed: dict[str, Goal] = {}
        self.reused: dict[str, Measurement] = {}

    @property
    def size(self) -> int:
        return len(self._selected)

    def begin(self, selected: Sequence[Selected]) -> None:
        self._in_order = selected
        self._selected = grouped(selected, lambda each: each.goal)
        self.open = dict.fromkeys(goal for goal in self._selected if goal.is_open)
        self.unclaimed = {goal.task.fingerprint: goal for goal in self.open}
        self._announce([goal for goal in self._selected if not goal.is_open])

    def answers(self) -> list[Answer]:
        return [each.answer() for each in self._in_order]

    def claim(self) -> list[Goal]:
        """Claim what no other run is measuring, and give the goals that the store can't answer."""
        goals = [self.unclaimed.pop(each) for each in self._peers.claim(self.unclaimed)]
        if goals:
            self._store.refresh()
        for goal in goals:
            found = _reusable(self._store, goal, self._options)
            goal.valid = [each.id for each in found]
            self.reused |= {each.id: each for each in found if each.id not in self._watched}
            self._settle_if_met(goal)
        return [goal for goal in goals if goal.is_open]

    def record(self, tried: Tried, label: str, goal: Goal | None) -> None:
        """Take in a try. It has no goal if its job was adopted: `claim` then finds it."""
        self._watched.add(tried.measurement)
        if tried.again:
            self._tell(label, "will be tried again", tried.failure)
        elif tried.failure:
            self._tell(label, "failed", tried.failure)
        else:
            self._say(f"{label}: {tried.headline}")
        for warning in tried.warnings:
            self._say(f"  warning: {warning}")
        if goal and not tried.failure:
            goal.valid.append(tried.measurement)
            self._settle_if_met(goal)
        elif goal and not tried.again:
            goal.invalid.append(tried.measurement)
            self._settle(goal, "failed", tried.failure)

    def give_up(self, goals: Iterable[Goal], status: str, reason: str) -> None:
        goals = [goal for goal in dict.fromkeys(goals) if goal.is_open]
        for goal in goals:
            self._settle(goal, status, reason)
        self._announce(goals)

    def _settle_if_met(self, goal: Goal) -> None:
        if goal.is_open and goal.missing <= 0:
            self._settle(goal, "measured" if self._watched & {*goal.valid} else "reused")
            if goal.task.point.eval:
                self._judge(goal)

    def _settle(self, goal: Goal, status: str, reason: str | None = None) -> None:
        if goal.is_open:
            goal.status, goal.reason = status, reason
            del self.open[goal]
            self.unclaimed.pop(goal.task.fingerprint, None)
            self._peers.release([goal.task.fingerprint])

    def _judge(self, goal: Goal) -> None:
        """A score is judged whenever it is used, since the pass mark may have changed."""

        self._store.refresh()
        scored = self._store.results(id=goal.valid[-1], imported=False)
        for each in self._selected[goal]:
            if scored:
                each.shortfall = shortfall(scored, each.point)
            if each.shortfall:
                self._tell(goal.task.label, "failed", each.shortfall)

    def _announce(self, goals: Sequence[Goal]) -> None:
        alike = grouped(goals, lambda goal: (goal.task.config, goal.status, goal.reason))
        for (config, status, reason), same in alike.items():
            subject = same[0].task.label if len(same) == 1 else f"{config}, {len(same)} points"
            self._tell(subject, status, reason)

    def _tell(self, subject: str, what: str, reason: str | None) -> None:
        """The tail of a log is shown once, however many points it explains."""
        reason = reason or ""
        shown = first_line(reason) if reason in self._told else reason
        self._told.add(reason)
        self._say(f"{subject}: {what}: {shown}")


def _reusable(store: Store, goal: Goal, options: Options) -> list[Measurement]:
    """All repeats of the point's latest run, and older ones only as far as more are wanted."""
    # A node to itself is never worse, and a neighbour can't move an eval's score.
    alone = options.wants_whole_nodes(goal.fleet) and not goal.task.point.eval

    def matches(stored: Resolved) -> bool:
        assert goal.prepared
        return still_matches(stored, goal.prepared.resolved) and not (alone and stored.shared)

    found = store.reusable(goal.task.fingerprint, official=options.official, matches=matches)
    usable = [each for each in found if each.finished >= goal.oldest]
    if not options.keep_servers:  # Two from one start of a server hide the noise between starts.
        usable = [same[0] for same in grouped(usable, lambda m: m.provenance.boot or m.id).values()]
    if len(usable) > goal.wanted:
        repeats = store.repeats_of(usable[0])
        usable.sort(key=lambda each: each.id not in repeats)
        del usable[max(goal.wanted, sum(each.id in repeats for each in usable)) :]
    return usable[::-1]
