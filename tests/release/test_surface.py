"""What is alike in every command: help, -C, usage errors, tables, colour and pipes."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from support.commands import every_command
from support.harness import TOKENDYNO, tokendyno, tokendyno_json
from tokendyno.cli.tables import print_table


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
    runs = tokendyno_json("runs", cwd=first_store)
    assert runs
    for words in (["-C", name, "runs"], ["runs", "-C", name], [f"-C{name}", "runs"]):
        assert tokendyno_json(*words, cwd=above) == runs
    assert "-C absent: " in tokendyno("runs", "-C", "absent", cwd=above, status=2).stderr
    tokendyno("init", "-C", "new/inner", cwd=above)
    assert (above / "new/inner/tokendyno.yaml").exists()
    assert (
        f"add -C {above}/new/inner\n" in tokendyno("runs", cwd=above / "new/inner/recipes").stderr
    )
    for words in (["diff"], ["plan", "--since", "main"]):
        assert 'Run "git init"' in tokendyno(*words, cwd=above / "new/inner", status=2).stderr


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("run --forse", '--forse: there is no such flag. Did you mean "--force"?'),
        ("run --repeats 0", "--repeats: it should be greater than or equal to 1. See "),
        ("runs --pr x", '--pr: it should be a valid integer. See "tokendyno runs --help".'),
        ("export --format xml", '--format: "xml" is not one of "json", "csv". See '),
        ("export --json --format csv", "--json and --format csv ask for two forms. Give one"),
        ("config bump", 'KEY is missing. See "tokendyno config bump --help".'),
        ("cost", "--interactivity is missing. See "),
        ("rn", 'No such command "rn". Did you mean "run", "runs"?'),
    ],
)
def test_a_usage_error_is_one_line_with_its_place_and_a_fix(tmp_path, words, told):
    done = tokendyno(*words.split(), cwd=tmp_path, status=2)
    [line] = done.stderr.splitlines()
    assert line.startswith(told)
    assert done.stdout == ""


def test_a_command_with_subcommands_lists_them_when_it_is_given_none():
    assert "  bump " in tokendyno("config", status=2).stderr


def test_figures_line_up_at_the_point_and_have_no_exponent(capsys):
    print_table(["name", "s"], [["a", 0.00001234], ["b", 12.5], ["c", 12345.6], ["d", None]])
    assert capsys.readouterr().out.splitlines()[2:] == [
        "a          0.00001234",
        "b         12.5",
        "c     12,346",
        "d          -",
    ]


def test_text_from_elsewhere_cannot_steer_the_terminal_through_a_table(capsys):
    print_table(["series"], [["h100\x1b[2J\x1b]0;title\x07"]])
    assert capsys.readouterr().out.splitlines()[2] == "h100]0;title"


def test_a_table_that_is_too_wide_says_once_what_its_rows_share(first_store):
    for columns, times in (("80", 1), ("200", 0)):
        shown = on_a_terminal("show", "e6e200", cwd=first_store, COLUMNS=columns, NO_COLOR="1")
        assert len(re.findall(r"^date: .*; config: tiny-\S+; ", shown, re.MULTILINE)) == times


def test_runs_and_status_agree_on_each_runs_state(first_store):
    runs, status = (tokendyno_json(name, cwd=first_store) for name in ("runs", "status"))
    assert {r["run"]: r["state"] for r in status}.items() <= {
        r["run"]: r["state"] for r in runs
    }.items()
    assert "retracted" in [r["state"] for r in status]


def test_only_a_terminal_without_no_color_gets_styles(first_store):
    assert "\x1b[" in on_a_terminal("runs", cwd=first_store)
    assert "\x1b" not in on_a_terminal("runs", cwd=first_store, NO_COLOR="1")
    piped = tokendyno("runs", cwd=first_store, env={"COLUMNS": "20"}).stdout
    assert "\x1b" not in piped
    assert len(piped.splitlines()) == 2 + len(tokendyno_json("runs", cwd=first_store))


def test_a_narrow_terminal_splits_no_word_and_no_figure(first_store):
    whole, narrow = (
        on_a_terminal("runs", cwd=first_store, COLUMNS=n, NO_COLOR="1") for n in ("200", "40")
    )
    assert sorted(re.findall(r"[\w:-]+", narrow)) == sorted(re.findall(r"[\w:-]+", whole))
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
