"""Images that are no container: an endpoint that somebody else runs, and a pip requirement."""

from pathlib import Path

import pytest

from support.harness import commit, shared, write
from support.loads import logged_requests, serving
from support.workspace import FAKE_SERVER, counts
from tokendyno.artifacts import pip
from tokendyno.artifacts.prepared import quiet
from tokendyno.model.failures import LaunchError
from tokendyno.model.images import image_mistake

TIMES = ("--ttft-ms", 150, "--tpot-ms", 50, "--finish-ms", 40)
# A build backend in the project itself, so that building it needs no index.
BACKEND = """
    import pathlib, zipfile

    def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
        compile(source := pathlib.Path("engine.py").read_text(), "engine.py", "exec")
        name, about = "engine-1-py3-none-any.whl", "engine-1.dist-info/"
        with zipfile.ZipFile(f"{wheel_directory}/{name}", "w") as wheel:
            wheel.writestr("engine.py", source)
            wheel.writestr(about + "METADATA", "Metadata-Version: 2.1\\nName: engine\\nVersion: 1")
            wheel.writestr(about + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
            wheel.writestr(about + "entry_points.txt", "[console_scripts]\\nengine = engine:main")
            wheel.writestr(about + "RECORD", "")
        return name
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def at_endpoint(workspace, url, **recipe):
    workspace.add(image=f"endpoint:{url}/v1", conc=[1], arms=[{}])
    for name in ("runner", "precision", "framework"):
        del workspace.configs["fake"][name]
    workspace.recipes["fake"] = {
        "configs": ["fake"],
        "workload": {"requests": 2, "warmup": 0},
    } | recipe
    return workspace.save()


def test_an_endpoint_needs_no_hardware_gets_only_its_own_key_and_is_never_reused(
    workspace, tmp_path
):
    env = {"OPENAI_API_KEY": "for-another-host", "ITS_KEY": "its-own-key"}
    with serving(*TIMES, "--log-requests", tmp_path / "log") as server:
        at_endpoint(workspace, server.url).run(env=env)
        at_endpoint(workspace, server.url, secrets=["ITS_KEY"]).run(env=env)
        assert "ITS_KEY, is not set" in workspace("run", status=1).stderr
    sent = logged_requests(tmp_path / "log")
    assert [r["headers"].get("authorization") for r in sent[::2]] == [None, "Bearer its-own-key"]
    assert sent[0]["path"] == "/v1/chat/completions"
    row = workspace.valid_rows()[0]
    assert (row["hw"], row["framework"], row["gpus"]) == ("endpoint", "127.0.0.1", 0)
    assert row["tput_per_gpu"] == row["total_token_throughput"]
    assert "an endpoint can change unseen" in workspace("plan").stdout

    workspace.settings(**{"token-prices": {"fake": {"input": 1, "output": 10}}})
    (ranked,) = workspace.json("cost", "--interactivity", 1)
    tokens = row["total_input_tokens"], row["total_output_tokens"]
    assert ranked["usd_per_mtok"] == pytest.approx((tokens[0] + 10 * tokens[1]) / sum(tokens))


def test_each_night_is_judged_against_the_nights_before(workspace):
    with serving(*TIMES) as server:
        nights = [at_endpoint(workspace, server.url).run() for _ in range(4)]
    with serving("--port", server.port, "--ttft-ms", 600, "--tpot-ms", 200):
        slow = workspace.run()
    verdicts = {each["metric"]: each for each in slow["history"]["points"]}
    assert ("history" in nights[0], verdicts["median_intvty"]["samples"]) == (False, [4, 1])
    assert verdicts["median_intvty"]["verdict"] == "worse"
    assert workspace.json("compare", "history", slow["run"])["points"] == slow["history"]["points"]


def test_429_is_counted_as_such(workspace, tmp_path):
    reply = b"HTTP/1.1 429 -\r\nContent-Length: 29\r\n\r\nToo long a queue. Slow down!\n"
    with serving("--recording", write(tmp_path, {"429": reply}) / "429") as server:
        assert "limits its clients" in at_endpoint(workspace, server.url)("run", status=1).stderr
    [row] = workspace.rows()
    assert (row["rate_limited"], row["failures"]) == (2, {"http-429": 2})


def test_an_endpoint_is_searched_and_evaluated(workspace):
    check = {
        "data": str(shared("data/gsm8k/test.jsonl")),
        "limit": 2,
        "max-tokens": 2,
        "pass-mark": 0,
    }
    with serving(*TIMES) as server:
        at_endpoint(workspace, server.url, eval=check).run("--evals-only")
        assert workspace.json("search", "fake", "--slo", "p99_ttft=5", "--max", 1)["conc"] == 1
    assert workspace.valid_rows()[0]["n_eff"] == 2


@pytest.fixture
def engine(tmp_path):
    """Commits a version of an engine with some milliseconds a token."""
    root = write(tmp_path / "engine", {"pyproject.toml": PROJECT, "backend.py": BACKEND})

    def release(tpot):
        source = FAKE_SERVER.read_text().replace(
            "type=float, default=5)", f"type=float, default={tpot})"
        )
        return commit(write(root, {"engine.py": source.encode()}))

    release.root, release.image = root, f"pip:engine @ git+file://{root}@main"
    return release


def built_from(workspace, engine):
    recipe = {"command": ["engine", "--port", "{{ port }}"]}
    return workspace.add(image=engine.image, conc=[1], args={"tpot-ms": None}, recipe=recipe)


def test_a_branch_is_built_and_measured_again_only_when_it_has_moved(workspace, engine):
    first = engine(50)
    assert counts(built_from(workspace, engine).run()) == {"measured": 1}
    assert counts(workspace.run()) == {"reused": 1}
    second = engine(60)
    assert counts(workspace.run()) == {"measured": 1}
    assert [first in row["engine"] for row in workspace.rows()] == [True, False]
    assert second in workspace.rows()[1]["engine"]


def test_bisect_finds_the_commit_and_skips_one_that_does_not_build(workspace, engine):
    good, _, broken, bad, _ = map(engine, [40, 40, "!", 160, 160])
    flags = ["--commits", f"{good}..main", "--conc", 1, "--metric", "median_intvty", "--repeats", 2]
    found = built_from(workspace, engine).json("bisect", "fake", *flags)
    assert found["first_bad"].endswith(bad)
    assert [image[-40:] for image in found["skipped_images"]] == [broken]


def test_tune_tries_images_and_writes_the_one_that_wins(workspace, engine):
    slow, fast = (engine.image.replace("@main", f"@{engine(tpot)}") for tpot in (150, 40))
    engine.image = slow
    tuned = built_from(workspace, engine).json("tune", "fake", "--try", f"image={fast}", "--write")
    assert (tuned["verdict"], tuned["best"]["image"]) == ("better", fast)
    assert [row["image"] for row in workspace.json("plan")] == [fast]


def test_a_failed_build_shows_its_log_and_leaves_nothing_and_an_edit_is_seen(
    engine, tmp_path, monkeypatch
):
    monkeypatch.setenv("TOKENDYNO_CACHE", str(tmp_path / "cache"))
    engine("!")
    with pytest.raises(LaunchError, match="SyntaxError"):
        pip.install("./engine", tmp_path, quiet)
    assert not [each for each in tmp_path.glob("cache/pip/envs/*") if each.is_dir()]
    for tpot in (71, 72):
        engine(tpot)
        prefix = Path(pip.install("./engine", tmp_path, quiet).source)
        assert f"default={tpot})" in next(prefix.rglob("engine.py")).read_text()


def test_a_real_release_is_installed_from_the_index(tmp_path):
    image = pip.install("cowsay==6.1", tmp_path, quiet)
    assert image.digest.startswith("cowsay==6.1 (")
    assert Path(image.source, "bin/cowsay").exists()


@pytest.mark.parametrize(
    ("image", "fix"),
    [
        ("pypi:vllm", 'Did you mean "pip:vllm"?'),
        ("PIP:vllm==1", 'Did you mean "pip:vllm==1"?'),
        ("https://api.example.com/v1", '"endpoint:https://api.example.com/v1"'),
        ("endpoint:api.example.com", "endpoint:https://HOST/v1"),
        ("vllm latest", "Give a container image"),
    ],
)
def test_an_image_of_no_known_form_is_refused(workspace, image, fix):
    assert fix in image_mistake(image)
    if image.startswith("pypi"):
        assert fix in workspace.add(image=image)("plan", status=2).stderr
