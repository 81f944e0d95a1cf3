"""Flags and JSON keys are promises: promised.yaml may grow, and nothing in it may go."""

from pathlib import Path

import yaml

from support.commands import every_command
from support.harness import commit, git, write
from support.loads import load, serving

PROMISED = yaml.safe_load(Path(__file__).with_name("promised.yaml").read_text())


def flags():
    return {
        name: {word for p in command.params for word in p.opts if word.startswith("-")}
        for name, command in every_command().items()
    }


def keys_in(value, above=""):
    """Every key, with those above it, such as "launch.argv". A list stands for its items."""
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, above)}
    if not isinstance(value, dict):
        return set()
    below = (keys_in(item, f"{above}{name}.") for name, item in value.items())
    return {f"{above}{name}" for name in value}.union(*below)


def outputs(workspace):
    """The JSON of each command, in one workspace's short life."""
    ask, root = workspace.json, workspace.add(conc=(1,)).root
    commit(root)
    said = {"plan": ask("plan"), "doctor": ask("doctor"), "run": ask("run")}
    run = said["run"]["run"]
    said |= {name: ask(name) for name in ("runs", "status", "export")}
    said |= {name: ask(name, run) for name in ("show", "promote")}
    said["search"] = ask("search", "fake", "--slo", "p99_ttft=60", "--max", 1)
    said["cost"] = ask("cost", "--interactivity", 1)
    said |= {name: ask(name, root.parent / "copy") for name in ("push", "pull")}

    git(root, "switch", "-c", "change")
    workspace.add(conc=(1,), args={"tpot-ms": 40})
    said |= {"diff": ask("diff"), "gate": ask("gate", status=1)}
    said["ab"] = ask("ab", "main", ".", "--repeats", 1)
    said["compare"] = ask("compare", run, workspace.run()["run"])
    said["retract"] = ask("retract", run, "--reason", "A trial.")
    write(root, {"row.json": b'{"hw": "h200", "tp": 8, "isl": 8, "osl": 8, "tput_per_gpu": 1}'})
    said["import"] = ask("import", "row.json", "--conc", 1)
    with serving() as server:
        said["load"] = load(server.url, workspace.model, "--isl 8 --osl 4 --num-prompts 2")
    return said


def lost(promised, found):
    gone = {name: set(words.split()) - found[name] for name, words in promised.items()}
    return {name: words for name, words in gone.items() if words}


def test_no_command_or_flag_has_gone():
    assert lost(PROMISED["flags"], flags()) == {}


def test_no_json_key_has_gone(workspace):
    found = {name: keys_in(value) for name, value in outputs(workspace).items()}
    assert lost(PROMISED["keys"], found) == {}
