"""Asks git about the repository that holds a workspace."""

import os
import subprocess
from pathlib import Path

from tokendyno.base.errors import InputError


def git(root: Path, *args: str, stdin: bytes | None = None) -> bytes:
    """The output of a git command. Its complaint becomes an InputError."""
    try:
        done = subprocess.run(["git", "-C", str(root), *args], input=stdin, capture_output=True)
    except FileNotFoundError:
        raise InputError("This needs git, which is not on PATH. Install git.") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
        if "not a git repository" in complaint:
            raise InputError(
                f"This needs git's history, and {root.absolute()} is in no repository. "
                'Run "git init" and commit the workspace, or name another with -C.'
            )
        raise InputError(f"git {args[0]}: {complaint}")
    return done.stdout


def ask(root: Path, *args: str) -> str | None:
    """A short answer from git, or None where it has none, as outside a repository."""
    try:
        return git(root, *args).decode(errors="replace").strip()
    except InputError:
        return None


def listed_by(root: Path, *args: str) -> list[str]:
    """The entries that a command with `-z` prints."""
    return os.fsdecode(git(root, *args)).split("\0")[:-1]


def commit_of(root: Path, ref: str) -> str:
    """The full hash of the commit that a branch, tag or hash names."""
    found = ask(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if found:
        return found
    git(root, "rev-parse", "--git-dir")  # Outside a repository, that is the thing to say.
    raise InputError(f'git knows no revision "{ref}". Check the name, or run "git fetch" first.')


def merge_base(root: Path, base: str, head: str = "HEAD") -> str:
    """The commit from which `head` branched off `base`."""
    found = ask(root, "merge-base", commit_of(root, base), commit_of(root, head))
    if not found:
        raise InputError(
            f'"{base}" and "{head}" share no history here. '
            'In a shallow clone, run "git fetch --unshallow".'
        )
    return found


def folder_in_repository(root: Path) -> str:
    """The workspace's path from the repository's root, with its slash, or nothing."""
    return ask(root, "rev-parse", "--show-prefix") or ""


def top_of(root: Path) -> Path:
    """The repository's own folder, or outside any, the workspace."""
    return Path(os.path.normpath(root / (ask(root, "rev-parse", "--show-cdup") or "")))
