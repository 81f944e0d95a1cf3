"""Runs the server's own profiler, as vLLM and SGLang offer it, for the measured window."""

from collections.abc import Iterator
from contextlib import contextmanager

from tokendyno.base.errors import Failure
from tokendyno.load.stream.chunks import error_words
from tokendyno.load.target import Target

_SECONDS = 1800  # Writing a profile out can take many minutes.
_OFF = "Start the server with its profiler on"
_NO_KEY = "Set OPENAI_API_KEY to a key that may profile, such as SGLang's --admin-api-key"


@contextmanager
def profiling(target: Target, problems: list[str], verify: bool = True) -> Iterator[None]:
    """A profiler that does not start is a Failure. One that does not stop goes in `problems`."""
    if problem := _post(target, "/start_profile", verify):
        refused = "status 401" in problem or "status 403" in problem
        raise Failure(f"{problem}. {_NO_KEY if refused else _OFF}, or leave out --profile.")
    try:
        yield
    finally:
        if problem := _post(target, "/stop_profile", verify):
            problems.append(f"{problem}. The profile may not have been written.")


def _post(target: Target, path: str, verify: bool) -> str | None:
    import httpx2

    url = target.url + target.base_path.removesuffix("/v1") + path
    try:  # Never through a proxy, as the load's own requests go.
        with httpx2.Client(
            transport=httpx2.HTTPTransport(verify=verify), timeout=_SECONDS
        ) as client:
            reply = client.post(url, headers=target.headers)
    except httpx2.HTTPError as error:
        return f"{url}: {error}"
    words = f"status {reply.status_code}, {error_words(reply.content[:4096])}"
    return None if reply.status_code == 200 else target.masker().text(f"{url}: {words}")
