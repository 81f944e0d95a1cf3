import shutil
from functools import cache

import pytest

from support.repository import Repository

TREES = {
    "recipes": (False, False),
    "recipes-earlier": (False, True),
    "scripts": (True, False),
    "scripts-earlier": (True, True),
}


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return cache(lambda name: Repository(tmp_path_factory.mktemp(name), *TREES[name]).create())


@pytest.fixture
def copy_of(original, tmp_path, monkeypatch):
    monkeypatch.delenv("TOKENDYNO_VLLM_RECIPES", raising=False)

    def copy(name):
        hooks = shutil.ignore_patterns("hooks")
        root = shutil.copytree(original(name).root, tmp_path / name, ignore=hooks)
        return Repository(root, *TREES[name])

    return copy


@pytest.fixture
def repo(copy_of):
    return copy_of("recipes")


@pytest.fixture
def scripted(copy_of):
    return copy_of("scripts")


@pytest.fixture(params=["recipes", "scripts"])
def both(request, copy_of):
    return copy_of(request.param)


@pytest.fixture(params=TREES)
def every(request, copy_of):
    return copy_of(request.param)
