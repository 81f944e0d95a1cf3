import pytest

from support.harness import commit, edit, git, tokendyno, tokendyno_json, write
from support.planning import declare, planned

BASE = "extends: vllm\nargs: {max-num-seqs: 8, kv.a: 1}\nenv: {A: 1, B: 2}"
PATCH = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n"


def test_known_fingerprints_never_change(tmp_path):
    point = planned(tmp_path, "command: [serve, '{{ port }}']\nargs: {n: '{{ conc }}'}\neval: true")
    assert (point.fingerprint, point.point.launch.id, point.eval.fingerprint) == (
        "c46382526d0ecb829500",
        "bc6678d09d9e0320f777",
        "643f27a4e4851ecf417d",
    )
    assert planned(tmp_path, BASE).fingerprint == "0a2fd539391e7b8faaf3"


WIDE = {"tp": 2, "ep": 2, "dp-attn": True, "pp": 2, "dcp-size": 2, "pcp-size": 2}
SPLIT = {"prefill": {"num-worker": 2, "tp": 4}, "decode": {"num-worker": 1, **WIDE, "tp": 4}}


@pytest.mark.parametrize(
    ("base", "image", "fingerprint"),
    [
        ("vllm", "i:1", "3be79735534840bbacba"),
        ("sglang", "i:0.5", "140f1eaefb07e3866365"),
        ("sglang", "i:1", "25032096e80f1fb1965b"),
        ("trt", "i:1", "ffdab7e8a58800b7425b"),
        ("trt", "host", "7b8338ccfd8bc852b068"),
        ("llama.cpp", "host", "ba7d2566181ad08bce52"),
        ("vllm-pd", "i:1", "d812b8e047f5a211859a"),
        ("sglang-pd", "i:1", "ff3f07802a72b1c05885"),
    ],
)
def test_no_base_changes_since_all_its_points_would_be_measured_again(
    tmp_path, base, image, fingerprint
):
    write(tmp_path, {"tokendyno.yaml": "fleet: {b200: {gpus-per-node: 8}}"})
    fields = {"arm": SPLIT, "multinode": True} if base.endswith("-pd") else {"arm": WIDE}
    point = planned(tmp_path, f"extends: {base}", lengths=(8192, 1024), image=image, **fields)
    assert point.fingerprint == fingerprint


def test_the_known_fingerprint_of_a_script_never_changes(tmp_path):
    script = '#!/bin/bash\nsource "$(dirname "$0")/lib.sh"  # Why.\nserve \\\n  -c a.yaml b.py\n'
    files = {"tiny_fp8_b200.sh": script, "lib.sh": "cat <<EOF\n # a\nEOF\n"}
    files |= {"a.yaml": "b: 1.10  # Why.\na: [x]\n", "b.py": "x = 1  # Why.\n\nprint(f'{x}#')\n"}
    write(tmp_path, {f"benchmarks/single_node/{name}": text for name, text in files.items()})
    (declare(tmp_path, "extends: vllm") / "recipes/r.yaml").unlink()
    (row,) = tokendyno_json("plan", cwd=tmp_path)
    assert (len(row["sources"]), row["fingerprint"]) == (4, "4ae3ecfa3cb14eb1d411")


@pytest.mark.parametrize(
    ("recipe", "fields"),
    [
        ("# Why.\nenv: {B: '2', A: 1}\nargs: {kv.a: 1, max-num-seqs: 8}\nextends: vllm", {}),
        ("extends: vllm\nargs: {max_num_seqs: '8', kv: {a: 1}}\nenv: {A: 1, B: 2}", {}),
        ("""extends: vllm\nargs: {--max-num-seqs: 8, kv: '{"a": 1}'}\nenv: {A: 1, B: 2}""", {}),
        (f"{BASE}\nworkload: {{requests: 40, range-ratio: 0.80, chat-template: false}}", {}),
        (f"{BASE}\nsecrets: [HF_TOKEN]\nready: {{timeout: 5}}\neval: {{limit: 3}}", {}),
        (f"{BASE}\ntokenizer: acme/tiny", {}),
        (BASE, {"key": "another-name"}),
        (BASE, {"arm": {"tp": 2, "ep": 1, "dp-attn": False, "spec-decoding": "none"}}),
        (BASE, {"disagg": False}),
    ],
)
def test_what_cannot_move_the_numbers_stays_out(tmp_path, recipe, fields):
    here, there = planned(tmp_path / "a", BASE), planned(tmp_path / "b", recipe, **fields)
    assert here.fingerprint == there.fingerprint


def test_everything_that_can_move_the_numbers_is_in(tmp_path):
    write(tmp_path, {"a.patch": PATCH, "b.patch": PATCH.replace("new", "newer")})
    additions = [
        "",
        "when: [{if: tp, args: {max-num-seqs: 9}}]",
        "when: [{if: tp, args: {kv.a: 2}}]",
        "when: [{if: tp, env: {A: 2}}]",
        "setup: [[pip, install, x]]",
        "patches: [{file: a.patch, dir: /opt}]",
        "patches: [{file: b.patch, dir: /opt}]",
        "patches: [{file: b.patch, dir: /usr}]",
        "files: {a: one}",
        "files: {a: two}",
        "tokenizer: other",
        "workload: {requests: 41}",
        "workload: {warmup: 0}",
        "workload: {range-ratio: 1}",
        "workload: {chat-template: true}",
    ]
    points = [planned(tmp_path, f"{BASE}\n{more}") for more in additions]
    fields = [{"image": "x:2"}, {"model": "a/b"}, {"runner": "b300"}, {"lengths": (128, 65)}]
    fields += [{"arm": {"tp": 2} | more} for more in ({"tp": 4}, {"ep": 2}, {"conc-list": [5]})]
    points += [planned(tmp_path, BASE, **changed) for changed in fields]
    assert len({point.fingerprint for point in points}) == len(points)


@pytest.mark.parametrize(
    "line",
    [
        "args: {config: tune/a.yaml}",
        "args: {compilation-config: {tuning: ./tune/a.yaml}}",
        "env: {LMCACHE_CONFIG_FILE: /workspace/tune/a.yaml}",
        "setup: [[bash, tune/prepare.sh]]",
        "setup: [[pip, install, -r, tune/requirements.txt]]",
    ],
)
def test_the_workspaces_files_that_a_recipe_names_are_in(tmp_path, line):
    def fingerprints(text):
        write(tmp_path, {"tune/a.yaml": text, "tune/requirements.txt": text.partition("#")[0]})
        point = planned(tmp_path, f"extends: vllm\neval: true\n{line}")
        return {point.fingerprint, point.eval.fingerprint}

    write(tmp_path, {"tune/prepare.sh": 'cp "$(dirname "$0")/a.yaml" /opt'})
    assert fingerprints("a: 1 ") == fingerprints("a: 1 # Why.")
    assert fingerprints("a: 1 ").isdisjoint(fingerprints("a: 2 "))


def test_a_log_that_a_server_leaves_in_the_workspace_stays_out(tmp_path):
    recipe = "extends: vllm\nargs: {log-file: log.txt}\nenv: {A: a.log}"
    before = planned(tmp_path, recipe).fingerprint
    write(tmp_path, dict.fromkeys(["log.txt", "a.log"], "Started"))
    assert planned(tmp_path, recipe).fingerprint == before


def test_flags_that_try_a_change_make_the_point_that_the_edit_would(tmp_path):
    declare(tmp_path, "extends: vllm\nargs: {enforce-eager: true}")
    flags = [
        "--image",
        "x:2",
        "--env",
        "A=1",
        "--arg",
        "max_num_seqs=8",
        "--arg",
        "enforce-eager=null",
    ]
    (tried,) = tokendyno_json("plan", *flags, "m", cwd=tmp_path)
    edited = planned(tmp_path, "extends: vllm\nargs: {max-num-seqs: 8}\nenv: {A: 1}", image="x:2")
    assert tried["fingerprint"] == edited.fingerprint


def test_since_keeps_what_the_branch_added_and_ignores_what_main_did(tmp_path):
    root = declare(tmp_path / "inside", "extends: vllm")
    commit(tmp_path)
    git(root, "checkout", "-q", "-b", "branch")
    git(root, "checkout", "-q", "main")
    edit(root / "configs/test-master.yaml", "v0.25.0", "v0.26.0")
    commit(tmp_path)
    git(root, "checkout", "-q", "branch")
    declare(root, "extends: vllm", {"tp": 2, "conc-list": [4, 8]})
    assert [row["conc"] for row in tokendyno_json("plan", "--since", "main", cwd=root)] == [8]
    assert "no revision" in tokendyno("plan", "--since", "nope", cwd=root, status=2).stderr
