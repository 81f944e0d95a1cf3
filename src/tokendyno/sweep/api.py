"""Sweeps points from Python: all at once, or chosen one by one."""

import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tokendyno.catalog.tree import Tree
from tokendyno.plan.planned import Planned
from tokendyno.store.folders import new_id
from tokendyno.store.records import Run
from tokendyno.sweep.controller import Cancelled, Sweep
from tokendyno.sweep.dispatch import CannotStore
from tokendyno.sweep.options import Options
from tokendyno.sweep.watcher import Watcher


def sweep(
    root: Path,
    points: Sequence[Planned],
    options: Options | None = None,
    watcher: Watcher | None = None,
    *,
    trees: Mapping[str, Tree] | None = None,
) -> Run:
    """Measure what has no valid result yet, and give the run's manifest."""
    with open_sweep(root, options, watcher) as opened:
        opened.measure(points, trees=trees)
    return opened.run


@contextmanager
def open_sweep(
    root: Path,
    options: Options | None = None,
    watcher: Watcher | None = None,
    *,
    run_id: str | None = None,
) -> Iterator[Sweep]:
    """One run. However the block ends, no local server is left, and `run` is its manifest."""
    opened = Sweep(root, run_id or new_id(), options or Options(), watcher or Watcher())
    with closing(opened), _terminating_like_ctrl_c():
        try:
            yield opened
            opened.finish()
        except Cancelled:
            opened.abandon("cancelled", stop_slurm_jobs=True)
            raise
        except KeyboardInterrupt:
            opened.abandon("interrupted", stop_slurm_jobs=False)
            raise
        except Exception as error:
            with suppress(OSError):  # On a full disk, the next run ends this one.
                opened.abandon("failed", stop_slurm_jobs=isinstance(error, CannotStore))
            raise


@contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
