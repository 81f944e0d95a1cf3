"""Distributions of lengths, such as `normal:500,100`, and sizes of images."""

import math
import random
import re
from collections.abc import Callable
from typing import NamedTuple

_FORMS = "uniform:LEAST,MOST, normal:MEAN,SD, lognormal:MEAN,SD or LENGTH:SHARE,LENGTH:SHARE"
_NUMBER = r"\d+(?:\.\d+)?"
_MOST_CUT = 0.05
_LARGEST_SIDE = 8192


class Lengths(NamedTuple):
    name: str  # In one spelling.
    draw: Callable[[random.Random], float]

    def cut_share(self, longest: int) -> float:
        chance = random.Random(0)
        return sum(round(self.draw(chance)) > longest for _ in range(2000)) / 2000


def lengths_of(text: str) -> Lengths:
    """Raises ValueError."""
    plain = re.sub(r"\s|%", "", text.lower())
    if found := re.fullmatch(rf"(uniform|normal|lognormal)[:(]({_NUMBER}),({_NUMBER})\)?", plain):
        kind, one, other = found[1], float(found[2]), float(found[3])
        if one >= 1 and (kind != "uniform" or one <= other):
            return Lengths(f"{kind}:{one:.10g},{other:.10g}", _drawer(kind, one, other))
    elif re.fullmatch(rf"\d+:{_NUMBER}(,\d+:{_NUMBER})*", plain):
        pairs = sorted((int(n), float(w)) for n, w in re.findall(rf"(\d+):({_NUMBER})", plain))
        lengths, weights = zip(*pairs, strict=True)
        if min(lengths) and (total := sum(weights)):
            name = ",".join(f"{length}:{100 * weight / total:g}" for length, weight in pairs)
            return Lengths(name, lambda chance: chance.choices(lengths, weights)[0])
    raise ValueError(f"Write {_FORMS}, with lengths of 1 or more.")


def _drawer(kind: str, one: float, other: float) -> Callable[[random.Random], float]:
    if kind == "uniform":
        return lambda chance: chance.randint(round(one), round(other))
    if kind == "normal":
        return lambda chance: chance.gauss(one, other)
    variance = math.log1p((other / one) ** 2)
    return lambda chance: chance.lognormvariate(math.log(one) - variance / 2, variance**0.5)


def lengths_mistake(text: str, longest: int, bound: str) -> str | None:
    """`bound` names the setting that `longest` comes from."""
    try:
        share = lengths_of(text).cut_share(longest)
    except ValueError as error:
        return str(error)
    if share > _MOST_CUT:
        return f"{share:.0%} of those lengths are above the {bound} of {longest}. Raise that."
    return None


def size_of(text: str) -> tuple[int, int]:
    """An image's width and height. Raises ValueError."""
    found = re.fullmatch(r"\s*(\d+)\s*(?:[xX×*]\s*(\d+)\s*)?", text)
    sides = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not all(0 < side <= _LARGEST_SIDE for side in sides):
        raise ValueError(f"Write WIDTHxHEIGHT, each from 1 to {_LARGEST_SIDE}.")
    return sides
