"""Starts a launch's roles in order, and stops them together."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tokendyno.artifacts.prepared import DAEMONS, Image, Prepared
from tokendyno.artifacts.resolve import slots_of
from tokendyno.base.words import counted
from tokendyno.engines import engines
from tokendyno.launch.command import ProcessSpec, gpu_pool
from tokendyno.launch.keeper import Health
from tokendyno.launch.nodes import Node
from tokendyno.launch.placement import USUAL_GPUS_PER_NODE, Placement, place
from tokendyno.launch.runtimes import instructions_for
from tokendyno.launch.site import Site
from tokendyno.launch.supervisor import KeeperHandle, Supervisor
from tokendyno.machine import gpus
from tokendyno.model.failures import LaunchError
from tokendyno.model.hardware import hardware_of
from tokendyno.model.point import SERVER, Launch, Server
from tokendyno.model.records import Resolved
from tokendyno.model.slots import fill

_GLOO = "GLOO_SOCKET_IFNAME"
_MASKS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


class Process(NamedTuple):
    name: str
    role: str
    worker: int
    node: str | None  # None: this machine.
    prefix: tuple[str, ...]  # What runs a command on its node.
    url: str | None  # None for the further nodes of a worker, which serve nothing.
    gpus: tuple[str, ...]
    log: Path
    files: Path  # The folder of the slot of that name.


@dataclass(frozen=True, slots=True)
class Running:
    processes: tuple[Process, ...]
    resolved: Resolved
    died: threading.Event
    check: Callable[..., None]

    @property
    def urls(self) -> dict[str, str]:
        return {f"{p.role}.{p.worker}": p.url for p in self.processes if p.url}

    @property
    def url(self) -> str:
        """Where the load goes: the first worker of the last role."""
        return self.urls[f"{self.processes[-1].role}.0"]


class _Placed(NamedTuple):
    """A place with what only its node could tell."""

    place: Placement
    image: Image
    keeper: KeeperHandle
    ports: dict[str, int]
    devices: tuple[str, ...] | None


@contextmanager
def start(
    launch: Launch, prepared: Prepared, site: Site, stop: threading.Event | None = None
) -> Iterator[Running]:
    site.folder.mkdir(parents=True, exist_ok=True)
    with Supervisor(hardware_of(launch.runner), stop) as supervisor:
        started = _start_keepers(supervisor, launch, prepared, site)
        resolved = site.resolved(launch, prepared)  # While the keepers start.
        all_placed = [_placed(supervisor, *each, launch, site) for each in started]
        commands = [_command(placed, all_placed, prepared, site) for placed in all_placed]
        # All are made before any is sent, so a missing folder costs no role a boot.
        instructions = [instructions_for(command, prepared, site.fleet) for command in commands]
        for server in launch.servers:
            role = [at for at, placed in enumerate(all_placed) if placed.place.server is server]
            for at in role:
                supervisor.send(all_placed[at].keeper, instructions[at])
            serving = [all_placed[at].keeper for at in role if commands[at].health]
            supervisor.wait_until_ready(serving, server.ready_timeout)
        supervisor.check()
        processes = tuple(map(_process, all_placed, commands))
        yield Running(processes, resolved, supervisor.died, supervisor.check)


def _places(launch: Launch, site: Site) -> list[tuple[Placement, Node]]:
    if not site.allocation:
        return [(each, Node()) for each in place(launch, None)]
    places = place(launch, site.fleet.gpus_per_node or USUAL_GPUS_PER_NODE)
    needed = 1 + max(each.node for each in places)
    nodes = site.allocation.nodes() if needed > 1 or site.allocation.has_containers else [Node()]
    if needed > len(nodes):
        summary = f"Its roles need {needed} nodes, and the job has {len(nodes)}."
        raise LaunchError(f"{summary} Check the fleet's gpus-per-node.", "placement")
    return [(each, nodes[each.node].running(each.server.image or launch.image)) for each in places]


def _port_names(launch: Launch) -> list[str]:
    slots = (name.rpartition(".")[2] for name in slots_of(launch))
    return sorted({"port", *(name for name in slots if name.startswith("port:"))})


def _start_keepers(
    supervisor: Supervisor, launch: Launch, prepared: Prepared, site: Site
) -> list[tuple[Placement, Image, KeeperHandle]]:
    started = []
    for each, node in _places(launch, site):
        title = "The server" if each.name == SERVER else f'The role "{each.name}"'
        title += f" on {node.name}" if node.name else ""
        log = site.folder.absolute() / f"{each.name}.log"
        image = prepared.images[each.server.image or launch.image]
        keeper = supervisor.start_keeper(
            title, node, log, len(_port_names(launch)), image.runtime in DAEMONS
        )
        started.append((each, image, keeper))
    return started


def _placed(
    supervisor: Supervisor,
    where: Placement,
    image: Image,
    keeper: KeeperHandle,
    launch: Launch,
    site: Site,
) -> _Placed:
    hello = supervisor.hello_of(keeper)
    ports = dict(zip(_port_names(launch), hello["ports"], strict=True))
    devices = _share(gpu_pool(launch, site, image, hello["devices"]), where)
    return _Placed(where, image, keeper, ports, devices)


def _share(pool: tuple[str, ...] | None, where: Placement) -> tuple[str, ...] | None:
    if not pool or where.gpus is None:
        return pool
    if where.gpus.stop > len(pool):
        summary = f"Its roles need {where.gpus.stop} GPUs on a node that has {len(pool)} for them."
        raise LaunchError(f"{summary} Check the fleet's gpus-per-node.", "placement")
    return pool[where.gpus.start : where.gpus.stop]


def _narrowed(devices: tuple[str, ...] | None, env: dict[str, str]) -> tuple[str, ...] | None:
    """A recipe that names GPUs counts within its own, or it would take another launch's."""
    name = next((name for name in _MASKS if name in env), None)
    if not devices or name is None:
        return devices
    own = {str(position): device for position, device in enumerate(devices)}
    named = gpus.split_mask(env[name])
    if not own.keys() >= set(named):
        summary = f"Its recipe sets {name}={env[name]}, and it has {counted(len(own), 'GPU')}."
        raise LaunchError(f"{summary} Count them from 0, or leave that variable out.", "placement")
    return tuple(own[position] for position in named)


def _slot_values(
    placed: _Placed, all_placed: list[_Placed], prepared: Prepared
) -> dict[str, object]:
    def reach(other: _Placed, prefix: str) -> dict[str, object]:
        values = {"address": other.keeper.node.address, **other.ports}
        return {prefix + name: value for name, value in values.items()}

    here = placed.place
    values = reach(placed, "") | {f"gguf:{name}": file for name, file in prepared.gguf.items()}
    values |= {"host": placed.keeper.node.address, "files": placed.keeper.scratch / "files"}
    values |= {"model": prepared.model, "worker": here.worker, "node_rank": here.node_rank}
    for leader in (other for other in all_placed if other.place.node_rank == 0):
        values |= reach(leader, f"{leader.place.server.role}.{leader.place.worker}.")
        if leader.place.server is here.server and leader.place.worker == here.worker:
            values |= reach(leader, "leader.")
    return values


def _command(
    placed: _Placed, all_placed: list[_Placed], prepared: Prepared, site: Site
) -> ProcessSpec:
    server, node = placed.place.server, placed.keeper.node
    values = _slot_values(placed, all_placed, prepared)

    def filled(text: str) -> str:
        # Text that only looks like a slot, as git's "@{u}" does, stays as it is.
        return fill(text, lambda name: str(values.get(name, f"@{{{name}}}")))

    folder = placed.keeper.scratch / "files"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in server.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(filled(content), encoding="utf-8")
        if content.startswith("#!"):
            (folder / name).chmod(0o755)
    env = {name: filled(value) for name, value in server.env.items()}
    devices = _narrowed(placed.devices, env)
    follows = placed.place.node_rank > 0
    argv = tuple(map(filled, server.argv + (server.follower_args if follows else ())))
    neighbours = (each for each in all_placed if each.place.node == placed.place.node)
    health = Health(host=node.address, port=placed.ports["port"], path=server.ready_path)
    return ProcessSpec(
        image=placed.image,
        argv=_shielded(argv, server) if site.allocation else argv,
        env=_for_gloo(placed)
        | {name: value for name, value in env.items() if devices is None or name not in _MASKS},
        secrets=server.secrets,
        inherit=server.inherit,
        setup=tuple(tuple(map(filled, step)) for step in server.setup),
        patches=server.patches,
        cwd=site.root.absolute(),
        log=placed.keeper.log,
        scratch=placed.keeper.scratch,
        node=node,
        devices=devices,
        cores=(site.cores or ()) if node.is_here else (),
        health=None if follows else health,
        private=site.private,
        alone=len(all_placed) == 1,
        peers=tuple(dict.fromkeys(gpu for each in neighbours for gpu in each.devices or ())),
    )


def _shielded(argv: tuple[str, ...], server: Server) -> tuple[str, ...]:
    """A shell takes those variables away, since under Pyxis they are set at the last moment."""
    engine = engines().get(server.engine or "")
    if not (engine and engine.misled_by):
        return argv
    names = f"env | grep -oE '^({'|'.join(engine.misled_by)})[A-Za-z0-9_]*'"
    return ("sh", "-c", f'unset $({names}) _; exec "$@"', "sh", *argv)


def _for_gloo(placed: _Placed) -> dict[str, str]:
    """Gloo listens where the host's name leads. If that is loopback, no other node can reach it."""
    interface = placed.keeper.said["hello"]["interfaces"].get(placed.keeper.node.address)
    is_needed = interface and placed.place.server.nodes > 1 and _GLOO not in os.environ
    return {_GLOO: interface} if is_needed else {}


def _process(placed: _Placed, command: ProcessSpec) -> Process:
    health = command.health
    return Process(
        name=placed.place.name,
        files=placed.keeper.scratch / "files",
        role=placed.place.server.role,
        worker=placed.place.worker,
        node=command.node.name,
        prefix=command.node.prefix,
        url=f"http://{health['host']}:{health['port']}" if health else None,
        gpus=command.devices or (),
        log=command.log,
    )
