"""The manual's pages, and the examples in them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# RUN and NEW_RUN stand for the id that a reader would copy from the last run's closing line, and
# BASE_RUN for the one before. What a page starts in the background ends with it.
_READER = r"""
set -euo pipefail
trap 'for job in $(jobs -pr); do kill "$job"; done; wait' EXIT
tokendyno() {
    local words=("${@/#BASE_RUN/${BASE_RUN:-}}")
    words=("${words[@]/#NEW_RUN/RUN}")
    command tokendyno "${words[@]/#RUN/${RUN:-}}" | tee "$LAST"
    [ "$1" != run ] || BASE_RUN=${RUN:-} RUN=$(sed -n 's/^Run \([0-9a-f]*\) .*/\1/p' "$LAST")
}
git() { command git -c user.name=T -c user.email=t@example.com -c commit.gpgsign=false "$@"; }
"""


def blocks(text, *languages):
    return [code for language, code in _FENCED.findall(text) if language in languages]


def prose(text):
    return _FENCED.sub("", text)


def example(page, heading, language):
    """The first block of a language under a heading."""
    return blocks((ROOT / page).read_text().split(f"\n## {heading}\n")[1], language)[0]


def shell_code(text):
    """The commands of a page, in order, without prompts or the lines that a diff drops."""
    code = "".join(blocks(text, "sh", "console", "diff"))
    return re.sub(r"^(?:[$+] |- .*\n)", "", code, flags=re.MULTILINE)


def as_a_reader(code, folder, instead=(), **env):
    """What commands print in bash, which stops at the first that fails."""
    for old, new in dict(instead).items():
        assert old in code
        code = code.replace(old, str(new))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "LAST": f"{folder}.out"} | env
    done = subprocess.run(
        ["bash", "-c", _READER + code], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
