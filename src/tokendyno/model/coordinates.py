"""Where a result stands: its model, series, workload, topology and load."""

from collections.abc import Hashable
from typing import NamedTuple
from urllib.parse import unquote

from tokendyno.model.topology import Topology
from tokendyno.model.value import Value
from tokendyno.model.workload import UNKNOWN, Workload

RANDOM_SPECULATION = (
    "Speculative decoding was measured on random prompts, whose drafts are accepted at another "
    "rate than real text's."
)


class Series(NamedTuple):
    """What one curve is drawn for, given a model and a workload."""

    hw: str
    framework: str
    precision: str
    spec_decoding: str = "none"

    @property
    def key(self) -> str:
        return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in self)

    @classmethod
    def from_key(cls, key: str) -> "Series":
        return cls(*map(unquote, key.split("/")))

    @property
    def label(self) -> str:
        method = "" if self.spec_decoding == "none" else self.spec_decoding.upper()
        parts = (self.hw.upper(), self.framework, self.precision.upper(), method)
        return " · ".join(part for part in parts if part.lower() not in ("", UNKNOWN))


class LoadLevel(NamedTuple):
    """How hard a server is driven."""

    conc: int | None = None
    request_rate: float | None = None  # None in a closed loop, and for a trace.

    @property
    def name(self) -> str:
        """Such as "conc 8", or "conc 8 at 2.5/s"."""
        conc = f"conc {self.conc}" if self.conc else ""
        return f"{conc} at {self.request_rate:g}/s".strip() if self.request_rate else conc


class Coordinates(Value, frozen=True, kw_only=True):
    model: str  # Its short name, which its checkpoints of every precision share.
    series: Series
    workload: Workload  # For an eval, its task.
    topology: Topology
    load: LoadLevel
    settings: str = ""  # What tells another tool's servers apart, where it has swept their options.

    @property
    def chart(self) -> tuple[str, str]:
        return self.model, self.workload.name

    @property
    def speculates_on_random(self) -> bool:
        return self.series.spec_decoding != "none" and self.workload.is_random

    @property
    def arm(self) -> str:
        """The same for all the loads of one server."""
        return f"{self.topology.name} {self.settings}".strip()

    @property
    def name(self) -> str:
        """What tells it from the other points of its config."""
        return " ".join(filter(None, (self.workload.name, self.arm, self.load.name)))

    def curve(self, *, any_series: bool = False) -> Hashable:
        """Equal for the results that one line is drawn through."""
        return self.chart, None if any_series else self.series

    def place(self, *, any_series: bool = False) -> Hashable:
        """Equal for the results that may be compared."""
        return self.curve(any_series=any_series), self.arm, self.load
