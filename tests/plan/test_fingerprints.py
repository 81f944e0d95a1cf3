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
