"""A server reads the very files that its point was planned from."""

from support.harness import wait_for, write
from support.workspace import held_at
from tokendyno.catalog.tree import DiskTree
from tokendyno.plan.resolve import plan
from tokendyno.sweep.controller import open_sweep

TUNED = 'set -- "$@" --tpot-ms $(cat "$SETTINGS"); '


def tuned(workspace, script='exec "$@"', settings="speed.conf", **fields):
    """The server takes its time per token from a file that its recipe names."""
    write(workspace.root, {"speed.conf": "50"})
    fields = {"conc": (1,), "recipe": {"env": {"SETTINGS": settings}}} | fields
    return workspace.add(**fields).behind(TUNED + script)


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
    with open_sweep(workspace.root) as opened:
        for point, text in zip(points, ("a: 1 ", "a: 1 # Why.", "a: 2 "), strict=True):
            write(workspace.root, {"tune.yaml": text})
            opened.measure([point], keep_servers=True)
    assert [answer.status for answer in opened.run.points] == ["measured", "measured", "failed"]
    assert len(workspace.starts()) == 1
