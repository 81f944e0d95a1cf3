"""Finds the commands that may fetch something else tomorrow, and says how to pin each."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tokendyno.shell.running import installs_packages

_COMMIT = re.compile(r"(?<![0-9a-z])(?=[a-f]*\d)[0-9a-f]{7,64}$")
_HOLDS_HASH = re.compile(r"[0-9a-f]{40}")
_EXACT = re.compile(r"[^<>~!*]*[^<>~!*=]===?[^*,]+")
_LOCAL = re.compile(r"[./~$@]|file:|[\w./-]*\.(whl|tar\.gz|deb|rpm)$|[\w.-]+/")
_URL = re.compile(r"(https?|ftp)://")
_OWN_HOST = re.compile(r"\w+://(localhost|127\.|0\.0\.0\.0|\[::1|[$@])")
_TAKES_VALUE = re.compile(
    r"-[cCfinoprt]|--(\w+-)*(index|url|links|target|prefix|root|dir|python|platform|binary|name"
    r"|channel|constraint|requirement|host|timeout|retries|settings|strategy|backend|version)"
)
_OTHER_MANAGERS = {"apk": "add", "yum": "install", "dnf": "install", "npm": "install"}
_RUN_A_PACKAGE = ("uvx", "npx", "pipx")
_OWN_MODEL = re.compile(r"\$\{?MODEL\b|@\{model\}")  # Its revision is compared.
_SHOWN = 100

Read = Callable[[str], str]  # A file's text, or nothing.


class Unpinned(NamedTuple):
    command: str
    fix: str

    def __str__(self) -> str:
        return f'"{self.command}" is not pinned. {self.fix}'


def unpinned(commands: Sequence[Sequence[str]], read: Read) -> list[Unpinned]:
    """Of all the commands of one launch, since a later one may pin what an earlier one fetched."""
    commits = sum(_checks_out_commit(words) for words in commands)
    is_summed = any(re.fullmatch(r"sha\d+sum", _program(words)) for words in commands)
    found = []
    for words in commands:
        if _clones(words) and commits:
            commits -= 1
        elif fix := _fix_for(words, read, is_summed):
            text = " ".join(" ".join(words).split())
            found.append(Unpinned(text[:_SHOWN] + "..." * (len(text) > _SHOWN), fix))
    return list(dict.fromkeys(found))


def _fix_for(words: Sequence[str], read: Read, is_summed: bool) -> str | None:
    return _git(words) or _packages(words, read) or _download(words, is_summed) or _module(words)


def _module(words: Sequence[str]) -> str | None:
    """An environment that is entered by its name could hold anything."""
    if re.match(r"(conda|\w*mamba) (activate|run) (?!.*/)", " ".join(words[:4])):
        return "Name the environment, or the program, by its path."
    if words[0] in ("module", "spack") and "load" in words[1:2]:
        is_exact = all(re.search(r"[/@]\d", name) for name in _operands(words[2:]))
        return None if is_exact else "Give each module's version."
    return None


def _program(words: Sequence[str]) -> str:
    return posixpath.basename(words[0])


def _clones(words: Sequence[str]) -> bool:
    return _program(words) == "git" and "clone" in words


def _checks_out_commit(words: Sequence[str]) -> bool:
    chooses = {"checkout", "switch", "reset", "fetch", "clone"}.intersection(words)
    return _program(words) == "git" and bool(chooses) and any(map(_is_commit, words))


def _is_commit(word: str) -> bool:
    return bool(_COMMIT.match(word.removeprefix("--revision=")))


def _git(words: Sequence[str]) -> str | None:
    if _program(words) != "git":
        return None
    if "clone" in words:
        return 'Follow it with "git checkout COMMIT".'
    follows = "pull" in words or ("submodule" in words and "--remote" in words)
    takes_tip = {"checkout", "reset", "merge", "cherry-pick"}.intersection(words) and any(
        re.match(r"(origin|upstream)/", word) for word in words
    )
    fetches = "fetch" in words and _operands(words[words.index("fetch") + 1 :])[1:]
    if follows or takes_tip or (fetches and not any(map(_is_commit, words))):
        return "Check out a commit by its hash instead."
    return None


def _packages(words: Sequence[str], read: Read) -> str | None:
    program = _program(words)
    if program in _RUN_A_PACKAGE:
        pinned = any(re.search(r"\w(==|@)\d", word) for word in words)
        return None if pinned else "Give the package's version."
    verb = next((word for word in words if re.fullmatch(r"(\w*pip_)?install|add", word)), None)
    if not verb or not (installs_packages(words) or _OTHER_MANAGERS.get(program) == verb):
        return None
    args = words[words.index(verb) + 1 :]
    is_pip = bool(re.search(r"pip|\buv\b", " ".join(words[: words.index(verb) + 1])))
    wanted = [*_operands(args), *(_requirements(args, read) if is_pip else ())]
    loose = [each for each in wanted if not _is_exact(each, is_pip)]
    if not loose:
        return None
    if "://" in loose[0]:
        return "End its address with @COMMIT."
    name = re.split(r"[<>=~! ]", loose[0])[0]
    sign = "==" if is_pip else {"npm": "@", "yum": "-", "dnf": "-"}.get(program, "=")
    return f"Write {name}{sign}VERSION."


def _operands(args: Sequence[str]) -> list[str]:
    pairs = pairwise(["", *args])
    return [
        w for before, w in pairs if not w.startswith("-") and not _TAKES_VALUE.fullmatch(before)
    ]


def _requirements(args: Sequence[str], read: Read) -> Iterator[str]:
    for flag, path in pairwise(args):
        if flag in ("-r", "--requirement"):
            lines = (read(path) or path.replace("/", "-")).splitlines()
            named = (re.split(r"(?:^|\s)#|;| --hash| \\$", line)[0].strip() for line in lines)
            yield from (line.removeprefix("-e ") for line in named if re.match(r"\w|-e ", line))


def _is_exact(requirement: str, is_pip: bool) -> bool:
    if "://" in requirement and not requirement.startswith("file:"):
        is_release = requirement.endswith(".whl") and not re.search("nightly|latest", requirement)
        is_commit = _COMMIT.search(re.split("[#;]", requirement)[0].strip())
        return bool(is_release or is_commit or _HOLDS_HASH.search(requirement))
    if _LOCAL.match(requirement):
        return True
    return bool(_EXACT.fullmatch(requirement) if is_pip else re.search(r"\w[=@-]=?\d", requirement))


def _download(words: Sequence[str], is_summed: bool) -> str | None:
    program, text = _program(words), " ".join(words)
    if _HOLDS_HASH.search(text):
        return None
    if program in ("hf", "huggingface-cli") and "download" in words:
        return None if _OWN_MODEL.search(text) else "Add --revision COMMIT."
    if program in ("docker", "podman") and {"pull", "run"}.intersection(words[1:2]):
        return "Name its image by digest."
    urls = [word for word in words if _URL.match(word)]
    if program not in ("curl", "wget") or not urls or is_summed:
        return None
    saves = re.search(r" (-\w*[oO]|--output|--remote-name)\b(?! ?(/dev/null|-( |$)))", text)
    only_asks = not saves and all(map(_OWN_HOST.match, urls))  # As a wait for a server does.
    return None if only_asks else "Use an address that holds a commit, or check it with sha256sum."
