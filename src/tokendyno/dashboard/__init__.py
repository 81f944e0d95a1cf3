"""The HTTP API, the pages that draw its answers, and the report that holds both in one file."""
