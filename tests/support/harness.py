"""Drives the command line, and finds what a test needs from outside the project."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOKENDYNO = [sys.executable, "-m", "tokendyno"]


def tokendyno(*args, cwd=None, status=0, env=None, timeout=300, prefix=()):
    """Run a command and check its exit status; `status=None` accepts any."""
    done = subprocess.run(
        [*prefix, *TOKENDYNO, *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
    # A quoted log may hold the traceback of another program.
    own = [line for line in done.stderr.splitlines() if not line.startswith("  | ")]
    assert "Traceback (most recent call last)" not in "".join(own), done.stderr
    return done


def tokendyno_json(*args, **options):
    return json.loads(tokendyno(*args, "--json", **options).stdout)


def write(root, files):
    """Write a mapping of paths to text, dedented, or to bytes."""
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
    return Path(root)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def git(root, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *map(str, args)]
    done = subprocess.run(command, cwd=root, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(root, message="Change"):
    """Commit everything, in a new repository if there is none, and return the hash."""
    if not Path(root, ".git").exists():
        git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", message)
    return git(root, "rev-parse", "HEAD")


def shared(path):
    """A file of the public test data beside the checkout. The test skips where it is absent."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"../shared/{path} is absent")
    return found


def lacking(what):
    """Skip for want of something on a user's machine, and fail for it in CI."""
    if os.environ.get("CI"):
        pytest.fail(f"CI must have {what}")
    pytest.skip(f"needs {what}")


def program(name):
    """The path of a program that the test needs."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin") or lacking(name)


def wait_for(condition, seconds=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value
