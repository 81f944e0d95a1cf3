"""Finds a config's best settings, and proves that they beat today's.

space, surrogate, aims, search and proof are pure: they meet servers only through `search.Bench`,
so benchmarks/tune.py runs them as they are on a simulated fleet. bench is the real one, and
tuning joins the parts.
"""
