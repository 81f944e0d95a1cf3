"""What is sent to a server: the fields that describe it, and the name that sets it apart.

A field is declared here and nowhere else. A recipe's `workload`, the flags of `tokendyno load`,
the checks of both and the command that reproduces a point are made from `WorkloadFields`. If the
field makes results incomparable, it also goes into the name, in `workload_of`.

Results meet, on a chart, in a history or in a comparison, only if their workloads have one name.
How hard the server is driven is no part of it; that is a `LoadLevel`.
"""

from pathlib import PurePath
from typing import Annotated, Any

from msgspec.structs import replace

from tokendyno.base.flags import Flag
from tokendyno.model.value import Value

UNKNOWN = "unknown"
LONGEST = 1 << 24  # Tokens in a prompt or an output. Beyond it, a number is a typing mistake.
PLAIN_RANGE_RATIO = 0.8  # Lengths from this share of the longest up are plain.
# How far the mean of plain lengths can stray, through re-tokenizing and a chat template.
_LEAST_MEAN_SHARE, _MOST_MEAN_SHARE, _TEMPLATE_TOKENS = 0.75, 1.1, 100


class WorkloadFields(Value, frozen=True, kw_only=True):
    """The defaults are those of `tokendyno load`."""

    requests: Annotated[
        int | None,
        Flag("N", "Timed requests, or a trace's conversations.", ("--num-prompts",), 1, 10**7),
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


class WorkloadSettings(WorkloadFields, frozen=True, kw_only=True):
    """What a point's recipe asks for. Its lengths and its concurrency are its case's."""

    requests: int
    warmup: int
    range_ratio: float = PLAIN_RANGE_RATIO
    tokenizer: str | None = None  # None: the model's.
    trace_sha256: str | None = None  # It is hashed in place of the trace's path.


class Workload(Value, frozen=True, kw_only=True):
    name: str
    isl: int | None = None
    osl: int | None = None

    def qualified(self, text: str) -> "Workload":
        return replace(self, name=f"{self.name} {text}")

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
    trace_sha256: str | None = None,
) -> Workload:
    """Such as "8192/1024", "64/8 prefix 512" or "agentic-coding trace 1a2b3c4 speed 2".

    `scenario` names a workload that has no lengths.
    """
    fields, has_lengths = fields or WorkloadFields(), bool(isl and osl)
    if fields.trace:
        # A trace is known by its content. Only another tool's result has nothing but its path.
        parts = [scenario] if scenario and not has_lengths else []
        parts += ["trace", trace_sha256[:7] if trace_sha256 else PurePath(fields.trace).name]
        if fields.trace_speed != 1:
            parts.append(f"speed {fields.trace_speed:g}")
        return Workload(name=" ".join(parts))
    parts = [lengths_name(isl, osl) if isl and osl else scenario or UNKNOWN]
    if has_lengths and fields.range_ratio < PLAIN_RANGE_RATIO:
        parts.append(f"range {fields.range_ratio:g}")
    if fields.prefix_len:
        parts.append(f"prefix {fields.prefix_len}")
    return Workload(name=" ".join(parts), isl=isl, osl=osl)
