"""Text from configs, logs and pull requests, made safe for GitHub's Markdown."""

import html
import re

# An underscore inside a word is no emphasis, and names such as tput_per_gpu are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<!\w)_|_(?!\w)")


def escape(text: str) -> str:
    """Text that shows as it is, on one line, and notifies nobody."""
    text = html.escape(_MARKUP.sub(r"\\\g<0>", _line(text).strip()), quote=False)
    # GitHub finds mentions after it has undone escapes, so only a zero-width space stops one.
    return text.replace("@", "@&#8203;")


def code(text: str) -> str:
    """Text as inline code."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{_line(text)}{padding}{fence}"


def _line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)
