"""Lets one point answer for its kind, where only files that many configs share have changed.

A review must be quick, and needs to know which configs a change reaches, not how many points.
What is measured is never decided this way.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cache

from tokendyno.gate.diff.revision import Revision
from tokendyno.inferencex.srt import config_files
from tokendyno.plan.planned import Planned

_FUNCTION_START = re.compile(r"(?m)^(?=\w+\(\))")


class Kinds:
    def __init__(self, base: Revision, head: Revision) -> None:
        self._base, self._head = base, head
        self._changed: dict[str, frozenset[str]] = {}  # The files of each config that is sampled.
        self._asks_for_model = cache(self._changed_part_asks_for_model)

    def admit(self, old: Sequence[Planned], new: Sequence[Planned]) -> bool:
        """Whether a config differs in shared files alone, and so can be sampled."""
        if [(p.config, p.point.case) for p in old] != [(p.config, p.point.case) for p in new]:
            return False
        arms = {planned.point.behaviour: planned.point.case for planned in new}.values()
        before, after = (
            {each for case in arms for each in side.scripts.behaviour_of(case).files.items()}
            for side in (self._base, self._head)
        )
        changed = self._changed[new[0].config] = frozenset(path for path, _ in before ^ after)
        return bool(changed) and all(
            self._head.is_shared(path) or self._base.is_shared(path) for path in changed
        )

    def of(self, planned: Planned) -> Hashable:
        """What the branches of the changed files commonly depend on."""
        case, changed = planned.point.case, self._changed[planned.config]
        kind = changed, case.multinode, case.framework, case.scenario
        if any(path.startswith("runners/") and path.endswith(".sh") for path in changed):
            folders = [posixpath.dirname(each.name) for each in config_files(case)]
            return *kind, case.runner, case.model, case.precision, case.spec_decoding, *folders
        return *kind, any(map(self._asks_for_model, changed)) and case.model_prefix

    def _changed_part_asks_for_model(self, path: str) -> bool:
        sides = (self._base, self._head) if path.endswith(".sh") else ()
        parts = Counter(part for side in sides for part in _FUNCTION_START.split(side.text(path)))
        return any("MODEL_PREFIX" in part for part, count in parts.items() if count == 1)
