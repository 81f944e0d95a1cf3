"""Turns a launch into running servers, watches them, and stops them."""
