"""Continuous benchmarks for LLM inference engines."""

__version__ = "0.2.0"
