"""Tells whether a command, or a Python program, patches or reinstalls an inference engine."""

import posixpath
import re
from collections.abc import Sequence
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
_WRAPPERS = ("sudo", "env", "time", "command", "exec", "xargs", "nohup", "timeout", "eval")
_GIT_EDITS = ("checkout", "switch", "pull", "merge", "reset", "cherry-pick", "revert")


def tampering(
    words: Sequence[str], stdin: str = "", targets: Sequence[str] = (), folder: str = ""
) -> str | None:
    """What a command does to the engine, if anything. `folder` is the last that was entered."""
    words = _unwrapped(words)
    program, args = (posixpath.basename(words[0]), words[1:]) if words else ("", [])
    if _HARNESS.search(" ".join([*words, *targets, folder])) and not _installs(args, folder):
        return None
    if (program == "patch" and "--dry-run" not in args) or _applies(program, args):
        return APPLIES_A_PATCH
    if program in ("pip", "pip3", "uv", "conda", "mamba") or "pip" in args[:2]:
        return "reinstalls the engine" if _installs(args, folder) else None
    if program.startswith("python"):
        if "setup.py" in args and {"install", "develop"} & set(args):
            return "rebuilds the engine"
        if rewrites_engine(" ".join([*args, stdin])):
            return "rewrites the engine's files"
    written = [*targets, *_written(program, args)]
    if any(_is_installed(path, folder) for path in written):
        return "rewrites the engine's files"
    return None


def rewrites_engine(python: str) -> bool:
    """Whether Python source finds the installed engine and writes a file."""
    return bool(_WRITES.search(python) and _INSTALLED.search(python))


def _unwrapped(words: Sequence[str]) -> Sequence[str]:
    while words and (words[0] in _WRAPPERS or re.match(r"-|\d|\w+=", words[0])):
        words = words[1:]
    return words


def _applies(program: str, args: Sequence[str]) -> bool:
    return program == "git" and bool({"apply", "am"} & set(args[:4])) and "--check" not in args


def _installs(args: Sequence[str], folder: str) -> bool:
    if not {"install", "uninstall"} & set(args):
        return False
    here = [folder + arg[1:] for arg in args if re.fullmatch(r"\.(/.*|\[.*)?", arg)]
    if any(_REQUIREMENT.match(f"/{path}") or _INSTALLED.search(path) for path in here):
        return True
    named = (arg for flag, arg in pairwise(args) if not _TAKES_AN_INDEX.fullmatch(flag))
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
    return paths if program == "tee" else ()


def _is_installed(path: str, folder: str) -> bool:
    is_source_here = path == "." or re.fullmatch(r"[\w.][\w./-]*\.(py|cuh?|so)", path)
    return bool(_INSTALLED.search(f"{folder}/{path}" if is_source_here else path))
