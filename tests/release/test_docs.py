"""The manual names real flags, its YAML is of a known kind, and its links lead somewhere."""

import re

import jsonschema
import pytest
import yaml

from support.commands import every_command
from support.docs import PAGES, blocks, prose
from support.harness import ROOT
from tokendyno.catalog.settings import Settings
from tokendyno.cli.main import COMMANDS
from tokendyno.starter.write import schemas

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def flags_of(command):
    return {"--help", *(flag for param in command.params for flag in param.opts)}


@each_page
def test_commands_in_sentences_have_the_flags_that_they_are_given(page):
    for span in re.findall(r"`([^`]+)`", prose(page.read_text())):
        words = span.removeprefix("tokendyno ").split()
        if flags := set(re.findall(r"(?<![\w-])--[a-z-]+", span)):
            if words[0] in COMMANDS:
                named = (c for name, c in every_command().items() if name.split()[0] == words[0])
                assert any(flags <= flags_of(command) for command in named), span
        elif span.startswith("tokendyno "):
            assert words[0] in COMMANDS, span


@each_page
def test_yaml_examples_fit_a_schema(page):
    kinds = [jsonschema.Draft202012Validator(schema) for schema in schemas().values()]
    for code in blocks(page.read_text(), "yaml"):
        data = yaml.safe_load(code)
        is_one_field = list(data) == ["image"]
        assert is_one_field or any(kind.is_valid(data) for kind in kinds), code


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@each_page
def test_python_examples_use_only_the_public_api(page):
    for code in blocks(page.read_text(), "python"):
        assert not re.findall(r"tokendyno(?:\.| import )(?!api\b)\w+", code)


def test_the_readme_lists_every_page_and_the_reference_every_command_and_setting():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in PAGES[1:] if f"]({p.relative_to(ROOT)})" not in readme] == []
    reference = (ROOT / "docs/commands.md").read_text()
    settings = [name.replace("_", "-") for name in Settings.model_fields]
    assert [name for name in (*COMMANDS, *settings) if f"`{name}`" not in reference] == []
