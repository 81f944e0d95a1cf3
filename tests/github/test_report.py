"""Publishing the report, and what the comment says of a pull request's runs."""

import time

from support.harness import git


def test_the_comment_tells_what_changed_between_runs_and_links_an_old_run(project):
    github, old = project.github, time.time() - 86_400
    github.serve_pages(cname="bench.example.com")
    project.change(tpot_ms=40)
    pull = project.open()
    first = project.stored_run("fake", pull=pull, figures={"at": old, "tput_per_gpu": 100})
    project.change(tpot_ms=30, conc=(1, 2))
    project.push(pull)
    last = project.stored_run("fake", pull=pull, figures={"at": old + 99, "tput_per_gpu": 200})
    project.on_main()
    for _ in range(31):
        project.stored_run("other", figures={"at": time.time()})
    project.publish()

    comment = github.comment(2)
    assert (
        f"| `{last.id}` | {last.commit[:12]} | finished | 2 measured | 2 added, 1 drop" in comment
    )
    edits, verdicts = comment.split(f"Since run `{first.id}`")[1].split("**", 1)
    assert all(word in edits for word in ("tpot-ms", "40", "30"))
    assert "+100.0%" in verdicts
    assert f"?unofficialRun={last.id})" in comment
    assert f'"overlay\\n{last.id}"' in git(github.bare, "show", f"{github.built}:index.html")
    assert git(github.bare, "show", f"{github.built}:CNAME") == "bench.example.com"


def test_there_is_no_link_until_pages_serves_the_report(project):
    project.stored_run("fake", pull=project.open())
    assert "deploy from tokendyno-pages" in project.publish().log
    assert "unofficialRun" not in project.github.comment(2)
    project.github.serve_pages()
    project.publish()
    assert "unofficialRun" in project.github.comment(2)
    assert git(project.github.bare, "rev-list", "--count", "tokendyno-pages") == "1"


def test_a_branch_with_other_work_is_not_replaced_and_the_runs_are_still_told(project):
    git(project.top, "push", "-q", "origin", "HEAD:refs/heads/tokendyno-pages")
    run = project.stored_run("fake", pull=project.open())
    assert "holds other work" in project.publish(failing=["publish"]).log
    assert git(project.github.bare, "rev-parse", "tokendyno-pages") == project.main()
    assert run.id in project.github.comment(2)
