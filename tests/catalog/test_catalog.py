"""Master files and runners: every form that was valid in its day loads, and mistakes are named."""

import gzip
import json
from collections import Counter

import jsonschema
import pytest
import yaml

from support.catalogs import MASTER, RUNNERS, agentic, arm, config, fixed, roles, write_catalog
from support.harness import shared, tokendyno, tokendyno_json, write
from tokendyno.base.errors import InputError
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.cases import cases
from tokendyno.catalog.jsonschemas import master_schema, runners_schema
from tokendyno.catalog.keys import matching
from tokendyno.catalog.load import read_catalog, survey_catalog

ONE = arm(tp=8, conc_list=[4])
GOOD = config(fixed(ONE))
ROUTER = {"name": "r", "version": "1"}


def cases_in(root):
    return [declared.case for declared in cases(read_catalog(DiskTree(root)))]


def problems_in(root):
    with pytest.raises(InputError) as error:
        read_catalog(DiskTree(root))
    return error.value.problems


def test_the_march_catalog_plans_its_2061_points_and_is_left_untouched():
    root = shared("data/catalog-2026-03")
    expected = json.loads(
        gzip.decompress(shared("data/expected/points-2026-03.json.gz").read_bytes())
    )
    before = sorted(root.rglob("*"))
    points = tokendyno_json("-C", root, "plan")
    found = Counter(tuple(p[name.replace("-", "_")] for name in expected[0]) for p in points)
    assert found == Counter(tuple(row.values()) for row in expected)
    assert (len(points), sorted(root.rglob("*"))) == (2061, before)


@pytest.mark.parametrize("masters", ["configs", ".github/configs"])
@pytest.mark.parametrize("runners", ["configs", ".github/configs"])
@pytest.mark.parametrize("labels", [{"b200": ["n0"]}, {"labels": {"b200": ["n0"]}}])
def test_the_layouts_and_forms_mix_freely(tmp_path, masters, runners, labels):
    earlier = config(None, seq_len_configs=fixed(ONE)["fixed-seq-len"])
    files = {
        f"{masters}/amd-master.yaml": {"old": earlier},
        f"{masters}/own-master.yaml": {"new": GOOD},
        f"{masters}/deprecated/amd-master.yaml": {"old": GOOD},
        f"{runners}/runners.yaml": labels,
    }
    write(tmp_path, {name: yaml.dump(data) for name, data in files.items()})
    old, new = cases_in(tmp_path)
    assert old == new
    assert read_catalog(DiskTree(tmp_path)).runners.labels == {"b200": ["n0"]}


def test_a_link_from_the_earlier_layout_repeats_no_key(tmp_path):
    write_catalog(tmp_path, {"a": GOOD})
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/configs").symlink_to("../configs")
    assert len(cases_in(tmp_path)) == 1


def test_earlier_agentic_forms_load(tmp_path):
    def offloading(**fields):
        return arm(tp=8, conc_list=[4], **fields)

    scenarios = [
        agentic(offloading(offloading="none"), offloading(offloading="ssd")),
        agentic(offloading(offloading="lmcache-mp"), duration=900),
        agentic(offloading(kv_offloading="dram", kv_offload_backend="hicache")),
    ]
    write_catalog(tmp_path, {f"c{n}": config(each) for n, each in enumerate(scenarios)})
    assert [(c.kv_offloading, c.kv_offload_backend, c.duration) for c in cases_in(tmp_path)] == [
        ("none", None, 1800),
        ("ssd", {"name": "ssd"}, 1800),
        ("dram", {"name": "lmcache-mp"}, 900),
        ("dram", {"name": "hicache"}, 3600),
    ]


def test_disagg_needs_no_transfer_and_a_role_may_have_no_workers(tmp_path):
    split = fixed(roles(decode={"num-worker": 0}, conc_list=[8, 4]))
    write_catalog(tmp_path, {"a": config(split, multinode=True, disagg=True)}, {"h100": ["n0"]})
    assert [(c.conc, c.tp, c.gpus) for c in cases_in(tmp_path)] == [(8, 0, 8), (4, 0, 8)]


def test_anchors_quotes_and_spelt_out_defaults_give_the_plain_file_s_cases(tmp_path):
    plain = config(fixed(arm(tp=8, dp_attn=True, conc_start=4, conc_end=12)), model_prefix="1.10")
    write_catalog(tmp_path / "plain", {"a": plain})
    text = """
        .common: &common {image: "engine:v1 ", model: org/Model, runner: h100, multinode: "false"}
        a:
          <<: *common
          runner: b200
          model-prefix: 1.10
          precision: fp8
          framework: vllm
          scenarios:
            agentic-coding:
            fixed-seq-len:
            - isl: "8192"
              osl: 1_024
              search-space:
              - {tp: "8", ep: null, pp: 1, dp-attn: yes, conc-start: "4", conc-end: "12"}
    """
    assert cases_in(write(tmp_path / "odd", {MASTER: text})) == cases_in(tmp_path / "plain")
    assert [case.conc for case in cases_in(tmp_path / "odd")] == [4, 8, 12]


def _multi(*arms, **fields):
    return config(fixed(*arms), multinode=True, **fields)


@pytest.mark.parametrize(
    ("written", "at", "cause"),
    [
        (config(fixed(arm(tp=8, conc_start=4, conc_stop=8))), "conc-stop", 'mean "conc-end"'),
        (config(fixed(ONE), image=None), "a:", '"image" is missing'),
        (config(fixed(ONE), image=""), "image", "is empty"),
        (config(fixed(ONE), image="llama.cpp=8646"), "image", '"conda:llama.cpp=8646"'),
        (config(None), "a:", "no scenario"),
        (config({"fixed-seq-lens": []}), "fixed-seq-lens", 'mean "fixed-seq-len"'),
        (config(fixed(ONE), seq_len_configs=[]), "seq-len-configs", "Keep one"),
        (config(fixed(arm(tp=8))), "tp", 'needs "conc-list"'),
        (config(fixed(arm(tp=8, conc_list=[]))), "tp", 'needs "conc-list"'),
        (config(fixed(arm(tp=8, conc_end=8))), "tp", 'needs "conc-list"'),
        (config(fixed(ONE | arm(conc_start=1, conc_end=2))), "conc-start", "both"),
        (config(fixed(arm(tp=8, conc_start="16", conc_end=8))), "conc-start", "is above"),
        (config(fixed(arm(tp=8, conc_list=[4, 0]))), "- 0", "above 0"),
        (config(fixed(arm(conc_list=[4]))), "conc-list", '"tp" is missing'),
        (config(fixed(ONE | {"tp": True})), "tp", "whole number"),
        (config(fixed(ONE | {"tp": 2.5})), "tp", "whole number"),
        (config(fixed(ONE | {"dcp-size": 3})), "dcp-size", "does not divide"),
        (config(fixed(ONE | {"spec-decoding": "MTP"})), "spec-decoding", 'mean "mtp"'),
        (config(fixed(ONE), disagg=True), "disagg", "multinode: true"),
        (config(fixed(roles(conc_list=[4]))), "prefill", "multinode: true"),
        (config(fixed(ONE | {"router": ROUTER}), router=dict(ROUTER)), "router", "both"),
        (_multi(ONE), "tp", '"prefill" and "decode"'),
        (_multi(roles(conc_list=[4], pp=2)), "pp", "Move it"),
        (_multi(roles({"dcp-size": 3}, conc_list=[4])), "dcp-size", "does not divide"),
        (_multi(roles(decode={"hardware": "h200"}, conc_list=[4])), "hardware", "both roles"),
        (_multi(roles(conc_list=[4], kv_p2p_transfer="a"), kv_p2p_transfer="a"), "kv-p2p", "both"),
        (config(agentic(ONE | arm(kv_offloading="dram"))), "kv-offloading", "needs a"),
        (config(agentic(ONE | arm(kv_offload_backend="x"))), "kv-offload-backend", "needs"),
        (config(agentic(ONE | arm(offloading="cpu", kv_offloading="none"))), "offloading", "Keep"),
        (config(agentic(ONE, dram_utilization=80)), "dram-utilization", "at most 1"),
        ("text", "a:", "a mapping"),
    ],
)
def test_a_mistake_is_told_once_at_its_line(tmp_path, written, at, cause):
    (problem,) = problems_in(write_catalog(tmp_path, {"a": written}))
    assert (problem.file, problem.message[:3]) == (MASTER, "a: ")
    assert cause in problem.message
    assert at in (tmp_path / MASTER).read_text().splitlines()[problem.line - 1]


def test_the_mistakes_of_all_files_and_configs_are_told_at_once(tmp_path):
    twice_wrong = config(fixed(arm(tp="x", conc_start=8, conc_end=4)))
    write_catalog(tmp_path, {"a": twice_wrong, "b*": GOOD, "c": GOOD}, {"labels": {"b200": "n0"}})
    write(
        tmp_path, {"configs/amd-master.yaml": yaml.dump({"c": GOOD}), "configs/x-master.yaml": "["}
    )
    with (tmp_path / MASTER).open("a") as file:
        file.write(yaml.dump({"d": GOOD}) * 2)
    done = tokendyno("-C", tmp_path, "matrix", "full-sweep", status=2)
    causes = ["whole number", "is above", "wildcard", "also at configs/amd-master.yaml:1"]
    causes += ['"d" is repeated', "must be a list", "not valid YAML"]
    lines = done.stderr.splitlines()
    assert [cause in line for cause, line in zip(causes, lines, strict=True)] == [True] * 7
    assert done.stdout == ""


def test_a_survey_keeps_the_good_configs_beside_broken_ones(tmp_path):
    write_catalog(tmp_path, {"good": GOOD, "bad": config(fixed(arm(tp=8)))})
    catalog = survey_catalog(DiskTree(write(tmp_path, {RUNNERS: "["})))
    assert (list(catalog.configs), list(catalog.broken)) == (["good"], ["bad"])
    assert [problem.file for problem in catalog.file_problems] == [RUNNERS]
    assert catalog.place("good", "model") == (MASTER, 3)
    assert [declared.config for declared in cases(catalog, ["*"])] == ["good"]


@pytest.mark.parametrize(("files", "cause"), [({}, "tokendyno init"), ({MASTER: ""}, "no config")])
def test_a_workspace_with_no_config_says_so(tmp_path, files, cause):
    assert cause in problems_in(write(tmp_path, files))[0].message


def test_a_catalog_past_the_limit_on_points_is_refused(tmp_path):
    wide = config(fixed(*[arm(tp=1, conc_start=1, conc_end=2**30)] * 1000))
    (problem,) = problems_in(write_catalog(tmp_path, dict.fromkeys("abcde", wide)))
    assert problem.message.startswith("d: the catalog passes 100,000 points")


def test_a_label_has_the_gpus_of_its_nodes(tmp_path):
    labels = {"gb200": ["n0"], "cluster:gb200-a": ["n0"], "mixed": ["n0", "unknown"]}
    hardware = {"cluster:gb200-a": {"gpus-per-node": 4}}
    write_catalog(tmp_path, {"a": GOOD}, {"labels": labels, "hardware": hardware})
    catalog = read_catalog(DiskTree(tmp_path))
    assert [catalog.gpus_per_node(label) for label in [*labels, "absent"]] == [4, 4, None, None]


def test_in_a_changelog_pattern_only_the_star_is_wild():
    keys = ["a1", "a?", "a[1]"]
    assert [matching(p, keys) for p in ("a*", "a?", "a[1]")] == [keys, ["a?"], ["a[1]"]]


@pytest.mark.parametrize("folder", ["catalog-2026-08/configs", "catalog-2026-03/.github/configs"])
def test_the_json_schemas_take_real_files_and_refuse_a_typo(folder):
    def read(name):
        return yaml.load(shared(f"data/{folder}/{name}").read_text(), yaml.CSafeLoader)

    jsonschema.validate(read("amd-master.yaml") | {".anchors": {"image": "x"}}, master_schema())
    jsonschema.validate(read("runners.yaml"), runners_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"a": GOOD | {"imgae": "x"}}, master_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"a": config(fixed(ONE | {"tp": 0}))}, master_schema())
