"""The whole loop, by the workflows' own lines, with real sweeps of the fake server."""

import re
import signal
import subprocess
import time

import pytest

from support.harness import program, wait_for
from support.loads import serving
from tokendyno.artifacts.resolve import Resolver
from tokendyno.artifacts.surroundings import declared_facts, resolved_here
from tokendyno.base.outputs import Outputs
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.fleet import Fleet
from tokendyno.sweep.executors.local import Local
from tokendyno.workspace import plan

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def page_at(url, tmp_path):
    """What a browser shows, less the scripts and their data."""
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}/browser"]
    command = [
        program("chromium"),
        *flags,
        *QUIET,
        "--virtual-time-budget=20000",
        "--dump-dom",
        url,
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.sub(r"(?s)<(script|style).*?</\1>", "", page)


def measured(project):
    """Valid rows after the two made-up ones. On a busy machine a try may be invalid, and redone."""
    return [(row["config"], row["official"]) for row in project.stored("export", "--valid")[2:]]


def test_a_forks_change_is_swept_shown_merged_and_not_measured_twice(project, tmp_path):
    github, actions, seen = project.github, project.actions, tmp_path / "environment"
    github.serve_pages()
    actions.secrets |= {"AWS_SECRET_ACCESS_KEY": "store-secret", "HF_TOKEN": "hub-secret"}
    actions.runner_env |= {"GH_TOKEN": "runner-secret", "AWS_SESSION_TOKEN": "session-secret"}
    project.stored_run(figures={"tput_per_gpu": 1e6, "at": time.time() - 3600})

    project.change(tpot_ms=40)
    project.workspace.behind(f'env > {seen}; exec "$@"')
    pull = project.open(fork=True)
    project.gate(pull)
    assert project.workspace.starts() == []

    labelled = project.label(pull)
    swept = pull["head"]["sha"]
    project.change("other", tpot_ms=30)
    project.push(pull, by="stranger")
    project.run("sweep", labelled)
    (run,) = (each for each in project.stored("runs", "--json") if each["pull_request"])
    assert (run["commit"], run["pull_request"], run["official"]) == (swept, 2, False)
    assert (run["measured"], run["reused"]) == (1, 0)
    assert "PATH=" in seen.read_text()
    assert not re.search("-secret|ghs_|GITHUB_OUTPUT", seen.read_text())

    comment = github.comment(2)
    assert "### tokendyno gate" in comment
    assert re.search(r"\| fake \| .* \| -\d+\.\d% \(.*\) inconclusive", comment)
    link = re.search(r"\]\((\S+)\)", comment)[1]
    assert link == f"{github.url}/site/?unofficialRun={run['run']}"
    page = page_at(link, tmp_path)
    assert run["run"] in page
    assert "inconclusive" in page

    github.say(2, "maintainer", "Looks right.\r\n/reuse-sweep-run\r\n")
    project.run("merge", project.merge(pull), without=["report"])
    assert project.links() == [pull["html_url"]] * 2
    assert f"Promoted 1 point from run `{run['run']}`" in github.comment(2)
    assert measured(project) == [("fake", True), ("other", True)]
    assert len(project.workspace.starts()) == 2


def test_the_schedule_measures_only_what_is_older_than_a_week(project):
    root = project.root
    for key, days in {"fake": 8, "other": 6}.items():
        point = plan(DiskTree(root), [key]).points[0].point
        launch = point.launch
        prepared = Resolver(root).resolve(launch, Fleet(), Local.can)
        resolved = resolved_here(launch, prepared, Fleet(), root, Outputs(root))
        resolved.surroundings.update(declared_facts(point, Fleet()))
        project.stored_run(key, figures={"at": time.time() - days * 86_400, "resolved": resolved})
    project.actions.run("refresh", "schedule", {}, without=["report"])
    assert measured(project) == [("fake", True)]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["cancelled", "killed"])
def test_what_a_stopped_sweep_measured_is_pushed(project, stop):
    def cancel(step):
        wait_for(lambda: list(project.folder.glob("runner-*/temp/*/measurements/*/[!.]*")))
        step.send_signal(stop)

    project.change(hang_after=2, conc=(1, 2))
    project.actions.while_sweeping = cancel
    project.run("sweep", project.label(project.open()), failing=["sweep"], without=["report"])
    (run,) = project.stored("runs", "--json")
    assert run["state"] == ("interrupted" if stop == signal.SIGINT else "cancelled")
    assert run["measured"] == 1
    wait_for(lambda: not project.workspace.processes("fake_server"))


def test_results_that_cannot_be_pushed_are_left_as_an_artifact(project):
    def lose_the_store(_):
        project.store.rmdir()
        project.store.write_text("")

    project.change(tpot_ms=40)
    project.actions.while_sweeping = lose_the_store
    project.run("sweep", project.label(project.open()), failing=["sweep"], without=["report"])
    assert len(list(project.actions.artifacts.glob("unsaved-results-1-0/*/measurements/*/*"))) == 1


def test_each_fleet_is_swept_on_its_own_runner_and_they_make_one_run(project):
    project.workspace.settings(fleet={"cpu-far": {"github-runner": "far"}})
    project.change(tpot_ms=40)
    project.change("other", tpot_ms=40)
    project.workspace.configs["other"]["runner"] = "cpu-far"
    project.workspace.save()
    project.run("sweep", project.label(project.open()), without=["report"])
    assert project.actions.swept_on == ["far", "self-hosted"]
    (run,) = project.stored("runs", "--json")
    assert (run["state"], run["measured"], run["pull_request"]) == ("finished", 2, 2)


def test_the_schedule_measures_an_endpoint_each_time_and_tells_its_verdict(project, tmp_path):
    summary, workspace = tmp_path / "summary.md", project.workspace
    project.actions.runner_env |= {"GITHUB_STEP_SUMMARY": str(summary), "ITS_KEY": "its-own-key"}
    flags = ("--ttft-ms", 150, "--tpot-ms", 50, "--finish-ms", 40, "--require-key", "its-own-key")
    with serving(*flags) as server:
        workspace.configs, workspace.recipes = {}, {}
        workspace.add(image=f"endpoint:{server.url}/v1", conc=[1], recipe={"secrets": ["ITS_KEY"]})
        project.push_main()
        for _ in range(2):
            project.actions.run("refresh", "schedule", {}, without=["report"])
    assert [row["official"] for row in project.stored("export", "--valid")] == [True, True]
    assert summary.read_text().count("### Endpoints, against their last runs") == 1
