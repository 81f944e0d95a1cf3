"""The base of everything that is hashed or stored.

Fields at their default are left out of a hash, so a new field with a default changes no
fingerprint. Never change a default.
"""

import time

from msgspec import Struct


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


def timestamp_of(seconds: float) -> str:
    """Unix seconds in ISO 8601, in UTC."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
