"""Sweeps that answer a question: which side is better, which image is bad, how much load fits."""
