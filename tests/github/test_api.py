"""The API's pages and limits, and the one comment."""

import time

import httpx2
import pytest

from support.github import BOT, REPOSITORY, GitHub
from tokendyno.base.errors import Failure
from tokendyno.github.api import Api, wait_after
from tokendyno.github.comment import ROOM, set_part


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    made = GitHub(None)
    made.api = Api(f"{made.url}/api", REPOSITORY, made.token({"pull-requests": "write"}))
    yield made
    made.close()


def test_the_comment_is_found_on_a_late_page_and_a_look_alike_is_left_alone(github):
    set_part(github.api, 1, "gate", "Forged")
    forged = github.comments[1][0]
    forged["user"] = {"login": "github-actions"}
    for number in range(230):
        github.say(1, "stranger", f"Remark {number}")
    set_part(github.api, 1, "runs", "Runs")
    set_part(github.api, 1, "gate", "Old")
    set_part(github.api, 1, "gate", "New")
    assert [line for line in github.comment(1).splitlines() if line.isalpha()] == ["New", "Runs"]
    assert "Forged" in forged["body"]
    github.asked.clear()
    set_part(github.api, 1, "gate", "New")
    assert github.asked == [("GET", "issues/1/comments")] * 3


def test_two_comments_made_at_once_become_one_and_another_workflows_stays(github):
    set_part(github.api, 1, "gate", "Findings")
    set_part(github.api, 2, "runs", "Runs")
    github.comments[1] += github.comments[2]
    other = github.say(1, BOT, "Coverage is 90%.")
    set_part(github.api, 1, "link", "Link")
    own, kept = github.comments[1]
    assert all(word in own["body"] for word in ("Findings", "Runs", "Link"))
    assert kept == other


def test_a_comment_fits_however_long_its_parts_are(github):
    for part in ROOM:
        set_part(github.api, 1, part, "| a row |\n" * 10_000)
    assert github.comment(1).count("| a row |\n\nThe rest does not fit") == len(ROOM)


def test_limits_and_outages_are_waited_out_between_pages(github):
    for number in range(101):
        github.say(1, "stranger", str(number))
    github.remaining, github.reset = 1, time.time() + 1
    github.faults = [None, 429]
    assert len(github.api.listed("issues/1/comments")) == 101
    github.faults = [502]
    assert github.api.listed("issues/2/comments") == []
    assert len(github.asked) >= 5
    assert github.too_soon == []


def test_a_lacking_permission_is_not_tried_again(github):
    with pytest.raises(Failure, match=r'403, Resource not accessible.*"permissions"'):
        github.api.call("POST", "statuses/abc", state="success")
    assert len(github.asked) == 1


def test_a_limit_that_never_lifts_ends_the_step(github, monkeypatch):
    monkeypatch.setattr("tokendyno.github.api.time.sleep", lambda _: None)
    github.faults = [403] * 9
    with pytest.raises(Failure, match=r"secondary rate limit\. Run the job again later"):
        github.api.call("GET", "pulls")
    assert len(github.asked) == 5


SPENT = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "90"}


@pytest.mark.parametrize(
    ("headers", "tries", "seconds"),
    [
        ({}, 1, 60),
        ({}, 3, 240),
        (SPENT | {"Retry-After": "7"}, 1, 7),
        (SPENT | {"Date": "Thu, 01 Jan 1970 00:01:00 GMT"}, 1, 30),
    ],
)
def test_the_wait_is_the_one_that_github_asks_for(headers, tries, seconds):
    said = {"message": "You have exceeded a secondary rate limit."}
    reply = httpx2.Response(403, headers=headers, json=said)
    assert wait_after(reply, tries) == seconds
