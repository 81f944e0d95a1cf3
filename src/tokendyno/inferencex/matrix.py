"""The rows that InferenceX's matrix generator prints, in its order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from tokendyno.base.errors import InputError, Problem
from tokendyno.catalog.cases import arm_rows, nodes_of, selected
from tokendyno.catalog.evalmarks import marked, merged
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import MOST_POINTS, Catalog
from tokendyno.inferencex.matrix_fields import AGENTIC_SECONDS, DRAM, MatrixRow, exp_name
from tokendyno.model.case import AGENTIC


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
    rows = marked(rows, filters)
    printed = [_printed(row, filters) for row in (merged(rows) if filters.all_evals else rows)]
    return Matrix(printed, _other_durations(rows))


def _rows(catalog: Catalog, keys: Sequence[str], filters: Filters) -> Iterator[MatrixRow]:
    text = filters.runner_node_filter
    for key in selected(catalog, keys, filters):
        config = catalog.configs[key]
        nodes = nodes_of(catalog, key, text) if text else []
        if keys and text and text in config.runner:  # test-config counts the label as a node.
            nodes = list(dict.fromkeys([config.runner, *nodes]))
        for rows in arm_rows(catalog, key, filters):
            if not text:
                yield from rows
            elif config.multinode:
                yield from (_on(node, row) for node in nodes for row in rows)
            else:
                yield from (_on(node, row) for row in rows for node in nodes)


def _on(node: str, row: MatrixRow) -> MatrixRow:
    return replace(row, shared=row.shared | {"runner": node})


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
    if filters.evals_only or filters.all_evals:
        fields["eval-only"] = True
    return fields
