"""The part of the comment that tells of a pull request's runs, and of their verdicts."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from tokendyno.analysis import verdict_text
from tokendyno.base.errors import Failure, InputError
from tokendyno.base.markdown import code, escape
from tokendyno.gate import description
from tokendyno.gate.diff.change import change_between
from tokendyno.github.comment import fitted
from tokendyno.github.remote import fetch_commit
from tokendyno.github.reuse import COMMAND
from tokendyno.model.records import Run
from tokendyno.model.summary import counts_text
from tokendyno.results.sides import OFFICIAL, compare_runs
from tokendyno.store.store import Store

_MOST_RUNS = 10
_MOST_FAILURES = 5


def runs_text(
    store: Store, runs: Sequence[Run], current: Mapping[str, str], report_url: str | None
) -> str:
    """`runs` are oldest first, and `current` maps the default branch's fingerprints to configs."""

    def verdicts(base: str, room: int) -> str:
        return fitted(verdict_text.markdown(compare_runs(store, base, latest.id, current)), room)

    latest = runs[-1]
    parts = ["### Runs", _link(latest, report_url), _table(runs), *_failures(latest)]
    parts += ["#### Against the official curves", verdicts(OFFICIAL, 8000)]
    if len(runs) > 1:
        parts += [f"#### Since run {code(runs[-2].id)}", fitted(_edits(store, *runs[-2:]), 2000)]
        parts.append(verdicts(runs[-2].id, 4000))
    parts.append(f"A maintainer's comment `{COMMAND} [RUN]` has the merge use these results.")
    return "\n\n".join(filter(None, parts))


def _link(run: Run, report_url: str | None) -> str:
    if not report_url:
        return "The report is not published, so there is no link to the latest run."
    return f"[The latest run, over the official curves]({report_url}?unofficialRun={run.id})"


def _table(runs: Sequence[Run]) -> str:
    lines = ["| Run | Commit | State | Points | Since the run before |", "|---|---|---|---|---|"]
    for before, run in [*zip([None, *runs], runs, strict=False)][-_MOST_RUNS:]:
        commit = escape((run.commit or "-")[:12])
        cells = commit, escape(run.state), counts_text(run), _points_since(before, run)
        lines.append(f"| {code(run.id)} | {' | '.join(cells)} |")
    if len(runs) > _MOST_RUNS:
        lines += ["", f"And {len(runs) - _MOST_RUNS} before these."]
    return "\n".join(lines)


def _points_since(before: Run | None, run: Run) -> str:
    if not before:
        return "-"
    old, new = ({a.fingerprint for a in each.points if not a.eval} for each in (before, run))
    return "the same points" if old == new else f"{len(new - old)} added, {len(old - new)} dropped"


def _failures(run: Run) -> Iterator[str]:
    reasons = {a.config: a.reason or "see the log" for a in run.points if a.status == "failed"}
    for config, reason in list(reasons.items())[:_MOST_FAILURES]:
        yield f"{code(config[:100])} failed: {code(reason.splitlines()[0][:250])}"


def _edits(store: Store, before: Run, after: Run) -> str:
    """What differs in the runs' own configs. Others may have come in from the default branch."""
    if not (before.commit and after.commit) or before.commit == after.commit:
        return ""
    swept = {answer.config for run in (before, after) for answer in run.points}
    try:
        commits = [fetch_commit(store.root, commit) for commit in (before.commit, after.commit)]
        diffs = [d for d in change_between(store.root, *commits).configs if d.config in swept]
    except (Failure, InputError):
        return "The two commits can no longer be compared."
    # Indented text is a block of code that nothing inside it can end.
    return textwrap.indent(description.as_text(diffs, store), "    ") if diffs else ""
