"""Moves results in and out of a store: import, export, push and pull."""
