"""The controller of one run: it takes selections of points, and sees each one through."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace as with_changes
from pathlib import Path

from msgspec.structs import replace

from tokendyno.base.data import grouped
from tokendyno.base.errors import Failure
from tokendyno.base.git import ask
from tokendyno.base.tree import Tree
from tokendyno.base.words import listed
from tokendyno.model.records import FORMAT, Answer, Run
from tokendyno.plan.planned import Planned
from tokendyno.results.settings import changes_of_run
from tokendyno.store.entries import new_id, write_run_start
from tokendyno.store.sequence import Sequencer
from tokendyno.store.store import open_store
from tokendyno.sweep.control.dispatch import CannotStore, Dispatcher
from tokendyno.sweep.control.following import FollowedJob
from tokendyno.sweep.control.goals import Goal
from tokendyno.sweep.control.gpu_time import gpu_seconds_saved
from tokendyno.sweep.control.ledger import Ledger
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.order import batches
from tokendyno.sweep.control.peers import Peers
from tokendyno.sweep.control.preflight import Preflight, check_choice, left_out_variables
from tokendyno.sweep.control.reporter import Reporter
from tokendyno.sweep.control.reuse import Reuse
from tokendyno.sweep.control.runs import end_run, stop_and_wait, with_journals
from tokendyno.sweep.control.selection import Selector
from tokendyno.sweep.control.surveys import Surveys
from tokendyno.sweep.executors.registry import executors_for
from tokendyno.sweep.jobs.work import Work

_IDLE_S = 0.02  # Between two looks, while no job is going.
_PEERS_S = 0.5
_SAVE_S = 2


class Cancelled(Failure):
    """`tokendyno cancel` has stopped the run."""


class Sweep:
    """Use it through `open_sweep`, which also ends it."""

    def __init__(self, root: Path, run_id: str, options: Options, reporter: Reporter) -> None:
        self._work = Work(root)
        root = self._work.root
        self._options = options
        self._reporter = reporter
        self._selector = Selector(root, self._work.run(run_id).trees)
        self.store = open_store(root)
        sequencer = Sequencer(self.store)
        self.run = new_run(root, run_id, options, self._selector.commit, sequencer.now())
        self._folder = self._work.begin(run_id)
        self._preflight = Preflight(root, options.retries, reporter.fetching)
        self._executors = executors_for(detached=options.detached, same_nodes=options.in_turns)
        self._peers = Peers(self._work, self._folder)
        reuse = Reuse(self.store, options, self.run)
        self._ledger = Ledger(self.store, self._peers, reuse, self._say)
        self._dispatcher = Dispatcher(
            self._folder, self.store, self._executors, self._ledger, options, sequencer, self._say
        )
        self._surveys = Surveys(root, self._dispatcher, options.retries)
        self._earlier: tuple[Answer, ...] = ()
        self._peers_due = self._save_due = 0.0
        self.has_begun = False

    def measure(
        self,
        points: Sequence[Planned],
        *,
        trees: Mapping[str, Tree] | None = None,
        repeats: int | None = None,
    ) -> list[Answer]:
        """Answer points: one answer for each, in their order, and then one for each eval.

        `trees` gives, by fingerprint, the revision of points that are not the working tree's.
        What an earlier call has measured counts towards `repeats`, even where the run is forced.
        """
        options = with_changes(self._options, repeats=repeats or self._options.repeats)
        selected = self._selector.select(points, trees or {}, options)
        if not options.detached:  # The command that detached has done it.
            check_choice(points, selected, self.store, options)
        self._dispatcher.release_servers({s.goal.task.server for s in selected if s.point.launch})
        self._earlier = self._manifest().points
        self._ledger.begin(selected)
        self._save()
        self._keep_sound(self._preflight.prepare, list(self._ledger.open))
        if not self.has_begun and (names := left_out_variables(self._ledger.open)):
            self._say(
                f"Not passed to the servers: {listed(names, 10)}. "
                'To use one, name it under "env" or "inherit" in the recipe, or give --env.'
            )
        self._adopt_and_claim()
        self._begin()
        self._run_until(lambda: not (self._ledger.open or self._dispatcher.is_busy))
        self.store.refresh()
        self._save()
        return self._ledger.answers()

    @property
    def spent(self) -> tuple[int, float]:
        """The servers that it has started so far, and its GPU seconds."""
        return self._dispatcher.boots, self._dispatcher.gpu_seconds

    def conclude(self, sentence: str) -> None:
        """Keep, in the run's manifest, the answer that its points were measured for."""
        self.run = replace(self.run, conclusion=sentence)

    def finish(self) -> None:
        """End the run once its own jobs, and those that it adopted, are over."""
        self._dispatcher.release_servers()
        self._surveys.cancel()
        self._run_until(lambda: not self._dispatcher.jobs)
        self._peers.end_adopted()
        run = self._manifest()
        if not run.tuning:  # Its trials say more.
            run = replace(run, changes=changes_of_run(self.store, run))
        # A tuning expects some settings to fail.
        has_failed = not run.tuning and any(answer.status == "failed" for answer in run.points)
        self._end(run, "failed" if has_failed else "finished")

    def abandon(self, state: str, *, stop_all_jobs: bool) -> None:
        """End the run early. While its jobs go on, it stays open for the next run to adopt."""
        jobs = [FollowedJob(folder) for folder in self._folder.open_jobs()]
        going_on = [job for job in jobs if job.can.outlives_controller and not stop_all_jobs]
        adopted = [job for job in self._dispatcher.jobs if job.job.run != self.run.id]
        ending = [job for job in jobs if job not in going_on]
        stop_and_wait(self._executors, ending + (adopted if stop_all_jobs else []))
        self._peers.end_adopted()
        if going_on:
            self._save()
            self.run = replace(with_journals(self._manifest(), self._folder), state=state)
            self._say(
                f"{going_on[0].can.title} jobs that go on: {len(going_on)}. "
                '"tokendyno run" follows them again, and "tokendyno cancel" stops them.'
            )
        elif self._manifest().points:
            self._end(self._manifest(), state)
        else:
            self._work.discard(self._folder)

    def close(self) -> None:
        for executor in self._executors.values():
            executor.close()
        self._work.locks.close()

    def _keep_sound(self, check: Callable[[Goal], str | None], goals: list[Goal]) -> list[Goal]:
        """Fail the goals in which a check finds a problem, and give the others."""

        def problem_of(goal: Goal) -> str | None:
            self._raise_if_cancelled()
            return check(goal)

        by_problem = grouped(goals, problem_of)
        for problem, failing in by_problem.items():
            if problem:
                self._ledger.give_up(failing, "failed", problem)
        return by_problem.get(None, [])

    def _begin(self) -> None:
        """The first manifest says what is reused, and whether new measurements are official."""
        if not (self.has_begun or self.run.is_part):
            write_run_start(self.store.writable(), self._manifest())
        self.has_begun = True
        self._save()

    def _run_until(self, done: Callable[[], bool]) -> None:
        while True:
            self._raise_if_cancelled()
            self._dispatcher.follow()
            self._raise_if_cancelled()  # Or a job that `cancel` has just stopped is retried.
            if time.monotonic() > self._peers_due:
                self._adopt_and_claim()
            self._dispatcher.dispatch()
            if time.monotonic() > self._save_due:
                self._save()
            jobs, total = self._dispatcher.jobs, self._ledger.size
            self._reporter.show(total - len(self._ledger.open), total, [j.activity() for j in jobs])
            if done():
                return
            time.sleep(min((job.can.poll_seconds for job in jobs), default=_IDLE_S))

    def _adopt_and_claim(self) -> None:
        first = not self._peers_due
        self._peers_due = time.monotonic() + _PEERS_S
        self._peers.end_adopted()
        if first or self._ledger.unclaimed:
            for job in self._peers.adopt():
                self._say(f"{job.activity().label}: adopting job {job.folder.name}")
                self._dispatcher.jobs.append(job)
        if self._ledger.has_undecided:
            self._surveys.advance()
            due = self._ledger.claim(self._surveys.facts_for)
            self._dispatcher.enqueue(batches(self._keep_sound(self._preflight.try_prompts, due)))
            self._surveys.advance()
        if first and self._ledger.unclaimed and not self._dispatcher.jobs:
            self._say(
                f"Waiting for points that another run has claimed: {len(self._ledger.unclaimed)}."
            )

    def _raise_if_cancelled(self) -> None:
        if self._folder.is_cancelled():
            raise Cancelled(f"Run {self.run.id} was cancelled.")

    def _manifest(self) -> Run:
        saved = gpu_seconds_saved(list(self._ledger.reused.values()))
        points = _merged(self._earlier, self._ledger.answers())
        return replace(self.run, points=points, gpu_seconds={"saved": saved})

    def _save(self) -> None:
        """For `status`, and for whoever ends this run if its controller dies."""
        self._save_due = time.monotonic() + _SAVE_S
        if (run := self._manifest()) != self.run or not self.has_begun:
            self._folder.save(run, self.store.path)
            self.run = run

    def _end(self, run: Run, state: str) -> None:
        self.run = run = replace(run, state=state)
        self.run = end_run(self._work, self._folder, run, self.store.writable())
        self.store.refresh()

    def _say(self, text: str) -> None:
        self._folder.note(text)
        self._reporter.say(text)


@contextmanager
def open_sweep(
    root: Path,
    options: Options | None = None,
    reporter: Reporter | None = None,
    *,
    run_id: str | None = None,
) -> Iterator[Sweep]:
    """One run. However the block ends, no local server is left, and `run` is its manifest."""
    opened = Sweep(root, run_id or new_id(), options or Options(), reporter or Reporter())
    with closing(opened), _terminating_like_ctrl_c():
        try:
            yield opened
            opened.finish()
        except Cancelled:
            opened.abandon("cancelled", stop_all_jobs=True)
            raise
        except KeyboardInterrupt:
            opened.abandon("interrupted", stop_all_jobs=False)
            raise
        except Exception as error:
            with suppress(OSError):  # On a full disk, the next run ends this one.
                opened.abandon("failed", stop_all_jobs=isinstance(error, CannotStore))
            raise


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def new_run(root: Path, run_id: str, options: Options, commit: str | None, sequence: float) -> Run:
    return Run(
        format=FORMAT,
        id=run_id,
        started=time.time(),
        official=options.official,
        points=(),
        commit=commit,
        branch=commit and ask(root, "symbolic-ref", "--quiet", "--short", "HEAD"),
        dirty=bool(commit and ask(root, "--no-optional-locks", "status", "--porcelain", "--", ".")),
        pull_request=options.pull_request,
        forced=options.force and not options.in_turns,  # An A/B run distrusts nothing.
        sequence=sequence,
        is_part=options.is_part,
    )


def _merged(earlier: Sequence[Answer], later: Sequence[Answer]) -> tuple[Answer, ...]:
    """A run's answers, where a point that it selected twice has only its later one."""
    again = {(answer.config, answer.fingerprint) for answer in later}
    return (*(a for a in earlier if (a.config, a.fingerprint) not in again), *later)
