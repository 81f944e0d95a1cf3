"""Spreads pure work over the cores, in copies of this process that share all it has read."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_COPIES = 8
_work: list[Callable[[int], Any]] = []  # The copies inherit it, so it needs no pickling.


def map_in_copies(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Only the results come back. A process with threads can't be copied, and does all itself."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    if (copies := min(cores, _MOST_COPIES, len(items))) < 2 or threading.active_count() > 1:
        return list(map(work, items))
    _work[:] = [lambda at: work(items[at])]
    try:
        with ProcessPoolExecutor(copies, multiprocessing.get_context("fork")) as pool:
            return list(pool.map(_do, range(len(items))))
    finally:
        _work.clear()


def _do(at: int) -> Any:
    return _work[0](at)
