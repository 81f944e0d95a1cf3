"""Frontiers, costs and verdicts, as pure functions over rows."""
