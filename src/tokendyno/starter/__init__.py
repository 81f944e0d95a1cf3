"""The small workspace that `init` writes and `demo` runs."""
