"""The command line: a thin file per command, with heavy imports inside the functions."""
