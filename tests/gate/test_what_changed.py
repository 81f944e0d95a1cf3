"""The gate sees every change to a plan, and reads real shell."""

import pytest

from support.repository import KIMI


@pytest.mark.parametrize(
    "weaker", ["{task: gsm8k, limit: 5}", "{task: gsm8k, pass-mark: 0.1}", "false"]
)
def test_a_weakened_eval_needs_an_entry(repo, weaker):
    repo.append(repo.launch, "  eval: {task: gsm8k}\n")
    repo.merge()
    repo.edit(repo.launch, "{task: gsm8k}", weaker)
    assert repo.rules() == ["changelog-missing"]
    assert [each["config"] for each in repo.json("diff", "--base", "main")] == [KIMI]
    repo.run("changelog", "add", "--base", "main")
    assert repo.rules() == []


def test_a_mark_that_moves_to_a_new_point_is_no_change_to_the_eval(repo):
    repo.edit_kimi("conc-end: 64", "conc-end: 256")
    [change] = repo.json("diff", "--base", "main")
    assert (change["added"], change["dropped"]) == (2, 0)
    assert "eval" not in str(change["changes"])


def test_a_long_quoted_command_is_no_glob(scripted):
    words = " ".join(f"$A{n}/* --flag-{n} ${{B{n}}}" for n in range(60))
    scripted.either("", f'COMMAND="python3 -m server {words}"\neval "$COMMAND"')
    assert "changelog-missing" in scripted.rules()
