import codecs
import os

import pytest

from support.harness import shared
from support.repository import CHANGELOG, HISTORY, KIMI, KIMI_H200, OLD_IMAGE, QWEN, Repository
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import read_catalog

NEW_IMAGE = "vllm/vllm-openai:v0.16.0"
B300 = "kimik2.5-int4-b300-vllm"
ADD = ["config", "add", "--image", "a/b:1", "--model", "a/m", "--tp", 2, "--seq-lens", "1k1k"]

SAVED = {
    "bom": lambda text: codecs.BOM_UTF8 + f"# 配置 😀\n{text}".encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip().encode(),
    "indented": lambda text: "".join(f"  {line}" for line in text.splitlines(True)).encode(),
}
ANCHORED = """\
first: &first
  image: &image "a/b:1"  # Pinned.
  model: a/m
  model-prefix: m
  runner: b200
  precision: fp8
  framework: vllm
  scenarios: &scenarios
    fixed-seq-len: [{isl: 8, osl: 8, search-space: [{tp: 1, conc-list: [1]}]}]
merged:
  <<: *first
  precision: fp4
aliased:
  <<: *first
  image: *image
  precision: int4
whole: *first
"""


def files(repo):
    tree = DiskTree(repo.root)
    return {path: tree.read(path) for path in tree.paths()}


def images(repo):
    return {key: c.image for key, c in read_catalog(DiskTree(repo.root)).configs.items()}


@pytest.mark.parametrize("form", SAVED)
def test_edits_keep_every_other_byte_however_a_file_was_saved(repo, form):
    save, text = SAVED[form], repo.text(repo.master)
    (repo.root / repo.master).write_bytes(save(text))
    (repo.root / CHANGELOG).write_bytes(save(HISTORY))
    repo.merge()

    repo.run("config", "bump", KIMI, "--image", NEW_IMAGE)
    text = text.replace(OLD_IMAGE, NEW_IMAGE, 1)
    assert files(repo)[repo.master] == save(text)

    repo.run("config", "clone", KIMI_H200, B300, "--runner", "b300")
    assert files(repo)[repo.master].startswith(save(text))
    assert files(repo)[CHANGELOG].startswith(save(HISTORY))
    if form not in ("indented", "no final newline"):
        assert files(repo)[repo.master] == save(f"{text}\n{repo.config(B300)}")
    assert repo.rules() == []


@pytest.mark.parametrize("month", ["03", "08"])
def test_a_bump_of_the_real_catalog_changes_only_image_lines(repo, month):
    real = DiskTree(shared(f"data/catalog-2026-{month}"))
    repo.git("rm", "-rq", ".")
    repo.write({path: real.read(path) for path in real.paths()})
    repo.merge()
    repo.run("config", "bump", "dsr1-fp8-*-sglang", "--image", "lmsysorg/sglang:v9.9.9")
    lines = repo.git("diff", "-U0", "--", "*-master.yaml").split("\n")
    added = [line for line in lines if line.startswith("+ ")]
    assert len(added) == len([line for line in lines if line.startswith("- ")]) > 3
    assert all(line.startswith("+  image: lmsysorg/sglang:v9.9.9") for line in added)
    assert repo.rules() == []


@pytest.mark.parametrize("key", ["first", "merged", "aliased", "whole"])
def test_a_bump_changes_no_config_that_shares_an_anchor(repo, key):
    repo.write({repo.master: ANCHORED})
    before = images(repo)
    repo.run("config", "bump", key, "--image", "a/b:2")
    assert images(repo) == before | {key: "a/b:2"}
    assert f'image: &image "a/b:{1 + (key == "first")}"  # Pinned.\n' in repo.text(repo.master)


@pytest.mark.parametrize("key", ["first", "merged", "whole"])
def test_a_config_with_anchors_or_aliases_is_cloned(repo, key):
    repo.write({repo.master: ANCHORED})
    repo.run("config", "clone", key, "copy", "--runner", "b300", "--image", "a/b:2")
    assert repo.text(repo.master).startswith(ANCHORED)
    (row,) = repo.json("plan", "copy")
    assert (row["runner"], row["launch"]["image"]) == ("b300", "a/b:2")


def test_an_image_that_a_branch_has_left_again_is_taken_out_of_its_entries(repo):
    repo.run("config", "clone", KIMI, "copy", "--runner", "b300", "--image", "acme/e:v1.1")
    repo.run("config", "bump", "kimi*", "--image", "acme/e:v1.2", "-m", "For the new kernel")
    repo.run("config", "bump", "copy", KIMI, "--image", "acme/e:v1.3")
    assert repo.rules() == []
    repo.edit(repo.master, "v1.2", "v1.4")
    repo.run("changelog", "add")
    assert repo.rules() == []
    log = repo.text("perf-changelog.yaml")
    assert "v1.1" not in log and "v1.2" not in log
    assert "For the new kernel" in log and "Add copy" in log


def test_a_second_bump_on_a_branch_takes_the_place_of_the_first(repo):
    for tag in ("v0.16.0", "v0.17.0", "v0.17.0"):
        repo.run("config", "bump", "kimi*", "--image", f"vllm/vllm-openai:{tag}")
        repo.commit()
    assert "v0.16.0" not in repo.text(CHANGELOG)
    assert repo.text(CHANGELOG).count("v0.17.0") == 1
    assert repo.rules() == []


def test_a_clone_launches_as_its_source_does(repo):
    repo.run("config", "clone", KIMI, B300, "--runner", "b300", "--image", NEW_IMAGE)
    source, copy = ([row["launch"] for row in repo.json("plan", key)] for key in (KIMI, B300))
    assert [(x["argv"], x["env"]) for x in copy] == [(x["argv"], x["env"]) for x in source]
    assert {launch["image"] for launch in copy} == {NEW_IMAGE}
    assert "extends: kimi-b200\n" in repo.text(f"recipes/{B300}.yaml")
    assert repo.rules() == []


def test_a_clone_that_a_glob_serves_gets_no_second_recipe(repo):
    repo.edit(repo.launch, f"[{KIMI}]", "['kimik2.5-int4-b*']")
    assert "warning" not in repo.run("config", "clone", KIMI, B300, "--runner", "b300").stderr
    assert f"recipes/{B300}.yaml" not in files(repo)
    assert repo.rules() == []


def test_a_clone_of_a_script_runs_a_copy_of_it(scripted):
    scripted.run("config", "clone", KIMI, B300, "--runner", "b300")
    copy = f"{scripted.folder}/kimik2.5_int4_b300.sh"
    assert scripted.text(copy) == scripted.text(scripted.launch)
    assert copy in scripted.run("plan", B300).stdout
    assert not (scripted.root / "recipes").exists()
    assert scripted.rules() == []


def test_a_clone_does_not_run_another_engines_script(scripted):
    other = scripted.script("python3 -m sglang.launch_server --model-path $MODEL")
    scripted.append(scripted.master, scripted.config("kimik2.5-int4-b300-sglang"))
    scripted.write({f"{scripted.folder}/kimik2.5_int4_b300.sh": other})
    scripted.merge()
    scripted.run("config", "clone", KIMI, B300, "--runner", "b300")
    assert "kimik2.5_int4_b300_vllm.sh" in scripted.run("plan", B300).stdout
    assert scripted.rules() == []


def test_a_clone_that_starts_otherwise_than_its_source_is_told_so(both):
    if not both.scripts:
        both.edit("recipes/models.yaml", f"[{KIMI_H200}]", "['*-h200-vllm']")
    both.either("env: {A: 1}", "export A=1")
    done = both.run("config", "clone", KIMI, "copy-h200-vllm", "--runner", "h200")
    assert f"which was there, so it differs from {KIMI}" in done.stderr


def test_a_clone_of_a_speculative_script_copies_it(scripted):
    scripted.edit_kimi("tp: 8", "tp: 8, spec-decoding: mtp")
    script = scripted.script().replace("--result-dir", "--use-chat-template --result-dir")
    scripted.write({scripted.launch.replace(".sh", "_mtp.sh"): script})
    scripted.merge()
    scripted.run("config", "clone", KIMI, B300, "--runner", "b300")
    assert scripted.text(f"{scripted.folder}/kimik2.5_int4_b300_mtp.sh") == script
    assert not (scripted.root / "recipes").exists()
    assert scripted.rules() == []


def test_a_bump_tells_the_flags_that_follow_from_the_version(repo):
    repo.append(repo.launch, "  when: [{if: 'version >= (0, 16)', args: {async-scheduling: true}}]")
    repo.merge()
    done = repo.run("config", "bump", KIMI, "--image", NEW_IMAGE)
    assert "Add --async-scheduling" in done.stdout
    assert repo.rules() == []


def test_add_starts_a_workspace_in_an_empty_folder_with_no_git(tmp_path):
    empty = Repository(tmp_path)
    empty.run(*ADD[:2], "m-fp8-h100-sglang", *ADD[2:], "--conc-start", 1, "--conc-end", 2)
    assert [row["conc"] for row in empty.json("plan")] == [1, 2]


def test_add_takes_its_key_from_flags_and_goes_to_its_vendors_file(repo):
    repo.write({"configs/amd-master.yaml": "# None yet.\n"})
    named = [
        "--model-prefix",
        "m",
        "--precision",
        "fp8",
        "--runner",
        "mi355x",
        "--framework",
        "vllm",
    ]
    repo.run(
        *ADD, *named, "--conc", 2, 6, "--ep", 2, "--dp-attn", "--arg", "seed=1", "--env", "A=1"
    )
    assert "\nm-fp8-mi355x-vllm:\n" in repo.text("configs/amd-master.yaml")
    rows = repo.json("plan", "m-*")
    assert [(row["conc"], row["ep"], row["dp_attn"]) for row in rows] == [
        (2, 2, True),
        (6, 2, True),
    ]
    assert rows[0]["launch"]["argv"][-2:] == ["--seed", "1"]
    assert rows[0]["launch"]["env"] == {"A": "1"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["config", "bump", KIMI, "kimi", "--image", "a/b:1"], 'no config matches "kimi"'),
        (["config", "bump", KIMI, "--image", "a\nb: 1"], "one line"),
        (["config", "clone", KIMI, QWEN, "--runner", "b300"], "exists already"),
        (["config", "clone", KIMI, "../out", "--runner", "b300"], "cannot be a key"),
        (["config", "clone", "kimi*", "new", "--runner", "b300"], "matches 2 configs"),
        ([*ADD, "--conc", 4], "--model-prefix, --runner"),
        ([*ADD[:2], "m-fp8-b200-vllm", *ADD[2:], "9k", "--conc", 4], "no pair of lengths"),
        ([*ADD[:2], "m-fp8-b200-vllm", *ADD[2:], "--conc", "64-4"], "must rise"),
        ([*ADD[:2], "m-fp8-b200-vllm", *ADD[2:], "--conc", 4, "--tp", 16], "16 GPUs"),
        ([*ADD[:2], "m-fp8-b200-atom", *ADD[2:], "--conc", 4], "No built-in recipe"),
    ],
)
def test_a_refused_edit_changes_no_file(repo, args, cause):
    before = files(repo)
    assert cause in repo.run(*args, status=2).stderr
    assert files(repo) == before


def test_a_broken_changelog_stops_the_edit_of_the_catalog_too(repo):
    repo.append(CHANGELOG, "- [\n")
    before = files(repo)
    assert CHANGELOG in repo.run("config", "bump", KIMI, "--image", NEW_IMAGE, status=2).stderr
    assert files(repo) == before


def test_a_file_that_cannot_be_written_undoes_the_others(scripted):
    scripted.write({"recipes": "A file is in the folder's way.\n"})
    before = files(scripted)
    done = scripted.run(*ADD[:2], "m-fp8-b200-vllm", *ADD[2:], "--conc", 4, status=2)
    assert "No file was changed" in done.stderr
    assert files(scripted) == before


def test_an_edit_keeps_a_link_and_a_files_mode(repo):
    link, real = repo.root / repo.master, repo.root / "real.yaml"
    link.rename(real)
    link.symlink_to("../real.yaml")
    real.chmod(0o640)
    repo.run("config", "bump", KIMI, "--image", NEW_IMAGE)
    assert link.is_symlink()
    assert os.stat(real).st_mode & 0o777 == 0o640
    assert NEW_IMAGE in real.read_text()
