"""A server reads the very files that its point was planned from."""

import json

import pytest

from support.harness import commit, git, wait_for, write
from support.workspace import held_at
from tokendyno.base.tree import DiskTree
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.options import Options
from tokendyno.workspace import plan


def tuned(workspace, script, **fields):
    """A config whose recipe names a file of settings."""
    write(workspace.root, {"speed.conf": "50"})
    fields = {"conc": (1,), "recipe": {"env": {"SETTINGS": "speed.conf"}}} | fields
    return workspace.add(**fields).behind(script)


def test_a_file_that_is_edited_during_a_boot_fails_that_launch_and_starts_no_other(workspace):
    tuned(workspace, held_at("go"), conc=(1, 2), args={"name": "{{ conc }}"})
    running = workspace.start("run", "--no-canary")
    wait_for(workspace.waiting)
    write(workspace.root, {"speed.conf": "100", "go": ""})
    assert "speed.conf has changed since the run began" in running.communicate()[1]
    assert [row["reasons"] for row in workspace.rows()] == [["changed"]] * 2
    assert len(workspace.starts()) == 1


def test_a_running_server_outlasts_a_new_comment_and_not_a_new_setting(workspace):
    write(workspace.root, {"tune.yaml": "a: 1 "})
    workspace.add(conc=(1, 2, 3), recipe={"env": {"SETTINGS": "tune.yaml"}})
    points = plan(DiskTree(workspace.root)).checked()
    with open_sweep(workspace.root, Options(keep_servers=True)) as opened:
        for point, text in zip(points, ("a: 1 ", "a: 1 # Why.", "a: 2 "), strict=True):
            write(workspace.root, {"tune.yaml": text})
            opened.measure([point])
    assert [answer.status for answer in opened.run.points] == ["measured", "measured", "failed"]
    assert len(workspace.starts()) == 1


def ab(workspace, base, new="HEAD", **options):
    return workspace("ab", base, new, "--repeats", 1, **options)


def told(workspace):
    """What the servers of `telling` have told, in order."""
    return (workspace.root / "speeds.log").read_text().split()


def telling(workspace, speed):
    return f'echo {speed} >> {workspace.root}/speeds.log; exec "$@"'


def program(workspace, path, speed):
    write(workspace.root, {path: f"#!/bin/sh\n{telling(workspace, speed)}"})
    (workspace.root / path).chmod(0o755)


def test_each_revision_runs_with_its_own_settings_and_with_what_git_does_not_hold(workspace):
    write(workspace.root, {".gitignore": "*.log\nbuild\n", "tools/build/word": "built"})
    write(workspace.root, {"tools/README": "", "../beside": "outside"})
    (workspace.root / "tools/link").symlink_to("../../beside")
    tuned(workspace, telling(workspace, "$(cat $SETTINGS),$(cat tools/build/word tools/link)"))
    base = commit(workspace.root)
    commit(write(workspace.root, {"speed.conf": "60"}))
    write(workspace.root, {"speed.conf": "70"})
    ab(workspace, base)
    assert told(workspace) == ["50,builtoutside", "60,builtoutside"]
    assert (workspace.root / "tools/build/word").exists()


def test_each_revision_runs_its_own_program_though_the_launches_are_equal(workspace):
    def declare(speed, requests):
        program(workspace, "bin/serve", speed)
        workload = {"requests": requests, "warmup": 0}
        workspace.add(conc=(1,), recipe={"env": {"PATH": "bin:/bin"}, "workload": workload})
        workspace.recipes["fake"]["command"].insert(0, "serve")
        return commit(workspace.save().root)

    base = declare(50, requests=1)
    declare(60, requests=2)
    ab(workspace, base, status=None)
    assert told(workspace) == ["50", "60"]
    assert len({row["engine"] for row in workspace.valid_rows()}) == 2
    assert workspace.run()["reused"] == 1


def test_a_revision_finds_a_trace_and_a_program_that_lie_beside_the_workspace(workspace):
    line = {"timestamp": 0, "input_length": 20, "output_length": 4, "hash_ids": [1]}
    write(workspace.root, {"../trace.jsonl": json.dumps(line)})
    program(workspace, "../serve", 50)
    workload = {"trace": "../trace.jsonl", "requests": 1, "warmup": 0}
    workspace.add(conc=(1,), recipe={"workload": workload})
    workspace.recipes["fake"]["command"].insert(0, "../serve")
    workspace("ab", commit(workspace.save().root), "--arg", "slots=1", "--repeats", 1)
    assert len(workspace.valid_rows()) == 2


@pytest.mark.parametrize(
    ("image", "recipe"),
    [
        ("engine:1", {"env": {"SETTINGS": "/workspace/tune/a.conf"}}),
        ("engine:1", {"command": ["/mnt/tune/serve.sh"]}),
        ("host", {"env": {"SETTINGS": "ROOT/tune/a.conf"}}),
        ("host", {"env": {"PYTHONPATH": "ROOT/tune"}}),
        ("host", {"env": {"SETTINGS": "tune/a.conf", "DRAFT": "../draft"}}),
    ],
)
def test_a_revision_that_would_read_the_working_trees_file_is_refused(workspace, image, recipe):
    recipe = json.loads(json.dumps(recipe).replace("ROOT", str(workspace.root)))
    workspace.add(image=image, recipe=recipe)
    workspace.settings(fleet={"cpu": {"mounts": [f"{workspace.root}:/mnt:ro"]}})
    script = 'cat "$(dirname "$0")/a.conf"'
    base = commit(write(workspace.root, {"tune/a.conf": "50", "tune/serve.sh": script}))
    write(workspace.root, {"tune/a.conf": "60"})
    said = workspace("ab", base, "--arg", "slots=1", status=2).stderr
    assert said.count(f"fake at {base[:7]} would read tune/a.conf from the working tree") == 1
    assert (workspace.starts(), workspace.json("runs")) == ([], [])


def test_a_file_that_git_does_not_track_yet_is_not_lent_to_a_revision(workspace):
    commit(workspace.add(conc=(1,), recipe={"env": {"SETTINGS": "new.conf"}}).root)
    write(workspace.root, {"new.conf": "60"})
    assert "new.conf, which that revision lacks" in ab(workspace, "HEAD", ".", status=2).stderr
    assert not workspace.starts()


def test_a_submodule_is_lent_to_a_revision_only_at_the_same_commit(workspace):
    engine = workspace.root / "engine"
    program(workspace, "engine/serve", 50)
    commit(engine)
    workspace.add(conc=(1,)).recipes["fake"]["command"].insert(0, "engine/serve")
    base = commit(workspace.save().root)
    workspace("ab", base, "--arg", "slots=1", "--repeats", 1)
    git(engine, "commit", "--allow-empty", "-m", "Later")
    said = workspace("ab", base, "--arg", "slots=1", status=2).stderr
    assert "would read engine from the working tree" in said
