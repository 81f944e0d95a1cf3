"""Takes down what can move a point's figures and is not in its fingerprint, and compares it.

Facts come in kinds, and each kind maps names to values. A value that might hold a secret is hashed.

| Kind | Known to | Holds |
|---|---|---|
| `fleet` | the controller | The fleet's settings that reach the server |
| `variables` | the controller | Those that the server inherits and that can move figures |
| `scripts` | the controller | The whole of a script's files, where it inherits a variable |
| `hub` | the controller | The revisions of further models that it names, such as a draft model |
| `runtime` | the controller | What runs its containers |
| `machine` | the node | The driver or, for a config on the CPU, the processor and its cores |
| `files` | the node | Programs, packages, and the named files that its fingerprint lacks |

`engine`, `model` and `gpu` are kinds too, though they are stored in fields of their own.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tokendyno.artifacts import models
from tokendyno.artifacts.called import called_programs
from tokendyno.artifacts.hashes import combined, hash_files, hash_path
from tokendyno.artifacts.launch_paths import paths_of, stamps_at
from tokendyno.artifacts.prepared import IN_POD, Image, Prepared
from tokendyno.artifacts.resolve import Resolver, gpu_name_of, image_names
from tokendyno.base.outputs import Outputs
from tokendyno.base.secrets import is_secret
from tokendyno.catalog.fleet import Fleet
from tokendyno.machine import cores, environment, gpus
from tokendyno.model.hardware import hardware_of, needs_gpus
from tokendyno.model.images import is_contained, is_endpoint
from tokendyno.model.point import Launch, Point, Server
from tokendyno.model.records import Resolved
from tokendyno.shell.dependencies import MOST_HASHED

Surroundings = dict[str, dict[str, str]]

_MOST_READ = 8 * 2**30  # Of a named folder. A larger one is known by its files' stamps.
# They say who pays, when a job runs and who hears of it.
_HARMLESS = re.compile(
    r"--(account|time(-min)?|qos|mail-\w+|comment|job-name|nice|priority|begin|deadline|wckey"
    r"|reservation|exclude|dependency|(no-)?requeue|exclusive)\b|-[AtqJbxd]"
)
_OF_PODS = {"context", "node_selector", "gpu_resource", "volumes", "pod"}
_CHANGES = {
    "engine": "its image or its program has changed",
    "model": "its model has changed",
    "gpu": "its GPU was {old}, and is now {new}",
    "machine": "its {name} was {old}, and is now {new}",
    "runtime": "its container runtime was {old}, and is now {new}",
    "fleet": 'its fleet\'s "{name}" has changed',
    "variables": "the variable {name} has changed",
    "scripts": "{name} has changed",
    "hub": "{name} has another revision",
    "files": "{name} has changed",
}


def facts_of(resolved: Resolved) -> Surroundings:
    own = {"engine": resolved.engine, "model": resolved.model_revision, "gpu": resolved.gpu}
    facts = {kind: {"": value} if value else {} for kind, value in own.items()}
    return facts | (resolved.surroundings or {})


def difference(
    stored: Surroundings, now: Surroundings, is_output: Callable[[str], bool]
) -> str | None:
    """The first thing that differs, of the kinds that are known now."""
    for kind in (kind for kind in _CHANGES if kind in now):
        old, new = stored.get(kind, {}), now[kind]
        for name in sorted({*old, *new}):
            if old.get(name) != new.get(name) and not (kind == "files" and is_output(name)):
                values = {"old": old.get(name, "unknown"), "new": new.get(name, "unknown")}
                return _CHANGES[kind].format(name=name, **values)
    return None


def prepared_facts(prepared: Prepared) -> Surroundings:
    """The kinds that the controller knows for certain, once a launch is prepared."""
    facts = facts_of(prepared.resolved)
    on_host = not all(map(is_contained, prepared.images))
    on_host |= any(each.runtime == IN_POD and not each.digest for each in prepared.images.values())
    unknown = ["gpu", *["engine"] * on_host, *["model"] * (not facts["model"])]
    return {kind: values for kind, values in facts.items() if kind not in unknown}


def declared_facts(point: Point, fleet: Fleet, read: Collection[str] = ()) -> Surroundings:
    """The kinds that take neither a network nor a node. `read` are a script's `inherit`."""
    assert point.launch
    facts = {"fleet": fleet_facts(point.launch, fleet), "variables": _variables(point.launch, read)}
    # Such a variable can lead a script into a branch that its fingerprint leaves out.
    steers = any(not is_secret(name, value) for name, value in environment.matching(read).items())
    return facts | {"scripts": point.sources} if steers else facts


def fleet_facts(launch: Launch, fleet: Fleet) -> dict[str, str]:
    flags = re.split(r" (?=-)", " ".join(fleet.sbatch))
    settings: dict[str, object] = {
        "executor": fleet.executor,
        "partition": fleet.partition,
        **fleet.model_dump(by_alias=True, include=_OF_PODS),
        "sbatch": sorted(flag for flag in flags if flag and not _HARMLESS.match(flag)),
    }
    if len(launch.servers) > 1 or any(s.nodes * s.workers > 1 for s in launch.servers):
        settings["gpus-per-node"] = fleet.gpus_per_node  # It decides who shares a node.
    if any(map(is_contained, image_names(launch))):
        settings |= {"runtime-args": fleet.runtime_args, "mounts": sorted(fleet.mounts)}
    return {name: _hidden(str(value)) for name, value in settings.items() if value}


def inherited_by_script(launch: Launch, read: Iterable[str]) -> tuple[str, ...]:
    """A script has no recipe. Outside a container, it gets the variables that it reads by name."""
    if not launch.script or (is_contained(launch.image) and not launch.runners):
        return ()
    usual = environment.matching([*environment.NEEDED, *environment.OF_SHELLS])
    return tuple(sorted((os.environ.keys() & read) - usual.keys() - launch.script.env.keys()))


def inherited_by(launch: Launch, server: Server | None) -> list[str]:
    """Globs for the compared variables that reach a server, or with None, a script."""
    contained = is_contained((server and server.image) or launch.image)
    usual = environment.OF_RUNTIMES if contained else environment.COMPARED
    return [*usual, *(server.inherit if server else ())]


def _variables(launch: Launch, read: Iterable[str]) -> dict[str, str]:
    values = environment.matching(read)
    found = {name: _hidden(v) for name, v in values.items() if not is_secret(name, v)}
    for server in launch.servers or [None]:
        own = server.env if server else launch.script.env if launch.script else {}
        inherited = environment.matching(inherited_by(launch, server))
        found |= {name: _hidden(value) for name, value in inherited.items() if name not in own}
    return found


def _hidden(value: str) -> str:
    return combined([value])[-16:]


def resolved_here(
    launch: Launch,
    prepared: Prepared,
    fleet: Fleet,
    cwd: Path,
    outputs: Outputs,
    indices: tuple[int, ...] | None = None,
) -> Resolved:
    """Adds what only the node can know, and what may have changed while the launch was queued."""
    known = prepared.resolved
    if is_endpoint(launch.image):
        return known
    if launch.runners:  # Its image, its weights and its GPUs are out of sight.
        files = dict(_named_files(launch, paths_of(launch, fleet, cwd), cwd, outputs))
        return replace(known, surroundings=(known.surroundings or {}) | {"files": files})
    revision = known.model_revision
    on_disk = os.path.isabs(prepared.model) and os.path.exists(prepared.model)
    if on_disk and not prepared.gguf:  # A converted file is of the revision that was prepared.
        revision = models.revision_of(Path(prepared.model))
    elif revision is None and launch.model in fleet.models:
        revision = models.find(launch.model, fleet, cwd).revision
    here = node_facts(launch, prepared.images, fleet, cwd, outputs)
    return replace(
        known,
        engine=Resolver(cwd).engine(launch, prepared.images),
        model_revision=revision,
        gpu=gpu_name_of(launch, indices),
        surroundings=(known.surroundings or {}) | here,
    )


def node_facts(
    launch: Launch, images: Mapping[str, Image], fleet: Fleet, cwd: Path, outputs: Outputs
) -> Surroundings:
    paths = paths_of(launch, fleet, cwd, partial(outputs.is_untouched, writer=launch.shape))
    files = dict(_named_files(launch, paths, cwd, outputs))
    files |= called_programs(launch, images, paths, cwd, outputs)
    return {"machine": machine_facts(launch), "files": files}


def machine_facts(launch: Launch) -> dict[str, str]:
    if needs_gpus(hw := hardware_of(launch.runner)):
        driver = next((gpu.driver for gpu in gpus.of_kind(hw) or gpus.inventory()), None)
        return {"driver": driver} if driver else {}
    return {"processor": str(cores.cpu_name()), "count of cores": str(cores.count())}


def _named_files(
    launch: Launch, paths: set[str], cwd: Path, outputs: Outputs
) -> Iterator[tuple[str, str]]:
    in_fingerprint, writer = launch.sources, launch.shape
    for path in sorted(paths):
        stamps = {
            file.removeprefix(f"{path}/"): stamp
            for file, stamp in stamps_at(path, cwd).items()
            if file not in in_fingerprint or stamp.size > MOST_HASHED
            if not outputs.is_untouched(file, writer)
        }
        if not stamps or not os.access(cwd / path, os.R_OK):
            continue
        if not (cwd / path).is_dir():
            yield path, hash_path(cwd / path)
        elif sum(stamp.size for stamp in stamps.values()) > _MOST_READ:
            yield path, combined(map(str, sorted(stamps.items())))
        else:
            yield path, hash_files(cwd / path, stamps)
