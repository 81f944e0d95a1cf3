"""Works out whether a point's weights fit its GPUs, and refuses those that certainly can't."""

import re
from collections.abc import Callable
from dataclasses import replace

from tokendyno.analysis.limits import Fit, fit_of
from tokendyno.base.errors import Problem
from tokendyno.base.words import counted
from tokendyno.model.architecture import ModelShape
from tokendyno.model.case import Case
from tokendyno.model.hardware import GpuLimits, limits_of
from tokendyno.model.point import Server
from tokendyno.model.topology import Sizes
from tokendyno.plan.planned import Planned
from tokendyno.plan.traits import server_settings

# A launch that says one of these keeps weights elsewhere, or changes the model.
_ESCAPES = re.compile(r"offload|overrid|model.kwargs|--kt-|gpu-layers|@\{gguf|--config\b", re.I)
_OF_THE_CACHE = re.compile(r"kv.offload", re.I)


def with_fit(planned: Planned, find_shape: Callable[[Case], ModelShape | None]) -> Planned:
    """Only a recipe shows all that a server is told, so a script's point is left as it is."""
    case, launch = planned.point.case, planned.point.launch
    gpu = None if "nvl" in case.runner.lower() else limits_of(case.hw)  # Those cards hold more.
    if not (gpu and launch) or planned.skip:
        return planned
    servers = [each for each in launch.servers if each.gpus and not _escapes(each)]
    if not (servers and (shape := find_shape(case))):
        return planned
    fit = min(
        (_fit(shape, gpu, case, each) for each in servers), key=lambda f: f.memory - f.weights
    )
    if not fit.is_impossible:
        return replace(planned, fit=fit)
    message = (
        f"{planned.config}: the weights of {case.model} take at least {fit.weights / 1e9:,.0f} GB, "
        f"and a worker's {case.hw} GPUs hold {fit.memory / 1e9:,.0f} GB. "
        "Raise tp, or use a smaller precision."
    )
    problem = Problem(message, planned.file, planned.line)
    return replace(planned, problems=(*planned.problems, problem))


def _escapes(server: Server) -> bool:
    texts = " ".join([*server.argv, *server.env, *server.files.values()])
    return bool(_ESCAPES.search(_OF_THE_CACHE.sub("", texts)))


def _fit(shape: ModelShape, gpu: GpuLimits, case: Case, server: Server) -> Fit:
    pool: Sizes = {"prefill": case.prefill, "decode": case.decode}.get(server.role) or case
    if pool.gpus_per_worker != server.gpus:
        pool = Sizes(tp=server.gpus)
    tokens = case.isl and case.osl and case.isl + case.osl
    return fit_of(shape.served(case.precision, server_settings(server)), gpu, pool, tokens)


def fit_text(fit: Fit) -> str:
    text = f"weights take at least {fit.weights / 1e9:,.0f} of {fit.memory / 1e9:,.0f} GB"
    if fit.sequences is None:
        return text
    return f"{text}, and the rest caches at most {counted(fit.sequences, 'sequence')}"
