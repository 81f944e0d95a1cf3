"""Resolves the files of one revision to points. Pure: it starts nothing and writes nothing."""
