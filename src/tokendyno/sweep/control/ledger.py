"""Keeps the account of one selection of points: which are reused, due, measured or lost."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from tokendyno.artifacts.surroundings import Surroundings, prepared_facts
from tokendyno.base.data import grouped
from tokendyno.base.tree import DiskTree
from tokendyno.base.words import first_line
from tokendyno.model.passmark import shortfall
from tokendyno.model.records import Answer, Measurement
from tokendyno.plan.shell_use import ShellUse
from tokendyno.store.store import Store
from tokendyno.sweep.control.goals import Goal, Selected
from tokendyno.sweep.control.peers import Peers
from tokendyno.sweep.control.predecessors import Predecessors
from tokendyno.sweep.control.reuse import Candidates, Reuse, unknown_images
from tokendyno.sweep.executors.registry import capabilities_of
from tokendyno.sweep.jobs.events import Tried


class Ledger:
    def __init__(
        self, store: Store, peers: Peers, reuse: Reuse, say: Callable[[str], None]
    ) -> None:
        self._store = store
        self._peers = peers
        self._reuse = reuse
        self._shell = cache(lambda folder: ShellUse(DiskTree(Path(folder))))
        self._say = say
        self._selected: dict[Goal, list[Selected]] = {}
        self._in_order: Sequence[Selected] = ()
        self._undecided: dict[Goal, Candidates] = {}  # Claimed, and waiting for a look at a node.
        self._told: set[str] = set()
        self.open: dict[Goal, None] = {}
        self.unclaimed: dict[str, Goal] = {}
        self.reused: dict[str, Measurement] = {}

    @property
    def size(self) -> int:
        return len(self._selected)

    @property
    def has_undecided(self) -> bool:
        return bool(self.unclaimed or self._undecided)

    def begin(self, selected: Sequence[Selected]) -> None:
        self._in_order = selected
        self._selected = grouped(selected, lambda each: each.goal)
        self.open = dict.fromkeys(goal for goal in self._selected if goal.is_open)
        self.unclaimed = {goal.task.fingerprint: goal for goal in self.open}
        self._announce([goal for goal in self._selected if not goal.is_open])

    def answers(self) -> list[Answer]:
        return [each.answer() for each in self._in_order]

    def claim(self, look: Callable[[Goal], Surroundings | str | None]) -> list[Goal]:
        """Claim what no other run is measuring, and give the goals that the store can't answer.

        `look` is `Surveys.facts_for`. A goal waits here for as long as that gives None.
        """
        claimed = self._peers.claim(self.unclaimed) if self.unclaimed else []
        if claimed:
            self._store.refresh()
        for goal in map(self.unclaimed.pop, claimed):
            self._undecided[goal] = self._candidates(goal)
        decided = {}
        for goal, found in list(self._undecided.items()):
            if (final := self._on_its_node(goal, found, look)) is not None:
                del self._undecided[goal]
                self._take(goal, final.usable)
                decided[goal] = final
        due = {goal: found for goal, found in decided.items() if goal.is_open}
        self._tell_why(due)
        return list(due)

    def _candidates(self, goal: Goal) -> Candidates:
        """What may be reused, as far as the controller alone can tell."""
        if not (stored := self._reuse.stored(goal.task.fingerprint)):
            return Candidates([])
        assert goal.prepared
        unpinned = self._shell(goal.task.cwd).unpinned_in(goal.task.point)
        found = self._reuse.allowed(stored, goal.fleet, [*unpinned, *unknown_images(goal.prepared)])
        return self._reuse.matching(found, prepared_facts(goal.prepared))

    def _on_its_node(
        self, goal: Goal, found: Candidates, look: Callable[[Goal], Surroundings | str | None]
    ) -> Candidates | None:
        # What a node has just measured says as much of it as a further job could.
        is_remote = capabilities_of(goal.fleet.executor).remote
        is_known = self._reuse.was_watched if is_remote else self._reuse.is_own
        if not goal.is_open or all(map(is_known, found.usable)):
            return found
        if (facts := look(goal)) is None:
            return None
        if isinstance(facts, str):
            return Candidates(list(filter(self._reuse.is_own, found.usable)), facts)
        return self._reuse.matching(found, facts)

    def _take(self, goal: Goal, usable: list[Measurement]) -> None:
        if goal.is_open:
            chosen = self._reuse.chosen(usable, goal.wanted)
            goal.valid = [each.id for each in chosen]
            self.reused |= {each.id: each for each in chosen if each.id not in self._reuse.watched}
            self._settle_if_met(goal)

    def _tell_why(self, due: Mapping[Goal, Candidates]) -> None:
        unmeasured = [goal for goal, found in due.items() if found == Candidates([])]
        reasons = {goal: found.why_not for goal, found in due.items()}
        if unmeasured and self._reuse.expects_results:
            past = Predecessors(self._store, (goal.task.config for goal in unmeasured))
            reasons |= {g: past.what_changed(g.task.config, g.task.point) for g in unmeasured}
        for (_, reason), same in grouped(due, lambda g: (g.task.config, reasons[g])).items():
            if reason:
                self._say(f"{_subject(same)}: measured again: {reason}.")

    def record(self, tried: Tried, label: str, goal: Goal | None) -> None:
        """Take in a try. It has no goal if its job was adopted: `claim` then finds it."""
        self._reuse.watched.add(tried.measurement)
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
            self._settle(goal, "measured" if self._reuse.watched & {*goal.valid} else "reused")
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
        for (_, status, reason), same in alike.items():
            self._tell(_subject(same), status, reason)

    def _tell(self, subject: str, what: str, reason: str | None) -> None:
        """The tail of a log is shown once, however many points it explains."""
        reason = reason or ""
        shown = first_line(reason) if reason in self._told else reason
        self._told.add(reason)
        self._say(f"{subject}: {what}: {shown}")


def _subject(goals: Sequence[Goal]) -> str:
    """Some goals of one config, as a line of progress names them."""
    task = goals[0].task
    return task.label if len(goals) == 1 else f"{task.config}, {len(goals)} points"
