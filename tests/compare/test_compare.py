import json
import re

import pytest
from msgspec.structs import replace

from support.harness import tokendyno, tokendyno_json
from support.planning import planned
from support.results import measurement, point, store_run
from tokendyno.analysis.verdict_text import markdown, notes
from tokendyno.model.records import Answer, Provenance, Resolved
from tokendyno.results.sides import compare_runs
from tokendyno.store.store import open_store

JITTER = (0.999, 1.0, 1.001)


def repeats(of=None, tput=1000, ttft=0.2, **fields):
    return [
        measurement(of, tput_per_gpu=tput * x, median_intvty=50 * x, median_ttft=ttft * x, **fields)
        for x in JITTER
    ]


def compared(root, base, new, **options):
    runs = [store_run(root, side).id for side in (base, new)]
    return compare_runs(open_store(root), *runs, {}, **options)


def verdicts(comparison):
    return {change.metric: change.verdict for change in comparison.points}


def test_each_metric_is_judged_in_its_own_direction(tmp_path):
    base = store_run(tmp_path, repeats(point()))
    new = store_run(tmp_path, repeats(point(image="v2"), tput=1100, ttft=0.3))
    found = tokendyno_json("compare", base.id, new.id, cwd=tmp_path)
    by_metric = {row["metric"]: row for row in found["points"]}
    assert {metric: row["verdict"] for metric, row in by_metric.items()} == {
        "tput_per_gpu": "better",
        "median_intvty": "same",
        "median_ttft": "worse",
        "p99_ttft": "worse",
    }
    tput = by_metric["tput_per_gpu"]
    assert 0.09 < tput["low"] < tput["change"] == pytest.approx(0.1)
    assert 0.1 < tput["high"] < 0.11
    names = ("config", "tp", "ep", "dp_attn", "conc", "isl", "osl")
    assert [tput[name] for name in names] == ["tiny-fp8-b200-vllm", 8, 1, False, 4, 1024, 1024]
    assert found["unpaired"] == []
    done = tokendyno("compare", base.id, new.id, "--fail-on-regression", cwd=tmp_path, status=1)
    assert "+10.0% (" in done.stdout
    assert re.search(r"in\+out tok/s/GPU +tok/s/user +TTFT +p99 TTFT", done.stdout)
    assert done.stdout.endswith("2 worse, 1 better, 1 same, 0 inconclusive.\n")
    tokendyno("compare", base.id, new.id, "--fail-on-regression", "--margin", "60%", cwd=tmp_path)


def test_with_no_repeats_the_floor_sets_the_interval(tmp_path):
    new = measurement(tput_per_gpu=880, median_intvty=50.5, median_ttft=0.23)
    found = compared(tmp_path, [measurement()], [new])
    assert list(verdicts(found).values()) == ["worse", *["inconclusive"] * 3]
    assert {change.noise for change in found.points} == {"floor"}


@pytest.mark.parametrize(
    "machine", [{"of": point(runner="cpu")}, {"resolved": Resolved(shared=True)}]
)
def test_a_machine_unlike_those_of_the_floors_gets_no_verdict_without_repeats(tmp_path, machine):
    new = measurement(tput_per_gpu=880, median_intvty=100, **machine)
    tput, intvty, *_ = compared(tmp_path, [measurement(**machine)], [new]).points
    assert (tput.verdict, intvty.verdict) == ("inconclusive", "inconclusive")
    assert "--repeats 3" in intvty.reason
    tput = compared(tmp_path, repeats(tput=1000, **machine), repeats(tput=880, **machine)).points[0]
    assert (tput.verdict, tput.reason) == ("worse", None)


@pytest.mark.parametrize(
    ("counts", "who"), [((1, 2), "The base side"), ((2, 1), "The new side"), ((1, 1), "Both sides")]
)
def test_the_hint_names_the_side_that_lacks_repeats(tmp_path, counts, who):
    hint, _ = notes(compared(tmp_path, *(repeats()[:count] for count in counts)))
    assert hint.startswith(who)


@pytest.mark.parametrize(
    ("runners", "legend"),
    [
        (["b200"], "All intervals hold together at 95%."),
        (["cpu"], "Intervals from assumed noise have no known confidence."),
        (["cpu", "b200"], "no known confidence. The others hold together at 95%."),
    ],
)
def test_confidence_is_claimed_only_for_measured_noise(tmp_path, runners, legend):
    base, new = ([measurement(point(runner=runner)) for runner in runners] for _ in range(2))
    assert notes(compared(tmp_path, base, new))[-1].endswith(f'{legend} "same" is within 2%.')


def test_a_noisy_history_widens_it(tmp_path):
    for day, tput in enumerate([900, 1100, 950, 1080, 890, 1010, 1120]):
        store_run(tmp_path, [measurement(tput_per_gpu=tput, at=86_400 * day + 100)])
    tput = compared(tmp_path, [measurement()], [measurement(tput_per_gpu=880)]).points[0]
    assert (tput.verdict, tput.noise) == ("inconclusive", "history")


@pytest.mark.parametrize(("drift", "jitter"), [(0.04, 0.001), (0.001, 0.04)])
def test_repeats_in_the_history_do_not_hide_its_noise(tmp_path, drift, jitter):
    for day in range(7):
        level, at = 1000 * (1 + drift * (-1) ** day), 86_400 * day + 100
        store_run(
            tmp_path,
            [measurement(tput_per_gpu=level * (1 + jitter * n), at=at + n) for n in (-1, 0, 1)],
        )
    tput = compared(tmp_path, [measurement()], [measurement(tput_per_gpu=920)]).points[0]
    assert (tput.verdict, tput.noise) == ("inconclusive", "history")


def test_figures_of_another_client_or_method_are_inconclusive(tmp_path):
    for other, word in [
        (repeats(point(), tput=2000, client="script"), "clients"),
        (repeats(replace(point(), method=99), tput=2000), "methods"),
    ]:
        found = compared(tmp_path, repeats(point()), other)
        assert set(verdicts(found).values()) == {"inconclusive"}
        assert found.points[0].reason.startswith(f"different {word}")


def loaded(**workload):
    return replace(point(), workload=replace(point().workload, **workload))


@pytest.mark.parametrize(
    ("change", "other"),
    [
        ({"trace": "moved.jsonl"}, None),
        ({"trace_sha256": "b"}, "trace b"),
        ({"trace_speed": 2}, "trace a speed 2"),
        ({"trace": None, "trace_sha256": None}, "1024/1024"),
    ],
)
def test_another_trace_or_speed_is_another_workload(tmp_path, change, other):
    trace = {"trace": "t.jsonl", "trace_sha256": "a"}
    found = compared(tmp_path, repeats(loaded(**trace)), repeats(loaded(**trace | change), 2000))
    assert [each.verdict for each in found.points[:1]] == ([] if other else ["better"])
    assert [each.workload for each in found.unpaired] == (["trace a", other] if other else [])


def test_other_changes_to_the_load_are_named(tmp_path):
    base, new = (measurement(loaded(chat_template=used)) for used in (False, True))
    base.result["num_prompts"], new.result["num_prompts"] = 40, 8
    assert compared(tmp_path, [base], [new]).notes == [
        "The number of requests differs: 40 in the base, 8 in the new.",
        "The use of the chat template differs: False in the base, True in the new.",
    ]


def test_another_driver_or_cluster_is_named(tmp_path):
    base, new = (
        [measurement(provenance=Provenance(version="1", host="h", driver=d, cluster=c))]
        for d, c in [("570.1", "east"), ("580.2", "west")]
    )
    assert compared(tmp_path, base, new).notes == [
        "The GPU driver differs: 570.1 in the base, 580.2 in the new.",
        "The cluster differs: east in the base, west in the new.",
    ]


def test_points_pair_across_series_only_if_each_side_has_one(tmp_path):
    b200, b300, h200 = (point(runner=name) for name in ("b200", "b300", "h200"))
    found = compared(tmp_path, [measurement(b200)], [measurement(b300)])
    assert len(found.points) == 4
    assert found.notes[0].startswith("The series differs: B200 · vllm · FP8 in the base, B300")
    found = compared(tmp_path, [measurement(b200), measurement(h200)], [measurement(b300)])
    assert (found.points, len(found.unpaired)) == ([], 3)


def test_unpaired_and_newly_failing_points_are_listed(tmp_path):
    base = [measurement(point(conc)) for conc in (4, 8, 16)]
    new = [measurement(point(4)), measurement(point(8), valid=False), measurement(point(32))]
    found = compared(tmp_path, base, new)
    assert [(a.side, a.conc) for a in found.unpaired] == [("base", 8), ("base", 16), ("new", 32)]
    assert [(a.conc, a.reason) for a in found.newly_failing] == [(8, "9 of 40 failed.")]
    assert found.regressed


def test_a_measurement_that_both_runs_hold_is_no_evidence(tmp_path):
    old = repeats(point())
    base = store_run(tmp_path, old)
    again = store_run(tmp_path, [], reused=old)
    topped_up = store_run(tmp_path, repeats(point(), tput=900), reused=old)
    store = open_store(tmp_path)
    assert set(verdicts(compare_runs(store, base.id, again.id, {})).values()) == {"same"}
    tput = compare_runs(store, base.id, topped_up.id, {}).points[0]
    assert (tput.samples, tput.change) == ((3, 3), pytest.approx(-0.1))


def test_frontiers_of_other_arms_are_compared_where_both_reach(tmp_path):
    def curve(tp, speeds, gain):
        return [
            measurement(point(conc, tp=tp), median_intvty=x, tput_per_gpu=gain * (2000 - 10 * x))
            for conc, x in enumerate(speeds, 1)
        ]

    found = compared(tmp_path, curve(8, [20, 60, 100], 1), curve(4, [40, 90, 140], 1.5))
    assert found.points == []
    assert [round(f.median_intvty) for f in found.frontiers] == [40, 55, 70, 85, 100]
    assert [f.change for f in found.frontiers] == pytest.approx([0.5] * 5)
    assert {f.verdict for f in found.frontiers} == {"better"}
    assert compared(tmp_path, curve(8, [20, 30], 1), curve(4, [40, 90], 1)).frontiers == []


def test_official_is_the_curve_that_a_branch_would_replace(tmp_path):
    oldest, old, new = (planned(tmp_path, "extends: vllm", image=f"i:{n}") for n in range(3))
    store_run(tmp_path, repeats(oldest, tput=5000, at=100), official=True)
    store_run(tmp_path, repeats(old, at=200), official=True)
    store_run(tmp_path, repeats(old, tput=3000, at=300))
    run = store_run(tmp_path, repeats(new, tput=800))
    tput = tokendyno_json("compare", "official", run.id, cwd=tmp_path)["points"][0]
    assert (tput["change"], tput["verdict"]) == (pytest.approx(-0.2), "worse")


def against_official(root, new, unchanged=()):
    run = store_run(root, new)
    current = {each.fingerprint: each.config for each in (*new, *unchanged)}
    return compare_runs(open_store(root), "official", run.id, current)


def test_a_changed_config_is_not_set_against_another_in_the_same_place(tmp_path):
    other = repeats(point(image="fast"), tput=5000, config="other", at=300)
    store_run(tmp_path, [*repeats(point(), at=200), *other], official=True)
    found = against_official(tmp_path, repeats(point(image="v2"), tput=1100), other)
    assert found.points[0].change == pytest.approx(0.1)


def test_a_branch_that_changes_the_arms_meets_the_last_official_frontier(tmp_path):
    def curve(gain, at, **arm):
        return [
            measurement(point(conc, **arm), at=at, median_intvty=x, tput_per_gpu=gain * (200 - x))
            for conc, x in [(1, 100), (8, 20)]
        ]

    store_run(tmp_path, curve(50, 100, tp=2, image="old"), official=True)
    store_run(tmp_path, curve(10, 200, tp=8), official=True)
    found = against_official(tmp_path, curve(15, 300, tp=4))
    assert [each.change for each in found.frontiers] == pytest.approx([0.5] * 5)


def test_a_renamed_config_keeps_its_official_baseline(tmp_path):
    store_run(tmp_path, repeats(point(), config="before"), official=True)
    found = against_official(tmp_path, repeats(point(image="v2"), tput=900, config="after"))
    assert found.points[0].change == pytest.approx(-0.1)


@pytest.mark.parametrize(("image", "failed"), [("v2", [4, 8]), ("v2", [8]), ("v1", [8])])
def test_a_point_that_failed_before_any_try_is_newly_failing(tmp_path, image, failed):
    old = [measurement(point(conc, image="v1")) for conc in (4, 8)]
    old.append(measurement(point(4, image="v1", eval=True)))
    base = store_run(tmp_path, old, official=True)
    why = {"config": old[0].config, "status": "failed", "reason": "No such image.\nLog"}
    lost = [*(point(conc, image=image) for conc in failed), point(4, image=image, eval=True)]
    answers = [Answer(fingerprint=p.fingerprint, case=p.case, **why) for p in lost]
    answers[-1] = replace(answers[-1], eval=True, task="gsm8k")
    new = store_run(tmp_path, [], points=tuple(answers))
    for name in (base.id, "official"):
        found = compare_runs(open_store(tmp_path), name, new.id, {})
        named = [(a.workload, a.conc) for a in found.newly_failing]
        assert named == [*(("1024/1024", conc) for conc in failed), ("gsm8k", 4)]
        assert {a.reason for a in found.newly_failing} == {"No such image."}
        assert found.regressed


def test_a_real_run_that_never_started_a_server_names_its_newly_failing_points(workspace):
    recipe = {"workload": {"requests": 2, "warmup": 0, "request-rate": 50}}
    base = workspace.add(recipe=recipe).run()["run"]
    workspace.add(recipe=recipe | {"command": ["no-such-program"]})
    new = workspace.run(status=1)["run"]
    failing = workspace.json("compare", base, new)["newly_failing"]
    assert [(a["conc"], a["request_rate"]) for a in failing] == [(1, 50), (2, 50)]


def test_imported_rows_are_compared_by_the_run_that_they_name(tmp_path):
    store_run(tmp_path / "elsewhere", repeats(point()))
    exported = json.loads(tokendyno("export", cwd=tmp_path / "elsewhere").stdout)
    rows = [
        row | {"run": run, "conc": conc, "tput_per_gpu": row["tput_per_gpu"] * gain}
        for run, conc, gain in [("a", 4, 1), ("a", 8, 2), ("b", 4, 1), ("b", 8, 1.8)]
        for row in exported
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    tokendyno("import", "rows.json", cwd=tmp_path)
    store_run(tmp_path, [], id="a000")  # A whole name comes before the start of an id.
    found = tokendyno_json("compare", "a", "b", cwd=tmp_path)["points"][::4]
    assert [(row["conc"], row["verdict"]) for row in found] == [(4, "same"), (8, "worse")]


def test_evals_of_one_config_pair_by_the_lengths_of_their_launches(tmp_path):
    def evals(image):
        points = {isl: point(eval=True, isl=isl, image=image) for isl in (1024, 8192)}
        return [
            measurement(replace(each, launch=replace(each.launch, model=f"room for {isl}")))
            for isl, each in points.items()
        ]

    store_run(tmp_path, evals("v1"), official=True)
    found = against_official(tmp_path, evals("v2"))
    assert (len(found.accuracy), found.unpaired) == (2, [])


@pytest.mark.parametrize(
    ("questions", "gained", "lost", "verdict"),
    [
        (1319, 10, 11, "same"),
        (1319, 5, 60, "worse"),
        (200, 9, 5, "inconclusive"),
        (4, 0, 3, "inconclusive"),
    ],
)
def test_accuracy_is_judged_on_paired_questions(tmp_path, questions, gained, lost, verdict):
    base = [0] * gained + [1] * (questions - gained)
    new = [1] * gained + [0] * lost + [1] * (questions - gained - lost)
    runs = []
    for scores, order in ((base, list), (new, reversed)):
        lines = [json.dumps({"id": f"q{n}", "score": score}) for n, score in enumerate(scores)]
        files = {"samples.jsonl": "\n".join(order(lines)).encode()}
        runs.append(store_run(tmp_path, [measurement(point(eval=True))], attachments=files).id)
    (change,) = compare_runs(open_store(tmp_path), *runs, {}).accuracy
    assert change.verdict == verdict
    assert change.change == pytest.approx(sum(new) / sum(base) - 1)


def test_a_configs_name_stays_text_in_markdown(tmp_path):
    text = markdown(compared(tmp_path, [measurement()], [measurement(config="a|<b>@team")]))
    assert r"| a\|&lt;b&gt;@&#8203;team |" in text


def test_an_unknown_run_or_margin_is_bad_input(tmp_path):
    assert "tokendyno runs" in tokendyno("compare", "a", "b", cwd=tmp_path, status=2).stderr
    assert "0.02" in tokendyno("compare", "a", "b", "--margin", "2", cwd=tmp_path, status=2).stderr
