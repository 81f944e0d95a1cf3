"""The verdict on the client's share of a closed loop's time, from made-up requests."""

import pytest

from tokendyno.load.figures.lag import lag_of, lag_reasons, lag_warnings
from tokendyno.load.figures.metrics import Raw
from tokendyno.load.figures.samples import Sample
from tokendyno.load.spec import Load
from tokendyno.load.timing.entries import RequestEntry
from tokendyno.load.workload import phases_of


def judged(conc, reply_ms, late_ms):
    """The codes for waves of equal replies, each of which the client sent so much too late."""
    load = Load(model="m", conc=conc, requests=conc * len(late_ms))
    phase, samples, ended = phases_of(load, 0)[1], [], 0.0
    for late in (ms / 1000 for ms in late_ms):
        sent = ended + late
        ended = sent + reply_ms / 1000
        for _ in range(conc):
            noted = {"ticket": len(samples), "sent": sent, "ended": ended, "late": late}
            entry = RequestEntry(
                **dict.fromkeys(RequestEntry.__struct_fields__, 0) | noted | {"due": None}
            )
            entry.chunks = 1
            samples.append(Sample(phase.conversation(0).turns[0], entry, None, 1, 1, ended, ended))
    lag = lag_of(Raw(load, phase, samples, samples, 0, ended, [0.0]))
    return [notice.code for notice in (*lag_reasons(lag), *lag_warnings(lag))]


@pytest.mark.parametrize(
    ("conc", "reply_ms", "late_ms", "codes"),
    [
        (4, 5000, [0, 190], []),
        (4, 5000, [0, 220], ["client-limited"]),
        (4, 100, [0, 3], []),
        (4, 100, [0, 20], ["client-limited"]),
        (4, 10, [0] + [1] * 99, ["client-limited"]),
        (512, 500, [0, 20, 0], []),
        (512, 500, [0, 60, 0], ["client-limited"]),
    ],
)
def test_throughput_is_the_clients_fault_past_2_percent_however_short_the_load(
    conc, reply_ms, late_ms, codes
):
    assert judged(conc, reply_ms, late_ms) == codes
