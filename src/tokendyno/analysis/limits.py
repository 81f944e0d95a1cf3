"""What a GPU's memory, bandwidth and FLOPs allow a model. Pure.

Each share counts only work that can't be avoided, so it is a least share, and none may pass 1.
"""

from typing import NamedTuple

from tokendyno.model.architecture import ModelShape
from tokendyno.model.hardware import GpuLimits
from tokendyno.model.metrics import INTERACTIVITY
from tokendyno.model.result import Result
from tokendyno.model.topology import Sizes, Topology
from tokendyno.model.workload import PLAIN_RANGE_RATIO, lengths_name

_LONGEST_DRAFT = 8  # Tokens that a step is taken to yield, where a speculating server won't say.


class Fit(NamedTuple):
    weights: float  # Bytes, at least.
    memory: float  # Bytes, of all of a worker's GPUs.
    sequences: int | None  # That the rest could cache, at most. None where no length is known.

    @property
    def is_impossible(self) -> bool:
        return self.weights > self.memory


class Shares(NamedTuple):
    bandwidth: float
    compute: float

    @property
    def binding(self) -> str:
        return "bandwidth" if self.bandwidth >= self.compute else "compute"


def fit_of(shape: ModelShape, gpu: GpuLimits, sizes: Sizes, tokens: int | None) -> Fit:
    """Of one worker, for sequences of so many tokens."""
    weights, memory = shape.weights * shape.bits / 8, gpu.memory * sizes.gpus_per_worker
    if not tokens:
        return Fit(weights, memory, None)
    copies = 1 if sizes.dp_attn else max(sizes.tp / sizes.dcp_size / shape.cache_heads, 1)
    return Fit(weights, memory, int(max(memory - weights, 0) / copies / shape.cache_bytes(tokens)))


def shares_of(shape: ModelShape, gpu: GpuLimits, result: Result) -> Shares | None:
    """None unless the result has its GPUs, its rates and its interactivity."""
    at, figures = result.at, result.figures
    names = "input_tput_per_all_gpus", "output_tput_per_all_gpus", INTERACTIVITY
    if not (at.topology.gpus and all(name in figures for name in names)):
        return None
    prompts, outputs, interactivity = (figures[name] for name in names)
    prompts *= 1 - _cached_share(result)
    flops = 2 * (shape.active * (prompts + outputs) + shape.head * outputs)

    pool, workers, gpus = _decoding(at.topology)
    # By Little's law, so many sequences decode at once on a worker.
    batch = outputs * at.topology.gpus / interactivity / workers
    per_step = _step_bytes(shape, pool, batch, _shortest_context(result))
    steps = interactivity / _tokens_per_step(result) * min(batch, 1)
    return Shares(
        bandwidth=per_step * steps * workers / gpus / gpu.bandwidth,
        compute=flops / gpu.peak_flops(shape.bits),
    )


def _decoding(topology: Topology) -> tuple[Sizes, int, int]:
    """The sizes, workers and GPUs that decode. Some imports' roles don't add up to their GPUs."""
    prefill, decode = topology.prefill, topology.decode
    if prefill and decode and decode.gpus and prefill.gpus + decode.gpus == topology.gpus:
        return decode, decode.num_worker, decode.gpus
    return topology, 1, topology.gpus


def _step_bytes(shape: ModelShape, sizes: Sizes, batch: float, context: float) -> float:
    """What one step of decoding reads, if tokens spread evenly over the experts."""
    batch = max(batch, 1)
    idle = (1 - shape.chosen / shape.experts) ** batch if shape.experts else 1
    copies = min(sizes.tp, batch) if sizes.dp_attn else 1
    weights = copies * shape.common + shape.head + shape.expert * shape.experts * (1 - idle)
    read = min(context, shape.attended or context)
    return weights * shape.bits / 8 + batch * shape.cache_bytes(read)


def _shortest_context(result: Result) -> float:
    """Lengths may be drawn from below their bounds. On average, half of an output is written."""
    workload = result.at.workload
    if not (
        workload.isl and workload.osl and workload.name == lengths_name(workload.isl, workload.osl)
    ):
        return 0
    return PLAIN_RANGE_RATIO * (workload.isl + workload.osl / 2)


def _cached_share(result: Result) -> float:
    """Of prompts. Where they may share prefixes and nothing tells, all are taken to be cached."""
    rates = (result.figures.get(f"{side}_prefix_hit_rate") for side in ("server", "ideal"))
    known = [rate for rate in rates if rate is not None]
    return max(known, default=0 if _shortest_context(result) else 1)


def _tokens_per_step(result: Result) -> float:
    usual = 1 if result.at.series.spec_decoding == "none" else _LONGEST_DRAFT
    return result.figures.get("server_acceptance_length", usual)
