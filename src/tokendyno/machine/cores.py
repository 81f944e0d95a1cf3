"""Sets cores aside for load clients, so that no server can delay their clocks."""

import os
import platform
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

_CLIENTS_SHARE = 8  # Clients get one core in so many.

Cores = tuple[int, ...] | None  # None: any core.


@cache
def cpu_name() -> str | None:
    about = Path("/proc/cpuinfo")
    named = about.exists() and re.search(r"^model name\s*: (.*)", about.read_text(), re.MULTILINE)
    return named[1] if named else platform.machine() or None


def usable() -> list[int]:
    """The cores that this process may use, with the threads of a physical core side by side."""
    if not hasattr(os, "sched_getaffinity"):
        return []
    return sorted(os.sched_getaffinity(0), key=lambda core: (_first_sibling(core), core))


def count() -> int:
    """Those that a server here may use. In a cluster's job, its fleet's flags decide how many."""
    allowed = 0 if "SLURM_JOB_ID" in os.environ else len(usable())
    return allowed or os.cpu_count() or 1


def _first_sibling(core: int) -> int:
    siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    try:
        return int(siblings.read_text().replace("-", ",").split(",")[0])
    except (OSError, ValueError):
        return core


def split(cores: Sequence[int], slots: Sequence[int], of: int) -> tuple[Cores, Cores]:
    """The cores of the server and of the client, for a launch on some of a machine's GPUs.

    Servers share all that is not set aside: a slice each could lie far from its GPUs' memory.
    """
    if len(cores) < 2:
        return None, None
    each = max(1, len(cores) // (_CLIENTS_SHARE * of))
    aside = cores[-min(each * of, len(cores) // 2) :]
    client = {aside[(slot * each + n) % len(aside)] for slot in slots for n in range(each)}
    return tuple(sorted(cores[: -len(aside)])), tuple(sorted(client))
