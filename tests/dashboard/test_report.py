"""What is special to `tokendyno report`, and what odd workspaces do to the pages."""

import json
import random
import shutil

import pytest
from playwright.sync_api import expect

from dashboard.story import CONFIG, FIXED
from support.harness import commit, tokendyno, write
from support.results import measurement, point, store_run
from tokendyno.analysis.frontier import frontier, interpolate
from tokendyno.base.tree import DiskTree
from tokendyno.dashboard.report import write_report
from tokendyno.store.entries import SERVER_LOG
from tokendyno.workspace import plan

MARKUP = "</script><!--<img src=x><b>é</b> &amp; %{x}"
ROW = {"model": "acme/tiny", "hw": "b200", "framework": "vllm", "precision": "fp8", "tp": 1}
ROW |= {"isl": 128, "osl": 128, "conc": 4, "tput_per_gpu": 500, "median_intvty": 60}


def report_of(root):
    done = tokendyno("report", cwd=root)
    assert str(root / "report.html") in done.stdout
    return (root / "report.html").as_uri(), done.stderr


def test_an_empty_report_says_what_to_do(tab, tmp_path):
    home, said = report_of(tmp_path)
    assert "nothing to chart yet" in said
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    for view, advice in {
        "performance": "demo",
        "accuracy": "run --evals-only",
        "runs": "run",
    }.items():
        tab.open(home, view=view)
        assert f"tokendyno {advice}" in tab.text()


def test_a_place_that_cannot_hold_the_report_is_bad_input(tmp_path):
    write(tmp_path, {"file": ""})
    assert "another place" in tokendyno("report", "-o", "file/x", cwd=tmp_path, status=2).stderr
    assert "Name a file" in tokendyno("report", "-o", ".", cwd=tmp_path, status=2).stderr


def test_a_report_holds_the_newest_runs_and_says_where_to_see_the_rest(tab, tmp_path):
    kept, dropped, *_, newest = (
        store_run(tmp_path, [measurement(at=1e9 + hour * 3600)]).id for hour in range(32)
    )
    write_report(tmp_path, tmp_path / "report.html", keep=[kept])
    home = (tmp_path / "report.html").as_uri()
    for run, said in {kept: "Failures first", newest: "Failures first", dropped: "serve"}.items():
        tab.open(home, view="runs", run=run)
        assert said in tab.text()


def test_a_report_is_written_though_a_runs_measurements_are_damaged_or_gone(tmp_path):
    damaged, gone, sound = (measurement(point(conc)) for conc in (1, 2, 4))
    store_run(tmp_path, [damaged, gone, sound])
    next(tmp_path.rglob(f"{damaged.id}/{SERVER_LOG}")).unlink()
    shutil.rmtree(next(tmp_path.rglob(gone.id)))
    assert f"{SERVER_LOG} is missing" in report_of(tmp_path)[1]
    assert f'"measurement\\n{sound.id}"' in (tmp_path / "report.html").read_text()


def test_a_broken_catalog_is_explained_and_imports_still_show(tab, tmp_path):
    rows = json.dumps([ROW | {"hw": "tpu"}])
    write(tmp_path, {"configs/a-master.yaml": "key: [unclosed\n", "agg.json": rows})
    tokendyno("import", "agg.json", cwd=tmp_path)
    home, said = report_of(tmp_path)
    tab.open(home)
    assert "configs/a-master.yaml:" in said
    assert "configs/a-master.yaml:" in tab.page.inner_text(".notice")
    assert tab.traces("markers")["tpu/vllm/fp8/none"]["y"] == [500]
    tab.open(home, y="cost")
    assert "No price is known" in tab.text()


def test_rows_with_a_rate_and_no_interactivity_or_date_are_drawn_and_told_apart(tab, tmp_path):
    old = ROW | {"median_intvty": None}
    rows = [old | {"request_rate": n, "tput_per_gpu": 100 * n, "median_e2el": n} for n in (1, 2)]
    tokendyno("import", "agg.json", cwd=write(tmp_path, {"agg.json": json.dumps(rows)}))
    home, _ = report_of(tmp_path)
    assert tab.open(home).input_value("#x") == "e2el"
    assert tab.traces("markers")["b200/vllm/fp8/none"]["text"] == ["c4 1/s", "c4 2/s"]
    for view, said in {"calculator": "Nothing to estimate", "history": "have no date"}.items():
        tab.open(home, view=view)
        assert said in tab.text()


def test_text_from_configs_logs_and_imports_stays_text(tab, tmp_path):
    config = CONFIG.format(key="odd", image="v1", runner="b200", scenario=FIXED)
    recipe = {"odd": {"extends": "vllm", "configs": ["odd"], "env": {"ODD": MARKUP}}}
    entry = {"config-keys": ["odd"], "description": [MARKUP], "pr-link": "javascript:void 0//1"}
    imported = [ROW | {"model": "=odd", "framework": MARKUP, "run_url": "javascript:void 0"}]
    files = {"recipes/odd.yaml": recipe, "perf-changelog.yaml": [entry], "agg.json": imported}
    write(tmp_path, {name: json.dumps(data) for name, data in files.items()})
    commit(write(tmp_path, {"configs/odd-master.yaml": config}))
    tokendyno("import", "agg.json", cwd=tmp_path)
    own = measurement(plan(DiskTree(tmp_path)).checked()[0])
    scored = measurement(point(eval=True, framework=MARKUP))
    store_run(tmp_path, [own, scored], branch=MARKUP, attachments={SERVER_LOG: MARKUP.encode()})
    home, _ = report_of(tmp_path)

    def shows_it_as_text(**state):
        page = tab.open(home, **state)
        expect(page.locator("dialog" if "point" in state else "main")).to_contain_text(MARKUP)
        assert page.locator("img, b, [href^=javascript]").count() == 0

    shows_it_as_text(view="runs")
    shows_it_as_text(view="history", model="tiny")
    shows_it_as_text(view="runs", point=own.id)
    assert tab.panel().count(MARKUP) == 4  # Command, environment, reproduction and log.
    shows_it_as_text(view="accuracy")
    assert tab.page.text_content(".ytick text") == f"B200 · {MARKUP} · FP8"
    shows_it_as_text(model="=odd")
    assert MARKUP in tab.point_at(tab.page.locator(".plot.large .point"))
    (row,) = tab.download("Points")
    assert (row["model"], row["framework"]) == ("'=odd", MARKUP)


def test_the_pages_frontier_and_cubic_agree_with_pythons(tab, story):
    draw = random.Random(7)
    cases = [
        {
            "knots": [{"x": draw.randint(1, 20), "y": draw.randint(1, 99)} for _ in range(n % 12)],
            "high": [draw.random() < 0.5, draw.random() < 0.5],
            "at": [draw.uniform(0, 21), draw.randint(0, 21)],
        }
        for n in range(300)
    ]
    script = """async (cases) => {
        const { frontier, interpolate } = await import("dashboard/frontier.js");
        return cases.map(({ knots, high, at }) => {
            const front = frontier(knots, ...high);
            return [front.map(({ x, y }) => [x, y]), at.map((x) => interpolate(front, x))];
        });
    }"""
    answers = tab.open(story.url, view="runs").evaluate(script, cases)
    for case, (front, heights) in zip(cases, answers, strict=True):
        x = "median_intvty" if case["high"][0] else "median_ttft"
        y = "tput_per_gpu" if case["high"][1] else "p99_ttft"
        knots = frontier(({x: knot["x"], y: knot["y"]} for knot in case["knots"]), x, y)
        assert list(map(tuple, front)) == knots
        assert heights == pytest.approx([interpolate(knots, x) for x in case["at"]])
