"""A server on this machine: how it is started, how it fails, and that nothing of it is left."""

import os
import signal
import socket
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.harness import ROOT, wait_for, write
from support.launches import SERVE, alive, ask, launch, server, shell, started
from tokendyno.base.masking import Scrubber, declare
from tokendyno.launch.logs import read_logs
from tokendyno.launch.scratch import remove_scratch
from tokendyno.launch.supervisor import clean_up
from tokendyno.model.failures import LaunchError

# A daemon: in a session of its own, with no parent and no environment, and deaf to SIGTERM if told.
DAEMON = "(setsid env -i sh -c '{trap}echo $$ > daemon.pid; exec sleep 600' &); exec \"$@\""
WORKER = """
import pathlib, sys, time
from support.launches import ask, launch, shell, started
with started(pathlib.Path.cwd(), launch(shell(sys.argv[1]))) as running:
    print(ask(running.url)["pid"], flush=True)
    time.sleep(600)
"""


def failure_of(root, *servers, **options):
    with pytest.raises(LaunchError) as caught, started(root, launch(*servers), **options):
        pass
    return caught.value


def pid_in(file):
    return int(wait_for(lambda: file.exists() and file.read_text()))


def test_slots_files_set_up_and_environment_reach_the_server(tmp_path):
    wanted = server(
        *SERVE,
        "two words; $HOME",
        "@{files}/conf/options.yaml",
        "@{port:side}",
        "@{u}",
        env={"WHERE": "@{address}:@{port}"},
        files={"conf/options.yaml": "port: @{port}\n"},
        setup=(("sh", "-c", 'echo "set up for $WHERE" >> @{files}/conf/options.yaml'),),
    )
    with started(tmp_path, launch(wanted)) as running:
        seen = ask(running.url)
        words, options, side_port, no_slot = seen["argv"]
        port = running.url.rpartition(":")[2]
        assert Path(options).read_text() == f"port: {port}\nset up for 127.0.0.1:{port}\n"
    assert (words, no_slot, seen["cwd"]) == ("two words; $HOME", "@{u}", str(tmp_path))
    assert abs(int(side_port) - int(port)) > 16
    assert not alive(seen["pid"])
    assert not Path(options).exists()


def test_a_server_is_not_ready_while_it_answers_503(tmp_path):
    fake = ROOT / "tests/support/fake_server.py"
    loading = server(sys.executable, fake, "--port", "@{port}", "--boot-seconds", 0.5)
    with started(tmp_path, launch(loading)) as running:
        assert urlopen(f"{running.url}/health").status == 200


def test_a_server_that_exits_fails_at_once_with_its_logs_tail(tmp_path):
    script = "sleep 600 & seq 100; echo 'torch.OutOfMemoryError: CUDA out of memory.' >&2; exit 3"
    error = failure_of(tmp_path, shell(script, ready_timeout=10_000))
    assert (error.cause, error.is_transient) == ("out-of-memory", False)
    assert "exited with status 3" in str(error)
    assert str(error).endswith("| 100\n  | torch.OutOfMemoryError: CUDA out of memory.")
    assert "| 1\n" not in str(error)


def test_a_server_that_never_gets_ready_is_stopped_at_its_timeout(tmp_path):
    error = failure_of(tmp_path, shell("echo $$; exec sleep 600", ready_timeout=1))
    assert error.cause == "not-ready"
    assert not alive(int(error.tail))


def test_a_failed_set_up_step_keeps_the_server_from_starting(tmp_path):
    steps = (("true",), ("sh", "-c", "echo no wheel; exit 1"))
    error = failure_of(tmp_path, shell("touch started", setup=steps))
    assert error.cause == "setup"
    assert "no wheel" in error.tail
    assert "step 2" in error.tail
    assert not (tmp_path / "started").exists()


def test_a_program_that_set_up_did_not_make_is_named(tmp_path):
    error = failure_of(tmp_path, server("./built/serve", setup=(("true",),)))
    assert error.cause == "missing-program"
    assert "./built/serve" in str(error)


def test_a_boot_can_be_stopped(tmp_path):
    stop = threading.Event()
    threading.Thread(target=lambda: (pid_in(tmp_path / "pid"), stop.set())).start()
    assert failure_of(tmp_path, shell("echo $$ > pid; sleep 600"), stop=stop).cause == "stopped"
    assert not alive(pid_in(tmp_path / "pid"))


def test_another_programs_listener_on_the_port_is_never_spoken_to(tmp_path):
    with socket.socket() as stranger:

        def take_the_port():
            stranger.bind(("127.0.0.1", pid_in(tmp_path / "port")))
            stranger.listen()

        threading.Thread(target=take_the_port).start()
        error = failure_of(tmp_path, shell("echo @{port} > port; sleep 600"))
        with stranger.accept()[0] as connection:
            assert connection.recv(100) == b""
    assert (error.cause, error.is_transient) == ("port-taken", True)


def test_a_death_while_serving_is_signalled_and_explained(tmp_path):
    with started(tmp_path, launch(server())) as running:
        running.check()
        os.kill(ask(running.url)["pid"], signal.SIGKILL)
        assert running.died.wait(30)
        with pytest.raises(LaunchError, match=r"signal 9 .* while serving(.|\n)*listening"):
            running.check()


def test_stopping_ends_a_daemon_that_left_the_tree(tmp_path):
    with started(tmp_path, launch(shell(DAEMON.format(trap="")))):
        daemon = pid_in(tmp_path / "daemon.pid")
        assert alive(daemon)
    assert not alive(daemon)


def start_worker(root, script):
    worker = subprocess.Popen(
        [sys.executable, "-c", WORKER, script],
        cwd=root,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    with worker.stdout:
        return worker, int(worker.stdout.readline())


@pytest.mark.parametrize(("kill", "trap"), [(os.kill, ""), (os.killpg, 'trap "" TERM; ')])
def test_nothing_outlives_a_killed_worker_by_ten_seconds(tmp_path, kill, trap):
    worker, pid = start_worker(tmp_path, DAEMON.format(trap=trap))
    pids = [pid, psutil.Process(pid).ppid(), pid_in(tmp_path / "daemon.pid")]
    assert alive(*pids) == pids
    kill(worker.pid, signal.SIGKILL)
    worker.wait()
    wait_for(lambda: not alive(*pids), seconds=10)


def test_what_a_killed_keeper_leaves_is_cleaned_up_later(tmp_path):
    worker, pid = start_worker(tmp_path, 'sleep 600 & echo $! > child.pid; exec "$@"')
    child = pid_in(tmp_path / "child.pid")
    worker.send_signal(signal.SIGSTOP)
    psutil.Process(pid).parent().kill()
    worker.kill()
    worker.wait()
    wait_for(lambda: not alive(pid), seconds=10)
    assert alive(child)
    clean_up(next((tmp_path / ".tokendyno").iterdir()))
    assert not alive(child)


def test_only_a_folder_that_is_named_as_scratch_is_ever_removed(tmp_path, monkeypatch):
    names = ("results", "relative.scratch", "server.scratch")
    write(tmp_path, {f"{name}/file": "" for name in names})
    monkeypatch.chdir(tmp_path)
    remove_scratch([str(tmp_path / names[0]), names[1], str(tmp_path / names[2])])
    assert sorted(os.listdir(tmp_path)) == ["relative.scratch", "results"]


def test_secrets_reach_the_server_and_not_its_log(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "abc12")
    monkeypatch.setenv("HF_TOKEN", "hf_notarealtoken")
    wanted = shell('echo "got $LICENCE and $HF_TOKEN"; exec "$@"', secrets=("LICENCE",))
    with started(tmp_path, launch(wanted)) as running:
        assert ask(running.url)["env"]["LICENCE"] == "abc12"
    assert read_logs(running.processes[0].log.parent) == b"got *** and ***\nlistening\n"


@given(st.lists(st.integers(0, 40), max_size=8))
def test_a_secret_is_masked_wherever_the_output_is_cut(cuts):
    text = b"ababc-ab ababababc abab"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LICENCE", "ababc")
        declare(["LICENCE"])
        scrubber = Scrubber()
    edges = [0, *sorted(cuts), len(text)]
    chunks = [scrubber.feed(text[a:b]) for a, b in pairwise(edges) if a <= b]
    assert b"".join(chunks) + scrubber.rest() == b"***-ab abab*** abab"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines a process to cores")
def test_a_launch_is_confined_to_its_gpus_and_cores(tmp_path):
    core = max(os.sched_getaffinity(0))
    with started(tmp_path, launch(server(), runner="h100"), gpus=(4, 5), cores=(core,)) as running:
        seen = ask(running.url)
    assert (seen["env"]["CUDA_VISIBLE_DEVICES"], seen["cores"]) == ("4,5", [core])
