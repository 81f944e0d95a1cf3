"""Names why a launch failed, whether another try can help, and which launches would fail alike."""

import re
from typing import NamedTuple

from tokendyno.base.errors import Failure
from tokendyno.model.point import Launch

TAIL_LINES = 30
_START = r"^(?:\(\w+ pid=\d+\) )?"  # Of a line, where vLLM names the process.


class LaunchError(Failure):
    def __init__(
        self,
        summary: str,
        cause: str,
        *,
        is_transient: bool = False,
        log: str = "",
        flag: str | None = None,
    ) -> None:
        super().__init__(summary, cause)
        self.summary = summary
        self.cause = cause
        self.is_transient = is_transient
        self.flag = flag
        self.tail = "\n".join(line[:500] for line in log.strip().splitlines()[-TAIL_LINES:])

    def __str__(self) -> str:
        quoted = "".join(f"\n  | {line}" for line in self.tail.splitlines())
        return f"{self.summary} Its log ends:{quoted}" if quoted else self.summary


class _Known(NamedTuple):
    cause: str
    is_transient: bool  # Whether another try can help.
    advice: str
    pattern: str


# The first match wins. One fault brings on others, as when NCCL times out on a rank that ran out
# of memory, so root causes come before their symptoms.
_KNOWN = (
    _Known(
        "missing-program",
        False,
        'Patches need the program "patch". Install it.',
        r"^tokendyno: cannot run patch:|: patch: (?:command )?not found",
    ),
    _Known(
        "patch",
        False,
        "A patch does not apply. Make it anew against this image.",
        r"^tokendyno: patch .* failed",
    ),
    _Known(
        "unknown-flag",
        False,
        "It was given an unknown flag, {flag}. "
        "Check the recipe against this version of the engine.",
        r"(?:unrecognized (?:arguments?|option)|no such option|(?:invalid|unknown) (?:argument|"
        r"option|flag)|unexpected argument):? ['\"]?(?P<flag>--?[\w.-]+)",
    ),
    _Known(
        "unknown-flag",
        False,
        "This version of the engine has removed {flag}. Its log says what to use.",
        r"(?P<flag>--[\w-]+) was removed in SGLang",
    ),
    _Known(
        "missing-program",
        False,
        'The container runtime can\'t reach the GPUs. Run "tokendyno doctor".',
        r"could not select device driver|unresolvable CDI devices"
        r"|Command not found: nvidia-container-cli",
    ),
    _Known(
        "old-driver",
        False,
        "The GPU driver is too old for this image. Update it, or use an image for an older CUDA.",
        r"unsatisfied condition: cuda>=|RuntimeError: The NVIDIA driver on your system is too old",
    ),
    _Known(
        "gpus-busy",
        True,
        "Another program holds GPU memory. See nvidia-smi or amd-smi.",
        r"Free memory on device .* on startup is less than|memory capacity is unbalanced"
        r"|devices? (?:is/are|are) busy or unavailable",
    ),
    _Known(
        "out-of-memory",
        False,
        "It ran out of memory. Use more GPUs, a shorter context or a smaller batch.",
        r"out of memory|OutOfMemoryError|No available memory for the cache blocks|std::bad_alloc"
        r"|larger than the available KV cache memory|Not enough memory\. Please try|oom[-_]kill"
        r"|not enough GPU memory|leave no GPU memory for the KV cache|failed to allocate .*buffer"
        rf"|{_START}MemoryError",
    ),
    _Known(
        "full-disk",
        False,
        "A disk is full. Free some space.",
        r"No space left on device|Disk quota exceeded",
    ),
    _Known(
        "missing-model",
        False,
        "The model is missing. Check its name or path, and set HF_TOKEN if it is gated.",
        r"RepositoryNotFoundError|GatedRepoError|Repository Not Found for url|Cannot access gated"
        r"|is not a local folder and is not a valid model identifier|Invalid repository ID or local"
        r"|Repo id must be in the form|failed to open GGUF file"
        r"|does not appear to have a file named",
    ),
    _Known(
        "missing-image",
        False,
        "The image is missing. Check its name and tag, and log in to its registry.",
        r"manifest[ _]unknown|manifest for .* not found|pull access denied|name[ _]unknown"
        r"|requested access to the resource is denied|image not known|No such image",
    ),
    _Known(
        "failed-pull",
        True,
        "The pull of the image failed. Check the network and the registry's rate limit.",
        r"toomanyrequests|failed to (?:pull|import docker) image|error pulling image|ErrImagePull"
        r"|pinging container registry|Error response from daemon: (?:Get|Head) \"?http",
    ),
    _Known(
        "missing-program",
        False,
        "A program or module is missing. Check the recipe's command, or add a set-up step.",
        rf"^tokendyno: cannot run|executable file .*not found|{_START}ModuleNotFoundError"
        rf"|{_START}ImportError: .*cannot open shared object file"
        r"|^\S*python[\d.]*: (?:No module named|can't open file|Error while finding module)"
        r"|error while loading shared libraries",
    ),
    _Known(
        "port-taken",
        True,
        "Another program took its port.",
        r"Address already in use|EADDRINUSE|couldn't bind HTTP server socket"
        r"|port\w* at \d+ is not available in",
    ),
    _Known(
        "nccl",
        True,
        "NCCL failed. If it does so again, set NCCL_DEBUG=INFO and check the interconnect.",
        r"[NR]CCL (?:error|timeout|communicator was aborted)|DistBackendError|DistNetworkError"
        r"|nccl(?:System|Internal|Remote|UnhandledCuda)Error|collective operation timeout",
    ),
    _Known(
        "failed-download",
        True,
        "A download failed. Check the network, or stage the weights.",
        r"LocalEntryNotFoundError|ChunkedEncodingError|429 Client Error: Too Many Requests",
    ),
    _Known(
        "setup",
        False,
        "A set-up step failed.",
        r"^tokendyno: set-up step .* failed",
    ),
)


def _match(log: str) -> tuple[_Known, re.Match[str]] | None:
    for known in _KNOWN:
        if found := re.search(known.pattern, log, re.IGNORECASE | re.MULTILINE):
            return known, found
    return None


def explained(summary: str, log: str, cause: str, *, is_transient: bool = False) -> LaunchError:
    """The error for what happened. A known failure in the log takes the place of `cause`."""
    if not (match := _match(log)):
        return LaunchError(summary, cause, is_transient=is_transient, log=log)
    known, found = match
    flag = found.groupdict().get("flag")
    summary += f" {known.advice.format(flag=flag)}"
    return LaunchError(summary, known.cause, is_transient=known.is_transient, log=log, flag=flag)


def would_fail_alike(error: LaunchError, failed: Launch, other: Launch) -> bool:
    """Whether what kept one launch from starting would stop another. In doubt, it would not."""

    def share(*names: str) -> bool:
        return _outline(failed, names) == _outline(other, names)

    if (other.image, other.runner) != (failed.image, failed.runner):
        return False
    if error.cause in ("missing-image", "failed-pull") or other.id == failed.id:
        return True
    if error.cause == "unknown-flag" and error.flag and _has_flag(failed, error.flag):
        return share("command", "setup", "patches") and _has_flag(other, error.flag)
    if error.cause in ("patch", "setup"):
        return share("setup", "patches")
    # What is missing may be a draft model or a back end that only this recipe asks for.
    is_recipes = error.cause in ("unknown-flag", "missing-model", "missing-program")
    same_recipe = share("argv", "env", "files", "setup", "patches")
    return is_recipes and same_recipe and other.model == failed.model


def _outline(launch: Launch, names: tuple[str, ...]) -> object:
    """Some of a launch's fields, less the plain numbers, in which its points differ."""
    fields = [getattr(server, name) for server in launch.servers for name in names]
    return launch.script and launch.script.path, re.sub(r"(?<=')\d+(?=')", "", repr(fields))


def _has_flag(launch: Launch, flag: str) -> bool:
    given = (arg.split("=")[0] for server in launch.servers for arg in server.argv)
    return flag.replace("_", "-") in (arg.replace("_", "-") for arg in given)
