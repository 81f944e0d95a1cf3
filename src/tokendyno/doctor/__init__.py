"""Checks what a sweep needs from this machine. It downloads nothing and starts nothing."""
