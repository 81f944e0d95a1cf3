"""The timing processes: `processes` is the caller's side of them, and `main` is their own."""
