"""Patches on the host reach the server, and never the install that others share."""

import os
import sys

import pytest

from support.harness import write
from support.launches import ADDRESS, MIRROR, ask, greeting_patch, launch, server, stand_in, started
from tokendyno.model.failures import LaunchError

PYTHON = (sys.executable, "-S", "-B")
STUB = f"""#!{sys.executable}
import sys, engine.mirror
engine.mirror.serve(sys.argv[1], int(sys.argv[2]))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A package that lies outside the workspace, as pip would leave it."""
    site = tmp_path / "lib/site-packages"
    write(site, {"engine/__init__.py": "", "engine/mirror.py": MIRROR.read_bytes()})
    stand_in(tmp_path / "bin", "engine", STUB)
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return site


def greeting(root, *argv, patches):
    root.mkdir(exist_ok=True)
    with started(root, launch(server(*argv, *ADDRESS, patches=patches))) as running:
        return ask(running.url)["greeting"]


@pytest.mark.parametrize("argv", [("engine",), (*PYTHON, "-m", "engine.mirror")])
@pytest.mark.parametrize(("folder", "file"), [("", "engine/mirror.py"), ("engine", "mirror.py")])
def test_an_installed_package_is_patched_for_one_launch(tmp_path, install, argv, folder, file):
    patch = greeting_patch(install / folder, file)
    assert greeting(tmp_path / "workspace", *argv, patches=(patch,)) == "patched"
    assert (install / "engine/mirror.py").read_bytes() == MIRROR.read_bytes()


@pytest.mark.parametrize("folder", [".", "app"])
@pytest.mark.parametrize("absolute", [True, False])
def test_a_script_in_the_workspace_is_patched_in_a_copy(tmp_path, folder, absolute):
    tmp_path = write(tmp_path / "two words", {"app/mirror.py": MIRROR.read_bytes()})
    patch = greeting_patch(folder, "app/mirror.py" if folder == "." else "mirror.py")
    script = tmp_path / "app/mirror.py" if absolute else "app/mirror.py"
    assert greeting(tmp_path, *PYTHON, script, patches=(patch,)) == "patched"
    assert (tmp_path / "app/mirror.py").read_bytes() == MIRROR.read_bytes()


def test_a_package_beside_the_script_is_not_imported_unpatched(tmp_path, install):
    write(install, {"serve.py": STUB})
    patches = (greeting_patch(install / "engine"),)
    assert greeting(tmp_path / "ws", *PYTHON, install / "serve.py", patches=patches) == "patched"


@pytest.mark.parametrize(
    ("folder", "old", "said"),
    [("engine", "other", "does not apply(.|\n)*FAILED"), ("gone", "unpatched", "does not exist")],
)
def test_a_patch_that_cannot_be_applied_fails_the_launch(tmp_path, install, folder, old, said):
    with pytest.raises(LaunchError, match=said) as caught:
        greeting(tmp_path / "ws", "engine", patches=(greeting_patch(install / folder, old=old),))
    assert caught.value.cause == "patch"
    assert not list(tmp_path.rglob("*.scratch"))


def test_a_patch_that_the_server_would_never_see_is_refused(tmp_path):
    write(tmp_path, {"app/mirror.py": MIRROR.read_bytes()})
    stand_in(tmp_path, "wrapper", f'#!/bin/sh\nexec {sys.executable} {tmp_path}/app/mirror.py "$@"')
    with pytest.raises(LaunchError, match="would do nothing"):
        greeting(tmp_path, "./wrapper", patches=(greeting_patch("app"),))
    assert not list(tmp_path.rglob("*.scratch"))


def test_set_up_comes_before_the_patches_as_in_a_container(tmp_path):
    write(tmp_path, {"app/mirror.py": "an older version"})
    install = ("cp", str(MIRROR), "app/mirror.py")
    patches = (greeting_patch("app"),)
    wanted = server(*PYTHON, "app/mirror.py", *ADDRESS, setup=(install,), patches=patches)
    with started(tmp_path, launch(wanted)) as running:
        assert ask(running.url)["greeting"] == "patched"
    assert (tmp_path / "app/mirror.py").read_text() == "an older version"
