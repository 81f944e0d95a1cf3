"""Hands a sweep to a controller in the background, which outlives the shell.

Usage: python -m tokendyno.sweep.control.detached ROOT RUN
The points and the options come on standard input.
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from tokendyno.base.errors import Failure, InputError
from tokendyno.model.records import Run
from tokendyno.plan.planned import Planned
from tokendyno.store.entries import new_id
from tokendyno.store.places import state_folder
from tokendyno.store.store import open_store
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.control.preflight import check_choice
from tokendyno.sweep.control.selection import Selector
from tokendyno.sweep.jobs.work import RunFolder, Work

_FIRST_JOB_S = 2  # How long to wait for it, so that it is usually there when the command returns.


def detach(root: Path, points: Sequence[Planned], options: Options) -> Run:
    """Start a run in the background, and give its manifest as it stands."""
    work = Work(root)
    folder = work.run(new_id())
    selected = Selector(work.root, folder.trees).select(points, {}, options)
    check_choice(points, selected, open_store(root), options)
    state_folder(root)
    folder.path.mkdir(parents=True)
    with folder.log.open("ab") as log:
        controller = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(work.root), folder.id],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    assert controller.stdin
    with controller.stdin as order:
        order.write(msgspec.json.encode((points, replace(options, detached=True))))
    _wait_until_under_way(controller, folder)
    if controller.poll() is not None and not work.is_open(folder) and folder.load():
        return open_store(root).run(folder.id)
    if saved := folder.load():
        return saved[0]
    raise Failure(f"The run did not start.\n{folder.log.read_text()}")


def _wait_until_under_way(controller: subprocess.Popen[bytes], folder: RunFolder) -> None:
    while controller.poll() is None and not folder.load():
        time.sleep(0.02)
    deadline = time.monotonic() + _FIRST_JOB_S
    while controller.poll() is None and time.monotonic() < deadline:
        if folder.job(1).handle.exists():
            return
        time.sleep(0.02)


def main() -> None:
    root, run_id = Path(sys.argv[1]), sys.argv[2]
    points, options = msgspec.json.decode(
        sys.stdin.buffer.read(), type=tuple[list[Planned], Options]
    )
    try:
        with open_sweep(root, options, run_id=run_id) as opened:
            opened.measure(points)
    except (Failure, InputError, OSError, KeyboardInterrupt) as error:
        Work(root).run(run_id).note(str(error) or "Interrupted.")
        sys.exit(1)


if __name__ == "__main__":
    main()
