"""Finds a workspace's master files and runners, in either layout, and reads them."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.tree import Tree
from tokendyno.base.yaml.document import Document, read_yaml
from tokendyno.catalog.master import Config
from tokendyno.catalog.rules import broken_rules
from tokendyno.catalog.runners import Runners, runners_in

FOLDERS = ("configs", ".github/configs")
MOST_POINTS = 100_000

_MASTER = re.compile(r"[^.].*-master\.ya?ml", re.IGNORECASE)
_RUNNERS = re.compile(r"runners\.ya?ml", re.IGNORECASE)


@dataclass(frozen=True)
class Catalog:
    configs: dict[str, Config]  # The good ones, in the order of their files.
    runners: Runners
    documents: dict[str, Document]  # The file of each key, good or broken.
    broken: dict[str, tuple[Problem, ...]]
    file_problems: tuple[Problem, ...]

    @property
    def problems(self) -> list[Problem]:
        found = [*self.file_problems, *(p for each in self.broken.values() for p in each)]
        return sorted(found, key=lambda problem: (problem.file or "", problem.line or 0))

    def place(self, key: str, *fields: str | int) -> tuple[str, int]:
        """The file and line of a config's key, or of a field below it."""
        document = self.documents[key]
        return document.file, document.line(key, *fields)

    @property
    def labels(self) -> set[str]:
        """Every name that a fleet can be for: its configs' runners, and its runners file's."""
        nodes = (node for nodes in self.runners.labels.values() for node in nodes)
        used = (config.runner for config in self.configs.values())
        return {*used, *self.runners.labels, *self.runners.hardware, *nodes}

    def gpus_per_node(self, label: str) -> int | None:
        return self.runners.gpus_per_node(label)


def master_files(tree: Tree) -> list[str]:
    """The catalog's files. One that both layouts hold alike, as through a link, counts once."""
    paths = _named(tree, _MASTER)
    return [
        path
        for path in paths
        if (current := path.removeprefix(".github/")) == path
        or current not in paths
        or tree.read(current) != tree.read(path)
    ]


def read_catalog(
    tree: Tree, files: Sequence[str] | None = None, runners_file: str | None = None
) -> Catalog:
    """The catalog, or an InputError with every mistake."""
    files = files or master_files(tree)
    if not files:
        raise InputError(
            f"There is no configs/*-master.yaml in {tree.root}. "
            'Name the workspace with -C DIR, or make one with "tokendyno init".'
        )
    catalog = survey_catalog(tree, files, runners_file)
    if catalog.problems:
        raise InputError(*catalog.problems)
    if not catalog.configs:
        raise InputError(*(Problem("the file holds no config. Add one.", file) for file in files))
    return catalog


def survey_catalog(
    tree: Tree, files: Sequence[str] | None = None, runners_file: str | None = None
) -> Catalog:
    """What can be read of a catalog: its good configs, and the mistakes of the rest."""
    problems: list[Problem] = []
    try:
        runners = _read_runners(tree, runners_file)
    except InputError as error:
        runners = Runners()
        problems += error.problems
    masters = []
    for path in dict.fromkeys(files or master_files(tree)):
        try:
            masters.append(_read_master(tree, path))
        except InputError as error:
            problems += error.problems
    return _catalog_of(masters, runners, problems)


def _catalog_of(masters: list[Document], runners: Runners, problems: list[Problem]) -> Catalog:
    configs: dict[str, Config] = {}
    documents: dict[str, Document] = {}
    broken: dict[str, tuple[Problem, ...]] = {}
    points = 0
    for document, key in ((each, key) for each in masters for key in each.data or ()):
        if key.startswith("."):  # It only holds anchors.
            problems += document.problems(key)
            continue
        try:
            configs[key] = _config(document, key, documents.setdefault(key, document))
        except InputError as error:
            broken[key] = broken.get(key, ()) + error.problems
            configs.pop(key, None)
            continue
        points += sum(len(arm.concurrencies()) for _, _, arm in configs[key].arms())
        if points > MOST_POINTS:
            message = f"{key}: the catalog passes {MOST_POINTS:,} points here, the limit. Split it."
            problems.append(document.problem([key], message))
            configs = {}
            break
    return Catalog(configs, runners, documents, broken, tuple(problems))


def _named(tree: Tree, name: re.Pattern[str]) -> list[str]:
    return [
        path
        for folder in FOLDERS
        for path in tree.paths(folder)
        if posixpath.dirname(path) == folder and name.fullmatch(posixpath.basename(path))
    ]


def _read_master(tree: Tree, path: str) -> Document:
    document = read_yaml(tree, path)
    if not isinstance(document.data, dict | None):
        message = 'a master file maps keys to configs. Start each with a line such as "my-config:".'
        raise InputError(document.problem((), message))
    return document


def _read_runners(tree: Tree, path: str | None) -> Runners:
    path = path or next(iter(_named(tree, _RUNNERS)), None)
    return runners_in(read_yaml(tree, path)) if path else Runners()


def _config(document: Document, key: str, first: Document) -> Config:
    mistakes = list(broken_rules(document.data[key]))
    if "*" in key:
        mistakes.append(((), 'a key can\'t hold "*", which is the wildcard. Rename it.'))
    if first is not document:
        mistakes.append(((), f"the key is also at {first.file}:{first.line(key)}. Keep one."))
    problems = [document.problem((key, *at), f"{key}: {message}") for at, message in mistakes]
    try:
        config = document.validate(Config, key, label=key)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*problems)
    return config
