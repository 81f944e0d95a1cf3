"""A failure costs its own points, and as few GPU hours as it can."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.workspace import counts

PER_CONC = {"slots": "{{ conc }}"}  # Gives each point a launch of its own.


def run(workspace, *flags, status=1):
    done = workspace("run", "--json", *flags, status=status)
    assert not workspace.processes()
    return counts(json.loads(done.stdout)), done.stderr


def tries(workspace):
    return len((workspace.root / "tries.log").read_text().split())


def failing(words):
    return f"echo try >> tries.log; echo '{words}' >&2; exit 1"


def test_a_server_that_exits_fails_its_points_with_its_log_and_the_sweep_goes_on(workspace):
    workspace.add("bad").behind(failing("no such kernel"), "bad").add("good", conc=(1,))
    counted, told = run(workspace)
    assert counted == {"measured": 1, "failed": 2}
    assert told.count("| no such kernel") == 1
    assert tries(workspace) == 1
    failed = [row for row in workspace.rows() if row["config"] == "bad"]
    assert [row["valid"] for row in failed] == [False, False]
    assert run(workspace)[0] == {"reused": 1, "failed": 2}


def test_a_server_that_never_gets_ready_fails_at_its_timeout(workspace):
    workspace.add(conc=(1,), args={"boot-seconds": 600}, recipe={"ready": {"timeout": 0.5}})
    counted, told = run(workspace)
    assert counted == {"failed": 1}
    assert "not ready after 0.5 s" in told


def test_a_shared_server_that_dies_is_started_again_for_the_points_left(workspace):
    # The first point takes 2 requests, so the server dies in the second. The third takes 4.
    workspace.add(conc=(1, 2, 4), args={"die-after": 5})
    workspace.recipes["fake"]["workload"]["requests"] = "{{ 2 if conc == 1 else 4 }}"
    counted, told = run(workspace.save(), "--retries", 0)
    assert counted == {"measured": 2, "failed": 1}
    assert "| RuntimeError: the engine died" in told
    assert [(row["conc"], row["valid"]) for row in workspace.rows()] == [
        (1, True),
        (2, False),
        (4, True),
    ]
    assert len(workspace.starts()) == 2


def test_a_server_that_hangs_is_replaced(workspace):
    hang_once = '[ -e hung ] && exec "$@"; touch hung; exec "$@" --hang-after 1'
    counted, told = run(workspace.add().behind(hang_once), "--stall-timeout", 1.5)
    assert counted == {"measured": 1, "failed": 1}
    assert "stall" in told
    assert len(workspace.starts()) == 2


def test_a_server_that_hangs_before_its_first_reply_costs_one_stall_timeout(workspace):
    args = {"hang-after": 0, "slots": "{{ 2 if conc <= 2 else conc }}"}
    workspace.add(conc=(1, 2, 3, 4), args=args, runner="b200")
    workspace.settings(fleet={"b200": {"gpus-per-node": 4}})
    counted, told = run(workspace, "--stall-timeout", 0.5)
    assert (counted, len(workspace.starts())) == ({"failed": 2, "skipped": 2}, 1)
    assert "hung before its first reply" in told


def test_a_server_that_refuses_requests_is_not_started_again(workspace):
    counted, told = run(workspace.add(args={"context": 8}))
    assert (counted, len(workspace.starts())) == ({"failed": 2}, 1)
    assert "too-long" in told


def test_an_invalid_measurement_is_kept_as_a_failure_and_ends_its_repeats(workspace):
    workspace.add(conc=(1,), args={"fault": "short"})
    assert run(workspace, "--repeats", 3)[0] == {"failed": 1}
    [row] = workspace.rows()
    assert not row["valid"]
    assert "short-output" in row["reasons"]


def test_a_canary_with_an_unknown_flag_spares_every_launch_that_has_it(workspace):
    check = f'case "$*" in *--turbo*) {failing("error: unrecognized arguments: --turbo")};; esac'
    for key in ("a", "b", "c"):
        workspace.add(key, conc=(2, 1)[key == "c" :], args=PER_CONC | {"turbo": key != "c" or None})
        workspace.behind(f'{check}; exec "$@"', key)
    counted, told = run(workspace)
    assert counted == {"measured": 1, "failed": 1, "skipped": 3}
    assert "skipped: it would fail as a 32/4 TP1 conc 1 did" in told
    assert "unknown flag, --turbo" in told
    assert tries(workspace) == 1


def test_a_canary_out_of_memory_spares_its_own_arm_and_is_not_retried(workspace):
    workspace.add(args=PER_CONC, arms=({"tp": 1}, {"tp": 2}))
    workspace.behind(failing("torch.OutOfMemoryError: CUDA out of memory"))
    counted, told = run(workspace)
    assert (counted, tries(workspace)) == ({"failed": 2, "skipped": 2}, 2)
    assert "ran out of memory" in told
    assert run(workspace, "--no-canary")[0] == {"failed": 4}


def test_a_cause_that_may_pass_is_retried_a_bounded_number_of_times(workspace):
    twice = f'[ "$(cat tries.log | wc -l)" -ge 3 ] && exec "$@"; {failing("NCCL error in: init")}'
    counted, told = run(workspace.add(conc=(1,)).behind(twice), "--retries", 1)
    assert (counted, tries(workspace)) == ({"failed": 1}, 2)
    assert "NCCL failed" in told
    assert run(workspace, status=0)[0] == {"measured": 1}


def test_a_missing_model_program_or_tokenizer_is_found_before_any_server_starts(workspace):
    workspace.add("model", model=str(workspace.root / "no-model"))
    workspace.add("program", recipe={"command": ["no-such-program", "{{ port }}"]})
    workspace.add("tokenizer", recipe={"tokenizer": str(workspace.root / "no-tokenizer")})
    counted, told = run(workspace)
    assert counted == {"failed": 6}
    assert all(name in told for name in ("no-model", "no-such-program", "no-tokenizer"))
    assert not workspace.starts()


def test_a_failed_look_up_is_tried_again_before_anything_is_queued(workspace, tmp_path):
    statuses = [503]

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(statuses.pop() if statuses else 404)

    workspace.add(model="some/model")
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        try:
            told = workspace("run", env=env, status=1).stdout
        finally:
            hub.shutdown()
    assert "2 failed" in told
    assert "503" not in told
    assert not workspace.starts()


def test_a_spent_budget_lets_the_point_in_hand_finish_and_starts_no_other(workspace):
    # Each of the server's three points takes 3 s, and the budget is 3 s.
    workspace.add(conc=(1, 2, 3), recipe={"workload": {"requests": "{{ conc * 10 }}", "warmup": 0}})
    workspace.add("later", conc=(4,))
    counted, told = run(workspace, "--budget", 3 / 3600, status=0)
    assert counted in ({"measured": 1, "skipped": 3}, {"skipped": 4})  # A slow boot can use it up.
    assert "budget" in told
    assert len(workspace.starts()) <= 1
    assert {row["conc"] for row in workspace.rows()} <= {1}


def test_a_point_in_which_the_server_froze_is_named_and_taken_again(workspace):
    workspace.add(
        conc=[1], args={"freeze-at": 3}, recipe={"workload": {"requests": 6, "warmup": 0}}
    )
    assert "The server sent no token for 2." in workspace("run").stderr
    frozen, *_, last = workspace.rows()
    assert "server-froze" in frozen["reasons"]
    assert (last["valid"], "server-froze" in last["warnings"]) == (True, False)
