"""Checks a running server's accuracy with lm-eval, and judges the score."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from tokendyno.base.data import dig
from tokendyno.base.drafts import scratch_folder
from tokendyno.base.errors import InputError, Problem, missing_extra
from tokendyno.model.point import Eval
from tokendyno.model.records import Notice
from tokendyno.probes import eval_process, gsm8k
from tokendyno.probes.eval_process import EvalJob, EvalOutcome, EvalTarget
from tokendyno.probes.questions import read_questions
from tokendyno.probes.report import Report
from tokendyno.probes.sampler import child
from tokendyno.probes.scrape import fetch

STALL_SECONDS = 1200  # Enough for the longest answer at 14 tokens a second.
TRUNCATED_WARNING = 0.02
_WAY_OUT = "Or leave evals out with --no-evals."


def missing_library() -> str | None:
    """The extra to install, if evals can't run."""
    installed = all(map(find_spec, ("lm_eval", "aiohttp", "tenacity")))
    return None if installed else missing_extra("Checking accuracy", "evals")


def eval_problems(evals: Iterable[Eval], root: Path) -> list[Problem]:
    """What would make these evals fail once the GPUs are busy. It downloads their data too."""
    distinct = {(each.task, each.data): Eval(task=each.task, data=each.data) for each in evals}
    if distinct and (missing := missing_library()):
        return [Problem(f"{missing}\n{_WAY_OUT}")]
    problems: list[Problem] = []
    for settings in distinct.values():
        try:
            job = _job(settings, root)
        except InputError as error:
            problems += error.problems
            continue
        if settings.task == gsm8k.NAME and settings.data:
            continue
        if failure := _work(job, stop=lambda: False)[0].error:
            fix = "A recipe's `eval` names the task, and with `data` a local file of questions."
            message = f'The eval "{settings.task}" cannot run: {failure}\n{fix} {_WAY_OUT}'
            problems.append(Problem(message))
    return problems


def run_eval(
    settings: Eval,
    *,
    url: str,
    model: str,
    conc: int,
    root: Path,
    tokenizer: str | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> Report:
    target = EvalTarget(
        url, model, tokenizer or model, conc, _context_length(url) or settings.context
    )
    try:
        outcome, log = _work(_job(settings, root, target), stop)
    except InputError as error:
        outcome, log = EvalOutcome(error=str(error)), ""
    base = Report(
        {"task": settings.task, "score": None, "score_se": None},
        attachments={"eval.log": log.encode()},
    )
    if outcome.error:
        return base | Report(reasons=(_reason(outcome, log),))
    samples = b"".join(msgspec.json.encode(sample) + b"\n" for sample in outcome.samples)
    return base | Report(outcome.fields, _warnings(outcome), attachments={"samples.jsonl": samples})


def _job(settings: Eval, root: Path, target: EvalTarget | None = None) -> EvalJob:
    questions = read_questions(root, settings.data, settings.task) if settings.data else None
    return EvalJob(settings, questions, target)


def _context_length(url: str) -> int | None:
    """A request's room, as vLLM and SGLang give it, or else as llama.cpp does."""
    for path, keys in (
        ("/v1/models", ("data", 0, "max_model_len")),
        ("/props", ("default_generation_settings", "n_ctx")),
    ):
        with suppress(ValueError, TypeError):
            return int(dig(json.loads(fetch(url + path)), *keys))
    return None


def _work(job: EvalJob, stop: Callable[[], bool]) -> tuple[EvalOutcome, str]:
    """Run a job in lm-eval's process, and return its outcome and its log."""
    with scratch_folder() as folder:
        order, answer, log = (Path(folder, name) for name in ("job", "outcome", "log"))
        order.write_bytes(msgspec.json.encode(job))
        args = [str(order), str(answer)]
        with child(eval_process.__name__, args, log, log, env=_environment(job)) as process:
            while (status := process.poll()) is None and not (stop() or _stalled(log)):
                time.sleep(0.05)
        if answer.exists():
            outcome = msgspec.json.decode(answer.read_bytes(), type=EvalOutcome)
        elif status is not None:
            outcome = EvalOutcome(error=f"lm-eval ended with status {status}")
        elif _stalled(log):
            outcome = EvalOutcome(error=f"no answer for {STALL_SECONDS} s", requests_failed=True)
        else:
            outcome = EvalOutcome(error="it was stopped")
        return outcome, log.read_text("utf-8", "replace")


def _stalled(log: Path) -> bool:
    return time.time() - log.stat().st_mtime > STALL_SECONDS  # Each answer moves a progress bar.


def _environment(job: EvalJob) -> dict[str, str]:
    """A proxy may be the way to the hub, but never to the server."""
    direct = [os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]
    direct.append(urlsplit(job.target.url).hostname if job.target else None)
    return os.environ | {"no_proxy": ",".join(filter(None, direct))}


def _reason(outcome: EvalOutcome, log: str) -> Notice:
    if not outcome.requests_failed:
        message = f"The eval did not finish: {outcome.error}. See its eval.log."
        return Notice(code="eval-failed", message=message)
    said = re.findall(r"(?:Response text|error message): (.+?)\. Retrying", log)
    cause = said[-1][:300] if said else outcome.error
    message = f"The eval's requests failed, so it has no score: {cause}. See its eval.log."
    if "context" in message:
        message += " Give the server more context under `if: eval`, or lower the eval's max-tokens."
    return Notice(code="failed-requests", message=message)


def _warnings(outcome: EvalOutcome) -> tuple[Notice, ...]:
    warnings = []
    cut, asked = outcome.fields["eval_truncated"], outcome.fields["n_eff"]
    if cut > TRUNCATED_WARNING * asked:
        message = (
            f"{cut:,} of {asked:,} answers were cut off at the token limit, which may lower the "
            "score. Raise the eval's max-tokens, and the server's context under `if: eval`."
        )
        warnings.append(Notice(code="eval-truncated", message=message))
    if outcome.retries:
        message = (
            f"{outcome.retries:,} of the eval's requests failed and were sent again. Every "
            "question has its answer, but the server is unsteady: check its log."
        )
        warnings.append(Notice(code="eval-retried", message=message))
    return tuple(warnings)
