"""Shows that a clone's scripts get as far as their engines, and its launchers their clusters.

Each runs with the variables of a real point, in the sandbox of sandbox.py.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sandbox

from tokendyno.inferencex.variables import for_weights
from tokendyno.model.point import launcher_of


def starts_of(points):
    """Variables for one start of each script, and of each launcher for each of its configs."""
    starts = {}
    for planned in points:
        case, script = planned.point.case, planned.point.launch.script
        env = script.env | ({"CONC_LIST": str(case.conc)} if case.multinode else {})
        for runner in script.runners:
            starts.setdefault((launcher_of(runner), planned.config), env | {"RUNNER_NAME": runner})
        if script.path and not case.multinode:
            starts.setdefault((script.path, ""), env | for_weights(sandbox.WEIGHTS))
    return starts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="the clone's folder")
    parser.add_argument("--only", default="", help="a part of a file's or a config's name")
    asked = parser.parse_args()
    clone = asked.clone.resolve()
    points = sandbox.points_of(clone, sandbox.scripts_of(clone))
    runnable = [planned for planned in points if not planned.skip]
    starts = {key: env for key, env in starts_of(runnable).items() if asked.only in " ".join(key)}
    with ThreadPoolExecutor(4) as pool:
        ran = dict(
            zip(
                starts, pool.map(lambda k: sandbox.run(clone, k[0], starts[k]), starts), strict=True
            )
        )
    for (file, config), each in ran.items():
        if not each.reached:
            said = [line for line in each.log.splitlines() if not line.startswith("+")]
            print(f"{file} {config}: {' / '.join(said[-2:])[-300:]}")
    print(f"{len(runnable):,} of {len(points):,} points can run.")
    for kind, is_launcher in (("scripts", False), ("pairs of a launcher and a config", True)):
        own = [each for (_, config), each in ran.items() if bool(config) == is_launcher]
        print(f"{sum(bool(each.reached) for each in own)} of {len(own)} {kind} get there.")
    engines = [each.reached for (_, config), each in ran.items() if not config]
    print(f"{sum(sandbox.WEIGHTS in line for line in engines)} scripts serve the staged weights.")
    stuck = {file for file, _ in ran} - {file for (file, _), each in ran.items() if each.reached}
    sys.exit(f"These never do: {', '.join(sorted(stuck))}" if stuck else None)


if __name__ == "__main__":
    main()
