"""The checklist with which a code owner signs off: the blank form, and what a filled one lacks."""

import re

from tokendyno.base.files import decode
from tokendyno.base.tree import Tree

CHECKLIST = "docs/PR_REVIEW_CHECKLIST.md"

_BUILT_IN = """\
A code owner ticks each item, or adds N/A after it, and signs.

- [ ] The sweep of this change passed, and I have looked at its curves.
- [ ] Its evals passed.
- [ ] The changelog entry is true and whole.
- [ ] Speculative decoding is measured with the chat template.
- [ ] The image runs as it ships, or a waiver covers each patch.
- [ ] The launch follows the engine's official recipe, or the description says why not.

Signed: @USERNAME"""

_ITEM = re.compile(r"(?m)^[ \t]*[-*+][ \t]+\[([ xX])\][ \t]+(.*\S)")
_SIGNED = re.compile(r"(?im)^\W*signed(?:[- ]off[- ]by| by)?[*_]*:[*_`\s]*@?([\w.+@/-]*\w)")


def blank_checklist(tree: Tree) -> str:
    """The workspace's own form, which may stand in a fenced block, or else the built-in one."""
    text = decode(tree.read(CHECKLIST) or b"", CHECKLIST)
    blocks = [*re.findall(r"(?ms)^```[^\n]*\n(.*?)^```", text), text]
    return next((block.strip() for block in blocks if _ITEM.search(block)), _BUILT_IN)


def open_items(text: str, blank: str) -> list[str]:
    """The form's items that a text leaves out or leaves unticked."""
    answered = [
        _words(item)
        for tick, item in _ITEM.findall(visible(text))
        if tick != " " or re.search(r"(?i)\bN/A\W*$", item)
    ]
    wanted = [item for _, item in _ITEM.findall(blank)]
    return [item for item in wanted if not any(a.startswith(_words(item)) for a in answered)]


def signers(text: str) -> list[str]:
    return _SIGNED.findall(visible(text))


def visible(markdown: str) -> str:
    """Markdown less its hidden comments, with every line where it was."""
    return re.sub(r"(?s)<!--.*?(?:-->|\Z)", lambda found: "\n" * found[0].count("\n"), markdown)


def _words(item: str) -> str:
    return " ".join(re.findall(r"\w+", item.lower()))
