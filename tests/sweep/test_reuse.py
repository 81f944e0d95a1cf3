"""A result is reused only when all that could move it is known to be the same."""

import os
import sys
import time

import pytest
from msgspec.structs import replace

from support.harness import commit, write
from support.launches import stand_in
from support.results import store_run
from support.workspace import FAKE_SERVER, counts
from tokendyno import api
from tokendyno.artifacts.hashes import hash_path
from tokendyno.artifacts.surroundings import fleet_facts
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.point import Launch
from tokendyno.results.current import current_here
from tokendyno.store.store import open_store

DAY = 86_400


def again(workspace):
    (point,) = api.plan(workspace.root)
    assert point["measured"] or point["again"]
    return point["again"]


def only_measurement(workspace):
    store = open_store(workspace.root)
    return store.measurement(store.results()[-1].id)


def test_each_change_outside_git_is_seen_and_named(workspace, tmp_path, monkeypatch):
    site = tmp_path / "packages"
    write(
        tmp_path, {"draft/model.safetensors": "1", "engine.conf": "1", "packages/kernels.py": "1"}
    )
    stand_in(tmp_path / "bin", "tune", "#!/bin/sh\n")
    start = f'tune\n{sys.executable} -c "import kernels"\nexec "$@"\n'
    write(workspace.root, {"start.sh": start, "local.json": "1", ".gitignore": "*.log\nlocal.json"})
    args = {"draft": "../draft", "config": str(tmp_path / "engine.conf"), "own": "local.json"}
    workspace.add(conc=[1], args=args, recipe={"inherit": ["TUNE_*"]})
    workspace.recipes["fake"]["command"][:0] = ["sh", "start.sh"]
    commit(workspace.save().root)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(site))
    workspace.run()
    assert again(workspace) is None

    for file in ("draft/model.safetensors", "engine.conf", "bin/tune", "packages/kernels.py"):
        content = (path := tmp_path / file).read_bytes()
        path.write_bytes(content + b"#")
        assert file.removeprefix("bin/").removesuffix("/model.safetensors") in again(workspace)
        path.write_bytes(content)
    for name in ("TUNE_LEVEL", "LD_PRELOAD"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "")
            assert again(workspace) == f"the variable {name} has changed"
    assert again(workspace) is None

    write(workspace.root, {"local.json": "2"})
    assert "measured again: local.json has changed." in workspace("run").stderr
    write(workspace.root, {"start.sh": start + "true\n"})
    assert "1 point to measure again: start.sh changed." in workspace("plan").stdout


def test_a_rewrite_of_one_byte_of_a_large_file_is_seen_though_its_date_is_put_back(tmp_path):
    file = tmp_path / "model.gguf"
    with file.open("wb") as weights:
        weights.truncate(260 << 20)
    before, status = hash_path(file), file.stat()
    with file.open("r+b") as weights:
        weights.seek(1_234_567)
        weights.write(b"x")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hash_path(file) != before


def test_what_the_server_writes_does_not_count_until_someone_edits_it(workspace, tmp_path):
    writes = (
        f"mkdir -p kernels; echo $$ | tee kernels/$$ stats.json {tmp_path}/out.txt; ls kernels/"
    )
    workspace.add(conc=[1]).behind(f'{writes}; exec "$@"')
    assert counts(workspace.run()) == counts(workspace.run("--force")) == {"measured": 1}
    assert counts(workspace.run()) == {"reused": 1}
    write(workspace.root, {"stats.json": "edited"})
    assert again(workspace) == "stats.json has changed"


def test_what_one_launch_writes_is_an_input_to_another(workspace):
    workspace.add("tuner", conc=[1]).behind('echo $$ > tuned.json; exec "$@"', "tuner").run()
    workspace.add("user", conc=[1], args={"config": "tuned.json"}).run("user")
    workspace.run("tuner", "--force")
    assert [point["again"] for point in api.plan(workspace.root)] == [
        None,
        "tuned.json has changed",
    ]


def test_a_server_gets_few_variables_and_an_engines_own_is_named(workspace):
    workspace.add(conc=[1], recipe={"inherit": ["SGLANG_MINE"]}).behind('env > env.log; exec "$@"')
    env = dict.fromkeys(["VLLM_ATTENTION_BACKEND", "SGLANG_MINE", "NCCL_ALGO", "OTHER"], "1")
    said = workspace("run", env=env).stderr
    given = {line.partition("=")[0] for line in (workspace.root / "env.log").read_text().split()}
    assert given & env.keys() == {"SGLANG_MINE", "NCCL_ALGO"}
    (told,) = (line for line in said.splitlines() if "Not passed" in line)
    assert {name for name in env if name in told} == {"VLLM_ATTENTION_BACKEND"}


@pytest.mark.parametrize(
    ("fleet", "differs"),
    [
        ({"runtime-args": ["--cpus=1"]}, True),
        ({"mounts": ["/raid:/raid"]}, True),
        ({"partition": "other"}, True),
        ({"sbatch": ["--cpus-per-task", "2"]}, True),
        ({"sbatch": ["--qos", "low", "-Ame"], "time-limit": "30", "account": "me"}, False),
    ],
)
def test_a_fleets_setting_counts_if_it_reaches_the_server(fleet, differs):
    launch = Launch(image="vllm/vllm-openai:v1", model="m", runner="b200", gpus=1)
    sides = (Fleet.model_validate({"executor": "slurm"} | more) for more in ({}, fleet))
    old, new = (fleet_facts(launch, side) for side in sides)
    assert (old != new) == differs


def test_an_unpinned_launch_is_measured_again_unless_its_run_was_cut_short(workspace, tmp_path):
    stand_in(tmp_path / "bin", "pip", "#!/bin/sh\n")
    step = [str(tmp_path / "bin/pip"), "install", "kernels"]
    workspace.add(conc=[1], recipe={"setup": [step]}).run()
    assert again(workspace).endswith("is not pinned. Write kernels==VERSION")
    made = only_measurement(workspace)
    store_run(workspace.root, [], reused=[made], state="interrupted")
    assert counts(workspace.run()) == {"reused": 1}
    assert counts(workspace.run()) == {"measured": 1}


def test_no_clock_brings_back_what_was_measured_before_a_forced_run(workspace):
    workspace.add(conc=[1]).run()
    made, ahead = only_measurement(workspace), time.time() + 30 * DAY
    skewed = replace(made, id="f" * 16, started=ahead, finished=ahead, sequence=ahead)
    store_run(workspace.root, [replace(skewed, provenance=replace(made.provenance, boot=None))])
    forced = workspace.run("--force")
    last = workspace.run("--repeats", 2)
    assert counts(forced) == counts(last) == {"measured": 1}
    rows = api.rows(workspace.root, run=last["run"])
    assert [row["run"] for row in rows] == [forced["run"], last["run"]]
    assert open_store(workspace.root).latest_results()[0].run == last["run"]


def test_a_scripts_result_is_reused_for_a_week(workspace):
    load = f"{sys.executable} -m tokendyno load --port $PORT --model m --tokenizer $MODEL"
    script = f"""
        pip install pandas --dry-run --help > /dev/null || true
        {sys.executable} -S {FAKE_SERVER} --port $PORT --ttft-ms 150 --tpot-ms 50 --finish-ms 40 &
        until curl -sf localhost:$PORT/health; do sleep 0.1; done
        {load} --isl 8 --osl 4 --num-prompts 2 --result-filename /workspace/$RESULT_FILENAME.json
    """
    workspace.add(conc=[1]).recipes.clear()
    write(workspace.save().root, {"benchmarks/single_node/fake_fp8_cpu.sh": script})
    (workspace.root / "recipes/test.yaml").unlink()
    workspace.run()
    assert again(workspace) is None
    assert 'unpinned: "pip install pandas' in workspace("plan").stdout
    with pytest.MonkeyPatch.context() as patch:
        later = time.time() + 8 * DAY
        patch.setattr(time, "time", lambda: later)
        assert "for a week at most" in again(workspace)


def test_a_result_of_the_first_release_stays_on_its_curve_while_it_matches(workspace):
    write(workspace.root, {"start.sh": 'exec "$@"\n'})
    workspace.add(conc=[1]).recipes["fake"]["command"][:0] = ["sh", "start.sh"]
    workspace.save().run()
    made = only_measurement(workspace)
    servers = tuple(replace(server, sources={}) for server in made.point.launch.servers)
    point = replace(made.point, launch=replace(made.point.launch, servers=servers))
    resolved = replace(made.resolved, surroundings=None)
    early = replace(
        made, id="e" * 16, point=point, fingerprint=point.fingerprint, resolved=resolved
    )
    store_run(workspace.root, [early], official=True)
    assert list(current_here(open_store(workspace.root))) == [early.fingerprint]
    write(workspace.root, {"start.sh": 'exec nice "$@"\n'})
    assert early.fingerprint not in current_here(open_store(workspace.root))
