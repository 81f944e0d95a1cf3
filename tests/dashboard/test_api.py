"""`tokendyno serve` and its JSON API."""

import csv
import json
import shutil
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import jsonschema
import psutil
import pytest
from msgspec.structs import replace

from dashboard.driver import ask, fetch, serving
from dashboard.story import B200, CONCURRENCIES, day, throughput
from support.harness import TOKENDYNO, edit, git, shared, tokendyno, tokendyno_json, write
from support.results import measurement, point, store_run
from tokendyno.dashboard.history import history
from tokendyno.dashboard.overlay import overlay
from tokendyno.dashboard.workspace import Watcher, commit_times
from tokendyno.model.records import Answer
from tokendyno.model.value import timestamp_of

CHART = {"model": "tiny", "workload": "1024/1024"}
SERIES = "b200/vllm/fp8/none"


def rates(answer, overlaid=False):
    """Each series' throughput by concurrency."""
    return {
        curve["series"]["hw"]: {p["conc"]: p["values"]["tput_per_gpu"] for p in curve["points"]}
        for curve in answer["curves"]
        if curve["overlaid"] == overlaid
    }


def swept(speed, concurrencies=CONCURRENCIES):
    return pytest.approx({conc: throughput(conc, speed) for conc in concurrencies})


def test_measurements_are_the_rows_that_export_prints(story):
    for flags, query in [
        ((), {}),
        (("--run", story.trial, "--valid"), {"run": story.trial, "valid": "true"}),
        (("--kind", "eval", "--official"), {"kind": "eval", "official": "true"}),
    ]:
        exported = json.loads(tokendyno("export", *flags, cwd=story.root).stdout)
        assert ask(story.url, "measurements", **query) == exported != []


def test_runs_are_those_that_the_command_prints_but_newest_first(story):
    assert ask(story.url, "runs")[::-1] == tokendyno_json("runs", cwd=story.root)


def test_a_curve_holds_the_mean_of_each_current_points_latest_repeats(story):
    answer = ask(story.url, "curves", **CHART)
    assert rates(answer) == {"b200": swept(1.0), "mi355x": swept(0.7)}
    point = answer["curves"][0]["points"][0]
    # Three repeats, 1% apart, and Student's t for two degrees of freedom.
    assert point["relative_errors"]["tput_per_gpu"] == pytest.approx(
        4.303 * 0.01 / 3**0.5, rel=0.01
    )
    assert (point["repeats"], point["official"]) == (3, True)


def test_a_date_leaves_out_what_was_measured_later(story):
    assert rates(ask(story.url, "curves", **CHART, date="2026-03-12")) == {"b200": swept(1.0)}


def test_an_overlay_carries_the_verdicts_of_compare(story):
    compared = tokendyno_json("compare", "official", story.trial, cwd=story.root, status=None)
    assert ask(story.url, "overlay", run=story.trial[:8])["comparison"] == compared
    assert compared["points"][0]["verdict"] == "better"


def test_a_history_has_the_step_and_the_entry_that_explains_it(story):
    past = ask(story.url, "history", **CHART, series=SERIES)
    (step,) = [step for step in past["steps"] if step["metric"] == "tput_per_gpu"]
    assert (step["timestamp"], step["change"]) == (timestamp_of(day(11)), pytest.approx(0.25))
    assert [(c["timestamp"], c["description"]) for c in past["changelog"]] == [
        (timestamp_of(day(10)), ["Update the image to v2"])
    ]
    # The pull request's faster run is shown, but is no part of the trend.
    assert [point["trend"] for point in past["lines"][0]["points"]] == [True] * 5 + [False]
    assert ask(story.url, "history", **CHART, series="mi355x/vllm/fp8/none")["changelog"] == []


def test_a_history_has_a_line_for_each_request_rate_and_kind_of_offloading(tmp_path):
    closed = point()
    paced = replace(closed, workload=replace(closed.workload, request_rate=2.0))
    store_run(tmp_path, list(map(measurement, (closed, paced, point(kv_offloading="dram")))))
    lines = history(Watcher(tmp_path).workspace(), **CHART).lines
    assert [(line.topology, line.request_rate, len(line.points)) for line in lines] == [
        ("TP8", None, 1),
        ("TP8", 2, 1),
        ("TP8 KV:dram", None, 1),
    ]


def test_a_shallow_clone_gives_an_entry_no_date_rather_than_a_wrong_one(story, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", "--branch=fused", story.root.as_uri(), ".")
    assert commit_times(tmp_path) == {}
    assert set(commit_times(story.root).values()) == {day(10)}


def test_a_measurement_has_histograms_of_its_completed_requests(story):
    id_ = ask(story.url, "curves", **CHART)["curves"][0]["points"][0]["id"]
    recorded = ask(story.url, "measurement", id=id_)["recorded"]
    counted = {each["metric"]: sum(each["counts"]) for each in recorded["histograms"]}
    assert counted == {"ttft": 80, "tpot": 80, "e2el": 80}
    assert 0.05 < recorded["histograms"][0]["edges"][0] < 0.165  # The median, in seconds.
    assert len(recorded["repeats"]) == 3


def test_every_answer_fits_the_type_that_openapi_declares(story):
    spec = json.loads(fetch(f"{story.url}openapi.json")[1])
    known = CHART | {"id": story.trial, "run": story.trial, "interactivity": 150}
    a_row = ask(story.url, "measurements")[0]["id"]
    for path, methods in spec["paths"].items():
        assert list(methods) == ["get"]
        names = [p["name"] for p in methods["get"].get("parameters", []) if p["required"]]
        query = {"id": a_row} if path.endswith("/measurement") else {n: known[n] for n in names}
        schema = methods["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        assert schema
        answer = ask(story.url, path.removeprefix("/api/"), **query)
        jsonschema.validate(answer, schema | {"components": spec["components"]})


def test_bad_questions_are_refused_with_a_reason(story):
    assert "tokendyno runs" in ask(story.url, "run", 404, id="nothing")["detail"]
    assert "nothing" in ask(story.url, "measurement", 404, id="nothing")["detail"]
    assert "other" in ask(story.url, "history", 404, model="other", workload="1/1")["detail"]
    for name, bad in [("date", "March"), ("price", "b200"), ("interactivity", "-1")]:
        refusal = ask(story.url, "calculator", 422, **CHART | {"interactivity": 50, name: bad})
        assert name in refusal["detail"][0]["loc"]


def test_the_server_only_reads_and_only_under_its_own_name(story):
    for method in ("POST", "PUT", "DELETE"):
        assert fetch(f"{story.url}api/measurements", method=method)[0] == 405
    assert fetch(f"{story.url}api/runs", headers={"Host": "example.com"})[0] == 403
    assert fetch(f"{story.url}api/runs", headers={"Host": "localhost:9"})[0] == 200


def test_serve_listens_on_loopback_makes_no_file_and_stops_quietly_on_ctrl_c(tmp_path):
    command = [*TOKENDYNO, "serve", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            assert ask(url, "measurements") == []
            sockets = psutil.Process(server.pid).net_connections()
            listening = {each.laddr for each in sockets if each.status == "LISTEN"}
            assert listening == {("127.0.0.1", urlsplit(url).port)}
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(), server.stderr.read(), list(tmp_path.iterdir())) == (0, "", [])


def test_a_port_in_use_is_bad_input(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refusal = tokendyno("serve", "--port", port, cwd=tmp_path, status=2).stderr
    assert f"Port {port} is in use" in refusal


def test_a_running_server_follows_the_files_and_the_store(story, tmp_path):
    root = shutil.copytree(story.root, tmp_path / "copy")
    catalog = root / "configs/tiny-master.yaml"
    with serving(root) as url:
        # On the branch, the catalog has dropped the official points that the verdicts stand on.
        git(root, "switch", "-q", "fused")
        laid = ask(url, "overlay/curves", **CHART, run=story.trial)
        assert rates(laid)["b200"] == swept(1.0)
        assert rates(laid, overlaid=True) == {"b200": swept(1.15, CONCURRENCIES[:-1])}

        git(root, "switch", "-q", "main")
        edit(catalog, "openai:v2", "openai:v1")
        assert rates(ask(url, "curves", **CHART))["b200"] == swept(0.8)

        edit(catalog, "runner: b200", "runer: b200")
        assert list(rates(ask(url, "curves", **CHART))) == ["mi355x"]
        problems = "\n".join(ask(url, "overview")["problems"])
        assert f"configs/tiny-master.yaml:5: {B200}" in problems

        new = store_run(root, [measurement()])
        assert ask(url, "runs")[0]["run"] == new.id

        write(root, {".tokendyno/results/retractions/2031-01-01/a/entry.json": '{"format": 2}'})
        assert "newer tokendyno" in ask(url, "runs", 500)["detail"]


def test_the_calculator_gives_the_published_costs_and_nothing_outside_a_frontier(tmp_path):
    with shared("data/expected/kimi-k2.5-cost.csv").open() as file:
        published = list(csv.DictReader(file))
    same = {"infmax_model_prefix": "kimik2.5", "model": "moonshotai/Kimi-K2.5", "framework": "vllm"}
    rows = [
        same
        | {name: row[name] for name in ("date", "precision", "tp", "isl", "osl", "conc")}
        | {
            "hw": row["hardware"],
            "tput_per_gpu": row["tput_per_gpu"],
            "median_intvty": row["intvty"],
        }
        for row in published
    ]
    dominated = rows[0] | {"conc": 5, "tput_per_gpu": 100, "median_intvty": 80}
    write(
        tmp_path,
        {"agg.json": json.dumps([*rows, dominated]), "tokendyno.yaml": "prices: {h200: 1.41}"},
    )
    tokendyno("import", "agg.json", cwd=tmp_path)
    with serving(tmp_path) as url:

        def costs(target):
            query = {"model": "kimik2.5", "workload": "8192/1024", "price": "b200=1.95"}
            found = ask(url, "calculator", **query, interactivity=target)
            return {(e["series"]["hw"], e["series"]["precision"]): e["usd_per_mtok"] for e in found}

        for row in published:
            cost = costs(row["intvty"])[row["hardware"], row["precision"]]
            assert cost == pytest.approx(float(row["usd_per_mtok"]), abs=0.001)
        assert 0.664 < costs(80)["h200", "int4"] < 1.019
        assert [key for key, cost in costs(110).items() if cost] == [("b200", "fp4")]
        assert list(costs(50)) == [("b200", "fp4"), ("b200", "int4"), ("h200", "int4")]


def test_an_overlay_opens_a_points_valid_measurement_and_not_the_try_before_it(tmp_path):
    spoiled, valid = measurement(valid=False, at=100), measurement(at=200)
    answer = Answer(
        config=valid.config,
        fingerprint=valid.fingerprint,
        status="measured",
        measurements=(valid.id,),
    )
    run = store_run(tmp_path, [spoiled, valid], points=(answer,))
    found = overlay(Watcher(tmp_path).workspace(), run.id)
    assert found.measurements == {valid.fingerprint: valid.id}
