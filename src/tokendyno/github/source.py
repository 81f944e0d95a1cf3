"""Where the workflows install tokendyno from. A bare name would fetch a stranger's package."""

import json
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tokendyno.base.errors import InputError
from tokendyno.base.git import ask
from tokendyno.gate.diff.links import repositories

# It has no login, and nothing that YAML, an expression or a shell would read.
_URL = re.compile(r"(git\+)?https://[\w.-]+(:\d+)?/[\w./@%+~=#&-]+", re.ASCII)
_ARCHIVES = (".whl", ".tar.gz", ".zip")


def checked_source(source: str) -> str:
    if not _is_source(source):
        raise InputError(
            "--source must be git+https://HOST/OWNER/REPO@COMMIT, or the https address of a wheel "
            "or an archive, with no password in it. Runners cannot reach this machine's files."
        )
    return source


def own_source() -> str | None:
    """Where the running copy came from, if a runner can get it there too."""
    try:
        recorded = metadata.distribution("tokendyno").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return None
    return source_in(recorded) if recorded else None


def source_in(direct_url: str) -> str | None:
    """The source for an installer's record of where it got a package."""
    record = json.loads(direct_url)
    url = urlsplit(record["url"])
    found: str | None = record["url"]
    if "vcs_info" in record:
        host = url.netloc.rpartition("@")[2] if url.scheme == "https" else url.hostname
        found = f"git+https://{host or ''}{url.path}@{record['vcs_info']['commit_id']}"
    elif "dir_info" in record:
        found = _pushed(Path(unquote(url.path)))
    return found if found and _is_source(found) else None


def _pushed(checkout: Path) -> str | None:
    """A checkout's newest commit that its remote has too."""
    homes = repositories(checkout, ()).remotes if (checkout / ".git").exists() else ()
    commit = ask(checkout, "merge-base", "HEAD", "@{upstream}")
    return f"git+{homes[0]}@{commit}" if homes and commit else None


def _is_source(text: str) -> bool:
    is_package = text.startswith("git+") or text.partition("#")[0].endswith(_ARCHIVES)
    return is_package and bool(_URL.fullmatch(text))
