"""Flags and JSON keys are promises: promised.yaml may grow, and nothing in it may go."""

import json
from pathlib import Path

import yaml

from support.commands import every_command
from support.containers import running_registry
from support.harness import commit, git, write
from support.keys import kinds_in
from support.loads import load, serving

PROMISED = yaml.safe_load(Path(__file__).with_name("promised.yaml").read_text())


def flags():
    return {
        name: {
            word
            for p in command.params
            for word in (*p.opts, *p.secondary_opts)
            if word.startswith("-")
        }
        for name, command in every_command().items()
    }


def outputs(workspace):
    """The JSON of each command, in one workspace's short life."""
    ask, root = workspace.json, workspace.add(conc=(1,)).root
    commit(root)
    said = {"plan": ask("plan"), "doctor": ask("doctor"), "run": ask("run")}
    run = said["run"]["run"]
    said |= {name: ask(name) for name in ("runs", "status", "export")}
    said |= {name: ask(name, run) for name in ("show", "promote")}
    said["search"] = ask("search", "fake", "--slo", "p99_ttft=60", "--max", 1)
    said["tune"] = ask("tune", "fake", "--try", "tpot-ms=150")
    said["cancel"] = ask("cancel")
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
    workspace.add(
        image="nightly:1",
        args={"tpot-ms": "{{ image[-1] | int * 50 }}"},
        recipe={"roles": {"engine": {"image": "host", "gpus": 1}}},
    )
    write(root, {"images": "nightly:1\nnightly:2"})
    said["bisect"] = ask(
        "bisect", "fake", "--images", "images", "--conc", 1, "--metric", "median_intvty"
    )
    said["matrix"] = json.loads(workspace("matrix", "full-sweep").stdout)
    with running_registry() as registry:
        registry.tags = ["1.1"]
        workspace.add(image=f"{registry.address}/engine:1.0")
        said["config outdated"] = ask("config", "outdated")
    with serving() as server:
        said["load"] = load(server.url, workspace.model, "--isl 8 --osl 4 --num-prompts 2")
    return said


def test_every_flag_is_promised_and_none_has_gone():
    assert flags() == {name: set(words.split()) for name, words in PROMISED["flags"].items()}


def test_no_json_key_has_gone_or_changed_its_kind(workspace):
    said, broken = outputs(workspace), []
    for name, words in PROMISED["keys"].items():
        found = kinds_in(said[name])
        for key, _, kind in (word.partition("=") for word in words.split()):
            kinds = {each for own, each in found if own == key}
            if not kinds or (kind and kinds - {kind, ""}):
                broken.append((name, key, kind, kinds))
    assert broken == []
    assert {name for name, words in flags().items() if "--json" in words} <= set(PROMISED["keys"])
