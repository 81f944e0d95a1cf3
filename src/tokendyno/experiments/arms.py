"""Chooses the one arm of a config that an experiment is about."""

from collections.abc import Iterable

from tokendyno.base.errors import InputError
from tokendyno.plan.display import arm_label
from tokendyno.plan.planned import Planned


def one_arm(points: Iterable[Planned], number: int | None) -> int:
    """The place of the chosen arm among a config's arms, which `Overrides.conc` keeps in order."""
    arms = [f"{p.config}  {arm_label(p)}  {p.file}:{p.line}" for p in points]
    if not arms:
        raise InputError("That config has no points. Give it a search-space.")
    if number is None and len(arms) == 1:
        return 0
    if number is not None and number <= len(arms):
        return number - 1
    listed = (f"  --arm {n}  {arm}" for n, arm in enumerate(arms, 1))
    raise InputError("\n".join(("This takes one arm of the config. Choose it:", *listed)))
