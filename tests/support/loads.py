"""Starts stand-in servers, and runs `tokendyno load` against them."""

import json
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support.harness import tokendyno

FAKE_SERVER = Path(__file__).with_name("fake_server.py")


class Served(NamedTuple):
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def get(self, path="/seen"):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + path) as reply:
            return json.load(reply)


@contextmanager
def serving(*flags, script=FAKE_SERVER):
    command = [sys.executable, script, *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Served(int(process.stdout.readline()))
        finally:
            process.kill()


def load(url, tokenizer, flags="", *more, **options):
    """The result of a load, whose exit status must agree with its verdict."""
    arguments = ["--base-url", url, "--model", "fake", "--tokenizer", tokenizer, "--json"]
    done = tokendyno("load", *arguments, *flags.split(), *more, status=None, **options)
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["valid"] else 1), done.stderr
    return result


def faults(result):
    """The reasons that the server gave. A busy machine may rightly add `client-limited`."""
    return [code for code in result["reasons"] if code != "client-limited"]


def faults_of_burst(result):
    """The same for a server that is meant to send each reply at once, as from a recording."""
    return [code for code in faults(result) if code != "buffered"]


def logged_requests(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def logged_prompts(path):
    return [request["body"]["prompt"].split() for request in logged_requests(path)]
