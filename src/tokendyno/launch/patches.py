"""Gives a recipe's patches a place where no other launch sees them.

A container has a private file system. Elsewhere, the patch goes on a copy of its folder,
and the command is pointed at the copy.
"""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from tokendyno.artifacts.prepared import search_path
from tokendyno.launch.command import ProcessSpec
from tokendyno.launch.scratch import copy_tree
from tokendyno.model.failures import LaunchError
from tokendyno.model.images import ENVIRONMENTS
from tokendyno.model.point import Patch


def on_copies(command: ProcessSpec) -> ProcessSpec:
    """The same command and patches, on copies of the folders that are to be patched."""
    if not command.patches:
        return command
    targets = [(patch, _folder_of(patch, command)) for patch in command.patches]
    wanted = {_enough_to_copy(folder, command) for _, folder in targets}
    outermost = sorted(f for f in wanted if not wanted.intersection(f.parents))
    copies = {f: command.scratch / f"patched-{n}" / f.name for n, f in enumerate(outermost)}
    for folder, copy in copies.items():
        copy_tree(folder, copy, leaving=command.scratch.parent)
    moved = _redirected(command, copies)
    imports, patches = [], []
    for patch, folder in targets:
        inside = _in_copy(folder, copies)
        assert inside
        patches.append(structs.replace(patch, dir=str(inside)))
        changed = [inside / name for name in _files_of(patch)]
        roots = [str(_import_root(file)) for file in changed if _is_imported(file)]
        imports += roots
        if not roots and not _uses(moved, command.scratch):
            summary = (
                f"Nothing in the command lies in {patch.dir}, so {patch.file} would do nothing."
            )
            raise LaunchError(f'{summary} Let "dir" name a folder that holds the program.', "patch")
    inherited = moved.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    paths = os.pathsep.join(filter(None, dict.fromkeys([*imports, inherited])))
    env = moved.env | ({"PYTHONPATH": paths} if imports else {})
    return replace(moved, env=env, patches=tuple(patches))


def _folder_of(patch: Patch, command: ProcessSpec) -> Path:
    bases = [Path(str(command.image.source))] if command.image.runtime in ENVIRONMENTS else []
    for base in (*bases, command.cwd):
        if (folder := base / os.path.expanduser(patch.dir)).is_dir():
            return folder.resolve()
    summary = f'The folder {patch.dir}, which {patch.file} is for, does not exist. Check its "dir".'
    raise LaunchError(summary, "patch")


def _is_imported(file: Path) -> bool:
    """Whether Python would find a file by its name. A loose script is run by its path."""
    installed = any(parent.name.endswith("-packages") for parent in file.parents)
    return file.suffix == ".py" and (installed or (file.parent / "__init__.py").exists())


def _import_root(path: Path) -> Path:
    return next(parent for parent in path.parents if not (parent / "__init__.py").exists())


def _enough_to_copy(folder: Path, command: ProcessSpec) -> Path:
    """Python imports a package whole, and looks beside a script before it looks anywhere else."""
    if not (folder / "__init__.py").exists():
        return folder
    root = _import_root(folder)
    files = (command.cwd / word for word in command.argv if word.endswith(".py"))
    if root == command.cwd.resolve() or any(file.resolve().parent == root for file in files):
        return root
    return root / folder.relative_to(root).parts[0]


def _in_copy(path: Path, copies: dict[Path, Path]) -> Path | None:
    path = path.resolve()
    inside = (copy / path.relative_to(f) for f, copy in copies.items() if path.is_relative_to(f))
    return next(inside, None)


def _redirected(command: ProcessSpec, copies: dict[Path, Path]) -> ProcessSpec:
    cwd = _in_copy(command.cwd, copies)

    def path(word: str) -> str:
        named = command.cwd / word
        relative = not os.path.isabs(word)
        # A bare word is more likely a module or a subcommand than a folder of that name.
        if relative and (cwd or ("/" not in word and not os.path.isfile(named))):
            return word
        return str(_in_copy(named, copies) or word) if os.path.exists(named) else word

    def text(value: str) -> str:
        if value and os.path.exists(command.cwd / value):  # A whole path may hold spaces.
            return path(value)
        return re.sub(r"[^\s=:,;'\"]+", lambda match: path(match[0]), value)

    def argv(words: tuple[str, ...]) -> tuple[str, ...]:
        found = shutil.which(words[0], path=command.env.get("PATH", search_path(command.image)))
        program = found and _in_copy(Path(found), copies)
        return (str(program or text(words[0])), *map(text, words[1:]))

    return replace(
        command,
        argv=argv(command.argv),
        setup=tuple(map(argv, command.setup)),
        env={name: text(value) for name, value in command.env.items()},
        cwd=cwd or command.cwd,
    )


def _uses(command: ProcessSpec, scratch: Path) -> bool:
    steps = (word for step in command.setup for word in step)
    words = (*command.argv, *command.env.values(), *steps, str(command.cwd))
    return any(f"{scratch}/patched-" in word for word in words)


def _files_of(patch: Patch) -> list[str]:
    return re.findall(r"^(?:\+\+\+|---) [^/\s]+/([^\t\n]+)", patch.content, re.MULTILINE)
