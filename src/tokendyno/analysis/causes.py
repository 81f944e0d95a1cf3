"""Says why two sides may differ: the settings that do, and what else moved where one is worse."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from tokendyno.model.metrics import METRICS, SHARE
from tokendyno.model.result import Repeats, Result

NamedSettings = Mapping[str, str]
SettingsById = Callable[[Iterable[Result]], Mapping[str, NamedSettings]]
Moves = Mapping[str, tuple[float, float]]  # By metric: base and new.

# What can explain a loss, each with the least move that is worth telling.
_SIGNS = {
    "server_queue_mean": 0.5,
    "server_kv_usage_max": 0.05,
    "server_prefix_hit_rate": 0.05,
    "server_preemptions": 1,
    "server_acceptance_rate": 0.02,
    "avg_sm_clock_mhz": 30,
    "throttled_fraction": 0.02,
}
_MOST_TOLD = 10


class SettingChange(Struct, frozen=True):
    name: str
    base: str | None  # None: it is not set.
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.base or 'unset'} → {self.new or 'unset'}"


def _settings_changed(base: NamedSettings, new: NamedSettings) -> list[SettingChange]:
    """An import may tell only its image, and then nothing else is known to differ."""
    names: Iterable[str] = dict.fromkeys([*base, *new])
    if min(len(base), len(new)) <= 1:
        names = base.keys() & new.keys()
    return [SettingChange(n, base.get(n), new.get(n)) for n in names if base.get(n) != new.get(n)]


def changes_among(
    pairs: Iterable[tuple[Result, Result]], settings_of: SettingsById
) -> list[SettingChange]:
    unlike = [(a, b) for a, b in pairs if not b.fingerprint or a.fingerprint != b.fingerprint]
    known = settings_of(each for both in unlike for each in both)
    sides = ((known.get(old.id, {}), known.get(new.id, {})) for old, new in unlike)
    return list(dict.fromkeys(each for both in sides for each in _settings_changed(*both)))


def also_moved(base: Repeats, new: Repeats) -> dict[str, tuple[float, float]]:
    before, after = base.means(_SIGNS), new.means(_SIGNS)
    both = {name: (before[name], after[name]) for name in before if name in after}
    return {name: (a, b) for name, (a, b) in both.items() if abs(b - a) >= _SIGNS[name]}


def changes_text(changes: Sequence[SettingChange]) -> str:
    shown = "; ".join(map(str, changes[:_MOST_TOLD]))
    return f"{shown}; and {more} more" if (more := len(changes) - _MOST_TOLD) > 0 else shown


def moves_text(moved: Moves) -> str:
    def figure(name: str, value: float) -> str:
        return f"{value:.0%}" if METRICS[name].unit == SHARE else f"{value:.4g}"

    return ", ".join(
        f"{METRICS[name].title} {figure(name, before)} → {figure(name, after)}"
        for name, (before, after) in moved.items()
    )


def cause_notes(
    changes: Sequence[SettingChange], losses: Sequence[tuple[Repeats, Moves]]
) -> Iterator[str]:
    if changes:
        yield f"Settings that differ: {changes_text(changes)}."
    for point, moved in losses[:_MOST_TOLD]:
        where = " ".join(filter(None, (point.config, point.at.name)))
        yield f"Where {where} is worse, this moved too: {moves_text(moved)}."
