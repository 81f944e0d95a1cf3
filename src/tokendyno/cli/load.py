"""`tokendyno load`: the load client alone, with the flags of InferenceX's benchmark_serving.py."""

import math
import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from tokendyno.base.errors import InputError
from tokendyno.cli.common import Json, ListCommand, new_app
from tokendyno.cli.flags import with_flags
from tokendyno.cli.output import note, print_json
from tokendyno.load.client import CTRL_C, measure
from tokendyno.load.flags import REFUSED, Flags
from tokendyno.load.profiler import profiling
from tokendyno.load.records import Outcome, Progress
from tokendyno.load.saving import save
from tokendyno.load.spec import Load, mistakes_in
from tokendyno.load.summary import METRICS, describe, summary
from tokendyno.load.target import target_of
from tokendyno.model.workload import CHAT, COMPLETIONS

BACKENDS = ("vllm", "sglang", "openai", "openai-chat")
app = new_app()


class _Command(ListCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        parts = [arg.partition("=") if arg.startswith("--") else (arg, "", "") for arg in args]
        # benchmark_serving.py takes underscores for dashes.
        names = [name.replace("_", "-") if name.startswith("--") else name for name, _, _ in parts]
        if refused := [name for name in names if name in REFUSED]:
            raise InputError(*(f"{name} is not supported. {REFUSED[name]}" for name in refused))
        spelled = [name + sign + value for name, (_, sign, value) in zip(names, parts, strict=True)]
        return super().parse_args(ctx, spelled)


@app.command(cls=_Command)
@with_flags(Load, "fields", "The load", dict)
def load(
    fields: dict[str, Any],
    model: Annotated[str, Option(metavar="NAME", help="The model's name or folder.")],
    backend: Annotated[str, Option(metavar="NAME", help=", ".join(BACKENDS) + ".")] = "vllm",
    base_url: Annotated[
        str | None, Option(metavar="URL", help="The server, in place of --host and --port.")
    ] = None,
    host: Annotated[str, Option("--host", metavar="HOST", help="The server's host.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="N", help="The server's port.")] = 8000,
    served_model_name: Annotated[
        str | None, Option(metavar="NAME", help="The name in requests, if not the model's.")
    ] = None,
    tokenizer: Annotated[
        str | None, Option(metavar="NAME", help="A folder or a hub name, if not the model's.")
    ] = None,
    dataset_name: Annotated[
        str, Option(metavar="NAME", help="Only random. See --dataset.")
    ] = "random",
    ignore_eos: Annotated[
        bool, Option("--ignore-eos", help="Make the server write every token asked for.")
    ] = False,
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Has no effect: no model's code is run.")
    ] = False,
    header: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE...", help="More HTTP headers.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Timing processes. The default suits the concurrency.")
    ] = None,
    goodput: Annotated[
        list[str] | None, Option(metavar="METRIC:MS...", help="Limits on ttft, tpot and e2el.")
    ] = None,
    percentile_metrics: Annotated[
        str, Option(metavar="LIST", help="The latencies to report.")
    ] = "ttft,tpot,itl,e2el",
    metric_percentiles: Annotated[
        str, Option(metavar="LIST", help="The percentiles to report.")
    ] = "90,99,99.9",
    profile: Annotated[
        bool, Option("--profile", help="Run the server's profiler while measuring.")
    ] = False,
    disable_tqdm: Annotated[bool, Option("--disable-tqdm", help="Show no progress.")] = False,
    save_result: Annotated[bool, Option("--save-result", help="Write the result file.")] = False,
    save_detailed: Annotated[
        bool, Option("--save-detailed", help="Add each request's figures and text to it.")
    ] = False,
    result_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Write it to this folder.")
    ] = None,
    result_filename: Annotated[str | None, Option(metavar="NAME", help="Its name.")] = None,
    metadata: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE...", help="More keys for the result.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a server that is already running. OPENAI_API_KEY is sent if it is set."""
    flags = Flags()
    chat = flags.choice("--backend", backend, BACKENDS) == "openai-chat"
    flags.choice("--dataset-name", dataset_name, ("random",))
    fields["extra_body"] = flags.extra_body(fields.get("extra_body"))
    if fields.get("request_rate") == math.inf:  # benchmark_serving.py's word for a closed loop.
        del fields["request_rate"]
    if chat and fields["endpoint"] == COMPLETIONS:
        fields["endpoint"] = CHAT
    asked = Load(
        **fields,
        model=served_model_name or model,
        tokenizer=tokenizer or model,
        ignore_eos=ignore_eos,
        percentiles=flags.percentiles(metric_percentiles),
        goodput_ms=flags.goodput(goodput or []),
        detailed=save_detailed,
    )
    headers, labels = flags.headers(header or []), flags.metadata(metadata or [])
    metrics = flags.metrics(percentile_metrics)
    if chat and not asked.is_chat:
        flags.mistakes.append(
            "--backend openai-chat needs an --endpoint ending in chat/completions."
        )
    save_result = save_result or bool(result_dir or result_filename)
    result_dir = result_dir or Path()
    if save_result:
        flags.mistakes += _unwritable(result_dir / (result_filename or "result.json"))
    if mistakes := [*flags.mistakes, *mistakes_in(asked)]:
        raise InputError(*mistakes)

    url = base_url or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    outcome = _measure(url, asked, headers, workers, profile, quiet=disable_tqdm)
    unwanted = tuple(f"_{metric}_ms" for metric in METRICS if metric not in metrics)
    result = labels | {k: v for k, v in outcome.result.items() if not k.endswith(unwanted)}
    result |= {"backend": backend, "model_id": model}
    try:
        if save_result:
            path = result_dir / (result_filename or _default_name(result))
            note(f"Wrote {save(result, path)}")
    finally:  # A full disk must not lose the figures too.
        _show(outcome, asked, metrics, result if as_json else None)
    raise typer.Exit(0 if outcome.valid else 1)


def _show(outcome: Outcome, asked: Load, metrics: list[str], result: object) -> None:
    """With a result to print as JSON, the summary goes to standard error."""
    if result:
        print_json(result)
    for line in summary(outcome, asked, metrics):
        print(line, file=sys.stderr if result else sys.stdout, flush=True)
    for reason in outcome.reasons:
        note(f"Invalid ({reason.code}): {reason.message}")


def _measure(
    url: str, asked: Load, headers: dict[str, str], workers: int | None, profile: bool, quiet: bool
) -> Outcome:
    signals: list[float] = []

    def on_signal(*_: object) -> None:
        signals.append(time.monotonic())
        if signals[-1] - signals[0] > 2:  # The first did not end it, perhaps in a download.
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    target, problems = target_of(url, headers), list[str]()
    shown = sys.stderr.isatty() and not quiet
    note(describe(asked))
    outcome = measure(
        url,
        asked,
        headers=headers,
        workers=workers,
        progress=_show_progress if shown else None,
        stop=lambda: CTRL_C if signals else None,
        window=profiling(target, problems, not asked.insecure) if profile else None,
    )
    if shown:
        print("\r\033[K", end="", file=sys.stderr)
    for problem in problems:
        note(problem)
    return outcome


def _show_progress(progress: Progress) -> None:
    total = f" of {progress.total:,}" if progress.total else ""
    failed = f", {progress.failed:,} failed" if progress.failed else ""
    line = f"{progress.phase.capitalize()}: {progress.done:,}{total} requests{failed}"
    print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)


def _unwritable(path: Path) -> list[str]:
    """Found before the load, so that no measurement is lost for it."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if folder.is_dir() and os.access(folder, os.W_OK) and (path.is_file() or not path.exists()):
        return []
    return [f"{path} cannot be written. Choose another --result-dir or --result-filename."]


def _default_name(result: dict[str, Any]) -> str:
    limit = f"-concurrency{result['max_concurrency']}" if result["max_concurrency"] else ""
    model = result["model_id"].rstrip("/").rpartition("/")[2]
    return f"{result['backend']}-{result['request_rate']}qps{limit}-{model}-{result['date']}.json"
