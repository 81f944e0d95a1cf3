"""A fingerprint never misses an edit that changes what bash really runs, against stand-ins."""

import re
import subprocess
from collections import Counter

import pytest
from msgspec.structs import replace

from support.harness import edit, write
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.runners import Runners
from tokendyno.catalog.settings import Settings
from tokendyno.inferencex.scripts import Scripts
from tokendyno.model.case import Case
from tokendyno.model.passmark import PassMarks

SCRIPT = "benchmarks/single_node/m_fp8_b200.sh"
LIBRARY = "benchmarks/benchmark_lib.sh"
FILES = {
    LIBRARY: """\
export PORT="${PORT:-8888}"
: "${WARMUPS:=2}"
client() {
    local conc="" extra=() ratio=1
    while [[ $# -gt 0 ]]; do
        case $1 in
            --conc) conc="$2"; shift 2 ;;
            --chat) extra+=(--use-chat-template); shift ;;
            --ratio=*) ratio="${1#*=}"; shift ;;
            *) return 1 ;;
        esac
    done
    bench --conc "$conc" --warm $((conc * WARMUPS)) --ratio "$ratio" "${extra[@]}"
}
sizes() {
    local size list=""
    for ((size = 1; size <= $1; size *= 2)); do
        list+="${list:+,}$size"
    done
    echo "$list"
}
replay() {
    export REPLAY_LANES=4
    bench --replay 3600
}
""",
    SCRIPT: """\
source "$(dirname "$0")/../benchmark_lib.sh"
export ENGINE_V1=1
LAYOUT=(--tp "$TP")
MEMORY=0.95
if [[ $DP_ATTENTION == true && $EP_SIZE -gt 1 ]]; then
    LAYOUT=(--dp "$TP" --ep "$EP_SIZE")
    MEMORY=0.85
    export ALL2ALL=deep
elif [ "$CONC" -ge 64 ]; then
    LAYOUT+=(--batch 16384)
fi
if [[ $(probe firmware) -lt 177 ]]; then
    export NO_RECLAIM=1
fi
case "$MODEL_PREFIX" in
    kimi*) PARSER=kimi ;;
    m | n) PARSER=plain ;;
esac
[ -n "$PARSER" ] && FLAGS="--parser $PARSER"
(( CONC > 8 )) || FLAGS="$FLAGS --eager"
for name in A B; do
    export "TUNE_$name=${name,,}-$((ISL / 1024))"
done
COMMAND="serve ${MODEL##*/} --memory $MEMORY $FLAGS"
LEVEL=3 eval "$COMMAND" '"${LAYOUT[@]}"' --sizes "$(sizes "$CONC")" <<END
context: $((ISL + OSL + 20))
END
client --conc "$CONC" --chat --ratio=0.8
""",
}
EDITS = [
    (r"^.+", ":"),
    (r"\b\d+\b", "7"),
    (r"==|-g[te]|-lt|<=", "-ne"),
    (r"&&", "||"),
    (r"\bexport ", ""),
    (r"(?<=[-=])[a-z]{3,}", "other"),
    (r"\$\{?[A-Z]", r"\g<0>X"),
]
CASE = Case(
    image="engine:v1",
    model="org/Model",
    model_prefix="m",
    runner="b200",
    precision="fp8",
    framework="vllm",
    isl=8192,
    osl=1024,
    tp=8,
    conc=4,
)
DEP = replace(CASE, ep=8, dp_attn=True, conc=64)
# Functions, since a process for each call would make this slow.
STAND_INS = """
note() { echo "$*"; export -p; }
serve() { note serve "$@"; while read -r line; do echo "$line"; done; }
bench() { note bench "$@"; }
probe() { echo "$FIRMWARE"; }
ulimit -t 1
source "$0"
"""


def behaviour(root, case):
    scripts = Scripts(DiskTree(root), Settings(), Runners(), PassMarks())
    return scripts.behaviour_of(case)


def ran(root, env):
    """What bash starts, on two machines. None if the script is broken."""
    outputs = []
    for firmware in ("100", "200"):
        own = env | {"PATH": "/usr/bin:/bin", "FIRMWARE": firmware}
        command = ["bash", "-c", STAND_INS, SCRIPT]
        done = subprocess.run(command, cwd=root, env=own, input=b"", capture_output=True)
        outputs.append(done.stdout)
        if done.returncode or done.stderr:
            return None
    return outputs


def mutants():
    for path, text in FILES.items():
        lines = text.split("\n")
        for at, line in enumerate(lines):
            loops = re.search("while|shift|for \\(", line)  # Their edits may never end.
            for old, new in EDITS * (not loops):
                if (edited := re.sub(old, new, line, count=1)) != line:
                    yield path, edited, "\n".join([*lines[:at], edited, *lines[at + 1 :]])


@pytest.mark.parametrize("case", [CASE, DEP], ids=["tp", "dep"])
def test_no_edit_that_changes_what_bash_runs_is_missed(tmp_path, case):
    original = behaviour(write(tmp_path, FILES), case)
    before, outcomes = ran(tmp_path, original.script.env), Counter()
    assert before
    for path, line, text in mutants():
        if after := ran(write(tmp_path, FILES | {path: text}), original.script.env):
            is_seen = behaviour(tmp_path, case).digest != original.digest
            assert is_seen or after == before, line
            outcomes[is_seen] += 1
    assert min(outcomes[True], outcomes[False]) >= 10


@pytest.mark.parametrize(
    ("path", "old", "new", "renewed"),
    [
        (SCRIPT, "0.85", "0.8", [DEP]),
        (SCRIPT, "0.95", "0.9", [CASE]),
        (SCRIPT, "NO_RECLAIM=1", "NO_RECLAIM=0", [CASE, DEP]),
        (SCRIPT, "PARSER=kimi", "PARSER=k2", []),
        (SCRIPT, "MEMORY", "FRACTION", []),
        (LIBRARY, "REPLAY_LANES=4", "REPLAY_LANES=8", []),
        (LIBRARY, "WARMUPS:=2", "WARMUPS:=3", [CASE, DEP]),
    ],
)
def test_an_edit_renews_only_the_points_that_it_reaches(tmp_path, path, old, new, renewed):
    before = [behaviour(write(tmp_path, FILES), case).digest for case in (CASE, DEP)]
    edit(tmp_path / path, old, new)
    after = [behaviour(tmp_path, case).digest for case in (CASE, DEP)]
    assert [
        c for c, *both in zip((CASE, DEP), before, after, strict=True) if len({*both}) > 1
    ] == renewed
