"""Says what a change does, writes it down, and reviews it."""
