"""Builds the one HTML page: with links to its assets for a server, or holding them for a report."""

import base64
import hashlib
import json
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from jinja2 import Template

ASSETS = Path(__file__).parent / "assets"

_STYLES = ("theme", "layout", "controls", "content", "charts")


def plotly_file() -> Path:
    """plotly.js, from plotly's wheel. Importing that package would only cost time."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def served_page() -> str:
    modules = json.dumps({"imports": {"dashboard/": "./assets/"}})
    return _page(modules, [modules], "'self'")


def whole_page(answers: bytes) -> str:
    """A page that needs no other file. `answers` is JSON."""
    sources = {f"dashboard/{path.name}": _data_url(path) for path in sorted(ASSETS.glob("*.js"))}
    modules = json.dumps({"imports": sources})
    plotly = re.sub(
        r"<(?=/script|!--)", r"\\x3C", plotly_file().read_text("utf-8"), flags=re.IGNORECASE
    )
    # With no "<" left, no text in a result can end the element that holds it.
    data = answers.decode().replace("<", "\\u003c")
    return _page(modules, [modules, plotly], "data:", plotly=plotly, answers=data)


def _page(modules: str, inline: list[str], origin: str, **embedded: str) -> str:
    start = 'import "dashboard/main.js";'
    hashes = " ".join(f"'sha256-{_digest(script)}'" for script in (*inline, start))
    # The browser itself then refuses any other script, and any other host.
    policy = (
        f"default-src {origin}; script-src {origin} {hashes}; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    styles = "\n".join((ASSETS / f"{name}.css").read_text("utf-8") for name in _STYLES)
    template: Template = Template((ASSETS / "page.html").read_text("utf-8"))
    return template.render(policy=policy, styles=styles, modules=modules, start=start, **embedded)


def _data_url(module: Path) -> str:
    source = quote(module.read_bytes(), safe=" !$&'()*+,/:;=>@[]{|}")
    return f"data:text/javascript;charset=utf-8,{source}"


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
