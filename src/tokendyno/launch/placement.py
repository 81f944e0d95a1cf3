"""Decides on which node and GPUs each process of a launch runs. Pure."""

from typing import NamedTuple

from tokendyno.model.point import Launch, Server

USUAL_GPUS_PER_NODE = 8


class Placement(NamedTuple):
    server: Server
    worker: int
    node_rank: int
    node: int
    gpus: range | None  # Positions among the node's GPUs. None: all of them.

    @property
    def name(self) -> str:
        worker = f"-{self.worker}" if self.server.workers > 1 else ""
        rank = f"-node{self.node_rank}" if self.server.nodes > 1 else ""
        return self.server.role.replace("/", "-") + worker + rank


def place(launch: Launch, gpus_per_node: int | None) -> list[Placement]:
    """Each process goes on the first node with room. With no node size, all go on one machine."""
    wanted = [
        (server, worker, rank)
        for server in launch.servers
        for worker in range(server.workers)
        for rank in range(server.nodes)
    ]
    if len(wanted) == 1:
        return [Placement(*wanted[0], node=0, gpus=None)]
    used = [0]
    places: list[Placement] = []
    for server, worker, rank in wanted:
        count = -(-server.gpus // server.nodes)
        node = 0
        if gpus_per_node:
            siblings = {sibling.node for sibling in places[len(places) - rank :]}
            fits = (n for n, taken in enumerate(used) if taken + count <= max(gpus_per_node, count))
            node = next((n for n in fits if n not in siblings), len(used))
        if node == len(used):
            used.append(0)
        places.append(Placement(server, worker, rank, node, range(used[node], used[node] + count)))
        used[node] += count
    return places


def nodes_needed(launch: Launch, gpus_per_node: int | None) -> int:
    places = place(launch, gpus_per_node or USUAL_GPUS_PER_NODE)
    return 1 + max((each.node for each in places), default=0)
