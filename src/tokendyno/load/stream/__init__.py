"""Parses a streamed reply. Nothing here knows a socket or a clock."""
