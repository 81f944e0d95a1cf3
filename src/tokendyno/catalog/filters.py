"""The filters of InferenceX's matrix generator, and what each leaves of a config or an arm."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from tokendyno.base.errors import InputError, did_you_mean
from tokendyno.base.flags import Flag
from tokendyno.catalog.load import Catalog
from tokendyno.catalog.master import AgenticScenario, Arm, Config, DatasetScenario, Scenario, steps
from tokendyno.model.case import AGENTIC, FIXED, SCENARIOS
from tokendyno.model.workload import DATASET


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Each field is the flag of the same name. An empty one keeps everything."""

    model_prefix: Annotated[
        tuple[str, ...], Flag("TEXT...", "Keep configs whose key starts with one of these.")
    ] = ()
    precision: Annotated[tuple[str, ...], Flag("NAME...", "Keep configs of these precisions.")] = ()
    framework: Annotated[tuple[str, ...], Flag("NAME...", "Keep configs of these frameworks.")] = ()
    runner_type: Annotated[
        tuple[str, ...], Flag("LABEL...", "Keep configs with these runner labels.")
    ] = ()
    runner_node_filter: Annotated[
        str | None, Flag("TEXT", "Keep nodes whose name holds this text.")
    ] = None
    scenario_type: Annotated[
        tuple[str, ...], Flag("NAME...", "Keep fixed-seq-len, agentic-coding or dataset.")
    ] = ()
    seq_lens: Annotated[
        tuple[str, ...], Flag("NAME...", "Keep these lengths, such as 8k1k or 512/128.")
    ] = ()
    single_node: Annotated[bool, Flag(None, "Keep single-node configs.")] = False
    multi_node: Annotated[bool, Flag(None, "Keep multi-node configs.")] = False
    conc: Annotated[
        tuple[int, ...], Flag("N...", "Keep these concurrencies, where an arm has them.")
    ] = ()
    step_size: Annotated[
        int, Flag("N", "Multiply by this to step through a range of concurrencies.")
    ] = 2
    min_conc: Annotated[int | None, Flag("N", "The lowest concurrency.")] = None
    max_conc: Annotated[int | None, Flag("N", "The highest concurrency.")] = None
    max_tp: Annotated[
        int | None, Flag("N", "Drop single-node fixed-length arms with a larger tp.")
    ] = None
    max_ep: Annotated[
        int | None, Flag("N", "Lower the ep of single-node fixed-length arms to this.")
    ] = None
    no_evals: Annotated[bool, Flag(None, "Leave out the checks of accuracy.")] = False
    evals_only: Annotated[bool, Flag(None, "Keep only what is marked for a check of accuracy.")] = (
        False
    )
    all_evals: Annotated[
        bool, Flag(None, "Like --evals-only, with every 8k1k and agentic row marked.")
    ] = False

    def __post_init__(self) -> None:
        problems = [
            f'--scenario-type: "{name}" is no scenario. Use {", ".join(SCENARIOS)}.'
            for name in self.scenario_type
            if name not in SCENARIOS
        ]
        problems += length_mistakes(self.seq_lens)
        if self.step_size < 2:
            problems.append(f"--step-size is {self.step_size}. It must be 2 or more.")
        low, high = self.min_conc, self.max_conc
        if low is not None and high is not None and low > high:
            problems.append(f"--min-conc ({low}) is above --max-conc ({high}). Swap them.")
        if self.no_evals and self.wants_only_evals:
            other = "--evals-only" if self.evals_only else "--all-evals"
            problems.append(f"--no-evals can't go with {other}. Keep one of them.")
        if problems:
            raise InputError(*problems)

    @property
    def wants_only_evals(self) -> bool:
        return self.evals_only or self.all_evals

    def check_labels(self, catalog: Catalog) -> None:
        """Refuse a --runner-type that is no label. With no runners file, configs give them."""
        labels = list(catalog.runners.labels) or [c.runner for c in catalog.configs.values()]
        fix = f" The labels are {', '.join(sorted(set(labels)))}."
        problems = [
            f'--runner-type: "{name}" is no runner label.{did_you_mean(name, labels) or fix}'
            for name in self.runner_type
            if name not in labels
        ]
        if problems:
            raise InputError(*problems)

    def keeps_config(self, key: str, config: Config) -> bool:
        return (
            (not self.model_prefix or key.startswith(self.model_prefix))
            and (not self.precision or config.precision in self.precision)
            and (not self.framework or config.framework in self.framework)
            and (not self.runner_type or config.runner in self.runner_type)
            and (self.single_node == self.multi_node or self.multi_node == config.multinode)
        )

    def concurrencies(self, scenario: Scenario, arm: Arm) -> list[int]:
        """What is left of an arm's concurrencies. Nothing, if the arm is dropped."""
        values = self._bounded(scenario, arm) if self._keeps_arm(scenario, arm) else []
        return [value for value in values if value > 0 and (not self.conc or value in self.conc)]

    def ep(self, scenario: Scenario, arm: Arm) -> int:
        """A single-node arm's expert parallel size, clamped."""
        if self.max_ep and not isinstance(scenario, AgenticScenario):
            return min(arm.ep or 1, self.max_ep)
        return arm.ep or 1

    def _keeps_arm(self, scenario: Scenario, arm: Arm) -> bool:
        if isinstance(scenario, AgenticScenario):
            return not self.scenario_type or AGENTIC in self.scenario_type
        if isinstance(scenario, DatasetScenario):
            return not self.seq_lens and DATASET in (self.scenario_type or SCENARIOS)
        return (
            (not self.scenario_type or FIXED in self.scenario_type)
            and (
                not self.seq_lens
                or (scenario.isl, scenario.osl) in map(lengths_named, self.seq_lens)
            )
            and (not arm.tp or self.max_tp is None or arm.tp <= self.max_tp)
            and (not arm.tp or self.max_ep is None or self.max_ep > 0)
        )

    def _bounded(self, scenario: Scenario, arm: Arm) -> list[int]:
        fixed = not isinstance(scenario, AgenticScenario)
        low = self.min_conc or 0
        values = [value for value in arm.concurrencies(self.step_size) if value >= low]
        if not values:
            return []
        high = max(values) if self.max_conc is None else self.max_conc
        if fixed and arm.tp and arm.conc_start and arm.conc_end:
            return steps(max(arm.conc_start, low), min(arm.conc_end, high), self.step_size)
        return [value for value in values if value <= high] or ([high] if fixed else [])


def lengths_named(name: str) -> tuple[int, int] | None:
    """The input and output lengths of a name such as 8k1k, 512_128 or 512/128."""
    if found := re.fullmatch(r"([1-9][0-9]{0,5})k([1-9][0-9]{0,5})k", name.lower()):
        return int(found[1]) * 1024, int(found[2]) * 1024
    if found := re.fullmatch(r"([1-9][0-9]{0,8})[_/:x]([1-9][0-9]{0,8})", name):
        return int(found[1]), int(found[2])
    return None


def length_mistakes(names: Iterable[str]) -> list[str]:
    return [
        f'--seq-lens: "{name}" is no pair of lengths. Write 8k1k or 512/128.'
        for name in names
        if not lengths_named(name)
    ]
