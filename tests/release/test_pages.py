"""The commands of each page under docs/, run in bash in their order.

A test sets up what its page takes for granted. It replaces only names that stand for the reader's
own, and sizes that would take too long.
"""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from support.docs import PAGES, as_a_reader, shell_code
from support.fake_server import write_tokenizer
from support.harness import ROOT, commit, git, program, shared, tokendyno, write
from support.loads import serving
from tokendyno import api

ROW = {"model": "dsr1", "hw": "h200", "tp": 8, "isl": 8192, "osl": 1024}
CURVE = [
    ROW | {"conc": 4, "median_intvty": 60, "tput_per_gpu": 1000},
    ROW | {"conc": 8, "median_intvty": 40, "tput_per_gpu": 2000},
]


def follow(page, folder, instead=(), before="", **env):
    code = shell_code((ROOT / "docs" / f"{page}.md").read_text())
    return as_a_reader(before + code, folder, instead, **env)


@pytest.fixture
def own(tmp_path):
    """A repository with the project's own configs."""
    root = tmp_path / "own"
    for name in ("configs", "recipes"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "perf-changelog.yaml", root)
    commit(root)
    return root


@pytest.fixture
def load_flags(tmp_path):
    """The flags that aim `load` at a server so slow that a busy machine's lag counts for little."""
    with serving("--ttft-ms", 600, "--tpot-ms", 100, "--finish-ms", 40) as server:
        yield f"--base-url {server.url} --model {write_tokenizer(tmp_path / 'model')}"


def test_each_page_with_commands_has_a_test_here():
    pages = {p.stem for p in PAGES if p.parent.name == "docs" and shell_code(p.read_text())}
    untested = {page for page in pages if f"test_{page.replace('-', '_')}" not in globals()}
    assert untested == {"gpus"}  # It needs a GPU. test_jobs.py runs the script behind it.


def test_catalog(own):
    sweep, chosen = map(json.loads, follow("catalog", own).splitlines())
    assert max(row["conc"] for row in sweep) == 64
    assert {row["conc"] for row in chosen} == {4, 8}


def test_compare(workspace):
    for key in ("kimik2.5-b", "kimik2.5-a"):
        workspace.add(key, conc=(1,), image="nightly:1", model_prefix="kimi")
        recipe = workspace.recipes[key]
        recipe["roles"] = {"engine": {"image": "host", "gpus": 1}}
        recipe["args"]["tpot-ms"] = "{{ image[-1] | int * 50 }}"
    commit(write(workspace.save().root, {"nightlies.txt": "nightly:1\nnightly:2\n"}))
    git(workspace.root, "switch", "-c", "change")
    workspace.recipes["kimik2.5-a"]["args"]["slots"] = 4
    commit(workspace.save().root)
    instead = {
        "KEY_A KEY_B": "kimik2.5-a kimik2.5-b",
        "KEY": "kimik2.5-a",
        "NEW_IMAGE": "nightly:2",
    }
    shorter = {"--repeats 3": "--repeats 1", "ab ": "ab --repeats 1 ", "--conc 64": "--conc 1"}
    first = "git switch main\ntokendyno run --official\ngit switch change\n"
    said = follow("compare", workspace.root, instead | shorter, first)
    assert "The first bad image is nightly:2" in said


def test_dashboard(tmp_path):
    tokendyno("import", "a.json", cwd=write(tmp_path, {"a.json": json.dumps(CURVE)}))
    serve = (
        "command tokendyno serve --port 0 >serving &\n"
        "until URL=$(grep -so 'http://[^ ]*' serving); do kill -0 $!; sleep 0.1; done"
    )
    instead = {"tokendyno serve": serve, "'http://127.0.0.1:8050/": '"$URL"\''}
    program("curl")
    said = follow("dashboard", tmp_path, instead, no_proxy="127.0.0.1")
    assert "H200" in said
    assert "requests/s each" in said
    assert '"tput_per_gpu":1500' in said.splitlines()[-1]
    assert (tmp_path / "site/index.html").exists()


def test_datasets(tmp_path, load_flags):
    write(tmp_path, {"prompts.jsonl": '{"turns": ["t1 t2", "t3"]}'})
    said = follow("datasets", tmp_path, {"--model MODEL": f"{load_flags} --json", "512": "4"})
    assert json.loads(said)["completed"] == 2


def test_tune(workspace):
    workspace.add(conc=(1,), args={"tpot-ms": 40}, arms=[{"tp": 4}])
    said = follow("tune", workspace.root, {"KEY": "fake --max-launches 2 --margin 0.9"})
    assert "--max-launches 2 ended the search." in said


def test_github(own):
    follow("github", own)
    assert "OWNER/tokendyno@COMMIT" in (own / ".github/workflows/tokendyno-gate.yml").read_text()


def test_inferencex(tmp_path):
    root = tmp_path / "checkout"
    shutil.copytree(shared("data/catalog-2026-08"), root, copy_function=shutil.copyfile)
    root.chmod(0o755)
    commit(root)
    write(root, {"results/a.json": json.dumps(CURVE)})
    said = follow("inferencex", root, CUDA_VISIBLE_DEVICES="")
    assert "Added 2 rows." in said
    assert "2 skipped" in said


def test_load(tmp_path, load_flags):
    given = "--base-url http://127.0.0.1:8000 --model HuggingFaceTB/SmolLM2-135M-Instruct"
    shorter = {"--osl 128 --conc 32 --num-prompts 320": "--osl 4 --conc 2 --num-prompts 4"}
    follow("load", tmp_path, {given: load_flags, "--num-warmups 64": "--num-warmups 2"} | shorter)
    [saved] = tmp_path.glob("*.json")
    assert json.loads(saved.read_text())["total_input_tokens"] == 4 * 1024


def test_probes(tmp_path, load_flags):
    # Here is no GPU, so nvidia-smi's log is made beforehand: eight GPUs at 500 W, for a while.
    moments = (datetime.now(UTC) + timedelta(seconds=n) for n in range(-2, 120))
    lines = (f"{at:%Y/%m/%d %H:%M:%S}.000, {gpu}, 500.00 W" for at in moments for gpu in range(8))
    write(tmp_path, {"log": "\n".join(("timestamp, index, power.draw [W]", *lines))})
    instead = {
        "load ...": f"load {load_flags} --isl 8 --osl 4 --num-prompts 2",
        "8 ...": "8 --conc 2",
    }
    follow("probes", tmp_path, instead, "nvidia-smi() { cat log; }\n")
    assert api.rows(tmp_path)[0]["avg_power_w"] == pytest.approx(500)


def test_pull_requests(own):
    git(own, "update-ref", "refs/remotes/origin/main", "main")
    write(own, {"body.md": "A newer image, and H200."})
    said = follow("pull-requests", own, TITLE="Bump Kimi")
    assert "v0.26.0" in said
    assert len(api.plan(own, "kimik2.5-int4-h200-vllm")) == 15


def test_results(tmp_path):
    raw = {"max_concurrency": 4, "completed": 40, "duration": 10, "total_token_throughput": 8000}
    files = {
        "agg_dsr1_8k1k.json": CURVE[0],
        "api-dumps/a.json": CURVE[1],
        "bench/a.json": raw | {"model_id": "m", "output_throughput": 4000, "median_ttft_ms": 9},
    }
    write(tmp_path, {name: json.dumps(content) for name, content in files.items()})
    # tests/store/test_transfer.py has the S3 server.
    said = follow("results", tmp_path, {"/shared/bench": "copy", "s3://bucket/bench": "copy"})
    assert "Already there: 3." in said
    assert sorted(row["tput_per_gpu"] for row in api.rows(tmp_path)) == [1000, 1000, 2000]


def test_search(workspace):
    workspace.add("my-config", args={"tpot-ms": 10})
    said = follow("search", workspace.root, {"my-config": "my-config --max 2"})
    assert "every objective is concurrency 2." in said


def test_slurm(workspace, slurm):
    workspace.settings(fleet={"b200": {"executor": "slurm", "gpus-per-node": 8}})
    said = follow("slurm", workspace.add(conc=(1,), runner="b200").root)
    assert "1 measured" in said
    assert len(slurm.jobs()) == 1


def test_sweeps(workspace):
    commit(workspace.add("kimik2.5-a", conc=(1,)).root)
    said = follow("sweeps", workspace.root)
    assert "1 measured" in said
    assert "1 reused" in said


def test_traces(tmp_path, load_flags):
    request = {"timestamp": 0, "input_length": 40, "output_length": 4, "hash_ids": [0]}
    turn = {"in": 40, "out": 4, "hash_ids": [0, 1], "think_time": 0.1}
    talk = {"id": "a", "block_size": 32, "hash_id_scope": "local", "requests": [turn, turn]}
    write(
        tmp_path, {"mooncake.jsonl": json.dumps(request), "conversations/a.json": json.dumps(talk)}
    )
    instead = {"--model MODEL": f"{load_flags} --json", "16 --duration 3600": "2 --duration 2"}
    requests, conversations = map(json.loads, follow("traces", tmp_path, instead).splitlines())
    assert requests["total_input_tokens"] == 40
    assert conversations["completed"] >= 4
