"""Edits the catalog and the changelog, and keeps every other byte."""
