"""Asks GitHub's REST API: page by page, and waiting for as long as its rate limits say."""

import sys
import time
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import httpx2
import msgspec

from tokendyno.base.errors import Failure

_TRIES = 5
_TIMEOUT_S = 60
_UNTOLD_WAIT_S = 60  # What GitHub asks for after a secondary limit with no Retry-After.
_FIXES = {
    401: " Check the step's token.",
    403: ' Check the job\'s "permissions".',
}


class NotFound(Failure):
    """There is no such thing, or the token may not see it."""


@dataclass(frozen=True)
class Api:
    """A path that starts with a slash is from the API's root, and any other is the repository's."""

    url: str
    repository: str
    token: str = field(repr=False)

    def call(self, method: str, path: str, **fields: object) -> Any:
        return _content(self._reply(method, self._url_of(path), fields))

    def find(self, path: str) -> Any:
        """The thing, or None if there is none."""
        try:
            return self.call("GET", path)
        except NotFound:
            return None

    def listed(self, path: str) -> list[Any]:
        """The items of every page."""
        items, url = [], f"{self._url_of(path)}?per_page=100"
        while True:
            reply = self._reply("GET", url, {})
            items += _content(reply)
            if not (following := reply.links.get("next")):
                return items
            if not (url := following["url"]).startswith(f"{self.url}/"):
                raise Failure(f"The next page of {path} is not at {self.url}, so it was not read.")

    def _url_of(self, path: str) -> str:
        return self.url + (path if path.startswith("/") else f"/repos/{self.repository}/{path}")

    def _reply(self, method: str, url: str, fields: dict[str, object]) -> httpx2.Response:
        for tries in range(1, _TRIES + 1):
            reply = self._send(method, url, fields)
            if (seconds := wait_after(reply, tries)) is None or tries == _TRIES:
                break
            print(f"GitHub: {_message(reply)}. Trying again in {seconds:g} s.", file=sys.stderr)
            time.sleep(seconds)
        if 200 <= reply.status_code < 300:
            return reply
        fix = _FIXES.get(reply.status_code, "") if seconds is None else " Run the job again later."
        kind = NotFound if reply.status_code == 404 else Failure
        raise kind(f"{method} {url}: {reply.status_code or 'no reply'}, {_message(reply)}.{fix}")

    def _send(self, method: str, url: str, fields: dict[str, object]) -> httpx2.Response:
        """Where there is no reply, its status is 0."""
        try:
            return self._client.request(method, url, json=fields or None)
        except httpx2.HTTPError as error:
            return httpx2.Response(0, text=str(error))

    @cached_property
    def _client(self) -> httpx2.Client:
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self.token}",
            "User-Agent": "tokendyno",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        return httpx2.Client(headers=headers, timeout=_TIMEOUT_S, follow_redirects=True)


def wait_after(reply: httpx2.Response, tries: int) -> float | None:
    """The seconds to wait before asking again, or None if that would change nothing."""
    headers, backoff = reply.headers, 2.0 ** (tries - 1)
    if not reply.status_code or reply.status_code >= 500:
        return backoff
    if reply.status_code not in (403, 429):
        return None
    if headers.get("Retry-After", "").isdigit():
        return float(headers["Retry-After"])
    if headers.get("X-RateLimit-Remaining") == "0" and "X-RateLimit-Reset" in headers:
        # The reset is by GitHub's clock, and a runner's may be wrong.
        sent = headers.get("Date")
        now = parsedate_to_datetime(sent).timestamp() if sent else time.time()
        return max(float(headers["X-RateLimit-Reset"]) - now, backoff)
    limited = reply.status_code == 429 or "rate limit" in _message(reply).lower()
    return _UNTOLD_WAIT_S * backoff if limited else None


def _message(reply: httpx2.Response) -> str:
    try:
        return str(reply.json()["message"]).rstrip(".")
    except (ValueError, KeyError, TypeError):
        return " ".join(reply.text[:200].split())


def _content(reply: httpx2.Response) -> Any:
    try:
        return msgspec.json.decode(reply.content or b"null")
    except msgspec.DecodeError:
        raise Failure(f"GITHUB_API_URL gave no JSON, but: {_message(reply)}") from None
