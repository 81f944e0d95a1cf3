"""A comparison in words and table cells, for the terminal and for a pull request's comment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tokendyno.analysis.verdicts import (
    ASSUMED,
    BETTER,
    INCONCLUSIVE,
    SAME,
    WORSE,
    Comparison,
    FrontierChange,
    MetricChange,
    PointFields,
)
from tokendyno.base.data import grouped
from tokendyno.base.markdown import escape
from tokendyno.base.words import counted
from tokendyno.model.coordinates import LoadLevel
from tokendyno.model.metrics import INTERACTIVITY, METRICS, THROUGHPUT

_MOST_MARKDOWN_ROWS = 60  # A comment holds 65,536 characters.


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


def headline(comparison: Comparison) -> str:
    counts = Counter(change.verdict for change in (*comparison.points, *comparison.accuracy))
    parts = [f"{counts[verdict]} {verdict}" for verdict in (WORSE, BETTER, SAME, INCONCLUSIVE)]
    text = ", ".join(parts) if counts else "No points pair"
    if comparison.newly_failing:
        text += f"; {len(comparison.newly_failing)} newly failing"
    return f"{text}."


def tables(comparison: Comparison) -> list[Table]:
    found = [
        Table(
            "Newly failing",
            ("config", "point", "why"),
            [(*_names(point), point.reason) for point in comparison.newly_failing],
        ),
        *_points(comparison.points),
        Table(
            "Accuracy",
            ("config", "point", "base", "new", "change", "questions"),
            [(*_names(e), e.base, e.new, _cell(e), e.reason) for e in comparison.accuracy],
        ),
        Table(
            f"Frontiers: {METRICS[THROUGHPUT].title} at equal {METRICS[INTERACTIVITY].title}",
            ("series", "workload", METRICS[INTERACTIVITY].title, "base", "new", "change"),
            [
                (_curve(f), _on_axis(f), f.median_intvty, f.base, f.new, _cell(f))
                for f in comparison.frontiers
            ],
        ),
        _unpaired(comparison),
    ]
    return [table for table in found if table.rows]


def notes(comparison: Comparison) -> list[str]:
    judged: list[MetricChange | FrontierChange] = [*comparison.points, *comparison.frontiers]
    reasons = Counter(each.reason for each in judged if each.reason)
    lines = [f"For {counted(count, 'figure')}, {reason}." for reason, count in reasons.items()]
    return [*comparison.notes, *lines, *_repeats_hint(comparison.points), *_legend(comparison)]


def _repeats_hint(changes: Sequence[MetricChange]) -> Iterator[str]:
    unsure = [c.samples for c in changes if c.verdict == INCONCLUSIVE and not c.reason]
    sides = [side for at, side in enumerate(("base", "new")) if any(n[at] == 1 for n in unsure)]
    if sides:
        who = "Both sides have" if len(sides) > 1 else f"The {sides[0]} side has"
        yield f"{who} points with no repeats, which widens their intervals. Try --repeats 3."


def _legend(comparison: Comparison) -> Iterator[str]:
    if not comparison.points:
        return
    same = f'"same" is within {comparison.margin * 100:g}%.'
    sources = {change.noise for change in comparison.points} - {None}
    if ASSUMED not in sources:
        yield f"All intervals hold together at 95%. {same}"
    else:
        others = " The others hold together at 95%." if len(sources) > 1 else ""
        yield f"Intervals from assumed noise have no known confidence.{others} {same}"


def markdown(comparison: Comparison) -> str:
    parts = [f"**{headline(comparison)}**"]
    for table in tables(comparison):
        # What got worse must survive the cut.
        rows = sorted(table.rows, key=lambda row: not any(str(c).endswith(WORSE) for c in row))
        titles = [title[0].upper() + title[1:] for title in table.columns]
        lines = [titles, ["---"] * len(table.columns), *rows[:_MOST_MARKDOWN_ROWS]]
        text = "\n".join(f"| {' | '.join(map(_markdown_cell, line))} |" for line in lines)
        left = len(rows) - _MOST_MARKDOWN_ROWS
        parts += [f"{table.title}:", text, *([f"And {left} more."] if left > 0 else [])]
    return "\n\n".join([*parts, *map(escape, notes(comparison))])


def _markdown_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    text = escape("-" if value is None else str(value))
    return f"**{text}**" if text.endswith((f" {WORSE}", f" {BETTER}")) else text


def _points(changes: Sequence[MetricChange]) -> Iterator[Table]:
    """One table for the points of each set of metrics."""
    first = [at for at, change in enumerate(changes) if change.metric == changes[0].metric]
    points = [changes[start:end] for start, end in pairwise([*first, len(changes)])]
    for metrics, own in grouped(points, lambda point: tuple(c.metric for c in point)).items():
        yield Table(
            "Change, with its interval",
            ("config", "point", *(METRICS[name].title for name in metrics)),
            [(*_names(point[0]), *map(_cell, point)) for point in own],
        )


def _unpaired(comparison: Comparison) -> Table:
    groups = grouped(
        comparison.unpaired, lambda a: (a.config or a.series, a.workload, a.topology, a.reason)
    )
    rows = [
        (name, f"{workload} {topology} {', '.join(map(_load, own)).replace(', conc', ',')}", reason)
        for (name, workload, topology, reason), own in groups.items()
    ]
    return Table("Unpaired", ("config", "points", "why"), rows)


def _names(subject: PointFields) -> tuple[str, str]:
    parts = subject.workload, subject.topology, _load(subject)
    return subject.config or _curve(subject), " ".join(filter(None, parts))


def _on_axis(change: FrontierChange) -> str:
    is_usual = change.axis == INTERACTIVITY
    return change.workload if is_usual else f"{change.workload}, by {METRICS[change.axis].title}"


def _curve(of: PointFields | FrontierChange) -> str:
    return f"{of.model_prefix} {of.series}"


def _load(point: PointFields) -> str:
    return LoadLevel(point.conc, point.request_rate).name


def _cell(of: MetricChange | FrontierChange) -> str:
    if of.change is None or of.low is None or of.high is None:
        return of.verdict
    high = f"{of.high:+.1%}" if of.high < 100 else "any"
    return f"{of.change:+.1%} ({of.low:+.1%} to {high}) {of.verdict}"
