import pytest

from support.harness import edit, tokendyno, tokendyno_json, write
from support.results import measurement, store_run
from tokendyno.base.errors import Failure
from tokendyno.base.tree import DiskTree
from tokendyno.model.records import Resolved
from tokendyno.results.promotion import promote
from tokendyno.results.retraction import retract
from tokendyno.store.store import open_store
from tokendyno.workspace import plan


def workspace(root, concs="[4, 8]", isl=1024):
    catalog = f"""
        tiny-fp8-b200-vllm:
          {{image: "vllm:v1", model: acme/tiny, model-prefix: tiny, runner: b200, precision: fp8,
           framework: vllm, multinode: false, scenarios: {{fixed-seq-len: [
             {{isl: {isl}, osl: 1024, search-space: [{{tp: 8, conc-list: {concs}}}]}}]}}}}
    """
    recipe = "tiny: {extends: vllm, configs: [tiny-*]}"
    write(root, {"configs/nvidia-master.yaml": catalog, "recipes/tiny.yaml": recipe})
    return planned_in(root)


def planned_in(root):
    return plan(DiskTree(root)).checked()


def official(root):
    return {row["id"] for row in open_store(root).rows() if row["official"]}


def test_only_valid_results_for_the_merged_trees_points_are_promoted_reused_ones_too(tmp_path):
    at_4, at_8, at_16, at_32 = workspace(tmp_path, "[4, 8, 16, 32]")
    reused, new = measurement(at_4), measurement(at_8)
    store_run(tmp_path, [reused, measurement(at_4)])
    made = [new, measurement(at_16, valid=False), measurement(at_32)]
    run = store_run(tmp_path, made, reused=[reused])
    workspace(tmp_path, "[4, 8, 16, 64]")
    done = tokendyno_json("promote", run.id, cwd=tmp_path)
    assert (done["promoted"], done["left"], done["stale"]) == (2, 2, 1)
    assert [left["conc"] for left in done["left_points"]] == [16, 64]
    assert official(tmp_path) == {reused.id, new.id}
    assert [each.official for each in open_store(tmp_path).runs()] == [True, False]
    assert "16 64" in tokendyno("promote", run.id, cwd=tmp_path).stdout
    assert len(list(tmp_path.glob(".tokendyno/results/promotions/*/*"))) == 1


def test_a_change_that_was_merged_meanwhile_leaves_everything_to_measure(tmp_path):
    run = store_run(tmp_path, [measurement(planned) for planned in workspace(tmp_path)])
    edit(tmp_path / "configs/nvidia-master.yaml", "vllm:v1", "vllm:v2")
    store = open_store(tmp_path)
    done = promote(store, run, planned_in(tmp_path))
    assert (done.promoted, len(done.left)) == ((), 2)
    assert not official(tmp_path)
    assert not store.run(run.id).official


def test_one_marked_point_with_no_eval_stops_the_whole_promotion(tmp_path):
    plain, marked = workspace(tmp_path, "[4, 64]", isl=8192)
    run = store_run(tmp_path, [measurement(plain), measurement(marked)])
    error = tokendyno("promote", run.id, cwd=tmp_path, status=1).stderr
    assert "conc 64: it has no valid gsm8k eval" in error
    assert not official(tmp_path)
    store_run(tmp_path, [measurement(marked.eval, score=0.9)])
    assert len(promote(open_store(tmp_path), run, [plain, marked]).promoted) == 2
    assert len(official(tmp_path)) == 3


def test_an_eval_is_judged_against_todays_pass_mark(tmp_path):
    [marked] = workspace(tmp_path, "[64]", isl=8192)
    store_run(tmp_path, [measurement(marked.eval, score=0.99)])
    run = store_run(tmp_path, [measurement(marked), measurement(marked.eval, score=0.85)])
    with pytest.raises(Failure, match=r"scored 0\.850 .* under the pass mark of 0\.9"):
        promote(open_store(tmp_path), run, [marked])
    edit(tmp_path / "recipes/tiny.yaml", "extends", "eval: {pass-mark: 0.8}, extends")
    assert promote(open_store(tmp_path), run, planned_in(tmp_path)).left == ()


def test_an_eval_of_another_image_under_the_same_tag_does_not_count(tmp_path):
    [marked] = workspace(tmp_path, "[64]", isl=8192)
    store_run(tmp_path, [measurement(marked.eval, resolved=Resolved(engine="sha256:old"))])
    run = store_run(tmp_path, [measurement(marked, resolved=Resolved(engine="sha256:new"))])
    with pytest.raises(Failure, match="no valid gsm8k eval"):
        promote(open_store(tmp_path), run, [marked])


def test_what_was_retracted_is_not_promoted(tmp_path):
    points = workspace(tmp_path)
    bad, good = map(measurement, points)
    run = store_run(tmp_path, [bad, good])
    store = open_store(tmp_path)
    retract(store, bad.id, "throttled")
    assert promote(store, run, points).left == points[:1]
    assert official(tmp_path) == {good.id}
    retract(store, run.id, "wrong driver")
    assert not official(tmp_path)
    with pytest.raises(Failure, match="wrong driver"):
        promote(store, run, points)


def test_the_command_fails_where_it_promotes_nothing(tmp_path):
    first, second = workspace(tmp_path)
    failed = store_run(tmp_path, [measurement(first, valid=False)])
    assert "no valid result" in tokendyno("promote", failed.id, cwd=tmp_path, status=1).stderr
    unmerged = store_run(tmp_path, [measurement(second)])
    edit(tmp_path / "configs/nvidia-master.yaml", "vllm:v1", "vllm:v2")
    assert "Merge its change" in tokendyno("promote", unmerged.id, cwd=tmp_path, status=1).stderr
