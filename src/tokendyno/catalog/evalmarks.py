"""Chooses the rows and concurrencies at which accuracy is checked, as InferenceX does."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import msgspec

from tokendyno.catalog.filters import Filters
from tokendyno.inferencex.matrix_fields import MatrixRow
from tokendyno.model.case import AGENTIC

_LENGTHS = (8192, 1024)
_LEAST_CONC = 16


def marked(rows: list[MatrixRow], filters: Filters) -> list[MatrixRow]:
    """The rows with their eval marks. Where only evals are wanted, only the marked ones."""
    if filters.no_evals:
        return rows
    if filters.all_evals:
        return [replace(row, evals=row.concs) for row in rows if _may_have_eval(row)]
    eligible = (n for n, row in enumerate(rows) if _eligible(row, agentic=filters.evals_only))
    groups: dict[Hashable, dict[int, MatrixRow]] = {}
    for n in eligible:
        groups.setdefault(_group(rows[n]), {})[n] = rows[n]
    chosen = {n for group in groups.values() for n in _chosen(group)}
    return [
        replace(row, evals=(max(row.concs),)) if n in chosen else row
        for n, row in enumerate(rows)
        if n in chosen or not filters.evals_only
    ]


def _may_have_eval(row: MatrixRow) -> bool:
    return row.case.scenario == AGENTIC or (row.case.isl, row.case.osl) == _LENGTHS


def merged(rows: list[MatrixRow]) -> list[MatrixRow]:
    """The rows, with the multi-node ones of a topology merged into its first."""
    groups: dict[Hashable, list[MatrixRow]] = {}
    for n, row in enumerate(rows):
        groups.setdefault(_topology(row) if row.case.multinode else n, []).append(row)
    return [
        replace(group[0], concs=concs, evals=concs)
        for group in groups.values()
        if (concs := tuple(sorted({conc for row in group for conc in row.concs})))
    ]


def _eligible(row: MatrixRow, *, agentic: bool) -> bool:
    if row.case.scenario == AGENTIC:
        return agentic and (not row.case.multinode or max(row.concs) >= _LEAST_CONC)
    return _may_have_eval(row) and max(row.concs) >= _LEAST_CONC


def _topology(row: MatrixRow) -> bytes:
    return msgspec.json.encode(row.shared, order="sorted")


def _group(row: MatrixRow) -> Hashable:
    case = row.case
    if case.multinode:
        return _topology(row)
    series = (case.model, row.shared["runner"], case.framework, case.precision)
    return series if case.scenario == AGENTIC else (*series, case.spec_decoding, case.dp_attn)


def _chosen(group: dict[int, MatrixRow]) -> Iterable[int]:
    highest = max(group, key=lambda n: max(group[n].concs))  # The first, in a tie.
    if group[highest].case.multinode or group[highest].case.scenario == AGENTIC:
        return [highest]
    concs = sorted({row.case.conc for row in group.values()})
    wanted = (concs[-1], concs[len(concs) // 2])
    return [n for n, row in group.items() if row.case.conc in wanted]
