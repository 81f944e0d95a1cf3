"""Real llama.cpp with a real model, installed and converted into the user's cache on first use."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tokendyno.artifacts.resolve import Resolver
from tokendyno.catalog.fleet import Fleet
from tokendyno.launch.site import Site
from tokendyno.launch.start import start
from tokendyno.model.point import Launch, Server
from tokendyno.sweep.executors.local import Local

IMAGE = "conda:llama.cpp=9222=cpu*"
OLD_IMAGE = "conda:llama.cpp=8646=cpu*"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISION = "q8_0"


def _launch(image, args=()):
    argv = ("llama-server", "--model", f"@{{gguf:{PRECISION}}}", "--alias", MODEL, "--metrics")
    argv += ("--host", "@{host}", "--port", "@{port}", *map(str, args))
    server = Server(engine="llama.cpp", argv=argv, command=argv)
    return Launch(image=image, model=MODEL, runner="cpu", gpus=1, servers=(server,))


@cache
def prepared(image=IMAGE):
    return Resolver(Path.cwd()).resolve(_launch(image), Fleet(), Local.can)


def llama_program(image=IMAGE):
    return Path(prepared(image).images[image].source, "bin", "llama-server")


def gguf_file():
    return Path(prepared().gguf[PRECISION])


@contextmanager
def llama_server(folder, *args, image=IMAGE):
    """The base URL of a ready server. Its log goes below `folder`."""
    site = Site(root=Path(folder), folder=Path(folder, "llama"))
    with start(_launch(image, args), prepared(image), site) as running:
        yield running.url
