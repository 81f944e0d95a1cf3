"""Arithmetic on values sampled at uneven times."""

from collections.abc import Iterable

import numpy as np

from tokendyno.probes.report import Window

Timeline = list[tuple[float, float]]  # (time, value), in the order of time.


def timeline_of(pairs: Iterable[tuple[float, float | None]]) -> Timeline:
    """The values that exist. Those of one instant are averaged: some logs count whole seconds."""
    by_time: dict[float, list[float]] = {}
    for time, value in pairs:
        if value is not None:
            by_time.setdefault(time, []).append(value)
    return sorted((time, sum(values) / len(values)) for time, values in by_time.items())


def mean_over(timeline: Timeline, window: Window) -> float | None:
    """The trapezoid integral over the window, with its edges interpolated, per second."""
    if not timeline:
        return None
    times, values = np.array(timeline).T
    inside = times[(times > window.start) & (times < window.end)]
    edges = np.concatenate(([window.start], inside, [window.end]))
    heights = np.interp(edges, times, values)
    area = np.sum(np.diff(edges) * (heights[:-1] + heights[1:]) / 2)
    return float(area / (window.end - window.start))


def peak_in(timeline: Timeline, window: Window) -> float | None:
    return max((value for t, value in timeline if window.start <= t <= window.end), default=None)
