"""The public Python API keeps its names, and gives what the commands give."""

import inspect
import json
import math

import pytest

from support.docs import example
from support.fake_server import write_tokenizer
from support.harness import edit, tokendyno, tokendyno_json
from support.loads import serving
from tokendyno import api

# A star stands between the parameters that go by place and those that go by name.
SIGNATURES = {
    "plan": "workspace *keys since=None conc=() image=None args=None env=None",
    "run": "workspace *keys since=None conc=() image=None args=None env=None force=False "
    "repeats=1 official=False",
    "rows": "workspace * run=None kind=None valid=False official=False",
    "compare": "workspace base new=None * margin=0.02",
    "measure": "url load * headers=None workers=None progress=None stop=None",
    "Load": "* model tokenizer=None endpoint='/v1/completions' isl=1024 osl=128 range_ratio=1.0 "
    "prefix_len=0 chat_template=False requests=None warmup=0 conc=None request_rate=None "
    "burstiness=1.0 trace=None trace_speed=1.0 duration_seconds=None seed=0 salt=None "
    "ignore_eos=None extra_body=<factory> stall_timeout_seconds=600.0 max_failed=0.05 "
    "percentiles=(90,99,99.9) goodput_ms=<factory> detailed=False",
}
REQUEST = (
    "sent_ms input_tokens output_tokens ttft_ms tpot_ms e2el_ms chunks cached_tokens send_delay_ms "
    "failure error name turn"
)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_only_gains_names_that_have_defaults(name):
    signature = inspect.signature(getattr(api, name))
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    text = str(inspect.Signature(bare))[1:-1].replace("(90, 99, ", "(90,99,")
    now, promised = text.split(", "), SIGNATURES[name].split()
    by_place = next(n for n, word in enumerate(promised, 1) if word.startswith("*"))
    assert now[:by_place] == promised[:by_place]
    assert set(promised) <= set(now)
    assert all("=" in word for word in set(now) - set(promised))


def test_the_promised_names_are_there():
    assert {*SIGNATURES, "Outcome", "InputError", "Failure"} <= set(api.__all__)
    for name in ("valid", "reasons", "warnings", "result", "requests"):
        assert hasattr(api.Outcome, name)


def test_the_functions_give_the_commands_json(first_store):
    flags = "tiny-fp8-*", "--conc", 2, "--arg", "slots=8", "--arg", "fast", "--env", "N=1"
    planned = api.plan(
        first_store, "tiny-fp8-*", conc=[2], args={"slots": 8, "fast": True}, env={"N": "1"}
    )
    assert planned == tokendyno_json("plan", *flags, cwd=first_store) != []
    exported = tokendyno("export", "--kind", "load", "--official", cwd=first_store).stdout
    assert api.rows(first_store, kind="load", official=True) == json.loads(exported) != []
    compared = tokendyno_json("compare", "official", "e6e2", cwd=first_store)
    assert api.compare(first_store, "official", "e6e2") == compared
    assert compared["points"]


def test_bad_input_raises_with_its_place(first_store):
    for call in (
        lambda: api.rows(first_store / "absent"),
        lambda: api.run(first_store, repeats=0),
        lambda: api.compare(first_store, "official", "e6e2", margin=math.nan),
    ):
        with pytest.raises(api.InputError):
            call()
    edit(first_store / "recipes/tiny.yaml", "  env:", "  envs:")
    with pytest.raises(api.InputError) as raised:
        api.plan(first_store)
    assert ("recipes/tiny.yaml", 4) in [(p.file, p.line) for p in raised.value.problems]


def test_the_pages_example_measures_a_workspace_as_the_command_would(starter, monkeypatch):
    edit(starter.root / "configs/cpu-master.yaml", "conda:llama.cpp=9222=cpu*", "host")
    monkeypatch.chdir(starter.root)
    exec(example("docs/python.md", "A workspace", "python"), names := {})
    again = starter.run("--conc", 1, "--arg", "threads=1")
    assert (names["new"]["measured"], again["reused"]) == (1, 1)
    assert names["new"].keys() == again.keys()


@pytest.mark.alone
def test_the_pages_example_measures_a_running_server(tmp_path):
    code = example("docs/python.md", "A running server", "python")
    code = code.replace("Qwen/Qwen3-8B", str(write_tokenizer(tmp_path)))
    with serving() as server:
        exec(code.replace("http://127.0.0.1:8000", server.url), names := {})
    outcome = names["outcome"]
    assert outcome.result["total_output_tokens"] == 16 * 8
    assert all(hasattr(outcome.requests[0], name) for name in REQUEST.split())


def test_a_load_tells_its_progress_and_a_stop_gives_its_reason(tmp_path):
    told = []
    load = api.Load(model=str(write_tokenizer(tmp_path)), isl=8, osl=8, requests=1000, conc=1)
    with serving() as server:
        outcome = api.measure(
            server.url, load, progress=told.append, stop=lambda: "Enough." if told else None
        )
    assert (told[0].phase, told[0].failed, told[0].total) == ("measuring", 0, 1000)
    assert told[0].done < 1000
    assert not outcome.valid
    assert any(reason.code and "Enough." in reason.message for reason in outcome.reasons)
