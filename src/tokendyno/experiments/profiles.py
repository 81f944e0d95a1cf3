"""Makes the points of `run --profile`: a short load for each arm, on a server of its own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from tokendyno.base.data import grouped
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.filters import Filters
from tokendyno.model.slots import slot
from tokendyno.plan.named import texts_in
from tokendyno.plan.names import PROFILE_FOLDER
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.sweep.control.order import arm_of
from tokendyno.workspace import plan

_NO_PROFILER = (
    'its engine has no profiler that tokendyno knows. Under "when" with "if: profile", have it '
    "write to {{ profile }} between /start_profile and /stop_profile."
)
# For a recipe that gives an engine's command itself.
_FOLDER = f"{slot('files')}/{PROFILE_FOLDER}"
_USUAL_VARIABLES = dict.fromkeys(("VLLM_TORCH_PROFILER_DIR", "SGLANG_TORCH_PROFILER_DIR"), _FOLDER)


def profile_points(
    root: Path, timed: Sequence[Planned], filters: Filters, overrides: Overrides
) -> list[Planned]:
    """At the highest concurrency of each arm."""
    clamped = Filters(max_ep=filters.max_ep)  # The other filters only choose among arms and loads.
    points = []
    for arm in grouped(timed, arm_of).values():
        top = max(arm, key=lambda planned: planned.point.case.conc)
        servers = top.point.launch.servers if top.point.launch else ()
        is_plain = servers and not any(each.engine or not each.argv for each in servers)
        env = {**_USUAL_VARIABLES, **overrides.env} if is_plain else overrides.env
        asked = replace(overrides, env=env, profile=True, conc=top.point.case.conc)
        own = plan(DiskTree(root), [top.config], clamped, asked).checked()
        points.append(_shortened(next(each for each in own if arm_of(each) == arm_of(top))))
    return points


def _shortened(planned: Planned) -> Planned:
    point, conc = planned.point, planned.point.case.conc
    workload = point.workload and msgspec.structs.replace(
        point.workload, requests=conc, warmup=conc, duration=None
    )
    point = msgspec.structs.replace(point, workload=workload, profile=True)
    servers = point.launch.servers if point.launch else ()
    can_profile = any(_FOLDER in text for server in servers for text in texts_in(server))
    skip = planned.skip or (None if can_profile else _NO_PROFILER)
    return replace(planned, point=point, fingerprint=point.fingerprint, eval=None, skip=skip)
