"""Times `matrix full-sweep` from start to exit, on a catalog and on ten times that catalog.

Usage: python benchmarks/matrix.py [WORKSPACE]

WORKSPACE is a checkout of InferenceX, or any folder with master files. Without one, the catalog
is made up, with about as many rows as InferenceX's.
"""

import json
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tokendyno.catalog.load import FOLDERS

ROUNDS = 7

_CONFIG = """\
config-{n}:
  image: example/engine:v1
  model: example/model-{n}
  model-prefix: model
  runner: b200
  precision: fp8
  framework: vllm
  multinode: true
  scenarios:
    fixed-seq-len:
    - isl: 8192
      osl: 1024
      search-space:
"""
_ARM = """\
      - conc-list: [16, 64]
        prefill: {{num-worker: {n}, tp: 4, ep: 4, dp-attn: true, additional-settings: [N={n}]}}
        decode: {{num-worker: 1, tp: 8, ep: 8, dp-attn: false}}
"""


def catalog_files(workspace: Path | None) -> dict[str, str]:
    if workspace:
        return {p.name: p.read_text() for f in FOLDERS for p in (workspace / f).glob("*.yaml")}
    arms = "".join(_ARM.format(n=n) for n in range(1, 11))
    return {"made-up-master.yaml": "".join(_CONFIG.format(n=n) + arms for n in range(180))}


def write_copies(root: Path, files: dict[str, str], copies: int) -> None:
    """Each copy has keys and models of its own, so that it forms its own groups for evals."""
    (root / "configs").mkdir(parents=True)
    for name, text in files.items():
        if name.endswith("-master.yaml"):
            starts = re.compile(r"(?m)^(?=\w)|(?<=^  model: )")
            text = "\n".join(starts.sub(f"c{n}-", text) for n in range(copies))
        (root / "configs" / name).write_text(text)


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sweep(root: Path) -> tuple[int, float, float]:
    """The rows printed, and the seconds of wall clock and of CPU."""
    command = [sys.executable, "-m", "tokendyno", "matrix", "full-sweep"]
    cpu, start = cpu_of_children(), time.perf_counter()
    printed = subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE).stdout
    wall = time.perf_counter() - start
    return len(json.loads(printed)), wall, cpu_of_children() - cpu


def main() -> None:
    files = catalog_files(Path(sys.argv[1]) if sys.argv[1:] else None)
    with tempfile.TemporaryDirectory() as folder:
        roots = {copies: Path(folder, str(copies)) for copies in (1, 2, 5, 10)}
        for copies, root in roots.items():
            write_copies(root, files, copies)
        rounds = [[sweep(root) for root in roots.values()] for _ in range(ROUNDS)]
    print(f"Medians of {ROUNDS} runs. Growth is linear where the last column stays level.")
    print("catalog    rows  wall s  CPU s  CPU s per added catalog")
    first = None
    for copies, runs in zip(roots, zip(*rounds, strict=True), strict=True):
        rows, wall, cpu = map(statistics.median, zip(*runs, strict=True))
        first = first or cpu
        added = f"{(cpu - first) / (copies - 1):.3f}" if copies > 1 else "-"
        print(f"{copies:6}x {rows:7} {wall:7.2f} {cpu:6.2f} {added:>24}")


if __name__ == "__main__":
    main()
