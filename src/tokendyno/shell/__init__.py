"""Reads shell scripts without running them: their commands, variables and the files they use."""
