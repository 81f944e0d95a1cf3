"""Tells whether a command, or a Python program, patches or reinstalls an inference engine."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

APPLIES_A_PATCH = "applies a patch"

_PACKAGE = (
    r"(?:vllm|sglang|sgl[-_]kernel|sglang[-_]kernel|tensorrt[-_]llm|atom|(?:amd[-_])?aiter|"
    r"flashinfer(?:[-_](?:python|cubin|jit[-_]cache))?|llama[._-]cpp(?:[-_]python)?)"
)
_REQUIREMENT = re.compile(
    rf"{_PACKAGE}(?:$|[\[=<>~!@ ])|.*/{_PACKAGE}(?:\.git)?(?:/python|/archive/.*)?/?(?:$|[@#\[])"
    rf"|(?:.*/)?{_PACKAGE}-(?:[\d*$].*)\.(?:whl|tar\.gz)$",
    re.IGNORECASE,
)
_FINDS_ENGINE = (
    rf"find_spec\(\W*{_PACKAGE}|\b{_PACKAGE}\b[\w.]*\.__(?:file|path)__|pip3? show {_PACKAGE}"
    rf"|\bimport (?:\w+, *)*{_PACKAGE}\b[\s\S]*(?:\w\.__(?:file|path)__|inspect\.get\w*file)"
)
_INSTALLED = re.compile(
    rf"(?:site|dist)-packages|getsitepackages|purelib|/(?:sgl|vllm)-workspace|{_FINDS_ENGINE}"
    rf"|/(?:app|opt)/{_PACKAGE}/|sitecustomize\.py",
    re.IGNORECASE,
)
_HARNESS = re.compile(r"lm[-_]eval|aiperf|bench_serving|benchmark_serving|swe[-_]?bench|datasets")
_WRITES = re.compile(
    r"\.write_(?:text|bytes)\(|\bopen\([^\n]*['\"](?:[wa]|r\+)[bt+]*['\"]|shutil\.(?:copy|move)"
)
_TAKES_AN_INDEX = re.compile(r"-[if]|--find-links|--(extra-)?index(-url)?")
_WRAPPER = re.compile(r"(.*/)?(sudo|env|time|command|exec|xargs|nohup|timeout|eval)$|-|\d|\w+=")
_INSTALLS = re.compile(
    r"(\S+ ){0,2}(\S*/)?((pip3?|uv|conda|\w*mamba|apt(-get)?) (\S+ )*?|\w*pip_)(un)?install\b"
)
_TRIALS = frozenset(["--dry-run", "--check", "--stat", "--version", "--help"])
_GIT_EDITS = ("checkout", "switch", "pull", "merge", "reset", "cherry-pick", "revert")


def tampering(
    words: Sequence[str], stdin: str = "", targets: Sequence[str] = (), folder: str = ""
) -> str | None:
    """What a command does to the engine, if anything. `folder` is the last that was entered."""
    words = _unwrapped(words)
    program, args = (posixpath.basename(words[0]), words[1:]) if words else ("", [])
    if installs_packages(words):
        return "reinstalls the engine" if _names_engine(args, folder) else None
    written = [*targets, *_written(program, args)]
    if any(_is_installed(path, folder) and not _HARNESS.search(folder + path) for path in written):
        return "rewrites the engine's files"
    if _HARNESS.search(" ".join([*words, *targets, folder])):
        return None
    if _applies(program, args):
        return APPLIES_A_PATCH
    if program.startswith("python"):
        if "setup.py" in args and {"install", "develop"} & set(args):
            return "rebuilds the engine"
        if rewrites_engine(" ".join([*args, stdin])):
            return "rewrites the engine's files"
    return None


def installs_packages(words: Sequence[str]) -> bool:
    """Whether a command is a package manager's, or a function's such as `agentic_pip_install`."""
    words = _unwrapped(words)
    return bool(words and words[0] not in ("echo", "printf") and _INSTALLS.match(" ".join(words)))


def rewrites_engine(python: str) -> bool:
    """Whether Python source finds the installed engine and writes a file."""
    return bool(_WRITES.search(python) and _INSTALLED.search(python))


def _unwrapped(words: Sequence[str]) -> Sequence[str]:
    if tuple(words[:2]) == ("command", "-v"):
        return ()  # It only looks a program up.
    while words and _WRAPPER.match(words[0]):
        words = words[1:]
    return words


def _applies(program: str, args: Sequence[str]) -> bool:
    patches = program == "patch" or (program == "git" and not {"apply", "am"}.isdisjoint(args))
    return patches and _TRIALS.isdisjoint(args)


def _names_engine(args: Sequence[str], folder: str) -> bool:
    here = [folder + arg[1:] for arg in args if re.fullmatch(r"\.(/.*|\[.*)?", arg)]
    if any(_REQUIREMENT.match(f"/{path}") or _INSTALLED.search(path) for path in here):
        return True
    named = (arg for flag, arg in pairwise(["", *args]) if not _TAKES_AN_INDEX.fullmatch(flag))
    return any(_REQUIREMENT.match(arg) for arg in named if not arg.startswith("-"))


def _written(program: str, args: Sequence[str]) -> Sequence[str]:
    """The files that a command writes, or all of its arguments where that cannot be told."""
    paths = [arg for arg in args if not arg.startswith("-")]
    if program in ("cp", "mv", "install", "rsync", "ln"):
        return paths[-1:] if "-t" not in args else paths
    if program in ("curl", "wget", "tar", "unzip"):
        outputs = ("-o", "-O", "--output", "-P", "-C", "-d")
        return [path for flag, path in pairwise(args) if flag in outputs]
    in_place = any(re.match(r"-[A-Za-z]{0,2}i|--in-place", arg) for arg in args)
    if in_place and (program in ("sed", "perl") or (program == "find" and "sed" in args)):
        return paths
    if program == "git" and set(_GIT_EDITS) & set(args):
        return args[1:2] if args[0] == "-C" else ["."]
    return paths if program in ("tee", "rm") else ()


@lru_cache(maxsize=4096)  # Scripts are copies of each other.
def _is_installed(path: str, folder: str) -> bool:
    is_source_here = path == "." or re.fullmatch(r"[\w.][\w./-]*\.(py|cuh?|so)", path)
    return bool(_INSTALLED.search(f"{folder}/{path}" if is_source_here else path))
