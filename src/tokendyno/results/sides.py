"""Finds the results of a comparison's two sides, each a run, an import or the official curves."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tokendyno.analysis.accuracy import Scores
from tokendyno.analysis.compare import compare
from tokendyno.analysis.verdicts import COMPARED, MARGIN, Comparison
from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError
from tokendyno.base.words import counted, first_line
from tokendyno.model.images import is_endpoint
from tokendyno.model.manifests import unmeasured_result
from tokendyno.model.records import WOULD_FAIL, Answer, Run
from tokendyno.model.result import Result
from tokendyno.results.baseline import official_baseline, same_series
from tokendyno.results.current import current_here
from tokendyno.results.settings import stored_settings
from tokendyno.store.store import Store, open_store

OFFICIAL = "official"
HISTORY = "history"
_RECENT_RUNS = 7
_MOST_HISTORY = 3000  # The newest results; more would tell little more about the noise.


def compare_in(root: Path, base: str, new: str | None, margin: float) -> Comparison:
    """`compare_runs` in a workspace, whose working tree says which official points are current."""
    store = open_store(root)
    current = current_here(store) if OFFICIAL in (base, new) else {}
    return compare_runs(store, base, new, current, margin)


def compare_runs(
    store: Store, base: str, new: str | None, current: Mapping[str, str], margin: float = MARGIN
) -> Comparison:
    """Compare two runs or imports, by id. With no `new`, `base` is an A/B run.

    `current` maps the catalog's fingerprints to configs.
    """
    if new is None:
        if base in (OFFICIAL, HISTORY):
            raise InputError(f'"{base}" is only one side. Name a run after it.')
        return compare_within(store, store.run(base), margin)
    if base == HISTORY:
        return against_history(store, store.run(new), margin)
    if base == new == OFFICIAL:
        raise InputError('Both sides are "official". Name a run; "tokendyno runs" lists them.')
    named = {name: _side_named(store, name) for name in (base, new) if name != OFFICIAL}
    sides = {name: results for name, (results, _) in named.items()}
    notes = [note for name, (_, answers) in named.items() for note in _gaps(name, answers)]
    if OFFICIAL in (base, new):
        (run,) = sides.values()
        sides[OFFICIAL] = official_baseline(store, current, run)
        if not sides[OFFICIAL]:
            notes.append('No official result is like this run\'s. "tokendyno promote" makes some.')
    found = compare_results(store, sides[base], sides[new], margin)
    return replace(found, notes=[*found.notes, *notes])


def compare_within(store: Store, run: Run, margin: float) -> Comparison:
    """Compare the two sides of an A/B run, as far as they were measured."""
    if not run.sides:
        raise InputError(
            f'Run {run.id} was not made by "tokendyno ab", so it is only one side. '
            f'Name the other too, as in "tokendyno compare {OFFICIAL} {run.id}".'
        )
    results = side_of(store, run)
    base, new = (
        [each for each in results if each.fingerprint in own]
        for own in map(set, (run.sides.base, run.sides.new))
    )
    found = compare_results(store, base, new, margin)
    return replace(found, notes=[*found.notes, *_gaps(run.id, run.points)])


def against_history(
    store: Store, run: Run, margin: float = MARGIN, *, only_endpoints: bool = False
) -> Comparison:
    """Set each point against itself in the runs before, whose spread is then its noise."""
    new = [r for r in side_of(store, run) if not only_endpoints or is_endpoint(r.image or "")]
    base: list[Result] = []
    for fingerprint in dict.fromkeys(each.fingerprint for each in new):
        past = store.results(fingerprint=fingerprint, imported=False)
        before = (r for r in takewhile(lambda r: r.run != run.id, past) if r.valid)
        # One of each run, since repeats within a night would hide how nights differ.
        nights = {each.run: each for each in before if each.official or not run.official}
        base += list(nights.values())[-_RECENT_RUNS:]
    return compare_results(store, base, new, margin)


def endpoint_verdicts(store: Store, run: Run) -> Comparison | None:
    """None unless the run has an endpoint that was measured before."""
    found = against_history(store, run, only_endpoints=True)
    return found if found.points or found.accuracy or found.newly_failing else None


def compare_results(
    store: Store,
    base: Sequence[Result],
    new: Sequence[Result],
    margin: float = MARGIN,
    metrics: Sequence[str] = COMPARED,
) -> Comparison:
    """Compare stored results, with their series' history and their evals' questions."""
    both = [*base, *new]
    workloads = {each.at.workload.name for each in both}
    history = store.recent_results(_MOST_HISTORY, workload=workloads, **same_series(both))
    return compare(
        base,
        new,
        margin=margin,
        history=history,
        metrics=metrics,
        scores=partial(eval_scores, store),
        settings=partial(stored_settings, store),
    )


def side_of(store: Store, run: Run) -> list[Result]:
    """A run's results, so that a point's last one is invalid only if the point has failed."""
    stored = grouped(store.results_of_run(run), lambda each: each.fingerprint)
    answers = grouped(run.points, lambda answer: answer.fingerprint)
    return [r for each, own in answers.items() for r in _tries(own[0], stored.get(each, []))]


def _tries(answer: Answer, results: Sequence[Result]) -> Sequence[Result]:
    worked = [each for each in results if each.valid or each.retraction is not None]
    failed = sorted((r for r in results if r not in worked), key=lambda each: each.time or 0)
    reason = answer.reason or answer.status
    has_failed = answer.status == "failed" or reason.startswith(WOULD_FAIL)
    # An eval with a score can have failed only its pass mark, and its verdict tells of that.
    if not has_failed or (answer.eval and worked):
        return [*failed, *worked]
    if not results:
        return list(filter(None, [unmeasured_result(answer)]))
    unstored = replace(results[-1], id="", valid=False, reasons=(), failure=first_line(reason))
    return [*worked, *(failed or [unstored])]


def _side_named(store: Store, name: str) -> tuple[Sequence[Result], Sequence[Answer]]:
    """A side's results and, if it is a run, its answers."""
    may_be_foreign = name.isprintable() and not store.runs(name)
    if may_be_foreign and (exported := store.results(run=name, imported=True)):
        return exported, ()  # Rows that were exported elsewhere still name their run.
    named = store.named(name, "run", "import")
    if named.kind == "import":
        return store.results(batch=named.id), ()
    run = store.run(named.id)
    return side_of(store, run), run.points


def _gaps(name: str, answers: Sequence[Answer]) -> Iterator[str]:
    """What a run set out to measure and has no result for."""
    missing = grouped((a for a in answers if not a.measurements), lambda a: (a.config, a.status))
    for (config, status), own in missing.items():
        yield f"Run {name} has no result for {counted(len(own), f'{status} point')} of {config}."


def eval_scores(store: Store, result: Result) -> Scores:
    lines = (store.attachment(result.id, "samples.jsonl") or b"").splitlines()
    samples = map(msgspec.json.decode, lines)
    return {sample["id"]: sample["score"] for sample in samples if sample["score"] is not None}
