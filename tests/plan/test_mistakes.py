import re

import pytest

from support.harness import tokendyno, write
from support.planning import declare, mistakes, planned


@pytest.mark.parametrize(
    ("recipe", "line", "words"),
    [
        ("extends: vlm", 2, 'Did you mean "vllm"?'),
        ("extends: r", 2, "in a circle: r -> r"),
        ("extends: vllm\narg: {a: 1}", 3, 'Did you mean "args"?'),
        ("env: {A: 1}", 1, "starts nothing"),
        ("command: serve --port 1", 2, "list of words"),
        ("extends: vllm\nargs:\n  a: '{{ concc }}'", 4, 'Did you mean "conc"?'),
        ("extends: vllm\nargs:\n  a: '{{ conc '", 4, "does not resolve"),
        ("extends: vllm\nargs:\n  a: '{{ 1 // 0 }}'", 4, "by zero"),
        ("extends: vllm\nargs:\n  a: '{{ port + 1 }}'", 4, "ports.NAME"),
        ("extends: vllm\nargs:\n  a: '{{ port | int }}'", 4, "ports.NAME"),
        ("extends: vllm\nargs:\n  a: '{{ conc.__class__ }}'", 4, "unsafe"),
        ("extends: vllm\nargs:\n  a: '{{ 9 ** (9 ** 9) }}'", 4, "too large"),
        ("extends: vllm\nargs:\n  a: 'x{{ duration }}'", 4, "does not have"),
        ("extends: vllm\nwhen:\n  - if: dp_atn", 4, 'Did you mean "dp_attn"?'),
        ("extends: vllm\nwhen:\n  - if: dp-attn", 4, 'Did you mean "dp_attn"?'),
        ("extends: vllm\nwhen: {if: dp_attn}", 3, 'Start each item with "- "'),
        ("extends: vllm\nargs: [--enforce-eager]", 3, 'Write "name: value"'),
        ("extends: vllm\nargs:\n  enforce-eager:", 4, "Write true for a bare flag"),
        ("extends: vllm\nargs:\n  a-b: 1\n  a_b: 2", 5, "one option"),
        ("extends: sglang\nargs:\n  trust-remote-code: false", 4, "no known negation"),
        ("extends: vllm\nargs:\n  max-model-len: 191", 4, "shorter than the workload's 192"),
        ("extends: sglang\nargs:\n  context-length: 100", 4, "context is 100"),
        ("extends: trt\nargs:\n  max-seq-len: 100", 4, "context is 100"),
        ("extends: llama.cpp\nargs:\n  c: 400", 4, "context is 100"),
        ("extends: vllm\nworkload:\n  requests: 0", 4, "a whole number from 1 to"),
        ("extends: vllm\nworkload:\n  range-ratio: 80", 4, "a number from 0 to 1"),
        ("extends: vllm\nworkload:\n  trace: gone.jsonl", 4, 'no file "gone.jsonl"'),
        ("extends: vllm\npatches:\n  - {file: gone, dir: /x}", 4, 'no file "gone"'),
        ("extends: vllm\nfiles:\n  ../x: y", 4, "leaves the folder"),
        ("extends: vllm\nenv:\n  HF_TOKEN: hf_hidden", 4, "secrets: [HF_TOKEN]"),
        ("extends: vllm\nargs:\n  api-key: hf_hidden", 4, "secret"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_a_fix(tmp_path, recipe, line, words):
    (message,) = mistakes(tmp_path, recipe)
    assert message.startswith(f"recipes/r.yaml:{line}: ")
    assert words in message
    assert "hf_hidden" not in message


def test_a_section_whose_lines_are_all_commented_out_is_no_mistake(tmp_path):
    assert mistakes(tmp_path, "extends: vllm\nenv:\n  # A: 1\nwhen:\nargs:\n  host:") == []


def test_a_context_that_just_holds_the_workload_is_enough(tmp_path):
    assert mistakes(tmp_path, "extends: vllm\nargs: {max-model-len: 192}") == []
    assert mistakes(tmp_path, "extends: llama.cpp\nargs: {c: 200, kv-unified: true}") == []


@pytest.mark.parametrize(
    "files",
    [
        {"tokendyno.yaml": "fleet: {b200: {gpus-per-node: 4}}"},
        {"configs/runners.yaml": "labels: {b200: [a]}\nhardware: {b200: {gpus-per-node: 4}}"},
    ],
)
def test_more_gpus_than_the_runner_has_is_a_mistake(tmp_path, files):
    write(tmp_path, files)
    assert mistakes(tmp_path, "extends: vllm", {"tp": 4}) == []
    (message,) = mistakes(tmp_path, "extends: vllm", {"tp": 4, "pp": 2})
    assert message.startswith("configs/test-master.yaml:")
    assert "needs 8 GPUs" in message


def test_two_recipes_for_a_config_are_both_named(tmp_path):
    write(tmp_path, {"recipes/a.yaml": "a: {extends: vllm, configs: ['*']}"})
    (message,) = mistakes(tmp_path, "extends: vllm")
    assert message.startswith("recipes/r.yaml:3: ")
    assert "recipes/a.yaml:1" in message


def test_the_mistakes_of_every_file_are_reported_at_once(tmp_path):
    declare(tmp_path, "extends: vllm\nargs: {a: '{{ nope }}'}\nenv: {B: '{{ never }}'}")
    broken = {
        "configs/z-master.yaml": "z: 1",
        "recipes/z.yaml": "z: [1",
        "tokendyno.yaml": "flet: 1",
    }
    write(tmp_path, broken)
    done = tokendyno("plan", "--json", cwd=tmp_path, status=2)
    places = {line.split(": ")[0] for line in done.stderr.splitlines()}
    assert places == {f"{name}:1" for name in broken} | {"recipes/r.yaml:3", "recipes/r.yaml:4"}
    assert done.stdout == ""


def test_what_would_mislead_is_a_warning(tmp_path):
    (warning,) = planned(tmp_path, "extends: vllm\nargs: {tp: 4}").warnings
    assert "take 4 GPUs, but figures are divided by the arm's 2" in warning.message
    speculative = {"tp": 2, "spec-decoding": "mtp"}
    (warning,) = planned(tmp_path, "extends: vllm\nargs: {sc.method: mtp}", speculative).warnings
    assert "chat-template" in warning.message
    (warning,) = planned(tmp_path, "extends: vllm\neval: true").warnings
    assert "if: eval" in warning.message


def test_a_recipe_that_names_no_config_is_a_warning(tmp_path):
    declare(tmp_path, "extends: vllm", key="model-a")
    write(tmp_path, {"recipes/b.yaml": "b: {extends: vllm, configs: [model-b]}"})
    assert 'matches no config. Did you mean "model-a"?' in tokendyno("plan", cwd=tmp_path).stderr


@pytest.mark.parametrize(("numbers", "status"), [("512, 1,024", 2), ("4,8,128", 0)])
def test_a_comma_that_may_part_thousands_is_ambiguous(tmp_path, numbers, status):
    master = declare(tmp_path, "command: [run]") / "configs/test-master.yaml"
    master.write_text(re.sub(r"conc-list:\s+- 4", f"conc-list: [{numbers}]", master.read_text()))
    said = tokendyno("plan", cwd=tmp_path, status=status).stderr
    assert ("1,024 could be one number or two" in said) == bool(status)


def test_an_option_that_is_given_twice_is_ambiguous(tmp_path):
    flags = "--arg", "slots=1", "--arg", "slots=2"
    said = tokendyno("plan", *flags, cwd=declare(tmp_path, "command: [run]"), status=2).stderr
    assert "--arg slots is given twice" in said
