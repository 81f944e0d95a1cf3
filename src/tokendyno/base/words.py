"""Puts counts and lists into the sentences of messages."""

from collections.abc import Iterable
from decimal import Decimal


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 point" and "2,061 points"."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few distinct items, and how many are left out."""
    distinct = list(dict.fromkeys(map(str, items)))
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


def figure_text(value: float) -> str:
    """Four digits, and no exponent."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{Decimal(f'{value:.4g}'):,f}"


def first_line(reason: str) -> str:
    """A reason, without the end of a log that may follow it."""
    return reason.partition("\n")[0].removesuffix(" Its log ends:")
