"""Chooses the cases at which accuracy is checked, as InferenceX does."""

from collections.abc import Hashable, Sequence

from tokendyno.base.data import grouped
from tokendyno.catalog.filters import Filters
from tokendyno.model.case import AGENTIC, Case

_LENGTHS = (8192, 1024)
_LEAST_CONC = 16


def marked_for_eval(cases: Sequence[Case], filters: Filters) -> set[int]:
    """The positions of the marked cases."""
    if filters.no_evals:
        return set()
    if filters.all_evals:
        return {n for n, case in enumerate(cases) if _may_have_eval(case)}
    eligible = (n for n, case in enumerate(cases) if _is_eligible(case, filters.evals_only))
    groups = grouped(eligible, lambda n: _group(cases[n])).values()
    return {n for group in groups for n in _chosen(group, cases)}


def _may_have_eval(case: Case) -> bool:
    return case.scenario == AGENTIC or (case.isl, case.osl) == _LENGTHS


def _is_eligible(case: Case, with_agentic: bool) -> bool:
    if case.scenario == AGENTIC:
        return with_agentic and (not case.multinode or case.conc >= _LEAST_CONC)
    return _may_have_eval(case) and case.conc >= _LEAST_CONC


def _group(case: Case) -> Hashable:
    if case.multinode:
        return case.arm
    series = (case.model, case.runner, case.framework, case.precision)
    return series if case.scenario == AGENTIC else (*series, case.spec_decoding, case.dp_attn)


def _chosen(group: list[int], cases: Sequence[Case]) -> list[int]:
    """The highest concurrency and, for fixed lengths on a single node, the middle one too."""
    highest = max(group, key=lambda n: cases[n].conc)  # The first, in a tie.
    if cases[highest].multinode or cases[highest].scenario == AGENTIC:
        return [highest]
    concs = sorted({cases[n].conc for n in group})
    return [n for n in group if cases[n].conc in (concs[-1], concs[len(concs) // 2])]
