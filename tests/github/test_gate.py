"""The gate's workflow, and the label that lets a commit be swept."""

import pytest
from github.project import CHANGELOG, HOME

from support.harness import edit, git, write


@pytest.mark.parametrize("project", ["bench"], indirect=True)
def test_findings_go_to_one_comment_a_status_and_annotations(project):
    project.change(link="TBD", tpot_ms=40)
    project.workspace.settings(review={"changelog-link": "off"})
    pull = project.open(fork=True)
    assert "::error file=bench/perf-changelog.yaml" in project.gate(pull, failing=["gate"]).log
    assert "changelog-link" in project.github.comment(2)
    assert project.github.statuses[pull["head"]["sha"]]["state"] == "failure"

    stale = project.event(pull, "edited")
    edit(project.root / CHANGELOG, "TBD", "XXX")
    project.push(pull)
    project.run("gate", stale)
    assert f"No findings.\n\nReviewed at {pull['head']['sha']}" in project.github.comment(2)
    assert project.github.statuses[pull["head"]["sha"]]["state"] == "success"


def test_nothing_in_a_change_or_its_text_is_run_and_no_file_of_the_runner_is_read(project):
    mark, private = project.folder / "mark", project.folder / "private.yaml"
    private.write_text("private-words: {private-words: 1}\n")
    (project.root / "recipes/linked.yaml").symlink_to(private)
    write(project.root, {"sitecustomize.py": f"open('{mark}', 'w')"})
    project.workspace.behind(f'touch {mark}; exec "$@"')
    text = f'$(touch {mark}) "; touch {mark}'
    ran = project.gate(project.open(fork=True, title=text, body=text), failing=["gate"])
    assert "changelog-missing" in project.github.comment(2)
    assert "private-words" not in ran.log + project.github.comment(2)
    assert not mark.exists()


def test_a_changelog_that_cannot_be_read_is_a_finding(project):
    write(project.root, {CHANGELOG: "- [unclosed\n"})
    project.gate(project.open(), failing=["gate"])
    assert "| error | `unreadable` | `perf-changelog.yaml:" in project.github.comment(2)


def test_a_member_of_a_team_that_the_base_names_now_signs_off(project):
    github, done = project.github, "- [x] The figures are sound"
    files = {
        "CODEOWNERS": "* @acme/gone @acme/perf\n",
        "docs/PR_REVIEW_CHECKLIST.md": done.replace("x", " "),
    }
    write(project.root, {"CODEOWNERS": "* @stranger\n"})
    project.push_main()
    branch_point = project.main()
    write(project.root, files)
    project.workspace.settings(review={"signoff": "error"})
    project.push_main()
    git(project.top, "checkout", "-q", branch_point)
    github.teams["acme/perf"] = ["owner"]
    project.actions.secrets["TOKENDYNO_TEAMS_TOKEN"] = github.token({"members": "read"})
    project.change(tpot_ms=40)
    pull = project.open(body=f"{done}\nSigned: @owner")
    event = {"action": "created", "repository": HOME}
    event["issue"] = {"number": 2, "pull_request": {"url": pull["html_url"]}}
    for login, state in {"stranger": "failure", "owner": "success"}.items():
        github.say(2, login, done)
        project.actions.run("gate", "issue_comment", event)
        assert github.statuses[pull["head"]["sha"]]["state"] == state


def admitted(project, event):
    ran = project.run("sweep", event, without=["sweep", "pack", "report"])
    return ran["admit"].outputs.get("sweep") == "true"


def test_only_a_maintainers_label_asks_for_a_sweep(project):
    pull = project.open(fork=True)
    assert not admitted(project, project.label(pull, name="bug"))
    ran = project.run("sweep", project.label(pull, by="triager"))
    assert [name for name, job in ran.items() if job.result != "skipped"] == ["admit"]
    assert pull["labels"] == [{"name": "bug"}]
    assert "not a maintainer who labelled it" in project.github.comment(2)
    assert admitted(project, project.label(pull))
    assert "not swept" not in project.github.comment(2)
    assert not admitted(project, project.label(pull, name="urgent"))


def test_a_push_to_a_fork_needs_the_label_again_and_one_to_a_branch_does_not(project):
    for fork in (True, False):
        pull = project.open(fork=fork)
        project.label(pull)
        assert admitted(project, project.push(pull)) != fork
        assert bool(pull["labels"]) != fork
    assert "put the label `sweep` on again" in project.github.comment(2)


def test_a_forks_sweep_waits_until_a_runner_is_named_for_forks(project):
    del project.actions.vars["TOKENDYNO_FORK_RUNNER"]
    project.actions.vars["TOKENDYNO_RUNNER"] = "gpus"
    assert not admitted(project, project.label(project.open(fork=True)))
    assert "`TOKENDYNO_FORK_RUNNER` names no runner" in project.github.comment(2)
