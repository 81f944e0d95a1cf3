"""format-1/ holds made-up results as the first release wrote them. Never write it anew."""

from pathlib import Path

from tokendyno.store.reproduce import steps_of
from tokendyno.store.store import open_store


def test_a_store_of_the_first_release_still_opens(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENDYNO_RESULTS", str(Path(__file__).with_name("format-1")))
    store = open_store(tmp_path)
    assert store.damaged() == []
    names = ("kind", "conc", "gpus", "tput_per_gpu", "valid", "official", "retracted")
    assert [tuple(row[name] for name in names) for row in store.rows()] == [
        ("load", 4, 8, 250, True, False, False),
        ("load", 4, 8, 500, True, True, False),
        ("eval", 4, 8, None, True, True, False),
        ("load", 64, 20, 2000, False, False, True),
        ("load", 8, 8, None, False, False, False),
        ("load", 16, 8, 1500, True, True, False),
    ]
    killed, promoted = store.runs()
    assert [answer.status for answer in killed.points] == ["reused", "measured"]
    assert (promoted.state, promoted.official, promoted.pull_request) == ("failed", True, 17)
    first = store.measurement("a0000000000000a1")
    assert first.point.fingerprint == first.fingerprint
    assert "MODE=fast vllm serve acme/tiny --port 8000 --tensor-parallel-size 8" in steps_of(first)
    assert store.attachment(first.id, "server.log") == b"loading weights\nready\n"
