"""Reads container image references, and asks a registry which digest a tag names now."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx2

from tokendyno.base.errors import Failure

DOCKER_HUB = "docker.io"
_DOCKER_HUB_HOST = "registry-1.docker.io"
_TIMEOUT_S = 10
_MOST_PAGES = 1000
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
        return _DOCKER_HUB_HOST if self.registry == DOCKER_HUB else self.registry

    @property
    def on_loopback(self) -> bool:
        return bool(re.fullmatch(r"(localhost|127\.[\d.]+)(:\d+)?", self.registry))


class TagState(NamedTuple):
    digest: str | None = None
    absent: bool = False
    refused: bool = False  # It wants a login. With none of the three, it could not be reached.


def plain_name(image: str) -> str:
    """Docker's spelling of a name that may be enroot's, which has "#" after the registry."""
    return image.removeprefix("docker://").replace("#", "/")


def parse(image: str) -> Reference:
    name, _, digest = plain_name(image).partition("@")
    tagged = re.fullmatch(r"(.+):([^/:]+)", name)
    name, tag = tagged.groups() if tagged else (name, "latest")
    registry, slash, repository = name.partition("/")
    if not slash or not re.search(r"[.:]|^localhost$", registry):
        registry, repository = DOCKER_HUB, name
    if registry in ("index.docker.io", _DOCKER_HUB_HOST):
        registry = DOCKER_HUB
    if registry == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(registry, repository, tag, digest or None)


def ask(reference: Reference) -> TagState:
    if reference.registry == "localhost":  # Podman's name for what was built here.
        return TagState(absent=True)
    path = f"/v2/{reference.repository}/manifests/{reference.digest or reference.tag}"
    with httpx2.Client(timeout=_TIMEOUT_S, follow_redirects=True) as client:
        for scheme in ("http", "https") if reference.on_loopback else ("https",):
            try:
                return TagState(_digest_at(client, f"{scheme}://{reference.host}{path}", reference))
            except httpx2.HTTPStatusError as error:
                if (status := error.response.status_code) in (401, 403, 404):
                    absent = status == 404 and "/manifests/" in error.request.url.path
                    return TagState(absent=absent, refused=not absent)
            except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError):
                pass
    return TagState()


def tags_of(reference: Reference) -> list[str]:
    """All the tags of a repository, page by page. Raises Failure."""
    scheme = "http" if reference.on_loopback else "https"
    url = httpx2.URL(f"{scheme}://{reference.host}/v2/{reference.repository}/tags/list?n=1000")
    tags: list[str] = []
    try:
        with httpx2.Client(timeout=_TIMEOUT_S, follow_redirects=True) as client:
            for _ in range(_MOST_PAGES):
                if (reply := client.get(url)).status_code == 401:
                    challenge = reply.headers.get("WWW-Authenticate", "")
                    client.headers.pop("Authorization", None)
                    proof = _authorization(client, challenge, reference)
                    client.headers["Authorization"] = proof.strip()
                    reply = client.get(url)
                tags += reply.raise_for_status().json()["tags"] or ()
                if not (following := reply.links.get("next")):
                    return tags
                # Only its path is taken, so the login goes to no other host.
                url = url.copy_with(raw_path=url.join(following["url"]).raw_path)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise Failure(f"The tags of {reference.repository} can't be listed: {cause}") from None
    raise Failure(f"The tags of {reference.repository} go on for over {_MOST_PAGES} pages.")


def _digest_at(client: httpx2.Client, url: str, reference: Reference) -> str:
    """HEAD comes first, since Docker Hub does not count it as a pull."""
    headers = {"Accept": ", ".join(_MANIFESTS)}
    reply = client.head(url, headers=headers)
    if reply.status_code == 401:
        challenge = reply.headers.get("WWW-Authenticate", "")
        headers["Authorization"] = _authorization(client, challenge, reference).strip()
        reply = client.head(url, headers=headers)
    digest: str = reply.raise_for_status().headers.get("Docker-Content-Digest", "")
    if re.fullmatch(r"\w+:[0-9a-f]+", digest):
        return digest
    reply = client.get(url, headers=headers).raise_for_status()  # Not all send that header.
    reply.json()  # A proxy's own page is no manifest.
    return f"sha256:{hashlib.sha256(reply.content).hexdigest()}"


def _authorization(client: httpx2.Client, challenge: str, reference: Reference) -> str:
    login = _login(reference.registry)
    if not challenge.lower().startswith("bearer"):
        return f"Basic {login}"
    fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
    if not fields["realm"].startswith("http" if reference.on_loopback else "https://"):
        raise ValueError("a login is sent only over HTTPS")
    realm = httpx2.URL(fields["realm"]).copy_merge_params(
        {"service": fields.get("service", ""), "scope": f"repository:{reference.repository}:pull"}
    )
    proof = {"Authorization": f"Basic {login}"} if login else {}
    granted = client.get(realm, headers=proof).raise_for_status().json()
    return f"Bearer {granted.get('token') or granted['access_token']}"


def _login(registry: str) -> str:
    """What "docker login", "podman login" or "apptainer registry login" saved for a registry."""
    session = os.environ.get("XDG_RUNTIME_DIR")
    podmans = f"{session}/containers" if session else f"/run/containers/{os.getuid()}"
    files = (
        os.environ.get("REGISTRY_AUTH_FILE", ""),
        f"{podmans}/auth.json",
        os.path.join(os.environ.get("DOCKER_CONFIG", "~/.docker"), "config.json"),
        "~/.apptainer/docker-config.json",
    )
    names = (registry, "https://index.docker.io/v1/" if registry == DOCKER_HUB else registry)
    for file in files:
        for name in names:
            with suppress(OSError, ValueError, KeyError, TypeError):
                return str(json.loads(Path(file).expanduser().read_bytes())["auths"][name]["auth"])
    return ""
