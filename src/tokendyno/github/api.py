"""Asks GitHub's REST API: page by page, and waiting for as long as its rate limits say."""

import re
import sys
import time
from dataclasses import dataclass, field
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec

from tokendyno.base.errors import Failure

_TRIES = 5
_TIMEOUT_S = 60
_UNTOLD_WAIT_S = 60  # What GitHub asks for after a secondary limit with no Retry-After.
_NEXT = re.compile(r'<([^>]+)>;\s*rel="next"')
_FIXES = {
    401: " Check the step's token.",
    403: ' Check the job\'s "permissions".',
}


class NotFound(Failure):
    """There is no such thing, or the token may not see it."""


class Reply(NamedTuple):
    status: int  # 0 if there was none.
    headers: Message
    body: bytes

    @property
    def message(self) -> str:
        try:
            return str(msgspec.json.decode(self.body)["message"]).rstrip(".")
        except (msgspec.DecodeError, KeyError, TypeError):
            return " ".join(self.body[:200].decode(errors="replace").split())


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
            if not (following := _NEXT.search(reply.headers.get("Link", ""))):
                return items
            if not (url := following[1]).startswith(f"{self.url}/"):
                raise Failure(f"The next page of {path} is not at {self.url}, so it was not read.")

    def _url_of(self, path: str) -> str:
        return self.url + (path if path.startswith("/") else f"/repos/{self.repository}/{path}")

    def _reply(self, method: str, url: str, fields: dict[str, object]) -> Reply:
        for tries in range(1, _TRIES + 1):
            reply = self._send(method, url, fields)
            if (seconds := wait_after(reply, tries)) is None or tries == _TRIES:
                break
            print(f"GitHub: {reply.message}. Trying again in {seconds:g} s.", file=sys.stderr)
            time.sleep(seconds)
        if 200 <= reply.status < 300:
            return reply
        fix = _FIXES.get(reply.status, "") if seconds is None else " Run the job again later."
        kind = NotFound if reply.status == 404 else Failure
        raise kind(f"{method} {url}: {reply.status or 'no reply'}, {reply.message}.{fix}")

    def _send(self, method: str, url: str, fields: dict[str, object]) -> Reply:
        headers = {
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": "tokendyno",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        body = msgspec.json.encode(fields) if fields else None
        request = Request(url, body, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urlopen(request, timeout=_TIMEOUT_S) as reply:
                return Reply(reply.status, reply.headers, reply.read())
        except HTTPError as refusal:
            with refusal:
                return Reply(refusal.code, refusal.headers, refusal.read())
        except (OSError, HTTPException) as error:
            return Reply(0, Message(), str(error).encode())


def wait_after(reply: Reply, tries: int) -> float | None:
    """The seconds to wait before asking again, or None if that would change nothing."""
    headers, backoff = reply.headers, 2.0 ** (tries - 1)
    if not reply.status or reply.status >= 500:
        return backoff
    if reply.status not in (403, 429):
        return None
    if headers.get("Retry-After", "").isdigit():
        return float(headers["Retry-After"])
    if headers.get("X-RateLimit-Remaining") == "0" and "X-RateLimit-Reset" in headers:
        # The reset is by GitHub's clock, and a runner's may be wrong.
        sent = headers.get("Date")
        now = parsedate_to_datetime(sent).timestamp() if sent else time.time()
        return max(float(headers["X-RateLimit-Reset"]) - now, backoff)
    limited = reply.status == 429 or "rate limit" in reply.message.lower()
    return _UNTOLD_WAIT_S * backoff if limited else None


def _content(reply: Reply) -> Any:
    try:
        return msgspec.json.decode(reply.body or b"null")
    except msgspec.DecodeError:
        raise Failure(f"GITHUB_API_URL gave no JSON, but: {reply.message}") from None
