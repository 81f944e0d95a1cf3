import shutil

import pytest

from support.harness import ROOT, edit, tokendyno
from support.workspace import Workspace


@pytest.fixture
def first_store(tmp_path):
    """A copy of the workspace and results that the first release wrote."""
    return shutil.copytree(ROOT / "tests/fixtures/store-0.1", tmp_path / "first")


@pytest.fixture
def starter(tmp_path):
    """What `init` writes, with the fake server in place of llama.cpp, and two of its points."""
    made = Workspace(tmp_path / "starter")
    made.add("smollm2-q8_0-cpu-llama.cpp")
    (made.root / "configs/test-master.yaml").unlink()
    tokendyno("init", cwd=made.root)
    (made.root / "recipes/test.yaml").replace(made.root / "recipes/smollm2.yaml")
    catalog = made.root / "configs/cpu-master.yaml"
    edit(catalog, "HuggingFaceTB/SmolLM2-135M-Instruct", str(made.model))
    edit(catalog, "osl: 24", "osl: 4")
    edit(catalog, "conc-end: 8", "conc-end: 2")
    yield made
    made.close()
