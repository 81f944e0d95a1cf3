"""Small real container images, a registry on loopback that serves them, and the real runtimes."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from support.harness import program, wait_for, write
from support.launches import MIRROR

PYTHON = str(Path(sys.executable).resolve())
MOUNTS = [f"{sys.base_prefix}:{sys.base_prefix}:ro"]  # The images have no Python of their own.
_TOOLS = ("sh", "bash", "env", "cat", "ls", "patch")
_OCI = "application/vnd.oci.image"


def layer(files):
    """A tar archive of paths with their content."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def image_files(version):
    """A few of this machine's programs with their libraries, and the mirror in /opt/app."""
    tools = {f"/bin/{name}": program(name) for name in _TOOLS}
    listing = subprocess.run(["ldd", PYTHON, *tools.values()], capture_output=True, text=True)
    libraries = {path: path for path in re.findall(r"(/\S+) \(0x", listing.stdout)}
    sources = tools | libraries | {"/opt/app/mirror.py": MIRROR}
    own = {to: source for to, source in sources.items() if not to.startswith(f"{sys.base_prefix}/")}
    return {to: Path(source).read_bytes() for to, source in own.items()} | {
        "/opt/app/version": version.encode()
    }


class Registry(ThreadingHTTPServer):
    """The pull side of the registry protocol, behind the token exchange that Docker Hub uses."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.content, self.fetched, self.down, self.tells_digests = {}, [], False, True
        self.tags = []

    def _blob(self, kind, data):
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        self.content[digest] = data
        return {"mediaType": f"{_OCI}.{kind}", "digest": digest, "size": len(data)}

    def push(self, tag, version):
        """Point a tag at an image, and return its digest."""
        archive = layer(image_files(version))
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "os": "linux",
            "config": {"Env": ["PATH=/bin"], "Entrypoint": ["/bin/not-the-recipes-command"]},
            "rootfs": {"type": "layers", "diff_ids": [self._blob("", archive)["digest"]]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._blob("config.v1+json", json.dumps(config).encode()),
            "layers": [self._blob("layer.v1.tar+gzip", gzip.compress(archive, 1, mtime=0))],
        }
        self.content[tag] = json.dumps(manifest).encode()
        return self._blob("", self.content[tag])["digest"]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.split("?")[0].rpartition("/")[2]
        if self.server.down:
            return self._reply(400)
        if name == "token":
            return self._reply(200, b'{"token": "granted"}')
        if self.headers["Authorization"] != "Bearer granted":
            challenge = f'Bearer realm="http://{self.server.address}/token",service="test"'
            return self._reply(401, **{"WWW-Authenticate": challenge})
        if name == "list":
            return self._page_of_tags()
        if name not in self.server.content:
            return self._reply(404 if name else 200)
        data = self.server.content[name]
        if self.command == "GET":
            self.server.fetched.append(name)
        headers = {"Docker-Content-Digest": "sha256:" + hashlib.sha256(data).hexdigest()}
        headers = headers if self.server.tells_digests else {}
        return self._reply(200, data, **headers, **{"Content-Type": f"{_OCI}.manifest.v1+json"})

    do_HEAD = do_GET

    def _page_of_tags(self):
        path, _, query = self.path.partition("?")
        last = dict(parse_qsl(query)).get("last", "")
        left = sorted(tag for tag in self.server.tags if tag > last)
        link = {"Link": f'<{path}?last={left[4]}&n=5>; rel="next"'} if left[5:] else {}
        return self._reply(200, json.dumps({"tags": left[:5]}).encode(), **link)

    def _reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_registry():
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, args=(0.05,), daemon=True).start()
        yield registry
        registry.shutdown()


def private_runtime(runtime, folder):
    """The environment in which a runtime keeps its images in `folder`, apart from the user's."""
    program(runtime)
    env = {"TOKENDYNO_CACHE": str(folder / "cache"), "HF_HUB_CACHE": str(folder / "hub")}
    if runtime == "apptainer":
        return env | {"APPTAINER_CACHEDIR": str(folder / "apptainer")}
    storage = f'driver = "vfs"\ngraphroot = "{folder}/images"\nrunroot = "{folder}/run"\n'
    engine = 'cgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
    write(folder, {"storage.conf": f"[storage]\n{storage}", "engine.conf": f"[engine]\n{engine}"})
    return env | {
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "CONTAINERS_CONF": str(folder / "engine.conf"),
        "PATH": os.pathsep.join([os.environ["PATH"], os.path.dirname(program("runc"))]),
    }


@contextmanager
def docker_served_by_podman(folder, registry):
    """The environment in which Docker's real client has Podman's service for its engine."""
    program("docker")
    plain = f'[[registry]]\nlocation = "{registry.address}"\ninsecure = true\n'
    write(folder, {"registries.conf": plain})
    env = private_runtime("podman", folder) | {
        "CONTAINERS_REGISTRIES_CONF": str(folder / "registries.conf"),
        "DOCKER_CONFIG": str(folder / "docker"),
        "DOCKER_HOST": f"unix://{folder}/engine.sock",
    }
    serve = ["podman", "system", "service", "--time=600", env["DOCKER_HOST"]]
    with subprocess.Popen(serve, env=os.environ | env) as service:
        try:
            wait_for((folder / "engine.sock").exists)
            yield env
        finally:
            service.terminate()


def podman_containers():
    done = subprocess.run(["podman", "ps", "--all", "--quiet"], capture_output=True, check=True)
    return done.stdout.split()
