"""Takes a launch apart into the things that a person would name: flags, variables, steps."""

import hashlib
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import asdict

from tokendyno.model.point import SERVER, Point, Server
from tokendyno.plan.options import word

FLAG = "flag"
VARIABLE = "variable"
UNSET = "unset"  # A variable that a script takes away, such as one that its image sets.
OPTION = "option"  # A key in a file of options, as TensorRT-LLM and srt-slurm take them.
COMMAND = "command"
SETUP = "setup"
PATCH = "patch"
FILE = "file"
WORKLOAD = "workload"

CLIENT = "client"  # The role of the load client in a script.
PATCH_FILES = (".patch", ".diff")

_OPTION = re.compile(r'(?m)^( *)(?:"?([\w.-]+)"?:|(-))(?:[ \t]+(.*))?$')  # Or a list's item.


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
    fields = asdict(point.workload) if point.workload else {}
    if digest := fields.pop("trace_sha256", None):
        fields["trace"] += f" ({digest[:7]})"
    for name, value in fields.items():
        if value is not None and value != {}:
            traits[Trait(WORKLOAD, name.replace("_", "-"))] = word(value)
    return traits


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
    """The values in YAML or JSON, by dotted path. It may hold `$X`, so it is read by line."""
    options: dict[str, str] = {}
    above: list[tuple[int, str]] = []
    for indent, key, item, value in _OPTION.findall(text):
        if not item:
            above = [*(outer for outer in above if outer[0] < len(indent)), (len(indent), key)]
        value = re.sub(r"(^|\s)#.*", "", value).strip().removesuffix(",").strip("\"'")
        if above and value not in ("", "{", "["):
            path = ".".join(key for _, key in above)
            options[path] = f"{options[path]}, {value}" if item and path in options else value
    return options


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _parts(server: Server) -> Iterator[tuple[str, str, str]]:
    yield COMMAND, "", shlex.join(server.command).replace("'@{", "{").replace("}'", "}")
    yield from ((FLAG, flag, value) for flag, value in flags_of(server.options).items())
    yield from ((VARIABLE, name, value) for name, value in server.env.items())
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
