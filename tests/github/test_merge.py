"""What happens after a merge: the link, the reuse of a run, and the rest."""

import pytest
from github.project import CHANGELOG

from support.harness import commit, edit, git, write

NO_GPU = {"without": ["sweep", "report"]}


def official(project):
    return {row["run"] for row in project.stored("export") if row["official"]}


def hook(project, script):
    write(project.github.bare, {"hooks/pre-receive": f"#!/bin/sh\n{script}\n"})
    (project.github.bare / "hooks/pre-receive").chmod(0o755)


@pytest.mark.parametrize(
    ("project", "how"),
    [("", "merge"), ("bench", "squash"), ("", "rebase"), ("", "fast-forward")],
    indirect=["project"],
)
def test_each_kind_of_merge_links_its_own_entries_and_leaves_its_own_points(project, how):
    project.change("older", tpot_ms=20)
    project.push_main()
    project.change(tpot_ms=40)
    commit(project.top, "First")
    project.change("other", link="https://example.com/acme/bench/pull/XXX", tpot_ms=30)
    pull = project.open()
    merged = project.merge(pull, how)
    project.change("later", tpot_ms=10)
    project.merge(project.open(), how)
    assert project.run("merge", merged, **NO_GPU)["merge"].outputs == {"measure": "true"}
    assert project.links() == ["XXX", pull["html_url"], pull["html_url"], "XXX"]
    assert "leaves 2 points" in project.github.comment(2)


def test_neither_a_second_merge_nor_a_protected_branch_loses_a_merges_work(project):
    def merged(key):
        project.change(key, tpot_ms=40)
        return project.merge(project.open())

    first, second = merged("fake"), merged("other")
    hook(project, "echo GH006: Protected branch update failed for refs/heads/main.; exit 1")
    ran = project.run("merge", second, failing=["merge"], without=["report"])
    assert "GH006" in ran["merge"].log
    assert "set the secret TOKENDYNO_PUSH_TOKEN" in project.github.comment(3)

    hook(project, "exit 0")
    project.run("merge", first, without=["report"])
    assert project.run("merge", second, without=["report"])["sweep"].result == "skipped"
    assert "TOKENDYNO_PUSH_TOKEN" not in project.github.comment(3)
    assert project.links() == [event["pull_request"]["html_url"] for event in (first, second)]
    rows = [(row["config"], row["official"]) for row in project.stored("export")]
    assert rows == [("other", True), ("fake", True)]


def test_the_link_is_pushed_again_if_the_branch_moves_meanwhile(project):
    project.change(tpot_ms=40)
    pull = project.open()
    merged = project.merge(pull)
    edit(project.root / CHANGELOG, "Start", "Begin")
    moved = commit(project.top)
    git(project.top, "push", "-q", "origin", "HEAD:refs/heads/waiting")
    hook(project, f"rm hooks/pre-receive; echo {moved} > refs/heads/main; exit 1")
    project.run("merge", merged, **NO_GPU)
    assert project.links() == [pull["html_url"]]
    assert git(project.github.bare, "rev-parse", "main^") == moved


def test_only_a_maintainer_can_have_a_run_reused_and_only_one_of_this_request(project):
    github = project.github
    project.change(tpot_ms=40)
    pull = project.open()
    first, _ = (project.stored_run("fake", pull=pull) for _ in range(2))
    foreign = project.stored_run("fake", pull=pull | {"number": 99})
    merged = project.merge(pull)

    github.say(2, "maintainer", f"/reuse-sweep-run {foreign.id}")
    for login in ("stranger", "triager"):
        github.say(2, login, "/reuse-sweep-run")
    github.say(2, "admin", "> /reuse-sweep-run\nNo /reuse-sweep-run\n```\n/reuse-sweep-run\n```")
    assert project.run("merge", merged, **NO_GPU)["merge"].outputs == {"measure": "true"}
    assert f"`/reuse-sweep-run {foreign.id}` fits 0 runs" in github.comment(2)
    assert official(project) == set()

    github.say(2, "admin", f"/reuse-sweep-run {first.id}")
    assert project.run("merge", merged, without=["report"])["sweep"].result == "skipped"
    assert official(project) == {first.id}


def test_a_request_that_is_closed_unmerged_starts_nothing(project):
    pull = project.open() | {"state": "closed"}
    ran = project.run("merge", project.event(pull, "closed"))
    assert {job.result for job in ran.values()} == {"skipped"}


@pytest.mark.parametrize("place", ["", "/no/such/folder"])
def test_a_store_that_is_unset_or_out_of_reach_stops_the_job_before_it_measures(project, place):
    project.actions.vars["TOKENDYNO_STORE"] = place.replace("/no", str(project.folder))
    ran = project.actions.run("refresh", "schedule", {}, failing=["divide"], without=["report"])
    assert "TOKENDYNO_STORE" in ran["divide"].log
    assert project.workspace.starts() == []
    assert not (project.folder / "such").exists()
