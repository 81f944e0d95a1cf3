"""Says how a point that has no result differs from the last one measured in its place."""

from collections.abc import Hashable, Iterable

from tokendyno.base.words import listed
from tokendyno.model.point import Launch, Point
from tokendyno.model.result import Result
from tokendyno.store.store import Store
from tokendyno.sweep.control.reuse import EARLIER_RELEASE

_MOST_RESULTS = 20_000
_PARTS = {
    "command": "its command",
    "options": "its options",
    "follower_args": "its options",
    "env": "its variables",
    "inherit": "its variables",
    "setup": "its set-up",
    "patches": "its patches",
    "files": "its recipe's files",
}


class Predecessors:
    def __init__(self, store: Store, configs: Iterable[str]) -> None:
        self._store = store
        recent = store.recent_results(_MOST_RESULTS, config=set(configs), imported=False)
        self._latest: dict[Hashable, Result] = {(r.config, r.at.place()): r for r in recent}

    def what_changed(self, config: str, point: Point) -> str | None:
        """None for a point that is new."""
        last = self._latest.get((config, point.coordinates.place()))
        if not (last and (measurement := self._store.measurement(last.id))):
            return None
        old = measurement.point
        if last.fingerprint == point.fingerprint:
            return None
        if measurement.resolved.surroundings is None and old.shape == point.shape:
            return EARLIER_RELEASE
        changed = _in_launch(old.launch, point.launch) if old.launch and point.launch else []
        before, after = old.files, point.files
        changed += sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
        changed += ["its workload"] * (old.workload != point.workload or old.eval != point.eval)
        return f"{listed(list(dict.fromkeys(changed)) or ['its config'], 4)} changed"


def _in_launch(old: Launch, new: Launch) -> list[str]:
    changed = [
        f"its {name}" for name in ("image", "model") if getattr(old, name) != getattr(new, name)
    ]
    for one, other in zip(old.servers, new.servers, strict=False):
        changed += [text for n, text in _PARTS.items() if getattr(one, n) != getattr(other, n)]
    before, after = (launch.script.env if launch.script else {} for launch in (old, new))
    return changed + ["its variables"] * (before != after)
