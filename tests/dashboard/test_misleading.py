"""What could mislead a reader, met in Chromium on real results and on a small store."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from dashboard.driver import PHONE, ask, serving
from support.harness import ROOT, shared, tokendyno, tokendyno_json
from support.results import measurement, point, store_run
from tokendyno.model.records import TrialRecord, Tuning

CHART = {"model": "dsr1", "workload": "8192/1024"}
GB200 = "gb200/dynamo-trt/fp4/mtp"
DAY = 86_400


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    root = tmp_path_factory.mktemp("real") / "catalog"
    shutil.copytree(shared("data/catalog-2026-08"), root, copy_function=shutil.copyfile)
    root.chmod(0o755)
    tokendyno("import", shared("data/results/api"), cwd=root)
    with serving(root) as url:
        yield SimpleNamespace(root=root, url=url)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The first release's store, with a crashed run, a tuning and some scores on top."""
    root = shutil.copytree(ROOT / "tests/fixtures/store-0.1", tmp_path_factory.mktemp("s") / "s")
    other = {"model_prefix": "other"}
    failing = measurement(point(4, eval=True, **other), at=1e9, score=0.5)
    store_run(root, [failing, measurement(point(8, eval=True, **other), at=1e9 + DAY)])
    crashed = store_run(root, [measurement(point(**other), at=1e9, valid=False)])
    withdrawn = measurement(point(16), at=1e9)
    trials = (
        TrialRecord(settings={}, status="measured", change=0),
        TrialRecord(settings={"batch": "64"}, status="stopped", change=-0.25),
    )
    tuning = Tuning(config="tiny", trials=trials, effects={"batch": 0.2})
    tuned = store_run(root, [withdrawn], tuning=tuning)
    tokendyno("retract", withdrawn.id, "--reason", "A busy node.", cwd=root)
    with serving(root) as url:
        yield SimpleNamespace(url=url, crashed=crashed.id, tuned=tuned.id)


def test_every_line_of_the_cost_chart_reads_as_the_calculator_does(tab, real):
    page = tab.open(real.url, **CHART, y="cost", all=1)
    assert page.locator(".plot.large").evaluate("plot => plot.layout.yaxis.type") == "log"
    lines = tab.traces("lines")
    for target in (20, 50, 120, 273):
        for each in ask(real.url, "calculator", **CHART, interactivity=target):
            if each["interactivity"] == target:
                line = lines[each["series"]["key"]]
                read = np.interp(target, line["x"], line["y"])
                assert read == pytest.approx(each["usd_per_mtok"], rel=0.005)


def test_the_chart_leads_with_each_hardwares_best_and_colours_stay_put(tab, real):
    page = tab.open(real.url, **CHART)
    leading = tab.traces("lines")
    page.get_by_role("button", name="All series").click()
    everything = tab.traces("lines")
    assert len(leading) < len(everything) / 3
    assert {key.split("/")[0] for key in leading} == {key.split("/")[0] for key in everything}
    tab.open(real.url, **CHART, hw="gb200")
    assert tab.traces("lines")[GB200]["line"]["color"] == everything[GB200]["line"]["color"]


def test_a_line_is_read_by_pointing_and_zoom_and_order_survive_a_reload(tab, real):
    page = tab.open(real.url, **CHART, hw="gb200", framework="dynamo-trt", precision="fp4")
    line, plot = tab.traces("lines")[GB200], page.locator(".plot.large")
    plot.scroll_into_view_if_needed()
    pixel = """(plot, at) => ["xaxis", "yaxis"].map((name, n) =>
        plot._fullLayout[name].d2p(at[n]) + plot._fullLayout[name]._offset)"""
    x, y = plot.evaluate(pixel, [273, np.interp(273, line["x"], line["y"])])
    x, y = x + plot.bounding_box()["x"], y + plot.bounding_box()["y"]
    page.mouse.move(x, y)
    assert "Estimated between" in page.inner_text(".tooltip")
    page.mouse.down()
    page.mouse.move(x - 300, y - 200, steps=4)
    page.mouse.up()
    page.wait_for_url("**zoom=*")
    zoomed = plot.evaluate("plot => plot.layout.xaxis.range")
    tab.card("Points").get_by_role("button", name="Tokens/s/user").click()
    order = tab.rows("Points")
    page.reload()
    assert tab.rows("Points") == order
    assert plot.evaluate("plot => plot.layout.xaxis.range") == pytest.approx(zoomed, rel=1e-3)


def test_the_calculator_ranks_as_cost_does_and_fits_a_laptop(tab, real):
    tab.open(real.url, **CHART, view="calculator", target=50)
    ranked = tokendyno_json("cost", "--interactivity", 50, "--workload", "8k1k", cwd=real.root)
    rows = tab.download("At 50")
    assert [row["series"] for row in rows] == [
        r["series"]["key"] for r in ranked if r["tput_per_gpu"]
    ]
    assert (rows[0]["model"], rows[0]["workload"], "config" in rows[0]) == (*CHART.values(), True)
    assert any(row["image"] for row in rows)
    assert tab.card("At 50").locator(".scroll").evaluate("n => n.scrollWidth <= n.clientWidth")


@pytest.mark.parametrize("typed", ["-5", "0", ""])
def test_a_price_or_target_that_is_none_is_told_by_its_box(tab, real, typed):
    page = tab.open(real.url, **CHART, view="calculator", hw="b200")
    page.fill("#price\\.b200", typed)
    assert "Give a price above 0" in tab.card("Prices").inner_text()
    assert "$ per million tokens" not in tab.rows("At 50")[0]
    page.fill("#target", typed)
    assert "Give a target above 0" in tab.card("Target").first.inner_text()
    assert "No series reaches" not in tab.text()


def test_an_edited_price_goes_into_a_new_tab_and_is_named(tab, real):
    page = tab.open(real.url, **CHART, view="calculator", hw="b200", y="cost")
    page.fill("#price\\.b200", "9.5")
    tab.visit(page.get_by_role("link", name="Performance").evaluate("link => link.href"))
    assert "B200 is edited to $9.5 an hour" in tab.card("dsr1").inner_text()


def test_a_history_tells_how_many_points_moved_and_what_was_never_recorded(tab, real):
    chart = {"model": "dsr1", "workload": "1024/1024", "series": "h200/sglang/fp8/none"}
    tab.open(real.url, view="history", **chart)
    told = tab.card("What changed").inner_text()
    assert told.count("for the whole series, as the median of 3 points") == 2
    assert ("Image not recorded before" in told, "\nimage\n" in told) == (True, False)
    assert {row["series"] for row in tab.download("H200")} == {chart["series"]}


def test_an_imported_point_names_its_config_and_how_to_measure_it(tab, real):
    rows = ask(real.url, "measurements", kind="load")
    row = next(
        r
        for r in rows
        if not r["image"] and (r["hw"], r["isl"], r["framework"]) == ("h200", 8192, "sglang")
    )
    tab.open(real.url, view="runs", point=row["id"])
    assert "No image recorded" in tab.panel()
    assert "tokendyno run dsr1-fp8-h200-sglang " in tab.panel()


def test_on_a_phone_a_tables_first_column_stays_in_view(tab, real):
    tab.page.set_viewport_size(PHONE)
    tab.open(real.url, **CHART, hw="h100")
    tab.card("Points").locator(".scroll").evaluate("table => table.scrollTo(500, 0)")
    assert 0 < tab.card("Points").locator("td").first.bounding_box()["x"] < 40


def test_the_first_page_is_a_chart_that_has_a_curve(tab, small):
    assert tab.open(small.url).input_value("#workload") == "32/8"
    assert list(tab.traces("markers")) == ["cpu/fake/fp8/none"]
    tab.open(small.url, model="pair")
    assert "No config has this model and workload today" in tab.text()


@pytest.mark.parametrize(
    ("state", "told", "charts"),
    [
        ({"model": "tinny"}, 'No results for the model "tinny"', False),
        ({"model": "tiny", "workload": "1/1", "view": "history"}, '"1/1" of tiny', False),
        ({"date": "2026-02-30"}, '"2026-02-30" is no date', False),
        ({"view": "accuracy", "task": "mmlu"}, 'No eval scores for "mmlu"', False),
        ({"y": "price"}, "y=price is none of", True),
        ({"view": "history", "series": "a/b/c/d"}, "has no series a/b/c/d", True),
    ],
)
def test_what_the_address_cannot_have_is_named(tab, small, state, told, charts):
    page = tab.open(small.url, **state)
    assert (told in tab.text(), page.locator(".plot").count() > 0) == (True, charts)
    assert page.locator("select").count() > 1


def test_choices_of_one_chart_do_not_follow_an_overlay_to_another(tab, small):
    left = {"model": "tiny", "series": "cpu/fake/fp8/none", "hw": "h100"}
    page = tab.open(small.url, **left, view="runs", run="c0000000000000c3")
    page.get_by_role("link", name="Lay over").click()
    assert any(key.startswith("run/") for key in tab.traces("markers"))
    page.get_by_role("link", name="History", exact=True).click()
    assert tab.card("What changed").count() == 1


def test_a_failing_score_stays_until_its_own_point_passes_and_shows_under_any_model(tab, small):
    page = tab.open(small.url, view="accuracy", model="other")
    assert page.locator(".plot").evaluate("plot => plot.data[1].x") == [0.5]
    tab.open(small.url, view="accuracy", model="tiny")
    assert ("other", "50.0%") in [(row["Model"], row["Score"]) for row in tab.rows("Under the")]


def test_an_overlay_whose_points_all_failed_says_so(tab, small):
    tab.open(small.url, unofficialRun=small.crashed)
    assert "Every point that this run tried failed" in tab.text()
    assert ("has an official one" in tab.text(), "failed-requests" in tab.text()) == (False, False)


def test_a_run_shows_what_was_retracted_and_its_trials(tab, small):
    tab.open(small.url, view="runs", run=small.tuned)
    assert [(row["Outcome"], row["Reason"]) for row in tab.rows("Points")] == [
        ("retracted", "A busy node.")
    ]
    assert [row["Throughput per GPU"] for row in tab.rows("Trials")] == ["+0.0%", "−25.0%"]
    assert tab.rows("Which settings mattered")[0]["Setting"] == "batch"
    tab.open(small.url, view="runs")
    assert {row["Run"]: row["Since retracted"] for row in tab.rows("Runs")}[small.tuned] == "1"
