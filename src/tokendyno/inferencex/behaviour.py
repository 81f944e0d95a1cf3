"""Works out what a point's script, library and launcher would really do, and hashes just that.

Each is walked with the point's variables (see `shell.walk`). The hash holds their effects, and the
files that those name. Whatever can't be followed counts whole, with all that it may draw on.
"""

import hashlib
import posixpath
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property

import msgspec
from msgspec.structs import replace

from tokendyno.base.tree import Tree
from tokendyno.catalog.fleet import Fleet
from tokendyno.engines import engines
from tokendyno.inferencex.launchers import able_launchers, script_lacked_by
from tokendyno.inferencex.named_files import NamedFiles, NamedInTree
from tokendyno.inferencex.srt import CONFIG_FILE, EVAL_CONFIG_FILE, ConfigFile, config_files
from tokendyno.inferencex.variables import for_weights, workflow_constants
from tokendyno.machine import environment
from tokendyno.model.case import Case
from tokendyno.model.point import RANGE_RATIO_VARIABLE, Script, launcher_of
from tokendyno.shell.dependencies import Sources, places_of
from tokendyno.shell.mentions import digest
from tokendyno.shell.variables import ROOT
from tokendyno.shell.walk.checkout import Checkout
from tokendyno.shell.walk.nodes import Unfollowable
from tokendyno.shell.walk.parser import parse
from tokendyno.shell.walk.paths import Mention, paths_of
from tokendyno.shell.walk.state import ANY_MAY_BE_SET, TRUE
from tokendyno.shell.walk.values import from_outside
from tokendyno.shell.walk.walks import ShellProcess, Walker

LIBRARY = "benchmarks/benchmark_lib.sh"

# What a launch adds. Scripts only hand these on, so any value will do for a walk.
_OF_A_LAUNCH = {"GITHUB_WORKSPACE": ROOT, "RESULT_FILENAME": "result"}
_OF_SEVERAL_NODES = {"CONC_LIST": from_outside("CONC_LIST")}
_SET_OUTSIDE = ("MODEL_PATH", "MODAL_*", "SALLOC_*", "RECIPE_FINGERPRINT")
_SET_BY_IMAGES = ("CUDA_*", "NVIDIA_*", "ROCM_*", "HIP_*", "PYTHON*", "*_ROCM_ARCH")
# All that is sure to reach a script which srt-slurm starts.
_REACH_SRT_SCRIPTS = (
    *("RUN_EVAL", "EVAL_ONLY", "IS_AGENTIC", "SCENARIO_TYPE", "IS_MULTINODE"),
    *("MODEL_PREFIX", "FRAMEWORK", "PRECISION"),
)
_SRT_EVAL = f"source {ROOT}/{LIBRARY}\nrun_eval --framework lm-eval\nappend_lm_eval_summary\n"
_TABLE_OF_MODELS = re.compile(r"(.*/)?models[^/]*\.ya?ml")


@dataclass
class Behaviour:
    script: Script  # With only those runners whose launchers can take it.
    processes: list[ShellProcess]
    missing: str | None = None  # A script that each launcher would start, and the tree lacks.
    files: dict[str, str] = field(default_factory=dict)  # The hash of what counts in each.
    submodules: dict[str, str] = field(default_factory=dict)  # The commit of each.
    variables: dict[str, str] = field(default_factory=dict)  # Those that programs may read.
    sources: dict[str, str] = field(default_factory=dict)  # Its scripts too, for people.

    @property
    def walked(self) -> list[str]:
        files = (code.file for process in self.processes for code in process.walk.files)
        return list(filter(None, dict.fromkeys(files)))

    @cached_property
    def digest(self) -> str:
        """Two launchers that do the same are as one."""
        parts = sorted({process.digest for process in self.processes})
        named = msgspec.json.encode((self.files, self.submodules, self.variables), order="sorted")
        return hashlib.sha256(b"".join([*parts, named])).hexdigest()[:32]


@cache
def variables_of_engines() -> tuple[str, ...]:
    """Globs for those that move a server's figures though no script names them."""
    own = (glob for engine in engines().values() for glob in engine.variables)
    return (*environment.COMPARED, *environment.OF_LIBRARIES, *own)


class Behaviours:
    """Those of one tree."""

    is_by_arm = False  # Whether all of an arm's points and evals have one.

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._sources = Sources(tree, frozenset())
        self._checkout = Checkout(tree)
        outside = *environment.NEEDED, *environment.OF_SHELLS, *_SET_OUTSIDE, *_SET_BY_IMAGES
        self._walker = Walker(self._checkout, (*outside, *variables_of_engines()))
        self._named = NamedFiles(tree, self._sources)
        self._fixed = cache(
            lambda walk: NamedInTree.of(map(self._named.behind, paths_of(walk).fixed))
        )
        self._named_in = cache(self._named_in_process)
        self._known: dict[Hashable, Behaviour] = {}
        self._part = cache(self._part_digest)
        self._whole = cache(lambda path: digest(tree.read(path) or b""))
        self._idle = cache(self._idle_constants)
        self.constants = cache(lambda multinode: workflow_constants(tree, multinode=multinode))

    def of(self, case: Case, script: Script, fleet: Fleet) -> Behaviour:
        if (key := msgspec.json.encode((script, fleet.models))) not in self._known:
            self._known[key] = self._of(case, script, fleet)
        return self._known[key]

    def _of(self, case: Case, script: Script, fleet: Fleet) -> Behaviour:
        env = _walked_with(case, script, fleet)
        walked = {path: self._processes(path, env) for path in script.launchers}
        able = able_launchers(walked)
        runners = tuple(name for name in script.runners if launcher_of(name) in able)
        behaviour = Behaviour(
            replace(script, runners=runners),
            [process for path in able for process in walked[path] or ()],
            missing=script_lacked_by([walked[path] for path in able]),
        )
        whole = {path for path in able if walked[path] is None}
        if self._named.is_shell(script.path) and script.path not in behaviour.walked:
            own = self._processes(script.path, env)
            behaviour.processes += own or ()
            whole.update([] if own else [script.path])
        self._add_files(behaviour, case, env, whole)
        idle = self._idle(case.multinode, frozenset(behaviour.files)) if runners else ()
        behaviour.variables = dict(script.env.items() - idle)
        behaviour.sources = {path: self._whole(path) for path in behaviour.walked} | behaviour.files
        return behaviour

    def reach_of(self, path: str) -> dict[str, str]:
        """The hashes of a file and of all that it may draw on, for any case."""
        return self._sources.reach(path, {}).hashes

    def _processes(self, script: str, env: Mapping[str, str]) -> list[ShellProcess] | None:
        """A script's process and those that it starts, or None if it can't be followed."""
        try:
            return list(self._walker.processes(self._checkout.code(script), env))
        except Unfollowable:
            return None

    def _add_files(
        self, behaviour: Behaviour, case: Case, env: Mapping[str, str], whole: set[str]
    ) -> None:
        """`whole` are the scripts that can't be followed."""
        is_eval = env.get("RUN_EVAL") == "true"
        configs = config_files(case, [CONFIG_FILE, *[EVAL_CONFIG_FILE] * is_eval])
        chosen = self._srt_files(configs, behaviour.processes)
        of_srt, started = self._named.with_imports(frozenset(chosen))
        evaluates = is_eval and any(each.is_of_srt for each in configs)
        whole |= self._walk_srt_scripts(behaviour, started, env, evaluates=evaluates)
        named = self._named_by(behaviour.processes)
        files, scripts = self._named.with_imports(named.files)
        model = posixpath.basename(case.model)
        behaviour.files = {p: self._part(p, chosen.get(p), model) for p in sorted(files | of_srt)}
        behaviour.submodules = {path: self._named.commit_of(path) for path in named.submodules}
        for script in sorted(whole | scripts.difference(behaviour.walked)):
            behaviour.files |= self.reach_of(script)

    def _idle_constants(self, multinode: bool, files: frozenset[str]) -> set[tuple[str, str]]:
        """The workflow's variables that no program reads. A walk has what scripts do with them."""
        read = {name for path in files for name in self._named.variables_in(path)}
        globs = (*variables_of_engines(), "AIPERF_*", RANGE_RATIO_VARIABLE)
        return {
            (name, value)
            for name, value in self.constants(multinode).items()
            if name not in read and not any(fnmatchcase(name, glob) for glob in globs)
        }

    def _srt_files(
        self, configs: Sequence[ConfigFile], processes: Sequence[ShellProcess]
    ) -> dict[str, ConfigFile]:
        copies = [
            (source, process.givens.put_in(target))
            for process in (processes if configs else ())
            for written, target in paths_of(process.walk).copies
            for source in places_of(process.givens.put_in(written), ("",))
        ]
        places = ((p, c) for c in configs for p in (c.usual_place, *c.places_after(copies)) if p)
        return {path: config for path, config in places if self._tree.size(path) is not None}

    def _walk_srt_scripts(
        self,
        behaviour: Behaviour,
        scripts: Iterable[str],
        env: Mapping[str, str],
        *,
        evaluates: bool,
    ) -> set[str]:
        """Add what srt-slurm starts, and give the scripts that can't be followed."""
        known = {name: env[name] for name in _REACH_SRT_SCRIPTS if name in env}
        unfollowed = set()
        for script in (*sorted(scripts), *[""] * bool(evaluates and self._tree.size(LIBRARY))):
            try:
                code = self._checkout.code(script) if script else parse(_SRT_EVAL, "")
                walked = self._walker.processes(code, known, {ANY_MAY_BE_SET: TRUE})
                behaviour.processes += list(walked)
            except Unfollowable:
                unfollowed.add(script or LIBRARY)
        return unfollowed

    def _named_by(self, processes: Sequence[ShellProcess]) -> NamedInTree:
        files, submodules = NamedInTree.of(map(self._named_in, processes))
        if at_top := [path for path in files if "/" not in path]:  # A run by hand leaves some.
            made = {p.givens.put_in(path) for p in processes for path in paths_of(p.walk).made}
            files -= {path for path in at_top if made & {path, f"./{path}", f"{ROOT}/{path}"}}
        return NamedInTree(files, submodules)

    def _named_in_process(self, process: ShellProcess) -> NamedInTree:
        put_in, mentions = process.givens.put_in, paths_of(process.walk).open
        filled = (
            Mention(put_in(p), put_in(cwd), file, copied) for p, cwd, file, copied in mentions
        )
        paths = (each for each in filled if "/" in each.path or "." in each.path)
        return NamedInTree.of([self._fixed(process.walk), *map(self._named.behind, paths)])

    def _part_digest(self, path: str, config: ConfigFile | None, model: str) -> str:
        """Of a file that serves many points, only this point's part counts."""
        if config and config.selector and (data := self._named.data_in(path)):
            return self._named.part_digest(config.chosen_in(data))
        if _TABLE_OF_MODELS.fullmatch(path) and model in (data := self._named.data_in(path)):
            is_other_model = re.compile(rf"(?!{re.escape(model)}$).*\d").match
            return self._named.part_digest({k: v for k, v in data.items() if not is_other_model(k)})
        return self._sources.digest_of(path)


def _walked_with(case: Case, script: Script, fleet: Fleet) -> dict[str, str]:
    env = script.env | _OF_A_LAUNCH | (_OF_SEVERAL_NODES if case.multinode else {})
    if staged := fleet.models.get(case.model):  # Where they lie is no part of a point.
        env |= for_weights(f"/staged/{posixpath.basename(staged.rstrip('/'))}")
    return env
