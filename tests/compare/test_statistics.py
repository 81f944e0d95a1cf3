import json
import math
import random
from itertools import pairwise

import numpy
import pytest
from scipy import stats

from support.harness import shared
from support.results import point
from tokendyno.analysis.compare import compare
from tokendyno.analysis.student import critical
from tokendyno.base.data import grouped
from tokendyno.model.metrics import METRICS
from tokendyno.model.result import Result

NOISE = {"tput_per_gpu": 0.01, "median_intvty": 0.01, "median_ttft": 0.1, "p99_ttft": 0.1}
PLACES = [point(conc).coordinates for conc in range(20)]
TRIALS = 200


def side(rng, name, tput_change=lambda conc: 0, scale=lambda conc: 1):
    """20 points with three repeats each."""

    def figures(conc):
        return {
            metric: 100
            * (1 + tput_change(conc) * (metric == "tput_per_gpu"))
            * math.exp(rng.gauss(0, noise * scale(conc)))
            for metric, noise in NOISE.items()
        }

    return [
        Result(id=f"{name}{conc}-{n}", fingerprint=f"{name}{conc}", at=at, figures=figures(conc))
        for conc, at in enumerate(PLACES)
        for n in range(3)
    ]


def moved(rng, scale=lambda conc: 1, **new):
    changes = compare(side(rng, "a", scale=scale), side(rng, "b", scale=scale, **new)).points
    assert len(changes) == 80
    return {(c.conc, c.metric, c.verdict) for c in changes if c.verdict in ("better", "worse")}


def test_with_no_true_change_at_most_5_percent_of_comparisons_find_one():
    rng = random.Random(1)
    assert sum(bool(moved(rng)) for _ in range(TRIALS)) <= 0.05 * TRIALS


def test_that_holds_when_some_points_are_five_times_as_noisy():
    rng = random.Random(2)
    alarms = sum(bool(moved(rng, lambda conc: 5 if conc < 2 else 1)) for _ in range(TRIALS))
    assert alarms <= 0.05 * TRIALS


@pytest.mark.parametrize(("change", "verdict"), [(0.1, "better"), (-0.1, "worse")])
def test_a_10_percent_change_at_one_point_is_found_95_percent_of_the_time(change, verdict):
    rng = random.Random(3)
    trials = (moved(rng, tput_change=lambda conc: change * (conc == 7)) for _ in range(TRIALS))
    assert sum((7, "tput_per_gpu", verdict) in found for found in trials) >= 0.95 * TRIALS


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 10, 55, 1318])
@pytest.mark.parametrize("alpha", [0.05, 0.05 / 80, 0.05 / 8000])
def test_critical_values_are_scipys(alpha, freedom):
    assert critical(alpha, freedom) == pytest.approx(stats.t.isf(alpha / 2, freedom), rel=1e-6)


def test_the_floors_are_what_the_real_history_shows():
    rows = json.loads(shared("data/results/api/benchmarks-history.json").read_text())
    rows.sort(key=lambda row: row["date"])
    unstable = ("metrics", "date", "run_url", "workers")
    points = grouped(rows, lambda row: str([row[name] for name in row if name not in unstable]))
    steps = numpy.array(
        [
            [abs(math.log(b["metrics"][metric] / a["metrics"][metric])) for metric in NOISE]
            for history in points.values()
            for a, b in pairwise(history)
        ]
    )
    quiet = steps[(steps[:, :2] < 0.05).all(axis=1)]
    seen = numpy.percentile(quiet, 95, axis=0) / 1.96 / math.sqrt(2)
    assert [METRICS[name].noise_floor for name in NOISE] == pytest.approx(seen, rel=0.03)
