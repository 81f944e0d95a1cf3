"""Turns a range of an engine's commits into the `pip:` images that build them."""

import re
from pathlib import Path

from tokendyno.artifacts.hashes import combined
from tokendyno.base.errors import InputError
from tokendyno.base.files import cache_folder, locked
from tokendyno.base.git import git
from tokendyno.base.words import first_line

# The image as far as the repository, its address, and what follows the revision.
_FROM_GIT = re.compile(r"(pip:.*?git\+)(\w+://[^/\s]*/[^@#\s]+)(?:@[^#\s]+)?(.*)")


def images_of_commits(image: str, commits: str) -> list[str]:
    """From the good commit to the bad one, along the branch that has merged the others."""
    if not (found := _FROM_GIT.fullmatch(image)):
        raise InputError(
            f'--commits needs an image that is built from git, and this one is "{image}". '
            "Add --image 'pip:vllm @ git+https://HOST/vllm'."
        )
    good, dots, bad = commits.partition("..")
    if not (good and dots and bad) or bad.startswith(".") or "-" in (good[0], bad[0]):
        raise InputError(f'--commits is "{commits}". Write GOOD..BAD, such as v0.25.0..main.')
    before, url, after = found.groups()
    clone = cache_folder() / "pip" / "history" / combined([url])[-16:]
    with locked(clone.with_suffix(".lock")):
        clone.mkdir(parents=True, exist_ok=True)
        _git(clone, "init", "--bare", "--quiet")
        refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        _git(clone, "fetch", "--quiet", "--prune", "--filter=tree:0", url, *refs)
        first = _git(clone, "rev-parse", "--verify", f"{good}^{{commit}}")
        later = _git(clone, "rev-list", "--first-parent", "--reverse", f"{good}..{bad}", "--")
    if not later:
        raise InputError(f"{bad} has no commit that {good} lacks. Name the older one first.")
    return [f"{before}{url}@{commit}{after}" for commit in (*first, *later)]


def _git(clone: Path, *args: str) -> list[str]:
    try:
        return git(clone, *args, stdin=b"").decode().split()
    except InputError as error:
        said = first_line(str(error))
        raise InputError(f"--commits: {said}\nCheck the address and both revisions.") from None
