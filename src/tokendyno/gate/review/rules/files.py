"""A file that a change adds must be used by something live."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from tokendyno.base.tree import followed
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.script import ShellFile
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.inferencex.srt import settings_files
from tokendyno.plan.traits import PATCH_FILES
from tokendyno.shell.running import called_functions

_INPUT = re.compile(r"^(benchmarks|recipes|traces)/|(^|/)patches/")
_CALLER_FOLDERS = ("runners", ".github/workflows")
_NOT_INPUT = re.compile(
    r"^(docs|experimental|\.github)/|(^|/)(deprecated|tests?)/|(^|/)(\.|test_|LICENSE|NOTICE|README)"
    r"[^/]*$|\.(md|rst|png|svg)$"
)


def unused_files(review: UnderReview) -> Iterator[Fault]:
    head = review.change.head
    added = sorted(path for path in review.change.files.added if _is_input(path))
    # With a mistake in the way, what a config would use is unknown.
    if not added or head.problems_since(review.change.base):
        return
    used, words = _used(head), _words_of_callers(head)
    for path in added:
        if head.tree.size(path) is None or any(_names(word, path) for word in words):
            continue
        if not _inside(path, used) or (not _is_program(path) and _only_idly_named(path, head)):
            yield _fault(path)


def _fault(path: str) -> Fault:
    if path.startswith("recipes/") and path.endswith((".yaml", ".yml")):
        message = f'no config uses {path}. Name its configs under "configs:", or remove it.'
        return Fault(path, 1, message, doubtful=True)
    if path.startswith("benchmarks/") and _is_program(path):
        message = f"no config uses {path}. Check its name against the config's, or remove it."
        return Fault(path, 1, message, doubtful=True)
    message = (
        f"{path} is added, but no recipe or script of a config uses it; a mention in a comment "
        "does not count. Remove it, or use it."
    )
    return Fault(path, 1, message)


def _is_input(path: str) -> bool:
    is_candidate = _INPUT.search(path) or path.endswith(PATCH_FILES)
    return bool(is_candidate) and not _NOT_INPUT.search(path)


def _is_program(path: str) -> bool:
    """Whether a file can be run by hand, as a script for a config to come or a tool can."""
    return bool(re.fullmatch(r".*\.sh|benchmarks/[^/]*\.py", path))


def _used(head: Revision) -> set[str]:
    """The files and folders that points draw on."""
    used = set(head.library)
    for planned in head.plan.points:
        point = planned.point
        used.update(point.sources, planned.recipe_files, settings_files(point.case))
        used.add(point.case.model)
        if planned.recipe and head.scripts.launchers_of(point.case.runner):
            used.update(head.scripts.behaviour_of(point.case).sources)
        if workload := point.workload:
            used.update(filter(None, [workload.data, workload.tokenizer]))
        if planned.eval and planned.eval.eval and planned.eval.eval.data:
            used.add(planned.eval.eval.data)
        for server in point.launch.servers if point.launch else ():
            used.update(server.sources, (patch.file for patch in server.patches))
            texts = [*server.argv, *server.env.values(), *(w for s in server.setup for w in s)]
            used.update(re.findall(r"[\w./+-]+", " ".join([*texts, *server.files.values()])))
    named = {posixpath.normpath(word.removeprefix("/workspace/")) for word in used}
    programs = [path for path in named if path.endswith(".sh") and head.tree.size(path)]
    named.update(*(head.scripts.behaviours.reach_of(path) for path in programs))
    return {each for path in named for each in followed(head.tree, path)}


def _inside(path: str, used: set[str]) -> bool:
    parts = path.split("/")
    # A top folder is named for many reasons, so it is no use of all that it holds.
    return any(
        "/".join(parts[:depth]) in used for depth in range(min(2, len(parts)), len(parts) + 1)
    )


def _words_of_callers(head: Revision) -> set[str]:
    """The paths in live code that no point's sources hold, such as a runner's launcher."""
    paths = [path for folder in _CALLER_FOLDERS for path in head.tree.paths(folder)]
    paths += [p for p in head.tree.paths() if "Dockerfile" in p or p == "Makefile"]
    words: set[str] = set()
    for path in paths:
        text = head.text(path)
        words.update(re.findall(r"[\w.*/+-]+\.\w+", re.sub(r"(?m)(^|\s)#.*", "", text)))
    return words


def _names(word: str, path: str) -> bool:
    """Whether a word ends in a file's name with at least its folder, or is the name of a patch."""
    tail = "/".join(path.split("/")[-2:])
    if path.endswith(PATCH_FILES) and "*" not in word:
        return posixpath.basename(word) == posixpath.basename(path)
    return "*" not in posixpath.dirname(word) and fnmatchcase(tail, "/".join(word.split("/")[-2:]))


def _only_idly_named(path: str, head: Revision) -> bool:
    """Whether scripts name a file only in messages, unread variables or uncalled functions."""
    name = posixpath.basename(path)
    users = {tuple(p.point.sources) for p in head.plan.points if path in p.point.sources}
    groups = [[script for p in paths if (script := head.shell(p))] for paths in users]
    is_named = any(name in script.shell.code for scripts in groups for script in scripts)
    return is_named and not any(name in _live_text(scripts) for scripts in groups)


def _live_text(scripts: Sequence[ShellFile]) -> str:
    """The words of the commands that can run, and the values of the variables that they read."""
    called = called_functions([script.shell for script in scripts])
    text = "\n".join(
        word
        for script in scripts
        for c in script.shell.commands
        if c.function in called and (c.targets or c.words[:1] != ("echo",))
        for word in (*c.words, *c.inputs, c.heredoc or "")
    )
    text += "\n".join(word for script in scripts for word in script.shell.unparsed)
    waiting = [a for script in scripts for a in script.shell.assignments if a.function in called]
    while True:
        read = set(re.findall(r"\$\{?[#!]?(\w+)", text))
        if not (live := [a for a in waiting if a.exported or a.name in read]):
            return text
        text += "".join(f"\n{word}" for each in live for word in each.words)
        waiting = [a for a in waiting if not (a.exported or a.name in read)]
