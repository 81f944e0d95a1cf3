"""A planned point as `plan --json` gives it."""

from collections.abc import Container, Iterable
from typing import Any

from msgspec.structs import asdict

from tokendyno.plan.display import shown_launch
from tokendyno.plan.planned import Planned


def plan_rows(points: Iterable[Planned], measured: Container[str]) -> list[dict[str, Any]]:
    return [_row(planned, planned.fingerprint in measured) for planned in points]


def _row(planned: Planned, measured: bool) -> dict[str, Any]:
    point = planned.point
    pools = {name: getattr(point.case, name) for name in ("prefill", "decode")}
    return {
        "config": planned.config,
        "fingerprint": planned.fingerprint,
        **asdict(point.case),
        **{name: asdict(pool) for name, pool in pools.items() if pool},
        "hw": point.case.hw,
        "gpus": point.case.gpus,
        "measured": measured,
        "recipe": planned.recipe,
        "skip": planned.skip,
        "sources": sorted(point.sources),
        "launch": point.launch and shown_launch(point.launch),
        "workload": point.workload and asdict(point.workload),
        "eval": _eval_row(planned),
    }


def _eval_row(planned: Planned) -> dict[str, Any] | None:
    point = planned.eval
    if not (point and point.eval and point.launch):
        return None
    about = {"fingerprint": point.fingerprint, "launch": shown_launch(point.launch)}
    return about | asdict(point.eval)
