import pytest

from support.harness import tokendyno_json
from support.results import measurement, point, store_run
from tokendyno.inferencex.rows import row_of
from tokendyno.model.records import Notice
from tokendyno.model.topology import Pool

RESULT = {
    "total_token_throughput": 9000.0,
    "output_throughput": 1000.0,
    "median_ttft_ms": 250.0,
    "median_tpot_ms": 20.0,
    "p99_tpot_ms": 40.0,
    "p99.9_tpot_ms": 50.0,
    "std_tpot_ms": 1.0,
}


def split(prefill_workers, decode_workers):
    pools = {
        "prefill": Pool(num_worker=prefill_workers, tp=4),
        "decode": Pool(num_worker=decode_workers, tp=8, dp_attn=True),
    }
    return point(tp=0, multinode=True, disagg=True, **pools)


def test_rates_are_divided_by_tp_times_pp_times_pcp_and_never_by_ep():
    row = row_of(measurement(point(tp=4, pp=2, pcp_size=2, ep=4, dcp_size=2), result=RESULT))
    assert row["gpus"] == 16
    assert row["tput_per_gpu"] == 562.5
    assert row["input_tput_per_gpu"] == row["input_tput_per_all_gpus"] == 500
    assert row["output_tput_per_gpu"] == row["output_tput_per_all_gpus"] == 62.5


def test_split_rates_are_given_for_their_role_and_for_all_gpus():
    row = row_of(measurement(split(1, 2), result=RESULT))
    assert (row["tp"], row["num_prefill_gpu"], row["num_decode_gpu"]) == (0, 4, 16)
    assert row["tput_per_gpu"] == 450
    assert (row["input_tput_per_gpu"], row["output_tput_per_gpu"]) == (2000, 62.5)
    assert (row["input_tput_per_all_gpus"], row["output_tput_per_all_gpus"]) == (400, 50)


def test_with_no_decode_workers_the_prefill_gpus_make_the_output():
    assert row_of(measurement(split(2, 0), result=RESULT))["output_tput_per_gpu"] == 125


def test_times_are_in_seconds_and_interactivity_is_the_inverse_of_tpot():
    row = row_of(measurement(result=RESULT))
    assert row["median_ttft"] == 0.25
    assert (row["median_intvty"], row["p99_intvty"], row["p99.9_intvty"]) == (50, 25, 20)
    assert not [name for name in row if name.endswith("_ms")]


def test_the_deviation_of_interactivity_comes_only_from_the_client():
    assert row_of(measurement(result=RESULT))["std_intvty"] is None
    assert row_of(measurement(result=RESULT | {"std_intvty": 2.5}))["std_intvty"] == 2.5


@pytest.mark.parametrize("result", [{}, {"median_tpot_ms": None}, {"median_tpot_ms": 0.0}])
def test_a_figure_that_does_not_exist_is_null(result):
    row = row_of(measurement(result=result, valid=False))
    assert row["tput_per_gpu"] is row["median_intvty"] is row["median_ttft"] is None


def test_a_scripts_result_file_cannot_change_what_the_point_says():
    said = {"conc": 1, "valid": False, "date": "20260101-000000", "request_rate": "inf"}
    row = row_of(measurement(point(4), at=1_780_000_000, result=RESULT | said))
    assert [row[name] for name in said] == [4, True, "2026-05-28", None]


def test_an_eval_is_a_row_of_its_own_kind_with_no_workload_or_timings(tmp_path):
    timed = measurement(point(), probes={"avg_power_w": 640.0})
    store_run(tmp_path, [timed, measurement(point(eval=True), score=0.93)])
    load, check = tokendyno_json("export", cwd=tmp_path)
    assert (load["kind"], load["avg_power_w"], "score" in load) == ("load", 640, False)
    assert (check["kind"], check["task"], check["score"]) == ("eval", "gsm8k", 0.93)
    assert check["isl"] is check["tput_per_gpu"] is None
    assert tokendyno_json("export", "--kind", "load", cwd=tmp_path) == [load]


def test_a_row_says_each_thing_once_and_has_the_message_of_every_code():
    said = {"request_goodput:": 2.5, "max_concurrency": 4, "best_of": 1, "workers": 3}
    said["by_turn"] = [{"from": 1, "median_ttft_ms": 250.0}]
    warnings = (Notice(code="energy", message="No figure."),)
    row = row_of(measurement(result=RESULT | said, warnings=warnings))
    assert row.keys() & said.keys() == {"by_turn"}
    assert (row["request_goodput"], row["client_workers"]) == (2.5, 3)
    assert row["by_turn"] == [{"from": 1, "median_ttft": 0.25}]
    assert row["messages"] == {"energy": "No figure."}
