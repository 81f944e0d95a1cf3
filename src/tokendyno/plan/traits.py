"""Takes a launch apart into the things that a person would name: flags, variables, steps."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import asdict

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError
from tokendyno.base.yaml.parser import Place, parse
from tokendyno.engines import engines
from tokendyno.model.point import SERVER, Point, Server
from tokendyno.model.value import Value
from tokendyno.plan.options import word
from tokendyno.plan.planned import Planned

FLAG = "flag"
VARIABLE = "variable"
UNSET = "unset"  # A variable that a script takes away, such as one that its image sets.
OPTION = "option"  # A key in a file of options, as TensorRT-LLM and srt-slurm take them.
COMMAND = "command"
SETUP = "setup"
STEP = "step"  # Any other command of a script.
REVISION = "revision"  # Of a repository that a script clones.
PATCH = "patch"
FILE = "file"
WORKLOAD = "workload"
EVAL_SETTING = "eval"
EVAL_SWITCH = "eval switch"

CLIENT = "client"  # The role of the load client in a script.
PATCH_FILES = (".patch", ".diff")


class Trait(NamedTuple):
    kind: str
    name: str
    role: str = SERVER


Traits = dict[Trait, str]


def traits_of(point: Point) -> Traits:
    """What a recipe gives a point. A script's traits are in its files."""
    traits: Traits = {}
    for server in point.launch.servers if point.launch else ():
        traits |= {Trait(kind, name, server.role): value for kind, name, value in _parts(server)}
    return traits | _settings(WORKLOAD, point.workload, "trace", "dataset")


def eval_traits(planned: Planned) -> Traits:
    """An eval's settings, and what its launch has that the timed one lacks."""
    if not (point := planned.eval):
        return {}
    timed = traits_of(planned.point)
    traits = {
        trait._replace(
            role="the eval" if trait.role == SERVER else f"the eval's {trait.role}"
        ): value
        for trait, value in traits_of(point).items()
        if timed.get(trait) != value
    }
    return {Trait(EVAL_SWITCH, "eval"): "on"} | _settings(EVAL_SETTING, point.eval, "data") | traits


def _settings(kind: str, settings: Value | None, *file_fields: str) -> Traits:
    fields = asdict(settings) if settings else {}
    fields.pop("context", None)  # It follows from a flag, which has its own trait.
    for name in file_fields:
        if digest := fields.pop(f"{name}_sha256", None):
            fields[name] += f" ({digest[:7]})"
    given = {name: value for name, value in fields.items() if value not in (None, {})}
    return {Trait(kind, name.replace("_", "-")): word(value) for name, value in given.items()}


def flags_of(options: Mapping[str, Any]) -> dict[str, str]:
    """Canonical options as flags with their values, and a dotted flag for each leaf of JSON."""
    flags = {}
    for name, value in options.items():
        flag = name if name.startswith("-") else f"--{name}"
        if isinstance(value, bool):
            flags[flag if value else f"--no-{name}"] = ""
        else:
            flags |= dict(_leaves(flag, value))
    return flags


def options_in(text: str) -> dict[str, str]:
    """The values in YAML or JSON as they are written, by dotted path. Other text has none."""
    try:  # A line that starts with a variable is no YAML until a shell has filled it in.
        data, place, _ = parse(re.sub(r"(?m)^[ \t]*\$.*", "", text), "")
    except InputError:
        return {}
    return dict(_options("", data, place)) if isinstance(data, dict) else {}


def _options(path: str, value: Any, place: Place) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _options(f"{path}.{key}" if path else key, inner, place.inner[key])
    elif isinstance(value, list):
        items = (_options(path, *each) for each in zip(value, place.inner, strict=True))
        for name, same in grouped(chain(*items), lambda item: item[0]).items():
            yield name, ", ".join(text for _, text in same)
    elif text := place.spelling or value:
        yield path, text


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _parts(server: Server) -> Iterator[tuple[str, str, str]]:
    yield COMMAND, "", shlex.join(server.command).replace("'@{", "{").replace("}'", "}")
    yield from ((FLAG, flag, value) for flag, value in flags_of(server.options).items())
    yield from ((VARIABLE, name, value) for name, value in server.env.items())
    yield from ((VARIABLE, name, "inherited") for name in server.inherit)
    yield from ((SETUP, shlex.join(step), "") for step in server.setup)
    yield from ((PATCH, p.file, digest_of(p.dir + p.content)) for p in server.patches)
    yield from ((FILE, path, digest) for path, digest in server.sources.items())
    for name, text in server.files.items():
        yield FILE, name, digest_of(text)
        yield from ((OPTION, key, value) for key, value in options_in(text).items())


def _leaves(flag: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(f"{flag}.{key}", inner)
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield flag, " ".join(value)
    else:
        yield flag, word(value) or '""'


def settings_of(point: Point) -> dict[str, str]:
    """Its image, flags and variables by name, for saying how two results differ."""
    settings, launch = {"image": point.case.image}, point.launch
    for server in launch.servers if launch else ():
        role = "" if server.role == SERVER else f"{server.role} "
        settings |= {role + name: value for name, value in server_settings(server).items()}
    if launch and launch.script:
        globs = [glob for engine in engines().values() for glob in engine.variables]
        env = launch.script.env.items()
        settings |= {n: v for n, v in env if any(fnmatchcase(n, glob) for glob in globs)}
        settings["script"] = f"{launch.script.path} ({(point.behaviour or point.fingerprint)[:7]})"
    return settings


def server_settings(server: Server) -> dict[str, str]:
    settings = {}
    for kind, name, value in _parts(server):
        if kind in (FILE, PATCH):
            settings[name] = value[:7]
        elif value or kind != COMMAND:
            settings[name or kind] = value or "on"
    return settings
