import pytest
from msgspec.structs import replace

from support.harness import tokendyno
from support.results import measurement, point, store_run
from tokendyno.model.records import Answer
from tokendyno.results.sides import compare_runs
from tokendyno.store.store import open_store


def compared(root, base, new):
    return compare_runs(open_store(root), base.id, new.id, {})


def answered(root, tries, status, reason=None):
    """A run that lists its valid tries, as a sweep does. The store finds the others."""
    ids = tuple(each.id for each in tries if each.valid)
    about = {"config": tries[0].config, "fingerprint": tries[0].fingerprint}
    scored = tries[0].point.eval is not None
    answer = Answer(**about, status=status, reason=reason, measurements=ids, eval=scored)
    return store_run(root, tries, points=(answer,))


def test_points_skipped_for_a_canary_that_has_no_pair_are_newly_failing(workspace):
    workspace.add(conc=(1, 2), args={"max-num-seqs": "{{ conc }}"}).behind("exit 1")
    run = workspace.run("--retries", 0, status=1)
    assert (run["failed"], run["skipped"]) == (1, 1)
    store = open_store(workspace.root)
    canary = store.measurement(store.rows()[0]["id"]).point
    base = store_run(
        workspace.root, [measurement(replace(canary, case=replace(canary.case, conc=2)))]
    )
    found = workspace.json("compare", base.id, run["run"], "--fail-on-regression", status=1)
    assert [a["conc"] for a in found["newly_failing"]] == [2]
    assert [a["conc"] for a in found["unpaired"] if a["side"] == "new"] == [1]


def test_a_point_skipped_for_the_budget_is_not_failing(tmp_path):
    old = measurement()
    about = {"config": old.config, "fingerprint": old.fingerprint, "case": old.point.case}
    skipped = Answer(**about, status="skipped", reason="the budget of 1 GPU hours is spent.")
    new = store_run(tmp_path, [], points=(skipped,))
    assert compared(tmp_path, store_run(tmp_path, [old]), new).newly_failing == []


def test_failed_points_with_no_pair_are_listed_on_both_sides(tmp_path):
    base, new = (
        store_run(tmp_path, [measurement(), *(measurement(point(c), valid=False) for c in concs)])
        for concs in ((8, 16), (16, 32))
    )
    found = compared(tmp_path, base, new)
    listed = [(a.side, a.conc) for a in found.unpaired if a.reason.endswith("9 of 40 failed.")]
    assert listed == [("base", 8), ("base", 16), ("new", 16), ("new", 32)]
    assert not found.regressed


@pytest.mark.parametrize("other", [{"of": point(8)}, {"client": "script"}])
def test_the_flag_does_not_pass_when_nothing_could_be_compared(tmp_path, other):
    runs = [store_run(tmp_path, [each]).id for each in (measurement(), measurement(**other))]
    done = tokendyno("compare", *runs, "--fail-on-regression", cwd=tmp_path, status=1)
    assert "No point or eval could be compared" in done.stderr


def test_a_point_that_fails_after_a_valid_repeat_is_newly_failing(tmp_path):
    whole = store_run(tmp_path, [measurement()])
    crashed = store_run(tmp_path, [measurement(), measurement(valid=False)])
    lost = answered(tmp_path, [measurement()], "failed", "its job was killed.\nLog")
    for run, why in [(crashed, "9 of 40 failed."), (lost, "its job was killed.")]:
        found = compared(tmp_path, whole, run)
        assert [a.reason for a in found.newly_failing] == [f"after 1 valid repeat, {why}"]
    for new in (whole, lost):
        found = compared(tmp_path, crashed, new)
        assert not found.regressed
        assert any(note.startswith("On the base side, 1 point failed") for note in found.notes)


def test_a_try_that_succeeded_when_tried_again_is_no_failure(tmp_path):
    new = answered(tmp_path, [measurement(valid=False), measurement()], "measured")
    found = compared(tmp_path, store_run(tmp_path, [measurement()]), new)
    assert (found.newly_failing, found.unpaired) == ([], [])


def test_an_eval_under_its_pass_mark_is_judged_by_its_score(tmp_path):
    tries = [measurement(point(eval=True), valid=valid) for valid in (False, True)]
    new = answered(tmp_path, tries, "failed", "it scored 0.8, under the pass mark of 0.9.")
    found = compared(tmp_path, store_run(tmp_path, [measurement(point(eval=True))]), new)
    assert (found.newly_failing, len(found.accuracy)) == ([], 1)
