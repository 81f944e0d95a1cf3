"""This machine's GPUs and CPU cores."""
