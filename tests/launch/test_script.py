"""An InferenceX script outside a container: its scratch copy, its result and its failures."""

import pytest

from support.harness import write
from support.launches import alive, launch, resolve
from tokendyno.catalog.fleet import Fleet
from tokendyno.inferencex.outputs import json_object_in
from tokendyno.launch.script import run_script
from tokendyno.launch.site import Site
from tokendyno.model.failures import LaunchError
from tokendyno.model.point import Script


def result_of(root, text, fleet=None):
    fleet = fleet or Fleet()
    write(root, {"benchmarks/run.sh": text, "result.json": '{"stale": true}'})
    wanted = launch(script=Script(path="benchmarks/run.sh", env={"CONC": "4"}))
    site = Site(root=root, folder=root / ".tokendyno/boot", fleet=fleet)
    with run_script(wanted, resolve(root, wanted, fleet), site) as finished:
        if finished.error:
            raise finished.error
        return json_object_in(finished.checkout / "result.json")


def test_a_script_writes_into_a_copy_and_its_server_is_stopped_for_it(tmp_path):
    text = """
        sleep 600 &
        echo samples > "${POWER:-/workspace}/gpu_metrics.csv"
        echo changed > benchmarks/notes
        cat > /workspace/$RESULT_FILENAME.json <<END
        {"conc": $CONC, "server": $!, "weights": "$MODEL_PATH",
         "std": NaN, "other": "/srv/workspace"}
        END
    """
    write(tmp_path, {"benchmarks/notes": "as it was", "staged/config.json": "{}"})
    result = result_of(tmp_path, text, Fleet(models={"a label": "staged"}))
    assert not alive(result.pop("server"))
    staged = str(tmp_path / "staged")
    assert result == {"conc": 4, "weights": staged, "std": None, "other": "/srv/workspace"}
    assert (tmp_path / "benchmarks/notes").read_text() == "as it was"
    left = sorted(file.name for file in (tmp_path / ".tokendyno/boot").iterdir())
    assert left == ["gpu_metrics.csv", "script.log"]


@pytest.mark.parametrize(
    ("text", "said", "cause"),
    [
        ("echo {} > $RESULT_FILENAME.json; exit 2", "exited with status 2", "script"),
        ("echo CUDA out of memory > /workspace/server.log; exit 1", "CUDA out", "out-of-memory"),
    ],
)
def test_a_script_that_fails_is_explained(tmp_path, text, said, cause):
    with pytest.raises(LaunchError, match=said) as caught:
        result_of(tmp_path, text)
    assert caught.value.cause == cause


def test_a_large_file_that_a_script_edits_in_place_stays_as_it_was(tmp_path):
    large = bytes(9 << 20)
    write(tmp_path, {"prompts.jsonl": large})
    result_of(tmp_path, "echo more >> prompts.jsonl; echo {} > $RESULT_FILENAME.json")
    assert (tmp_path / "prompts.jsonl").stat().st_size == len(large)
