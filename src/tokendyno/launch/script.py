"""Runs an InferenceX benchmark script, or a launcher for it, in a scratch copy of the workspace."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tokendyno.artifacts.prepared import DAEMONS, Prepared
from tokendyno.base.hubcache import hub_cache
from tokendyno.inferencex.variables import for_weights
from tokendyno.launch.command import ProcessSpec, gpu_pool, unique_name
from tokendyno.launch.keeper import Instructions
from tokendyno.launch.launcher import launcher_instructions
from tokendyno.launch.nodes import Node
from tokendyno.launch.runtimes import WORKSPACE, instructions_for
from tokendyno.launch.scratch import copy_tree
from tokendyno.launch.script_logs import POWER_LOG, SCRIPT_LOG, keep_logs, log_for_failure
from tokendyno.launch.site import Site
from tokendyno.launch.supervisor import Supervisor, how_it_ended
from tokendyno.model.failures import LaunchError, explained
from tokendyno.model.hardware import CPU, hardware_of
from tokendyno.model.images import ENVIRONMENTS, HOST
from tokendyno.model.point import Launch, launcher_of
from tokendyno.model.records import Resolved

_TIME_LIMIT_S = 13 * 3600  # InferenceX's longest. A script waits for its server without end.
_MOUNT = re.compile(rb"(?:(?<![\w./~})-])|(?<=:-))/workspace(?![\w.-])")
# What a run by hand may have left, and would be taken for this one's.
_STALE = ("result*.json", "sample*.jsonl", POWER_LOG, "server.log", "results/*.log")


class Finished(NamedTuple):
    """A script that has ended, while its files are still there."""

    title: str  # How a message begins that is about it.
    checkout: Path
    result_name: str
    resolved: Resolved
    error: LaunchError | None  # Why it failed, if it did.


@contextmanager
def run_script(
    launch: Launch,
    prepared: Prepared,
    site: Site,
    stop: threading.Event | None = None,
    concs: Sequence[int] = (),
) -> Iterator[Finished]:
    """`concs` are for a launch on several nodes. Logs are left in the site's folder."""
    assert launch.script
    image, log = prepared.images[launch.image], site.folder.absolute() / SCRIPT_LOG
    resolved = site.resolved(launch, prepared)
    site.folder.mkdir(parents=True, exist_ok=True)
    # Only a launcher knows where its GPUs are. Some key shared folders on the result's name.
    hw, name = (CPU, unique_name()) if site.runner else (hardware_of(launch.runner), "result")
    title = (
        f"The launcher {launcher_of(site.runner)}"
        if site.runner
        else f"The script {launch.script.path}"
    )
    with Supervisor(hw, stop) as supervisor:
        keeper = supervisor.start_keeper(title, Node(), log, 1, by_uuid=image.runtime in DAEMONS)
        copy = _copy_of(site, keeper.scratch / "checkout")
        hello = supervisor.hello_of(keeper)
        env = launch.script.env | {"RESULT_FILENAME": name}
        env |= {"CONC_LIST": " ".join(map(str, concs))} if concs else {}
        command = ProcessSpec(
            image=image,
            argv=("bash", launch.script.path),
            env=env,
            inherit=prepared.inherit,
            cwd=copy,
            log=log,
            scratch=keeper.scratch,
            node=Node(),
            devices=None if site.runner else gpu_pool(launch, site, image, hello["devices"]),
            cores=site.cores or (),
        )
        supervisor.send(keeper, _instructions(command, prepared, site, hello["ports"][0]))
        try:
            problem = _problem_of(supervisor.wait_for_exit(keeper, _TIME_LIMIT_S))
            error = None
        except LaunchError as stopped:  # It may have finished some of its results.
            problem, error = None, stopped
        keep_logs(copy, site.folder)
        if problem:
            error = explained(f"{title} {problem}.", log_for_failure(site.folder), "script")
        yield Finished(title, copy, name, resolved, error)


def _copy_of(site: Site, copy: Path) -> Path:
    copy_tree(site.root, copy, leaving=site.folder, without=(".venv", "node_modules"))
    for stale in (path for pattern in _STALE for path in copy.glob(pattern)):
        if stale.parent.resolve().is_relative_to(copy.resolve()):  # Not through a link.
            stale.unlink()
    return copy


def _instructions(command: ProcessSpec, prepared: Prepared, site: Site, port: int) -> Instructions:
    copy, is_contained = command.cwd, command.image.runtime not in (HOST, *ENVIRONMENTS)
    if (site.runner or not is_contained) and re.search(r"[\s'\"$`\\]", str(copy)):
        summary = f"A script can't run in {copy}, whose path a shell would split."
        raise LaunchError(f"{summary} Move the workspace.", "script")
    if site.runner:
        return launcher_instructions(command, site.runner)
    env = command.env | {"HF_HUB_CACHE": str(hub_cache()), "PORT": str(port)}
    env |= for_weights(prepared.model) if os.path.isabs(prepared.model) else {}
    if not is_contained:
        _point_at(copy)
        env["RESULT_DIR"] = str(copy / "results")
    command = replace(command, env=env, workspace=copy if is_contained else None)
    return instructions_for(command, prepared, site.fleet)


def _problem_of(status: int | None) -> str | None:
    if status is None:
        return f"did not end within {_TIME_LIMIT_S // 3600} hours"
    return how_it_ended(status) if status else None


def _point_at(copy: Path) -> None:
    """Outside a container nothing is mounted at /workspace, so the scripts get the copy's path."""
    for script in (*copy.rglob("*.sh"), *copy.rglob("*.py")):
        if script.is_file() and not script.is_symlink():
            text = script.read_bytes()
            if WORKSPACE.encode() in text:
                mode = script.stat().st_mode
                script.unlink()  # It may be read-only, or share its content with the original.
                script.write_bytes(_MOUNT.sub(lambda _: os.fsencode(copy), text))
                script.chmod(mode)
