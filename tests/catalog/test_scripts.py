"""Benchmark scripts: which one a case has, and which edits change what it draws on."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from support.catalogs import arm, config, fixed, roles, write_catalog
from support.harness import commit, edit, tokendyno, tokendyno_json, write
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.runners import Runners
from tokendyno.catalog.settings import Settings
from tokendyno.inferencex.scripts import Scripts
from tokendyno.model.case import AGENTIC, Case, Declared
from tokendyno.model.passmark import PassMarks
from tokendyno.model.topology import Pool
from tokendyno.plan.overrides import Overrides
from tokendyno.shell.dependencies import Sources
from tokendyno.shell.syntax import read_shell

SINGLE = "benchmarks/single_node"
FOLDER = f"{SINGLE}/fixed_seq_len"
SCRIPT = f"{FOLDER}/m_fp8_b200.sh"
LIBRARY = "benchmarks/benchmark_lib.sh"
SRT = "benchmarks/multi_node/srt-slurm-recipes"
CASE = Case(
    image="engine:v1",
    model="org/Model",
    model_prefix="m",
    runner="cluster:b200-east",
    precision="fp8",
    framework="vllm",
    isl=8192,
    osl=1024,
    tp=8,
    conc=4,
)
TEXT = """\
#!/usr/bin/env bash
source "$(dirname "$0")/../../benchmark_lib.sh"
cat > options.yaml <<EOF
# in a document
depth:  ${#MODEL}
EOF
ARGS=(--tag 'a #b' --colour "x #1" --id=a#1)
serve "$MODEL" \\
  --port "$PORT" \\
  "${ARGS[@]}" > /workspace/server.log &
"""


def scripts_of(tree):
    return Scripts(tree, Settings(), Runners(), PassMarks())


def found(root, files, case=CASE):
    """The point of a case, with the path of its script."""
    scripts = scripts_of(DiskTree(write(root, files)))
    planned = scripts.planned(Declared(config="c", file="f", line=1, case=case), Overrides(), None)
    return SimpleNamespace(
        path=scripts.path_of(case),
        sources=planned.point.sources,
        fingerprint=planned.fingerprint,
        launch=planned.point.launch,
        skip=planned.skip,
    )


def reach(tree, tp=8):
    """What a script counts with where it can't be walked: all that any branch may name."""
    env = {"TP": str(tp)}
    return Sources(tree, frozenset(env)).reach(SCRIPT, env).hashes


def may_name(root, files):
    return reach(DiskTree(write(root, files)))


def split(*settings, **fields):
    pool = Pool(num_worker=1, tp=8, additional_settings=settings)
    return replace(CASE, multinode=True, tp=0, prefill=pool, decode=pool, **fields)


@pytest.mark.parametrize(
    ("fields", "names", "chosen"),
    [
        ({}, ["fixed_seq_len/m_fp8_b200.sh", "fixed_seq_len/m_fp8_b200_vllm.sh"], 1),
        ({}, ["m_fp8_b200_trt.sh", "m_fp8_b200_mtp.sh", "m_fp8_b200.sh"], 2),
        ({}, ["fixed_seq_len/deprecated/m_fp8_b200.sh", "agentic/m_fp8_b200.sh"], None),
        ({"spec_decoding": "mtp"}, ["m_fp8_b200_vllm.sh", "m_fp8_b200_mtp.sh"], 1),
        ({"spec_decoding": "mtp"}, ["m_fp8_b200.sh"], None),
        ({"spec_decoding": "draft_model"}, ["m_fp8_b200_mtp.sh", "m_fp8_b200.sh"], 1),
        ({"scenario": AGENTIC}, ["m_fp8_b200.sh", "agentic/m_fp8_b200.sh"], 1),
        ({"scenario": AGENTIC}, ["m_fp8_b200.sh", "agentic/other.sh"], None),
    ],
)
def test_a_single_node_case_finds_its_script_by_name(tmp_path, fields, names, chosen):
    scripted = found(tmp_path, {f"{SINGLE}/{n}": "" for n in names}, replace(CASE, **fields))
    assert scripted.path == (None if chosen is None else f"{SINGLE}/{names[chosen]}")
    assert (scripted.launch is None, bool(scripted.skip)) == (chosen is None, chosen is None)


@pytest.mark.parametrize(
    ("setting", "path"),
    [
        ("CONFIG_FILE=recipes/a/x.yaml:override[0]", f"{SRT}/a/x.yaml"),
        ("CONFIG_FILE=benchmarks/own.yaml", "benchmarks/own.yaml"),
        ("CONFIG_FILE=recipes/b/x.yaml", None),
        ("EVAL_CONFIG_FILE=recipes/a/x.yaml", "benchmarks/multi_node/m_fp8_b200_vllm.sh"),
    ],
)
def test_a_multi_node_case_has_its_config_file_or_else_its_script(tmp_path, setting, path):
    names = [f"{SRT}/a/x.yaml", "benchmarks/own.yaml", "benchmarks/multi_node/m_fp8_b200_vllm.sh"]
    scripted = found(tmp_path, dict.fromkeys(names, "a: 1"), split(setting))
    assert (scripted.path, list(scripted.sources)) == (path, [path] if path else [])
    assert scripted.launch is None


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("source", "# A note, with a lone ' and a \\\n\n  source", False),
        ("a#1)", "a#1)  # patches/a.patch", False),
        ("--tag 'a #b' ", "--tag  'a #b' ", False),
        ('"$MODEL" \\\n ', '"$MODEL"', False),
        ("\n", "\r\n", False),
        ("in a document", "in the document", True),
        ("depth:  $", "depth: $", True),
        ("${#MODEL}", "${#TP}", True),
        ("a #b", "a #c", True),
        ("x #1", "x #2", True),
        ("a#1", "a#2", True),
        ("  --port", "  # This comment ends the command.\n  --port", True),
        ("source", "#SBATCH --nodes=2\nsource", True),
        ("server.log &", "server.log & if (( [[ 'x", True),
    ],
)
def test_only_comments_and_layout_stay_out_of_a_script_s_hash(tmp_path, old, new, changes):
    before = found(tmp_path, {SCRIPT: TEXT, f"{FOLDER}/patches/a.patch": "x"}).fingerprint
    assert old in TEXT
    after = found(tmp_path, {SCRIPT: TEXT.replace(old, new).encode()}).fingerprint
    assert (after != before) == changes


@pytest.mark.parametrize(
    ("name", "text", "alike", "different"),
    [
        ("x.py", "a = '#1'\n", "# Note\n\na = '#1'  # why", "a = '#2'\n"),
        ("x.py", 'a = """\nb\n"""\n', 'a = """\nb\n"""\n\n', 'a = """\n\nb\n"""\n'),
        ("x.yaml", "a: 1.1\nb: [x]\n", "# Note\nb:\n- x  # why\na: 1.1\n", "a: 1.10\nb: [x]\n"),
        ("x.yaml", "a: 1\na: 2\n", "# Note\na: 1\na: 2\n", "a: 1\na: 3\n"),
        ("x.patch", "+# a\n", "+# a\n", "+# b\n"),
        ("helper", "#!/bin/sh\nrun\n", "#!/bin/sh\n# Note\nrun\n", "#!/bin/sh\nrun 1\n"),
    ],
)
def test_named_files_are_hashed_with_their_own_comments_aside(
    tmp_path, name, text, alike, different
):
    write(tmp_path, {SCRIPT: f'use "$(dirname "$0")/{name}"'})
    hashes = [
        found(tmp_path, {f"{FOLDER}/{name}": t}).fingerprint for t in (text, alike, different)
    ]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('patch -p1 < "$(dirname "$0")/patches/a.patch"', "a"),
        ('git apply "`dirname $0`"/patches/a.patch', "a"),
        ('. "${BASH_SOURCE%/*}/patches/a.patch"', "a"),
        (
            'D="$(cd -- "$(dirname "${BASH_SOURCE[0]}")" >/dev/null && pwd)"; x $D/patches/a.patch',
            "a",
        ),
        ('D=$(dirname "$(readlink -f "$0")")/patches; N=a; x --file="$D/${N}.patch"', "a"),
        ('D="$(dirname $0)/patches"; for n in a b; do x "$D/$n.patch"; done', "a b"),
        ('x "$(dirname "$0")"/patches/{a,tp4}.patch', "a tp4"),
        ('x "${PATCH:-$(dirname "$0")/patches/b.patch}"', "b"),
        ('x "$(dirname "$0")/patches/tp$TP.patch"', "tp8"),
        ('if y; then TP=4; fi; x "$(dirname "$0")/patches/tp$TP.patch"', "tp4 tp8"),
        ('x "$(dirname "$0")/patches/tp$(nproc).patch"', "tp4 tp8"),
        ('for p in "$(dirname "$0")"/patches/*; do x "$p"; done', "a b tp4 tp8"),
        ('cp -r "$(dirname "$0")/patches" /opt', "a b tp4 tp8"),
        (f'D=/infmax-workspace/{FOLDER}; python3 x.py --from="$D/patches"', "a b tp4 tp8"),
        ('export TUNED="$(dirname "$0")/patches/"', "a b tp4 tp8"),
        ('D="$(dirname "$0")/patches"; [[ -d $D ]] && [ -d $D ] && echo $D', ""),
        ('D="$(dirname "$0")/patches"; mkdir -p "$D"; x --logs "$D"', ""),
        ('export PYTHONPATH="$(dirname "$0")"; x /workspace/benchmarks/single_node', ""),
        ('cd "$(dirname "$0")/patches" && x a.patch', "a"),
        ('cd "$(dirname "$0")/patches" && x tp*.patch', "tp4 tp8"),
        (f"x /workspace/{FOLDER}/patches/a.patch {FOLDER}/patches/b.patch", "a b"),
        (f'bash -c "x $UNSET/{FOLDER}/patches/a.patch && y"', "a"),
        (f"python3 - <<'PY'\nopen('{FOLDER}/patches/a.patch')\nPY", "a"),
        ('# x "$(dirname "$0")/patches/a.patch"', ""),
        (f": <<'X'\nx {FOLDER}/patches/a.patch\nX", ""),
        (': "${PATCH:=$(dirname "$0")/patches/b.patch}"; x "$PATCH"', "b"),
        ('echo "See patches/a.patch for why"', ""),
        ('x "$(dirname "$0")/$1" "$(dirname "$0")"/*.sh /opt/a.patch a.patch', ""),
        ('x "$1/$2.sh" "o$3.sh" ./*.sh', ""),
        ('A="$B/$A"; B="$A$A$A$A/$B"; x "$A.$B"', ""),
    ],
)
def test_a_script_that_counts_whole_draws_on_all_the_files_that_it_names(tmp_path, line, named):
    files = {f"{FOLDER}/patches/{name}.patch": name for name in ("a", "b", "tp4", "tp8")}
    sources = may_name(tmp_path, files | {SCRIPT: line, f"{FOLDER}/other.sh": ""})
    assert set(sources) == {SCRIPT, *(f"{FOLDER}/patches/{name}.patch" for name in named.split())}


def test_each_case_draws_on_the_files_that_its_own_values_name(tmp_path):
    files = {f"{FOLDER}/tp{tp}.yaml": "" for tp in (4, 8)}
    tree = DiskTree(write(tmp_path, files | {SCRIPT: 'x "${0%/*}/tp${TP}.yaml"'}))
    scripts = scripts_of(tree)
    for tp in (4, 8, 4):
        own = {SCRIPT, f"{FOLDER}/tp{tp}.yaml"}
        assert set(scripts.behaviour_of(replace(CASE, tp=tp)).sources) == own
        assert set(reach(tree, tp)) == own


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('patch -p1 < "$(dirname "$0")/patches/a.patch"', "a"),
        ('D="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"; x --file=$D/patches/a.patch', "a"),
        ('x "$(dirname "$0")"/patches/{a,tp4}.patch', "a tp4"),
        ('if y; then TP=4; fi; x "$(dirname "$0")/patches/tp$TP.patch"', "tp4 tp8"),
        ('if ((TP < 8)); then TP=4; fi; x "$(dirname "$0")/patches/tp$TP.patch"', "tp8"),
        ('x "$(dirname "$0")/patches/tp$(nproc).patch"', "tp4 tp8"),
        ('for p in "$(dirname "$0")"/patches/*; do x "$p"; done', "a b tp4 tp8"),
        ('cp -r "$(dirname "$0")/patches" /opt', "a b tp4 tp8"),
        ('cd "$(dirname "$0")/patches" && x tp*.patch', "tp4 tp8"),
        (f"python3 - <<'PY'\nopen('{FOLDER}/patches/a.patch')\nPY", "a"),
        (f"never() {{ x {FOLDER}/patches/a.patch; }}", ""),
    ],
)
def test_a_point_draws_on_the_files_that_its_own_branches_name(tmp_path, line, named):
    files = {f"{FOLDER}/patches/{name}.patch": name for name in ("a", "b", "tp4", "tp8")}
    sources = found(tmp_path, files | {SCRIPT: line}).sources
    assert set(sources) == {SCRIPT, *(f"{FOLDER}/patches/{name}.patch" for name in named.split())}


def test_files_are_followed_in_turn_alike_on_disk_and_in_git(tmp_path):
    used = {
        SCRIPT: TEXT + 'x "$TEMPLATES/chat.jinja"',
        LIBRARY: """
            source "$(dirname "${BASH_SOURCE[0]}")/env"
            run() { python3 "$workspace_dir/utils/client/bench.py"; python3 -m utils.report; }
            apply() { patch < "$(dirname "$0")/beside-the-script.patch"; }
            other() { x vendor/tool.py configs/nvidia-master.yaml; }
        """,
        "benchmarks/env": "TEMPLATES=/workspace/utils/templates\n. benchmarks/benchmark_lib.sh",
        "utils/templates/chat.jinja": "",
        "utils/client/bench.py": "import os, backend\nfrom .parts import one\nopen('task.yaml')",
        "utils/client/backend.py": "import bench",
        "utils/client/parts/one.py": "",
        "utils/client/task.yaml": "data: items.jsonl",
        "utils/client/items.jsonl": "",
        "utils/report.py": "",
        f"{FOLDER}/beside-the-script.patch": "",
    }
    unused = {
        "utils/client/test_bench.py": "",
        "configs/nvidia-master.yaml": "",
        ".gitmodules": '[submodule "vendor"]\n\tpath = vendor\n',
    }
    commit(write(tmp_path, used | unused))
    write(tmp_path, dict.fromkeys(["server.log", "options.yaml", "vendor/tool.py"], "not in git"))
    disk, git = DiskTree(tmp_path), GitTree(tmp_path, "HEAD")
    assert set(reach(disk)) == set(used)
    assert reach(disk) == reach(git)
    assert scripts_of(disk).behaviour_of(CASE).digest == scripts_of(git).behaviour_of(CASE).digest


def test_links_are_followed_alike_on_disk_and_in_git(tmp_path):
    script = """
        source "$(dirname "$(readlink -f "$0")")/lib.sh"
        python3 benchmarks/client.py
        cp -r /workspace/benchmarks/tuned /opt
    """
    used = ["shared/lib.sh", "utils/backend.py", "data/tuned/a.json"]
    files = {"shared/serve.sh": script, "utils/client.py": "import backend", f"{FOLDER}/x": ""}
    write(tmp_path, files | dict.fromkeys(used, ""))
    links = {SCRIPT: "../../../shared/serve.sh", "benchmarks/client.py": "../utils/client.py"}
    for link, target in (
        links | {"benchmarks/tuned": "../data/tuned", "data/tuned/up": ".."}
    ).items():
        (tmp_path / link).symlink_to(target)
    commit(tmp_path)
    disk, git = DiskTree(tmp_path), GitTree(tmp_path, "HEAD")
    assert set(reach(disk)) == {*links, *used}
    assert reach(disk) == reach(git)
    on_disk, in_git = (scripts_of(tree).behaviour_of(CASE) for tree in (disk, git))
    assert on_disk.digest == in_git.digest
    assert set(on_disk.sources) >= {*used[:2], "benchmarks/tuned/a.json"}
    assert all("benchmarks/tuned/a.json" in tree.paths("benchmarks/tuned") for tree in (disk, git))


def test_an_srt_slurm_file_draws_on_its_set_up_script_and_on_the_mounted_checkout(tmp_path):
    used = {
        f"{SRT}/a/x.yaml": "setup_script: deps.sh\nrun: bash /infmax-workspace/benchmarks/b.sh",
        f"{SRT}/configs/deps.sh": "patch -p1 < /configs/patches/fix.patch",
        f"{SRT}/configs/patches/fix.patch": "",
        "benchmarks/b.sh": "",
    }
    files = used | {f"{SRT}/configs/other.sh": ""}
    assert set(found(tmp_path, files, split("CONFIG_FILE=recipes/a/x.yaml")).sources) == set(used)


def test_a_pattern_that_the_library_only_compares_with_takes_in_no_other_script(tmp_path):
    library = """
        if [[ "$caller" == */agentic/* ||
              "$task" != *.yaml ]]; then unset MAX_MODEL_LEN; fi
        find "$out" -type f -name "*.json"
    """
    others = [f"{SINGLE}/agentic/other.sh", f"{FOLDER}/other.yaml", f"{FOLDER}/other.json"]
    files = {SCRIPT: TEXT, LIBRARY: library} | dict.fromkeys(others, "")
    assert set(found(tmp_path, files).sources) == {SCRIPT, LIBRARY}


def test_a_script_s_commands_and_variables_are_read_wherever_they_stand():
    shell = read_shell(f"{TEXT}export A=1\nf() {{ B=2 patch < x; ARGS+=(--c); }} # D=3".encode())
    commands = {command.words[0]: command for command in shell.commands}
    assert commands["serve"][:2] == (8, ("serve", "$MODEL", "--port", "$PORT", "${ARGS[@]}"))
    assert commands["cat"].heredoc.startswith("# in a document\ndepth:")
    assert commands["cat"].targets == ("options.yaml",)
    assert (commands["patch"].inputs, commands["patch"].function) == (("x",), "f")
    assert shell.assignments == (
        ("ARGS", ("--tag", "a #b", "--colour", "x #1", "--id=a#1"), False, None),
        ("A", ("1",), True, None),
        ("B", ("2",), True, "f"),
        ("ARGS", ("--c",), False, "f"),
    )


@pytest.mark.parametrize(
    ("opening", "text", "closing"),
    [
        ("if ! use - <<'PY'; then", "it's\n", "PY\nexit 1\nfi"),
        ("use > f <<EOF", 'EOF_TOKEN: "\n', "EOF"),
        ("use <<-EOF", '\\$a "\n', "\tEOF"),
    ],
)
def test_here_documents_that_confuse_the_grammar_are_still_read(opening, text, closing):
    def read(value, comment):
        return read_shell(f'{opening}\n{text}{closing}\nserve "a #{value}" {comment}'.encode())

    shell = read(1, "# it's")
    assert shell.code == read(1, "").code != read(2, "").code
    commands = {command.words[0]: command for command in shell.commands}
    assert (commands["use"].heredoc, commands["serve"].words) == (text, ("serve", "a #1"))


def test_plan_gives_a_script_its_environment_and_follows_its_edits(tmp_path):
    named = roles({"additional-settings": ["CONFIG_FILE=recipes/x.yaml"]}, conc_list=[8])
    configs = {
        "single": config(fixed(arm(tp=8, ep=8, dp_attn=True, conc_list=[64]))),
        "multi": config(fixed(named), multinode=True),
    }
    write_catalog(tmp_path, configs)
    write(tmp_path, {SCRIPT: TEXT, LIBRARY: "export WARMUPS=2\n", f"{SRT}/x.yaml": "nodes: 2\n"})
    single, multi = tokendyno_json("-C", tmp_path, "plan")
    told = {"TP": "8", "EP_SIZE": "8", "DP_ATTENTION": "true", "CONC": "64", "EXP_NAME": "m_8k1k"}
    told |= {"MAX_MODEL_LEN": "9472", "RANDOM_RANGE_RATIO": "0.8", "RUN_EVAL": "false"}
    assert told.items() <= single["launch"]["env"].items()
    assert multi["launch"] is None
    assert (
        "it is multi-node, so it needs a recipe"
        in tokendyno("-C", tmp_path, "plan", "multi").stdout
    )

    edit(tmp_path / LIBRARY, "2", "3")
    edit(tmp_path / SRT / "x.yaml", "2", "3")
    after = {point["fingerprint"] for point in tokendyno_json("-C", tmp_path, "plan")}
    assert after.isdisjoint({single["fingerprint"], multi["fingerprint"]})
