"""`tokendyno config`: bumps, clones and adds configs, with their changelog entries."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tokendyno.cli.changes import Pr, Remarks
from tokendyno.cli.common import new_app
from tokendyno.cli.completion import config_keys
from tokendyno.cli.output import note
from tokendyno.cli.selection import overrides_of
from tokendyno.gate.edit import configs
from tokendyno.gate.edit.configs import Edited
from tokendyno.gate.edit.new_config import NewConfig, concurrency_from, key_and_fields, lengths_from
from tokendyno.gate.edit.record import EntryOptions

app = new_app()


def _name(text: str | None) -> str | None:
    if text is not None and not (text.strip() and text.isprintable()):
        raise typer.BadParameter("it must be one line of text.")
    return text and text.strip()


def _text(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar=flag[2:].upper(), help=help, callback=_name)


_IMAGE = _text("--image", "A container image, conda:SPEC, or host.")
_RUNNER = _text("--runner", "A runner label, such as b200.")


@app.callback(no_args_is_help=True)
def config() -> None:
    """Edit the catalog and add the changelog entry. Every other byte stays as it is."""


@app.command()
def bump(
    keys: Annotated[
        list[str],
        typer.Argument(metavar="KEY...", autocompletion=config_keys, help="Config keys or globs."),
    ],
    image: Annotated[str, _IMAGE],
    pr: Pr = None,
    remarks: Remarks = None,
) -> None:
    """Give configs another image."""
    _tell(configs.bump(Path.cwd(), keys, image, EntryOptions(pr, remarks or ())))


@app.command(short_help="Copy a config to another runner.")
def clone(
    source: Annotated[
        str, typer.Argument(metavar="KEY", autocompletion=config_keys, help="The config to copy.")
    ],
    key: Annotated[str, typer.Argument(metavar="NEW", help="The copy's key.")],
    runner: Annotated[str, _RUNNER],
    image: Annotated[str | None, _IMAGE] = None,
    pr: Pr = None,
    remarks: Remarks = None,
) -> None:
    """Copy a config to another runner, with its script or a recipe that extends the source's."""
    fields = {"runner": runner} | ({"image": image} if image else {})
    _tell(configs.clone(Path.cwd(), source, key, fields, EntryOptions(pr, remarks or ())))


@app.command()
def add(
    image: Annotated[str, _IMAGE],
    model: Annotated[str, _text("--model", "A Hugging Face name or a folder.")],
    tp: Annotated[list[int], typer.Option(metavar="N...", min=1, help="An arm for each size.")],
    seq_lens: Annotated[
        list[str], typer.Option(metavar="LENGTHS...", help="Such as 1k1k 8k1k, or 512/128.")
    ],
    key: Annotated[
        str | None,
        typer.Argument(metavar="[KEY]", help="PREFIX-PRECISION-HW-FRAMEWORK, which sets those."),
    ] = None,
    conc: Annotated[
        list[str] | None, typer.Option(metavar="N...", help="A range such as 4-64, or a list.")
    ] = None,
    conc_start: Annotated[int | None, typer.Option(metavar="N", help="A range's start.")] = None,
    conc_end: Annotated[int | None, typer.Option(metavar="N", help="A range's end.")] = None,
    model_prefix: Annotated[str | None, _text("--model-prefix", "The model's short name.")] = None,
    precision: Annotated[str | None, _text("--precision", "Such as fp8 or int4.")] = None,
    runner: Annotated[str | None, _RUNNER] = None,
    framework: Annotated[str | None, _text("--framework", "vllm, sglang, trt, llama.cpp.")] = None,
    ep: Annotated[int | None, typer.Option(metavar="N", min=1, help="Expert parallelism.")] = None,
    dp_attn: Annotated[bool, typer.Option("--dp-attn", help="Data parallel attention.")] = False,
    extends: Annotated[str | None, _text("--extends", "A recipe, not the engine's base.")] = None,
    args: Annotated[
        list[str] | None,
        typer.Option("--arg", metavar="NAME[=VALUE]", help="A server option for its recipe."),
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable for its recipe.")
    ] = None,
    pr: Pr = None,
    remarks: Remarks = None,
) -> None:
    """Add a single-node config, with a recipe that extends its engine's."""
    lengths = lengths_from(seq_lens)
    named = {"model_prefix": model_prefix, "precision": precision, "framework": framework}
    key, fields = key_and_fields(key, named | {"image": image, "model": model, "runner": runner})
    layout = {name: value for name, value in (("ep", ep), ("dp-attn", dp_attn)) if value}
    concurrency = concurrency_from(conc or (), conc_start, conc_end)
    arms = [{"tp": size, **layout, **concurrency} for size in dict.fromkeys(tp)]
    given = overrides_of(None, args, env)
    parts = {"extends": extends, "args": given.args, "env": given.env}
    recipe = {name: value for name, value in parts.items() if value}
    new = NewConfig(fields, lengths, arms)
    _tell(configs.add(Path.cwd(), key, new, recipe, EntryOptions(pr, remarks or ())))


def _tell(edited: Edited) -> None:
    if edited.entry:
        print(edited.entry)
    if edited.files:
        note(f"Wrote {', '.join(edited.files)}.")
    for line in edited.notes:
        note(line)
