"""Writes the workflows into the repository that holds a workspace."""

import os
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tokendyno.base.files import write_whole
from tokendyno.base.git import folder_in_repository, top_of
from tokendyno.github.job import FORK_ARCHIVE
from tokendyno.github.parts import PARTS

_NAMES = ("gate", "sweep", "fork", "merge", "refresh", "report", "ask", "images")


class Written(NamedTuple):
    """Paths from the workspace's root."""

    new: list[str]
    differing: list[str]  # They were there, with other text, and are kept.


def write_workflows(root: Path, source: str | None) -> Written:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        variable_start_string="<<",  # Double braces are GitHub's.
        variable_end_string=">>",
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    templates.globals.update(
        source=source, folder=folder_in_repository(root), archive=FORK_ARCHIVE, parts_folder=PARTS
    )
    written, folder = Written([], []), top_of(root) / ".github" / "workflows"
    for name in _NAMES:
        path = folder / f"tokendyno-{name}.yml"
        text = templates.get_template(f"{name}.yml.j2").render().encode()
        if not os.path.lexists(path):
            write_whole(path, text)
            written.new.append(os.path.relpath(path, root))
        elif not path.is_file() or path.read_bytes() != text:
            written.differing.append(os.path.relpath(path, root))
    return written
