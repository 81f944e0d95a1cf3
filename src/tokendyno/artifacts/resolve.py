"""Finds what a launch's names stand for, and fetches it, before any GPU is held."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from tokendyno.artifacts import hub, models
from tokendyno.artifacts.prepared import Image, OnFetch, Prepared, quiet, search_path
from tokendyno.artifacts.programs import program_hash
from tokendyno.catalog.fleet import Fleet, other_architecture
from tokendyno.catalog.weights import local_path
from tokendyno.machine import gpus
from tokendyno.model.capabilities import Capabilities
from tokendyno.model.failures import LaunchError
from tokendyno.model.hardware import hardware_of, needs_gpus
from tokendyno.model.images import (
    ENVIRONMENTS,
    HOST,
    PIP,
    form_of,
    is_contained,
    is_endpoint,
    spec_of,
)
from tokendyno.model.point import Launch, Point, Server
from tokendyno.model.records import Resolved
from tokendyno.model.slots import slots_in
from tokendyno.plan.named import texts_in

T = TypeVar("T")

_ON_HUB = re.compile(
    r"(?i)(?<!served-)(?:model|draft|tokenizer|lora|hf-repo)[\w-]*[\"']?[ :=]+[\"']?(?:[\w-]+=)?"
    r"(\w[\w.-]*/\w[\w.-]*)(?![\w./-])"
)


def texts_of(launch: Launch) -> Iterator[str]:
    for each in launch.servers:
        yield from (*each.argv, *each.follower_args, *each.env.values(), *each.files.values())
        yield from (word for step in each.setup for word in step)


def slots_of(launch: Launch) -> set[str]:
    return {name for text in texts_of(launch) for name in slots_in(text)}


def image_names(launch: Launch) -> list[str]:
    return [server.image or launch.image for server in launch.servers] or [launch.image]


def has_own_tokenizer(point: Point) -> bool:
    """Whether a point can be measured without its model's tokenizer."""
    return not point.workload or point.workload.tokenizer is not None


def _gguf_precisions(launch: Launch) -> list[str]:
    return sorted(name.partition(":")[2] for name in slots_of(launch) if name.startswith("gguf:"))


class Resolver:
    """Remembers each answer and each failure, so that a run sees one state of the world."""

    def __init__(self, root: Path, progress: OnFetch | None = None) -> None:
        self._root = root.absolute()
        self._progress = progress or quiet
        self._answers: dict[Hashable, Any] = {}

    def resolve(
        self,
        launch: Launch,
        fleet: Fleet,
        can: Capabilities,
        *,
        own_tokenizer: bool = False,
        cwd: Path | None = None,
    ) -> Prepared:
        """`cwd` is where its programs start, if that is not the workspace."""
        # A launcher fetches and finds all of that itself, and so does an endpoint's owner.
        if launch.runners or is_endpoint(launch.image):
            images = {launch.image: Image(runtime=HOST)}
            return Prepared(resolved=Resolved(), images=images, model=launch.model)
        self.check_programs(launch, can, cwd)  # The quick checks go before the downloads.
        model = self.model(launch, fleet, can, own_tokenizer=own_tokenizer)
        model = model or models.Model(launch.model)
        images = {name: self._image(name, fleet, can) for name in image_names(launch)}
        resolved = Resolved(
            engine=self.engine(launch, images, cwd),
            model_revision=model.revision,
            gpu=None if can.remote else gpu_name_of(launch, None),
            surroundings={"hub": self._other_models(launch), "runtime": _runtimes(images)},
        )
        gguf = {each: self._gguf(model, each) for each in _gguf_precisions(launch)}
        return Prepared(resolved=resolved, images=images, model=model.source, gguf=gguf)

    def check_programs(self, launch: Launch, can: Capabilities, cwd: Path | None = None) -> None:
        """Raise if a `host` program is missing that nothing could still provide."""
        for server, image in zip(launch.servers, image_names(launch), strict=False):
            program = server.argv[0]
            where = program + server.env.get("PATH", "")
            # It may be on the nodes alone, be made by a set-up step, or lie among the files.
            later = can.remote or server.setup or slots_in(where)
            if image == HOST and not later and not self._program(server, Image(runtime=HOST), cwd):
                summary = f'The program "{program}" was not found, or may not be run.'
                advice = "Install it, or give its path in the recipe."
                raise LaunchError(f"{summary} {advice}", "missing-program")

    def model(
        self, launch: Launch, fleet: Fleet, can: Capabilities, *, own_tokenizer: bool
    ) -> models.Model | None:
        """None where the name is only a label, as for a custom command with its own tokenizer."""
        name, root = launch.model, self._root
        may_be_label = own_tokenizer or (launch.script and not is_contained(launch.image))
        loaded = _gguf_precisions(launch) or any(server.engine for server in launch.servers)
        path = local_path(name, fleet, root)
        # A path is no label, though an image may hold it, or a set-up step make it.
        later = is_contained(launch.image) or any(server.setup for server in launch.servers)
        needed = loaded or name in fleet.models or not may_be_label or (path and not later)
        named = any(name in text or "@{model}" in text for text in texts_of(launch))
        if not (needed or named or launch.script or path):
            return None
        key = "model", name, fleet.models.get(name), can.remote
        try:
            return self._once(key, lambda: models.find(name, fleet, root, remote=can.remote))
        except LaunchError:
            if needed:
                raise
            return None

    def engine(
        self, launch: Launch, images: dict[str, Image], cwd: Path | None = None
    ) -> str | None:
        """One name for all the code that a launch runs, or None if a part of it is unknown."""
        parts = [image.digest for image in images.values() if image.runtime != HOST]
        for server in launch.servers:
            image = images[server.image or launch.image]
            if image.runtime == HOST:
                parts.append(self._program(server, image, cwd))
            elif image.runtime in ENVIRONMENTS and not server.engine:
                # It may run a script of its own.
                parts += filter(None, [self._program(server, image, cwd)])
        return _joined(parts)

    def _other_models(self, launch: Launch) -> dict[str, str]:
        """The revisions of the hub's models that a launch names beside its own."""
        texts = (text for server in launch.servers for text in texts_in(server))
        names = {name for text in texts for name in _ON_HUB.findall(text)} - {launch.model}
        revisions = {}
        for name in sorted(name for name in names if not os.path.exists(self._root / name)):
            with suppress(LaunchError):
                if found := self._once(("hub", name), partial(hub.look_up, name)):
                    revisions[name] = found.revision
        return revisions

    def _once(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._answers:
            try:
                self._answers[key] = work()
            except LaunchError as error:
                self._answers[key] = error
        if isinstance(self._answers[key], LaunchError):
            raise self._answers[key]
        return cast(T, self._answers[key])

    def _program(self, server: Server, image: Image, cwd: Path | None) -> str | None:
        paths = server.env.get("PATH", search_path(image)), server.env.get("PYTHONPATH", "")
        key = server.command, cwd, *paths
        return self._once(key, lambda: program_hash(server.command, cwd or self._root, *paths))

    def _image(self, name: str, fleet: Fleet, can: Capabilities) -> Image:
        if can.only_containers and not is_contained(name):
            summary = f'{can.title} runs container images, and "{name}" is none.'
            raise LaunchError(f"{summary} Give it another image or fleet.", "missing-image")
        if name == HOST:
            return Image(runtime=HOST)
        if form_of(name) == PIP:
            return self._environment(name, fleet)
        if is_contained(name):
            from tokendyno.artifacts.images import pin

            key = name, fleet.runtime, fleet.architecture, can
            return self._once(key, lambda: pin(name, fleet, can, self._root, self._progress))
        from tokendyno.artifacts.conda import install

        spec, other = spec_of(name), other_architecture(fleet)
        return self._once((name, other), lambda: install(spec, self._progress, other))

    def _environment(self, name: str, fleet: Fleet) -> Image:
        from tokendyno.artifacts.pip import install

        if other := other_architecture(fleet):
            summary = f"An environment for {other} can't be built on this machine."
            raise LaunchError(f"{summary} Use a container image.", "missing-image")
        return self._once(name, lambda: install(spec_of(name), self._root, self._progress))

    def _gguf(self, model: models.Model, precision: str) -> str:
        key = "gguf", model.source, precision
        return self._once(key, lambda: models.as_gguf(model, precision, self._progress))


def _runtimes(images: dict[str, Image]) -> dict[str, str]:
    used = sorted({image.runtime for name, image in images.items() if is_contained(name)})
    return {"": ", ".join(used)} if used else {}


def _joined(parts: Iterable[str | None]) -> str | None:
    distinct = dict.fromkeys(parts)
    return None if None in distinct else " + ".join(map(str, distinct)) or None


def gpu_name_of(launch: Launch, indices: tuple[int, ...] | None) -> str | None:
    if not needs_gpus(hw := hardware_of(launch.runner)):
        return None
    ours = gpus.of_kind(hw) or gpus.inventory()  # A driver may not know a new GPU's name yet.
    return next((gpu.name for gpu in ours if indices is None or gpu.index in indices), None)
