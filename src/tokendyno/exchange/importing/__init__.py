"""Reads the result files of other tools, and tokendyno's own export, into rows."""
