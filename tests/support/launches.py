"""Builds launches by hand and starts them, for tests of what lies below the command line."""

import difflib
import json
import sys
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support.harness import write
from tokendyno.artifacts.resolve import Resolver
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.site import Site
from tokendyno.launch.start import start
from tokendyno.model.point import Launch, Patch, Server
from tokendyno.sweep.executors.registry import EXECUTORS, capabilities_of

MIRROR = Path(__file__).with_name("mirror.py")
ADDRESS = ("@{host}", "@{port}")
SERVE = (sys.executable, "-S", str(MIRROR), *ADDRESS)


def server(*argv, **fields):
    argv = tuple(map(str, argv or SERVE))
    return Server(argv=argv, command=argv, **{"ready_timeout": 60} | fields)


def shell(script, **fields):
    """A server whose script can start the mirror with `"$@"`."""
    return server("sh", "-c", script, "sh", *SERVE, **fields)


def launch(*servers, **fields):
    defaults = {"image": "host", "model": "a label", "runner": "cpu", "gpus": 1}
    return Launch(servers=servers, **defaults | fields)


def resolve(root, wanted, fleet=None):
    fleet = fleet or Fleet()
    return Resolver(root).resolve(
        wanted, fleet, capabilities_of(fleet.executor), own_tokenizer=True
    )


@contextmanager
def started(root, wanted, fleet=None, stop=None, **where):
    fleet = fleet or Fleet()
    (root / ".tokendyno").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=root / ".tokendyno"))
    allocation = EXECUTORS[fleet.executor].allocation()
    site = Site(root=root, folder=folder, fleet=fleet, allocation=allocation, **where)
    with start(wanted, resolve(root, wanted, fleet), site, stop) as running:
        yield running


def ask(url, path="/", **body):
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url + path, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)


def greeting_patch(folder, file="mirror.py", old="unpatched"):
    """A patch that changes the mirror's greeting from `old` to "patched"."""
    text = MIRROR.read_text()
    before, after = (text.replace("unpatched", new).splitlines(True) for new in (old, "patched"))
    content = "".join(difflib.unified_diff(before, after, f"a/{file}", f"b/{file}"))
    return Patch(file="greeting.patch", dir=str(folder), content=content)


def alive(*pids):
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def stand_in(folder, name, script):
    """Write a program, and return its folder, for the front of PATH."""
    write(folder, {name: script})
    (folder / name).chmod(0o755)
    return folder
