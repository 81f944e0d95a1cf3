"""The pages in Chromium, from a server and from a report."""

import pytest
from playwright.sync_api import expect

from dashboard.driver import PHONE, ask
from dashboard.story import B200, CONCURRENCIES, throughput
from tokendyno.store.curves import charts
from tokendyno.store.store import open_store

SERIES = "b200/vllm/fp8/none"
RATES = [throughput(conc) for conc in CONCURRENCIES]
FIXED = {"model": "tiny", "workload": "1024/1024"}


@pytest.fixture(scope="module", params=["url", "report"])
def home(request, story):
    return getattr(story, request.param)


def test_the_first_view_has_frontiers_error_bars_latencies_and_the_table(tab, home):
    page = tab.open(home, **FIXED)
    markers, line = tab.traces("markers")[SERIES], tab.traces("lines")[SERIES]
    assert markers["y"] == pytest.approx(RATES)
    assert [line["y"][-1], line["y"][0]] == pytest.approx([RATES[0], RATES[-1]])
    assert markers["error_y"]["array"] == pytest.approx([0.025 * r for r in RATES], rel=0.02)
    assert page.locator(".xtitle").all_text_contents() == [
        "Interactivity (tokens/s/user)",
        "Median TTFT (s)",
        "Median end-to-end latency (s)",
    ]
    first = tab.rows("Points")[0]
    assert first["Input + output tokens/s/GPU"] == "571.4"
    assert (first["Measured J/token"], first["Peak KV cache"]) == ("0.750", "42.0%")


def test_a_click_on_a_point_shows_how_it_was_made(tab, home):
    page = tab.open(home, **FIXED)
    assert "concurrency 4" in tab.point_at(page.locator(".plot.large .point").first)
    page.mouse.down()
    page.mouse.up()
    shown = tab.panel()
    for part in [
        "vllm serve acme/tiny",
        "KERNELS=plain",
        "vllm/vllm-openai:v2",
        "loading weights",
        "tokendyno load --base-url",
        "Charts show the mean",
        "640.0 W",
        "Pre-emptions\n3",
    ]:
        assert part in shown
    expect(page.locator("dialog .barlayer .trace")).to_have_count(3)
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    assert "point" not in tab.state()


def test_an_unofficial_run_lies_over_the_official_curves_with_its_verdicts(tab, home, story):
    tab.open(home, unofficialRun=story.trial[:10])
    drawn = tab.traces("markers")
    assert drawn[SERIES]["y"] == pytest.approx(RATES)
    assert drawn[f"run/{SERIES}"]["y"] == pytest.approx([1.15 * rate for rate in RATES[:-1]])
    assert tab.rows("Verdicts")[0]["Input + output throughput"].startswith("better +15.0%")
    assert [row["Conc"] for row in tab.rows("Newly failing")] == ["64"]


def test_an_unknown_run_is_named_and_the_curves_still_show(tab, home):
    tab.open(home, **FIXED, unofficialRun="nothing")
    assert '"nothing"' in tab.page.inner_text(".notice")
    assert SERIES in tab.traces("markers")


def test_a_date_between_sweeps_shows_the_curves_of_that_day(tab, home):
    tab.open(home, **FIXED, date="2026-03-12")
    assert list(tab.traces("markers")) == [SERIES]
    tab.open(home, **FIXED, date="2020-01-01")
    assert "No points match" in tab.text()


def test_the_history_marks_steps_and_changelog_entries(tab, home):
    page = tab.open(home, **FIXED, view="history", series=SERIES)
    assert page.locator(".annotation-text").all_text_contents() == ["+25.0%"]
    assert "Update the image to v2" in tab.point_at(page.locator(".xy2 .point"))
    link = tab.card("What changed").get_by_role("link")
    assert link.get_attribute("href") == "https://github.com/acme/bench/pull/7"


def test_runs_show_their_failures_and_reasons(tab, home, story):
    page = tab.open(home, view="runs")
    newest = tab.rows("Runs")[0]
    assert (newest["Run"], newest["Failed"]) == (story.trial, "1")
    assert newest["First failure"] == f"{B200}: 9 of 40 failed."
    page.get_by_text(story.trial).click()
    assert tab.rows("Points")[0]["Reason"] == "9 of 40 failed."
    tab.card("Points").get_by_text("9 of 40 failed.").click()
    assert "Why it is invalid\n\n9 of 40 failed." in tab.panel()


def test_eval_scores_are_judged_against_the_pass_mark(tab, home):
    tab.open(home, view="accuracy")
    judged = [(row["Score"], row["Result"]) for row in tab.rows("All scores")]
    assert judged[:2] == [("85.0%", "under the mark"), ("95.0%", "passed")]


def test_agentic_points_have_a_chart_of_their_own_and_their_trace_figures(tab, home, story):
    names = (chart.workload for chart in charts(open_store(story.root)))
    tab.open(home, workload=next(name for name in names if name.startswith("agentic-coding trace")))
    assert [row["Ideal prefix hits"] for row in tab.rows("Points")] == ["87.5%"] * 2
    tab.card("Points").locator("tbody tr").first.press("Enter")
    expect(tab.page.locator("dialog section", has_text="by turn")).to_contain_text("321.0 ms")


def test_each_y_axis_follows_its_formula(tab, story):
    rate, price, kw = RATES[0], 1.73, 1.71
    for name, value in {
        "input-throughput": rate / 2,
        "output-throughput": rate / 2,
        "cost": price * 1e6 / (3600 * rate),
        "input-cost": price * 1e6 / (3600 * rate / 2),
        "output-cost": price * 1e6 / (3600 * rate / 2),
        "megawatt": 1000 * rate / kw,
        "joules": 1000 * kw / rate,
        "measured-joules": 0.75,
    }.items():
        tab.open(story.url, **FIXED, y=name)
        assert tab.traces("markers")[SERIES]["y"][0] == pytest.approx(value), name


def test_the_address_holds_the_state_through_a_reload_and_the_back_button(tab, story):
    page = tab.open(story.url, **FIXED)
    page.select_option("#x", "e2el")
    tab.settled().click("#hw summary")
    page.get_by_label("MI355X", exact=True).check()
    tab.settled().click("#theme")
    page.reload()
    assert list(tab.traces("markers")) == ["mi355x/vllm/fp8/none"]
    assert (page.input_value("#x"), page.get_attribute("html", "data-theme")) == ("e2el", "dark")
    page.go_back()
    page.go_back()
    expect(page.locator(".legend button")).to_have_count(2)
    page.locator(".legend button").last.click()
    assert (list(tab.traces("markers")), tab.state()["hide"]) == (
        [SERIES],
        ["mi355x/vllm/fp8/none"],
    )


def test_the_csv_has_every_point_at_full_precision(tab, story):
    tab.open(story.url, **FIXED, hw="b200")
    rows = tab.download("Points")
    assert [float(row["tput_per_gpu"]) for row in rows] == pytest.approx(RATES, rel=1e-12)
    assert {(row["config"], row["workload"]) for row in rows} == {(B200, "1024/1024")}


def test_the_page_follows_the_systems_dark_mode(tab, story):
    page = tab.open(story.url, view="runs")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 22)")


def test_the_openapi_page_needs_no_other_host(tab, story):
    tab.visit(f"{story.url}docs")
    expect(tab.page.locator('[data-path="/api/measurements"]')).to_be_visible()


def test_every_view_of_the_published_results_fits_a_phone(tab, published):
    tab.page.set_viewport_size(PHONE)
    for view in ("performance", "calculator", "history", "accuracy"):
        page = tab.open(published, view=view, model="dsr1", workload="8192/1024")
        assert page.locator("main .card").count() > 1
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], view


def test_filters_narrow_the_published_results(tab, published):
    chosen = {"hw": ["b200", "mi355x"], "precision": "fp4", "framework": "sglang"}
    tab.open(published, model="dsr1", workload="8192/1024", **chosen)
    assert set(tab.traces("markers")) == {
        f"{hw}/sglang/fp4/{method}" for hw in chosen["hw"] for method in ("none", "mtp")
    }
    tab.card("Points").locator("tbody tr").first.click()
    assert "An imported row has no command" in tab.panel()


def test_a_faster_series_is_priced_at_its_slowest_point_and_a_slower_one_not_at_all(tab, story):
    tab.open(story.url, **FIXED, view="calculator", target=80)
    measured = [row["Measured at tokens/s/user"] for row in tab.rows("At 80 tokens/s/user")]
    assert [text for text in measured if "faster" in text] == ["90.9 faster"]
    tab.page.fill("#target", "300")
    assert "No series reaches this target" in tab.text()
    assert [row["Reaches tokens/s/user"] for row in tab.rows("Never as")] == ["285.7", "200.0"]


@pytest.mark.parametrize(("target", "tokens"), [(25, "total"), (50, "output"), (97.5, "input")])
def test_the_pages_calculator_agrees_with_the_apis(tab, published, target, tokens):
    chart = {"model": "dsr1", "workload": "1024/1024", "tokens": tokens, "basis": "rent"}
    page = tab.open(published, view="calculator", **chart)
    page.get_by_label("Interactivity (tokens/s/user)").fill(str(target))
    page.get_by_label("B200", exact=True).last.fill("1.95")
    assert tab.state()["price.b200"] == ["1.95"]
    shown = tab.download(f"At {target} tokens/s/user")
    answer = ask(published, "calculator", **chart, interactivity=target, price="b200=1.95")
    reached = [each for each in answer if each["tput_per_gpu"]]
    assert len(reached) > 10
    assert [row["series"] for row in shown] == [each["series"]["key"] for each in reached]
    for name in ("tput_per_gpu", "usd_per_mtok", "tput_per_mw", "provisioned_joules_per_token"):
        assert [float(row[name]) for row in shown] == pytest.approx([e[name] for e in reached])
    spans = [each["measured_at"] for each in reached]
    assert all(target <= each["interactivity"] <= each["measured_at"][-1] for each in reached)
    rows = tab.rows(f"At {target} tokens/s/user")
    marked = ["far apart" in row["Measured at tokens/s/user"] for row in rows]
    assert marked == [span[-1] > 3 * span[0] for span in spans]
    assert set(marked) == {True, False}
