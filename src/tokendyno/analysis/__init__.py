"""Frontiers, costs and verdicts, as pure functions over results."""
