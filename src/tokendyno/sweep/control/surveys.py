"""Finds what a launch would meet where it runs, to compare that with a stored measurement.

This machine is simply looked at. A cluster's nodes can't be seen from its login node, so one small
job for each runner label answers for all of that label's launches.
"""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from tokendyno.artifacts.resolve import image_names
from tokendyno.artifacts.surroundings import Surroundings, facts_of, resolved_here
from tokendyno.base.errors import Failure
from tokendyno.base.outputs import Outputs
from tokendyno.model.failures import LaunchError
from tokendyno.sweep.control.dispatch import Dispatcher
from tokendyno.sweep.control.following import FollowedJob
from tokendyno.sweep.control.goals import Goal
from tokendyno.sweep.executors.registry import capabilities_of
from tokendyno.sweep.jobs.events import Surveyed
from tokendyno.sweep.jobs.job import Question

_UNSEEN = "its nodes could not be looked at"


class Surveys:
    def __init__(self, root: Path, dispatcher: Dispatcher, retries: int) -> None:
        self._outputs = Outputs(root)
        self._dispatcher = dispatcher
        self._retries = retries
        self._answers: dict[str, Surroundings | str] = {}
        self._asked: dict[str, dict[str, Goal]] = {}  # By runner label, and then by launch.
        self._going: dict[str, FollowedJob] = {}
        self._tries: Counter[str] = Counter()

    def facts_for(self, goal: Goal) -> Surroundings | str | None:
        """The facts, or why they can't be known, or None until a job has found them."""
        if (key := _key(goal)) not in self._answers:
            if capabilities_of(goal.fleet.executor).remote:
                self._asked.setdefault(_asked_with(goal), {})[key] = goal
                return None
            self._answers[key] = self._look(goal)
        return self._answers[key]

    def advance(self) -> None:
        """Take in the answers that have come, and send the questions that are open."""
        for label, job in list(self._going.items()):
            told = next((each for each in job.told if isinstance(each, Surveyed)), None)
            if told or job.is_over:
                del self._going[label]
                self._receive(label, job, told)
        for label, goals in self._asked.items():
            if goals and label not in self._going:
                self._send(label, goals)

    def cancel(self) -> None:
        """Stop the jobs whose answers nobody waits for any more."""
        self._dispatcher.stop(list(self._going.values()))

    def _look(self, goal: Goal) -> Surroundings | str:
        launch, prepared, cwd = _question(goal)
        try:
            return facts_of(resolved_here(launch, prepared, goal.fleet, Path(cwd), self._outputs))
        except LaunchError as error:
            return error.summary

    def _send(self, label: str, goals: dict[str, Goal]) -> None:
        questions = {key: _question(goal) for key, goal in goals.items()}
        try:
            if job := self._dispatcher.ask(next(iter(goals.values())), questions):
                self._going[label] = job
        except Failure:
            self._settle(label, dict.fromkeys(questions, _UNSEEN))

    def _receive(self, label: str, job: FollowedJob, told: Surveyed | None) -> None:
        self._tries[label] += 1
        if told or self._tries[label] > self._retries:
            found = {key: facts_of(each) for key, each in told.answers.items()} if told else {}
            self._settle(label, {key: found.get(key, _UNSEEN) for key in job.job.questions})

    def _settle(self, label: str, answers: Mapping[str, Surroundings | str]) -> None:
        self._answers |= answers
        for key in answers:
            del self._asked[label][key]


def _asked_with(goal: Goal) -> str:
    """Equal for the goals that one job can answer. A job in a container sees only that one."""
    in_image = capabilities_of(goal.fleet.executor).only_containers
    return " ".join([goal.launch.runner, *(image_names(goal.launch) if in_image else ())])


def _key(goal: Goal) -> str:
    return f"{goal.launch.shape} {goal.task.cwd}"


def _question(goal: Goal) -> Question:
    assert goal.prepared
    return Question(goal.launch, goal.prepared, goal.task.cwd)
