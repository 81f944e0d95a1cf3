"""Reads container image references, and asks a registry which digest a tag names now."""

import json
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

DOCKER_HUB = "docker.io"
_TIMEOUT_S = 10
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


class Reference(NamedTuple):
    registry: str
    repository: str
    tag: str
    digest: str | None

    def __str__(self) -> str:
        version = f"@{self.digest}" if self.digest else f":{self.tag}"
        return f"{self.registry}/{self.repository}{version}"

    def for_enroot(self) -> str:
        """Enroot 3 reads no "@", but takes a digest in the place of a tag."""
        return f"{self.host}#{self.repository}:{self.digest or self.tag}"

    @property
    def host(self) -> str:
        return "registry-1.docker.io" if self.registry == DOCKER_HUB else self.registry

    @property
    def on_loopback(self) -> bool:
        return bool(re.fullmatch(r"(localhost|127\.[\d.]+)(:\d+)?", self.registry))


class Answer(NamedTuple):
    digest: str | None = None
    absent: bool = False
    refused: bool = False  # It wants a login. With none of the three, it could not be reached.


def parse(image: str) -> Reference:
    """Docker's spelling, or enroot's, which has "#" after the registry."""
    name, _, digest = image.removeprefix("docker://").replace("#", "/").partition("@")
    tagged = re.fullmatch(r"(.+):([^/:]+)", name)
    name, tag = tagged.groups() if tagged else (name, "latest")
    registry, slash, repository = name.partition("/")
    if not slash or not re.search(r"[.:]|^localhost$", registry):
        registry, repository = DOCKER_HUB, name
    if registry == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(registry, repository, tag, digest or None)


def ask(reference: Reference) -> Answer:
    """A HEAD request, which Docker Hub does not count as a pull."""
    if reference.registry == "localhost":  # Podman's name for what was built here.
        return Answer()
    path = f"/v2/{reference.repository}/manifests/{reference.digest or reference.tag}"
    for scheme in ("http", "https") if reference.on_loopback else ("https",):
        try:
            return Answer(_head(f"{scheme}://{reference.host}{path}", reference))
        except urllib.error.HTTPError as error:
            if error.code in (401, 403, 404):
                return Answer(absent=error.code == 404, refused=error.code != 404)
        except (OSError, ValueError, KeyError, HTTPException):
            pass
    return Answer()


def _head(url: str, reference: Reference) -> str | None:
    request = urllib.request.Request(url, headers={"Accept": ", ".join(_MANIFESTS)}, method="HEAD")
    try:
        reply = urllib.request.urlopen(request, timeout=_TIMEOUT_S)
    except urllib.error.HTTPError as error:
        if error.code != 401:
            raise
        proof = _authorization(error.headers.get("WWW-Authenticate", ""), reference)
        request.add_unredirected_header("Authorization", proof)
        reply = urllib.request.urlopen(request, timeout=_TIMEOUT_S)
    with reply:
        digest = reply.headers.get("Docker-Content-Digest", "")
    return str(digest) if re.fullmatch(r"\w+:[0-9a-f]+", digest) else None


def _authorization(challenge: str, reference: Reference) -> str:
    login = _login(reference.registry)
    if not challenge.lower().startswith("bearer"):
        return f"Basic {login}"
    fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    if not fields["realm"].startswith("http" if reference.on_loopback else "https://"):
        raise ValueError("a login is sent only over HTTPS")
    query = {
        "service": fields.get("service", ""),
        "scope": f"repository:{reference.repository}:pull",
    }
    joint = "&" if "?" in fields["realm"] else "?"
    request = urllib.request.Request(fields["realm"] + joint + urllib.parse.urlencode(query))
    if login:
        request.add_unredirected_header("Authorization", f"Basic {login}")
    with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as reply:
        granted = json.load(reply)
    return f"Bearer {granted.get('token') or granted['access_token']}"


def _login(registry: str) -> str:
    """What "docker login", "podman login" or "apptainer registry login" saved for a registry."""
    files = (
        os.environ.get("REGISTRY_AUTH_FILE", ""),
        os.path.join(os.environ.get("XDG_RUNTIME_DIR", "/run"), "containers/auth.json"),
        os.path.join(os.environ.get("DOCKER_CONFIG", "~/.docker"), "config.json"),
        "~/.apptainer/docker-config.json",
    )
    names = (registry, "https://index.docker.io/v1/" if registry == DOCKER_HUB else registry)
    for file in files:
        for name in names:
            with suppress(OSError, ValueError, KeyError, TypeError):
                return str(json.loads(Path(file).expanduser().read_bytes())["auths"][name]["auth"])
    return ""
