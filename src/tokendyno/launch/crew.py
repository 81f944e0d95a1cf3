"""The old place of `clean_up`, until nothing imports it from here."""

from tokendyno.launch.supervisor import clean_up

__all__ = ["clean_up"]
