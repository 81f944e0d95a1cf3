"""Hashes the programs that a launch outside a container calls, and the packages of its Python."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tokendyno.artifacts.hashes import hash_path
from tokendyno.artifacts.prepared import Image, search_path
from tokendyno.artifacts.programs import installed_code, program_hash
from tokendyno.base.outputs import Outputs
from tokendyno.model.images import is_contained
from tokendyno.model.point import Launch, Server
from tokendyno.shell.running import commands_of
from tokendyno.shell.syntax import is_shell

_MOST_BYTES = 2**20  # Of a script.
_DEFAULT = re.compile(r"\$\{\w+:?-(.*)\}")


def called_programs(
    launch: Launch, images: Mapping[str, Image], named: set[str], cwd: Path, outputs: Outputs
) -> dict[str, str]:
    """`named` are the launch's files, whose scripts are read for what they call."""
    paths = [*sorted(named), *([launch.script.path] if launch.script else [])]
    files = [cwd / path for path in paths if _may_be_script(cwd / path)]
    python = [file for file in files if file.suffix == ".py"]
    programs, packages = {}, set[Path]()
    for server in _outside_containers(launch):
        image = images[server.image or launch.image]
        search = server.env.get("PATH", search_path(image)), server.env.get("PYTHONPATH", "")
        for words in _commands(server, files):
            path = os.path.normpath(words[0])
            is_known = path in launch.sources or outputs.is_untouched(path, launch.shape)
            if not is_known and (code := program_hash(words[:1], cwd, *search)):
                programs[words[0]] = code
            packages.update(installed_code(words, python, cwd, *search))
    outside = (p for p in packages if p.name.endswith("-packages") or not p.is_relative_to(cwd))
    return programs | {str(place): hash_path(place) for place in outside if place.exists()}


def _outside_containers(launch: Launch) -> list[Server]:
    servers = launch.servers or [Server(argv=("bash",), command=())]  # What runs a script.
    return [
        server
        for server in servers
        if server.argv and not is_contained(server.image or launch.image)
    ]


def _commands(server: Server, files: list[Path]) -> Iterator[Sequence[str]]:
    contents = [(file.name, file.read_bytes()) for file in files]
    contents += [(name, text.encode()) for name, text in server.files.items()]
    scripts = (content for name, content in contents if is_shell(name, content))
    for program, *arguments in commands_of([*server.setup, server.argv], scripts):
        yield [_DEFAULT.sub(r"\1", program), *arguments]


def _may_be_script(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _MOST_BYTES and os.access(path, os.R_OK)
