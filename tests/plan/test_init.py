import json

import jsonschema
import pytest
import yaml

from support.harness import ROOT, edit, tokendyno, tokendyno_json


def schema_of(path):
    named = path.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    return json.loads((path.parent / named).read_text())


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    root = tmp_path_factory.mktemp("init") / "new"
    tokendyno("-C", root, "init")
    return root


def test_the_starter_is_the_projects_own_cpu_config(starter):
    before = sorted(starter.rglob("*"))
    rows = tokendyno_json("plan", "-C", starter)
    own = tokendyno_json("plan", "smollm2-*", cwd=ROOT)
    assert [row["conc"] for row in rows] == [1, 2, 4, 8]
    assert [row["fingerprint"] for row in rows] == [row["fingerprint"] for row in own]
    assert len({row["launch"]["id"] for row in rows}) == 1
    assert sorted(starter.rglob("*")) == before


def test_each_file_names_a_schema_that_takes_it_and_refuses_a_typo(starter):
    files = list(starter.rglob("*.yaml"))
    assert len(files) == 4
    for path in files:
        jsonschema.validate(yaml.safe_load(path.read_text()), schema_of(path))
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"name": {"typo": 1}}, schema_of(path))


def test_the_recipe_schema_takes_the_bases_and_the_projects_recipes(starter):
    schema = schema_of(starter / "recipes/smollm2.yaml")
    for path in [*ROOT.glob("recipes/*.yaml"), *ROOT.glob("src/tokendyno/engines/*.yaml")]:
        recipes = yaml.safe_load(path.read_text())
        recipes.pop("about", None)
        jsonschema.validate(recipes, schema)


def test_init_never_replaces_a_users_file(tmp_path):
    tokendyno("init", cwd=tmp_path)
    edit(tmp_path / "recipes/smollm2.yaml", "parallel: 8", "parallel: 4")
    edit(tmp_path / ".gitignore", "/report.html", "/mine")
    assert "already" in tokendyno("init", cwd=tmp_path).stdout
    assert "parallel: 4" in (tmp_path / "recipes/smollm2.yaml").read_text()
    assert (tmp_path / ".gitignore").read_text() == "/mine\n"
