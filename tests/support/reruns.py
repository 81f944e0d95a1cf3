"""Gives a test a second try only if the load client was short of CPU in its first.

Beside other tests a measurement can rightly be `client-limited`. Any other failure stands, since
a blanket rerun would hide races.
"""

import traceback

import pytest

REASON = "client-limited"


class ClientLimited(AssertionError):
    """What `--only-rerun` looks for."""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Exception as error:
        if was_client_limited(error, item.funcargs.get("tmp_path")):
            raise ClientLimited(f"a measurement was {REASON}") from error
        raise


def was_client_limited(error, folder):
    """Whether an error, the values of the code that raised it, or a stored measurement say so."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    own = (frame for frame in frames if "/tests/" in frame.f_code.co_filename)
    values = [
        value
        for frame in own
        if frame.f_globals is not globals()
        for value in frame.f_locals.values()
    ]
    stored = folder.glob("**/measurements/*/*/*.json") if folder else ()
    texts = [str(error), *map(repr, values), *(file.read_text(errors="replace") for file in stored)]
    return any(REASON in text for text in texts)
