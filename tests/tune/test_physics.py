"""Weights, caches and limits, from real config.json files and against real results."""

import json
import shutil

import pytest

from support.harness import shared, tokendyno, tokendyno_json
from support.results import measurement, point, store_run
from tokendyno.analysis.limits import fit_of, shares_of
from tokendyno.model.architecture import shape_of
from tokendyno.model.hardware import limits_of
from tokendyno.model.topology import Sizes
from tokendyno.store.store import open_store

LLAMA = "meta-llama--Meta-Llama-3.1-405B"
SERVED = {
    "dsr1": "deepseek-ai--DeepSeek-R1",
    "gptoss": "openai--gpt-oss-120b",
    "kimik2.5": "moonshotai--Kimi-K2.5",
}


def shape(name):
    return shape_of(json.loads(shared(f"data/models/{name}/config.json").read_text()))


# Billions of weights in all and for a token, as the model cards have them; and cache bytes a token.
@pytest.mark.parametrize(
    ("name", "weights", "active", "cached"),
    [
        (LLAMA, 405.9, 403.8, 126 * 2 * 8 * 128 * 2),
        ("Qwen--Qwen3-8B", 8.2, 7.6, 36 * 2 * 8 * 128 * 2),
        ("Qwen--Qwen3.5-397B-A17B", 397, 17, 15 * 2 * 2 * 256 * 2),
        ("deepseek-ai--DeepSeek-R1", 671.1, 37, 61 * 576 * 2),
        ("moonshotai--Kimi-K2.5", 1027, 32, 61 * 576 * 2),
        ("nvidia--Kimi-K2.5-NVFP4", 1027, 32, 61 * 576),
        ("openai--gpt-oss-120b", 116.9, 5.2, 18 * 2 * 8 * 64 * 2),
    ],
)
def test_counts_are_close_to_the_makers_and_never_above(name, weights, active, cached):
    found = shape(name)
    assert 0.99 * weights < found.weights / 1e9 <= weights
    assert 0.9 * active < (found.active + found.head) / 1e9 <= active
    assert found.cache_bytes(9001) - found.cache_bytes(9000) == cached


def test_a_latent_cache_is_copied_on_each_gpu_unless_attention_is_data_parallel():
    fits = [
        fit_of(shape(SERVED["dsr1"]), limits_of("h200"), Sizes(tp=8, dp_attn=parallel), 9216)
        for parallel in (False, True)
    ]
    assert [fit.sequences for fit in fits] == [103, 829]


def test_plan_refuses_only_what_certainly_cannot_fit(workspace):
    shutil.copy(shared(f"data/models/{LLAMA}/config.json"), workspace.model)

    def planned(tp, precision="bf16", status=0, **args):
        workspace.add(runner="h100", precision=precision, arms=[{"tp": tp}], args=args)
        done = workspace("plan", status=status)
        return done.stdout + done.stderr

    assert "master.yaml:14: fake: the weights of" in planned(1, status=2)
    assert "at least 812 GB, and a worker's h100 GPUs hold 688 GB" in planned(8, status=2)
    assert "weights take at least 406 of 688 GB" in planned(8, "fp8")
    assert "406 of 688 GB" in planned(8, quantization="fp8")
    assert " GB" not in planned(1, **{"cpu-offload-gb": 800})
    config = workspace.model / "config.json"
    config.write_text(config.read_text().replace('"llama"', '"novel"'))
    assert " GB" not in planned(1)


def test_no_real_point_is_refused_or_beats_its_limit(tmp_path):
    tokendyno("import", shared("data/results/api"), shared("data/results/agg"), cwd=tmp_path)
    found = []
    for result in open_store(tmp_path).results(kind="load", valid=True):
        series, topology = result.at.series, result.at.topology
        served = shape(SERVED[result.at.model]).served(series.precision, {"kv-cache-dtype": "fp8"})
        pools = [topology.prefill, topology.decode] if topology.prefill else []
        if sum(pool.gpus for pool in pools) != topology.gpus:  # Its roles' sizes are nominal.
            pools = [Sizes(tp=topology.gpus)]
        for fit in (fit_of(served, limits_of(series.hw), pool, None) for pool in pools):
            assert not (fit.memory and fit.is_impossible), result
        found += filter(None, [shares_of(served, limits_of(series.hw), result)])
    assert len(found) > 2000
    assert 0.4 < max(each.bandwidth for each in found) < 1
    assert 0.1 < max(each.compute for each in found) < 1


def test_show_says_which_limit_binds(tmp_path):
    model = str(shared("data/models/Qwen--Qwen3-8B"))
    alone = point(1, model=model, runner="h100", precision="bf16", tp=1)
    made = measurement(alone, tput_per_gpu=300, median_intvty=150)
    store_run(tmp_path, [made])
    limits = tokendyno_json("show", made.id, cwd=tmp_path)["limits"]
    # Each token reads 15.1 GB of weights and 0.2 GB of cache, from 3.35 TB/s.
    assert (limits["binds"], limits["bandwidth"]) == ("bandwidth", pytest.approx(0.686, abs=0.005))
    assert "at least 69%" in tokendyno("show", made.id, cwd=tmp_path).stdout
