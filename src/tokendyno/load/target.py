"""Where requests go and how they are written, and how secrets are kept out of what is reported."""

import json
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, urlsplit

from msgspec import Struct

from tokendyno import __version__
from tokendyno.base.data import dig
from tokendyno.base.errors import Failure, InputError
from tokendyno.base.masking import Masker
from tokendyno.load.images import pictures_of
from tokendyno.load.prompts import Prompts
from tokendyno.load.spec import Load
from tokendyno.load.timing.connection import Address
from tokendyno.load.timing.setup import RequestForm
from tokendyno.load.wording import cap_field, request_fields
from tokendyno.model.lengths import size_of

_PROMPT, _LENGTH, _IMAGES = "\0prompt", "\0length", "\0images"
_FRAMING = ("content-length", "transfer-encoding")


class Target(Struct, frozen=True):
    host: str
    port: int
    tls: bool
    base_path: str
    headers: dict[str, str]

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"

    def path(self, endpoint: str) -> str:
        # OpenAI's own clients take a base URL that ends in /v1, so people bring such URLs.
        base = self.base_path.removesuffix("/v1") if endpoint.startswith("/v1/") else self.base_path
        return quote(f"{base}/{endpoint.lstrip('/')}", safe="/?&=%:@,+")

    def masker(self) -> Masker:
        """Servers echo keys in their errors, so every header's value is treated as one."""
        return Masker(part for v in self.headers.values() for part in (v, *v.split()[1:]))


def target_of(url: str, headers: Mapping[str, str]) -> Target:
    example = "Write it as http://HOST:PORT or https://HOST."
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise InputError(f"The server's URL has a bad host or port. {example}") from None
    problems = []
    if parts.scheme not in ("http", "https") or not host or parts.query:
        problems.append(f"The server's URL is not one that can be used. {example}")
    if parts.username or parts.password:
        problems.append("The server's URL holds a password. Use --header or OPENAI_API_KEY.")
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            problems.append("A header's name has a character that HTTP does not allow. Remove it.")
        elif not value.isprintable() or not value.isascii():
            problems.append(f"The header {name} holds a line break or is not ASCII. Fix it.")
        elif name.lower() in _FRAMING:
            problems.append(f"The header {name} is the client's to set. Leave it out.")
    if problems:
        raise InputError(*problems)
    tls = parts.scheme == "https"
    return Target(host, port or (443 if tls else 80), tls, parts.path.rstrip("/"), dict(headers))


def address_of(target: Target) -> Address:
    """The first of a host's addresses that answers: `localhost` has two, and most servers one."""
    try:
        found = socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Failure(f"{target.host}: {error.strerror}. Check the server's host name.") from None
    addresses = [(family, address) for family, _, _, _, address in found]
    for family, address in addresses[:4] if len(addresses) > 1 else []:
        try:
            with socket.socket(family) as probe:
                probe.settimeout(1)
                probe.connect(address)
        except OSError:
            continue
        return family, address
    return min(addresses, key=lambda address: address[0] != socket.AF_INET)


def form_of(load: Load, prompts: Prompts) -> RequestForm:
    content: object = _PROMPT.join(prompts.frame)
    if load.images:
        content = [_IMAGES, {"type": "text", "text": content}]
    body = request_fields(load, {}) | {cap_field(load): _LENGTH}
    body |= (
        {"messages": [{"role": "user", "content": content}]}
        if load.is_chat
        else {"prompt": content}
    )
    opening, _, rest = json.dumps(body, separators=(",", ":")).partition(json.dumps(_LENGTH))
    middle, _, closing = rest.rpartition(json.dumps(_PROMPT)[1:-1])
    middle, _, before_text = middle.partition(f"{json.dumps(_IMAGES)},")
    pictures = pictures_of(load.images, *size_of(load.image_size)) if load.images else None
    parts = opening.encode(), middle.encode(), before_text.encode(), closing.encode()
    return RequestForm(*parts, prompts.corpus, pictures)


def head_of(target: Target, endpoint: str) -> bytes:
    """A request as far as the size of its body."""
    own = {
        "Host": target.url.partition("://")[2].removesuffix(":443" if target.tls else ":80"),
        "User-Agent": f"tokendyno/{__version__}",
        "Content-Type": "application/json",
        "Accept": "text/event-stream, application/json",
        "Accept-Encoding": "identity",
    }
    by_name = {name.lower(): f"{name}: {v}\r\n" for name, v in (own | target.headers).items()}
    lines = "".join(by_name.values())
    return f"POST {target.path(endpoint)} HTTP/1.1\r\n{lines}Content-Length: ".encode()


def owner_of(target: Target, verify: bool) -> str | None:
    """The engine, as it names itself in its list of models."""
    import httpx2

    from tokendyno.load.timing.tls import trusting

    with suppress(httpx2.HTTPError, ValueError):
        url = httpx2.URL(target.url).join(target.path("/v1/models"))
        listed = httpx2.get(
            url, headers=target.headers, trust_env=False, verify=trusting(verify)
        ).json()
        return str(dig(listed, "data", 0, "owned_by"))
    return None
