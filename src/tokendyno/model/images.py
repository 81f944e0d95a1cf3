"""The forms that a config's `image` can take."""

import re
from urllib.parse import urlsplit

HOST = "host"  # The server runs on the machine itself.
CONDA, PIP = "conda", "pip"  # It runs there in an environment that tokendyno installs.
ENDPOINT = "endpoint"  # Somebody else runs it.
CONTAINER = "container"
ENVIRONMENTS = (CONDA, PIP)

_FORMS = "a container image, conda:SPEC, pip:REQUIREMENT, endpoint:URL or host"
_REFERENCE = re.compile(
    r"(docker://)?[\w.-]+(:\d+)?([/#][\w.-]+)*(:\w[\w.+-]*)?(@\w+:[0-9a-f]+)?", re.ASCII
)
_FILE = re.compile(r"[/.~].*|.*\.(sif|sqsh)")
# Each would pass for the name of a container image, and stands for another form.
_NEAR = dict.fromkeys(("pypi", "pip3", "uv", "pipx", "git", "git+https", "wheel"), PIP)
_NEAR |= dict.fromkeys(("mamba", "micromamba", "conda-forge"), CONDA)
_NEAR |= dict.fromkeys(("url", "api", "endpoints", "remote"), ENDPOINT)


def form_of(image: str) -> str:
    prefix, colon, _ = image.partition(":")
    if colon and prefix in (*ENVIRONMENTS, ENDPOINT):
        return prefix
    return HOST if image == HOST else CONTAINER


def spec_of(image: str) -> str:
    """What follows the name of its form."""
    return image.partition(":")[2].strip()


def is_contained(image: str) -> bool:
    return form_of(image) == CONTAINER


def is_endpoint(image: str) -> bool:
    return form_of(image) == ENDPOINT


def host_of(endpoint: str) -> str | None:
    try:
        parts = urlsplit(spec_of(endpoint))
        is_sound = parts.scheme in ("http", "https") and parts.port != 0 and not parts.query
    except ValueError:
        return None
    return parts.hostname if is_sound else None


def image_mistake(image: str) -> str | None:
    form, prefix = form_of(image), image.partition(":")[0].strip().lower()
    if form == ENDPOINT and not host_of(image):
        return "Write it as endpoint:https://HOST/v1."
    if form in ENVIRONMENTS and not spec_of(image):
        return f"Name a package after {form}:."
    if form != CONTAINER:
        return None
    if prefix in ("http", "https"):
        return f'For a server that is running, write "{ENDPOINT}:{image}".'
    if ":" in image and (meant := _NEAR.get(prefix, prefix)) in (*ENVIRONMENTS, ENDPOINT):
        return f'Did you mean "{meant}:{spec_of(image)}"?'
    return None if _REFERENCE.fullmatch(image) or _FILE.fullmatch(image) else f"Give {_FORMS}."
