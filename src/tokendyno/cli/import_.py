"""`tokendyno import`: reads the results of other tools."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from tokendyno.base.errors import InputError
from tokendyno.base.words import counted
from tokendyno.cli.common import Json, new_app
from tokendyno.cli.output import note, print_json, warn
from tokendyno.cli.stored import workspace_store
from tokendyno.exchange.importing.facts import facts_from_flags
from tokendyno.exchange.importing.ingest import import_paths

app = new_app()


def _text(help_text: str, metavar: str = "NAME") -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def _count(help_text: str) -> Any:
    return typer.Option(min=1, max=10**9, metavar="N", help=help_text)


@app.command()
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files and folders.")],
    hw: Annotated[str | None, _text("The GPU, such as b200.")] = None,
    tp: Annotated[int | None, _count("The tensor-parallel size.")] = None,
    ep: Annotated[int | None, _count("The expert-parallel size.")] = None,
    pp: Annotated[int | None, _count("The pipeline-parallel size.")] = None,
    dp_attn: Annotated[bool, typer.Option("--dp-attn", help="DP attention was on.")] = False,
    gpus: Annotated[int | None, _count("All of the server's GPUs, if not tp x pp.")] = None,
    prefill_gpus: Annotated[int | None, _count("The GPUs of all prefill workers.")] = None,
    decode_gpus: Annotated[int | None, _count("The GPUs of all decode workers.")] = None,
    isl: Annotated[int | None, _count("The input length.")] = None,
    osl: Annotated[int | None, _count("The output length.")] = None,
    conc: Annotated[int | None, _count("The concurrency.")] = None,
    model: Annotated[str | None, _text("The model.")] = None,
    model_prefix: Annotated[str | None, _text("The model's short name, as in the catalog.")] = None,
    framework: Annotated[str | None, _text("The engine, such as vllm.")] = None,
    precision: Annotated[str | None, _text("Such as fp8.")] = None,
    spec_decoding: Annotated[str | None, _text("The speculative method, such as mtp.")] = None,
    image: Annotated[str | None, _text("The server's image.")] = None,
    date: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="When it was measured."),
    ] = None,
    power_log: Annotated[
        Path | None, _text("An nvidia-smi or amd-smi log to take energy from.", "FILE")
    ] = None,
    as_json: Json = False,
) -> None:
    """Read the results of InferenceX, vLLM, SGLang or AIPerf, or tokendyno's own export.

    What a file does not say comes from its name and from these flags. Flags for one file correct
    its name; among several files, each name comes first.
    """
    names = {"model": model, "model_prefix": model_prefix, "framework": framework, "image": image}
    names |= {"hw": hw, "precision": precision, "spec_decoding": spec_decoding}
    sizes = {"tp": tp, "ep": ep, "pp": pp, "dp_attn": dp_attn, "gpus": gpus}
    sizes |= {"prefill_gpus": prefill_gpus, "decode_gpus": decode_gpus}
    given = facts_from_flags(**names, **sizes, isl=isl, osl=osl, conc=conc, date=date)
    energy = _energy_from(power_log) if power_log else None
    done = import_paths(workspace_store(), paths, given, energy)
    for each in done.notes:
        note(f"note: {each}")
    if as_json:
        print_json({"added": done.added, "duplicates": done.duplicates, "imports": done.imports})
    elif done.added or done.duplicates or not done.problems:
        for source, id_ in done.imports.items():
            print(f"{id_}  {source}")
        again = f", and passed over {counted(done.duplicates, 'duplicate')}"
        print(f"Added {counted(done.added, 'row')}{again if done.duplicates else ''}.")
    if done.problems:
        raise InputError(*done.problems, "Nothing was imported from a file with a mistake.")


def _energy_from(log: Path) -> Callable[[dict[str, Any]], dict[str, Any]]:
    from tokendyno.probes.power_log import power_log_report

    def energy(row: dict[str, Any]) -> dict[str, Any]:
        report = power_log_report(log, row, row.get("gpus"))
        warn(warning.message for warning in report.warnings)
        return {name: value for name, value in report.fields.items() if row.get(name) is None}

    return energy
