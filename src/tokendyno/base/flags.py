"""Lets a field say once what it is: its flags, its help and the values that it may take.

The command line, the schema of a recipe and the checks of both are made from these.
"""

from functools import cache
from types import UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

_LARGEST = 1e12  # Beyond it, a number is a typing mistake.
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_NOUNS[dict] = "a mapping"


class Flag(NamedTuple):
    """The annotation of a field. With no `names`, its flag is the field's name with dashes."""

    metavar: str | None
    help: str
    names: tuple[str, ...] = ()
    least: float | None = None
    most: float = _LARGEST
    positive: bool = False

    def allows(self, value: Any) -> bool:
        if value is None or (self.least is None and not self.positive):
            return True
        return bool((value > 0 if self.positive else value >= self.least) and value <= self.most)

    @property
    def limits(self) -> str:
        """What follows "a number" in a message."""
        if self.positive:
            return "above 0"
        if self.least is None:
            return ""
        if self.most == _LARGEST:
            return f"of {self.least} or more"
        return f"from {self.least} to {self.most:,}"


class FlaggedField(NamedTuple):
    kind: Any
    flag: Flag

    @property
    def is_mapping(self) -> bool:
        return get_origin(self.kind) is dict

    @property
    def wanted(self) -> str:
        """What its value must be, in a message."""
        kinds = get_args(self.kind) if isinstance(self.kind, UnionType) else (self.kind,)
        noun = _NOUNS[get_origin(kinds[0]) or kinds[0]]
        return f"{noun} {self.flag.limits}".strip()


@cache
def flagged_fields(owner: type) -> dict[str, FlaggedField]:
    """The fields of a class, inherited ones too, that are annotated with a Flag."""
    found = {}
    for name, hint in get_type_hints(owner, include_extras=True).items():
        if get_origin(hint) is Annotated:
            kind, flag = get_args(hint)
            names = flag.names or (f"--{name.replace('_', '-')}",)
            found[name] = FlaggedField(kind, flag._replace(names=names))
    return found


def flag_mistakes(values: object) -> list[str]:
    """A sentence for each field of some values that its flag does not allow."""
    owner: type = type(values)
    return [
        f"{field.flag.names[0]} is {value}. Give {field.wanted}."
        for name, field in flagged_fields(owner).items()
        if not field.flag.allows(value := getattr(values, name))
    ]
