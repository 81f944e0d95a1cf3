"""What is stored. Times are Unix seconds.

Every later release must read these, and this one reads past fields that it does not know. So a
new field needs a default, for the files that lack it. A change that would mislead an earlier
release raises FORMAT, which makes that release refuse the store.
"""

from typing import Any

from tokendyno.model.case import Case
from tokendyno.model.point import Point
from tokendyno.model.resultfile import Fields, fields_of
from tokendyno.model.value import Value

FORMAT = 1
# Starts the reason of a point that was skipped for a failed canary.
WOULD_FAIL = "it would fail as "
OVER_BUDGET = "the budget of "  # And of one that was skipped for that.


# In a result: the GPUs of prefill and of decode, where a launcher took others than its arm's.
GPUS_USED = "gpus_used"


class Notice(Value, frozen=True):
    """A reason for an invalid measurement, or a warning."""

    code: str
    message: str


class Resolved(Value, frozen=True, kw_only=True):
    """What a point's names stood for. A measurement is reused only while these still match."""

    engine: str | None = None  # The image's digest, the conda build or the host program's hash.
    model_revision: str | None = None
    gpu: str | None = None
    shared: bool = False
    # All else that can move figures, by kind: see `artifacts.surroundings`. Release 0.1 kept none.
    surroundings: dict[str, dict[str, str]] | None = None


class Provenance(Value, frozen=True, kw_only=True):
    version: str  # Of tokendyno.
    host: str
    cpu: str | None = None
    cluster: str | None = None
    driver: str | None = None
    commit: str | None = None
    boot: str | None = None  # An id, the same for measurements that shared a running server.


class Measurement(Value, frozen=True, kw_only=True):
    """One try at a point."""

    format: int
    id: str
    run: str
    config: str
    fingerprint: str
    point: Point
    started: float
    finished: float
    valid: bool
    provenance: Provenance
    resolved: Resolved = Resolved()
    client: str = "tokendyno"  # Or "script", or "lm-eval".
    reasons: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    boot_seconds: float | None = None  # How long its server took to get ready.
    result: dict[str, Any] = {}  # `tokendyno load`'s result file, less per-request lists.
    probes: dict[str, Any] = {}  # Energy, server metrics and scores.
    sequence: float | None = None  # See `store.sequence`.

    @property
    def order(self) -> float:
        return self.sequence or self.finished

    @property
    def reported(self) -> Fields:
        """All that its client and its probes reported, in seconds and with rates per GPU."""
        return fields_of(self.result, *self.gpus) | self.probes

    @property
    def gpus(self) -> tuple[int, tuple[int, int] | None]:
        """What its rates are divided by: all GPUs, and those of prefill and of decode.

        An endpoint whose GPUs are unknown counts as one.
        """
        case = self.point.case
        split = (case.prefill.gpus, case.decode.gpus) if case.prefill and case.decode else None
        split = self.result.get(GPUS_USED, split)
        return (sum(split), (split[0], split[1])) if split else (case.gpus or 1, None)


class Answer(Value, frozen=True, kw_only=True):
    """How a run dealt with one point."""

    config: str
    fingerprint: str
    status: str  # pending, measured, reused, failed or skipped.
    measurements: tuple[str, ...] = ()
    reason: str | None = None
    eval: bool = False
    # Which point it is, for as long as no measurement says so.
    case: Case | None = None
    request_rate: float | None = None
    task: str | None = None  # An eval's.
    workload: str | None = None  # Its name.


class Sides(Value, frozen=True, kw_only=True):
    """The fingerprints that an A/B run sets against each other."""

    base: tuple[str, ...]
    new: tuple[str, ...]


class TrialRecord(Value, frozen=True, kw_only=True):
    """One setting that a tuning has tried."""

    settings: dict[str, Any]  # By the names that `--try` takes. Today's have none.
    status: str  # measured, stopped, misses, failed or pruned.
    change: float | None = None  # From today's. Of a stopped trial, at the loads that it had.
    reason: str | None = None
    measurements: tuple[str, ...] = ()


class Tuning(Value, frozen=True, kw_only=True):
    config: str
    trials: tuple[TrialRecord, ...]
    # By setting: what the best trial would lose with the worst value, as the search's model has it.
    effects: dict[str, float] = {}


class Run(Value, frozen=True, kw_only=True):
    """One invocation's manifest. One is written when the run starts, and one when it ends."""

    format: int
    id: str
    started: float
    official: bool
    points: tuple[Answer, ...]
    finished: float | None = None
    state: str = "running"  # Then finished, failed, interrupted or cancelled.
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    pull_request: int | None = None
    gpu_seconds: dict[str, float] = {}  # booting, measuring, wasted and saved.
    conclusion: str | None = None  # What a search, a bisection, a tuning or an A/B run found.
    sides: Sides | None = None
    tuning: Tuning | None = None
    changes: tuple[str, ...] = ()  # Settings that differ between its sides, or from earlier runs.
    forced: bool = False  # No earlier measurement of its points is reused again.
    is_part: bool = False  # One machine's share of a run. Only the whole is stored.
    sequence: float | None = None  # See `store.sequence`.

    @property
    def order(self) -> float:
        return self.sequence or self.started


class Promotion(Value, frozen=True, kw_only=True):
    """Makes a run, and those of its measurements that hold for the merged tree, official."""

    format: int
    id: str
    time: float
    run: str
    measurements: tuple[str, ...]
    commit: str | None = None


class Retraction(Value, frozen=True, kw_only=True):
    """Withdraws a measurement, an imported row, or all that a run or an import added."""

    format: int
    id: str
    time: float
    target: str
    reason: str


class Import(Value, frozen=True, kw_only=True):
    """One file of another tool. Its rows lie beside it."""

    format: int
    id: str
    time: float
    source: str
    sha256: str  # Of the file's content.


Record = Measurement | Run | Promotion | Retraction | Import
