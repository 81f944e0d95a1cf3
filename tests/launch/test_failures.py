"""Failures are named from the log, and stop only the launches that would share them."""

import pytest

from support.launches import launch
from tokendyno.model.failures import explained, would_fail_alike
from tokendyno.model.point import Server

NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:94, unhandled system error"
OOM = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB"


@pytest.mark.parametrize(
    ("log", "cause", "is_transient"),
    [
        (OOM, "out-of-memory", False),
        ("ValueError: No available memory for the cache blocks.", "out-of-memory", False),
        (f"{OOM}\n{NCCL}", "out-of-memory", False),
        (NCCL, "nccl", True),
        ("vllm: error: unrecognized arguments: --fast 1", "unknown-flag", False),
        ("error: invalid argument: --fast", "unknown-flag", False),
        ("Error: No such option: --fast", "unknown-flag", False),
        ("huggingface_hub.errors.GatedRepoError: 401 Client Error.", "missing-model", False),
        ("Error response from daemon: manifest for a:b not found", "missing-image", False),
        ("toomanyrequests: You have reached your pull rate limit.", "failed-pull", True),
        ("slurmstepd: error: pyxis: failed to import docker image", "failed-pull", True),
        ("OSError: [Errno 98] Address already in use", "port-taken", True),
        ("ValueError: port_base at 1 is not available in 30 seconds.", "port-taken", True),
        ("sglang serve: error: --show-time-cost was removed in SGLang 1.0", "unknown-flag", False),
        ("ValueError: Loaded weights leave no GPU memory for the KV cache", "out-of-memory", False),
        ("ValueError: Cannot auto-fit: not enough GPU memory available", "out-of-memory", False),
        ("nvidia-container-cli: unsatisfied condition: cuda>=13.0", "old-driver", False),
        ("Error: unresolvable CDI devices nvidia.com/gpu=0", "missing-program", False),
        ("(APIServer pid=7) ModuleNotFoundError: No module named 'x'", "missing-program", False),
        ("ImportError: libnvinfer.so.10: cannot open shared object file", "missing-program", False),
        ("/usr/bin/python3: No module named sglang", "missing-program", False),
        ("sh: 1: vllm: not found", "missing-program", False),
    ],
)
def test_known_failures_are_named(log, cause, is_transient):
    known = explained("It exited.", f"INFO starting\n{log}\nINFO shutting down", "exited")
    assert (known.cause, known.is_transient) == (cause, is_transient)


def test_the_chatter_of_a_healthy_boot_names_no_failure():
    log = """
        INFO vLLM is using nccl==2.27.3
        node1:7:7 [0] NCCL INFO comm 0x55 rank 0 nranks 8 - Init COMPLETE
        WARNING Failed to import deep_gemm: ModuleNotFoundError: No module named 'deep_gemm'
        INFO Available KV cache memory: 91.2 GiB
    """
    assert explained("It exited.", log, "exited").cause == "exited"


def vllm(*args, **fields):
    command = ("vllm", "serve")
    return launch(Server(argv=command + args, command=command, options={"a": args}), **fields)


@pytest.mark.parametrize(
    ("log", "other", "alike"),
    [
        ("unrecognized arguments: --fast_path", vllm("--fast-path=1", "--seqs", "8"), True),
        ("unrecognized arguments: --fast-path", vllm("--seqs", "8"), False),
        ("unrecognized arguments: --fast-path", vllm("--fast-path", image="newer"), False),
        ("Repository Not Found for url", vllm("--fast-path", "--seqs", "8"), True),
        ("Repository Not Found for url", vllm("--seqs", "8"), False),
        ("Repository Not Found for url", vllm("--fast-path", "--seqs", "8", model="other"), False),
        ("manifest unknown", vllm(model="another"), True),
        (OOM, vllm("--fast-path", "--seqs", "8"), False),
        (OOM, vllm("--fast-path", "--seqs", "4"), True),
    ],
)
def test_a_failure_stops_only_launches_that_share_its_cause(log, other, alike):
    failed = vllm("--fast-path", "--seqs", "4")
    assert would_fail_alike(explained("It exited.", log, "exited"), failed, other) is alike
