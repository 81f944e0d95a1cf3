"""Watches a launch's GPUs and servers around one timed load."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from tokendyno.model.point import SERVER, Point
from tokendyno.probes import gpu_readings, scrape
from tokendyno.probes.energy import GpuHistory, energy_report, no_energy, readings_csv
from tokendyno.probes.report import Report, Window, window_of
from tokendyno.probes.sampler import ProbeError, sampler
from tokendyno.probes.server_view import (
    DECODE,
    WorkerView,
    caught_up,
    no_server_view,
    server_report,
)

SETTLE_SECONDS = 2  # The longest wait for counters that trail the replies.
_NO_METRICS = (
    "The server has no vLLM, SGLang or llama.cpp metrics at /metrics. "
    "SGLang needs --enable-metrics, and llama.cpp --metrics."
)


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    role: str = SERVER


@dataclass(frozen=True, slots=True)
class GpuNode:
    """The GPUs that one role has on one node."""

    name: str
    devices: tuple[str, ...]  # Indices, UUIDs or AMD's render nodes.
    prefix: tuple[str, ...] = ()  # Runs a command on that node.
    role: str = SERVER


class _GpuWatch:
    def __init__(self, nodes: Sequence[GpuNode], stack: ExitStack) -> None:
        self._nodes = nodes
        self._samplers = [
            stack.enter_context(sampler(gpu_readings.__name__, node.devices, node.prefix))
            for node in nodes
        ]
        self._failure: str | None = None

    def sample_now(self) -> None:
        for node, own in zip(self._nodes, self._samplers, strict=True):
            try:
                if not self._failure:
                    own.sample_now()
            except ProbeError as error:
                self._failure = f"{node.name}: {error}"

    def report(self, window: Window) -> Report:
        if not self._nodes:
            return no_energy("This launch has no GPU.", warn=False)
        self.sample_now()
        if self._failure:
            return no_energy(self._failure)
        histories = [
            GpuHistory(
                f"{node.name}:{device}",
                [(taken, gpu_readings.Reading(*values[index])) for taken, values in own.samples()],
                node.role,
            )
            for node, own in zip(self._nodes, self._samplers, strict=True)
            for index, device in enumerate(node.devices)
        ]
        raw = Report(attachments={"power.csv": readings_csv(histories)})
        return energy_report(histories, window) | raw


def _engines(endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """The workers of each role that has metrics of its own. The last role takes the load."""
    roles = {endpoint.role for endpoint in endpoints if scrape.scrape(endpoint.url)}
    if len(roles) > 1 and endpoints[-1].role != DECODE:
        roles.discard(endpoints[-1].role)  # A proxy passes on the page of a worker behind it.
    return [endpoint for endpoint in endpoints if endpoint.role in roles]


class _ServerWatch:
    def __init__(self, endpoints: Sequence[Endpoint], stack: ExitStack) -> None:
        self._endpoints = endpoints
        urls = [endpoint.url for endpoint in endpoints]
        self._sampler = cache(lambda: stack.enter_context(sampler(scrape.__name__, urls)))
        if any(scrape.fetch(f"{url}/metrics") for url in urls):
            self._sampler()  # It starts during the warm-up, and scrapes nothing until it is asked.
        self._before: list[scrape.Figures] = []

    def mark(self) -> None:
        # Only now, since SGLang has no counters until it has served a request.
        self._endpoints = _engines(self._endpoints)
        if not self._endpoints:
            return
        with suppress(ProbeError):  # The counters do without it.
            self._sampler().sample_now()
        self._before = self._settled()

    def report(self, window: Window, point: Point) -> Report:
        if not self._before:
            return no_server_view(_NO_METRICS)
        deadline = time.monotonic() + SETTLE_SECONDS
        while not caught_up(views := self._views(), window) and time.monotonic() < deadline:
            time.sleep(0.1)
        samples = []
        if all(view.after for view in views):
            with suppress(ProbeError):
                self._sampler().sample_now()
                samples = self._sampler().samples()
        views = [
            replace(view, samples=[(taken, pages[endpoint.url]) for taken, pages in samples])
            for endpoint, view in zip(self._endpoints, views, strict=True)
        ]
        return server_report(views, window, point)

    def _pages(self) -> list[scrape.Figures]:
        return [scrape.scrape(endpoint.url) for endpoint in self._endpoints]

    def _views(self) -> list[WorkerView]:
        edges = zip(self._endpoints, self._before, self._pages(), strict=True)
        return [WorkerView(endpoint.role, before, after) for endpoint, before, after in edges]

    def _settled(self) -> list[scrape.Figures]:
        """The pages once they stop changing, so that no warm-up is counted late."""
        deadline = time.monotonic() + SETTLE_SECONDS
        last, pages = None, self._pages()
        while pages != last and time.monotonic() < deadline:
            time.sleep(0.02)
            last, pages = pages, self._pages()
        return pages


@dataclass(frozen=True, slots=True)
class Watch:
    _gpus: _GpuWatch
    _servers: _ServerWatch

    def mark(self) -> None:
        """Call this after the warm-ups have ended, just before the first timed request."""
        self._servers.mark()
        self._gpus.sample_now()

    def report(self, result: Mapping[str, Any], point: Point) -> Report:
        """Call this as soon as the load has ended."""
        if not (window := window_of(result)):
            return Report()
        return self._gpus.report(window) | self._servers.report(window, point)


@contextmanager
def watch(endpoints: Sequence[Endpoint], nodes: Sequence[GpuNode]) -> Iterator[Watch]:
    with ExitStack() as stack:
        yield Watch(_GpuWatch(nodes, stack), _ServerWatch(endpoints, stack))
