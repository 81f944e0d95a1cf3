"""Matches config keys against the patterns that users write."""

from collections.abc import Collection, Iterable
from fnmatch import filter as shell_filter

from tokendyno.base.errors import InputError, did_you_mean


def matching(pattern: str, keys: Iterable[str]) -> list[str]:
    """The keys that fit a pattern in which `*` is the only wildcard, as in the changelog."""
    return shell_filter(keys, pattern.replace("[", "[[]").replace("?", "[?]"))


def select(patterns: Iterable[str], keys: Collection[str]) -> list[str]:
    """The keys that shell globs name, in the globs' order, each once. Every glob must match."""
    found = {p: [p] if p in keys else shell_filter(keys, p) for p in patterns}
    if unmatched := [pattern for pattern, matches in found.items() if not matches]:
        raise InputError(*(no_match(pattern, keys) for pattern in unmatched))
    return list(dict.fromkeys(key for matches in found.values() for key in matches))


def no_match(pattern: str, keys: Collection[str]) -> str:
    """What to tell a user whose key or glob names no config."""
    if "*" not in pattern and len(matching(f"{pattern}*", keys)) > 1:
        fix = f' Did you mean "{pattern}*"?'
    else:
        fix = did_you_mean(pattern, keys) or " Check it against the keys of the master files."
    return f'no config matches "{pattern}".{fix}'
