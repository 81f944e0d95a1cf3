"""Official means merged."""

import pytest

from support.harness import commit, git, tokendyno, write
from support.planning import declare
from support.results import measurement, store_run
from tokendyno.base.errors import InputError
from tokendyno.base.tree import DiskTree
from tokendyno.plan.overrides import Overrides
from tokendyno.results.merged import require_merged
from tokendyno.workspace import plan

RECIPE = "command: [run, engine.cfg]\nworkload: {trace: data/t.jsonl}"
TRACE = '{"timestamp": 0, "input_length": 8, "output_length": 2, "hash_ids": [1]}\n'


@pytest.fixture
def root(tmp_path):
    files = {"engine.cfg": "1", "data/t.jsonl": TRACE, ".gitignore": "data/\n"}
    commit(declare(write(tmp_path / "ws", files), RECIPE))
    return tmp_path / "ws"


def refusal(root, **overrides):
    try:
        require_merged(root, plan(DiskTree(root), overrides=Overrides(**overrides)).checked())
    except InputError as error:
        return str(error)
    return ""


def test_a_commit_of_the_default_branch_passes_however_it_is_checked_out(root, tmp_path):
    first = git(root, "rev-parse", "HEAD")
    commit(write(root, {"engine.cfg": "2"}))
    write(root, {"notes.md": "An edit that reaches no point."})
    assert refusal(root) == ""
    git(root, "checkout", "-q", "--detach", first)
    assert refusal(root) == ""

    git(root, "checkout", "-q", "-b", "release", "main")
    commit(write(root, {"engine.cfg": "3"}))
    git(tmp_path, "clone", "-q", root, "clone")  # Its default branch is "release".
    assert refusal(write(tmp_path / "clone", {"data/t.jsonl": TRACE})) == ""
    assert 'is not on it. Merge the change and check out "main"' in refusal(root)


@pytest.mark.parametrize(
    ("files", "overrides"),
    [
        ({"engine.cfg": "2"}, {}),
        ({"tokendyno.yaml": "fleet: {b200: {runtime-args: [--cpus=1]}}"}, {}),
        ({}, {"args": {"fast": True}}),
    ],
)
def test_an_uncommitted_edit_that_reaches_a_point_is_refused(root, files, overrides):
    assert "uncommitted edits" in refusal(write(root, files), **overrides)


def test_both_commands_refuse_a_branch_and_store_nothing(root):
    git(root, "checkout", "-q", "-b", "try")
    commit(write(root, {"engine.cfg": "2"}))
    run = store_run(root, list(map(measurement, plan(DiskTree(root)).checked())))
    for command in (["promote", run.id], ["run", "--official"]):
        assert 'the branch "main"' in tokendyno(*command, cwd=root, status=2).stderr
    assert tokendyno("export", "--official", cwd=root).stdout.strip() == "[]"


def test_a_workspace_that_git_does_not_keep_is_unaffected(tmp_path):
    assert refusal(declare(tmp_path / "ws", "command: [run]")) == ""
    commit(write(tmp_path, {".gitignore": "ws/\n"}))
    git(tmp_path, "checkout", "-q", "-b", "try")
    commit(tmp_path)
    assert refusal(tmp_path / "ws") == ""
