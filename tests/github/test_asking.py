"""Pull requests that workflows make: for a maintainer's comment, and for a newer image."""

import yaml
from github.project import CHANGELOG, HOME

from support.containers import running_registry
from support.harness import git


def ask(project, number, body, by="maintainer"):
    """The bot's reply, if it gives one."""
    issue = {
        "number": number,
        "pull_request": {} if number not in project.github.pulls else {"url": ""},
    }
    event = {"action": "created", "repository": HOME, "issue": issue}
    comment = project.github.say(number, by, body)
    project.actions.run("ask", "issue_comment", event | {"comment": comment})
    last = project.github.comments[number][-1]
    return last["body"] if last is not comment else None


def test_a_maintainers_comments_make_one_pull_request_with_one_entry(project, tmp_path):
    github = project.github
    assert ask(project, 1, "/tokendyno config extend fake --conc 2", by="stranger") is None
    assert "no config matches" in ask(
        project, 1, f"/tokendyno config set '$(touch {tmp_path}/x)' --arg a"
    )
    assert not (github.pulls or (tmp_path / "x").exists())

    assert "/pull/2 is open" in ask(
        project, 1, "/tokendyno config extend fake --conc 2\r\n\r\nThanks"
    )
    assert "new commit" in ask(project, 1, "/tokendyno config set fake --arg tpot-ms=40")
    [pull] = github.pulls.values()
    entries = yaml.safe_load(git(github.bare, "show", f"{pull['head']['ref']}:{CHANGELOG}"))
    assert [len(each["description"]) for each in entries] == [1, 2]
    assert github.statuses[git(github.bare, "rev-parse", pull["head"]["ref"])]["state"] == "success"

    assert "tpot-ms" not in pull["body"]
    ask(project, 2, "/tokendyno describe")
    assert "tpot-ms" in pull["body"]
    assert pull["body"].endswith("Closes #1.")


def test_a_newer_image_is_proposed_once_even_if_its_request_is_closed(project):
    with running_registry() as registry:
        registry.tags = ["v1.0.0", "v1.1.0"]
        project.workspace.add(conc=(1,), image=f"{registry.address}/engine:v1.0.0")
        project.push_main()
        project.actions.run("images", "schedule", {})
        [pull] = project.github.pulls.values()
        assert pull["title"] == "Update fake to v1.1.0"
        assert "v1.1.0" in git(project.github.bare, "show", f"{pull['head']['ref']}:{CHANGELOG}")
        pull["state"] = "closed"
        project.actions.run("images", "schedule", {})
        assert len(project.github.pulls) == 1
