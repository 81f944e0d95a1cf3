"""What is sent to a server: the fields that describe it, and the name that sets it apart.

A field is declared here and nowhere else. A recipe's `workload`, the flags of `tokendyno load`,
the checks of both and the command that reproduces a point are made from `WorkloadFields`. If the
field makes results incomparable, it also goes into the name, in `workload_of`.

Results meet, on a chart, in a history or in a comparison, only if their workloads have one name.
How hard the server is driven is no part of it; that is a `LoadLevel`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any

from msgspec.structs import replace

from tokendyno.base.flags import Flag, flagged_fields
from tokendyno.model.lengths import lengths_mistake, lengths_of, size_of
from tokendyno.model.value import Value

UNKNOWN = "unknown"
LONGEST = 1 << 24  # Tokens in a prompt or an output. Beyond it, a number is a typing mistake.
PLAIN_RANGE_RATIO = 0.8  # Lengths from this share of the longest up are plain.
# How far the mean of plain lengths can stray, through re-tokenizing and a chat template.
_LEAST_MEAN_SHARE, _MOST_MEAN_SHARE, _TEMPLATE_TOKENS = 0.75, 1.1, 100


COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
MOONCAKE_BLOCK = 512
DATASET = "dataset"
HUB = "hf://"  # Starts the address of a data set on the Hugging Face hub.
_SOURCES = {"random": "random prompts", "trace": "a trace", DATASET: "a data set"}
_APPLIES_TO = {
    "trace": ("trace",),
    "trace_block_size": ("trace",),
    "think_time": (DATASET,),
    "request_rate": ("random", DATASET),
    **dict.fromkeys(("prefix_len", "input_lengths", "output_lengths", "images"), ("random",)),
}


class WorkloadFields(Value, frozen=True, kw_only=True):
    """The defaults are those of `tokendyno load`."""

    requests: Annotated[
        int | None,
        Flag("N", "Timed requests, or conversations.", ("--num-prompts",), 1, 10**7),
    ] = None
    warmup: Annotated[
        int, Flag("N", "Untimed requests before them.", ("--num-warmups",), 0, 10**7)
    ] = 0
    range_ratio: Annotated[
        float,
        Flag("R", "Lengths are uniform from R x the longest up.", ("--random-range-ratio",), 0, 1),
    ] = 1.0
    prefix_len: Annotated[
        int,
        Flag("N", "Further tokens that all prompts share.", ("--random-prefix-len",), 0, LONGEST),
    ] = 0
    chat_template: Annotated[
        bool, Flag(None, "Wrap prompts in the model's chat template.", ("--use-chat-template",))
    ] = False
    request_rate: Annotated[
        float | None, Flag("R", "Arrivals a second. Without it, the loop is closed.", positive=True)
    ] = None
    burstiness: Annotated[
        float, Flag("K", "The gamma shape of arrivals: 1 is Poisson.", positive=True)
    ] = 1.0
    seed: Annotated[int, Flag("N", "Fixes the lengths and the arrivals.")] = 0
    extra_body: Annotated[dict[str, Any], Flag("JSON", "More fields for each request.")] = {}
    trace: Annotated[str | None, Flag("FILE", "Replay a Mooncake trace or conversations.")] = None
    trace_speed: Annotated[float, Flag("X", "Replay X times as fast.", positive=True)] = 1.0
    trace_block_size: Annotated[
        int, Flag("N", "The tokens that a Mooncake hash id stands for.", least=1, most=LONGEST)
    ] = MOONCAKE_BLOCK
    dataset: Annotated[
        str | None, Flag("FILE", "Send these prompts or conversations. It may be an hf:// address.")
    ] = None
    think_time: Annotated[
        float, Flag("SECONDS", "The pause before each later turn of a data set.", least=0)
    ] = 0.0
    keep_text: Annotated[
        bool, Flag(None, "Keep the server's errors and log, though they may quote prompts.")
    ] = False
    prefix_count: Annotated[
        int, Flag("N", "Draw each prompt's prefix from a pool of N.", least=1, most=10**6)
    ] = 1
    input_lengths: Annotated[
        str | None, Flag("SHAPE", "Draw prompts' lengths, as from normal:500,100.")
    ] = None
    output_lengths: Annotated[str | None, Flag("SHAPE", "Draw outputs' lengths likewise.")] = None
    images: Annotated[int, Flag("N", "Made-up images in each request.", least=0, most=1000)] = 0
    image_size: Annotated[str, Flag("WxH", "Their size in pixels.")] = "512x512"
    endpoint: Annotated[str, Flag("PATH", 'Where requests go: a path, or "chat".')] = COMPLETIONS
    max_completion_tokens: Annotated[
        bool, Flag(None, "Send the cap under this name, and not as max_tokens.")
    ] = False

    @property
    def path(self) -> str:
        """The endpoint's. Only that of chat takes images."""
        path = {"chat": CHAT, "completions": COMPLETIONS}.get(self.endpoint, self.endpoint)
        return chat_path(path) if self.images else path

    @property
    def is_chat(self) -> bool:
        return self.path.partition("?")[0].rstrip("/").endswith("chat/completions")

    @property
    def data(self) -> str | None:
        """The file that takes the place of random lengths."""
        return self.dataset or self.trace

    @property
    def is_templated(self) -> bool:
        return bool(self.chat_template or self.is_chat or self.data)

    def conflicts(self, isl: int | None, osl: int | None) -> Iterator[tuple[str, str]]:
        """Each field that cannot be as it is, with what is wrong."""
        plain = WorkloadFields()
        source = "dataset" if self.dataset else "trace" if self.trace else "random"
        for name, sources in _APPLIES_TO.items():
            if source not in sources and getattr(self, name) != getattr(plain, name):
                yield name, f"does not apply to {_SOURCES[source]}. Leave it out."
        if self.prefix_count > 1 and not self.prefix_len:
            yield "prefix_count", "needs the length of a prefix too. Give that."
        for name, bound, longest in (("input_lengths", "isl", isl), ("output_lengths", "osl", osl)):
            text = getattr(self, name)
            if text and longest and (wrong := lengths_mistake(text, longest, bound)):
                yield name, f'is "{text}". {wrong}'
        try:
            size_of(self.image_size)
        except ValueError as error:
            yield "image_size", f'is "{self.image_size}". {error}'
        if "/" not in self.path:
            yield "endpoint", f'is "{self.endpoint}". Give a path, "chat" or "completions".'


def chat_path(path: str) -> str:
    """The chat endpoint that lies beside a completions endpoint."""
    return re.sub(r"(?:chat/)?completions(?=/?(\?|$))", "chat/completions", path, count=1)


class WorkloadSettings(WorkloadFields, frozen=True, kw_only=True):
    """What a point's recipe asks for. Its lengths and its concurrency are its case's."""

    requests: int
    warmup: int
    range_ratio: float = PLAIN_RANGE_RATIO
    tokenizer: str | None = None  # None: the model's.
    trace_sha256: str | None = None  # It is hashed in place of the trace's path.
    dataset_sha256: str | None = None
    duration: Annotated[
        float | None, Flag("SECONDS", "Send for this long, in place of a count.", positive=True)
    ] = None

    @property
    def data_sha256(self) -> str | None:
        return self.dataset_sha256 or self.trace_sha256


RECIPE_FIELDS = flagged_fields(WorkloadFields) | flagged_fields(WorkloadSettings)


class Workload(Value, frozen=True, kw_only=True):
    name: str
    isl: int | None = None
    osl: int | None = None

    def qualified(self, text: str) -> "Workload":
        return replace(self, name=f"{self.name} {text}")

    @property
    def is_random(self) -> bool:
        """Whether its prompts are random words, on which drafts fare unlike on real text."""
        return self.isl is not None

    def as_measured(self, mean_input: float | None, mean_output: float | None) -> "Workload":
        """Itself, unless it has a plain name and a result's mean lengths show that to be wrong.

        Another tool's file may not say what range it drew from, or that replies ended early.
        """
        if not (self.isl and self.osl and self.name == lengths_name(self.isl, self.osl)):
            return self
        for mean, length in ((mean_input, self.isl), (mean_output, self.osl)):
            most = _MOST_MEAN_SHARE * length + _TEMPLATE_TOKENS
            if mean and not _LEAST_MEAN_SHARE * length - 1 <= mean <= most:
                return self.qualified("other lengths")
        return self


def lengths_name(isl: int, osl: int) -> str:
    return f"{isl}/{osl}"


def workload_of(
    isl: int | None,
    osl: int | None,
    scenario: str | None = None,
    fields: WorkloadFields | None = None,
    sha256: str | None = None,
) -> Workload:
    """Such as "8192/1024", "64/8 prefix 512" or "agentic-coding trace 1a2b3c4 speed 2".

    `scenario` names a workload that has no lengths. `sha256` is that of its trace or data set.
    """
    fields, has_lengths = fields or WorkloadFields(), bool(isl and osl)
    if fields.dataset:
        parts = [DATASET, sha256[:7] if sha256 else PurePath(fields.dataset).name, f"osl {osl}"]
        parts += [f"think {fields.think_time:g}"] * bool(fields.think_time)
        parts += ["chat"] * (fields.is_chat or fields.chat_template)
        parts += ["ignore-eos"] * bool(fields.extra_body.get("ignore_eos"))
        return Workload(name=" ".join(parts))
    if fields.trace:
        # A trace is known by its content. Only another tool's result has nothing but its path.
        parts = [scenario] if scenario and not has_lengths else []
        parts += ["trace", sha256[:7] if sha256 else PurePath(fields.trace).name]
        if fields.trace_speed != 1:
            parts.append(f"speed {fields.trace_speed:g}")
        if fields.trace_block_size != MOONCAKE_BLOCK:
            parts.append(f"block {fields.trace_block_size}")
        return Workload(name=" ".join(parts))
    parts = [lengths_name(isl, osl) if isl and osl else scenario or UNKNOWN]
    if has_lengths and fields.range_ratio < PLAIN_RANGE_RATIO:
        parts.append(f"range {fields.range_ratio:g}")
    if fields.prefix_len:
        pool = f"{fields.prefix_count}x" * (fields.prefix_count > 1)
        parts.append(f"prefix {pool}{fields.prefix_len}")
    for side, text in (("in", fields.input_lengths), ("out", fields.output_lengths)):
        with suppress(ValueError):  # `conflicts` tells of it.
            parts += [f"{side} {lengths_of(text).name}"] if text else []
    with suppress(ValueError):
        size = "x".join(map(str, size_of(fields.image_size)))
        parts += [f"images {fields.images} of {size}"] if fields.images else []
    return Workload(name=" ".join(parts), isl=isl, osl=osl)
