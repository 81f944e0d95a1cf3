import subprocess

import pytest

from support.harness import shared
from support.repository import CHANGELOG, HISTORY, KIMI, KIMI_H200, QWEN, URL, entry
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.changelog import read_changelog

MERGED = entry(QWEN, "Update the image", link=f"{URL}/pull/13")


def entries(repo):
    return read_changelog(DiskTree(repo.root))


@pytest.mark.parametrize(("month", "count"), [("03", 125), ("08", 772)])
def test_the_real_changelogs_load_and_take_an_entry(repo, month, count):
    real = shared(f"data/catalog-2026-{month}/{CHANGELOG}").read_bytes()
    repo.write({CHANGELOG: real})
    repo.merge()
    assert [e.problems for e in entries(repo)] == [()] * count
    repo.edit_kimi("v0.15.1", "v0.16.0")
    repo.run("changelog", "add", "--pr", 9000)
    assert (repo.root / CHANGELOG).read_bytes().startswith(real)
    assert entries(repo)[count].pr_link == f"{URL}/pull/9000"
    assert repo.rules("--pr", 9000) == []


def test_add_tells_each_edit_once_and_says_whose_it_is(repo):
    repo.edit("recipes/models.yaml", "0.95", "0.9")
    repo.append(repo.launch, """  env: {NOTE: 'say "hi": #1 é'}\n""")
    repo.run("changelog", "add", "-m", "Frees memory for graphs")
    once = repo.text(CHANGELOG)
    assert entries(repo)[-1].config_keys == (KIMI, KIMI_H200)
    assert entries(repo)[-1].description == (
        "Frees memory for graphs",
        "Change --gpu-memory-utilization from 0.95 to 0.9",
        f'{KIMI}: Set NOTE=say "hi": #1 é',
    )
    assert "already" in repo.run("changelog", "add").stderr
    assert repo.text(CHANGELOG) == once
    repo.edit_kimi("conc-end: 64", "conc-end: 128")
    repo.run("changelog", "add")
    assert entries(repo)[-1].description == ("Add concurrency 128 to TP8 (8192/1024)",)
    assert repo.rules() == []


@pytest.mark.parametrize("start", [None, "", "# Changes\n", "[]\n", "---\n", "# Changes\n[]"])
def test_add_starts_a_changelog_that_is_missing_or_empty(repo, start):
    (repo.root / CHANGELOG).unlink()
    repo.write({} if start is None else {CHANGELOG: start})
    repo.merge()
    repo.edit_kimi("v0.15.1", "v0.16.0")
    repo.run("changelog", "add")
    assert [e.config_keys for e in entries(repo)] == [(KIMI,)]


def test_fix_moves_new_entries_last_and_mends_only_their_links(repo):
    first, second = entry(KIMI, "One", link="TBD"), entry(KIMI, "Two", link=f"'{URL}/pull/5'")
    last = f"- config-keys:\n    - {QWEN}"
    repo.edit(CHANGELOG, last, f"# About one.\n{first}\n{last}")
    repo.append(CHANGELOG, f"\n{second}")

    repo.run("changelog", "fix")
    assert (
        repo.text(CHANGELOG) == f"{HISTORY}\n# About one.\n{first.replace('TBD', 'XXX')}\n{second}"
    )

    repo.run("changelog", "fix", "--pr", 7)
    links = [e.pr_link.removeprefix(f"{URL}/pull/") for e in entries(repo)]
    assert links == ["XXX", "11", "12", "7", "7"]
    assert repo.rules("--pr", 7) == []
    assert repo.run("changelog", "fix", "--pr", 7).stdout == "Nothing to repair.\n"


def test_fix_fills_in_the_link_after_a_merge(repo):
    repo.log(KIMI, "Measure again", link=f"{URL}/pull/XXX")
    repo.merge()
    repo.run("changelog", "fix", "--base", "HEAD~1", "--pr", 7)
    assert (
        repo.text(CHANGELOG) == f"{HISTORY}\n{entry(KIMI, 'Measure again', link=f'{URL}/pull/7')}"
    )


def conflict(repo, own, *command, theirs=f"{HISTORY}\n{MERGED}"):
    repo.write({CHANGELOG: own})
    repo.commit()
    repo.git("checkout", "-q", "main")
    repo.write({CHANGELOG: theirs})
    repo.commit()
    repo.git("checkout", "-q", "main" if command[-1] == "change" else "change")
    with pytest.raises(subprocess.CalledProcessError):
        repo.git(*command)
    assert "<<<<<<<" in repo.text(CHANGELOG)


@pytest.mark.parametrize(
    "command",
    [
        ["merge", "main"],
        ["-c", "merge.conflictStyle=diff3", "merge", "main"],
        ["rebase", "main"],
        ["merge", "change"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("keys", [KIMI, QWEN])
def test_fix_resolves_two_appended_entries_with_this_changes_last(repo, command, keys):
    conflict(repo, f"{HISTORY}\n{entry(keys, 'Update the image')}\n{entry(KIMI, 'More')}", *command)
    repo.run("changelog", "fix", "--pr", 7)
    own = [
        entry(*each, link=f"{URL}/pull/7") for each in ((keys, "Update the image"), (KIMI, "More"))
    ]
    assert repo.text(CHANGELOG) == "\n".join([HISTORY, MERGED, *own])
    assert repo.git("ls-files", "--unmerged") == ""
    assert repo.rules("--pr", 7) == []


@pytest.mark.parametrize("base", ["main", "HEAD"])
def test_fix_resolves_markers_that_git_no_longer_knows_of(repo, base):
    conflict(repo, f"{HISTORY}\n{entry(KIMI, 'Mine')}", "merge", "main")
    repo.commit()
    assert "changelog fix" in repo.run("gate", status=2).stderr
    repo.run("changelog", "fix", "--base", base)
    assert repo.text(CHANGELOG) == "\n".join([HISTORY, MERGED, entry(KIMI, "Mine")])


def test_fix_leaves_a_conflict_about_an_old_entry_to_a_person(repo):
    ours, theirs = (HISTORY.replace("Add Qwen", verb) for verb in ("Ours", "Theirs"))
    conflict(repo, ours, "merge", "main", theirs=theirs)
    before = repo.text(CHANGELOG)
    assert "by hand" in repo.run("changelog", "fix", status=2).stderr
    assert repo.text(CHANGELOG) == before
