"""The names that a recipe's templates may use."""

import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from msgspec.structs import asdict

from tokendyno.model.case import Case
from tokendyno.model.point import SERVER
from tokendyno.model.slots import slot
from tokendyno.model.topology import Pool
from tokendyno.plan.templates import Ports, Slot

PROFILE_FOLDER = "profile"  # In the folder of a server's files.
_VERSION = re.compile(r"[:=]v?(\d+(?:\.\d+)*)(?![\d.]*/)")


def case_names(case: Case, for_eval: bool, profile: bool = False) -> dict[str, Any]:
    return asdict(case) | {
        "prefill": case.prefill and asdict(case.prefill),
        "decode": case.decode and asdict(case.decode),
        "hw": case.hw,
        "gpus": case.gpus,
        "max_model_len": case.max_model_len,
        "version": version_of(case.image),
        "eval": for_eval,
        "profile": profile and f"{slot('files')}/{PROFILE_FOLDER}",
        "role": SERVER,
        "roles": {},
        "nodes": 1,
        "model_path": slot("model"),
        "gguf": slot(f"gguf:{case.precision}"),
        "files": slot("files"),
        "host": slot("host"),
        "address": slot("address"),
        "port": Slot("port"),
        "ports": Ports(),
        "worker": Slot("worker"),
        "node_rank": Slot("node_rank"),
        "leader": SimpleNamespace(host=slot("leader.address"), ports=Ports("leader.")),
    }


def version_of(image: str) -> tuple[int, ...] | None:
    version = _VERSION.search(image.partition("@")[0])
    return tuple(map(int, version[1].split("."))) if version else None


def pool_names(pool: Pool | None) -> dict[str, Any]:
    """Inside a role, `tp` and its like are those of the role's own workers."""
    return asdict(pool) if pool else {}


def role_names(workers: Mapping[str, int]) -> dict[str, Any]:
    """Where each role's workers listen."""
    roles = {}
    for role, count in workers.items():
        each = [_worker(f"{role}.{index}.") for index in range(count)]
        urls, addresses = [w["url"] for w in each], [w["address"] for w in each]
        roles[role] = {"workers": each, "urls": urls, "addresses": addresses}
    return {"roles": roles}


def _worker(prefix: str) -> dict[str, Any]:
    host, port = slot(f"{prefix}address"), Slot(f"{prefix}port")
    address = f"{host}:{port}"
    url = f"http://{address}"
    return {"host": host, "port": port, "ports": Ports(prefix), "address": address, "url": url}
