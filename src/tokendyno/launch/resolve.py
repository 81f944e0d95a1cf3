"""Finds what a launch's names stand for, and fetches it, before any GPU is held."""

import os
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from tokendyno.catalog.case import hardware_of
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch import gpus, models
from tokendyno.launch.command import search_path
from tokendyno.launch.failures import LaunchError
from tokendyno.launch.hashes import hash_path
from tokendyno.launch.programs import program_hash
from tokendyno.launch.site import CONDA, HOST, Image, Prepared, Progress, Site, quiet
from tokendyno.plan.point import Launch, Server
from tokendyno.plan.slots import slots_in
from tokendyno.store.records import Resolved

T = TypeVar("T")


def _texts_of(server: Server) -> Iterator[str]:
    yield from (*server.argv, *server.follower_args, *server.env.values(), *server.files.values())
    for step in server.setup:
        yield from step


def slots_of(server: Server) -> set[str]:
    return {name for text in _texts_of(server) for name in slots_in(text)}


class Resolver:
    """Remembers each answer and each failure, so that a run sees one state of the world."""

    def __init__(self, root: Path, progress: Progress | None = None) -> None:
        self._root = root.absolute()
        self._progress = progress or quiet
        self._answers: dict[Hashable, Any] = {}

    def resolve(self, launch: Launch, fleet: Fleet, *, own_tokenizer: bool = False) -> Prepared:
        names = [server.image or launch.image for server in launch.servers] or [launch.image]
        pinned = {name: self._image(name, fleet) for name in names}
        here = fleet.executor != "slurm"
        engine = _engine(launch, pinned, self._root, self._once, must_exist=here)
        slots = {name for server in launch.servers for name in slots_of(server)}
        precisions = sorted(name[5:] for name in slots if name.startswith("gguf:"))
        model = self._model(launch, fleet, own_tokenizer, bool(precisions))
        return Prepared(
            resolved=Resolved(
                engine=engine,
                model_revision=model.revision,
                gpu=_gpu_name(launch, None) if here else None,
            ),
            images=pinned,
            model=model.source,
            gguf={each: self._gguf(model, each) for each in precisions},
        )

    def _once(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._answers:
            try:
                self._answers[key] = work()
            except LaunchError as error:
                self._answers[key] = error
        if isinstance(self._answers[key], LaunchError):
            raise self._answers[key]
        return cast(T, self._answers[key])

    def _image(self, name: str, fleet: Fleet) -> Image:
        if name == HOST:
            return Image(runtime=HOST)
        if name.startswith(f"{CONDA}:"):
            from tokendyno.launch.conda import install

            return self._once(name, lambda: install(name.partition(":")[2], self._progress))
        from tokendyno.launch.images import pin

        key = name, fleet.runtime, fleet.executor
        return self._once(key, lambda: pin(name, fleet, self._root, self._progress))

    def _model(self, launch: Launch, fleet: Fleet, own_tokenizer: bool, gguf: bool) -> models.Model:
        """A custom command with its own tokenizer, or a script, may use the name as a label."""
        name, root = launch.model, self._root
        built_in = any(server.engine for server in launch.servers)
        script_on_host = launch.script and launch.image.partition(":")[0] in (HOST, CONDA)
        label = own_tokenizer or script_on_host
        needed = gguf or built_in or name in fleet.models or not label
        texts = (text for server in launch.servers for text in _texts_of(server))
        named = launch.script or any(name in text or "@{model}" in text for text in texts)
        if not (needed or named or models.local_path(name, fleet, root)):
            return models.Model(name)
        key = "model", name, fleet.models.get(name), fleet.executor
        try:
            return self._once(key, lambda: models.find(name, fleet, root))
        except LaunchError:
            if needed:
                raise
            return models.Model(name)

    def _gguf(self, model: models.Model, precision: str) -> str:
        key = "gguf", model.source, precision
        return self._once(key, lambda: models.as_gguf(model, precision, self._progress))


def resolved_here(launch: Launch, prepared: Prepared, site: Site) -> Resolved:
    """What only the node can know, and what may have changed while the launch was queued."""
    root = site.root.absolute()
    engine = _engine(launch, prepared.images, root, lambda _, work: work(), must_exist=False)
    resolved = replace(prepared.resolved, engine=engine, gpu=_gpu_name(launch, site.gpus))
    if resolved.model_revision is None and os.path.isabs(path := prepared.model):
        if os.path.exists(path):
            return replace(resolved, model_revision=hash_path(Path(path)))
        if launch.model in site.fleet.models:
            summary = (
                f'The staged weights {path} are not on this node. Check the fleet\'s "models".'
            )
            raise LaunchError(summary, "missing-model")
    return resolved


def still_matches(stored: Resolved, now: Resolved) -> bool:
    """What can't be known now, as on a login node, is no reason to measure again."""
    names = ("engine", "model_revision", "gpu")
    return all(getattr(now, name) in (None, getattr(stored, name)) for name in names)


def _gpu_name(launch: Launch, indices: tuple[int, ...] | None) -> str | None:
    ours = gpus.of_kind(hardware_of(launch.runner))
    return next((gpu.name for gpu in ours if indices is None or gpu.index in indices), None)


def _engine(
    launch: Launch,
    pinned: dict[str, Image],
    root: Path,
    once: Callable[[Hashable, Callable[[], str | None]], str | None],
    *,
    must_exist: bool,
) -> str | None:
    """One name for all the code that the launch runs, or None if a part of it is unknown."""

    def of(server: Server) -> str | None:
        image = pinned[server.image or launch.image]
        if image.runtime != HOST:
            return image.digest
        path, python_path = server.env.get("PATH", search_path(image)), server.env.get("PYTHONPATH")
        argv = server.command or server.argv
        found = once(
            (argv, path, python_path), lambda: program_hash(argv, root, path, python_path or "")
        )
        # A set-up step may be what makes the program, and a slot may be where it lies.
        if found or server.setup or slots_in(argv[0] + path) or not must_exist:
            return found
        summary = f'The program "{argv[0]}" was not found, or may not be run.'
        raise LaunchError(
            f"{summary} Install it, or give its path in the recipe.", "missing-program"
        )

    parts = list(dict.fromkeys(map(of, launch.servers))) or [pinned[launch.image].digest]
    if None in parts or len(parts) == 1:
        return parts[0] if len(parts) == 1 else None
    return " + ".join(map(str, parts))
