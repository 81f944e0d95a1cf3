"""Writes the starter's files and the JSON Schemas that let editors check them."""

import json
import posixpath
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tokendyno.base.files import write_whole
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.changelog import changelog_schema
from tokendyno.catalog.jsonschemas import master_schema, runners_schema
from tokendyno.catalog.load import master_files
from tokendyno.catalog.settings import Settings
from tokendyno.plan.blocks import RecipeBlock

DEMO_CONFIG = "smollm2-q8_0-cpu-llama.cpp"

# Each file, and the schema that checks it.
_EXAMPLE = {"configs/cpu-master.yaml": "master", "recipes/smollm2.yaml": "recipes"}
_ALWAYS = {"tokendyno.yaml": "settings", "perf-changelog.yaml": "changelog"}


def schemas() -> dict[str, dict[str, Any]]:
    return {
        "master": master_schema(),
        "runners": runners_schema(),
        "recipes": TypeAdapter(dict[str, RecipeBlock]).json_schema(),
        "settings": TypeAdapter(Settings | None).json_schema(),
        "changelog": changelog_schema(),
    }


def write_starter(root: Path) -> list[str]:
    """Write what is missing, and return the paths. A workspace with a catalog gets no example."""
    files = _ALWAYS if master_files(DiskTree(root)) else _EXAMPLE | _ALWAYS
    wanted = {
        path: _starter(path, kind) for path, kind in files.items() if not (root / path).exists()
    }
    if not (root / ".gitignore").exists():
        wanted[".gitignore"] = "/report.html\n"  # Untracked, it would mark every run as edited.
    for kind, schema in schemas().items():
        text = json.dumps(schema, indent=2) + "\n"
        path = _schema_path(kind)
        if not (root / path).exists() or (root / path).read_bytes() != text.encode():
            wanted[path] = text
    for path, text in wanted.items():
        write_whole(root / path, text.encode())
    return list(wanted)


def _schema_path(kind: str) -> str:
    return f"schemas/tokendyno-{kind}.schema.json"


def _starter(path: str, kind: str) -> str:
    schema = posixpath.relpath(_schema_path(kind), posixpath.dirname(path) or ".")
    return f"# yaml-language-server: $schema={schema}\n{(Path(__file__).parent / path).read_text()}"
