import os
import signal

import pytest
from hypothesis import settings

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
