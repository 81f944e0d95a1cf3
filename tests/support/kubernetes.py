"""A real Kubernetes in namespaces of its own, with eight declared GPUs and no way out."""

import hashlib
import json
import os
import re
import secrets
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import yaml

from support import llama
from support.containers import layer
from support.harness import lacking, program, wait_for, write
from tokendyno.sweep.kubernetes.manifest import role_for

NAMESPACE = "bench"
BOX, OTHER_BOX, LLAMA = "localhost/box:1", "localhost/other:1", "localhost/llama:1"
_PROGRAMS = "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl"
_PROGRAMS += " containerd ctr runc ip nsenter unshare"
_CNI = Path("/usr/lib/cni")


class Cluster:
    """A command that starts with `prefix` acts as a user who has only tokendyno's Role."""

    def __init__(self, folder, pid):
        self.folder = folder
        self._enter = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        self.prefix = [*self._enter, "env", f"KUBECONFIG={folder}/user.yaml", "HF_HUB_OFFLINE=1"]

    def kubectl(self, *args, given=None, check=True):
        command = [*self._enter, "kubectl", "--kubeconfig", self.folder / "admin.yaml", *args]
        text = given and json.dumps(given)
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def get(self, kind):
        return json.loads(self.kubectl("get", kind, "--output", "json"))["items"]

    def evict(self, pod):
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "--filename", "-", given=eviction)


def _image(name, files, env=()):
    content = layer(files)
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "config": {"Env": ["PATH=/bin", f"IMAGE={name}", *env], "Cmd": ["sh", "-c", "sleep 9999"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(content).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    texts = {"config.json": json.dumps(config), "manifest.json": json.dumps(manifest)}
    return layer({"layer.tar": content} | {key: text.encode() for key, text in texts.items()})


def _images():
    """Debian's static BusyBox runs its own applets, so as a shell it is all that an image needs."""
    box = {"/bin/sh": Path(program("busybox")).read_bytes()}
    server = llama.llama_program()
    listing = subprocess.run(["ldd", server], capture_output=True, text=True, check=True).stdout
    libraries = {
        path if "/ld-" in path else f"/lib/{Path(path).name}": Path(path).read_bytes()
        for path in re.findall(r"(/\S+) \(0x", listing)
    }
    engine = box | libraries | {"/bin/llama-server": server.read_bytes()}
    return {
        "box.tar": _image(BOX, box),
        "other.tar": _image(OTHER_BOX, box),
        "llama.tar": _image(LLAMA, engine, ["LD_LIBRARY_PATH=/lib"]),
    }


def _kubeconfig(token):
    server = {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}
    context = {"cluster": "test", "user": "test", "namespace": NAMESPACE}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": context}],
    }


def _settings(folder):
    admin, user = secrets.token_hex(), secrets.token_hex()
    addresses = {"type": "host-local", "subnet": "10.79.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    network = {
        "cniVersion": "0.4.0",
        "name": "pods",
        "plugins": [{"type": "ptp", "ipam": addresses}],
    }
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "featureGates": {"KubeletInUserNamespace": True},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "enforceNodeAllocatable": [],
        "resolvConf": "",
    }
    off = ("cgroupsPerQOS", "failSwapOn", "makeIPTablesUtilChains", "localStorageCapacityIsolation")
    return {
        "tokens.csv": f"{admin},admin,1,system:masters\n{user},user,2\n",
        "admin.yaml": yaml.safe_dump(_kubeconfig(admin)),
        "user.yaml": yaml.safe_dump(_kubeconfig(user)),
        "kubelet.yaml": yaml.safe_dump(kubelet | dict.fromkeys(off, False)),
        "network/pods.conflist": json.dumps(network),
        "accounts.key": subprocess.check_output([program("openssl"), "genrsa", "2048"]),
        "containerd.toml": f"""
            version = 2
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{BOX}"
            cni = {{ bin_dir = "{_CNI}", conf_dir = "{folder}/network" }}
            restrict_oom_score_adj = true
            disable_apparmor = true
            disable_cgroup = true
            disable_hugetlb_controller = true
        """,
    }


def _prepare(cluster):
    def is_ready():
        return " Ready" in cluster.kubectl("get", "nodes", check=False)

    wait_for(is_ready, 120)
    gpus = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "8"}}})
    cluster.kubectl("patch", "node", "one", "--subresource", "status", "--patch", gpus)
    cluster.kubectl("create", "namespace", NAMESPACE)
    cluster.kubectl("create", "--filename", "-", given=role_for(NAMESPACE))
    cluster.kubectl("create", "rolebinding", "user", "--role", "tokendyno", "--user", "user")
    wait_for(lambda: cluster.get("serviceaccounts"))


@contextmanager
def running_cluster():
    path = os.pathsep.join(os.path.dirname(program(name)) for name in _PROGRAMS.split())
    if os.geteuid() or not _CNI.is_dir():
        lacking("root, and the CNI plugins, for a Kubernetes of its own")
    with tempfile.TemporaryDirectory(prefix="tokendyno-k8s-") as name:
        folder = write(name, _settings(name) | _images())
        # It waits for its ids, of which a pod needs more than root's.
        inner = 'echo; read -r _; exec unshare -nmpuifC --kill-child --mount-proc bash "$@"'
        argv = [
            "unshare",
            "--user",
            "sh",
            "-c",
            inner,
            "sh",
            Path(__file__).with_suffix(".sh"),
            name,
        ]
        env = {"PATH": f"{path}:/usr/sbin:/usr/bin:/bin", "HOME": name}
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=env, bufsize=0) as process:
            try:
                process.stdout.readline()
                for ids in ("uid_map", "gid_map"):
                    Path(f"/proc/{process.pid}/{ids}").write_text("0 0 65536")
                process.stdin.write(b"\n")
                wait_for(lambda: (folder / "started").exists() or process.poll() is not None, 120)
                (first,) = psutil.Process(process.pid).children()
                _prepare(cluster := Cluster(folder, first.pid))
                yield cluster
            finally:
                process.kill()
