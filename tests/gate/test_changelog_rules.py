import pytest

from support.repository import CHANGELOG, HISTORY, KIMI, KIMI_H200, QWEN, URL, entry

LIBRARY = "benchmarks/benchmark_lib.sh"


@pytest.mark.parametrize(
    ("link", "flags", "expected"),
    [
        ("XXX", ["--pr", 7], []),
        (f"{URL}/pull/XXX", ["--pr", 7], []),
        (f"{URL}/pull/7", ["--pr", 7], []),
        (f"{URL}/pull/7", [], []),
        (f"{URL}/pull/77", ["--pr", 7], ["changelog-link"]),
        (f"{URL}/pull/11", [], ["changelog-link?"]),
        (f"{URL}/pull/TBD", [], ["changelog-link"]),
        (f"{URL}/issues/7", ["--pr", 7], ["changelog-link"]),
        ("https://github.com/other/bench/pull/7", ["--pr", 7], ["changelog-link"]),
        ("", [], ["changelog-link"]),
    ],
)
def test_a_new_link_is_the_placeholder_or_this_pull_request(repo, link, flags, expected):
    repo.log(KIMI, "Measure again", link=link)
    assert repo.rules(*flags) == expected


def test_an_old_link_may_be_corrected_but_only_to_a_url(repo):
    repo.edit(CHANGELOG, "pull/XXX", "pull/3")
    assert repo.rules("--pr", 7) == []
    repo.edit(CHANGELOG, f"{URL}/pull/11", "TBD")
    assert repo.rules("--pr", 7) == ["changelog-link"]


@pytest.mark.parametrize(
    ("old", "new", "verb"),
    [
        ("Add Kimi K2.5 on B200", "Add Kimi", "edited"),
        (f"    - {KIMI}\n", f"    - {KIMI}\n    - nothing\n", "edited"),
        ("/pull/12\n", "/pull/12\n  evals-only: true\n", "edited"),
        (HISTORY.split("\n\n")[1], "", "removed"),
        (HISTORY.split("\n\n")[2], entry(KIMI, "Takes its place"), "removed"),
        (HISTORY, "\n\n".join(HISTORY.split("\n\n")[n] for n in (1, 2, 0)) + "\n", "moved"),
    ],
    ids=["text", "keys", "option", "removed", "replaced", "moved"],
)
def test_an_old_entry_stays_as_it_is(repo, old, new, verb):
    repo.edit(CHANGELOG, old, new)
    (finding,) = repo.gate()
    assert finding.rule == "changelog-history"
    assert f"is {verb}" in finding.message


def test_a_changelog_that_is_saved_otherwise_is_no_change(repo):
    text = HISTORY.replace("'", '"').replace("\n", "\r\n")
    (repo.root / CHANGELOG).write_bytes(text.encode("utf-16"))
    assert repo.rules() == []


def test_an_entry_may_repeat_an_old_one(repo):
    repo.log(KIMI, "Add Kimi K2.5 on B200")
    assert repo.rules("--pr", 7) == []


def test_keys_match_live_configs_with_only_the_star_as_a_wildcard(repo):
    repo.write({"configs/deprecated/old-master.yaml": repo.config("old-fp8-b200-vllm")})
    repo.log("kimik2.5-*-vllm kimik2.5-int4-?200-vllm old-fp8-b200-vllm", "Measure again")
    glob, deprecated = repo.gate()
    assert {glob.rule, deprecated.rule} == {"changelog-key"}
    assert glob.line == repo.line(CHANGELOG, "?200")
    assert "Did you mean" in glob.message


def test_what_moves_no_point_needs_no_entry(both):
    both.either("# Tuned in May.", "# Tuned in May.")
    both.edit(both.master, both.config(KIMI_H200), "")
    both.edit_kimi("conc-start: 4, conc-end: 64", "conc-list: [4, 8, 16, 32, 64]")
    both.edit(both.master, QWEN, "qwen-renamed")
    if not both.scripts:
        both.edit("recipes/models.yaml", QWEN, "qwen-renamed")
    both.write({"README.md": "Hello\n", "utils/plot.py": "print()\n"})
    assert both.rules() == []
    assert {row["config"]: row["status"] for row in both.json("diff")} == {
        "qwen-renamed": "renamed",
        KIMI_H200: "removed",
    }


def test_dropped_points_need_an_entry_and_an_old_one_does_not_cover_them(repo):
    repo.edit_kimi("conc-end: 64", "conc-end: 32")
    repo.log(QWEN, "Measure again")
    assert repo.rules() == ["changelog-missing"]
    repo.log("kimi*", "Drop concurrency 64", more="scenario-type: [agentic-coding]")
    assert repo.rules() == ["changelog-missing"]
    repo.edit(CHANGELOG, "agentic-coding", "fixed-seq-len")
    assert repo.rules() == []


def test_a_shared_recipe_needs_an_entry_for_each_of_its_configs(repo):
    repo.edit("recipes/models.yaml", "0.95", "0.9")
    repo.log(KIMI, "Lower gpu_memory_utilization")
    (finding,) = repo.gate()
    assert (finding.rule, finding.line) == ("changelog-missing", repo.line(repo.master, KIMI_H200))


@pytest.mark.parametrize("path", [LIBRARY, "utils/bench_serving/benchmark_serving.py"])
def test_a_change_to_the_library_alone_is_one_warning(scripted, path):
    scripted.append(path, "X=1\n" if path.endswith(".py") else "export X=1\n")
    (warning,) = scripted.gate()
    assert (warning.rule, warning.severity, warning.file) == ("changelog-missing", "warning", path)
    assert "3 configs" in warning.message
    scripted.either("", "export MORE=1")
    assert scripted.rules() == ["changelog-missing", "changelog-missing?"]


def test_a_helper_that_only_some_scripts_source_is_no_library(scripted):
    for hw in ("b200", "h200"):
        scripted.append(f"{scripted.folder}/kimik2.5_int4_{hw}.sh", 'source "${0%/*}/kimi.sh"\n')
    scripted.write({f"{scripted.folder}/kimi.sh": "export A=1\n"})
    scripted.merge()
    scripted.edit(f"{scripted.folder}/kimi.sh", "1", "2")
    assert scripted.rules() == ["changelog-missing"]


def test_an_edit_of_the_job_scripts_that_multi_node_configs_share_is_a_warning(scripted):
    arm = "prefill: {num-worker: 1, tp: 8}, decode: {num-worker: 1, tp: 8}"
    config = scripted.config("dsr1-fp4-gb200-dynamo", arm=arm).replace("false", "true")
    scripted.append(scripted.master, config)
    job = "benchmarks/multi_node/amd_utils/env.sh"
    script = {"benchmarks/multi_node/dsr1_fp4_gb200_dynamo.sh": f"source {job}\nsbatch job\n"}
    scripted.write(script | {job: "export VLLM_A=1\n"})
    scripted.merge()
    scripted.edit(job, "1", "2")
    assert [(each.file, each.severity) for each in scripted.gate()] == [(job, "warning")]


def test_a_multi_node_config_changes_with_the_file_that_it_names(scripted):
    pool = "{num-worker: 1, tp: 8, additional-settings: ['CONFIG_FILE=recipes/a/1p1d.yaml']}"
    arm = f"prefill: {pool}, decode: {{num-worker: 1, tp: 8}}"
    config = scripted.config("dsr1-fp4-gb200-dynamo", arm=arm).replace("false", "true")
    folder = "benchmarks/multi_node/srt-slurm-recipes"
    scripted.append(scripted.master, config)
    scripted.write({f"{folder}/a/1p1d.yaml": "backend:\n  max-num-seqs: 8\n"})
    scripted.log("dsr1*", "Add it")
    assert scripted.rules() == []
    scripted.merge()
    scripted.edit(f"{folder}/a/1p1d.yaml", "8", "16")
    scripted.write({f"{folder}/b/1p1d.yaml": "backend: {}\n"})
    assert scripted.rules() == ["changelog-missing", "unused-file"]
    assert "Change backend.max-num-seqs from 8 to 16" in scripted.run("diff").stdout


def test_what_main_gained_since_the_branch_began_is_not_the_change(repo):
    repo.git("checkout", "-q", "main")
    repo.edit(repo.master, "v0.5.9", "v0.5.10")
    repo.log(QWEN, "Update the image to v0.5.10", link=f"{URL}/pull/13")
    repo.commit()
    repo.git("checkout", "-q", "change")
    repo.write({"README.md": "Hello\n"})
    repo.commit()
    repo.edit_kimi("v0.15.1", "v0.16.0")
    assert repo.rules("--head", "change", "--pr", 7) == []
    assert repo.rules("--pr", 7) == ["changelog-missing"]


def test_a_malformed_new_entry_is_bad_input_and_an_old_one_is_let_be(repo):
    repo.append(CHANGELOG, "\n- config-keys: [gone]\n  description: text\n  pr-link: TBD\n")
    repo.merge()
    repo.log(KIMI, "Measure again")
    assert repo.rules() == []
    repo.log(KIMI, "Once more", more="append_only: true")
    error = repo.run("gate", status=2).stderr
    assert error.startswith(f"{CHANGELOG}:{repo.line(CHANGELOG, 'append_only')}: ")
    assert 'Did you mean "append-only"?' in error


def test_mending_a_changelog_that_was_broken_brings_no_finding(repo):
    repo.append(CHANGELOG, ">>>>>>> main\n")
    repo.merge()
    assert repo.rules() == []
    repo.write({CHANGELOG: HISTORY})
    assert repo.rules("--pr", 7) == []
