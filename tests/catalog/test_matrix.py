"""The matrix: InferenceX's rows for its own catalog, and its rules on others."""

import gzip
import json

import pytest

from support.catalogs import agentic, arm, config, fixed, roles, write_catalog
from support.harness import shared, tokendyno, tokendyno_json
from tokendyno.base.errors import InputError
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.cases import cases
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import read_catalog
from tokendyno.inferencex.matrix import matrix

RANGE = arm(conc_start=4, conc_end=64)
NODES = {"b200": ["b200-a_0", "b200-b_0", "b200-a_1"]}
DRAM = arm(kv_offloading="dram", kv_offload_backend={"name": "native"}, conc_list=[4])


@pytest.fixture
def rows(tmp_path):
    def rows(configs, *names, runners=None, keys=(), **filters):
        """The named fields of each row, or the one field alone."""
        catalog = read_catalog(DiskTree(write_catalog(tmp_path, configs, runners)))
        printed = json.loads(json.dumps(matrix(catalog, keys, Filters(**filters)).rows))
        found = [tuple(row.get(name) for name in names) for row in printed]
        return found if len(names) > 1 else [value for (value,) in found]

    return rows


def multi(scenarios, **fields):
    return config(scenarios, multinode=True, **fields)


@pytest.mark.parametrize("number", range(10))
def test_inferencex_s_command_lines_print_its_rows(number):
    recorded = gzip.decompress(shared("data/expected/matrix-2026-08.json.gz").read_bytes())
    case = json.loads(recorded)[number]
    done = tokendyno("matrix", *case["args"], cwd=shared("data/catalog-2026-08"))
    assert json.loads(done.stdout) == case["rows"]


@pytest.mark.parametrize(
    ("filters", "single_range", "other_fixed", "any_agentic"),
    [
        ({}, [4, 8, 16, 32, 64], [4, 8, 16, 32, 64], [4, 8, 16, 32, 64]),
        ({"min_conc": 8, "step_size": 4}, [8, 32, 64], [16, 64], [16, 64]),
        ({"min_conc": 5, "max_conc": 24}, [5, 10, 20, 24], [8, 16], [8, 16]),
        ({"min_conc": 17, "max_conc": 20}, [17, 20], [20], []),
        ({"max_conc": 2}, [2], [2], []),
        ({"min_conc": 65}, [], [], []),
        ({"max_conc": 0}, [], [], []),
        ({"conc": (64, 4, 5)}, [4, 64], [4, 64], [4, 64]),
    ],
)
def test_bounds_move_a_single_node_range_and_filter_the_rest(
    rows, filters, single_range, other_fixed, any_agentic
):
    assert rows({"a": config(fixed(RANGE | {"tp": 8}))}, "conc", **filters) == single_range
    whole = rows({"a": multi(fixed(roles(**RANGE)))}, "conc", **filters)
    assert whole == ([other_fixed] if other_fixed else [])
    assert rows({"a": config(agentic(RANGE | {"tp": 8}))}, "conc", **filters) == any_agentic


def test_a_list_keeps_its_order(rows):
    listed = {"a": config(fixed(arm(tp=8, conc_list=[32, 4, 16])))}
    assert rows(listed, "conc", min_conc=5) == [32, 16]


def test_max_tp_drops_and_max_ep_clamps_only_single_node_fixed_arms(rows):
    big, small = arm(tp=8, ep=8, conc_list=[1]), arm(tp=4, ep=4, conc_list=[2])
    configs = {
        "a": config(fixed(big, small) | agentic(big)),
        "b": multi(fixed(roles(conc_list=[3]))),
    }
    found = rows(configs, "conc", "tp", "ep", max_tp=4, max_ep=2)
    assert found == [(2, 4, 2), (1, 8, 8), ([3], None, None)]


def test_lengths_are_named_and_their_filter_keeps_agentic_rows(rows):
    one = arm(tp=8, conc_list=[4], spec_decoding="draft_model")
    configs = {
        "a": config(fixed(one, isl=1024, osl=8192) | agentic(one)),
        "b": config(fixed(one, isl=1024, osl=1024)),
    }
    traced = ("m_tp8_conc4_kvnone_spec-draft_model", None)
    for lengths in ("1k8k", "1024_8192", "1024/8192"):
        found = rows(configs, "exp-name", "max-model-len", seq_lens=(lengths,))
        assert found == [("m_1024_8192", 9472), traced]
    assert rows(configs, "exp-name", scenario_type=("fixed-seq-len",)) == ["m_1024_8192", "m_1k1k"]


def test_single_node_evals_are_the_highest_and_the_upper_median_across_configs(rows):
    configs = {
        "a": config(fixed(arm(tp=8, conc_list=[8, 16, 32, 64]))),
        "b": config(fixed(arm(tp=4, conc_list=[64, 128]), arm(tp=4, dp_attn=True, conc_list=[16]))),
        "c": config(fixed(arm(tp=2, conc_list=[256]), isl=1024)),
    }
    marked = [(8, 64), (4, 64), (4, 128), (4, 16)]
    assert rows(configs, "tp", "conc", evals_only=True) == marked
    assert rows(configs, "run-eval").count(True) == 4
    assert not any(rows(configs, "run-eval", no_evals=True))


def test_a_multi_node_eval_is_the_highest_of_its_topology_and_the_earlier_row_wins(rows):
    configs = {
        "a": multi(fixed(roles(conc_list=[16]), roles(conc_list=[64, 32]))),
        "b": multi(fixed(roles(conc_list=[64]), roles({"tp": 4}, conc_list=[8]))),
    }
    assert rows(configs, "eval-conc") == [None, 64, None, None]
    merged = rows(configs, "conc", "eval-all-concs", "eval-conc", all_evals=True)
    assert merged == [([16, 32, 64], True, None), ([8], True, None)]


def test_agentic_evals_are_marked_only_on_request(rows):
    configs = {
        "a": config(agentic(arm(tp=8, conc_list=[1, 2]), arm(tp=4, conc_list=[2]))),
        "b": multi(agentic(roles(conc_list=[32, 16]), roles({"tp": 4}, conc_list=[8]))),
    }
    assert not any(rows(configs, "run-eval"))
    assert rows(configs, "tp", "conc", evals_only=True) == [(8, 2), (None, [32])]
    assert rows(configs, "conc", "eval-conc", all_evals=True)[3:] == [([16, 32], 32), ([8], 8)]


def test_a_node_filter_gives_a_row_for_each_node_before_evals_are_marked(rows):
    configs = {
        "a": config(fixed(arm(tp=8, conc_list=[4, 16]))),
        "b": multi(agentic(roles(conc_list=[1, 2]))),
        "c": config(fixed(arm(tp=8, conc_list=[4])), runner="absent"),
    }
    found = rows(configs, "runner", "conc", "run-eval", runners=NODES, runner_node_filter="-a")
    assert [(runner[-1], *rest) for runner, *rest in found] == [
        *[("0", 4, False), ("1", 4, False), ("0", 16, True), ("1", 16, True)],
        *[("0", [1], False), ("0", [2], False), ("1", [1], False), ("1", [2], False)],
    ]
    assert rows(configs, "runner", keys=["c"], runner_node_filter="abs") == ["absent"]


def test_dram_is_one_worker_s_share_of_a_capped_node(rows):
    node = {"available-cpu-dram-mib": 3_000_000, "gpus-per-node": 8}
    runners = {"labels": NODES, "hardware": {"b200": node}}
    configs = {
        "a": config(
            agentic(DRAM | arm(tp=2, pp=2), arm(tp=8, conc_list=[4]), dram_utilization=0.8)
        ),
        "b": multi(agentic(roles({"tp": 16}, {"tp": 1}, **DRAM), dram_utilization=0.5)),
    }
    assert rows(configs, "total-cpu-dram-gb", runners=runners) == [1199, 0, 1499]
    with pytest.raises(InputError, match='size of a "b200" node'):
        rows(configs, "total-cpu-dram-gb", runners=NODES)


def test_named_configs_come_in_the_order_of_their_patterns_each_once(rows):
    configs = {key: config(fixed(arm(tp=8, conc_list=[4])), model=key) for key in ("a1", "a2", "b")}
    assert rows(configs, "model", keys=["b", "a2", "a?"]) == ["b", "a2", "a1"]
    with pytest.raises(InputError) as error:
        rows(configs, "model", keys=["a11", "z*", "a"])
    assert [problem.message.split(". ")[1] for problem in error.value.problems] == [
        'Did you mean "a1"?',
        "Check it against the keys of the master files.",
        'Did you mean "a*"?',
    ]


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"step_size": 1}, "2 or more"),
        ({"min_conc": 8, "max_conc": 4}, "is above"),
        ({"no_evals": True, "evals_only": True}, "can't go with --evals-only"),
        ({"no_evals": True, "all_evals": True}, "can't go with --all-evals"),
        ({"seq_lens": ("2k",)}, "no pair of lengths"),
        ({"scenario_type": ("agentic",)}, "is no scenario"),
        ({"runner_type": ("b201",)}, 'Did you mean "b200"'),
    ],
)
def test_a_bad_filter_is_refused(rows, filters, cause):
    with pytest.raises(InputError, match=cause):
        rows({"a": config(fixed(RANGE | {"tp": 8}))}, "conc", runners=NODES, **filters)


def test_no_rows_print_an_empty_list_and_a_missing_file_is_refused(tmp_path):
    write_catalog(tmp_path, {"a": config(fixed(RANGE | {"tp": 8}))})
    sweep = ("-C", tmp_path, "matrix", "full-sweep")
    assert tokendyno(*sweep, "--precision", "fp4", "int4").stdout == "[]\n"
    done = tokendyno(*sweep, "--config-files", "x.yaml", "--runner-config", "y.yaml", status=2)
    assert [line.split(":")[0] for line in done.stderr.splitlines()] == ["x.yaml", "y.yaml"]


def test_an_agentic_row_lasts_an_hour_and_an_earlier_duration_gets_a_warning(tmp_path):
    earlier = agentic(arm(tp=8, offloading="cpu", conc_list=[4, 8]), duration=900)
    done = tokendyno("-C", write_catalog(tmp_path, {"a": config(earlier)}), "matrix", "full-sweep")
    assert [(row["duration"], row["exp-name"]) for row in json.loads(done.stdout)] == [
        (3600, "m_tp8_conc4_kvdram-cpu"),
        (3600, "m_tp8_conc8_kvdram-cpu"),
    ]
    assert done.stderr.count("900 s") == 1


def test_cases_carry_the_marks_of_their_rows_and_keep_their_label(tmp_path):
    configs = {"a": multi(fixed(roles(conc_list=[64, 16]))), "b": config(agentic(DRAM | {"tp": 8}))}
    catalog = read_catalog(DiskTree(write_catalog(tmp_path, configs, NODES)))

    def marks(**filters):
        found = cases(catalog, filters=Filters(**filters))
        return [(d.case.runner, d.case.conc, d.run_eval) for d in found]

    usual = [("b200", 64, True), ("b200", 16, False), ("b200", 4, False)]
    assert marks() == marks(runner_node_filter="-a") == usual
    assert marks(runner_node_filter="none") == []
    assert marks(evals_only=True) == [("b200", 64, True), ("b200", 4, True)]


def test_plan_takes_the_same_filters():
    root = shared("data/catalog-2026-08")
    flags = ["--single-node", "--precision", "fp8", "fp4", "--min-conc", "6", "--max-tp", "4"]
    printed = json.loads(tokendyno("-C", root, "matrix", "full-sweep", *flags).stdout)
    points = tokendyno_json("-C", root, "plan", *flags)
    fields = ("runner", "precision", "tp", "ep", "conc")
    assert printed
    assert [[p[f] for f in fields] for p in points] == [[r[f] for f in fields] for r in printed]
