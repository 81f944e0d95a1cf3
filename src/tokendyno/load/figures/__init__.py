"""Turns what the timing loops noted into figures and a verdict. It brings numpy, which is slow."""
