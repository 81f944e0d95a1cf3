"""Writes made-up measurements and runs into a workspace's store, as a sweep would."""

import time

from msgspec.structs import replace

from tokendyno import __version__
from tokendyno.model.case import Case
from tokendyno.model.point import METHOD, Eval, Launch, Point, Server
from tokendyno.model.records import FORMAT, Answer, Measurement, Notice, Provenance, Run
from tokendyno.model.workload import WorkloadSettings
from tokendyno.store import places
from tokendyno.store.entries import (
    SERVER_LOG,
    new_id,
    write_measurement,
    write_run_end,
    write_run_start,
)

CASE = {
    "image": "vllm/vllm-openai:v1",
    "model": "acme/tiny",
    "model_prefix": "tiny",
    "runner": "b200",
    "precision": "fp8",
    "framework": "vllm",
    "isl": 1024,
    "osl": 1024,
    "tp": 8,
}


def point(conc=4, *, eval=False, **fields):
    """A point. Keywords are fields of its Case."""
    case = Case(**CASE | fields, conc=conc)
    command = ("vllm", "serve", "@{model}")
    argv = (*command, "--port", "@{port}", "--tensor-parallel-size", str(case.tp))
    options = {"tensor-parallel-size": case.tp}
    server = Server(argv=argv, command=command, options=options, env={"MODE": "fast"})
    launch = Launch(
        image=case.image, model=case.model, runner=case.runner, gpus=case.gpus, servers=(server,)
    )
    if eval:
        return Point(case=case, method=METHOD, launch=launch, eval=Eval())
    workload = WorkloadSettings(requests=10 * conc, warmup=2 * conc)
    return Point(case=case, method=METHOD, launch=launch, workload=workload)


def result(case, tput_per_gpu=1000.0, median_intvty=50.0, median_ttft=0.2, p99_ttft=None):
    """A result file's fields that give these figures in a row."""
    isl, osl = case.isl or 1024, case.osl or 1024
    total = tput_per_gpu * case.gpus
    tpot = 1000 / median_intvty
    medians = {"ttft": 1000 * median_ttft, "tpot": tpot, "itl": tpot}
    medians["e2el"] = medians["ttft"] + tpot * (osl - 1)
    spread = {"mean": 1.0, "median": 1.0, "std": 0.05, "p99": 1.5}
    times = {f"{s}_{name}_ms": ms * x for name, ms in medians.items() for s, x in spread.items()}
    if p99_ttft:
        times["p99_ttft_ms"] = 1000.0 * p99_ttft
    return times | {
        "completed": 10 * case.conc,
        "failed": 0,
        "total_token_throughput": float(total),
        "output_throughput": total * osl / (isl + osl),
    }


def measurement(
    of=None, *, config="tiny-fp8-b200-vllm", at=None, seconds=60, valid=True, score=0.95, **fields
):
    """A measurement, not yet stored, of a Point or a Planned, that finished `at`.

    Other keywords are those of `result`, or fields of Measurement.
    """
    of = of or point()
    if not isinstance(of, Point):
        of, config = of.point, of.config
    figures = ("tput_per_gpu", "median_intvty", "median_ttft", "p99_ttft")
    wanted = {name: fields.pop(name) for name in figures if name in fields}
    at = time.time() if at is None else at
    made = {
        "format": FORMAT,
        "id": new_id(),
        "run": "",
        "config": config,
        "fingerprint": of.fingerprint,
        "point": of,
        "started": at - seconds,
        "finished": at,
        "valid": valid,
        "provenance": Provenance(version=__version__, host="node1"),
        "reasons": () if valid else (Notice(code="failed-requests", message="9 of 40 failed."),),
    }
    if of.eval:
        made |= {"client": "lm-eval", "probes": {"score": score, "score_se": 0.01, "n_eff": 100}}
    else:
        made["result"] = result(of.case, **wanted)
    return Measurement(**made | fields)


def store_run(root, measurements, *, reused=(), ended=True, attachments=None, **fields):
    """Store a run that made `measurements` and reused the stored ones in `reused`. Returns it.

    With `ended=False` it is left as a killed run is. Other keywords are fields of Run.
    """
    places.state_folder(root)
    results = places.results_folder(root)
    started = min((each.started for each in measurements), default=time.time())
    made = {"format": FORMAT, "id": new_id(), "started": started, "official": False}
    run = Run(**made | {"points": _answers(measurements, reused, ended=False)} | fields)
    write_run_start(results, replace(run, state="running"))
    for each in measurements:
        files = {SERVER_LOG: b"loading weights\nready\n"} | (attachments or {})
        write_measurement(results, replace(each, run=run.id), files)
    if ended:
        finished = max((each.finished for each in measurements), default=started)
        state = "finished" if all(each.valid for each in measurements) else "failed"
        end = {"points": _answers(measurements, reused, ended=True), "state": state}
        run = replace(run, **end | {"finished": finished} | fields)
        write_run_end(results, run)
    return run


def _answers(measurements, reused, *, ended):
    answers = []
    points = {(each.config, each.fingerprint): each for each in (*reused, *measurements)}
    for (config, fingerprint), last in points.items():
        new = [each for each in measurements if each.fingerprint == fingerprint]
        old = [each for each in reused if each.fingerprint == fingerprint]
        outcome = ("measured" if last.valid else "failed") if ended else "pending"
        answers.append(
            Answer(
                config=config,
                fingerprint=fingerprint,
                status=outcome if new else "reused",
                measurements=tuple(each.id for each in (old + new if ended else old)),
                reason=last.reasons[0].message if ended and last.reasons else None,
                eval=last.point.eval is not None,
            )
        )
    return tuple(answers)
