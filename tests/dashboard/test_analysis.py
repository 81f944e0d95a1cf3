"""The pure rules under the charts: series, frontiers, the cubic, costs and steps."""

import json
import math
import random
import statistics
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.harness import shared
from tokendyno.analysis import cost
from tokendyno.analysis.frontier import frontier, interpolate, likely_range
from tokendyno.analysis.steps import steps
from tokendyno.base.data import grouped
from tokendyno.inferencex.results import result_of_row
from tokendyno.model.coordinates import Series
from tokendyno.model.hardware import priced_gpus, prices
from tokendyno.model.metrics import figures_in

PAIRS = st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=12)


def rows(pairs):
    return [figures_in({"median_intvty": x, "tput_per_gpu": y}) for x, y in pairs]


@given(PAIRS, st.booleans(), st.booleans())
def test_the_frontier_is_exactly_the_points_that_no_other_dominates(pairs, high_x, high_y):
    def beats(a, b):
        x, y = (a[0] - b[0]) * (1 if high_x else -1), (a[1] - b[1]) * (1 if high_y else -1)
        return a != b and x >= 0 and y >= 0

    x, y = "median_intvty" if high_x else "median_ttft", "tput_per_gpu" if high_y else "p99_ttft"
    points = [{x: first, y: second} for first, second in pairs]
    unbeaten = {pair for pair in pairs if not any(beats(other, pair) for other in pairs)}
    assert frontier(points, x, y) == sorted(unbeaten)


def test_rows_without_a_figure_stay_off_the_frontier():
    broken = [(None, 900), (0, 900), (math.nan, 900), (math.inf, 900), (90, None)]
    assert frontier(rows([*broken, (10, 5)])) == [(10, 5)]


@given(PAIRS)
def test_the_cubic_meets_every_knot_never_turns_back_and_ends_with_the_frontier(pairs):
    knots = frontier(rows(pairs))
    (left, _), (right, _) = knots[0], knots[-1]
    assert [interpolate(knots, x) for x, _ in knots] == [y for _, y in knots]
    heights = [interpolate(knots, x / 8) for x in range(8 * left, 8 * right + 1)]
    assert all(a > b for a, b in pairwise(heights))
    assert [interpolate(knots, x) for x in (left - 1e-9, right + 1e-9, math.nan)] == [None] * 3


def test_the_cubic_is_steffens():
    # His slopes are a parabola's wherever that is monotone, so inner spans give the parabola back.
    assert interpolate([(x, 100 - x * x) for x in (1, 2, 4, 5, 7)], 3) == pytest.approx(91)
    # At a sharp knee the slope is held to twice the gentler secant: -2, and -14 at the end.
    assert interpolate([(1, 12), (2, 2), (3, 1)], 1.5) == pytest.approx(7 + (-14 + 2) / 8)
    assert interpolate([(10, 100), (20, 50)], 12) == pytest.approx(90)


def test_money_and_energy_follow_from_throughput():
    assert cost.dollars_per_million_tokens(1000, 3.6) == pytest.approx(1)
    assert cost.tokens_per_second_per_megawatt(1000, 2) == 500_000
    assert cost.provisioned_joules_per_token(1000, 2) == 2


def test_a_workspaces_prices_come_before_the_assumptions():
    rented = prices("rent", {"b200": 1.95, "tpu": 4})
    assert (rented["b200"], rented["tpu"], rented["h100"]) == (1.95, 4, 1.78)
    assert (priced_gpus()["mi355x"].vendor, priced_gpus()["mi355x"].kw) == ("amd", 2.09)


def placed(**fields):
    row = {"id": "i", "kind": "load", "valid": True, "timestamp": None}
    return result_of_row(row | fields).at


def test_a_series_key_gives_its_series_back_whatever_the_names_hold():
    series = placed(hw="a/b", framework="50%2F", spec_decoding=None).series
    assert Series.from_key(series.key) == series == ("a/b", "50%2F", "unknown", "none")


def test_rows_are_told_apart_by_topology_and_by_scenario():
    assert placed(tp=8, ep=8, dp_attention="true").topology.name == "TP8 EP8 DPA"
    assert placed(tp=8, ep=1, dp_attention="false").topology.name == "TP8"
    assert placed(tp=8, kv_offloading="dram").topology.name == "TP8 KV:dram"
    split = {"prefill_tp": 4, "prefill_num_workers": 2, "decode_tp": 8, "decode_num_workers": 1}
    assert placed(**{"tp": 0, **split}).topology.name == "2×TP4 prefill + 1×TP8 decode"
    assert placed(isl=None, osl=None, scenario="agentic-coding").workload.name == "agentic-coding"


def history(levels, noise=0.01, seed=0):
    wobble = random.Random(seed).gauss
    return [{c: c * level * wobble(1, noise) for c in (4, 8, 16, 32, 64)} for level in levels]


def test_a_lasting_change_is_one_step_at_its_first_sweep():
    (step,) = steps(history([1] * 10 + [0.9] * 10), 0.014)
    assert (step.at, step.point) == (10, None)
    assert step.change == pytest.approx(-0.1, abs=0.015)


@pytest.mark.parametrize("noise", [0.01, 0.05])
def test_noise_alone_seldom_makes_a_step(noise):
    assert sum(bool(steps(history([1] * 40, noise, seed), 0.014)) for seed in range(100)) <= 5


def test_a_blip_is_no_step_and_neither_is_a_new_point():
    assert steps(history([1, 1, 0.7, 1, 1]), 0.014) == []
    assert steps([{4: 100}, {4: 100, 512: 9000}, {512: 9000}], 0.014) == []


def test_one_point_that_moves_alone_is_named():
    sweeps = [{4: 100, 8: 200, 16: 300}] * 2 + [{4: 100, 8: 200, 16: 240}] * 2
    assert steps(sweeps, 0.014) == [(2, pytest.approx(-0.2), 16, 1, 3)]


def test_between_distant_points_of_real_curves_the_line_is_near_and_its_range_holds_most():
    """Each inner point of each frontier is left out in turn, with ever more of its neighbours."""
    errors, held = [], []
    for name in ("agg_dsr1_8k1k.json", "agg_gptoss_1k1k.json"):
        rows = json.loads(shared(f"data/results/agg/{name}").read_text())
        by_series = grouped(rows, lambda r: (r["hw"], r["framework"], r["precision"], r.get("mtp")))
        for own in by_series.values():
            for left, (x, y), right in combinations(frontier(own), 3):
                if ends := likely_range([left, right], x):
                    errors.append(abs(interpolate([left, right], x) / y - 1))
                    held.append(ends[0] <= y <= ends[1])
    assert len(errors) == 429
    assert statistics.median(errors) < 0.15
    assert statistics.mean(held) > 0.85
