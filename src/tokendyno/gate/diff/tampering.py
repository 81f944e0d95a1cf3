"""Tells whether a command, or a Python program, patches or reinstalls an inference engine."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from tokendyno.engines import engines
from tokendyno.shell.running import installs_packages, unwrapped

APPLIES_A_PATCH = "applies a patch"
REINSTALLS = "reinstalls the engine"
REWRITES = "rewrites the engine's files"

# The libraries of kernels that several engines share.
_KERNELS = (
    r"(?:amd[-_])?aiter|flashinfer(?:[-_](?:python|cubin|jit[-_]cache))?|deep[-_]?ep"
    r"|(?:sgl[-_])?deep[-_]?gemm|flash[-_](?:attn|mla)|triton(?:[-_]kernels)?"
)
_OF_ENGINES = "|".join(package for engine in engines().values() for package in engine.packages)
_PACKAGE = f"(?:{_OF_ENGINES}|{_KERNELS})"
_REQUIREMENT = re.compile(
    rf"{_PACKAGE}(?:$|[\[=<>~!@ ])|.*/{_PACKAGE}(?:\.git)?(?:/python|/archive/.*)?/?(?:$|[@#\[])"
    rf"|(?:.*/)?{_PACKAGE}-(?:[\d*$].*)\.(?:whl|tar\.gz)$",
    re.IGNORECASE,
)
_FINDS_ENGINE = (
    rf"find_spec\(\W*{_PACKAGE}|\b{_PACKAGE}\b[\w.]*\.__(?:file|path)__|pip3? show {_PACKAGE}"
    rf"|\b(?:import (?:\w+, *)*|from ){_PACKAGE}\b"
    r"[\s\S]*(?:\w\.__(?:file|path)__|inspect\.get\w*file)"
    rf"|find_spec\(\w+\)[\s\S]*\(['\"]{_PACKAGE}['\"]"
)
_INSTALLED = re.compile(
    rf"(?:site|dist)-packages|getsitepackages|purelib|/(?:sgl|vllm)-workspace|{_FINDS_ENGINE}"
    rf"|/(?:app|opt)/{_PACKAGE}/",
    re.IGNORECASE,
)
_NAMES_ENGINE = re.compile(rf"(?:import |from |['\"/]){_PACKAGE}\b")
_MOUNT = re.compile(rf"\w:/\S*?(?:-packages|-workspace|\bapp)/{_PACKAGE}\b", re.IGNORECASE)
_OWN_COPY = re.compile(rf"[/_-]{_PACKAGE}\b(?![-_]router)", re.IGNORECASE)
_REPOSITORY = re.compile(rf".*/({_PACKAGE})(?:\.git)?/?", re.IGNORECASE)
_HARNESS = re.compile(r"lm[-_]eval|aiperf|bench_serving|benchmark_serving|swe[-_]?bench|datasets")
_WRITES = re.compile(
    r"\.write_(?:text|bytes)\(|\bopen\([^\n]*['\"](?:[wa]|r\+)[bt+]*['\"]|shutil\.(?:copy|move)"
)
_TAKES_NO_PACKAGE = re.compile(r"-[cfir]|--find-links|--(extra-)?index(-url)?")
_TRIALS = frozenset(["--dry-run", "--check", "--stat", "--version", "--help"])
_GIT_EDITS = ("checkout", "switch", "pull", "merge", "reset", "cherry-pick", "revert")


def tampering(
    words: Sequence[str],
    stdin: str = "",
    targets: Sequence[str] = (),
    folder: str = "",
    clones: Sequence[str] = (),
) -> str | None:
    """What a command does to the engine, if anything.

    `folder` is the last that was entered, and `clones` are those that hold an engine's source.
    """
    words = unwrapped(words)
    program, args = (posixpath.basename(words[0]), words[1:]) if words else ("", [])
    if installs_packages(words):
        return REINSTALLS if _installs_engine(args, folder, clones) else None
    written, text = [*targets, *_written(program, args)], " ".join([*words, stdin])
    if any(_is_installed(path, folder) and not _HARNESS.search(folder + path) for path in written):
        return REWRITES
    if any(path.endswith("sitecustomize.py") for path in written) and not _is_for_harness(text):
        return "changes the engine as Python starts"
    if _HARNESS.search(" ".join([*(w for w in words if "\n" not in w), *targets, folder])):
        return None
    if _applies(program, args):
        return APPLIES_A_PATCH
    if program.startswith("python") and "setup.py" in args and {"install", "develop"} & set(args):
        return REINSTALLS
    # A here-document may be saved first and run later, and Python may be called as $PY.
    return REWRITES if (stdin or "-c" in args) and rewrites_engine(text) else None


def clone_folder(words: Sequence[str]) -> str | None:
    """Where a command clones an engine's source to, as git's or a function's such as git_clone."""
    if any("clone" in word for word in words[:4]):
        for index, word in enumerate(words):
            if found := _REPOSITORY.fullmatch(word):
                named = (w for w in words[index + 1 :][-1:] if not w.startswith("-"))
                return next(named, found[1])
    return None


def mounts_over_engine(line: str) -> bool:
    """Whether a line of shell or YAML has a container's mount that hides the engine's files."""
    return ":/" in line and "PATH" not in line.partition("/")[0] and bool(_MOUNT.search(line))


def names_own_engine(line: str) -> bool:
    """Whether a line puts on PYTHONPATH a folder that is named for an engine, not the image's."""
    paths = re.split(r"[\s:]", line.partition("PYTHONPATH")[2].lstrip(":= ").partition(" ")[0])
    return any(_OWN_COPY.search(path) and not _INSTALLED.search(f"{path}/") for path in paths)


def rewrites_engine(python: str) -> bool:
    """Whether Python source finds the installed engine and writes a file."""
    found = _WRITES.search(python) and _INSTALLED.search(python)
    return bool(found) and not _is_for_harness(python)


def _is_for_harness(code: str) -> bool:
    return bool(_HARNESS.search(code)) and not _NAMES_ENGINE.search(code)


def _applies(program: str, args: Sequence[str]) -> bool:
    patches = program == "patch" or (program == "git" and not {"apply", "am"}.isdisjoint(args))
    return patches and _TRIALS.isdisjoint(args)


def _installs_engine(args: Sequence[str], folder: str, clones: Sequence[str]) -> bool:
    pairs = pairwise(["", *args])
    named = [(f, arg) for f, arg in pairs if arg[:1] != "-" and not _TAKES_NO_PACKAGE.fullmatch(f)]
    paths = [
        posixpath.normpath(posixpath.join(folder, arg.partition("[")[0]))
        for flag, arg in named
        if flag in ("-e", "--editable") or re.match(r"[./$]", arg)
    ]
    return any(_REQUIREMENT.match(arg) for _, arg in named) or any(
        _REQUIREMENT.match(f"/{path}")
        or _INSTALLED.search(path)
        or any(f"/{clone.strip('./')}/" in f"/{path}/" for clone in clones)
        for path in paths
    )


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
