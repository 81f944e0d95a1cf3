import os
import shutil
import signal

import pytest
from hypothesis import settings

from tokendyno.base.files import cache_folder

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.reruns", "support.slurm", "support.workspace"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A user's own settings must not send the tests' results to a real store or repository.
for name in list(os.environ):
    if name in ("TOKENDYNO_RESULTS", "OPENAI_API_KEY") or name.startswith(("GITHUB_", "GH_")):
        del os.environ[name]

# `doctor` asks Docker's client for its engine, and this machine's is none of the tests' business.
os.environ["DOCKER_HOST"] = "unix:///nonexistent/docker.sock"

# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_locks():
    """Sweeps that share a cache folder take turns. So each process of tests has one of its own,
    which holds links to what is worth fetching only once.
    """
    shared = cache_folder()
    own = shared / "tests" / os.environ.get("PYTEST_XDIST_WORKER", "main")
    own.mkdir(parents=True, exist_ok=True)
    for name in ("conda", "hashes", "hub", "images", "models"):
        (shared / name).mkdir(exist_ok=True)
        if not (own / name).is_symlink():
            (own / name).symlink_to(shared / name)
    for name in ("outputs", "unstored"):
        shutil.rmtree(own / name, ignore_errors=True)
    os.environ["TOKENDYNO_CACHE"] = str(own)
