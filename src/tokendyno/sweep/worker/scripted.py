"""Measures points with a script's own client, and judges what that has left."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tokendyno.base.errors import InputError
from tokendyno.base.words import listed
from tokendyno.inferencex import agentic
from tokendyno.inferencex.outputs import result_in
from tokendyno.launch.runtimes import WORKSPACE
from tokendyno.launch.script import Finished, run_script
from tokendyno.launch.script_logs import POWER_LOG, log_for_failure
from tokendyno.launch.site import Site
from tokendyno.load.spec import MAX_FAILED
from tokendyno.machine import gpus
from tokendyno.model.failures import LaunchError, explained
from tokendyno.model.metrics import is_number
from tokendyno.model.records import GPUS_USED, Notice, Resolved
from tokendyno.probes.power_log import power_log_report
from tokendyno.probes.report import Report
from tokendyno.probes.script_evals import RESULTS, script_eval_report
from tokendyno.sweep.jobs.job import Job, Task
from tokendyno.sweep.worker import edits
from tokendyno.sweep.worker.attempt import Attempt, without_lists

_NEEDED = ("output_throughput", "total_token_throughput")
_LATE_FILE_S = 10  # A file that a node wrote may take a moment to show on a network file system.


class ScriptOutcome(NamedTuple):
    attempts: list[tuple[Task, Attempt]]
    resolved: Resolved
    error: LaunchError | None  # Why the other tasks have none.


def measure_by_script(
    job: Job, tasks: Sequence[Task], site: Site, stop: threading.Event
) -> ScriptOutcome:
    """One start of a launch. Only one on several nodes has more than one task."""
    edits.check_script(site.root, tasks[0].point, site.fleet)
    cases = [task.point.case for task in tasks]
    concs = sorted(case.conc for case in cases if case.multinode)
    with run_script(job.launch, job.prepared, site, stop, concs) as finished:
        waits = site.runner and not finished.error
        deadline = time.monotonic() + (_LATE_FILE_S if waits else 0)
        while True:
            found = [(task, _attempt(job, task, finished, site)) for task in tasks]
            if any(each for _, each in found) or time.monotonic() > deadline or stop.wait(0.5):
                break
    attempts = [(task, attempt) for task, attempt in found if attempt]
    if not (lacking := [task for task, attempt in found if not attempt]):
        return ScriptOutcome(attempts, finished.resolved, None)
    error = finished.error or explained(
        f"{finished.title} {_lack(lacking, finished.result_name)}.",
        log_for_failure(site.folder),
        "script",
    )
    return ScriptOutcome(attempts, finished.resolved, error)


def _lack(tasks: Sequence[Task], name: str) -> str:
    point = tasks[0].point
    if point.eval:
        return f"left no {RESULTS} with a score in {WORKSPACE}"
    if point.case.multinode:
        concs = listed([str(task.point.case.conc) for task in tasks], 20)
        return f"left no result at concurrency {concs} for this arm's lengths"
    return f"wrote no {name}.json into {WORKSPACE}, or one that is no JSON object"


def _attempt(job: Job, task: Task, finished: Finished, site: Site) -> Attempt | None:
    point, case = task.point, task.point.case
    if point.eval:
        report = None if finished.error else script_eval_report(finished.checkout, point.eval)
        return Attempt(point.client, report) if report else None
    if (result := result_in(finished.checkout, finished.result_name, case)) is None:
        return None
    result = without_lists(result)
    report = script_verdict(result)
    # Each of a row's results is whole by itself. A script that fails has disowned its only one.
    if finished.error and not (case.multinode and case.isl):
        return Attempt(point.client, report, result) if agentic.why_invalid(result) else None
    if used := result.get(GPUS_USED):
        message = (
            f"Its job had {used[0]} + {used[1]} GPUs, which is not its arm's split of {case.gpus}. "
            "Rates are divided by the job's. Correct the arm, or its srt-slurm file."
        )
        report |= Report(warnings=(Notice(code="gpu-count", message=message),))
    if (log := site.folder / POWER_LOG).exists() and not report.reasons:
        try:
            report |= power_log_report(log, result, case.gpus, gpus.tool_numbers(job.gpus or ()))
        except InputError as error:
            report |= Report(warnings=(Notice(code="energy", message=str(error)),))
    return Attempt(point.client, report, result)


def script_verdict(result: Mapping[str, Any]) -> Report:
    """A script's client gives no verdict, so its counts are judged by the load client's rule."""
    if agentic.is_aggregate(result) and (why := agentic.why_invalid(result)):
        return Report(reasons=(Notice(code="failed-requests", message=f"{why} Read its log."),))
    if lacking := [n for n in _NEEDED if not (is_number(result.get(n)) and result[n] > 0)]:
        message = f"The script's result has no {', '.join(lacking)}. Check its client's output."
        return Report(reasons=(Notice(code="script", message=message),))
    if result.get("valid") is False:  # Its client was `tokendyno load`.
        message = f"The script's client found its result invalid: {result.get('reasons')}."
        return Report(reasons=(Notice(code="script", message=message),))
    completed, asked = result.get("completed"), result.get("num_prompts")
    if completed == 0:
        message = "None of the script's requests completed. Read its log."
        return Report(reasons=(Notice(code="failed-requests", message=message),))
    if not (is_number(completed) and is_number(asked) and completed < asked):
        return Report()
    message = f"Only {completed} of the script's {asked} requests completed. Read its log."
    notice = Notice(code="failed-requests", message=message)
    too_many = asked - completed > MAX_FAILED * asked
    return Report(reasons=(notice,)) if too_many else Report(warnings=(notice,))
