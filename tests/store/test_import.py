import json
import re

import pytest

from support.harness import shared, tokendyno, tokendyno_json, write
from tokendyno.exchange.importing.ingest import import_paths
from tokendyno.exchange.importing.names import facts_in
from tokendyno.results.retraction import retract
from tokendyno.store import curves
from tokendyno.store.store import open_store

AGGREGATE = {
    "hw": "h100",
    "model": "m",
    "tp": 8,
    "conc": 4,
    "isl": 8,
    "osl": 8,
    "tput_per_gpu": 9.5,
}
RAW = {
    "model_id": "acme/tiny",
    "num_prompts": 40,
    "max_concurrency": 4,
    "completed": 40,
    "output_throughput": 800.0,
    "total_token_throughput": 4000.0,
    "median_tpot_ms": 20.0,
}
SERVER = {"hw": "h200", "tp": 8}


def take(root, path, **flags):
    store = open_store(root)
    assert import_paths(store, [path], flags).problems == []
    return store.rows()


def sample(root, name, **flags):
    path = shared(f"data/results/{name}")
    return take(root, path, **flags), path.read_text()


def made_up(root, record, name="result.json", **flags):
    return take(root, write(root, {name: json.dumps(record)}) / name, **flags)


def fields(row, *names):
    return tuple(row[name] for name in names)


def test_every_sample_goes_in_once_and_its_export_goes_into_another_store_unchanged(tmp_path):
    command = ("import", shared("data/results"), "--hw", "h200", "--tp", 8)
    assert fields(tokendyno_json(*command, cwd=tmp_path), "added", "duplicates") == (2694, 0)
    assert fields(tokendyno_json(*command, cwd=tmp_path), "added", "duplicates") == (0, 2694)
    rows = open_store(tmp_path).rows()
    assert made_up(tmp_path / "other", rows) == rows


def test_old_aggregates_take_their_lengths_from_the_name_and_keep_every_figure(tmp_path):
    rows, text = sample(tmp_path, "agg/agg_dsr1_8k1k.json")
    for row, theirs in zip(rows, json.loads(text), strict=True):
        assert theirs.items() <= (row | {"hw": row.get("runner") or row["hw"]}).items()
        assert fields(row, "isl", "osl", "infmax_model_prefix", "date") == (
            8192,
            1024,
            "dsr1",
            None,
        )
        assert row["spec_decoding"] == {"on": "mtp", "off": "none"}.get(theirs.get("mtp"))
        assert row["source"].endswith("agg_dsr1_8k1k.json")
    assert "b200-trt" not in {row["hw"] for row in rows}


def test_api_rows_are_flattened_and_one_nodes_gpus_are_its_tp(tmp_path):
    rows, text = sample(tmp_path, "api/benchmarks.json")
    by_figure = {row["tput_per_gpu"]: row for row in rows}
    for theirs in json.loads(text):
        metrics = theirs.pop("metrics")
        row = by_figure[metrics["tput_per_gpu"]]
        assert (theirs | metrics).items() <= row.items()
        both = theirs["num_prefill_gpu"] + theirs["num_decode_gpu"]
        sizes = (0, both) if theirs["is_multinode"] else (theirs["prefill_tp"],) * 2
        assert fields(row, "tp", "gpus") == sizes


def test_api_evals_are_scored_by_strict_match(tmp_path):
    rows, _ = sample(tmp_path, "api/evaluations.json")
    [row] = [row for row in rows if row["source_id"] == "7439"]
    assert fields(row, "kind", "task", "score") == ("eval", "gsm8k", 0.9575435936315391)


def test_an_api_eval_of_one_node_is_one_server_whatever_it_says_of_roles(tmp_path):
    rows, _ = sample(tmp_path, "api/evaluations.json")
    [row] = [row for row in rows if row["source_id"] == "7439"]
    assert fields(row, "hw", "disagg", "tp", "gpus") == ("mi300x", True, 8, 8)
    assert {row["tp"] for row in rows if row["is_multinode"]} == {0}


def test_in_a_folder_a_raw_result_is_divided_by_the_gpus_in_its_name_and_not_by_a_flag(tmp_path):
    rows = take(tmp_path, shared("data/results/raw"), **SERVER)
    assert sorted(row["gpus"] for row in rows) == [4, 4, 4, 4, 16, 16]
    [row] = [row for row in rows if row["conc"] == 1]
    assert fields(row, "framework", "precision", "spec_decoding") == ("sglang", "fp4", "mtp")
    assert fields(row, "tp", "isl", "osl", "conc", "date") == (4, 8192, 1024, 1, "2026-08-10")
    assert fields(row, "tput_per_gpu", "median_ttft", "median_intvty") == pytest.approx(
        (1128.654924 / 4, 0.689148846, 1000 / 6.96425259)
    )


def test_a_flag_adds_the_size_that_a_name_leaves_out(tmp_path):
    [row] = made_up(tmp_path, RAW, "h100_tp4.json", pp=2)
    assert fields(row, "gpus", "tput_per_gpu") == (8, 500)


def test_flags_for_one_file_correct_its_name_and_say_so(tmp_path):
    write(tmp_path, {"h100_tp4_ep4_fp8.json": json.dumps(RAW)})
    done = tokendyno("import", "h100_tp4_ep4_fp8.json", "--tp", 8, "--hw", "H100", cwd=tmp_path)
    assert "--tp is used, though the file's name says 4." in done.stderr
    assert "--hw" not in done.stderr
    [row] = open_store(tmp_path).rows()
    assert fields(row, "tp", "ep", "precision", "tput_per_gpu") == (8, None, "fp8", 500)


def test_every_flag_that_a_file_overrules_is_named(tmp_path):
    said = AGGREGATE | {"framework": "vllm", "date": "2026-01-02", "dp_attention": False}
    write(tmp_path, {"r.json": json.dumps(said)})
    flags = "--model x --isl 9 --conc 9 --framework trt --date 2026-03-04 --dp-attn --gpus 9"
    done = tokendyno("import", "r.json", *flags.split(), "--osl", 8, "--ep", 8, cwd=tmp_path)
    named = re.findall(r"(--[a-z-]+) is not used", done.stderr)
    assert sorted(named) == sorted(re.findall(r"--\S+", flags))
    assert fields(open_store(tmp_path).rows()[0], "gpus", "ep") == (8, 8)


@pytest.mark.parametrize(
    ("name", "flags", "gpus"),
    [("gpus_8.json", {}, 8), ("r.json", {"gpus": 8}, 8), ("r.json", {"tp": 4, "gpus": 8}, 2)],
)
def test_a_gpu_count_joins_a_files_own_tp_unless_it_is_another_servers(tmp_path, name, flags, gpus):
    [row] = made_up(tmp_path, RAW | {"tp": 2}, name, hw="h100", **flags)
    assert fields(row, "tp", "gpus", "tput_per_gpu") == (2, gpus, 4000 / gpus)


def test_a_model_flag_replaces_the_folder_that_the_weights_lay_in(tmp_path):
    [row] = made_up(tmp_path, RAW | {"model_id": "/raid/w/"}, model="acme/tiny", **SERVER)
    assert fields(row, "model", "model_id") == ("acme/tiny", "/raid/w/")


def test_a_file_imported_again_with_other_flags_names_the_import_to_retract(tmp_path):
    path, store = write(tmp_path, {"r.json": json.dumps(RAW)}) / "r.json", open_store(tmp_path)

    def again(tp):
        done = import_paths(store, [path], {"hw": "h100", "tp": tp, "isl": 8, "osl": 8})
        return [*done.imports.values()], re.findall(r"retract (\w+)", str(done.notes))

    first, advice = again(1)
    assert (advice, again(1)) == ([], ([], []))
    second, advice = again(2)
    assert advice == first
    for id_ in first + second:
        retract(store, id_, "wrong")
    assert again(4)[1] == []


def test_one_roles_gpus_are_not_enough(tmp_path):
    done = tokendyno("import", "r.json", "--prefill-gpus", 4, cwd=tmp_path, status=2)
    assert "Give both --prefill-gpus and --decode-gpus" in done.stderr


def test_a_split_raw_result_divides_output_by_the_decode_gpus(tmp_path):
    [row] = made_up(tmp_path, RAW, "concurrency_4_gpus_20_ctx_4_gen_16.json", hw="gb200")
    assert fields(row, "tput_per_gpu", "input_tput_per_gpu", "output_tput_per_gpu") == (
        200,
        800,
        50,
    )
    assert row["isl"] is row["framework"] is None


def test_sglangs_old_form_has_no_interactivity_and_sharegpt_no_lengths(tmp_path):
    rows, _ = sample(tmp_path, "sglang/llama_3_3_70b_online_output.jsonl", **SERVER, isl=5)
    assert [row["isl"] for row in rows] == [1024] * 5 + [None] * 2
    assert fields(rows[0], "conc", "request_rate", "median_intvty") == (None, 1, None)
    assert fields(rows[0], "tput_per_gpu", "median_e2el") == pytest.approx(
        ((152612 + 160347) / 298.36758 / 8, 7.819046)
    )


def test_sglangs_form_of_today_gives_the_servers_sizes_but_not_its_key(tmp_path):
    server = {"model_path": "acme/tiny", "tp_size": 2, "dp_size": 2, "api_key": "sk-made-up"}
    record = {
        "dataset_name": "random-ids",
        "request_rate": float("inf"),
        "max_concurrency": 8,
        "concurrency": 7.6,
        "random_input_len": 128,
        "random_output_len": 64,
        "server_info": server | {"internal_states": [server]},
        "completed": 80,
        "total_output_tokens_retokenized": 5000,
        "output_throughput": 400.0,
        "total_throughput": 1200.0,
        "p99_tpot_ms": 25.0,
    }
    [row] = made_up(tmp_path, record, hw="h100")
    assert fields(row, "model", "gpus", "conc", "isl") == ("acme/tiny", 4, 8, 128)
    assert fields(row, "tput_per_gpu", "p99_intvty", "request_rate") == (300, 40, None)
    assert "sk-made-up" not in json.dumps(row)


def test_vllms_appended_results_give_a_row_each_and_one_with_failures_is_invalid(tmp_path):
    good = RAW | {"endpoint_type": "vllm", "date": "20261201-101500", "tp": "2", "ttfts": [0.1]}
    lines = "\n".join(map(json.dumps, [good, good | {"completed": 30, "failed": 10}]))
    name = "vllm-infqps-concurrency4-tiny-20261201-101500.json"
    first, second = take(tmp_path, write(tmp_path, {name: lines}) / name, hw="h100")
    assert fields(first, "client", "framework", "tput_per_gpu") == ("vllm-bench", None, 2000)
    assert (first["valid"], second["valid"], second["reasons"]) == (
        True,
        False,
        ["failed-requests"],
    )


def test_aiperfs_inter_token_latency_is_tpot(tmp_path):
    [row], _ = sample(tmp_path, "aiperf/profile_export_aiperf.json", hw="h100", tp=1)
    assert fields(row, "model", "conc", "isl", "osl") == ("Qwen/Qwen3-0.6B", 4, 100, 200)
    assert fields(row, "median_tpot", "median_itl", "mean_ttft", "tput_per_gpu") == pytest.approx(
        (0.01845684, 0.01843558, 0.04983831, (6400 + 12798) / 65.797536)
    )


def test_aiperfs_later_layout_and_other_units_are_read(tmp_path):
    config = {
        "models": {"items": [{"name": "acme/tiny"}]},
        "datasets": [{"type": "synthetic", "prompts": {"isl": {"mean": 64}, "osl": {"value": 32}}}],
        "phases": [{"concurrency": 1, "exclude_from_results": True}, {"concurrency": 16}],
    }
    record = {
        "request_throughput": {"avg": 2},
        "request_count": {"avg": 20},
        "request_latency": {"unit": "sec", "p50": 1.5},
        "total_token_throughput": {"avg": 800},
        "run_info": {"cli_command": "aiperf profile --api-key 'sk-made-up' --streaming"},
        "input_config": config,
    }
    [row] = made_up(tmp_path, record, **SERVER)
    assert fields(row, "conc", "isl", "osl", "median_e2el", "tput_per_gpu") == (
        16,
        64,
        32,
        1.5,
        100,
    )
    assert "sk-made-up" not in json.dumps(row)


def test_an_agentic_aggregate_needs_no_lengths(tmp_path):
    metrics = {
        "throughput": {"per_gpu": {"total_tput_tps": 625}},
        "latency": {"tpot": {"p50": 0.02}},
    }
    [row] = made_up(tmp_path, {"hw": "b200", "tp": 8, "conc": 8, "request_metrics": metrics})
    assert fields(row, "scenario", "tput_per_gpu", "median_intvty") == ("agentic-coding", 625, 50)


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("mi355x-run_tp=2.json", {"hw": "mi355x", "tp": 2}),
        ("http2_step3_gb2000.json", {}),
        ("tp2_dp4.json", {}),
        ("tp1_ep8.json", {}),
        ("tp2_dp4_gpus8.json", {"tp": 2, "gpus": 8}),
        ("h100_vs_h200_no_mtp.json", {}),
        ("prefill-tp4_decode-tp4_1k8k.json", {"isl": 1024, "osl": 8192}),
    ],
)
def test_a_name_says_only_what_it_says_plainly(name, facts):
    assert facts_in(name) == facts


def test_what_nobody_says_is_asked_for_and_never_guessed(tmp_path):
    unsized = {name: value for name, value in AGGREGATE.items() if name not in ("isl", "osl")}
    write(tmp_path, {"raw.json": json.dumps(RAW), "old.json": json.dumps([unsized])})
    error = tokendyno("import", "raw.json", "old.json", cwd=tmp_path, status=2).stderr
    assert "give --hw and --tp (or --gpus)" in error
    assert "give --isl and --osl" in error
    assert not (tmp_path / ".tokendyno").exists()


def test_a_bad_row_is_named_and_keeps_its_whole_file_out_but_no_other(tmp_path):
    bad = [AGGREGATE, AGGREGATE | {"conc": 0}, AGGREGATE | {"tput_per_gpu": "fast"}, 7]
    files = {
        "in/bad.json": json.dumps(bad, indent=1),
        "in/deep/good": json.dumps(AGGREGATE | {"conc": 64}),
        "in/settings.json": '{"theme": "dark"}',
    }
    done = tokendyno("import", "in", "--json", cwd=write(tmp_path, files), status=2)
    assert 'in/bad.json:11: row 2: "conc" is 0, but must be a whole number above 0.' in done.stderr
    assert 'in/bad.json:20: row 3: "tput_per_gpu" is "fast", but must be a number.' in done.stderr
    assert "in/bad.json:29: row 4: it is no result" in done.stderr
    assert "in/settings.json: passed over" in done.stderr
    assert json.loads(done.stdout)["added"] == 1
    assert [row["conc"] for row in open_store(tmp_path).rows()] == [64]


def test_another_tools_field_cannot_make_a_row_official_and_is_still_kept(tmp_path):
    [row] = made_up(tmp_path, AGGREGATE | {"official": True, "run": "7", "rack": {"row": [1]}})
    assert fields(row, "official", "run", "source_run", "rack") == (False, None, "7", {"row": [1]})


def test_another_tools_field_of_one_of_our_names_may_hold_anything(tmp_path):
    theirs = {"config": {"tp": 8}, "run": 1.5, "method": "eagle", "retraction": "none"}
    [row] = made_up(tmp_path, AGGREGATE | theirs)
    assert {name: row[f"source_{name}"] for name in theirs} == theirs
    assert [row.get(name) for name in theirs] == [None] * 4


def test_an_edited_copy_of_an_exported_row_is_a_row_of_its_own(tmp_path):
    [row] = made_up(tmp_path, AGGREGATE)
    for _ in range(2):
        rows = made_up(tmp_path, [row, row | {"conc": 8}, row | {"tput_per_gpu": 9.5000001}])
        assert [each["conc"] for each in rows] == [4, 8]


def test_an_export_that_lost_columns_gets_them_back_and_one_that_lost_its_rate_is_invalid(tmp_path):
    [whole] = made_up(tmp_path / "first", AGGREGATE)
    cut = {name: whole[name] for name in ("id", "fingerprint", "valid", "hw", "tput_per_gpu")}
    kept, blank = made_up(tmp_path, [cut, cut | {"id": "b", "tput_per_gpu": None}])
    assert fields(kept, "valid", "official", "median_ttft") == (True, False, None)
    assert not blank["valid"]


def test_a_whole_import_can_be_shown_and_retracted(tmp_path):
    write(tmp_path, {"rows.json": json.dumps([AGGREGATE, AGGREGATE | {"conc": 8}])})
    store = open_store(tmp_path)
    [id_] = import_paths(store, [tmp_path / "rows.json"], {}).imports.values()
    retract(store, id_, "the wrong GPU was named")
    assert tokendyno("show", id_, cwd=tmp_path).stdout.count("retracted") == 2


def test_energy_comes_from_a_power_log_even_for_a_file_that_was_imported_without(tmp_path):
    start = 1_780_000_000  # 2026/05/28 20:26:40 UTC
    window = {"benchmark_start_time_unix": start, "benchmark_end_time_unix": start + 10}
    result = RAW | window | {"total_input_tokens": 500, "total_output_tokens": 1000}
    samples = [f"2026/05/28 20:26:{second}.000, 0, 500.00 W" for second in range(39, 52)]
    log = "\n".join(["timestamp, index, power.draw [W]", *samples, ""])
    write(tmp_path, {"r.json": json.dumps(result), "gpu.csv": log})
    take(tmp_path, tmp_path / "r.json", hw="h100", tp=1)
    flags = ("--hw", "h100", "--tp", 1, "--power-log", "gpu.csv")
    tokendyno("import", "r.json", *flags, cwd=tmp_path, env={"TZ": "UTC"})
    assert open_store(tmp_path).rows()[-1]["joules_per_output_token"] == pytest.approx(5)


def test_a_published_tables_interactivity_is_its_median(tmp_path):
    tokendyno("import", shared("data/expected/kimi-k2.5-cost.csv"), cwd=tmp_path)
    rows = [row for row in open_store(tmp_path).rows() if (row["hw"], row["conc"]) == ("h200", 4)]
    assert [(row["median_intvty"], row["tput_per_gpu"]) for row in rows] == [(91.18, 384.4)]


def test_a_mistyped_gpu_gets_a_guess_and_a_folder_imported_again_one_note(tmp_path):
    write(tmp_path, {f"in/{n}.json": json.dumps(RAW | {"max_concurrency": n}) for n in (1, 2)})
    words = ("import", "in", "--tp", 1, "--isl", 8, "--osl", 8, "--json", "--hw")
    first = tokendyno(*words, "h1000", cwd=tmp_path)
    assert 'no known price or power. Did you mean "h100"' in first.stderr
    second = tokendyno(*words, "h100", cwd=tmp_path).stderr
    assert "no known price" not in second
    advised = re.findall("retract (.*) --reason", second)
    assert advised == [" ".join(json.loads(first.stdout)["imports"].values())]


def test_goodput_has_one_name_however_its_file_spells_it(tmp_path):
    [row] = made_up(tmp_path, RAW | {"request_goodput:": 2.5}, **SERVER)
    assert {name: row[name] for name in row if "goodput" in name} == {"request_goodput": 2.5}


def test_a_sweeps_own_options_give_the_gpus_and_keep_settings_apart(tmp_path):
    options = [{"tensor_parallel_size": 4}, {"max_num_seqs": 64}, {"max_num_seqs": 8}]
    for minute, own in enumerate(options):
        record = RAW | own | {"run_number": 0, "endpoint_type": "openai"}
        record["date"] = f"20260301-100{minute}00"
        write(tmp_path, {f"sweep/{minute}/run=0.json": json.dumps(record)})
    rows = take(tmp_path, tmp_path / "sweep", hw="h100", tp=1, isl=8, osl=8)
    assert [row["tput_per_gpu"] for row in rows] == [1000, 4000, 4000]
    assert len(curves.imported_points(open_store(tmp_path))) == 3


def test_empty_replies_that_a_client_counted_as_completed_make_a_row_invalid(tmp_path):
    (row,) = made_up(tmp_path, RAW | {"output_lens": [100] * 30 + [0] * 10}, **SERVER)
    assert (row["valid"], row["reasons"]) == (False, ["empty-replies"])


@pytest.mark.parametrize(("image", "arms"), [(None, {4, 8}), ("v1", {4, 8}), ("v2", {8})])
def test_a_day_that_ran_one_arm_leaves_the_others_unless_its_image_is_new(tmp_path, image, arms):
    row = {"hw": "b200", "model": "m", "framework": "vllm", "isl": 8, "osl": 8, "conc": 4}
    row |= {"tput_per_gpu": 100, "median_tpot": 0.01}
    first = {"tp": 4, "date": "2026-03-01", "image": "v1"}
    made_up(tmp_path, [row | first, row | {"tp": 8, "date": "2026-03-05", "image": image}])
    drawn = curves.imported_points(open_store(tmp_path))
    assert {point.at.topology.gpus for point in drawn} == arms


def test_the_real_reports_of_guidellm_and_inference_perf_are_imported(tmp_path):
    files = shared("data/results/guidellm"), shared("data/results/inference-perf")
    tokendyno("import", *files, "--hw", "h100", "--tp", 1, "--model", "m", cwd=tmp_path)
    rows = json.loads(tokendyno("export", cwd=tmp_path).stdout)
    (perf,) = (row for row in rows if row["client"] == "inference-perf")
    assert (perf["workload"], perf["request_rate"]) == ("about 200/63", 74.94)
    assert (perf["median_ttft"], perf["p95_e2el"]) == pytest.approx((0.037225, 0.88257), rel=1e-4)
    assert perf["tput_per_gpu"] == pytest.approx(19586.97)
    guided = {row["request_rate"]: row for row in rows if row["client"] == "guidellm"}
    assert (len(guided), guided[2]["workload"]) == (2, "2 turns of 32/8")
    assert (guided[2]["mean_ttft"], guided[2]["mean_tpot"]) == pytest.approx(
        (0.011481, 0.0011508), rel=1e-4
    )
