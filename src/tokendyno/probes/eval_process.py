"""The process in which lm-eval runs. It reads a job from a file, and writes the outcome."""

import glob
import random
import sys
import traceback
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from tokendyno.base.errors import Failure, InputError, did_you_mean
from tokendyno.base.files import write_whole
from tokendyno.model.point import Eval
from tokendyno.probes import gsm8k, scores
from tokendyno.probes.sampler import follow_parent

LONGEST_ANSWER = 16384
PROMPT_ROOM = 4096
ASSUMED_CONTEXT = 8192
SEED = 1234


class EvalTarget(msgspec.Struct, frozen=True):
    url: str
    model: str
    tokenizer: str
    conc: int
    context: int | None


class EvalJob(msgspec.Struct, frozen=True):
    settings: Eval
    questions: list[dict[str, Any]] | None
    target: EvalTarget | None = None  # None: only load the task.


class EvalOutcome(msgspec.Struct, frozen=True):
    fields: dict[str, Any] = {}
    samples: list[dict[str, Any]] = []
    retries: int = 0
    error: str | None = None
    requests_failed: bool = False


def _local_data(questions: list[dict[str, Any]]) -> dict[str, Any]:
    """Task settings that put the questions in place of every split."""
    from datasets import Dataset

    data = Dataset.from_list(questions)
    return {"custom_dataset": lambda **_: defaultdict(lambda: data), "test_split": "test"}


def _tasks_around(name: str) -> Any:
    """Reading all of lm-eval's tasks takes ten seconds, so try the likely folders first."""
    from lm_eval import tasks

    folders = Path(tasks.__file__).parent.glob(f"{glob.escape(Path(name).name.split('_')[0])}*/")
    likely = tasks.TaskManager(include_defaults=False, include_path=sorted(folders))
    return likely if name in likely.all_subtasks else tasks.TaskManager()


def _build(job: EvalJob) -> Any:
    """lm-eval's task, group or list of tasks, with its data loaded."""
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.tasks._factory import TaskFactory

    name, questions = job.settings.task, job.questions or []
    local = _local_data(questions) if questions else {}
    if name == gsm8k.NAME:
        return ConfigurableTask(config=gsm8k.settings(local=bool(local)) | local)
    known = _tasks_around(name)
    if name not in known.all_tasks:
        hint = did_you_mean(name, known.all_tasks) or " `lm-eval ls tasks` lists them."
        raise InputError(f"lm-eval has no such task.{hint}")
    if local and name not in known.all_subtasks:
        raise InputError("this is a group of tasks, and one file cannot be the data of all.")
    built = TaskFactory().build(known.task_index[name], overrides=local, registry=known.task_index)
    if local and (shots := built.config.num_fewshot) and not built.fewshot_cfg.samples:
        if len(questions) <= shots:
            raise InputError(f"its data needs over {shots} questions, since {shots} are examples.")
        built.fewshot_cfg.split = "test"  # Only then is a question kept out of its own examples.
    return built


def _headline(task: Any) -> str:
    """A task's first metric that a pass mark can apply to, under its first filter."""
    if getattr(task, "UNSAFE_CODE", False):
        raise InputError("it runs the code that the model writes, which tokendyno does not allow.")
    metric = next((name for name, higher in task.higher_is_better().items() if higher), None)
    if not metric:
        raise InputError("it has no metric in which higher is better, so no pass mark can apply.")
    return f"{metric},{(task.config.filter_list or [{'name': 'none'}])[0]['name']}"


def _client(target: EvalTarget, *, chat: bool) -> Any:
    from tokendyno.probes.eval_models import Chat, Completions

    shared = {
        "model": target.model,
        "num_concurrent": target.conc,
        "max_gen_toks": _default_max_tokens(target.context or ASSUMED_CONTEXT),
        "timeout": 3600,
    }
    if chat:
        return Chat(base_url=f"{target.url}/v1/chat/completions", **shared)
    return Completions(target.tokenizer, base_url=f"{target.url}/v1/completions", **shared)


def _default_max_tokens(context: int) -> int:
    return min(LONGEST_ANSWER, max(context - PROMPT_ROOM, context // 4))


def _load(job: EvalJob) -> Any:
    """The job's tasks and groups, seeded as lm-eval's own command would have them."""
    import numpy as np
    from lm_eval.tasks import TaskManager

    random.seed(0)  # Some tasks shuffle their choices as they load.
    np.random.seed(SEED)
    loaded = TaskManager(include_defaults=False).load(_build(job))
    for task in loaded["tasks"].values():
        task.set_fewshot_seed(SEED)
        task.set_config("num_fewshot", task.get_config("num_fewshot") or 0)
        if job.settings.max_tokens and task.OUTPUT_TYPE == "generate_until":
            task.set_config(
                "generation_kwargs", {"max_gen_toks": job.settings.max_tokens}, update=True
            )
    return loaded


def _run(job: EvalJob) -> EvalOutcome:
    from lm_eval.evaluator import evaluate

    settings, loaded = job.settings, _load(job)
    metrics = {name: _headline(task) for name, task in loaded["tasks"].items()}
    if not job.target:
        return EvalOutcome()
    chat = all(task.OUTPUT_TYPE == "generate_until" for task in loaded["tasks"].values())
    client = _client(job.target, chat=chat)
    try:
        results = evaluate(
            client,
            loaded,
            limit=settings.limit,
            apply_chat_template=chat,
            fewshot_as_multiturn=chat,
        )
    except Exception as error:
        if client.counts["sent"] == client.counts["answered"]:
            raise
        traceback.print_exc()
        return EvalOutcome(error=_describe(error), requests_failed=True)
    fields = scores.score_fields(results, settings.task, metrics)
    fields |= {"eval_truncated": client.counts["truncated"], "lm_eval_version": version("lm_eval")}
    retries = client.counts["sent"] - client.counts["answered"]
    return EvalOutcome(fields, list(scores.samples(results, metrics)), retries)


def _describe(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0]
    return text if isinstance(error, InputError | Failure) else f"{type(error).__name__}: {text}"


def main(job_file: Path, outcome_file: Path) -> None:
    follow_parent()
    try:
        outcome = _run(msgspec.json.decode(job_file.read_bytes(), type=EvalJob))
    except Exception as error:  # lm-eval and its tasks raise whatever they like.
        traceback.print_exc()
        outcome = EvalOutcome(error=_describe(error))
    write_whole(outcome_file, msgspec.json.encode(outcome))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
