"""What `init --github` writes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from github.project import SOURCE

from support.harness import ROOT, commit, git, program, tokendyno
from tokendyno.github.source import source_in
from tokendyno.github.workflows import write_workflows


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("workflows")
    git(root, "init", "-q")
    tokendyno("init", "--github", "--source", SOURCE, cwd=root)
    return root


def workflows_in(root):
    return {path.stem: yaml.safe_load(path.read_text()) for path in root.glob(".github/*/*")}


def test_the_workflows_are_clean_under_actionlint(written, tmp_path):
    git(tmp_path, "init", "-q")
    (tmp_path / "my bench").mkdir()
    write_workflows(tmp_path / "my bench", None)
    for root in (written, tmp_path):
        assert len(workflows_in(root)) == 8
        command = [program("actionlint"), "-shellcheck", program("shellcheck")]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")


def test_steps_are_one_line_with_no_expression_and_checkouts_keep_no_token(written):
    for workflow in workflows_in(written).values():
        assert workflow["permissions"] == {}
        assert SOURCE in workflow["env"]["TOKENDYNO_SOURCE"]
        for job in workflow["jobs"].values():
            steps = job.get("steps", [])
            for script in (step["run"] for step in steps if "run" in step):
                assert "${{" not in script
                is_install = "uv tool install" in script
                assert is_install or re.fullmatch(r"(exec )?tokendyno github [\w -]+", script)
            for step in (step for step in steps if "checkout" in step.get("uses", "")):
                assert step["with"] == {"fetch-depth": 0, "persist-credentials": False}


def test_jobs_that_anyone_can_start_are_on_githubs_runners_with_no_key_to_the_store(written):
    workflows = workflows_in(written)
    for name, job in {"gate": "gate", "sweep": "admit"}.items():
        job = workflows[f"tokendyno-{name}"]["jobs"][job]
        assert (job["runs-on"], job["permissions"]["contents"]) == ("ubuntu-latest", "read")
        assert "AWS" not in json.dumps(job)


def test_a_forks_sweep_is_given_no_secret(written):
    workflows = workflows_in(written)
    assert "secrets" not in workflows["tokendyno-sweep"]["jobs"]["fork"]
    assert "secrets" not in json.dumps(workflows["tokendyno-fork"])


def test_no_merge_can_be_dropped_from_a_concurrency_group(written):
    merge = workflows_in(written)["tokendyno-merge"]
    assert not any("concurrency" in part for part in (merge, *merge["jobs"].values()))


def test_a_users_workflow_is_never_replaced(tmp_path):
    tokendyno("init", "--github", cwd=tmp_path)
    own = tmp_path / ".github/workflows/tokendyno-gate.yml"
    own.write_text("# Mine\n")
    assert (
        f"Kept .github/workflows/{own.name}" in tokendyno("init", "--github", cwd=tmp_path).stderr
    )
    assert own.read_text() == "# Mine\n"


@pytest.mark.parametrize(
    "source", ["tokendyno", ".", "git+https://me:secret@example.com/a/b", "git+https://a.com/b' }}"]
)
def test_a_source_that_is_no_address_is_refused_and_nothing_is_written(tmp_path, source):
    done = tokendyno("init", "--github", "--source", source, cwd=tmp_path, status=2)
    assert "--source must be" in done.stderr
    assert "secret" not in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_source_is_worked_out_from_how_tokendyno_was_installed(tmp_path):
    def source(url, **about):
        return source_in(json.dumps({"url": url, **about}))

    pinned = "git+https://example.com/a/b"
    assert source("ssh://git@example.com/a/b", vcs_info={"commit_id": "c1"}) == f"{pinned}@c1"
    assert source("https://example.com/t.whl", archive_info={}) == "https://example.com/t.whl"
    assert source("file:///t.whl", archive_info={}) is None
    assert source("file:///a/b", vcs_info={"commit_id": "c1"}) is None
    pushed = commit(tmp_path)
    assert source(tmp_path.as_uri(), dir_info={}) is None
    git(tmp_path, "remote", "add", "origin", "git@example.com:a/b.git")
    git(tmp_path, "update-ref", "refs/remotes/origin/main", pushed)
    git(tmp_path, "branch", "--set-upstream-to", "origin/main")
    commit(tmp_path, "Not pushed")
    assert source(tmp_path.as_uri(), dir_info={}) == f"{pinned}@{pushed}"


def test_a_step_outside_a_workflow_says_what_it_lacks(tmp_path):
    assert "GITHUB_EVENT_PATH is not set" in tokendyno("github", "gate", status=2).stderr
    (tmp_path / "event.json").write_text('{"pull_request": {"number": "one"}}')
    env = {"GITHUB_EVENT_PATH": str(tmp_path / "event.json")}
    assert "is not an event from GitHub" in tokendyno("github", "link", env=env, status=2).stderr


def test_the_install_step_gives_a_tokendyno_that_can_reach_s3(written, tmp_path):
    [step] = (
        step
        for step in workflows_in(written)["tokendyno-report"]["jobs"]["publish"]["steps"]
        if "uv tool install" in step.get("run", "")
    )
    # This machine's Python stands in for the one that a runner would download.
    script = step["run"].replace("--python 3.12", f"--python {sys.executable}")
    env = {"TOKENDYNO_SOURCE": ROOT.as_uri(), "RUNNER_TEMP": str(tmp_path)}
    env |= {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    env |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | env, check=True)
    [installed] = tmp_path.glob("tools/tokendyno/lib/*/site-packages/s3fs-*.dist-info")
    assert installed.stem.replace("-", "==") in (ROOT / "requirements.lock").read_text()
    assert subprocess.run([tmp_path / "bin/tokendyno", "--version"]).returncode == 0
