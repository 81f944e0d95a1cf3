"""Runs an InferenceX benchmark script in a scratch copy of the workspace, and reads its result."""

import json
import os
import re
import shutil
import threading
from pathlib import Path
from typing import Any

from tokendyno.artifacts.prepared import CONDA, DAEMONS, Prepared
from tokendyno.base.hubcache import hub_cache
from tokendyno.base.masking import Masker
from tokendyno.launch.command import ProcessSpec, gpu_pool
from tokendyno.launch.logs import both_ends, end_of
from tokendyno.launch.nodes import Node
from tokendyno.launch.runtimes import WORKSPACE, instructions_for
from tokendyno.launch.scratch import copy_tree
from tokendyno.launch.site import Site
from tokendyno.launch.supervisor import Supervisor, how_it_ended
from tokendyno.model.failures import LaunchError, explained
from tokendyno.model.hardware import hardware_of
from tokendyno.model.point import HOST, Launch
from tokendyno.model.records import Resolved

POWER_LOG = "gpu_metrics.csv"
_RESULT = "result"
_SERVER_LOG = "server.log"
_TIME_LIMIT_S = 5 * 3600  # A script waits for its server without end.
_MOUNT = re.compile(rb"(?:(?<![\w./~})-])|(?<=:-))/workspace(?![\w.-])")


def run_script(
    launch: Launch, prepared: Prepared, site: Site, stop: threading.Event | None = None
) -> tuple[dict[str, Any], Resolved]:
    """The script's result file. Its server log and its power log are left in the site's folder."""
    assert launch.script
    image = prepared.images[launch.image]
    log = site.folder.absolute() / "script.log"
    contained = image.runtime not in (HOST, CONDA)
    resolved = site.resolved(launch, prepared)
    site.folder.mkdir(parents=True, exist_ok=True)
    with Supervisor(hardware_of(launch.runner), stop) as supervisor:
        keeper = supervisor.start_keeper(
            "The script", Node(), log, 1, by_uuid=image.runtime in DAEMONS
        )
        copy = keeper.scratch / "checkout"
        copy_tree(site.root, copy, leaving=site.folder, without=(".venv", "node_modules"))
        if not contained:
            _point_at(copy)
        hello = supervisor.hello_of(keeper)
        env = launch.script.env | _environment(prepared, hello["ports"][0])
        result = copy / f"{_RESULT}.json"
        for stale in (result, copy / _SERVER_LOG, copy / POWER_LOG):
            stale.unlink(missing_ok=True)
        command = ProcessSpec(
            image=image,
            argv=("bash", launch.script.path),
            env=env,
            inherit=prepared.inherit,
            cwd=copy,
            log=log,
            scratch=keeper.scratch,
            node=Node(),
            devices=gpu_pool(launch, site, image, hello["devices"]),
            cores=site.cores or (),
            workspace=copy if contained else None,
        )
        supervisor.send(keeper, instructions_for(command, prepared, site.fleet))
        try:
            status = supervisor.wait_for_exit(keeper, _TIME_LIMIT_S)
        finally:
            _keep_logs(copy, site.folder)
        return _read_result(result, status, launch.script.path, site.folder), resolved


def _environment(prepared: Prepared, port: int) -> dict[str, str]:
    """What differs from one launch to the next, and so is no part of a point."""
    staged = {"MODEL_PATH": prepared.model} if os.path.isabs(prepared.model) else {}
    return staged | {
        "RESULT_FILENAME": _RESULT,
        "HF_HUB_CACHE": str(hub_cache()),
        "PORT": str(port),
    }


def _point_at(copy: Path) -> None:
    """Outside a container nothing is mounted at /workspace, so the scripts get the copy's path."""
    place = os.fsencode(copy)
    if re.search(rb"[\s'\"$`\\]", place):  # The scripts don't quote it.
        summary = f"A script can't run in {copy}, whose path a shell would split."
        raise LaunchError(f"{summary} Move the workspace, or use a container image.", "script")
    for script in (*copy.rglob("*.sh"), *copy.rglob("*.py")):
        if script.is_file() and not script.is_symlink():
            text = script.read_bytes()
            if WORKSPACE.encode() in text:
                mode = script.stat().st_mode
                script.unlink()  # It may be read-only, or share its content with the original.
                script.write_bytes(_MOUNT.sub(lambda _: place, text))
                script.chmod(mode)


def _keep_logs(copy: Path, folder: Path) -> None:
    if (copy / POWER_LOG).is_file():
        shutil.copyfile(copy / POWER_LOG, folder / POWER_LOG)
    if (copy / _SERVER_LOG).is_file():
        (folder / _SERVER_LOG).write_bytes(Masker().log(both_ends(copy / _SERVER_LOG)))


def _read_result(file: Path, status: int | None, script: str, folder: Path) -> dict[str, Any]:
    if status is None:
        problem = f"did not end within {_TIME_LIMIT_S // 3600} hours"
    elif status:
        problem = how_it_ended(status)
    else:
        try:
            # A figure that does not exist is null.
            return dict(json.loads(file.read_bytes(), parse_constant=lambda _: None))
        except OSError:
            problem = f"wrote no {file.name} into {WORKSPACE}"
        except (ValueError, TypeError):
            problem = f"wrote a {file.name} that is no JSON object"
    server = "\n".join(end_of(folder / _SERVER_LOG).splitlines()[-200:])
    own = end_of(folder / "script.log").splitlines()
    log = "\n".join([*own[:-15], server, *own[-15:]])  # The tail shows the end of both.
    raise explained(f"The script {script} {problem}.", log, "script")
