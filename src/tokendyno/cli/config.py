"""`tokendyno config`: bumps, clones, adds and edits configs, with their changelog entries."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tokendyno.base.errors import Failure, InputError
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import read_catalog
from tokendyno.catalog.settings import read_settings
from tokendyno.cli.changes import Pr, Remarks, VllmRecipesFolder
from tokendyno.cli.common import Json, Keys, new_app
from tokendyno.cli.completion import config_keys
from tokendyno.cli.output import note, print_json
from tokendyno.cli.selection import overrides_of
from tokendyno.gate.edit import configs
from tokendyno.gate.edit.configs import Edited
from tokendyno.gate.edit.from_official import official_serving
from tokendyno.gate.edit.launch_settings import Wanted
from tokendyno.gate.edit.new_config import (
    NewConfig,
    concurrencies_in,
    concurrency_from,
    key_and_fields,
    lengths_from,
    scenarios_from,
)
from tokendyno.gate.edit.outdated import find_outdated
from tokendyno.gate.edit.pasted import Serving, read_command
from tokendyno.gate.edit.record import EntryOptions
from tokendyno.model.images import is_endpoint

app = new_app()


def _name(text: str | None) -> str | None:
    if text is not None and not (text.strip() and text.isprintable()):
        raise typer.BadParameter("it must be one line of text.")
    return text and text.strip()


def _text(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar=flag[2:].upper(), help=help, callback=_name)


_IMAGE = _text("--image", "A container image, conda:SPEC, pip:REQUIREMENT, endpoint:URL or host.")
_RUNNER = _text("--runner", "A runner label, such as b200.")

_Key = Annotated[str, typer.Argument(metavar="KEY", autocompletion=config_keys, help="A config.")]
_Keys = Annotated[
    list[str],
    typer.Argument(metavar="KEY...", autocompletion=config_keys, help="Config keys or globs."),
]
_Lengths = Annotated[
    list[str] | None, typer.Option(metavar="LENGTHS...", help="Such as 1k1k 8k1k, or 512/128.")
]
_Concurrencies = Annotated[
    list[str] | None, typer.Option(metavar="N...", help="A range such as 4-64, or a list.")
]
_Ep = Annotated[int | None, typer.Option(metavar="N", min=1, help="Expert parallelism.")]
_DpAttn = Annotated[bool, typer.Option("--dp-attn", help="Data parallel attention.")]
_Args = Annotated[
    list[str] | None, typer.Option("--arg", metavar="NAME[=VALUE]", help="A server option.")
]
_Env = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A server variable.")]


@app.callback(no_args_is_help=True)
def config() -> None:
    """Edit the catalog and add the changelog entry. Every other byte stays as it is."""


@app.command()
def bump(
    keys: _Keys,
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
    key: Annotated[
        str | None,
        typer.Argument(metavar="[KEY]", help="PREFIX-PRECISION-HW-FRAMEWORK, which sets those."),
    ] = None,
    command: Annotated[
        str | None,
        typer.Option(metavar="LINE", help="A server's command, for its model, sizes and flags."),
    ] = None,
    from_recipe: Annotated[
        bool, typer.Option("--from-recipe", help="Take flags from vLLM's recipe for the model.")
    ] = False,
    vllm_recipes: VllmRecipesFolder = None,
    image: Annotated[str | None, _IMAGE] = None,
    model: Annotated[str | None, _text("--model", "A Hugging Face name or a folder.")] = None,
    tp: Annotated[
        list[int] | None, typer.Option(metavar="N...", min=1, help="An arm for each size.")
    ] = None,
    seq_lens: _Lengths = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own prompts, in place of lengths.")
    ] = None,
    osl: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Their longest reply; 1024 by default.")
    ] = None,
    secrets: Annotated[
        list[str] | None,
        typer.Option("--secret", metavar="NAME", help="A variable to pass on, such as a key."),
    ] = None,
    conc: _Concurrencies = None,
    conc_start: Annotated[int | None, typer.Option(metavar="N", help="A range's start.")] = None,
    conc_end: Annotated[int | None, typer.Option(metavar="N", help="A range's end.")] = None,
    model_prefix: Annotated[str | None, _text("--model-prefix", "The model's short name.")] = None,
    precision: Annotated[str | None, _text("--precision", "Such as fp8 or int4.")] = None,
    runner: Annotated[str | None, _RUNNER] = None,
    framework: Annotated[str | None, _text("--framework", "vllm, sglang, trt, llama.cpp.")] = None,
    ep: _Ep = None,
    dp_attn: _DpAttn = False,
    extends: Annotated[str | None, _text("--extends", "A recipe, not the engine's base.")] = None,
    args: _Args = None,
    env: _Env = None,
    pr: Pr = None,
    remarks: Remarks = None,
) -> None:
    """Add a single-node config with its recipe and, in a tree of launchers, its script."""
    if command and from_recipe:
        raise InputError("Give --command or --from-recipe, but not both.")
    serving = read_command(command) if command else Serving("")
    named = {"model_prefix": model_prefix, "precision": precision, "runner": runner}
    named |= {"image": image or serving.image, "model": model or serving.model}
    key, fields = key_and_fields(key, named | {"framework": framework}, serving.engine)
    layout = serving.arm | _layout(ep, dp_attn)
    if from_recipe:
        serving = official_serving(_official_folder(vllm_recipes), fields, layout)
    sizes = tp or [each["tp"] for each in (layout, serving.arm) if each.get("tp")][:1]
    if not (sizes or is_endpoint(fields["image"])):
        raise InputError("The config needs --tp, or a --command that gives it.")
    if from_recipe and not tp and sizes == [1]:
        raise InputError("vLLM's recipe leaves the number of GPUs open. Give --tp.")
    concurrency = concurrency_from(conc or (), conc_start, conc_end)
    arms = [{"tp": 0, **layout, **concurrency} | {"tp": size} for size in dict.fromkeys(sizes)]
    given = overrides_of(None, args, env)
    parts = {
        "extends": extends,
        "args": {**serving.args, **given.args},
        "env": {**serving.env, **given.env},
        "secrets": secrets,
        "files": serving.options and {"options.yaml": serving.options},
    }
    recipe = {name: value for name, value in parts.items() if value}
    new = NewConfig(
        fields, *scenarios_from(seq_lens, dataset, osl, serving.context), arms or [concurrency]
    )
    _tell(configs.add(Path.cwd(), key, new, recipe, EntryOptions(pr, remarks or ())))


@app.command()
def arm(
    key: _Key,
    tp: Annotated[int, typer.Option(metavar="N", min=1, help="Its GPUs.")],
    conc: _Concurrencies = None,
    ep: _Ep = None,
    dp_attn: _DpAttn = False,
    spec_decoding: Annotated[str | None, _text("--spec-decoding", "Such as mtp.")] = None,
    seq_lens: _Lengths = None,
    pr: Pr = None,
    remarks: Remarks = None,
) -> None:
    """Add an arm to a config, at each of its lengths or at some."""
    method = {"spec-decoding": spec_decoding} if spec_decoding else {}
    fields = {
        "tp": tp,
        **_layout(ep, dp_attn),
        **concurrency_from(conc or (), None, None),
        **method,
    }
    lengths, options = lengths_from(seq_lens or ()), EntryOptions(pr, remarks or ())
    _tell(configs.add_arm(Path.cwd(), key, fields, lengths, options))


@app.command()
def extend(
    key: _Key,
    conc: _Concurrencies = None,
    tp: Annotated[int | None, typer.Option(metavar="N", help="Only arms of this size.")] = None,
    ep: _Ep = None,
    dp_attn: Annotated[bool | None, typer.Option(help="Only arms with it, or without.")] = None,
    seq_lens: _Lengths = None,
    pr: Pr = None,
    remarks: Remarks = None,
) -> None:
    """Give a config's arms more concurrencies."""
    named = {"tp": tp, "ep": ep, "dp_attn": dp_attn}
    sizes = {name: value for name, value in named.items() if value is not None}
    lengths, options = lengths_from(seq_lens or ()), EntryOptions(pr, remarks or ())
    _tell(configs.extend(Path.cwd(), key, concurrencies_in(conc or ()), sizes, lengths, options))


@app.command("set")
def set_(
    keys: _Keys, args: _Args = None, env: _Env = None, pr: Pr = None, remarks: Remarks = None
) -> None:
    """Set flags and variables, in a config's recipe, its script or its srt-slurm files."""
    given = overrides_of(None, args, env)
    _set(keys, Wanted(given.args, given.env), EntryOptions(pr, remarks or ()))


@app.command()
def unset(
    keys: _Keys,
    args: Annotated[list[str] | None, typer.Option("--arg", metavar="NAME", help="A flag.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A variable.")] = None,
    pr: Pr = None,
    remarks: Remarks = None,
) -> None:
    """Remove flags and variables."""
    wanted = Wanted(dict.fromkeys(args or ()), dict.fromkeys(env or ()))
    _set(keys, wanted, EntryOptions(pr, remarks or ()))


@app.command()
def outdated(keys: Keys = None, as_json: Json = False) -> None:
    """List the newer releases of each config's image, of the same flavour."""
    found = find_outdated(read_catalog(DiskTree(Path.cwd())), keys or ())
    if as_json:
        print_json([each._asdict() for each in found.outdated])
    elif found.outdated or not found.problems:
        lines = [f"{it.config}: {it.image} -> {', '.join(it.newer)}" for it in found.outdated]
        print("\n".join(lines) or "No image has a newer release.")
    if found.problems:
        raise Failure("\n".join(found.problems))


def _set(keys: list[str], wanted: Wanted, entry_options: EntryOptions) -> None:
    if not any(wanted):
        raise InputError("Name a flag with --arg, or a variable with --env.")
    _tell(configs.set_launch(Path.cwd(), keys, wanted, entry_options))


def _layout(ep: int | None, dp_attn: bool) -> dict[str, object]:
    return {name: value for name, value in (("ep", ep), ("dp-attn", dp_attn)) if value}


def _official_folder(given: Path | None) -> Path:
    if not (folder := given or read_settings(DiskTree(Path.cwd())).vllm_recipes):
        raise InputError("--from-recipe needs a copy of vllm-project/recipes. Give --vllm-recipes.")
    return Path(folder).expanduser()


def _tell(edited: Edited) -> None:
    if edited.entry:
        print(edited.entry)
    if edited.files:
        note(f"Wrote {', '.join(edited.files)}.")
    for line in edited.notes:
        note(line)
