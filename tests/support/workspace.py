"""A small workspace whose engine is the fake server, and what a test asks about its sweeps."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from support.fake_server import write_tokenizer
from support.harness import TOKENDYNO, tokendyno, tokendyno_json, write
from tokendyno.store.store import open_store

FAKE_SERVER = Path(__file__).with_name("fake_server.py")


class Workspace:
    def __init__(self, root):
        self.root = Path(root)
        self.model = write_tokenizer(self.root / "model")
        self.configs, self.recipes, self.background = {}, {}, []
        self.prefix = []  # What each command is run through.
        self._starts = self.root / "starts.log"
        write(self.root, {".gitignore": "*.log\n"})

    def add(self, key="fake", conc=(1, 2), args=None, recipe=None, arms=({"tp": 1},), **fields):
        """Declare a config, or declare it anew. `args` go to the fake server."""
        space = [arm | {"conc-list": list(conc)} for arm in arms]
        self.configs[key] = {
            "image": "host",
            "model": str(self.model),
            "model-prefix": key,
            "runner": "cpu",
            "precision": "fp8",
            "framework": "fake",
            "multinode": False,
            "scenarios": {"fixed-seq-len": [{"isl": 32, "osl": 4, "search-space": space}]},
        } | {name.replace("_", "-"): value for name, value in fields.items()}
        # The timings are roomy, so that a busy machine does not make a point client-limited. A last
        # token that is read together with the reply's end loses its own time, so the end waits.
        timings = {"ttft-ms": 150, "tpot-ms": 50, "finish-ms": 40}
        flags = {"log-starts": str(self._starts), **timings, "name": key}
        self.recipes[key] = {
            "configs": [key],
            "command": [sys.executable, "-S", str(FAKE_SERVER), "--port", "{{ port }}"],
            "args": flags | (args or {}),
            "workload": {"requests": "{{ conc * 2 }}", "warmup": 0},
        } | (recipe or {})
        return self.save()

    def behind(self, script, key="fake"):
        """Start a config's server through a shell script, in which it is `"$@"`."""
        self.recipes[key]["command"] = ["sh", "-c", script, "sh", *self.recipes[key]["command"]]
        return self.save()

    def save(self):
        """Write `configs` and `recipes`, after a test has changed them."""
        files = {"configs/test-master.yaml": self.configs, "recipes/test.yaml": self.recipes}
        write(self.root, {name: _yaml(data) for name, data in files.items()})
        return self

    def settings(self, **settings):
        write(self.root, {"tokendyno.yaml": _yaml(settings)})
        return self

    def __call__(self, *args, **options):
        return tokendyno(*args, cwd=self.root, prefix=self.prefix, **options)

    def json(self, *args, **options):
        return tokendyno_json(*args, cwd=self.root, prefix=self.prefix, **options)

    def run(self, *args, **options):
        return self.json("run", *args, **options)

    def rows(self, *args):
        """What `export` prints. With no flags it is read from the store, which is quicker."""
        if not args:
            return open_store(self.root, read_only=True).rows()
        return json.loads(self("export", *args).stdout)

    def valid_rows(self, *args):
        return [row for row in self.rows(*args) if row["valid"]]

    def stored(self):
        """How many measurements there are, counted quickly enough to wait on."""
        return len(list(self.root.glob(".tokendyno/results/measurements/*/[!.]*")))

    def start(self, *args, env=None):
        """A command in the background, in a process group of its own, as under a shell."""
        process = subprocess.Popen(
            [*self.prefix, *TOKENDYNO, *map(str, args)],
            cwd=self.root,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.background.append(process)
        return process

    def starts(self):
        """The process id of every server that was started, in order."""
        return list(map(int, self._starts.read_text().split())) if self._starts.exists() else []

    def waiting(self):
        """How many servers have come to a gate of `held_at`."""
        log = self.root / "waiting.log"
        return len(log.read_text().split()) if log.exists() else 0

    def processes(self, word=""):
        """The live processes that work in this workspace or name it, and have `word` too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                places = [process.cwd(), *process.cmdline()]
                here = any(f"{self.root}/" in f"{place}/" for place in places)
                if here and process.pid != os.getpid() and word in " ".join(places):
                    found.append(process)
        return found

    def close(self):
        for process in self.background:
            process.kill()
            process.communicate()
        if self.processes():
            self("cancel", status=None)


def _yaml(data):
    return yaml.safe_dump(data, sort_keys=False).encode()


def held_at(gate):
    """For `behind`: the server starts only once a file exists in the workspace."""
    return f'echo $$ >> waiting.log; until [ -e {gate} ]; do sleep 0.05; done; exec "$@"'


def counts(summary):
    """The counts of `run --json` that are not zero."""
    return {k: summary[k] for k in ("measured", "reused", "failed", "skipped") if summary[k]}


@pytest.fixture
def workspace(tmp_path):
    made = Workspace(tmp_path / "workspace")
    yield made
    made.close()
