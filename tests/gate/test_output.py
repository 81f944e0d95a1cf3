"""What `gate` and `diff` print."""

import typing

import pytest

from support.harness import commit
from support.repository import CHANGELOG, KIMI, KIMI_H200, QWEN, Repository
from support.results import measurement, store_run
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.settings import Rule
from tokendyno.gate.review.findings import Finding, as_markdown
from tokendyno.gate.review.runner import RULES
from tokendyno.workspace import plan


def test_every_rule_that_settings_know_is_run():
    assert set(RULES) == set(typing.get_args(Rule))


def test_severities_are_set_by_the_workspace(repo):
    repo.edit_kimi("v0.15.1", "v0.16.0")
    repo.log(f"{KIMI} gone", "Update", link="TBD")
    settings = "review: {changelog-link: warning, changelog-thin: error, changelog-key: off}\n"
    repo.write({"tokendyno.yaml": settings})
    assert repo.rules() == ["changelog-link?", "changelog-thin"]
    assert repo.rules("--base-settings") == ["changelog-key", "changelog-link", "changelog-thin?"]
    repo.edit("tokendyno.yaml", "changelog-key", "changelog-keys")
    assert "tokendyno.yaml:1: " in repo.run("gate", status=2).stderr


def test_the_bases_settings_are_those_at_its_tip(repo):
    branch_point = repo.git("rev-parse", "HEAD")
    repo.write({"tokendyno.yaml": "review: {changelog-link: warning}\n"})
    repo.merge()
    repo.git("reset", "-q", "--hard", branch_point)
    repo.log(KIMI, "Measure again", link="TBD")
    assert repo.rules("--base-settings") == ["changelog-link?"]


def test_findings_come_as_text_annotations_or_one_comment(repo):
    repo.log(KIMI, "Measure again", link='"100%\\n::error::<b>@all|"')
    line = repo.line(CHANGELOG, "100%")

    text, github, markdown = (
        repo.run("gate", "--format", form, status=1).stdout.splitlines()
        for form in ("text", "github", "markdown")
    )

    assert text[0].startswith(f"{CHANGELOG}:{line}: error: the link is ")
    assert text[1:] == github[1:] == ["1 error and 0 warnings."]
    assert github[0].startswith(f"::error file={CHANGELOG},line={line},title=changelog-link::")
    assert "100%25%0A::error::" in github[0]
    assert markdown[-1].startswith(f"| error | `changelog-link` | `{CHANGELOG}:{line}` | ")
    assert "&lt;b&gt;@&#8203;all\\|" in markdown[-1]


def test_a_comment_stays_within_githubs_limit():
    comment = as_markdown([Finding("unrunnable", "error", "a", n, "x" * 900) for n in range(500)])
    assert len(comment) < 65_536
    assert "500 errors" in comment
    assert comment.endswith("more, which `tokendyno gate` lists.")


def test_a_workspace_may_be_a_folder_of_its_repository(repo, tmp_path):
    inner = Repository(tmp_path / "outer" / "bench")
    inner.write({path: repo.text(path) for path in repo.git("ls-files").split()})
    commit(inner.root.parent)
    inner.log(KIMI, "Measure again", link="TBD")
    output = inner.run("gate", "--format", "github", status=1).stdout
    assert output.startswith(f"::error file=bench/{CHANGELOG},")


def test_nothing_from_the_change_is_run_and_nothing_is_written(scripted, tmp_path):
    scripted.either("", f'touch {tmp_path}/ran\nexport A="$(touch {tmp_path}/ran)"')
    scripted.commit()
    scripted.run("diff", "--base", "main")
    assert scripted.rules() == ["changelog-missing"]
    assert not (tmp_path / "ran").exists()
    assert scripted.git("status", "--porcelain", "--ignored") == ""


@pytest.mark.parametrize("head", [(), ("--head", "HEAD")])
def test_nothing_outside_the_workspace_is_read_or_quoted(repo, tmp_path, head):
    (private := tmp_path / "private.yaml").write_text("hidden-word: 1\n")
    (repo.root / "data.jsonl").symlink_to(private)
    repo.append(repo.launch, f"  workload: {{trace: {private}}}\n")
    repo.append(repo.launch, "  eval: {data: data.jsonl}\n")
    repo.run("changelog", "add")
    repo.commit()
    assert repo.rules(*head) == []
    assert str(private) in repo.run("diff", "--base", "main", *head).stdout

    (repo.root / "recipes/link.yaml").symlink_to(private)
    repo.commit()
    (finding,) = repo.gate(*head)
    assert (finding.rule, finding.file) == ("unrunnable", "recipes/link.yaml")
    assert "out of the workspace" in finding.message


def test_gits_own_files_are_not_read(repo):
    repo.write({".git/token.yaml": "hidden-word: 1\n"})
    (repo.root / "recipes/link.yaml").symlink_to("../.git/token.yaml")
    assert "hidden-word" not in repo.run("gate", status=1).stdout


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["gate", "--base", "mian"], 'no revision "mian"'),
        (["diff", "--head", "--output=x"], "no revision"),
        (["gate", "--body-file", "none.md"], "none.md: No such file"),
        (["gate", "--comments-file", CHANGELOG], "Give a list"),
        (["gate", "-C", "recipes"], "no configs/*-master.yaml"),
    ],
)
def test_bad_input_names_its_cause(repo, args, cause):
    assert cause in repo.run(*args, status=2).stderr


def test_diff_says_each_kind_of_edit_in_a_recipe(repo):
    repo.write({"patches/a.patch": "--- a/x\n+++ b/x\n"})
    repo.append(
        repo.launch,
        """\
  env: {A: 1, PYTHONNOUSERSITE: null}
  args: {max-num-seqs: "{{ conc * 2 }}", trust-remote-code: null}
  setup: [[pip, install, pandas]]
  patches: [{file: patches/a.patch, dir: /opt}]
  workload: {range-ratio: 1}
  when: [{if: conc > 16, args: {enforce-eager: true}}]
""",
    )
    repo.edit_kimi("conc-start: 4", "conc-start: 8")
    (row,) = repo.json("diff")
    assert (row["added"], row["dropped"], row["gpu_hours"]) == (4, 5, None)
    assert sorted(row["changes"]) == [
        "Add --enforce-eager, for 2/4 points",
        "Add the set-up step pip install pandas",
        "Apply the patch patches/a.patch",
        "Change --max-num-seqs from 8 | 16 | 32 | 64 to 16 | 32 | 64 | 128",
        "Change the workload's range-ratio from 0.8 to 1.0",
        "Drop concurrency 4 from TP8 (8192/1024)",
        "Remove --trust-remote-code",
        "Set A=1",
        "Unset PYTHONNOUSERSITE",
    ]


def test_diff_reads_strings_arrays_and_here_documents_in_a_script(scripted):
    scripted.either(
        "",
        """\
MORE="--block-size 16"
MORE="$MORE --seed=$((CONC * 2))"
export HF_TOKEN=hf_hidden
# export COMMENTED=1
cat > options.yml <<END
kv_cache_config:
    fraction: $MEMORY
END""",
    )
    scripted.add_flag("", "$MORE")
    scripted.edit("benchmarks/benchmark_lib.sh", "--ignore-eos", "--ignore-eos --num-prompts 8")
    assert sorted(scripted.json("diff")[0]["changes"]) == [
        "Add --block-size 16",
        "Add --num-prompts 8, for client",
        "Add --seed 8 | 16 | … | 128",
        "Set HF_TOKEN=***",
        "Set kv_cache_config.fraction to 0.95",
    ]


def test_diff_reads_atoms_flags_and_tells_a_routers_apart(scripted):
    start = "python3 -m atom.entrypoints.openai_server --model $MODEL"
    script = scripted.script(start).replace("--port $PORT", "--server-port $PORT")
    scripted.write({scripted.launch: f"{script}some-router --port 1 --policy random\n"})
    scripted.merge()
    scripted.add_flag("", "--method mtp")
    scripted.edit(scripted.launch, "random", "sticky")
    assert scripted.json("diff")[0]["changes"] == [
        "Add --method mtp",
        "Change --policy from random to sticky, for some-router",
    ]
    assert "chat-template" in scripted.rules()


def test_diff_tells_a_script_s_set_up_steps_and_where_a_long_value_differs(scripted):
    scripted.add_flag("", f"--sizes {'1,' * 200}old")
    scripted.merge()
    scripted.edit(scripted.launch, "1,old", "1,new")
    scripted.edit(scripted.launch, "datasets pandas", "datasets pandas transformers==5.0")
    scripted.either("", "MAX_MODEL_LEN=16384\npatch -p1 < /fix.diff")
    (row,) = scripted.json("diff")
    assert {
        "Set MAX_MODEL_LEN=16384",
        "Add the set-up step pip install -q datasets pandas transformers==5.0",
        "Add the set-up step patch -p1 < /fix.diff",
        f"Change --sizes from …{'1,' * 25}old to …{'1,' * 25}new",
    } <= set(row["changes"])


def test_a_flag_for_only_a_new_arm_is_told(repo):
    repo.add_arm("tp: 4, ep: 4, dp-attn: true, conc-list: [256]")
    repo.append(repo.launch, "  when: [{if: dp_attn, args: {prefill-schedule-interval: 4}}]\n")
    assert repo.json("diff")[0]["changes"] == [
        "Add --prefill-schedule-interval 4",
        "Add TP4 EP4 DPA (8192/1024) at concurrency 256",
    ]


def test_a_flag_is_told_even_where_no_point_is_like_an_old_one(repo):
    repo.edit_kimi("tp: 8", "tp: 4, ep: 4")
    repo.add_flag("enforce-eager: true", "")
    assert repo.json("diff")[0]["changes"] == [
        "Add --enforce-eager",
        "Add TP4 EP4 (8192/1024) at concurrency 4, 8, 16, 32, 64",
        "Drop TP8 (8192/1024) at concurrency 4, 8, 16, 32, 64",
    ]


def test_a_shared_file_is_named_once(both):
    path = "benchmarks/benchmark_lib.sh" if both.scripts else "recipes/models.yaml"
    if both.scripts:
        both.append(path, "export SHARED=1\n")
    else:
        both.edit(path, "  env:\n", "  env:\n    SHARED: 1\n")
    both.edit_kimi("v0.15.1", "v0.16.0")
    for form in ("text", "pr"):
        output = both.run("diff", "--format", form).stdout
        assert [output.count(words) for words in (path, "SHARED=1", "v0.15.1")] == [1, 1, 1]
        assert KIMI_H200 in output
        assert (QWEN in output) == both.scripts


def test_gpu_hours_are_judged_from_stored_runs(repo):
    points = plan(DiskTree(repo.root), [KIMI]).checked()
    store_run(repo.root, [measurement(planned, seconds=900) for planned in points])
    repo.edit_kimi("v0.15.1", "v0.16.0")
    assert repo.json("diff")[0]["gpu_hours"] == pytest.approx(5 * 8 * 900 / 3600)
    assert "5 points added and 5 dropped. About 10 GPU hours" in repo.run("diff").stdout


def test_diff_refuses_a_change_that_cannot_be_planned(repo):
    assert repo.json("diff") == []
    repo.edit_kimi("conc-end", "conc-stop")
    assert f"{repo.master}:14: " in repo.run("diff", status=2).stderr
