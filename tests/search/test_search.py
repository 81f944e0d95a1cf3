"""`tokendyno search`, against a server that queues what it has no slot for."""

import json
import signal

import pytest

from support.harness import wait_for
from support.workspace import counts, held_at

# A request takes 0.35 s. One that has to wait for a slot gets its first token after 0.65 s.
QUICK = {"workload": {"requests": "{{ conc }}", "warmup": 0}}
ARGS = {"slots": 3, "ttft-ms": 300, "tpot-ms": 15}
SLO = "--slo", "p99_ttft=0.55"


@pytest.fixture
def slotted(workspace):
    return workspace.add("fake", conc=(3,), args=ARGS, recipe=QUICK)


@pytest.mark.alone
def test_the_limit_is_found_on_one_server_and_found_again_for_nothing(slotted):
    slotted.run()
    found = slotted.json("search", "fake", *SLO, "--slo", "median_intvty=5", "--max", 5)
    assert (found["conc"], found["over"]["missed"]) == (3, ["p99_ttft"])
    assert [(t["conc"], t["tries"]) for t in found["trials"]] == [(3, 2), (4, 2), (5, 1)]
    assert (found["measured"], found["reused"], len(slotted.starts())) == (3, 0, 2)
    assert not slotted.processes()
    slotted("report")
    for text in (slotted("show", found["run"]).stdout, (slotted.root / "report.html").read_text()):
        assert "every objective is concurrency 3." in text

    again = slotted("search", "fake", *SLO).stdout
    assert "every objective is concurrency 3. At concurrency 4, p99_ttft is 0." in again
    assert "(finished): 2 reused." in again
    assert len(slotted.starts()) == 2


def test_a_stored_load_is_topped_up_once_and_one_server_gives_run_one_repeat(workspace):
    def searched(*flags):
        found = workspace.json("search", "fake", "--slo", "p99_ttft=60", "--max", 1, *flags)
        assert len(workspace.rows("--run", found["run"])) == found["best"]["tries"] == 2
        return counts(found), workspace.stored(), len(workspace.starts())

    workspace.add(conc=(1,), recipe=QUICK).run()
    assert searched() == ({"measured": 1}, 2, 2)
    assert searched() == ({"reused": 1}, 2, 2)
    assert searched("--force") == ({"measured": 1}, 4, 3)
    rows = workspace.rows("--run", workspace.run("--repeats", 4)["run"])
    assert len({row["boot"] for row in rows}) == len(rows) == 4
    assert len(workspace.starts()) == 3 + 3  # Of the stored ones, only the forced search counts.


def test_a_recipe_that_is_edited_meanwhile_does_not_change_the_server(slotted):
    slotted.behind(held_at("go.log"))
    running = slotted.start("search", "fake", *SLO, "--min", 2, "--max", 3, "--json")
    wait_for(slotted.waiting)
    slotted.recipes["fake"]["args"]["slots"] = 1
    slotted.save()
    (slotted.root / "go.log").touch()
    assert json.loads(running.communicate()[0])["conc"] == 3
    assert len(slotted.starts()) == 1


@pytest.mark.parametrize("command", [("run",), ("search", "fake", *SLO)])
@pytest.mark.parametrize(
    ("flags", "advice"), [((), "The same command goes on"), (("--force",), "Leave out --force")]
)
def test_ctrl_c_tells_the_way_on(slotted, command, flags, advice):
    slotted.behind(held_at("go.log"))
    running = slotted.start(*command, *flags)
    wait_for(slotted.waiting)
    running.send_signal(signal.SIGINT)
    assert advice in running.communicate()[1]


def test_when_no_load_meets_the_objectives_the_answer_is_null(slotted):
    found = slotted.json("search", "fake", "--slo", "median_intvty=9000", "--max", 1, status=1)
    assert (found["conc"], found["measured"]) == (None, 1)
    assert found["over"]["tries"] == 2


def test_a_server_that_does_not_start_is_a_failure_and_not_a_limit(slotted):
    slotted.add("fake", recipe={"command": ["false"]})
    said = slotted("search", "fake", *SLO, status=1).stdout
    assert "concurrency 1 could not be judged" in said


def test_a_request_rate_is_searched_in_an_open_loop(slotted):
    slotted.add("fake", conc=(64,), args=ARGS | {"slots": 64}, recipe=QUICK)
    bounds = "--min", 40, "--max", 40, "--duration", 0.5
    found = slotted.json("search", "fake", "--slo", "p99_ttft=5", "--by-rate", *bounds)
    assert (found["conc"], found["request_rate"], found["over"]) == (None, 40, None)
    assert [(row["request_rate"], row["completed"]) for row in slotted.rows()] == [(40, 20)] * 2


def test_a_rate_is_not_searched_by_objectives_that_a_backlog_cannot_miss(slotted):
    blind = "--slo", "median_intvty=5", "--slo", "p99_itl=1"
    assert "p99_ttft=2" in slotted("search", "fake", *blind, "--by-rate", status=2).stderr
    assert "--by-rate" in slotted("search", "fake", *SLO, "--duration", 5, status=2).stderr
    assert not slotted.starts()


def test_a_config_with_several_arms_lists_them(slotted):
    slotted.add("fake", arms=({"tp": 1}, {"tp": 2}))
    assert "--arm 2  fake" in slotted("search", "fake", *SLO, status=2).stderr
    assert not slotted.starts()
