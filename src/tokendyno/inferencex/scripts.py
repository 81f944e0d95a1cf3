"""Finds the InferenceX benchmark script of a case, with its environment and what it draws on."""

import posixpath
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from tokendyno.base.errors import InputError
from tokendyno.base.tree import Tree, is_outside
from tokendyno.inferencex.matrix_fields import exp_name
from tokendyno.model.case import AGENTIC, Case, Declared
from tokendyno.model.point import RANGE_RATIO_VARIABLE, Script
from tokendyno.plan.checks import at_arm
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import base_for
from tokendyno.plan.sources import launch_for, planned_for, point_for
from tokendyno.shell.dependencies import Sources

SINGLE_NODE = "benchmarks/single_node"
MULTI_NODE = "benchmarks/multi_node"

_FIELDS = {
    "MODEL": "model",
    "MODEL_PREFIX": "model_prefix",
    "IMAGE": "image",
    "FRAMEWORK": "framework",
    "PRECISION": "precision",
    "RUNNER_TYPE": "runner",
    "ISL": "isl",
    "OSL": "osl",
    "MAX_MODEL_LEN": "max_model_len",
    "TP": "tp",
    "PP_SIZE": "pp",
    "DCP_SIZE": "dcp_size",
    "PCP_SIZE": "pcp_size",
    "EP_SIZE": "ep",
    "DP_ATTENTION": "dp_attn",
    "CONC": "conc",
    "SPEC_DECODING": "spec_decoding",
    "DISAGG": "disagg",
}
# Eval marks stay out of fingerprints, so a script is never asked for an eval.
_CONSTANTS = {"RUN_EVAL": "false", "EVAL_ONLY": "false", RANGE_RATIO_VARIABLE: "0.8"}


class Scripted(NamedTuple):
    """What InferenceX's own files say about a case."""

    path: str | None  # Its script, or the file that CONFIG_FILE names, if the tree has it.
    sources: dict[str, str]  # That file and those it draws on: path to hash, comments aside.
    script: Script | None  # Set where tokendyno can run it.
    skip: str | None  # Otherwise, why not.


class Scripts:
    """The scripts of one tree, as a source of launches. It answers for every case."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._sources = Sources(tree, frozenset(_FIELDS))
        self._exists = cache(lambda path: tree.size(path) is not None)
        self._arms: dict[bytes, tuple[list[str], dict[str, str]]] = {}

    def planned(
        self, declared: Declared, overrides: Overrides, gpus_per_node: int | None
    ) -> Planned:
        case, found = declared.case, self.of(declared.case)
        launch = None
        if script := found.script:
            if overrides.args or overrides.request_rate:
                message = f"{script.path} sets its own flags and load. Edit it, or write a recipe."
                raise InputError(at_arm(declared, message))
            env = {k: v for k, v in {**script.env, **overrides.env}.items() if v is not None}
            launch = launch_for(case, script=replace(script, env=env))
        point = point_for(case, launch=launch, sources=dict(found.sources))
        return planned_for(declared, point, skip=found.skip and found.skip + _recipe_hint(case))

    def of(self, case: Case) -> Scripted:
        if (arm := case.arm) not in self._arms:
            paths = self._multi_node(case) if case.multinode else self._single_node(case)
            self._arms[arm] = paths, _environment(case)
        paths, env = self._arms[arm]
        env = env | {"CONC": str(case.conc)} | dict(_settings(case))
        sources: dict[str, str] = {}
        for path in paths:
            sources |= self._sources.reach(path, env).hashes
        first = paths[0] if paths else None
        if case.multinode:
            skip = "it is multi-node, so it needs a recipe to run"
        elif case.scenario == AGENTIC:
            skip = "it is agentic, so it needs a recipe to run"
        elif not first:
            skip = f"it needs a recipe to run, or a script named {script_names(case)[-1]}"
        else:
            return Scripted(first, sources, Script(path=first, env=env), None)
        return Scripted(first, sources, None, skip)

    def sources(self, path: str) -> dict[str, str]:
        """The hashes of a file and of all that it may draw on, for any case."""
        return self._sources.reach(path, {}).hashes

    def _single_node(self, case: Case) -> list[str]:
        if case.scenario != AGENTIC:
            folders = [f"{SINGLE_NODE}/fixed_seq_len", SINGLE_NODE]
        else:  # Once agentic scripts had a folder, those left outside it were for fixed lengths.
            folders = [f"{SINGLE_NODE}/agentic" if self._has_folders else SINGLE_NODE]
        return self._first(f"{folder}/{name}" for folder in folders for name in script_names(case))

    def _multi_node(self, case: Case) -> list[str]:
        named = (_config_file(value) for name, value in _settings(case) if name == "CONFIG_FILE")
        if paths := list(dict.fromkeys(filter(None, named))):
            return [path for path in paths if not is_outside(path) and self._exists(path)]
        folders = [f"{MULTI_NODE}/agentic"] if case.scenario == AGENTIC else []
        name = f"{case.model_prefix}_{case.precision}_{case.hw}_{case.framework}.sh"
        return self._first(f"{folder}/{name}" for folder in [*folders, MULTI_NODE])

    def _first(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if not is_outside(path) and self._exists(path)][:1]

    @cached_property
    def _has_folders(self) -> bool:
        folders = (f"{SINGLE_NODE}/agentic/", f"{SINGLE_NODE}/fixed_seq_len/")
        return any(path.startswith(folders) for path in self._tree.paths(SINGLE_NODE))


def _recipe_hint(case: Case) -> str:
    base = base_for(case.framework, case.disagg)
    return f"; under recipes/, add one {f'that extends {base}' if base else 'with a command'}"


def script_names(case: Case) -> list[str]:
    """The names that a single-node case's script may have, in the order in which they are tried."""
    stem = f"{case.model_prefix}_{case.precision}_{case.hw}"
    ending = "_mtp.sh" if case.spec_decoding == "mtp" else ".sh"
    return [f"{stem}_{case.framework}{ending}", f"{stem}{ending}"]


def _settings(case: Case) -> list[tuple[str, str]]:
    pools = [pool for pool in (case.prefill, case.decode) if pool]
    parts = (item.partition("=") for pool in pools for item in pool.additional_settings)
    return [(name.strip(), value.strip()) for name, _, value in parts]


def settings_files(case: Case) -> list[str]:
    """The files that any of a case's settings name, such as EVAL_CONFIG_FILE's."""
    return [path for _, value in _settings(case) if (path := _config_file(value))]


def _config_file(value: str) -> str | None:
    """Where the file that CONFIG_FILE names would be. A bare name is for the script to find."""
    path = value.strip("\"'").partition(":")[0]
    if path.startswith("recipes/"):
        path = f"{MULTI_NODE}/srt-slurm-{path}"
    return posixpath.normpath(path) if path.startswith("benchmarks/") else None


def _environment(case: Case) -> dict[str, str]:
    """What a script is told of its case. What differs from one launch to the next is added then."""
    values = {name: getattr(case, field) for name, field in _FIELDS.items()}
    told = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in values.items()
        if value is not None
    }
    return told | {"EXP_NAME": exp_name(case)} | _CONSTANTS
