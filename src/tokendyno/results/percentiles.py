"""Works out the percentiles that a result lacks, from the requests that are stored with it."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from tokendyno.load.records import GAPS_FILE, REQUESTS_FILE, Request, read_requests
from tokendyno.model.metrics import FROM_DUE, rank_of, statistic_of
from tokendyno.model.result import Result
from tokendyno.store.store import Store


def with_percentiles(store: Store, result: Result, metrics: Iterable[str]) -> Result:
    """The result, with those of the metrics that can be known."""
    lacking = [name for name in metrics if name not in result.figures]
    if not lacking or result.imported:
        return result
    requests = read_requests(store.attachment(result.id, REQUESTS_FILE) or b"")
    figures = dict(result.figures)
    for name in lacking:
        statistic, of = statistic_of(name) or ("", "")
        if (rank := rank_of(statistic)) is None:
            continue
        if of == "itl":
            gaps = msgspec.json.decode(store.attachment(result.id, GAPS_FILE) or b"[]")
            figures |= _percentile(name, gaps, rank)
        elif of == "intvty":
            tpot = _percentile(name, _times(requests, "tpot"), rank)
            figures |= {key: 1 / seconds for key, seconds in tpot.items() if seconds}
        else:
            figures |= _percentile(name, _times(requests, of), rank)
            if of != "tpot":
                figures |= _percentile(name + FROM_DUE, _times_from_due(requests, of), rank)
    return replace(result, figures=figures)


def _times(requests: Sequence[Request], of: str) -> list[float]:
    return [ms for each in requests if (ms := getattr(each, f"{of}_ms")) is not None]


def _times_from_due(requests: Sequence[Request], of: str) -> list[float]:
    pairs = ((getattr(each, f"{of}_ms"), each.send_delay_ms) for each in requests)
    return [ms + delay for ms, delay in pairs if ms is not None and delay is not None]


def _percentile(name: str, milliseconds: Sequence[float], rank: float) -> dict[str, float]:
    import numpy as np

    return {name: float(np.percentile(milliseconds, rank)) / 1000} if milliseconds else {}
