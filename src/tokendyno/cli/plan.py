"""`tokendyno plan`: points, their commands, and what is already measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tokendyno.base.data import grouped
from tokendyno.base.words import counted
from tokendyno.catalog.filters import Filters
from tokendyno.cli.common import Json, Keys, new_app
from tokendyno.cli.flags import with_filters
from tokendyno.cli.output import print_json
from tokendyno.cli.selection import Arg, Env, Image, Since, overrides_of, select
from tokendyno.model.hardware import needs_gpus
from tokendyno.plan.display import arm_label, launch_lines, plan_rows, skip_counts
from tokendyno.plan.fit import fit_text
from tokendyno.plan.planned import Outlook, Planned
from tokendyno.sweep.control.forecast import forecast

app = new_app()


@app.command()
@with_filters
def plan(
    filters: Filters,
    keys: Keys = None,
    since: Since = None,
    image: Image = None,
    arg: Arg = None,
    env: Env = None,
    as_json: Json = False,
) -> None:
    """Check the workspace, and show its points, their commands and what is already measured."""
    points = select(keys, filters, since, overrides_of(image, arg, env))
    outlooks = forecast(Path.cwd(), points)
    if as_json:
        print_json(plan_rows(points, outlooks))
    else:
        _print_configs(points, outlooks)
        _print_totals(points, {each for each, outlook in outlooks.items() if outlook.is_reused})


def _print_configs(points: Sequence[Planned], outlooks: Mapping[str, Outlook]) -> None:
    for config, own in grouped(points, lambda planned: planned.config).items():
        case = own[0].point.case
        print(f"{config}  ({case.model} on {case.runner}, in {case.image})")
        for (launch_id, skip), sharing in grouped(own, _sharing).items():
            for planned in sharing:
                print(f"  {_describe(planned, outlooks[planned.fingerprint].is_reused)}")
            if launch := sharing[0].point.launch:
                print(f"    # launch {launch_id}")
                print("\n".join(f"    {line}" for line in launch_lines(launch)))
            for fit in dict.fromkeys(filter(None, (planned.fit for planned in sharing))):
                print(f"    # {fit_text(fit)}")
            if skip:
                print(f"    skipped: {skip}")
        _print_reasons([outlooks[planned.fingerprint] for planned in own])
        print()


def _print_reasons(outlooks: Sequence[Outlook]) -> None:
    unpinned = dict.fromkeys(each for outlook in outlooks for each in outlook.unpinned)
    for reason, count in Counter(outlook.again for outlook in outlooks if outlook.again).items():
        print(f"  {counted(count, 'point')} to measure again: {reason}.")
        unpinned.pop(f"{reason}.", None)
    for each in unpinned:
        print(f"  unpinned: {each}")


def _sharing(planned: Planned) -> tuple[str | None, str | None]:
    launch = planned.point.launch
    return launch.id if launch else None, planned.skip


def _describe(planned: Planned, measured: bool) -> str:
    case = planned.point.case
    size = counted(case.gpus, "GPU") if needs_gpus(case.hw) else "CPU"
    size = size if case.gpus else "whole endpoint"
    state = "measured" if measured else "" if planned.skip else "to measure"
    parts = [
        planned.fingerprint[:12],
        arm_label(planned),
        f"conc {case.conc:<4}",
        size,
        state,
    ]
    return "  ".join([*parts, "+ eval"] if planned.eval else parts).rstrip()


def _print_totals(points: Sequence[Planned], measured: set[str]) -> None:
    done = sum(planned.fingerprint in measured for planned in points)
    left = [p for p in points if not p.skip and p.fingerprint not in measured]
    launches = len({planned.point.launch.id for planned in left if planned.point.launch})
    print(
        f"{counted(len(points), 'point')}: {done:,} measured, {len(left):,} to measure in "
        f"{counted(launches, 'launch', 'launches')}, {len(points) - done - len(left):,} skipped."
    )
    for line in skip_counts(planned.skip for planned in points):
        print(f"  {line}")
