"""What a launch's names stand for: its program, its conda build and its model."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import numpy as np
import pytest

from support.harness import ROOT, program, write
from support.launches import launch, resolve, server, stand_in
from tokendyno.artifacts import conda
from tokendyno.artifacts.prepared import quiet
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.failures import LaunchError

LOAD_GGUF = server("true", "@{gguf:Q8_0}")
RESOLVE = """
import pathlib, sys
from support.launches import launch, resolve, server
from tokendyno.model.failures import LaunchError
wanted = launch(server("true", "@{gguf:q4_k_m}"), model=sys.argv[1])
try:
    print(resolve(pathlib.Path(), wanted).gguf["q4_k_m"])
except LaunchError as error:
    print(error.cause)
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENDYNO_CACHE", str(tmp_path / "cache"))


def engine_of(root, *argv, **fields):
    return resolve(root, launch(server(*argv, **fields))).resolved.engine


@pytest.mark.parametrize(
    "argv",
    [
        (sys.executable, "-X", "utf8", "serve.py", "--log", "out.txt"),
        ("env", "A=1", sys.executable, "serve.py"),
        ("sh", "-c", "exec python3 serve.py > out.txt"),
        (sys.executable, "-m", "kernels.serve"),
        ("./stub",),
        ("./mpirun", "-n", "1", "./stub"),
    ],
)
def test_a_host_programs_hash_follows_its_code_and_not_its_output(tmp_path, argv):
    write(tmp_path, {"serve.py": "import kernels", "kernels/__init__.py": "", "out.txt": ""})
    stand_in(tmp_path, "stub", f"#!{sys.executable}\nfrom kernels import main")
    stand_in(tmp_path, "mpirun", "#!/bin/sh")
    before = engine_of(tmp_path, *argv)
    write(tmp_path, {"out.txt": "a log", "kernels/__pycache__/a.pyc": "compiled"})
    assert engine_of(tmp_path, *argv) == before
    write(tmp_path, {"kernels/attention.py": "faster"})
    assert engine_of(tmp_path, *argv) not in (before, None)


@pytest.mark.skipif(sys.platform != "linux", reason="libraries are listed by ldd")
def test_a_host_programs_hash_follows_its_own_libraries(tmp_path):
    def build(*args):
        subprocess.run([program("cc"), *args], cwd=tmp_path, check=True)

    write(tmp_path, {"main.c": "int f(void); int main(void) { return f(); }"})
    write(tmp_path, {"f.c": "int f(void) { return SPEED; }"})
    build("-shared", "-DSPEED=1", "f.c", "-o", "libf.so")
    build("main.c", "-L.", "-lf", f"-Wl,-rpath,{tmp_path}", "-o", "serve")
    before = engine_of(tmp_path, "./serve")
    build("-shared", "-DSPEED=2", "f.c", "-o", "libf.so")
    assert engine_of(tmp_path, "./serve") != before


def test_a_missing_host_program_is_found_early_unless_the_nodes_may_have_it(tmp_path):
    wanted = launch(server("no-such-engine"))
    with pytest.raises(LaunchError, match='"no-such-engine" was not found'):
        resolve(tmp_path, wanted)
    assert resolve(tmp_path, wanted, Fleet(executor="slurm")).resolved.engine is None


@pytest.mark.parametrize(
    "spec",
    [
        "llama.cpp=9222=cpu*",
        " llama.cpp 9222 cpu* ",
        "llama.cpp==9222=cpu*",
        "llama.cpp=b9222=cpu*",
        "conda-forge::llama.cpp=9222=cpu*",
        "llama.cpp@9222=cpu*",
        "llama.cpp-9222-cpu*",
    ],
)
def test_a_conda_spec_may_be_spelled_in_many_ways(spec):
    assert list(map(str, conda.parse(spec))) == ["llama.cpp ==9222 cpu*"]


@pytest.mark.parametrize(
    ("spec", "said"),
    [("", "no conda spec"), ("other::llama.cpp", "Only conda-forge"), ("llama.cpp=1", "has no")],
)
def test_a_bad_conda_spec_is_a_missing_image(spec, said):
    with pytest.raises(LaunchError, match=said) as caught:
        conda.install(spec, quiet)
    assert caught.value.cause == "missing-image"


def test_an_interrupted_install_is_done_again_and_only_once(tmp_path):
    prefix = Path(conda.install("libzlib", quiet).source)
    for file in [prefix / ".tokendyno-complete", *prefix.glob("lib/libz*")]:
        file.unlink()
    steps = []
    with ThreadPoolExecutor() as pool:
        tries = [pool.submit(conda.install, "libzlib", lambda *s: steps.append(s)) for _ in "ab"]
    assert {each.result().source for each in tries} == {str(prefix)}
    assert list(prefix.glob("lib/libz*"))
    assert len([1 for what, done, total in steps if what.startswith("Inst") and done == total]) == 1


def test_staged_weights_have_a_revision_that_follows_them(tmp_path):
    wanted, fleet = launch(server(), model="org/big"), Fleet(models={"org/big": "staged"})
    with pytest.raises(LaunchError, match=r"not at .*staged"):
        resolve(tmp_path, wanted, fleet)
    write(tmp_path, {"staged/config.json": "{}", "staged/model.safetensors": "old"})
    before = resolve(tmp_path, wanted, fleet)
    assert before.model == str(tmp_path / "staged")
    write(tmp_path, {"staged/download.log": "a note"})
    assert resolve(tmp_path, wanted, fleet) == before
    write(tmp_path, {"staged/model.safetensors": "new"})
    assert resolve(tmp_path, wanted, fleet).resolved != before.resolved


def test_under_slurm_missing_weights_are_left_to_the_nodes_only_on_their_own_disks(tmp_path):
    def resolved(*mounts):
        models = {"org/big": f"{tmp_path}/raid/big"}
        fleet = Fleet(executor="slurm", models=models, mounts=list(mounts))
        return resolve(tmp_path, launch(server(), model="org/big"), fleet)

    raid = f"{tmp_path}/raid:/raid"
    assert resolved(raid).model == f"{tmp_path}/raid/big"
    write(tmp_path, {"raid/other/config.json": "{}"})
    for mounts in ([], [raid]):
        with pytest.raises(LaunchError, match=r"not at .*raid/big.*mounts"):
            resolved(*mounts)
    assert resolved(f"{tmp_path}/raid/big").resolved.model_revision is None


def test_a_name_that_is_no_model_stops_an_engine_but_not_a_custom_command(tmp_path):
    assert resolve(tmp_path, launch(server("true", "@{model}"))).model == "a label"
    with pytest.raises(LaunchError) as caught:
        resolve(tmp_path, launch(server("true", "@{model}", engine="vllm")))
    assert caught.value.cause == "missing-model"


def test_a_path_is_no_label_unless_a_set_up_step_may_make_it(tmp_path):
    model = str(tmp_path / "typo")
    with pytest.raises(LaunchError, match="is not at"):
        resolve(tmp_path, launch(server(), model=model))
    assert resolve(tmp_path, launch(server(setup=(("true",),)), model=model)).model == model


def test_a_gguf_file_is_served_as_it_is_and_a_folder_is_searched_by_precision(tmp_path):
    names = ("m-IQ8_0.gguf", "m.Q8_0.gguf", "m-F16.gguf", "a-mmproj-Q8_0.gguf")
    write(tmp_path / "models", dict.fromkeys(names, ""))
    for model, file in [("models", "m.Q8_0.gguf"), ("models/m-F16.gguf", "m-F16.gguf")]:
        found = resolve(tmp_path, launch(LOAD_GGUF, model=model)).gguf["Q8_0"]
        assert found == str(tmp_path / "models" / file)
    with pytest.raises(LaunchError, match=r"precision q2_k\. It has: .*m-F16\.gguf"):
        resolve(tmp_path, launch(server("true", "@{gguf:q2_k}"), model="models"))


def tiny_llama(folder, **config):
    weights = np.arange(4 * 32, dtype="<f4").reshape(4, 32)
    about = {"dtype": "F32", "shape": weights.shape, "data_offsets": [0, weights.nbytes]}
    header = json.dumps({"model.layers.0.self_attn.k_proj.weight": about}).encode()
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 8, "vocab_size": 4}
    sizes |= {"num_key_value_heads": 1, "num_hidden_layers": 1, "max_position_embeddings": 64}
    model = {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
    files = {
        "config.json": json.dumps({"model_type": "llama", "rms_norm_eps": 1e-5} | sizes | config),
        "tokenizer.json": json.dumps({"pre_tokenizer": {"type": "ByteLevel"}, "model": model}),
        "model.safetensors": len(header).to_bytes(8, "little") + header + weights.tobytes(),
    }
    return str(write(folder, files))


def test_a_conversion_pairs_rotary_rows_and_keeps_llama_3s_scaling(tmp_path):
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    model = tiny_llama(tmp_path / "m", rope_scaling=rope | {"original_max_position_embeddings": 64})
    file = resolve(tmp_path, launch(server("true", "@{gguf:fp32}"), model=model)).gguf["fp32"]
    tensors = {each.name: each.data for each in gguf.GGUFReader(file).tensors}
    assert tensors["blk.0.attn_k.weight"][:, 0].tolist() == [0, 64, 32, 96]
    assert tensors["rope_freqs.weight"].tolist() == [1, 8]  # Waves of 6 and of 628 tokens.


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"model_type": "qwen3"}, "not an unquantized Llama"),
        ({"rope_scaling": {"type": "yarn"}}, "yarn"),
    ],
)
def test_a_model_that_would_be_converted_wrongly_is_refused(tmp_path, config, said):
    with pytest.raises(LaunchError, match=said):
        resolve(tmp_path, launch(LOAD_GGUF, model=tiny_llama(tmp_path / "m", **config)))
    assert {file.suffix for file in (tmp_path / "cache").rglob("*.*")} <= {".lock"}


class Hub(BaseHTTPRequestHandler):
    """One repository of GGUF files, whose downloads can be made to fail."""

    FILES = ("m-Q8_0.gguf", *(f"Q4/m-Q4_K_M-0000{part}-of-00002.gguf" for part in (1, 2)))

    def do_GET(self):
        about = {"id": "org/m", "sha": "a" * 40, "siblings": [{"rfilename": f} for f in self.FILES]}
        is_file = "/resolve/" in self.path
        body = self.path.encode() if is_file else json.dumps(about).encode()
        fails = self.server.broken and self.command == "GET" and "00002-of" in self.path
        self.send_response(404 if "org/m" not in self.path else 400 if fails else 200)
        self.send_header("X-Repo-Commit", about["sha"])
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.server.sent += [self.path.rpartition("/")[2]] * (is_file and not fails)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def test_a_hub_model_is_fetched_once_even_after_a_failed_download(tmp_path):
    def resolved(model):
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "PYTHONPATH": str(ROOT / "tests")}
        env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | env
        return subprocess.check_output([sys.executable, "-c", RESOLVE, model], env=env, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.broken, hub.sent = True, []
        threading.Thread(target=hub.serve_forever, args=(0.05,), daemon=True).start()
        assert resolved("org/typo") == "missing-model\n"
        assert resolved("org/m") == "failed-download\n"
        hub.broken = False
        first = resolved("org/m")
        hub.shutdown()
    assert Path(first.strip()).read_text().endswith(Hub.FILES[1])
    assert hub.sent == [Path(name).name for name in Hub.FILES[1:]]
    assert resolved("org/m") == first
