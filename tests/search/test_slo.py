"""Which loads a search tries, against servers that are only a function."""

import collections
import random

import pytest

from support.results import point
from tokendyno.analysis import slo
from tokendyno.base.errors import InputError
from tokendyno.model.result import Result

OBJECTIVES = slo.parse_objectives(["p99_ttft=2"])
AT = point().coordinates
WHOLE = slo.Scale(1, 4096, whole=True)


def measured(figures):
    return Result(id="", at=AT, figures=figures)


def search(ttft_at, scale=WHOLE, first=None):
    """The best load and the loads measured. `ttft_at` gives None where the server fails."""
    seen, trials, order = collections.defaultdict(list), {}, []
    while load := (first if first and not order else slo.next_load(trials.values(), scale)):
        if len(order) >= slo.allowance(trials.values()):
            break
        order.append(load)
        seen[load].append(ttft_at(load))
        rows = [measured({"p99_ttft": value}) for value in seen[load] if value]
        failures = ["It broke."] * (len(seen[load]) - len(rows))
        trials[load] = slo.judge(load, rows, failures, OBJECTIVES)
    best, _ = slo.boundary(trials.values())
    return best and best.load, order


def up_to(limit, beyond=3):
    return lambda load: 1 if load <= limit else beyond


@pytest.mark.parametrize("first", [None, 3, 100, 4096])
def test_every_limit_up_to_512_is_found_and_confirmed_in_20_measurements(first):
    for limit in range(1, 513):
        found, order = search(up_to(limit), first=first)
        assert (found, order.count(limit), order.count(limit + 1)) == (limit, 2, 2)
        assert len(order) <= 20


def test_a_higher_limit_is_still_found_exactly():
    assert [search(up_to(limit))[0] for limit in (513, 1023, 3001)] == [513, 1023, 3001]


def test_no_load_is_over_twice_one_that_met_the_objectives():
    assert max(search(up_to(100))[1]) == 128


def test_when_nothing_meets_them_the_least_load_is_tried_twice():
    assert search(up_to(0)) == (None, [8, 4, 2, 1, 1])


def test_a_server_that_never_works_costs_two_tries():
    assert search(lambda load: None) == (None, [8, 1])


def test_a_load_at_which_the_server_fails_does_not_meet_them():
    assert search(up_to(40, beyond=None))[0] == 40


def test_the_bounds_are_kept():
    assert search(up_to(999), slo.Scale(20, 50, whole=True)) == (50, [20, 40, 50, 50])


def test_one_lucky_measurement_does_not_set_the_answer():
    lucky = {21: [1.9, 3]}
    assert search(lambda load: lucky[load].pop(0) if load in lucky else up_to(20)(load))[0] == 20


def test_noise_stays_within_the_allowance_and_near_the_truth():
    draw = random.Random(0)
    for limit in range(30, 480, 7):
        found, order = search(lambda load, n=limit: 2 * load / n * draw.gauss(1, 0.02))
        assert len(order) <= 20
        assert found == pytest.approx(limit, rel=0.1)


@pytest.mark.parametrize("limit", [0.2, 1, 7.3, 480])
def test_a_rate_is_found_within_five_percent(limit):
    found, _ = search(up_to(limit), slo.Scale(0.125, 4096, whole=False))
    assert limit / 1.05 <= found <= limit


def test_interactivity_is_a_floor_and_a_backlog_counts_as_latency():
    objectives = slo.parse_objectives(["median_intvty=50", "p99_ttft<=2"])
    row = {"median_intvty": 50, "p99_ttft": 2}
    assert slo.judge(1, [measured(row)], [], objectives).meets
    worse = row | {"median_intvty": 49, "p99_ttft_from_due": 9}
    assert slo.judge(1, [measured(worse)], [], objectives).missed == ("median_intvty", "p99_ttft")


def test_a_figure_that_does_not_exist_meets_nothing():
    assert not slo.judge(1, [measured({})], [], OBJECTIVES).meets


def test_every_bad_objective_is_named_at_once():
    texts = ["p99_tft=2", "p99_ttft", "p99_ttft=2s", "p99_ttft=nan", "p99_ttft=0", "p99_ttft>=2"]
    with pytest.raises(InputError) as raised:
        slo.parse_objectives(texts)
    assert len(raised.value.problems) == len(texts)
    assert 'Did you mean "p99_ttft"?' in str(raised.value)
