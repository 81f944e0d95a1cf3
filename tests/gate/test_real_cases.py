"""Five changes of the kind that reviewers see, on recipes and on scripts, in both layouts."""

from support.harness import tokendyno_json
from support.repository import CHANGELOG, KIMI, QWEN, URL, entry

B300 = "kimik2.5-int4-b300-vllm"


def test_a_flag_that_the_entry_leaves_out_and_a_tbd_link_are_found(every):
    variable = "VLLM_USE_FLASHINFER_MOE_INT4"
    every.either(f"env: {{{variable}: 1}}", f"export {variable}=1")
    every.add_flag("enable-prefix-caching: false", "--no-enable-prefix-caching")
    every.log(KIMI, f"Enable {variable}=1", link="TBD")

    link, thin = every.gate("--pr", 935)

    assert (link.rule, link.severity, link.file) == ("changelog-link", "error", CHANGELOG)
    assert link.line == every.line(CHANGELOG, "TBD")
    assert (thin.rule, thin.severity) == ("changelog-thin", "warning")
    assert "--no-enable-prefix-caching" in thin.message
    assert variable not in thin.message


def test_a_clone_with_a_misplaced_entry_an_old_link_and_a_stale_body_is_found(every):
    every.append(every.master, "\n" + every.config(B300, "vllm/vllm-openai:v0.19.0-cu130"))
    if every.scripts:
        every.write({f"{every.folder}/kimik2.5_int4_b300.sh": every.script()})
    else:
        every.append(every.launch, f"kimi-b300:\n  extends: kimi-b200\n  configs: [{B300}]\n")
    last = f"- config-keys:\n    - {QWEN}"
    new = entry(B300, "Add Kimi K2.5 on B300, as on B200", link=f"{URL}/pull/1057")
    every.edit(CHANGELOG, last, f"{new}\n{last}")
    every.commit()

    found = every.gate("--head", "HEAD", "--pr", 1071, body="Copies B200.\n\n- Image: `v0.15.1`\n")

    by_rule = {finding.rule: finding for finding in found}
    assert sorted(f.rule for f in found) == ["changelog-link", "changelog-order", "claim-mismatch"]
    assert by_rule["changelog-order"].line == every.line(CHANGELOG, B300) - 1
    assert "1057" in by_rule["changelog-link"].message
    assert "v0.15.1" in by_rule["claim-mismatch"].message
    assert "v0.19.0-cu130" in by_rule["claim-mismatch"].message


def test_a_large_patch_that_only_comments_use_and_a_vague_entry_are_found(every):
    patch = f"{every.folder if every.scripts else 'patches'}/fused_moe.patch"
    every.write({patch: "--- a/moe.py\n+++ b/moe.py\n@@ -0,0 +1,2997 @@\n" + "+pass\n" * 2997})
    every.either(
        f"# patches: [{{file: {patch}, dir: /usr/lib/python3/site-packages}}]",
        '# PATCH="$(dirname "$0")/fused_moe.patch"\n# patch -p1 < "$PATCH"',
    )
    every.edit_kimi("v0.15.1", "v0.16.0")
    every.log(KIMI, "update vllm image")

    unused, thin = every.gate("--pr", 7)

    assert (unused.rule, unused.severity, unused.file) == ("unused-file", "error", patch)
    assert thin.rule == "changelog-thin"
    assert "v0.16.0" in thin.message


def test_a_bump_with_more_load_and_a_new_arm_is_clean_with_its_generated_entry(every):
    every.edit_kimi("v0.15.1", "v0.20.2")
    every.edit_kimi("conc-end: 64", "conc-end: 512")
    every.add_arm("tp: 4, ep: 4, dp-attn: true, conc-list: [256, 512]")
    assert every.rules() == ["changelog-missing"]

    every.run("changelog", "add", "--base", "main")

    assert every.text(CHANGELOG).endswith(
        f"""/pull/12

- config-keys:
    - {KIMI}
  description:
    - "Update the image from vllm/vllm-openai:v0.15.1 to vllm/vllm-openai:v0.20.2"
    - "Add concurrency 128, 256, 512 to TP8 (8192/1024)"
    - "Add TP4 EP4 DPA (8192/1024) at concurrency 256, 512"
  pr-link: XXX
"""
    )
    assert [(r["config"], r["added"], r["dropped"]) for r in every.json("diff")] == [(KIMI, 10, 5)]
    title, body = every.run("diff", "--format", "pr").stdout.split("\n\n", 1)
    assert every.gate("--pr", 7, "--title", title, body=body) == []


def test_kimi_on_b200_is_added_with_one_command(every):
    every.edit(every.master, every.config(KIMI), "")
    (every.root / every.launch).unlink()
    every.merge()
    before = every.text(every.master)

    flags = "--image vllm/vllm-openai:v0.15.1 --model moonshotai/Kimi-K2.5 --tp 8 --conc 4-64"
    every.run("config", "add", KIMI, *flags.split(), "--seq-lens", "1k1k", "1k8k", "8k1k")

    assert every.text(every.master).startswith(before)
    assert ("seq-len-configs" in every.text(every.master)[len(before) :]) == every.earlier
    rows = every.json("plan", KIMI)
    assert [(row["isl"], row["osl"], row["tp"], row["conc"]) for row in rows] == [
        (isl, osl, 8, conc)
        for isl, osl in [(1024, 1024), (1024, 8192), (8192, 1024)]
        for conc in (4, 8, 16, 32, 64)
    ]
    assert {(row["runner"], row["precision"]) for row in rows} == {("b200", "int4")}
    assert rows[0]["launch"]["argv"][:3] == ["vllm", "serve", "moonshotai/Kimi-K2.5"]
    assert every.gate("--pr", 7) == []


def test_the_installed_command_reviews_another_folder(repo):
    repo.edit_kimi("v0.15.1", "v0.16.0")
    found = tokendyno_json("-C", repo.root, "gate", "--base", "main", status=1)["findings"]
    assert [sorted(finding) for finding in found] == [
        ["file", "line", "message", "rule", "severity"]
    ]
    assert (found[0]["file"], found[0]["line"]) == (repo.master, 1)
