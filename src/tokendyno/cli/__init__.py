"""The command line: a thin file for each command, which is imported only when it runs."""
