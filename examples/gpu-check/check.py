"""Sweeps this folder's configs on a real GPU, and checks that each probe gave a figure.

Usage: python check.py nvidia|amd
"""

import sys
from pathlib import Path

from tokendyno import api

WORKSPACE = Path(__file__).parent
FIELDS = ("gpu_name", "driver", "tput_per_gpu", "total_gpu_energy_j", "server_output_tokens")


def main(vendor: str) -> int:
    print("Pulling images, then measuring. This takes some minutes.", flush=True)
    run = api.run(WORKSPACE, f"*-{vendor}-*", force=True)
    faults = [f"Points {status}: {run[status]}" for status in ("failed", "skipped") if run[status]]
    for row in api.rows(WORKSPACE, run=run["run"], valid=True):
        point = f"{row['config']} at concurrency {row['conc']}"
        print(point, *(f"  {name}: {row.get(name)}" for name in FIELDS), sep="\n")
        faults += [f"{point} has no {name}" for name in FIELDS if not row.get(name)]
        if "token-counts" in row["warnings"]:
            faults.append(f"{point}: the server and the client count different tokens")
    print(*faults or ["Every part gave its figures."], sep="\n")
    print(f"For reasons and logs: tokendyno -C {WORKSPACE} show {run['run']}")
    return 1 if faults else 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
    except (api.InputError, api.Failure) as error:
        sys.exit(str(error))
