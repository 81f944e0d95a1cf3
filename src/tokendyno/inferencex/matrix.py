"""The rows that InferenceX's matrix generator prints, in its order."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem
from tokendyno.catalog.cases import AGENTIC_SECONDS, arm_cases, nodes_of, selected
from tokendyno.catalog.evalmarks import marked_for_eval
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import MOST_POINTS, Catalog
from tokendyno.inferencex.matrix_fields import DRAM, MatrixRow, exp_name, shared_fields
from tokendyno.model.case import AGENTIC, Declared


class Matrix(NamedTuple):
    rows: list[dict[str, Any]]
    warnings: list[Problem]


def matrix(catalog: Catalog, keys: Sequence[str], filters: Filters) -> Matrix:
    """The rows of `test-config` for some keys or globs, and of `full-sweep` for none."""
    rows = list(islice(_rows(catalog, keys, filters), MOST_POINTS + 1))
    if len(rows) > MOST_POINTS:
        raise InputError(f"That is over {MOST_POINTS:,} rows, the limit. Narrow the filters.")
    if problems := [_no_hardware(row) for row in rows if row.shared.get(DRAM, 0) is None]:
        raise InputError(*problems)
    rows = _marked(rows, filters)
    printed = [_printed(row, filters) for row in (_merged(rows) if filters.all_evals else rows)]
    return Matrix(printed, _other_durations(rows))


def _rows(catalog: Catalog, keys: Sequence[str], filters: Filters) -> Iterator[MatrixRow]:
    text = filters.runner_node_filter
    for key in selected(catalog, keys, filters):
        config = catalog.configs[key]
        nodes = nodes_of(catalog, key, text) if text else []
        if keys and text and text in config.runner:  # test-config counts the label as a node.
            nodes = list(dict.fromkeys([config.runner, *nodes]))
        for arm, cases in arm_cases(catalog, key, filters):
            if cases[0].dataset:  # InferenceX's workflows have no way to send one.
                continue
            shared = shared_fields(cases[0].case, arm, catalog.runners.hardware.get(config.runner))
            rows = _rows_of(cases, shared)
            if not text:
                yield from rows
            elif config.multinode:
                yield from (_on(node, row) for node in nodes for row in rows)
            else:
                yield from (_on(node, row) for row in rows for node in nodes)


def _on(node: str, row: MatrixRow) -> MatrixRow:
    return replace(row, shared=row.shared | {"runner": node})


def _rows_of(cases: list[Declared], shared: dict[str, Any]) -> list[MatrixRow]:
    first = cases[0]
    if first.case.multinode and first.case.scenario != AGENTIC:
        return [MatrixRow(first, tuple(each.case.conc for each in cases), shared)]
    return [MatrixRow(each, (each.case.conc,), shared) for each in cases]


def _marked(rows: list[MatrixRow], filters: Filters) -> list[MatrixRow]:
    """The rows with their eval marks. Where only evals are wanted, only the marked ones."""
    places = [(n, conc) for n, row in enumerate(rows) for conc in row.concs]
    cases = [
        msgspec.structs.replace(rows[n].case, conc=conc, runner=rows[n].shared["runner"])
        for n, conc in places
    ]
    evals = grouped((places[at] for at in marked_for_eval(cases, filters)), lambda each: each[0])
    return [
        replace(row, evals=tuple(conc for _, conc in evals.get(n, ())))
        for n, row in enumerate(rows)
        if n in evals or not filters.wants_only_evals
    ]


def _merged(rows: list[MatrixRow]) -> list[MatrixRow]:
    """The rows, with the multi-node ones of a topology merged into its first."""

    def topology(n: int) -> Hashable:
        return msgspec.json.encode(rows[n].shared, order="sorted") if rows[n].case.multinode else n

    merged = []
    for group in grouped(range(len(rows)), topology).values():
        concs = tuple(sorted({conc for n in group for conc in rows[n].concs}))
        merged.append(replace(rows[group[0]], concs=concs, evals=concs))
    return merged


def _no_hardware(row: MatrixRow) -> Problem:
    message = (
        f'{row.origin.config}: DRAM offloading needs the size of a "{row.case.runner}" node. Give '
        'its available-cpu-dram-mib and gpus-per-node under "hardware" in the runners file.'
    )
    return Problem(message, row.origin.file, row.origin.line)


def _other_durations(rows: list[MatrixRow]) -> list[Problem]:
    timed = [row.origin for row in rows if row.case.duration not in (None, AGENTIC_SECONDS)]
    said = f'its rows say {AGENTIC_SECONDS} s, as all agentic rows do; "run" uses its own duration'
    return [
        Problem(f"{first.config}: {said}, {first.case.duration} s.", first.file, first.line)
        for first in {origin.config: origin for origin in reversed(timed)}.values()
    ]


def _printed(row: MatrixRow, filters: Filters) -> dict[str, Any]:
    case = row.case
    agentic = case.scenario == AGENTIC
    conc = row.concs if case.multinode else case.conc
    fields = row.shared | {"conc": conc, "exp-name": exp_name(case)}
    if not (agentic and filters.no_evals):
        fields["run-eval"] = bool(row.evals)
    if case.multinode and filters.all_evals and not agentic:
        fields["eval-all-concs"] = True
    elif case.multinode and row.evals:
        fields["eval-conc"] = max(row.evals)
    if filters.wants_only_evals:
        fields["eval-only"] = True
    return fields
