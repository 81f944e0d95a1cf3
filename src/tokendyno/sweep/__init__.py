"""Measures points. A controller writes jobs as files; workers do them, and write only files."""
