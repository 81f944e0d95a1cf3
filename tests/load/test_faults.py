"""What a server does wrong, and what lies between it and the client."""

import json
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from support.harness import TOKENDYNO, program, shared, tokendyno, wait_for
from support.loads import faults, faults_of_burst, load, logged_requests
from tokendyno.api import Load, measure
from tokendyno.load import client
from tokendyno.load.monitor import Silence


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def measured(server, words, **settings):
    asked = Load(**{"model": words, "isl": 100, "osl": 8, "requests": 8} | settings)
    return measure(server.url, asked).result


@pytest.mark.parametrize(
    ("flags", "reasons", "failures"),
    [
        ("--fault abort", ["failed-requests"], {"aborted": 8}),
        ("--fault runaway --tpot-ms 1", ["failed-requests", "long-output"], {"runaway": 8}),
        ("--fault endless-line --fault-every 8", ["failed-requests"], {"too-large": 1}),
        ("--context 64", ["failed-requests"], {"too-long": 8}),
        ("--extra-prompt-tokens 9", ["prompt-length"], {}),
        ("--extra-prompt-tokens 1", [], {}),
    ],
)
def test_a_servers_fault_gives_its_reason(serve, words, flags, reasons, failures):
    result = measured(serve(flags), words)
    assert (faults(result), result["failures"]) == (reasons, failures)


@pytest.mark.parametrize(
    ("name", "osl", "reasons", "words_told"),
    [
        ("vllm-prompt-plus-output-overflow", 100, ["short-output"], "context"),
        ("vllm-completions-stream", 2, ["long-output"], "50.0% over"),
        ("llamacpp-completions-stream", 3, [], None),
        ("llamacpppython-overlong", 3, ["failed-requests"], "no token"),
        ("llamacpp-loading", 3, ["failed-requests"], "Loading model"),
        ("llamacpp-overlong", 3, ["failed-requests"], "too-long: request (9000 tokens)"),
        ("transformers-overlong", 3, ["failed-requests"], "too-long: The prompt has 9000"),
        ("transformers-unknown-model", 3, ["failed-requests"], "--served-model-name"),
    ],
)
def test_a_real_servers_reply_gives_the_right_verdict(serve, words, name, osl, reasons, words_told):
    server = serve("--recording", shared(f"data/wire/{name}.http"))
    result = measured(server, words, isl=5, osl=osl, conc=2)
    assert faults_of_burst(result) == reasons
    assert not reasons or words_told in result["messages"][reasons[0]]


def test_a_few_failures_are_a_warning_and_the_limit_can_be_set(serve, words):
    server = serve("--fault status --fault-every 20 --ttft-ms 1")
    result = measured(server, words, requests=20)
    assert (faults(result), result["failed"]) == ([], 1)
    assert "the engine broke" in result["messages"]["failed-requests"]
    assert faults(measured(server, words, requests=20, max_failed=0)) == ["failed-requests"]


@pytest.mark.parametrize(("stalling", "reasons"), [(100, []), (51, ["failed-requests"])])
def test_the_wait_for_a_stalled_request_is_in_no_valid_throughput(serve, words, stalling, reasons):
    server = serve(f"--fault stall --fault-every {stalling} --ttft-ms 10")
    limits = {"stall_timeout_seconds": 1.5, "max_failed": 0.12}
    result = measured(server, words, requests=100, conc=2, osl=2, **limits)
    assert (faults(result), result["failures"]) == (reasons, {"stall": 1})
    arrivals = server.get()["arrivals"]
    assert reasons or result["duration"] < arrivals[-1] - arrivals[0] + 1


def test_short_output_is_no_fault_without_ignore_eos(serve, words):
    assert faults(measured(serve("--fault short"), words, ignore_eos=False)) == []


def test_a_request_that_the_server_took_is_never_sent_again(serve, words):
    server = serve("--fault drop --fault-every 9 --ttft-ms 60")
    result = measured(server, words, requests=20, conc=1, osl=1)
    assert (result["failures"], server.get()["requests"]) == ({"cut": 2}, 20)


@contextmanager
def scripted(answer):
    """A server that calls `answer` with each connection, one at a time."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def accept():
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as connection:
                        answer(connection)

        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


TOKEN = b'data: {"choices": [{"text": "t1"}]}\n\n'


def test_a_body_that_stays_open_after_done_is_a_success(words):
    def answer(connection):
        connection.recv(1 << 16)
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + TOKEN + b"data: [DONE]\n\n")
        connection.recv(1)

    with scripted(answer) as url:
        assert measure(url, Load(model=words, isl=8, osl=1, requests=1)).result["completed"] == 1


def test_comments_do_not_hold_off_the_stall_timeout(words):
    def answer(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + TOKEN)
        while True:
            time.sleep(0.02)
            connection.sendall(b": ping\n\n")

    with scripted(answer) as url:
        outcome = measure(url, Load(model=words, isl=8, requests=1, stall_timeout_seconds=0.3))
    assert outcome.result["failures"] == {"stall": 1}


def test_a_refused_connection_ends_a_long_load_early(closed_port, words, tmp_path):
    flags = f"--port {closed_port} --request-rate 0.5 --save-result --result-filename r.json"
    done = tokendyno("load", "--model", words, *flags.split(), status=1, cwd=tmp_path, timeout=60)
    assert "Connection refused. Check that the server is running" in done.stderr
    result = json.loads((tmp_path / "r.json").read_text())
    assert (result["valid"], result["completed"], result["median_ttft_ms"]) == (False, 0, None)


def test_an_unknown_model_is_told_in_the_servers_words(serve, words):
    result = measured(serve("--only-model other"), words, model="mine", tokenizer=words)
    assert (
        "`mine` does not exist. Give --served-model-name" in result["messages"]["failed-requests"]
    )


def test_a_server_that_hangs_can_end_the_load_after_one_stall(serve, words):
    asked = Load(model=words, osl=8, warmup=50, conc=2, stall_timeout_seconds=1)
    result = client.measure(serve("--hang-after 3").url, asked, hang_seconds=60).result
    assert result["reasons"] == ["failed-requests", "gave-up"]
    assert result["failed"] < 10


@pytest.mark.parametrize(("gap", "limit"), [(2, 60), (100, 1000)])
def test_a_silence_far_longer_than_any_wait_before_is_a_hang(gap, limit):
    silence = Silence(60)
    assert not silence.hang(10_000, 0, replied=False)  # Nothing is known yet.
    silence.begin(0)
    assert not silence.hang(gap, 0, replied=True)
    assert not silence.hang(gap + limit - 1, 0, replied=False)
    assert "hangs" in silence.hang(gap + limit + 1, 0, replied=False)


def test_a_server_hangs_only_once_its_tokens_stop(words):
    def answer(connection):
        connection.recv(1 << 16)
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + TOKEN)
        if next(first, False):
            return connection.sendall(b"data: [DONE]\n\n")
        # The second reply takes far more than ten times as long as the first, and then stops.
        for _ in range(100):
            time.sleep(0.03)
            connection.sendall(TOKEN)
        streamed.append(True)
        return connection.recv(1)

    first, streamed = iter([True]), []
    with scripted(answer) as url:
        asked = Load(model=words, isl=8, osl=200, requests=2, conc=1, ignore_eos=False)
        outcome = client.measure(url, asked, hang_seconds=1)
    assert (streamed, faults(outcome.result)) == ([True], ["hang"])
    assert "no token has come" in outcome.result["messages"]["hang"]


def test_the_key_is_sent_and_reaches_no_output(serve, words, tmp_path):
    server = serve("--require-key sk-right-key")
    flags = f"--base-url {server.url} --model {words} --num-prompts 2 --osl 1 --save-result"
    flags += " --save-detailed --result-filename r.json"
    for key, completed in (("sk-wrong-key", 0), ("sk-right-key", 2)):
        done = tokendyno(
            "load", *flags.split(), env={"OPENAI_API_KEY": key}, cwd=tmp_path, status=None
        )
        saved = (tmp_path / "r.json").read_text()
        assert json.loads(saved)["completed"] == completed
        assert key not in saved + done.stdout + done.stderr
        assert completed or "Incorrect API key: ***. Set OPENAI_API_KEY" in done.stderr
    refused = tokendyno("load", *flags.split(), "--profile", cwd=tmp_path, status=1)
    assert "Set OPENAI_API_KEY to a key that may profile" in refused.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_keeps_what_was_measured_and_no_signal_leaves_a_process(
    serve, words, tmp_path, number
):
    server = serve()
    flags = f"--base-url {server.url} --model {words} --conc 2 --osl 4 --workers 2 --save-result"
    with subprocess.Popen([*TOKENDYNO, "load", *flags.split()], cwd=tmp_path) as process:
        wait_for(lambda: server.get()["requests"] > 6)
        workers = psutil.Process(process.pid).children()
        for member in [process, *workers] if number == signal.SIGINT else [process]:
            member.send_signal(number)

    def alive(worker):
        with suppress(psutil.NoSuchProcess):
            return worker.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(alive, workers)))
    if number == signal.SIGINT:
        result = json.loads(next(tmp_path.glob("vllm-infqps-concurrency2-*.json")).read_text())
        assert (process.returncode, faults(result)) == (1, ["interrupted"])
        assert 4 <= result["completed"] < 1000


def test_a_timing_process_that_dies_is_a_reason(serve, words):
    before = set(psutil.Process().children())
    server = serve()

    def kill_it(progress):
        for child in set(psutil.Process().children()) - before:
            if "tokendyno.load.timing.main" in " ".join(child.cmdline()):
                child.kill()

    outcome = measure(server.url, Load(model=words, conc=1), progress=kill_it)
    assert "client-died" in outcome.result["reasons"]


def test_a_clock_that_is_set_is_a_reason(serve, words, monkeypatch):
    steady = time.monotonic

    def jump(_progress):
        monkeypatch.setattr(time, "monotonic", lambda: steady() + 0.5)

    outcome = measure(serve().url, Load(model=words, requests=1, osl=1), progress=jump)
    assert "clock-step" in outcome.result["reasons"]


def test_https_works_and_a_bad_certificate_is_named(serve, words, tmp_path):
    pem, log = tmp_path / "server.pem", tmp_path / "requests"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = ["-addext", "subjectAltName=DNS:localhost", "-keyout", pem, "-out", pem]
    subprocess.run([program("openssl"), *make.split(), *names], check=True, capture_output=True)
    url = f"https://localhost:{serve('--pem', pem, '--log-requests', log).port}"
    flags = "--isl 300000 --osl 20 --conc 2 --num-prompts 8"

    refused = load(url, words, flags)
    assert "self-signed certificate" in refused["messages"]["failed-requests"]
    assert (refused["failures"], log.exists()) == ({"tls": 8}, False)

    result = load(url, words, flags, env={"SSL_CERT_FILE": str(pem)})
    assert (faults(result), result["total_output_tokens"]) == ([], 160)
    assert (result["total_input_tokens"], len(logged_requests(log))) == (2_400_000, 8)


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path tmp; proxy_temp_path tmp;
  fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {{
    listen 127.0.0.1:{port};
    location /held/ {{ proxy_pass {upstream}/; }}
    location /live/ {{ proxy_pass {upstream}/; proxy_buffering off; }}
  }}
}}
"""


@pytest.mark.alone
def test_buffering_by_nginx_is_noticed(serve, words, tmp_path):
    # nginx asks in HTTP/1.0, whose replies end at the close; it holds those until a buffer fills.
    server = serve("--quirk until-close --tpot-ms 40", script=shared("tools/metronome.py"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, upstream=server.url))

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program("nginx"), "-p", tmp_path, "-c", "nginx.conf"]) as nginx:
        try:
            wait_for(lambda: listening() or nginx.poll() is not None)
            assert nginx.poll() is None
            asked = Load(model=words, isl=8, osl=12, requests=4)
            live = measure(f"http://127.0.0.1:{port}/live", asked).result
            held = measure(f"http://127.0.0.1:{port}/held", asked).result
        finally:
            nginx.kill()
    assert "buffered" not in live["messages"]
    assert live["median_tpot_ms"] == pytest.approx(40, rel=0.2)
    assert "buffered" in held["reasons"]
    assert "proxy_buffering off" in held["messages"]["buffered"]
    assert (held["total_output_tokens"], held["median_ttft_ms"] > 400) == (48, True)


def test_tokens_that_were_counted_and_never_streamed_do_not_speed_up_tpot(serve, words):
    result = load(serve("--hidden 40 --tpot-ms 10").url, words, "--osl 50 --num-prompts 2 --isl 8")
    assert result["median_tpot_ms"] == pytest.approx(10, rel=0.4)
    assert "hidden-tokens" in result["warnings"]


def test_a_failed_load_leaves_a_good_result_file_alone(words, closed_port, tmp_path):
    (tmp_path / "r.json").write_text('{"completed": 4}')
    flags = "--num-prompts 1 --result-filename r.json"
    load(f"http://127.0.0.1:{closed_port}", words, flags, cwd=tmp_path)
    assert json.loads((tmp_path / "r.json").read_text()) == {"completed": 4}
    assert json.loads((tmp_path / "r.invalid.json").read_text())["valid"] is False
