"""Keeps the logs that a script leaves in its copy of the checkout, which is then removed."""

import shutil
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tokendyno.base.masking import Masker
from tokendyno.launch.logs import both_ends, end_of

POWER_LOG = "gpu_metrics.csv"
SCRIPT_LOG = "script.log"

_OF_NODES = "multinode_server_logs.tar.gz"
_MOST_FILES, _END_BYTES = 64, 64 * 1024  # Of the nodes' logs.


def keep_logs(copy: Path, folder: Path) -> None:
    if (copy / POWER_LOG).is_file():
        shutil.copyfile(copy / POWER_LOG, folder / POWER_LOG)
    for log in (*sorted(copy.glob("results/*.log")), copy / "server.log"):
        if log.is_file() and log.name != SCRIPT_LOG:
            (folder / log.name).write_bytes(Masker().log(both_ends(log)))
    if ends := b"".join(islice(_ends_in(copy / _OF_NODES), _MOST_FILES)):
        (folder / "nodes.log").write_bytes(Masker().log(ends))


def log_for_failure(folder: Path) -> str:
    """Its tail shows the end of both the script's log and the server's."""
    server = (end_of(folder / "nodes.log") + end_of(folder / "server.log")).splitlines()[-200:]
    own = end_of(folder / SCRIPT_LOG).splitlines()
    return "\n".join([*own[:-15], *server, *own[-15:]])


def _ends_in(archive: Path) -> Iterator[bytes]:
    with suppress(OSError, EOFError, tarfile.TarError), tarfile.open(archive) as logs:
        for member in logs:
            is_log = member.isfile() and member.name.endswith((".log", ".out", ".err"))
            if is_log and (file := logs.extractfile(member)):
                file.seek(max(0, member.size - _END_BYTES))
                yield f"==> {member.name} <==\n".encode(errors="replace") + file.read() + b"\n"
