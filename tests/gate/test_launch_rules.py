import pytest

from support.harness import shared
from support.repository import KIMI, KIMI_H200, QWEN
from tokendyno.gate.diff.script import ShellFile

B300 = "kimik2.5-int4-b300-vllm"
PATCH = "--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-a\n+b\n"
SITE = "/usr/lib/python3/dist-packages"


def errors(repo, *args):
    return [f.rule for f in repo.gate(*args) if f.severity == "error"]


def test_a_new_config_needs_a_recipe_or_a_live_script(both):
    both.append(both.master, both.config(B300))
    both.write({f"{both.folder}/deprecated/kimik2.5_int4_b300.sh": both.script()})
    both.log(B300, "Add it")
    (finding,) = both.gate()
    assert (finding.rule, finding.line) == ("unrunnable", both.line(both.master, B300))
    assert "kimik2.5_int4_b300.sh" in finding.message
    both.merge()
    both.run("config", "bump", B300, "--image", "vllm/vllm-openai:v0.16.0")
    assert both.rules() == []


def test_taking_away_a_launch_that_a_config_needs_is_found(both):
    (both.root / both.launch).unlink()
    both.log(KIMI, "Tidy")
    assert errors(both) == ["unrunnable"]


def test_a_speculative_arm_needs_its_own_script(scripted):
    scripted.add_arm("tp: 8, spec-decoding: mtp, conc-list: [4]")
    scripted.log(KIMI, "Add MTP")
    (finding,) = scripted.gate()
    assert "kimik2.5_int4_b200_mtp.sh" in finding.message


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("tp: 8", "tp: 16", "16 GPUs"), ("conc-end", "conc-stop", "conc-end"), (" }", "", "")],
)
def test_a_mistake_in_the_catalog_is_a_finding_once_and_then_old(repo, old, new, cause):
    repo.edit_kimi(old, new)
    repo.log(KIMI, "Edit")
    found = repo.gate()
    assert {(f.rule, f.file) for f in found} == {("unrunnable", repo.master)}
    assert any(cause in finding.message for finding in found)
    repo.merge()
    repo.edit(repo.master, f"{KIMI}:", f"# Every line moves down.\n{KIMI}:")
    repo.edit("recipes/models.yaml", f"[{QWEN}]", f"[{QWEN}]\n  env: {{A: 1}}")
    repo.log(QWEN, "Set A")
    assert repo.rules() == []


@pytest.mark.parametrize("args", ["max-model-len: 2048", "seed: '{{ typo }}'"])
def test_a_recipe_that_fails_a_check_of_plan_is_unrunnable(repo, args):
    repo.add_flag(args, "")
    repo.log(KIMI, "Set max-model-len and seed")
    (finding,) = repo.gate()
    assert (finding.rule, finding.file, finding.line) == ("unrunnable", repo.launch, 4)


def test_a_live_patch_is_used_and_needs_this_pull_requests_waiver(both):
    path = f"{both.folder if both.scripts else 'patches'}/fix.patch"
    both.write({path: PATCH})
    both.either(
        f"patches: [{{file: {path}, dir: {SITE}}}]",
        f'patch -p1 -d {SITE} < "$(dirname "$0")/fix.patch"',
    )
    both.run("changelog", "add")
    (finding,) = both.gate("--pr", 7)
    assert (finding.rule, finding.file) == ("engine-patch", both.launch)
    assert finding.line == both.line(both.launch, "fix.patch")
    assert "docs/waiver/7.md" in finding.message
    both.write({"docs/waiver/7.md": "Until the fix is released.\n"})
    assert both.rules("--pr", 7) == both.rules() == []
    assert both.rules("--pr", 8) == ["engine-patch"]

    both.merge()
    both.run("config", "bump", KIMI, "--image", "vllm/vllm-openai:v0.16.0")
    assert both.rules("--pr", 8) == []
    both.edit(path, "+b", "+c")
    assert both.rules("--pr", 8) == ["engine-patch"]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("[pip, install, -U, vllm==0.17.0]", ["engine-patch"]),
        (f"[bash, -c, 'cd {SITE}/vllm && sed -i s/a/b/ envs.py']", ["engine-patch"]),
        ("[pip, install, datasets]", []),
        ("[bash]", []),
    ],
)
def test_a_set_up_step_may_install_anything_but_the_engine(repo, step, expected):
    repo.append(repo.launch, f"  setup: [{step}]\n")
    repo.run("changelog", "add")
    assert repo.rules() == expected


def test_a_library_function_patches_only_the_scripts_that_call_it(scripted):
    scripted.append("benchmarks/benchmark_lib.sh", "newer() { uv pip install -U vllm; }\n")
    assert errors(scripted) == []
    scripted.either("", "retry 3 newer")
    scripted.log(KIMI, "Newer")
    assert errors(scripted) == ["engine-patch"]


def test_a_library_s_python_patches_only_the_scripts_that_run_it(scripted):
    scripted.write({"utils/fix.py": "Path(find_spec('vllm').origin).write_text('')\n"})
    scripted.append("benchmarks/benchmark_lib.sh", "fix() { python3 /workspace/utils/fix.py; }\n")
    assert errors(scripted) == []
    scripted.either("", "fix")
    scripted.log(KIMI, "Fix")
    assert errors(scripted) == ["engine-patch"]


@pytest.mark.parametrize(
    "code",
    [
        "cat > /tmp/a.diff <<E\n@@ -1 +1 @@\n+FIRST\nE\ngit apply /tmp/a.diff",
        "curl -o /tmp/a https://example.com/FIRST.diff\npatch -p1 < /tmp/a",
        "git clone -b FIRST https://example.com/a/vllm /tmp/a\npip install /tmp/a",
    ],
)
def test_a_command_that_stays_the_same_needs_a_waiver_when_its_input_changes(scripted, code):
    scripted.either("", code)
    scripted.merge()
    scripted.add_flag("", "--seed 1")
    scripted.log(KIMI, "Set --seed")
    assert errors(scripted) == []
    scripted.edit(scripted.launch, "FIRST", "SECOND")
    assert errors(scripted) == ["engine-patch"]


def test_dropping_one_of_two_patches_needs_no_waiver(scripted):
    scripted.write({f"{scripted.folder}/{name}.patch": PATCH + name for name in "ab"})
    second = 'patch -p1 < "$(dirname "$0")/b.patch"\n'
    scripted.either("", second.replace("b.patch", "a.patch") + second)
    scripted.merge()
    scripted.edit(scripted.launch, second, "")
    scripted.run("changelog", "add")
    assert scripted.rules() == []


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (f'M="-v $PWD/envs.py:{SITE}/vllm/envs.py:ro"; docker run $M i', ["engine-patch"]),
        ("D=/tmp/vllm-next\nexport PYTHONPATH=$D:$PYTHONPATH", ["engine-patch?"]),
        ("export PYTHONPATH=/sgl-workspace/aiter:/workspace/utils", []),
        (f"export LD_LIBRARY_PATH=/usr/lib:{SITE}/vllm", []),
    ],
)
def test_code_that_hides_the_engines_own_is_found(scripted, code, expected):
    scripted.either("", code)
    scripted.run("changelog", "add")
    assert scripted.rules() == expected


@pytest.mark.parametrize(
    "code",
    [
        "curl -sL https://example.com/1.diff | git -C /src apply -",
        "python3 -m pip install --no-deps 'sglang[all]>=0.5'",
        "pip install git+https://github.com/fork/vllm.git@fix",
        "pip install /wheels/vllm-0.20.0+fix-cp38-abi3-linux.whl",
        'agentic_pip_install --force-reinstall "vllm==0.26"',
        "bash -lc 'cd /src && patch -p1 < x.patch'",
        "git -C /src -c user.name=x apply --3way x.patch",
        "/usr/bin/env patch -p1 < x.patch",
        f"rm {SITE}/vllm/fused.py",
        f"sed -i s/datasets/x/ {SITE}/vllm/envs.py",
        "cd /sgl-workspace/aiter\npip install -e .",
        "cd /sgl-workspace/sglang && git checkout abc123",
        "D=$(python3 -c 'import vllm; print(vllm.__path__[0])')\ncp fix.py \"$D/fix.py\"",
        f"F={SITE}/vllm/envs.py\nsudo sed -Ei 's/a/b/' $F",
        f"cat > {SITE}/vllm/new.py <<E\npass\nE",
        "python3 - <<'E' || exit 1\ns = find_spec('vllm')\nPath(s.origin).write_text('')\nE",
        "$PY - <<E\nfrom sglang.srt import layers\nopen(layers.__file__, 'a').write('')\nE",
        "cat > /tmp/fix.py <<E\nat = lambda p: find_spec(p).origin\nopen(at('vllm'), 'w')\nE",
        "D=/tmp/next\ngit clone -q https://example.com/a/ATOM.git $D\ncd $D\npip install -e .",
        "git clone https://example.com/a/sglang src\nuv pip install -e 'src/python[all]'",
        "pip install --no-deps sgl-deep-gemm==0.1",
        "cat > /tmp/hooks/sitecustomize.py <<E\nimport builtins\nE",
    ],
)
def test_each_way_to_alter_an_engine_is_seen(code):
    assert len(ShellFile(code.encode()).alterations) == 1


@pytest.mark.parametrize(
    "code",
    [
        "# pip install vllm\necho 'patch -p1; pip install vllm'",
        "pip install -q vllm-router sglang-router transformers==5.0.0",
        "pip install --extra-index-url https://wheels.example.com/vllm/ pandas",
        "pip show vllm; python3 -c 'import vllm; print(vllm.__file__)' > /workspace/version.txt",
        f"cp {SITE}/vllm/version.py /workspace/; sed -n 1p {SITE}/vllm/envs.py",
        f"sed -i s/a/b/ {SITE}/lm_eval/api.py",
        "sed -i 's/a/b/' \"$MODEL_PATH/config.json\"",
        "cd /sgl-workspace\nvllm serve m > server.log\ncat > options.yml <<E\na: 1\nE",
        "git apply --check x.patch",
        "command -v patch || apt-get install -y patch; patch --version",
        "echo pip install vllm",
        "cat > $D/sitecustomize.py <<E\nimport lm_eval\nE",
        "cp lm_eval_hooks.py $D/sitecustomize.py",
        "git clone https://example.com/a/vllm src\ncd src\npip install -r requirements/test.txt",
        "look() { cd /sgl-workspace/sglang; }\ncp /a/tool.py tool.py",
    ],
)
def test_what_leaves_the_engine_alone_is_no_patch(code):
    assert ShellFile(code.encode()).alterations == []


@pytest.mark.parametrize(
    "code",
    [
        'FIX="$(dirname "$0")/fix.patch"\n# patch -p1 < "$FIX"',
        'FIX="$(dirname "$0")/fix.patch"; COPY=$FIX\necho "$COPY"',
        'FIX="$(dirname "$0")/fix.patch"\nmend() { patch -p1 < "$FIX"; }\n# fix',
        ": <<'OFF'\npatch -p1 < $(dirname $0)/fix.patch\nOFF",
    ],
)
def test_a_patch_that_only_dead_code_names_is_unused(scripted, code):
    scripted.write({f"{scripted.folder}/fix.patch": PATCH})
    scripted.either("", code)
    scripted.log(KIMI, "Prepare")
    assert scripted.rules() == ["unused-file"]


def test_only_inputs_must_be_used(scripted):
    scripted.git("mv", f"{scripted.folder}/kimik2.5_int4_h200.sh", "benchmarks/retired.sh")
    scripted.edit(scripted.master, scripted.config(KIMI_H200), "")
    scripted.write(
        {
            "benchmarks/README.md": "Notes\n",
            "docs/example.patch": PATCH,
            "benchmarks/templates/a.jinja": "{{ a }}",
            "benchmarks/mounts/site.conf": "a\n",
            "runners/launch.sh": "cp $REPO/benchmarks/mounts/site.conf /etc\n",
            ".gitignore": "*.log\n",
            "benchmarks/server.log": "ignored\n",
        }
    )
    scripted.add_flag("", '--chat-template "/workspace/benchmarks/templates/a.jinja"')
    scripted.run("changelog", "add")
    assert scripted.rules() == []
    scripted.write({"benchmarks/templates/b.jinja": "", f"{scripted.folder}/later.sh": "true\n"})
    assert scripted.rules() == ["unused-file", "unused-file?"]


def test_what_a_used_link_leads_to_is_used(scripted):
    scripted.write({"benchmarks/common/kimi.sh": scripted.script(), "benchmarks/v2/a.jinja": ""})
    (scripted.root / scripted.launch).unlink()
    links = {scripted.launch: "../../kimi.sh", "benchmarks/kimi.sh": "common/kimi.sh"}
    links |= {"benchmarks/templates": "v2", "benchmarks/idle.sh": "kimi.sh"}
    for link, target in links.items():
        (scripted.root / link).symlink_to(target)
    scripted.add_flag("", "--chat-template benchmarks/templates/a.jinja")
    scripted.run("changelog", "add")
    assert [finding.file for finding in scripted.gate()] == ["benchmarks/idle.sh"]
    scripted.commit()
    assert [finding.file for finding in scripted.gate("--head", "HEAD")] == ["benchmarks/idle.sh"]


def test_a_file_that_only_a_setting_names_is_used(scripted):
    pool = "{num-worker: 1, tp: 8, additional-settings: [EVAL_CONFIG_FILE=recipes/eval.yaml]}"
    config = scripted.config("dsr1-fp8-b200-dynamo", arm=f"prefill: {pool}, decode: {pool}")
    scripted.append(scripted.master, config.replace("false", "true"))
    scripted.write({"benchmarks/multi_node/srt-slurm-recipes/eval.yaml": "a: 1\n"})
    scripted.run("changelog", "add")
    assert scripted.rules() == []


def test_a_recipe_uses_the_files_in_its_flags_and_not_those_of_a_dead_branch(repo):
    repo.write({"recipes/chat.jinja": "{{ a }}", "patches/fix.patch": PATCH})
    repo.add_flag("chat-template: recipes/chat.jinja", "")
    repo.append(
        repo.launch, "  when: [{if: tp > 8, patches: [{file: patches/fix.patch, dir: /a}]}]"
    )
    repo.run("changelog", "add")
    assert [(f.rule, f.file) for f in repo.gate()] == [("unused-file", "patches/fix.patch")]
    repo.merge()
    repo.edit("recipes/chat.jinja", "a", "b")
    assert repo.rules() == ["changelog-missing"]
    assert repo.json("diff")[0]["changes"] == ["Edit recipes/chat.jinja"]


@pytest.mark.parametrize("declared", [True, False])
def test_speculation_needs_the_chat_template(both, declared):
    both.add_flag(
        "speculative-config: {method: mtp}", """--speculative-config '{"method":"mtp"}'"""
    )
    if declared:
        both.edit_kimi("tp: 8", "tp: 8, spec-decoding: draft_model")
    both.either("# workload: {chat-template: true}", "# --use-chat-template")
    both.run("changelog", "add")
    (finding,) = both.gate()
    assert (finding.rule, finding.file) == ("chat-template", both.launch)

    if both.scripts:
        both.edit(both.launch, "--result-dir", "--use-chat-template --result-dir")
    else:
        both.edit(both.launch, "# workload", "workload")
    assert errors(both) == []


def test_vllms_short_flags_for_speculation_need_the_template_too(both):
    both.add_flag("spec-method: mtp", "--spec-method mtp")
    both.run("changelog", "add")
    assert both.rules() == ["chat-template"]


def test_speculation_that_lacked_the_template_before_is_not_reported(repo):
    repo.edit_kimi("tp: 8", "tp: 8, spec-decoding: mtp")
    repo.merge()
    repo.run("config", "bump", KIMI, "--image", "vllm/vllm-openai:v0.16.0")
    assert repo.rules() == []


def test_new_differences_from_the_official_recipe_are_a_warning(both):
    both.write({"tokendyno.yaml": f"vllm-recipes: {shared('data/vllm-recipes')}\n"})
    both.edit_kimi("moonshotai/Kimi-K2.5", "nvidia/Kimi-K2.5-NVFP4")
    both.add_flag(
        "kv-cache-dtype: auto, reasoning-parser: kimi_k2, enforce-eager: true",
        "--kv_cache_dtype=auto --reasoning-parser kimi_k2 --enforce-eager",
    )
    both.run("changelog", "add")
    (drift,) = both.gate()
    assert (drift.rule, drift.severity, drift.file) == ("recipe-drift", "warning", both.launch)
    assert (
        "it lacks VLLM_USE_FLASHINFER_MOE_FP4=1, has --kv-cache-dtype auto in place of fp8, "
        "adds --enforce-eager. "
    ) in drift.message
    both.merge()
    both.run("config", "bump", "kimi*", "--image", "vllm/vllm-openai:v0.16.0")
    assert both.rules() == []


def test_the_keys_of_vllms_config_file_count_as_flags(scripted):
    scripted.edit_kimi("moonshotai/Kimi-K2.5", "nvidia/Kimi-K2.5-NVFP4")
    scripted.either("", "cat > c.yaml <<E\nkv-cache-dtype: auto\nE")
    scripted.add_flag("", "--config c.yaml")
    scripted.run("changelog", "add")
    (drift,) = scripted.gate("--vllm-recipes", shared("data/vllm-recipes"))
    assert "has --kv-cache-dtype auto in place of fp8" in drift.message
    assert "--config" not in drift.message


def test_the_official_recipe_has_overrides_for_each_vendor(repo):
    repo.run("config", "clone", KIMI, "kimi-amd", "--runner", "mi355x")
    repo.run("config", "clone", KIMI, B300, "--runner", "b300")
    (drift,) = repo.gate("--vllm-recipes", shared("data/vllm-recipes"))
    assert drift.message.startswith("kimi-amd differs")
    assert "lacks VLLM_ROCM_USE_AITER=1" in drift.message
    assert "no models" in repo.run("gate", "--vllm-recipes", "nowhere", status=2).stderr
