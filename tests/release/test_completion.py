"""Real shells complete commands, flags, config keys and run ids."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support.harness import program

COMPLETED = {
    "pro": "promote",
    "run --off": "--official",
    "config bu": "bump",
    "export --format c": "csv",
    "-C first plan tiny-fp4": "tiny-fp4-cpu-fake",
    "-C first show e6": "e6e200e83049aaa7",
    "plan tiny": "",  # Here is no workspace, which is no reason to complain.
}


@pytest.fixture
def beside(first_store):
    """How to start a shell beside the workspace, with tokendyno on its path and a new home."""
    home = first_store.parent
    env = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "ZDOTDIR"))}
    path = f"{Path(sys.executable).parent}:{env['PATH']}"
    return {"cwd": home, "env": env | {"PATH": path, "HOME": str(home), "TERM": "xterm"}}


def printed(shell, lines, beside):
    done = subprocess.run(
        [program(shell), "-c", "\n".join(lines)], capture_output=True, text=True, **beside
    )
    assert done.stderr == ""
    return done.stdout.splitlines()


def test_bash(beside):
    asks = (
        f"COMP_WORDS=(tokendyno {line}); COMP_CWORD={len(line.split())}\n"
        '_tokendyno_completion tokendyno; echo "${COMPREPLY[*]}"'
        for line in COMPLETED
    )
    lines = ['eval "$(tokendyno --show-completion)"', *asks]
    assert printed("bash", lines, beside) == list(COMPLETED.values())


def test_fish(beside):
    asks = (f"echo (complete -C 'tokendyno {line}' | cut -f 1)" for line in COMPLETED)
    lines = ["tokendyno --show-completion | source", *asks]
    assert printed("fish", lines, beside) == list(COMPLETED.values())


def test_zsh_after_installing(beside):
    printed("zsh", ["tokendyno --install-completion; true"], beside)
    keyboard, terminal = pty.openpty()
    # Tab completes each line, and Ctrl-A goes to its start to have it printed instead of run.
    keys = "".join(f"tokendyno {line}\t\x01echo >>lines \n" for line in COMPLETED)
    keys = keys.replace("\t", "\t\t", 1)  # The first Tab only loads Typer's script.
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = [program("zsh"), "--interactive", "--emacs", "--no-global-rcs"]
    with subprocess.Popen(command, start_new_session=True, **streams, **beside):
        os.close(terminal)
        with open(keyboard, "r+b", buffering=0) as screen, suppress(OSError):
            while b"\x1b[?2004h" not in screen.read(4096):  # Its line editor is listening.
                pass
            screen.write(f"{keys}exit\n".encode())
            while screen.read(4096):
                pass
    typed = (beside["cwd"] / "lines").read_text().splitlines()
    assert [line.split()[-1] for line in typed] == [word or "tiny" for word in COMPLETED.values()]
