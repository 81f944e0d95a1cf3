"""Now `runs`."""

from tokendyno.sweep.runs import cancel

__all__ = ["cancel"]
