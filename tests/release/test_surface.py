"""What is alike in every command: help, -C, completion, colour and pipes."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support.commands import every_command
from support.harness import TOKENDYNO, tokendyno, tokendyno_json


def on_a_terminal(*args, cwd, **env):
    reader, writer = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | env
    with subprocess.Popen([*TOKENDYNO, *args], cwd=cwd, env=env, stdout=writer):
        os.close(writer)
        shown = b""
        with open(reader, "rb", buffering=0) as terminal, suppress(OSError):
            while data := terminal.read(65536):
                shown += data
    return shown.decode()


@pytest.mark.parametrize("name", every_command())
def test_help_explains_each_flag_without_pythons_notation(name):
    command = every_command()[name]
    assert command.help
    assert [p.name for p in command.params if not (p.help or p.hidden)] == []
    text = command.get_help(command.make_context(name, [], resilient_parsing=True))
    assert not re.findall(r"<(?:str|int|list)|x[<>]=|\[\[|\{[A-Z]", text)


def test_the_list_of_commands_loads_no_heavy_module():
    command = [sys.executable, "-X", "importtime", "-m", "tokendyno", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Review a change." in done.stdout
    assert not re.findall(r"\| +(numpy|pydantic|rich|jinja2|yaml|fastapi)$", done.stderr, re.M)


def test_a_workspace_is_named_before_or_after_the_command(first_store):
    above, name = first_store.parent, first_store.name
    for words in (["-C", name, "runs"], ["runs", "-C", name], [f"-C{name}", "runs"]):
        assert len(tokendyno_json(*words, cwd=above)) == 5
    assert "-C absent: " in tokendyno("runs", "-C", "absent", cwd=above, status=2).stderr
    tokendyno("init", "-C", "new/inner", cwd=above)
    assert (above / "new/inner/tokendyno.yaml").exists()


def test_bash_completes_commands_flags_keys_and_runs(first_store):
    expected = {
        "pro": "promote",
        "run --off": "--official",
        "config bu": "bump",
        "config bump --im": "--image",
        "export --format c": "csv",
        "-C first plan tiny-fp4": "tiny-fp4-cpu-fake",
        "-C first promote e6": "e6e200e83049aaa7",
        "plan tiny": "",
    }
    script = 'eval "$(tokendyno --show-completion)"\n' + "".join(
        f"COMP_WORDS=(tokendyno {line}); COMP_CWORD={len(line.split())}\n"
        '_tokendyno_completion tokendyno; echo "${COMPREPLY[*]}"\n'
        for line in expected
    )
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script], cwd=first_store.parent, env=env, capture_output=True, text=True
    )
    assert (done.stdout.splitlines(), done.stderr) == (list(expected.values()), "")


def test_only_a_terminal_without_no_color_gets_styles(first_store):
    assert "\x1b[" in on_a_terminal("runs", cwd=first_store)
    assert "\x1b" not in on_a_terminal("runs", cwd=first_store, NO_COLOR="1")
    piped = tokendyno("runs", cwd=first_store, env={"COLUMNS": "20"}).stdout
    assert "\x1b" not in piped
    assert len(piped.splitlines()) == 7


def test_a_narrow_terminal_splits_no_figure_and_no_id(first_store):
    assert "e6e200e83049aaa7" in on_a_terminal("runs", cwd=first_store, COLUMNS="60")
    shown = on_a_terminal("cost", "--interactivity", "40", cwd=first_store, COLUMNS="30")
    assert re.search(r" 40 +700 +1\.22 +0\.4841", shown)


@pytest.mark.parametrize("words", ["runs", "plan", "export", "export --format csv"])
def test_a_closed_pipe_ends_a_command_quietly(first_store, words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = subprocess.run(
            [*TOKENDYNO, *words.split()], cwd=first_store, stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (141, b"")


def test_output_to_a_full_disk_fails_in_one_line(first_store):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*TOKENDYNO, "runs"], cwd=first_store, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert "No space left" in line
