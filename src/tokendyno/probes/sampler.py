"""Takes samples in a process of its own, so that the load client's clock never waits for one.

The process writes a JSON line per sample into a file that is read only outside the measured
window. A line on its standard input asks for a sample now. The end of that input ends it, so it
cannot outlive the worker, on this node or another.
"""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

SHORTEST_PAUSE = 0.2
ANSWER_SECONDS = 30  # A busy Slurm controller is slow to start a step.


class ProbeError(Exception):
    """A probe has no figures. The message says why."""


def follow_parent(on_line: Callable[[], None] = lambda: None) -> None:
    """End this process when its standard input closes, whatever it is doing then."""

    def listen() -> None:
        # Unbuffered, since Python cannot shut down while a thread holds the buffer's lock.
        while os.read(0, 1):
            on_line()
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()


def keep_sampling(read: Callable[[], Any], longest_pause: float) -> NoReturn:
    """The sampler's side. Pauses grow with time: a short window gets enough samples too."""
    asks: queue.SimpleQueue[None] = queue.SimpleQueue()
    follow_parent(lambda: asks.put(None))
    asks.get()
    asked, asked_at = True, time.monotonic()
    while True:
        values = read()
        print(json.dumps({"asked": asked, "time": time.time(), "values": values}), flush=True)
        pause = min(max((time.monotonic() - asked_at) / 4, SHORTEST_PAUSE), longest_pause)
        try:
            asks.get(timeout=pause)
            asked, asked_at = True, time.monotonic()
        except queue.Empty:
            asked = False


class Sampler:
    """The worker's side."""

    def __init__(self, process: "subprocess.Popen[bytes]", output: Path, errors: Path) -> None:
        self._process, self._output, self._errors = process, output, errors
        self._read_bytes = 0
        self._samples: list[tuple[float, Any]] = []
        self._clock_ahead = 0.0

    def sample_now(self) -> None:
        """Wait for a fresh sample. Its time shows how far the sampler's clock is from ours."""
        assert self._process.stdin
        sent = time.time()
        with suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
        while (taken := self._read_answer()) is None:
            if self._process.poll() is not None:
                said = self._errors.read_text(errors="replace").strip().splitlines()
                own = [line for line in said if not line.startswith("srun:")] or said
                raise ProbeError(own[-1] if own else "The sampler ended early.")
            if time.time() > sent + ANSWER_SECONDS:
                raise ProbeError(f"The sampler gave no answer in {ANSWER_SECONDS} s.")
            time.sleep(0.005)
        self._clock_ahead = taken - min(max(taken, sent), time.time())

    def samples(self) -> list[tuple[float, Any]]:
        """Every sample up to the last that was asked for, with its time on our clock."""
        return [(taken - self._clock_ahead, values) for taken, values in self._samples]

    def _read_answer(self) -> float | None:
        with self._output.open("rb") as file:
            file.seek(self._read_bytes)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read_bytes += len(line)
                if line.startswith(b'{"asked"'):  # Libraries print here too.
                    sample = json.loads(line)
                    self._samples.append((sample["time"], sample["values"]))
                    if sample["asked"]:
                        return float(sample["time"])
        return None


@contextmanager
def child(
    module: str,
    args: Sequence[str],
    output: Path,
    errors: Path,
    prefix: Sequence[str] = (),
    env: dict[str, str] | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a module that calls `follow_parent`, until the block ends."""
    # -P keeps the workspace's files from shadowing a library.
    argv = [*prefix, sys.executable, "-P", "-m", module, *args]
    with output.open("ab") as out, errors.open("ab") as err:
        process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=out, stderr=err, bufsize=0, env=env, process_group=0
        )
    try:
        yield process
    finally:
        assert process.stdin
        process.stdin.close()
        try:
            process.wait(timeout=3)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def sampler(module: str, args: Sequence[str], prefix: Sequence[str] = ()) -> Iterator[Sampler]:
    """Start a module that calls `keep_sampling`. It begins at the first `sample_now`."""
    with tempfile.TemporaryDirectory(prefix="tokendyno-probe-") as folder:
        output, errors = Path(folder, "samples"), Path(folder, "errors")
        with child(module, args, output, errors, prefix) as process:
            yield Sampler(process, output, errors)
            if not prefix:  # It holds nothing, and may still be importing.
                process.kill()
