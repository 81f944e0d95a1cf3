"""Real lm-eval against servers whose answers are known."""

import json
import re
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
import pytest
from msgspec.structs import replace

from support.fake_server import write_tokenizer
from support.harness import wait_for, write
from support.results import measurement, point
from tokendyno.model.passmark import shortfall
from tokendyno.model.point import Eval
from tokendyno.model.result import result_of
from tokendyno.probes import evals
from tokendyno.probes.evals import eval_problems, run_eval
from tokendyno.probes.scores import score_fields

approx = pytest.approx


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def doubles(count):
    return jsonl(
        {"question": f"Double {n}?", "answer": f"Add.\n#### {2 * n}"} for n in range(count)
    )


def chat(content, finish="stop", field="content"):
    message = {"role": "assistant", "content": None, field: content}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def asked(body):
    return int(re.search(r"Double (\d+)", body["messages"][-1]["content"])[1])


def run(tmp_path, url, data, conc=2, tokenizer=None, stop=lambda: False, **settings):
    write(tmp_path, {"data.jsonl": data})
    settings = Eval(data="data.jsonl", **settings)
    return run_eval(
        settings, url=url, model="m", conc=conc, root=tmp_path, tokenizer=tokenizer, stop=stop
    )


def samples(report):
    return list(map(json.loads, report.attachments["samples.jsonl"].splitlines()))


def test_gsm8k_is_scored_by_strict_match_at_the_points_concurrency(tmp_path, scripted):
    replies = [
        chat("#### 7 is wrong.\n#### 0."),
        chat("#### 2", field="reasoning_content"),
        chat("It is 4."),
        chat("#### 5", finish="length"),
    ]
    bodies, together = [], threading.Barrier(4, timeout=60)

    def answer(path, body):
        if not body:
            return {"data": [{"max_model_len": 9472}]}
        bodies.append(body)
        together.wait()
        return replies[asked(body)]

    report = run(tmp_path, scripted(answer), doubles(9), conc=4, limit=4)
    names = ("score", "score_se", "em_strict", "em_flexible", "n_eff", "eval_truncated")
    assert [report.fields[name] for name in names] == approx([0.5, 12**-0.5, 0.5, 0.75, 4, 1])
    assert [(s["question"], s["score"]) for s in samples(report)] == [
        (f"Double {n}?", float(n < 2)) for n in range(4)
    ]
    assert [warning.code for warning in report.warnings] == ["eval-truncated"]
    for body in bodies:
        assert (len(body["messages"]), body["temperature"], body["max_tokens"]) == (11, 0, 5376)
        assert json.dumps(body).count("Double") == 1
    scored = [result_of(measurement(point(eval=True), probes=report.fields))]
    lax, strict = (replace(point(), eval=Eval(pass_mark=mark)) for mark in (0.5, 0.51))
    assert shortfall(scored, lax) is None
    assert "0.500 ± 0.289 on 4 questions" in shortfall(scored, strict)


def test_without_data_gsm8k_takes_its_examples_from_the_data_sets_training_split(
    tmp_path, scripted, monkeypatch
):
    # The datasets library takes a folder of the data set's name before it asks the hub.
    card = {"configs": [{"config_name": "main", "data_dir": "main"}]}
    files = {"README.md": f"---\n{json.dumps(card)}\n---\n", "main/test.jsonl": doubles(2)}
    files["main/train.jsonl"] = doubles(6).replace("Double", "Twice")
    write(tmp_path / "openai/gsm8k", files)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    url = scripted(lambda path, body: body and chat(f"#### {str(body).count('Twice') - 3}"))
    report = run_eval(Eval(), url=url, model="m", conc=2, root=tmp_path)
    assert [sample["score"] for sample in samples(report)] == [0, 1]


def test_a_named_task_never_shows_a_question_among_its_own_examples(tmp_path, scripted):
    bodies, unsteady = [], [(503, "busy")]

    def answer(path, body):
        if body and unsteady:
            return unsteady.pop()
        return body and (bodies.append(body) or chat(f"#### {2 * asked(body)}"))

    data = doubles(6).replace('"answer"', '"solution"')
    report = run(tmp_path, scripted(answer), data, task="gsm_plus", max_tokens=9)
    assert (report.fields["task"], report.fields["score"]) == ("gsm_plus", 1)
    assert [len(set(re.findall(r"Double \d", str(body)))) for body in bodies] == [6] * 6
    assert [warning.code for warning in report.warnings] == ["eval-retried"]
    assert {body["max_tokens"] for body in bodies} == {9}


def test_a_multiple_choice_task_compares_likelihoods(tmp_path, scripted):
    def answer(path, body):
        if not body:
            return None
        likelihoods = [-0.1 if word == "t7" else -5.0 for word in (*body["prompt"].split(), "t0")]
        logprobs = {"token_logprobs": likelihoods, "top_logprobs": [{"x": 0}] * len(likelihoods)}
        return {"choices": [{"index": 0, "logprobs": logprobs}]}

    choices = {"text": ["t6", "t7"], "label": ["A", "B"]}
    data = jsonl(
        {"question": f"t{n}", "choices": choices, "answerKey": "ABBB"[n]} for n in range(4)
    )
    tokenizer = str(write_tokenizer(tmp_path / "tokenizer"))
    report = run(tmp_path, scripted(answer), data, task="arc_easy", tokenizer=tokenizer)
    assert (report.fields["score"], report.fields["eval_metric"]) == (0.75, "acc,none")


def test_an_aborted_answer_is_a_failure_and_not_a_wrong_answer(tmp_path, scripted):
    broken = chat("#### 2", finish="abort")
    url = scripted(lambda path, body: body and (broken if asked(body) else chat("#### 0")))
    report = run(tmp_path, url, doubles(2), conc=1)
    assert report.fields["score"] is None
    assert [reason.code for reason in report.reasons] == ["failed-requests"]
    assert "abort" in report.reasons[0].message


def test_an_eval_can_be_stopped(tmp_path, scripted):
    report = run(tmp_path, scripted(lambda *_: None), doubles(2), stop=lambda: True)
    assert [reason.code for reason in report.reasons] == ["eval-failed"]
    assert not [c for c in psutil.Process().children() if "eval_process" in " ".join(c.cmdline())]


def test_an_eval_that_gets_no_answer_gives_up(tmp_path, scripted, monkeypatch):
    monkeypatch.setattr(evals, "STALL_SECONDS", 0)
    [reason] = run(tmp_path, scripted(lambda *_: None), doubles(2)).reasons
    assert "no answer" in reason.message


def test_lm_eval_ends_when_its_worker_is_killed(tmp_path, scripted):
    release = threading.Event()
    url = scripted(lambda path, body: body and release.wait(60) and None)
    write(tmp_path, {"data.jsonl": doubles(2)})
    code = f"""if True:
        from pathlib import Path
        from tokendyno.model.point import Eval
        from tokendyno.probes.evals import run_eval
        run_eval(Eval(data="data.jsonl"), url="{url}", model="m", conc=1, root=Path())
    """
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as worker:
        [process] = wait_for(psutil.Process(worker.pid).children)
        worker.kill()
    with suppress(psutil.NoSuchProcess):
        wait_for(lambda: process.status() == psutil.STATUS_ZOMBIE, 30)
    release.set()


def test_every_broken_line_of_the_data_is_named(tmp_path):
    lines = [doubles(1), "\n", "{oops\n", '{"question": "?"}\n', '{"question": "?", "answer": "1"}']
    write(tmp_path, {"a.jsonl": "".join(lines), "b.jsonl": "\n"})
    problems = eval_problems([Eval(data=f"{name}.jsonl") for name in "abc"], tmp_path)
    places = [(problem.file[0], problem.line) for problem in problems]
    assert places == [("a", 3), ("a", 4), ("a", 5), ("b", None), ("c", None)]


def test_a_missing_lm_eval_names_its_extra_only_if_there_is_an_eval(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lm_eval", None)
    assert eval_problems([], tmp_path) == []
    [problem] = eval_problems([Eval()], tmp_path)
    assert 'the extra "evals"' in problem.message


def test_a_task_that_no_pass_mark_can_judge_is_refused_beforehand(tmp_path):
    write(tmp_path, {"data.jsonl": jsonl([{"page": "t1 t2"}])})
    [problem] = eval_problems([Eval(task="wikitext", data="data.jsonl")], tmp_path)
    assert "no pass mark can apply" in problem.message


def test_tasks_without_a_total_are_weighted_by_their_size():
    results = {
        "n-samples": {"a": {"effective": 30}, "b": {"effective": 10}},
        "results": {
            "a": {"acc,none": 0.8, "acc_stderr,none": 0.04},
            "b": {"f1,none": 0.4, "f1_stderr,none": 0.16},
        },
    }
    fields = score_fields(results, "both", {"a": "acc,none", "b": "f1,none"})
    assert (fields["score"], fields["score_se"], fields["n_eff"]) == approx((0.7, 0.05, 40))
