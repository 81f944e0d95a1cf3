"""InferenceX's scripts and launchers, as a source of launches."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.tree import Tree, is_outside
from tokendyno.catalog.runners import Runners
from tokendyno.catalog.settings import Settings
from tokendyno.inferencex.behaviour import Behaviour, Behaviours
from tokendyno.inferencex.launchers import own_runners
from tokendyno.inferencex.srt import config_files
from tokendyno.inferencex.variables import (
    Variables,
    for_eval,
    of_concurrency,
    settings_of,
    variables_of,
)
from tokendyno.model.case import AGENTIC, Case, Declared
from tokendyno.model.passmark import PassMarks
from tokendyno.model.point import Eval, Point, Script, cluster_of, launcher_of
from tokendyno.plan.checks import at_arm
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import base_for
from tokendyno.plan.sources import launch_for, planned_for, point_for

SINGLE_NODE = "benchmarks/single_node"
MULTI_NODE = "benchmarks/multi_node"


class _Arm(NamedTuple):
    """What the cases of one arm have alike."""

    path: str | None  # Its script, or the file that CONFIG_FILE names, if the tree has it.
    env: Variables
    runners: tuple[str, ...]  # Those whose launchers are part of its points.
    skip: str | None


class Scripts:
    """The scripts of one tree. It answers for every case.

    With `assume_launchers`, a label that has no fleet is taken to run as InferenceX runs it.
    """

    def __init__(
        self,
        tree: Tree,
        settings: Settings,
        runners: Runners,
        pass_marks: PassMarks,
        behaviours: Behaviours | None = None,
        *,
        assume_launchers: bool = False,
    ) -> None:
        self._tree = tree
        self._settings = settings
        self._runners = runners
        self._pass_marks = pass_marks
        self._assume_launchers = assume_launchers
        self._exists = cache(lambda path: not is_outside(path) and tree.size(path) is not None)
        self._is_empty = cache(lambda folder: not any((tree.root / folder).glob("*")))
        self._with_launchers = cache(self._runners_with_launchers)
        self._arms: dict[bytes, _Arm] = {}
        self._of_arms: dict[bytes, Behaviour] = {}
        self.behaviours = behaviours or Behaviours(tree)

    def planned(
        self, declared: Declared, overrides: Overrides, gpus_per_node: int | None
    ) -> Planned:
        case, arm = declared.case, self._arm_of(declared.case)
        if declared.dataset:
            return planned_for(declared, point_for(case), skip="a data set needs a recipe")
        if not (arm.path or arm.runners):
            return planned_for(declared, point_for(case), skip=arm.skip)
        if not arm.skip and (overrides.args or overrides.request_rate):
            owner = arm.path or "its launcher"
            message = f"{owner} sets its own flags and load. Edit it, or write a recipe."
            raise InputError(at_arm(declared, message))
        behaviour, check = self.behaviour_of(case, overrides.env), None
        if declared.run_eval and not arm.skip:
            marks = self._pass_marks.of_tasks(case.model_prefix)
            settings = Eval(pass_mark=marks.pop(Eval().task), other_marks=marks)
            evaluating = self.behaviour_of(case, {**for_eval(case), **overrides.env})
            check = _point(case, evaluating, eval=settings)
        point = _point(case, behaviour)
        if arm.skip:
            return planned_for(declared, replace(point, launch=None), skip=arm.skip)
        warnings = tuple(self._doubts(declared, behaviour))
        return planned_for(declared, point, eval=check, warnings=warnings)

    def launchers_of(self, label: str) -> list[str]:
        return list(dict.fromkeys(map(launcher_of, self._with_launchers(label))))

    def started_by_launchers(self, case: Case) -> dict[str, list[str]]:
        """The scripts that each of a case's launchers would run for it."""
        script, fleet = self.behaviour_of(case).script, self._settings.fleet_of(case.runner)
        runners = {launcher_of(name): name for name in self._arm_of(case).runners}
        alone = {path: replace(script, path="", runners=(name,)) for path, name in runners.items()}
        return {path: self.behaviours.of(case, each, fleet).walked for path, each in alone.items()}

    def path_of(self, case: Case) -> str | None:
        return self._arm_of(case).path

    def behaviour_of(self, case: Case, asked: Mapping[str, str | None] = {}) -> Behaviour:
        """`asked` are further variables, and None takes one away."""
        arm = self._arm_of(case)
        if not self.behaviours.is_by_arm:
            return self._behaviour(case, arm, {**arm.env, **of_concurrency(case), **asked})
        if (key := case.arm) not in self._of_arms:
            self._of_arms[key] = self._behaviour(case, arm, arm.env)
        return self._of_arms[key]

    def _behaviour(self, case: Case, arm: _Arm, env: Mapping[str, str | None]) -> Behaviour:
        script = Script(
            path=arm.path or "".join(each.name for each in config_files(case)[:1]),
            env={name: value for name, value in env.items() if value is not None},
            runners=arm.runners,
        )
        return self.behaviours.of(case, script, self._settings.fleet_of(case.runner))

    def _doubts(self, declared: Declared, behaviour: Behaviour) -> Iterator[Problem]:
        """None is a reason to skip, since a launcher may bring what the workspace lacks."""
        for submodule in filter(self._is_empty, behaviour.submodules):
            message = f'scripts use {submodule}, which is empty. Run "git submodule update --init".'
            yield Problem(message, ".gitmodules")
        if script := behaviour.missing:
            yield at_arm(declared, f"its launcher starts {script}, which does not exist. Add it.")

    def _arm_of(self, case: Case) -> _Arm:
        if (key := case.arm) not in self._arms:
            path = self._multi_node(case) if case.multinode else self._single_node(case)
            runners, skip = self._way_to_run(case, path)
            env = variables_of(case, self._runners.hardware.get(case.runner))
            env |= self.behaviours.constants(case.multinode) if runners else {}
            self._arms[key] = _Arm(path, env | dict(settings_of(case)), runners, skip)
        return self._arms[key]

    def _way_to_run(self, case: Case, path: str | None) -> tuple[tuple[str, ...], str | None]:
        """The runners whose launchers count, and why the case can't run."""
        fleet, runners = self._settings.fleet_of(case.runner), self._with_launchers(case.runner)
        if fleet.uses_launchers:
            own = tuple(own_runners(runners, fleet.runners))
            return own or runners, None if own else _no_runner(case.runner, bool(runners))
        if self._assume_launchers and runners and not fleet.model_fields_set:
            return runners, None
        if case.multinode:  # Only a launcher can run its files, so that is how they are read.
            either = "a fleet with executor: launcher, or " * bool(runners)
            return runners, f"it is multi-node, so it needs {either}a recipe{_recipe_hint(case)}"
        if not path:
            needs = f"it needs a recipe to run, or a script named {script_names(case)[-1]}"
            return (), needs + _recipe_hint(case)
        return (), None

    def _runners_with_launchers(self, label: str) -> tuple[str, ...]:
        """In place of a label, a config may name a runner or a cluster."""
        labels = self._runners.labels
        known = sorted({name for names in labels.values() for name in names})
        runners = labels.get(label) or [name for name in known if label in (name, cluster_of(name))]
        return tuple(name for name in runners if self._exists(launcher_of(name)))

    def _single_node(self, case: Case) -> str | None:
        if case.scenario != AGENTIC:
            folders = [f"{SINGLE_NODE}/fixed_seq_len", SINGLE_NODE]
        else:  # Once agentic scripts had a folder, those left outside it were for fixed lengths.
            folders = [f"{SINGLE_NODE}/agentic" if self._has_folders else SINGLE_NODE]
        return self._first(f"{folder}/{name}" for folder in folders for name in script_names(case))

    def _multi_node(self, case: Case) -> str | None:
        if paths := [path for each in config_files(case) if (path := each.usual_place)]:
            return self._first(paths)
        folders = [f"{MULTI_NODE}/agentic"] if case.scenario == AGENTIC else []
        name = f"{case.model_prefix}_{case.precision}_{case.hw}_{case.framework}.sh"
        return self._first(f"{folder}/{name}" for folder in [*folders, MULTI_NODE])

    def _first(self, paths: Iterable[str]) -> str | None:
        return next(filter(self._exists, paths), None)

    @cached_property
    def _has_folders(self) -> bool:
        folders = (f"{SINGLE_NODE}/agentic/", f"{SINGLE_NODE}/fixed_seq_len/")
        return any(path.startswith(folders) for path in self._tree.paths(SINGLE_NODE))


def _point(case: Case, behaviour: Behaviour, **fields: Any) -> Point:
    launch = launch_for(case, script=behaviour.script)
    return point_for(
        case, launch=launch, sources=behaviour.sources, behaviour=behaviour.digest, **fields
    )


def script_names(case: Case) -> list[str]:
    """The names that a single-node case's script may have, in the order in which they are tried."""
    stem = f"{case.model_prefix}_{case.precision}_{case.hw}"
    ending = "_mtp.sh" if case.spec_decoding == "mtp" else ".sh"
    return [f"{stem}_{case.framework}{ending}", f"{stem}{ending}"]


def _recipe_hint(case: Case) -> str:
    base = base_for(case.framework, case.disagg)
    return f"; under recipes/, add one {f'that extends {base}' if base else 'with a command'}"


def _no_runner(label: str, has_launchers: bool) -> str:
    if has_launchers:
        return f'its fleet lists none of the runners of "{label}"'
    return f'no runner of "{label}" has a launcher in runners/; give it a fleet of its own'
