"""What a tuning may change, and the overrides that one choice of values stands for."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from tokendyno.model.topology import SIZES
from tokendyno.plan.options import word
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.server import variable_mistake

Setting = tuple[int, ...]  # For each knob, the place of its value.

IMAGE = "image"
_VARIABLE = "env."
_MOST_CANDIDATES = 3000


class _AsToday:
    """A value that leaves a knob as the recipe has it."""


AS_TODAY = _AsToday()


class Knob(NamedTuple):
    name: str  # A flag, env.NAME, "image", or a size of the arm.
    values: tuple[Any, ...]

    @property
    def size(self) -> str | None:
        name = self.name.replace("-", "_")
        return name if name in SIZES else None


class Space(NamedTuple):
    knobs: tuple[Knob, ...]
    today: Setting  # -1 where today's value is none of a knob's.

    @property
    def size(self) -> int:
        return math.prod(len(knob.values) for knob in self.knobs)

    def candidates(self, near: Setting, chance: random.Random) -> list[Setting]:
        """All settings or, of very many, a sample and the neighbours of one."""
        places = [range(len(knob.values)) for knob in self.knobs]
        if self.size <= _MOST_CANDIDATES:
            return list(product(*places))
        sample = (tuple(map(chance.choice, places)) for _ in range(_MOST_CANDIDATES))
        close = (each for k in range(len(places)) for each in self.varying(near, k))
        return list(dict.fromkeys([*sample, *(each for each in close if -1 not in each)]))

    def varying(self, setting: Setting, knob: int) -> Iterator[Setting]:
        for place in range(len(self.knobs[knob].values)):
            yield (*setting[:knob], place, *setting[knob + 1 :])

    def values(self, setting: Setting) -> dict[str, Any]:
        chosen = (
            (k.name, k.values[at]) for k, at in zip(self.knobs, setting, strict=True) if at >= 0
        )
        return {name: value for name, value in chosen if value is not AS_TODAY}

    def setting_of(self, values: Mapping[str, Any]) -> Setting | None:
        """None unless it lies in this space."""
        chosen = [(knob.values, values.get(knob.name, AS_TODAY)) for knob in self.knobs]
        if values.keys() - {knob.name for knob in self.knobs} or any(
            v not in all_ for all_, v in chosen
        ):
            return None
        return tuple(all_.index(value) for all_, value in chosen)


def knob_of(name: str, values: Sequence[Any]) -> Knob:
    """Raises ValueError for a value that can't be one of such a knob."""
    knob = Knob(name, ())
    if knob.size == "dp_attn":
        if not all(isinstance(value, bool) for value in values):
            raise ValueError("its values are true and false.")
    elif knob.size:
        if not all(str(value).isdecimal() and int(value) for value in values):
            raise ValueError("its values are whole numbers above 0.")
        values = list(map(int, values))
    elif name == IMAGE or name.startswith(_VARIABLE):
        values = [None if value is None else word(value) for value in values]
        if name == IMAGE and not all(values):
            raise ValueError("each value is an image.")
    for value in values if name.startswith(_VARIABLE) else ():
        if mistake := variable_mistake(name.removeprefix(_VARIABLE), value):
            raise ValueError(mistake)
    return Knob(name, tuple({repr(value): value for value in values}.values()))


def overrides_for(values: Mapping[str, Any]) -> Overrides:
    args, env, sizes = {}, {}, {}
    for name, value in values.items():
        if size := Knob(name, ()).size:
            sizes[size] = value
        elif name.startswith(_VARIABLE):
            env[name.removeprefix(_VARIABLE)] = value
        elif name != IMAGE:
            args[name] = value
    return Overrides(values.get(IMAGE), args, env, sizes=sizes)


def values_text(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={word(value)}" for name, value in values.items()) or "today's settings"
