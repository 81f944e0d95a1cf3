import json

import pytest

from support.repository import KIMI
from tokendyno.base.tree import DiskTree
from tokendyno.gate.diff.change import read_change
from tokendyno.gate.review.owners import ownership_of, read_owners
from tokendyno.gate.review.pull_request import Comment, PullRequest
from tokendyno.gate.review.runner import review

OWNERS = "* @acme/core\nconfigs/nvidia-master.yaml @Green\nconfigs/amd-master.yaml @red\n"
BOTH = "This updates the image.\n\n更新镜像。"


@pytest.fixture
def strict(repo):
    settings = "review: {pr-bilingual: error, signoff: error}\n"
    repo.write({"tokendyno.yaml": settings, ".github/CODEOWNERS": OWNERS})
    repo.merge()
    repo.run("config", "bump", KIMI, "--image", "vllm/vllm-openai:v0.16.0")
    return repo


def filled(repo, signer="green"):
    body = repo.json("diff", "--format", "pr")["body"]
    return body.replace("[ ]", "[x]").replace("USERNAME", signer)


def test_both_rules_are_off_until_they_are_turned_on(repo):
    repo.write({".github/CODEOWNERS": OWNERS})
    assert repo.rules("--title", "Only English", body="Only English") == []
    assert "[ ]" not in repo.run("diff", "--format", "pr").stdout


@pytest.mark.parametrize(
    ("title", "body", "lacks"),
    [
        ("Update Kimi / 更新 Kimi", BOTH, []),
        ("Bump/更新", "Update the vLLM image. 更新镜像。", []),
        ("Update Kimi", BOTH, ["title lacks Chinese"]),
        ("更新 vLLM 镜像到 kimik2.5-int4-b200-vllm", BOTH, ["title lacks English"]),
        ("Bump / 更新", "## 中文\nIt is new. <!-- 请写中文 -->", ["body lacks Chinese"]),
        ("Bump / 更新", "## Summary\n更新 vLLM 镜像\n```\nvllm serve\n```", ["body lacks English"]),
        ("Bump / 更新", "", ["body lacks English and Chinese"]),
    ],
)
def test_a_title_and_a_body_each_hold_both_languages(repo, title, body, lacks):
    repo.write({"tokendyno.yaml": "review:\n  pr-bilingual: error\n"})
    found = repo.gate("--title", title, body=body)
    assert [f.message.split(". ")[0].removeprefix("the pull request's ") for f in found] == lacks


def test_the_generated_pull_request_passes_once_an_owner_fills_it_in(strict):
    title, body = strict.run("diff", "--format", "pr").stdout.split("\n\n", 1)
    assert title == f"Update {KIMI} to v0.16.0 / 将 {KIMI} 更新至 v0.16.0"
    assert "将镜像从 `vllm/vllm-openai:v0.15.1` 更新为 `vllm/vllm-openai:v0.16.0`" in body
    (finding,) = strict.gate("--title", title, body=body)
    assert (finding.rule, finding.file, finding.line) == ("signoff", ".github/CODEOWNERS", 2)
    assert strict.rules("--title", title, body=filled(strict)) == []


def test_a_sign_off_needs_an_owner_of_these_files_and_every_item(strict):
    body = filled(strict)
    assert strict.rules(body=filled(strict, "red")) == ["signoff"]
    assert strict.rules("--author", "stranger", body=body) == ["signoff"]
    assert strict.rules(body=body.replace("- [x] Its evals passed.\n", "")) == ["signoff"]
    assert strict.rules(body=body.replace("[x] Its evals passed.", "[ ] Its evals passed.")) == [
        "signoff"
    ]
    assert (
        strict.rules(body=body.replace("[x] Its evals passed.", "[ ] Its evals passed. N/A")) == []
    )
    strict.append(".github/CODEOWNERS", "* @stranger\n")
    assert strict.rules(body=filled(strict, "stranger")) == ["signoff"]


def test_a_comment_counts_by_its_author_and_a_team_by_its_members(strict, tmp_path):
    text, file = filled(strict), tmp_path / "comments.json"
    for login, expected in (("green", []), ("member", ["signoff"])):
        file.write_text(json.dumps([{"user": {"login": login}, "body": text}]))
        assert strict.rules("--comments-file", file) == expected
    pull = PullRequest(comments=[Comment("member", text)], teams={"@acme/core": ["member"]})
    assert review(read_change(strict.root, "main"), pull) == []


def test_a_workspace_may_have_a_checklist_of_its_own(strict):
    form = "# Review\n```\nI have:\n- [ ] Read it\n\nSigned: `USERNAME`\n```\n"
    strict.write({"docs/PR_REVIEW_CHECKLIST.md": form})
    strict.merge()
    strict.run("config", "bump", KIMI, "--image", "vllm/vllm-openai:v0.17.0")
    assert filled(strict).endswith("I have:\n- [x] Read it\n\nSigned: `green`")
    assert strict.rules(body=filled(strict)) == []


@pytest.mark.parametrize(
    ("pattern", "owned", "other"),
    [
        ("*.yaml", "a/b.yaml", "a/b.yml"),
        ("/docs/", "docs/a/b.md", "a/docs/b.md"),
        ("docs/", "a/docs/b.md", "docs"),
        ("docs/*", "docs/b.md", "docs/a/b.md"),
        ("**/logs", "a/b/logs/c", "a/blogs/c"),
        ("configs/amd-master.yaml", "configs/amd-master.yaml", ".github/configs/amd-master.yaml"),
    ],
)
def test_owners_patterns_match_as_on_github(tmp_path, pattern, owned, other):
    (tmp_path / "CODEOWNERS").write_text(f"* @all\n{pattern} @one  # Not @two\n")
    lines = read_owners(DiskTree(tmp_path))
    assert [ownership_of(path, lines).owners for path in (owned, other)] == [("@one",), ("@all",)]
