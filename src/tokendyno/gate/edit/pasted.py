"""Reads a server's command line as people paste it: its model, sizes, flags and variables.

The text is walked as a script, so line continuations, `export` and here-documents all work.
"""

import os
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokendyno.base.errors import InputError
from tokendyno.base.files import read_text
from tokendyno.base.secrets import is_secret
from tokendyno.base.tree import DiskTree
from tokendyno.base.words import counted
from tokendyno.base.yaml.document import parse_yaml
from tokendyno.gate.diff.script import engine_in
from tokendyno.plan.options import SPECULATION, parse_flags, word
from tokendyno.plan.recipes import base_for, dialect_of
from tokendyno.shell.walk.checkout import Checkout
from tokendyno.shell.walk.nodes import Unfollowable
from tokendyno.shell.walk.parser import parse
from tokendyno.shell.walk.state import ANY_MAY_BE_SET, EXPORT, RUN, TRUE, WRITE, Effect
from tokendyno.shell.walk.walks import Walker

_CONTEXT = "max.model.len|context.length|max.seq.len"
# tokendyno and InferenceX's workflows set these, or take them from the arm and its lengths.
_SET_AT_LAUNCH = re.compile(rf"host|port|served.model.name|{_CONTEXT}|api.key")
_OF_THE_MACHINE = re.compile(r"\w+_VISIBLE_DEVICES|HF_\w+|HUGGING_FACE_\w+|PATH|HOME")
_UNKNOWN = re.compile(r"<([A-Z_][A-Z0-9_]*|found when it runs)>")
_DOCKER_SWITCH = re.compile(
    r"-[dit]+|--(rm|privileged|init|detach|interactive|tty|read-only)|.*=.*"
)
_IMAGE_WITH_ENTRY = re.compile(r"vllm-openai|rocm/vllm")  # It starts `vllm serve` by itself.


@dataclass
class Serving:
    """How someone serves a model, in the terms of a config and its recipe."""

    engine: str
    model: str | None = None
    image: str | None = None
    context: int | None = None
    arm: dict[str, Any] = field(default_factory=dict)
    args: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # TensorRT-LLM's file of them.


def read_command(text: str) -> Serving:
    effects = _effects(text)
    env = {each.words[0]: each.words[1] for each in effects if each.kind == EXPORT}
    files = {posixpath.basename(e.words[1]): e.text for e in effects if e.kind == WRITE}
    image, found = None, []
    for effect in (each for each in effects if each.kind == RUN):
        env |= dict(setting.split("=", 1) for setting in effect.env)
        words = list(effect.words)
        if "run" in words and {"docker", "podman"}.intersection(words[: words.index("run")]):
            image, words = _inside_container(words[words.index("run") + 1 :], env)
        if (started := engine_in(words))[0]:
            env |= dict(w.split("=", 1) for w in words[: -len(started[1])] if re.match(r"\w+=", w))
            found.append(started)
    if len(found) != 1:
        raise InputError(
            f"--command starts {counted(len(found), 'server')}. Give one line of "
            '"vllm serve", "python -m sglang.launch_server" or "trtllm-serve".'
        )
    engine, line = found[0]
    serving = serving_of(str(engine), _arguments(line), env, files)
    serving.image = image
    return serving


def serving_of(
    engine: str, words: Sequence[str], env: Mapping[str, str], files: Mapping[str, str] = {}
) -> Serving:
    """`words` are the server's arguments."""
    if not base_for(engine):
        raise InputError(f"tokendyno has no recipe for {engine}. Write one with its command.")
    args = parse_flags(words, dialect_of(engine))
    named = (args.pop(name, None) for name in ("model", "model-path"))
    model = next(filter(None, [*named, *(w for w in words[:1] if w[:1] != "-")]), None)
    serving = Serving(engine, model)
    if file := args.pop("extra_llm_api_options", None):
        serving.options = _options(str(file), files)
    serving.arm = _ARMS[engine](args, serving.options) if engine in _ARMS else {"tp": 1}
    contexts = (str(value) for name, value in args.items() if re.fullmatch(_CONTEXT, name))
    serving.context = next(map(int, filter(str.isdecimal, contexts)), None)
    serving.args = {name: v for name, v in args.items() if not _SET_AT_LAUNCH.fullmatch(name)}
    kept = ((n, v) for n, v in env.items() if not (_OF_THE_MACHINE.fullmatch(n) or is_secret(n, v)))
    serving.env = dict(kept)
    if any(map(SPECULATION.match, (*serving.args, *serving.options))):
        serving.arm["spec-decoding"] = "mtp"
    if unknown := _UNKNOWN.search(repr(serving)):
        raise InputError(f"--command leaves {unknown[0]} open. Write its value in.")
    return serving


def _effects(text: str) -> list[Effect]:
    # What a prompt, a chat or a page adds to a command.
    text = text.replace("\r\n", "\n").translate(str.maketrans("‘’“”\u00a0", "''\"\" "))
    text = re.sub(r"(?m)^```\w*$|^\$ |(?<=\\)[ \t]+$", "", text)
    text = re.sub(r"(?<=\s)[–—](?=[a-z])", "--", text).replace(" \\ ", " ")
    try:
        walker = Walker(Checkout(DiskTree(Path(os.devnull))), ())
        (process,) = walker.processes(parse(text, ""), {}, {ANY_MAY_BE_SET: TRUE})
    except Unfollowable:
        raise InputError("--command is no shell that can be read. Check its quotes.") from None
    shown = process.givens.shown
    return [
        each._replace(
            words=tuple(map(shown, each.words)),
            env=tuple(map(shown, each.env)),
            text=shown(each.text),
        )
        for each in process.walk.effects
    ]


def _inside_container(words: list[str], env: dict[str, str]) -> tuple[str | None, list[str]]:
    """The image of `docker run`, and the command that it starts. Its variables go into `env`."""
    entry: list[str] = []
    while words and words[0].startswith("-"):
        is_whole = _DOCKER_SWITCH.fullmatch(words[0])
        flag, value = words[0].partition("=")[::2] if is_whole else (words[0], "".join(words[1:2]))
        words = words[1 if is_whole else 2 :]
        if flag in ("-e", "--env") and "=" in value:
            env.update([value.partition("=")[::2]])
        entry = [value] if flag == "--entrypoint" else entry
    image, *command = words or [""]
    if (
        not (entry or engine_in(command)[0])
        and _IMAGE_WITH_ENTRY.search(image)
        and "{" not in command
    ):
        entry = ["vllm", "serve"]
    return image or None, [*entry, *command]


def _arguments(words: Sequence[str]) -> Sequence[str]:
    """Those after the program and its subcommand."""
    return words[2:] if words[1:2] == ["serve"] else words[1:]


def _options(file: str, files: Mapping[str, str]) -> dict[str, Any]:
    text = files.get(posixpath.basename(file))
    if text is None and not Path(file).is_file():
        raise InputError(
            f"--command names {file}, which is not here. Paste the lines that write it."
        )
    data = parse_yaml(text or read_text(Path(file)), file).data
    return data if isinstance(data, dict) else {}


def _size(args: dict[str, Any], name: str) -> int:
    if not (value := str(args.pop(name, 1))).isdecimal():
        raise InputError(f"--command gives {name} as {value}. Write a number.")
    return int(value)


def _arm(tp: int, ep: int, pp: int, dp_attn: bool) -> dict[str, Any]:
    others = {"ep": ep > 1 and ep, "pp": pp > 1 and pp, "dp-attn": dp_attn}
    return {"tp": tp} | {name: value for name, value in others.items() if value}


def _mixed() -> InputError:
    return InputError(
        "--command has both tensor and data parallelism, which no arm can say. Give one replica, "
        "or data parallel attention over all of its GPUs."
    )


def _vllm_arm(args: dict[str, Any], _: dict[str, Any]) -> dict[str, Any]:
    tp, dp = _size(args, "tensor-parallel-size"), _size(args, "data-parallel-size")
    if tp > 1 and dp > 1:
        raise _mixed()
    ep = tp * dp if args.pop("enable-expert-parallel", False) else 1
    return _arm(tp * dp, ep, _size(args, "pipeline-parallel-size"), dp > 1)


def _sglang_arm(args: dict[str, Any], _: dict[str, Any]) -> dict[str, Any]:
    tp, dp = (
        _size(args, "tp-size"),
        max(_size(args, "dp-size"), attn := _size(args, "attn-dp-size")),
    )
    dp_attn = bool(args.pop("enable-dp-attention", False)) or attn > 1
    if dp > 1 and not (dp_attn and dp == tp):
        raise _mixed()
    return _arm(tp, _size(args, "ep-size"), _size(args, "pp-size"), dp > 1)


def _trt_arm(args: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    dp_attn = word(options.pop("enable_attention_dp", False)).lower() == "true"
    return _arm(_size(args, "tp_size"), _size(args, "ep_size"), _size(args, "pp_size"), dp_attn)


_ARMS: dict[str, Callable[[dict[str, Any], dict[str, Any]], dict[str, Any]]] = {
    "vllm": _vllm_arm,
    "sglang": _sglang_arm,
    "trt": _trt_arm,
}
