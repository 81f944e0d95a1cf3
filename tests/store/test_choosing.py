"""Which measurements are reused, drawn, and used to judge GPU hours."""

import json
import time

import pytest

from support.results import measurement, point, store_run
from tokendyno.exchange.importing.ingest import import_paths
from tokendyno.model.records import Resolved
from tokendyno.results.estimates import Estimator
from tokendyno.results.retraction import retract
from tokendyno.store import curves
from tokendyno.store.answers import repeats_of
from tokendyno.store.store import open_store

DAY = 86_400
MAY_28 = 1_780_000_000


def run_of(root, *figures, day=0, of=None, **options):
    made = [
        measurement(of, tput_per_gpu=figure, at=MAY_28 + day * DAY + second)
        for second, figure in enumerate(figures)
    ]
    store_run(root, made, **options)
    return made


def drawn(root, *current, **where):
    catalog = {each.fingerprint: "renamed" for each in current or [point()]}
    points = curves.curves(open_store(root), catalog, **where)
    return [(p.mean("tput_per_gpu"), len(p.tries)) for p in points]


def imported(root, rows):
    (root / "rows.json").write_text(json.dumps(rows))
    assert not import_paths(open_store(root), [root / "rows.json"], {}).problems


def test_reuse_takes_only_what_is_valid_and_official(tmp_path):
    old = measurement(at=time.time() - 8 * DAY, resolved=Resolved(engine="sha256:old"))
    withdrawn, new = measurement(), measurement(resolved=Resolved(engine="sha256:new"))
    store_run(tmp_path, [old], official=True)
    store_run(tmp_path, [withdrawn, new, measurement(valid=False), measurement(point(8))])
    store = open_store(tmp_path)
    retract(store, withdrawn.id, "wrong GPU")

    def reused(**options):
        return [each.id for each in store.valid_measurements(old.fingerprint, **options)]

    assert reused() == [new.id, old.id]
    assert reused(official=True) == [old.id]


def test_a_points_value_is_the_mean_of_its_latest_run_and_never_the_best(tmp_path):
    run_of(tmp_path, 5000)
    run_of(tmp_path, 900, 1100, day=1)
    store_run(tmp_path, [measurement(tput_per_gpu=9000, valid=False)])
    assert drawn(tmp_path) == [(1000, 2)]
    assert drawn(tmp_path, until="2026-05-28") == [(5000, 1)]
    assert drawn(tmp_path, until="2026-05-27") == drawn(tmp_path, model="another") == []


def test_a_curve_follows_a_run_that_only_reused(tmp_path):
    """As when a tag moves and comes back, or `--repeats` gathers earlier runs."""
    first, second = run_of(tmp_path, 700), run_of(tmp_path, 1300, day=1)
    back = store_run(tmp_path, [], reused=first, started=MAY_28 + 2 * DAY)
    assert drawn(tmp_path) == [(700, 1)]
    assert drawn(tmp_path, until="2026-05-29") == [(1300, 1)]
    retract(open_store(tmp_path), back.id, "the wrong tag")
    assert drawn(tmp_path) == [(1300, 1)]
    store_run(tmp_path, [], reused=first + second, started=MAY_28 + 3 * DAY)
    assert drawn(tmp_path) == [(1000, 2)]
    store = open_store(tmp_path)
    assert repeats_of(store, store.measurement(second[0].id)) == {first[0].id, second[0].id}


def test_only_an_official_run_brings_an_older_official_result_back(tmp_path):
    first = run_of(tmp_path, 700, official=True)
    run_of(tmp_path, 1300, day=1, official=True)
    for official, figure in ((False, 1300), (True, 700)):
        store_run(tmp_path, [], reused=first, official=official)
        assert drawn(tmp_path) == [(figure, 1)]


def test_an_imported_sweep_that_ran_past_midnight_is_one_curve(tmp_path):
    times = {1: "2026-05-27T09:00:00Z", 2: "2026-05-27T23:50:00Z", 4: "2026-05-28T00:10:00Z"}
    row = {"hw": "h200", "model": "m", "isl": 8, "osl": 8, "tp": 1}
    imported(tmp_path, [row | {"conc": n, "tput_per_gpu": n, "date": t} for n, t in times.items()])
    assert drawn(tmp_path) == [(2, 1), (4, 1)]


def test_repeats_that_a_run_topped_up_count_together(tmp_path):
    first = run_of(tmp_path, 700)
    run_of(tmp_path, 1000, 1300, day=1, reused=first)
    assert drawn(tmp_path) == [(1000, 3)]


def test_official_values_come_before_later_unofficial_ones(tmp_path):
    official = run_of(tmp_path, 1000, official=True)
    run_of(tmp_path, 2000, day=1, reused=official)
    assert drawn(tmp_path) == [(1000, 1)]
    retract(open_store(tmp_path), official[0].id, "throttled")
    assert drawn(tmp_path) == [(2000, 1)]


def test_a_curve_holds_the_catalogs_points_so_a_revert_brings_the_old_ones_back(tmp_path):
    old, new = point(image="v1"), point(image="v2")
    run_of(tmp_path, 2000, of=old, official=True)
    run_of(tmp_path, 1000, of=new, day=1, official=True)
    assert drawn(tmp_path, new) == [(1000, 1)]
    assert drawn(tmp_path, old) == [(2000, 1)]
    [on_curve] = curves.curves(open_store(tmp_path), {old.fingerprint: "renamed"})
    assert on_curve.config == "renamed"


def test_imported_rows_are_drawn_from_each_series_last_day(tmp_path):
    def row(hw, date, conc, figure):
        about = {"hw": hw, "model": "m", "isl": 8, "osl": 8, "tp": 1}
        return about | {"date": date, "conc": conc, "tput_per_gpu": figure}

    imported(
        tmp_path,
        [
            row("h100", "2026-01-01", 4, 50),
            row("b200", "2026-01-01", 8, 900),
            row("b200", "2026-02-01", 4, 100),
            row("b200", "2026-02-01", 4, 100) | {"image": "the same result, with more fields"},
        ],
    )
    assert sorted(drawn(tmp_path)) == [(50, 1), (100, 1)]
    assert sorted(drawn(tmp_path, until="2026-01-31")) == [(50, 1), (900, 1)]
    store = open_store(tmp_path)
    assert curves.charts(store) == [curves.Chart("m", "8/8", 4, "2026-02-01")]
    assert curves.series_counts(store, "m", "8/8")["b200/unknown/unknown/none"] == 3
    assert curves.dates(store, "m", "8/8") == ["2026-01-01", "2026-02-01"]


def test_an_imported_export_is_drawn_but_never_answers_a_fingerprint(tmp_path):
    [made, _] = run_of(tmp_path / "theirs", 900, 1100, official=True)
    imported(tmp_path, open_store(tmp_path / "theirs").rows())
    store = open_store(tmp_path)
    assert (store.measured([made.fingerprint]), store.valid_measurements(made.fingerprint)) == (
        set(),
        [],
    )
    assert Estimator(store).closest(made.point) is None
    assert drawn(tmp_path) == [(1000, 2)]


def test_gpu_hours_come_from_the_same_point_or_the_most_alike_with_one_boot_a_launch(tmp_path):
    past = [measurement(point(c), seconds=s, boot_seconds=300) for c, s in ((4, 60), (64, 540))]
    store_run(tmp_path, past)
    store = open_store(tmp_path)
    wanted = [point(4), point(4), point(128), point(4, model_prefix="other")]
    estimator = Estimator(store)
    assert [each and each.seconds for each in map(estimator.closest, wanted)] == [60, 60, 540, None]
    assert estimator.estimate(wanted) == (pytest.approx(8 * (60 + 540 + 300) / 3600), 2, 1)
