"""`tokendyno show`: a run, a measurement or a point, and how to reproduce it."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from tokendyno.base.data import grouped
from tokendyno.cli.common import Json, new_app, run_argument
from tokendyno.cli.output import print_json, printable
from tokendyno.cli.stored import verdict_of, workspace_store
from tokendyno.cli.tables import cell, print_table
from tokendyno.cli.trials import print_trials
from tokendyno.exchange.exporting import exported_rows
from tokendyno.model.metrics import METRICS, PER_REQUEST, SECONDS
from tokendyno.model.records import Answer, Measurement, Run
from tokendyno.model.result import Repeats, Result
from tokendyno.plan.display import shown_launch
from tokendyno.results.physics import limits_reached
from tokendyno.results.reproduce import steps_of
from tokendyno.store.store import Store
from tokendyno.sweep.control.runs import with_live_states

app = new_app()

Row = dict[str, Any]
_TAIL = 20
_LATENCIES = {name: each.title for name, each in PER_REQUEST.items() if each.unit == SECONDS}
_STATISTICS = ("mean", "median", "p90", "p99")
_FIGURES = ("tput_per_gpu", "median_intvty", "median_ttft", "score")


@app.command()
def show(
    id_: Annotated[str, run_argument("ID", "A run, a measurement, a fingerprint or an import.")],
    log: Annotated[bool, typer.Option("--log", help="Print whole logs, not their ends.")] = False,
    as_json: Json = False,
) -> None:
    """Show a run's points, or a point's figures, command, environment and logs."""
    store = workspace_store()
    named = store.named(id_)
    if named.kind == "run":
        _show_run(store, store.run(named.id), log, as_json)
        return
    results = store.results(**named.query)
    result = Repeats.of(results).latest
    [row], measurement = store.rows(id=result.id), store.measurement(result.id)
    if as_json:
        rows = store.rows(**named.query)
        details = _details(store, measurement) if measurement else {}
        details["limits"] = limits_reached(store.root, result, row)
        print_json(rows if named.kind == "import" else row | details | {"rows": rows})
        return
    if named.kind == "import" or len(results) > 1:
        _print_results(results)
        print()
    if measurement:
        _show_measurement(store, measurement, result, row, log)
    elif named.kind == "row":
        _print_fields(f"Imported row {row['id']}", row)
        _print_limits(store, result, row)


def _details(store: Store, measurement: Measurement) -> Row:
    launch = measurement.point.launch
    return {
        "launch": launch and shown_launch(launch),
        "reproduce": steps_of(measurement),
        "measurement": measurement,
        "folder": str(store.folder(measurement.id)),
        "logs": _logs(store, measurement.id),
    }


def _show_run(store: Store, run: Run, whole_logs: bool, as_json: bool) -> None:
    [run] = with_live_states(store.root, [run])
    summary, results = vars(store.summary(run)), store.results_of_run(run)
    if as_json:
        rows = exported_rows(store, run.id)
        points = list(map(asdict, run.points))
        print_json(summary | {"points": points, "tuning": run.tuning, "rows": rows})
        return
    spent, summary["changes"] = summary.pop("gpu_seconds"), "; ".join(run.changes)
    summary["GPU hours"] = ", ".join(f"{s / 3600:.3g} {use}" for use, s in spent.items()) or None
    _print_fields(f"Run {summary.pop('run')}", summary)
    if run.tuning:
        print()
        print_trials(run.tuning)
    if results:
        print()
        _print_results(results, run.id)
    _print_unanswered(run.points)
    _print_launches(store, results, whole_logs)


def _print_unanswered(answers: Sequence["Answer"]) -> None:
    open_ = [each for each in answers if each.status not in ("measured", "reused")]
    for (config, status, why), same in grouped(
        open_, lambda a: (a.config, a.status, a.reason)
    ).items():
        _print(f"\n{config}: {len(same)} {status}." + (f" {why}" if why else ""))


def _print_launches(store: Store, results: Sequence[Result], whole_logs: bool) -> None:
    """One point's commands and log for each config: a failed one, where there is one."""
    chosen = {each.config: each for each in sorted(results, key=lambda each: not each.valid)}
    for config, result in chosen.items():
        if measurement := store.measurement(result.id):
            _print(f"\n{config}, at concurrency {result.at.load.conc} (measurement {result.id}):")
            _print_reproduction(store, measurement, whole_logs)
    if results:
        print('\nFor the same of any other point: "tokendyno show MEASUREMENT".')


def _print_results(results: Sequence[Result], run: str | None = None) -> None:
    def cells(result: Result) -> list[object]:
        at = result.at
        about = result.config or at.series.hw, at.workload.name, at.arm, at.load.conc
        figures = map(result.figures.get, _FIGURES)
        reused = ", reused" if run and result.run != run else ""
        return [result.id, result.date, *about, *figures, verdict_of(result) + reused]

    titles = (METRICS[name].heading for name in _FIGURES)
    columns = ("measurement", "date", "config", "workload", "topology", "conc", *titles, "verdict")
    table = list(map(cells, results))
    used = [at for at in range(len(columns)) if any(line[at] is not None for line in table)]
    print_table([columns[at] for at in used], ([line[at] for at in used] for line in table))


def _show_measurement(
    store: Store, measurement: Measurement, result: Result, row: Row, log: bool
) -> None:
    about = ("config", "fingerprint", "run", "timestamp", "model", "precision", "framework", "hw")
    point = {name: row[name] for name in (*about, "gpus", "isl", "osl", "conc", "image")}
    verdict = {"verdict": verdict_of(result), "retraction": result.retraction}
    names = {"workload": result.at.workload.name, "topology": result.at.arm}
    _print_fields(f"Measurement {row['id']}", verdict | point | names)
    for kind, notices in (("Invalid", measurement.reasons), ("Warning", measurement.warnings)):
        for notice in notices:
            _print(f"\n{kind} ({notice.code}): {notice.message}")
    _print_figures(measurement, row)
    _print_limits(store, result, row)
    _print_fields("\nProbes" if row["kind"] == "load" else "\nScore", measurement.probes)
    origin = ("engine", "model_revision", "gpu_name", "shared_node", "client", "method")
    provenance = {name: row[name] for name in origin} | asdict(measurement.provenance)
    _print_fields("\nMeasured with", provenance | measurement.point.sources)
    print("\n# To reproduce it")
    _print_reproduction(store, measurement, log)
    print(f"\nFiles: {store.folder(measurement.id)}")


def _print_limits(store: Store, result: Result, row: Row) -> None:
    if limits := limits_reached(store.root, result, row):
        shares = {name: f"at least {limits[name]:.0%}" for name in ("bandwidth", "compute")}
        _print_fields("\nShare of the GPUs' limits", shares | {"binds": limits["binds"]})


def _print_figures(measurement: Measurement, row: Row) -> None:
    rates = {
        "tokens/s/GPU, input + output": row["tput_per_gpu"],
        "tokens/s/GPU, input": row["input_tput_per_gpu"],
        "tokens/s/GPU, output": row["output_tput_per_gpu"],
        "tokens/s/user, median": row["median_intvty"],
        "tokens/s/user, slow tail (p99)": row["p99_intvty"],
    }
    _print_fields("\nThroughput", rates)
    latencies = [
        [label, *(row.get(f"{statistic}_{metric}") for statistic in _STATISTICS)]
        for metric, label in _LATENCIES.items()
        if row.get(f"median_{metric}") is not None
    ]
    if latencies:
        print()
        print_table(("seconds", *_STATISTICS), latencies)
    tabled = (*(f"_{metric}_ms" for metric in _LATENCIES), "_intvty", "_unix", "messages")
    rest = {k: v for k, v in measurement.result.items() if not k.endswith(tabled)}
    tables = {name: rest.pop(name) for name, value in list(rest.items()) if _is_table(value)}
    _print_fields("\nLoad", rest)
    for name, table in tables.items():
        print(f"\n{name}")
        print_table(list(table[0]), ([line.get(key) for key in table[0]] for line in table))


def _is_table(value: object) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(v, dict) for v in value)


def _print_reproduction(store: Store, measurement: Measurement, whole_logs: bool) -> None:
    _print("\n".join(steps_of(measurement)))
    for name, text in _logs(store, measurement.id).items():
        lines = text.splitlines()
        shown = lines if whole_logs else lines[-_TAIL:]
        cut = f", the last {len(shown)} of {len(lines):,} lines (--log prints all)"
        print(f"\n# {name}{cut if len(shown) < len(lines) else ''}")
        _print("\n".join(f"#   {line}" for line in shown))  # They may be pasted with the steps.


def _logs(store: Store, id_: str) -> dict[str, str]:
    return {name: log.decode(errors="replace") for name, log in store.logs(id_).items() if log}


def _print_fields(title: str, fields: Mapping[str, Any]) -> None:
    shown = {name: value for name, value in fields.items() if value not in (None, [], {}, "")}
    if shown:
        width = max(map(len, shown))
        _print("\n".join([title, *(f"  {k:{width}}  {cell(v)}" for k, v in shown.items())]))


def _print(text: str) -> None:
    print(printable(text))
