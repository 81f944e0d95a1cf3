"""The manual's pages, and the examples in them."""

import re

from support.harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(text, *languages):
    return [code for language, code in _FENCED.findall(text) if language in languages]


def prose(text):
    return _FENCED.sub("", text)


def example(page, heading, language):
    """The first block of a language under a heading."""
    return blocks((ROOT / page).read_text().split(f"\n## {heading}\n")[1], language)[0]
