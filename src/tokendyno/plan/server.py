"""Builds one role's server from the layers of its recipe. Later layers win."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.base.secrets import HOLDS_CREDENTIAL, certain_spans, credentials_in, is_secret
from tokendyno.base.tree import is_outside
from tokendyno.model.point import Patch, Server
from tokendyno.model.slots import unquote_numbers
from tokendyno.plan import options as flags
from tokendyno.plan.blocks import RecipeBlock
from tokendyno.plan.fields import read_field
from tokendyno.plan.inputs import Inputs
from tokendyno.plan.layers import Key, Layer
from tokendyno.plan.options import PLAIN, Dialect, overlay, word
from tokendyno.plan.overrides import Overrides

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass
class ServerDraft:
    """A server while its layers are added."""

    dialect: Dialect
    inputs: Inputs
    command: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    written: dict[str, list[str]] = field(default_factory=dict)  # Each option's spellings.
    places: dict[str, Problem] = field(default_factory=dict)  # Where a user last set each.
    env: dict[str, str | None] = field(default_factory=dict)
    files: dict[str, Any] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    inherit: set[str] = field(default_factory=set)
    setup: list[tuple[str, ...]] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)
    rest: dict[str, Any] = field(default_factory=dict)

    def add(self, layer: Layer) -> None:
        block = layer.block
        if block.command:
            self.command = _words(layer, block.command, "command")
        if block.follower_args is not None:
            self.rest["follower_args"] = tuple(_words(layer, block.follower_args, "follower-args"))
        for index, step in enumerate(block.setup):
            self.setup.append(tuple(_words(layer, step, "setup", index)))
        for name in ("path", "timeout") if block.ready else ():
            if value := read_field(layer, block.ready, name, "ready"):
                self.rest[f"ready_{name}"] = "/" + value.lstrip("/") if name == "path" else value
        self._add_args(layer)
        self._add_env(layer)
        self._add_files(layer)
        self._add_patches(layer)

    def override(self, overrides: Overrides) -> None:
        for same in grouped(overrides.args, self.dialect.path).values():
            if len(same) > 1:
                raise InputError(f"--arg {same[0]} and --arg {same[1]} are one option. Keep one.")
        for key, value in overrides.args.items():
            if mistake := self._set_option(key, value):
                raise InputError(f"--arg {key}: {mistake}")
            self.places[self.dialect.path(key)[0]] = Problem("", f"--arg {key}")
        self.env |= overrides.env

    def server(self, **fields: Any) -> Server:
        argv = list(self.command)
        for name, value in self.options.items():
            keys = self.written[name]
            flag = flags.flag_for(keys[-1], name, self.dialect)
            if isinstance(value, dict) and all(self.dialect.path(key)[1:] for key in keys):
                argv += flags.dotted_words(flag, value)
            else:
                argv += flags.option_words(flag, value)
        env = {name: value for name, value in self.env.items() if value is not None}
        files = {name: _file_text(name, content) for name, content in self.files.items()}
        return Server(
            engine=self.dialect.name,
            argv=tuple(argv),
            command=tuple(self.command),
            options=self.options,
            env=env,
            secrets=tuple(sorted(self.secrets)),
            inherit=tuple(sorted(self.inherit)),
            setup=tuple(self.setup),
            patches=tuple(self.patches),
            files=files,
            **self.rest,
            **fields,
        )

    def _add_args(self, layer: Layer) -> None:
        seen: dict[tuple[str, ...], str] = {}
        for key, written in layer.block.args.items():
            path = self.dialect.path(key)
            same = (self.dialect.positive(path[0]) or path[0], *path[1:])
            if (first := seen.setdefault(same, key)) != key:
                layer.mistake(f'"{key}" and "{first}" are one option. Keep one.', "args", key)
            if layer.spelling("args", key) == "" and same[0] not in self.options:
                message = f'"{key}" is empty. Write true for a bare flag, or null to leave it out.'
                layer.mistake(message, "args", key)
            if len(path) == 1 and (inner := _idle_null(written, self.options.get(path[0]))):
                message = (
                    f'"{inner}" is null, which removes a key, but "{key}" has none of that name. '
                    f"""To pass a null, write JSON text, as in '{{"{inner}": null}}'."""
                )
                layer.mistake(message, "args", key)
            value = layer.render(_as_written(layer, written, "args", key), "args", key)
            if mistake := self._set_option(key, value):
                layer.mistake(mistake, "args", key)
            if not layer.recipe.built_in:
                self.places[path[0]] = layer.problem("", "args", key)

    def _set_option(self, key: str, value: Any) -> str | None:
        """Returns what is wrong, if the option cannot be set."""
        if not key.strip("-") or re.search(r"[\s=]", key):
            return f'"{key}" is not the name of an option. Write it as "name: value".'
        if is_secret(key, value) and value is not None:
            return (
                f'"{key}" would put a secret into results and logs. '
                "Name the engine's variable for it under secrets instead."
            )
        if any(credentials_in(value)):
            return f'"{key}" {HOLDS_CREDENTIAL}'
        before = dict(self.options)
        name = flags.set_option(self.options, key, value, self.dialect)
        if self.options.get(name) is False and not self.dialect.negates(name):
            self.options = before
            owner = self.dialect.name or "this command"
            return (
                f'"{key}" is false, but {owner} has no known negation of it. '
                'Write null to leave it out, or "false" in quotes to pass that value.'
            )
        self.written.setdefault(name, []).append(key)
        return None

    def _add_env(self, layer: Layer) -> None:
        for name, written in layer.block.env.items():
            value = layer.render(written, "env", name)
            if mistake := variable_mistake(name, value):
                layer.mistake(mistake, "env", name)
            else:
                self.env[name] = None if value is None else word(value)
        for index, name in enumerate(layer.block.secrets):
            if not _VARIABLE.fullmatch(name):
                layer.mistake(
                    "a secret is only a variable's name. Export its value.", "secrets", index
                )
            else:
                self.secrets.add(name)
        for index, name in enumerate(layer.block.inherit):
            if not _VARIABLE.fullmatch(name.removesuffix("*")):
                message = f'"{name}" is not a variable\'s name. To give it a value, use "env".'
                layer.mistake(message, "inherit", index)
            else:
                self.inherit.add(name)

    def _add_files(self, layer: Layer) -> None:
        for name, written in layer.block.files.items():
            if is_outside(name) or not name.strip("./"):
                message = f'"{name}" leaves the folder {{{{ files }}}}. Give a plain name.'
                layer.mistake(message, "files", name)
            elif (content := layer.render(written, "files", name)) is None:
                self.files.pop(name, None)
            else:  # A null is a setting here: TensorRT-LLM turns CUDA graphs off with one.
                self.files[name] = overlay(self.files.get(name), content, keep_nulls=True)

    def _add_patches(self, layer: Layer) -> None:
        for index, block in enumerate(layer.block.patches):
            name, folder = (read_field(layer, block, f, "patches", index) for f in ("file", "dir"))
            keys = ("patches", index, "file")
            path = name and self.inputs.find(name, layer, *keys)
            if path and folder and (content := self.inputs.patch(path, layer, *keys)):
                if any(certain_spans(content)):
                    layer.mistake(f"{path} {HOLDS_CREDENTIAL}", *keys)
                    continue
                self.patches.append(Patch(file=path, dir=folder, content=content))


def draft_of(layers: list[Layer], inputs: Inputs) -> ServerDraft:
    blocks = [layer.block for layer in layers if isinstance(layer.block, RecipeBlock)]
    draft = ServerDraft(next((b.engine for b in reversed(blocks) if b.engine), PLAIN), inputs)
    for layer in layers:
        draft.add(layer)
    return draft


def variable_mistake(name: str, value: object) -> str | None:
    if not _VARIABLE.fullmatch(name):
        return f'"{name}" is not a variable\'s name. Use letters, digits and underscores.'
    if is_secret(name, value) and value:
        return (
            f"{name} would put a secret into results and logs. "
            f'Export it, and write "secrets: [{name}]" in the recipe.'
        )
    return f"{name} {HOLDS_CREDENTIAL}" if any(credentials_in(value)) else None


def _words(layer: Layer, written: list[str], *keys: Key) -> list[str]:
    """A template that gives a list gives several words, and one that gives none gives no word."""
    values = (layer.render(text, *keys, index) for index, text in enumerate(written))
    groups = (value if isinstance(value, list) else [value] for value in values)
    words = [word(value) for group in groups for value in group if value is not None]
    return [] if layer.refuses_credential(words, *keys) else words


def _as_written(layer: Layer, value: Any, *keys: Key) -> Any:
    """An option's value, where 1.10 stays 1.10, and a bare yes or no is a switch."""
    if isinstance(value, list) and not any(isinstance(item, dict) for item in value):
        return [_as_written(layer, item, *keys, index) for index, item in enumerate(value)]
    spelling = layer.spelling(*keys)
    if spelling and isinstance(value, float):
        return spelling
    return {"yes": True, "no": False}.get((spelling or "").lower(), value)


def _idle_null(written: Any, current: Any) -> str | None:
    """A key that a mapping sets to null, though there is nothing of that name to remove."""
    known = current if isinstance(current, dict) else {}
    for key, value in written.items() if isinstance(written, dict) else ():
        if value is None and key not in known:
            return str(key)
        if inner := _idle_null(value, known.get(key)):
            return inner
    return None


def _file_text(name: str, content: Any) -> str:
    if not isinstance(content, dict | list) or name.endswith(".json"):
        return word(content)
    return unquote_numbers(yaml.safe_dump(content, allow_unicode=True))
