"""Identifies the program that a `host` command runs, with the code behind it."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from tokendyno.artifacts.hashes import combined, hash_path

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|da|z)?sh|node|perl|ruby")
_WRAPPERS = {"env", "nice", "numactl", "taskset", "stdbuf", "timeout", "setsid", "nohup", "uv"}
_WRAPPERS |= {"mpirun", "mpiexec"}
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
_SYSTEM_LIBRARIES = ("/lib", "/usr/lib")
_ASK_PYTHON = """
import importlib.util, json, sys
specs = [spec for spec in map(importlib.util.find_spec, sys.argv[1:]) if spec]
code = [place for s in specs for place in s.submodule_search_locations or [s.origin] if place]
print(json.dumps([code, sys.path]))
"""


def find_program(word: str, cwd: Path, path: str) -> Path | None:
    folders = os.pathsep.join(str(cwd / folder) for folder in path.split(os.pathsep))
    found = shutil.which(cwd / word if "/" in word else word, path=folders)
    return Path(found) if found else None


def program_hash(argv: Sequence[str], cwd: Path, path: str, python_path: str) -> str | None:
    """The hash of a command's program, or None if there is no such program."""
    program = find_program(argv[0], cwd, path)
    if program is None:
        return None
    parts = [hash_path(program), *map(hash_path, _own_libraries(program))]
    if program.name in _WRAPPERS:
        rest = (argv[at:] for at in range(1, len(argv)))
        hashes = (program_hash(words, cwd, path, python_path) for words in rest)
        wrapped = next(filter(None, hashes), None)
        parts += [wrapped] if wrapped else _interpreted(program, argv[1:], cwd, python_path)
    elif _INTERPRETER.fullmatch(program.name):
        parts += _interpreted(program, argv[1:], cwd, python_path)
    elif python := _python_of(program, cwd, path):
        # What pip installs as a command is a stub, which stays the same through upgrades.
        parts += _python_code(python, _imports(program), program.parent, python_path)
    return combined(parts) if len(parts) > 1 else parts[0]


def _interpreted(program: Path, args: Sequence[str], cwd: Path, python_path: str) -> list[str]:
    """Only the script counts: any other file in the arguments may be one that it writes."""
    for at, word in enumerate(args):
        if word == "-m" and args[at + 1 :]:
            return _python_code(program, (args[at + 1].split(".")[0],), cwd, python_path)
        if re.fullmatch(r"-[a-z]*c", word) and args[at + 1 :]:
            named = (cwd / name for name in re.findall(r"[\w./-]+\.(?:py|sh)\b", args[at + 1]))
            return [part for file in named if os.path.isfile(file) for part in _script(file)]
        if os.path.isfile(cwd / word):
            return _script(cwd / word)
    return []


def _script(file: Path) -> list[str]:
    return list(map(hash_path, dict.fromkeys(_with_siblings(file, set()))))


def _imports(script: Path) -> tuple[str, ...]:
    return tuple(sorted(set(_IMPORT.findall(script.read_text(errors="replace")))))


def _with_siblings(script: Path, seen: set[Path]) -> Iterator[Path]:
    """A script, and the modules beside it that it imports."""
    seen.add(script)
    yield script
    for name in _imports(script):
        module = script.resolve().parent / f"{name}.py"
        if module.is_file() and module not in seen:
            yield from _with_siblings(module, seen)
        elif (module.with_suffix("") / "__init__.py").is_file():
            yield module.with_suffix("")


def _python_of(program: Path, cwd: Path, path: str) -> Path | None:
    with program.open("rb") as file:
        named = re.match(rb"#!.*?([^\s!]*python[\d.]*)(\s|$)", file.readline(500))
    return find_program(os.fsdecode(named[1]), cwd, path) if named else None


def _python_code(python: Path, modules: tuple[str, ...], cwd: Path, python_path: str) -> list[str]:
    """The modules' own code and, if they are installed, the versions installed beside them."""
    code, folders = _locate(python, modules, cwd, python_path)
    sites = [Path(folder) for folder in folders if folder.endswith("-packages")]
    used = (site for site in sites if any(Path(place).is_relative_to(site) for place in code))
    versions = sorted(entry.name for site in used for entry in site.glob("*.dist-info"))
    return [*(hash_path(Path(place)) for place in code if os.path.exists(place)), *versions]


@cache
def _locate(python: Path, modules: tuple[str, ...], cwd: Path, python_path: str) -> list[list[str]]:
    env = os.environ | ({"PYTHONPATH": python_path} if python_path else {})
    try:
        done = subprocess.run(
            [python, "-c", _ASK_PYTHON, *modules], cwd=cwd, env=env, capture_output=True, timeout=60
        )
        return list(json.loads(done.stdout.splitlines()[-1]))
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        return [[], []]


@cache
def _own_libraries(program: Path) -> tuple[Path, ...]:
    """The shared libraries that came with a program. A rebuilt llama.cpp may differ only there."""
    if _INTERPRETER.fullmatch(program.name) or not shutil.which("ldd"):
        return ()
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    found = sorted(re.findall(r"=> (/.*) \(0x", listing))
    return tuple(Path(library) for library in found if not library.startswith(_SYSTEM_LIBRARIES))


def installed_code(
    words: Sequence[str], scripts: Iterable[Path], cwd: Path, path: str, python_path: str
) -> list[Path]:
    """If a command runs Python: what it and some scripts import, and all that is installed."""
    found = (find_program(word, cwd, path) for word in _up_to_program(words))
    for program in filter(None, found):
        is_python = program.name.startswith(("python", "pypy"))
        if python := program if is_python else _python_of(program, cwd, path):
            named = _IMPORT.findall("\n".join(words).replace(";", "\n").replace("-m\n", "import "))
            files = scripts if is_python else [*scripts, program]
            modules = {*named, *(name for file in files for name in _imports(file))}
            if not (modules := modules - sys.stdlib_module_names):
                return []
            code, folders = _locate(python, tuple(sorted(modules)), cwd, python_path)
            sites = [Path(folder) for folder in folders if folder.endswith("-packages")]
            apart = [Path(p) for p in code if not any(map(Path(p).is_relative_to, sites))]
            is_own = len(apart) == len(code) and all(p.parent == cwd for p in apart)
            return apart if is_own else [*apart, *sites]
    return []


def _up_to_program(words: Sequence[str]) -> Sequence[str]:
    """The words that may be the program. A wrapper's arguments may name it anywhere."""
    return words if os.path.basename(words[0]) in _WRAPPERS else words[:1]
