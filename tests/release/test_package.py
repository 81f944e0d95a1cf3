"""What the package declares is what it imports, and the lock works on any machine."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.harness import ROOT
from tokendyno import __version__

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOCK = [Requirement(line) for line in (ROOT / "requirements.lock").read_text().splitlines()]


def names(lines):
    return {canonicalize_name(Requirement(line).name) for line in lines}


def imported():
    """The packages of the modules that the source imports, at any depth of a file."""
    modules = set()
    for path in ROOT.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    tops = {name.partition(".")[0] for name in modules} - {*sys.stdlib_module_names, "tokendyno"}
    owners = packages_distributions()
    return {canonicalize_name(owners.get(top, [top])[0]) for top in tops}


def test_every_import_is_declared_and_every_dependency_imported():
    base = names(PROJECT["dependencies"])
    extras = [lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"]
    assert imported() - base.union(*map(names, extras)) == set()
    assert base - imported() == {"plotly"}  # Only its copy of plotly.js is read.


def test_the_lock_pins_each_dependency_by_name_and_holds_no_address():
    assert [r for r in LOCK if r.url or not re.fullmatch(r"==[\w.]+", str(r.specifier))] == []
    wanted = names(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"])
    assert wanted - names(map(str, LOCK)) == {"tokendyno"}


def test_each_dependency_has_a_floor_that_the_lock_meets():
    for wanted in map(Requirement, PROJECT["dependencies"]):
        pins = [str(r.specifier)[2:] for r in LOCK if r.name == wanted.name]
        assert wanted.specifier
        assert list(wanted.specifier.filter(pins)) == pins


def test_the_version_is_the_packages():
    assert __version__ == PROJECT["version"]
