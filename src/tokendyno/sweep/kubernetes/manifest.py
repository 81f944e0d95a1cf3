"""Writes the Job of a launch, and the Role that its user needs. Pure."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tokendyno.base.data import dig
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.hardware import AMD, family_of
from tokendyno.sweep.kubernetes import HOME, MAIN, PEERS, PYTHON
from tokendyno.sweep.kubernetes.api import LABEL, RIGHTS, Object

ALIVE = HOME / "alive"  # The controller renews it while a pod waits for the others.
UNATTENDED = 75  # The exit status of a pod to which no controller came.
UNATTENDED_SECONDS = 300
_TIME_LIMIT = 12 * 3600
_KEPT_SECONDS = 30 * 86_400  # For a controller to come back for the results.
_LOST_NODE_SECONDS = 60
_WAIT = f"""trap 'exit 0' TERM
left={UNATTENDED_SECONDS}
until [ -e {PEERS} ]; do
  if [ -e {ALIVE} ] && read -r now < {ALIVE} && [ "$now" != "$seen" ]; then
    seen=$now left={UNATTENDED_SECONDS}
  fi
  [ $((left -= 1)) -gt 0 ] || exit {UNATTENDED}
  sleep 1
done
exec """


class JobShape(NamedTuple):
    pods: int
    gpus: int  # Of each.
    hw: str
    alone: bool = False  # No other pod of tokendyno's may share its node.
    nodes: Sequence[str] = ()  # Those that it must run on.


def container_name(number: int) -> str:
    return f"image-{number}" if number else MAIN


def job_for(
    name: str, shape: JobShape, images: Sequence[str], env: Mapping[str, str], fleet: Fleet
) -> Object:
    """The first image gets the GPUs. `env` holds no secret."""
    labels = {LABEL: name, "app.kubernetes.io/managed-by": "tokendyno"}
    resource = fleet.gpu_resource or f"{AMD if family_of(shape.hw) == AMD else 'nvidia'}.com/gpu"
    volumes, mounts = _volumes(fleet)
    containers = [_container(n, image, env, mounts, fleet) for n, image in enumerate(images)]
    if shape.gpus:
        containers[0]["resources"] = {"limits": {resource: shape.gpus}}
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": fleet.time_limit_seconds or _TIME_LIMIT,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # A Service named vllm would set VLLM_PORT.
        "nodeSelector": {"kubernetes.io/arch": fleet.architecture} if fleet.architecture else {},
        "tolerations": [*fleet.tolerations, _lost_node("not-ready"), _lost_node("unreachable")],
        "affinity": _affinity(name, shape),
        "imagePullSecrets": [{"name": secret} for secret in fleet.pull_secrets],
        "volumes": volumes,
        "containers": containers,
    }
    pod = {"metadata": {"labels": labels}, "spec": spec}
    pod = patched(patched(pod, {"spec": {"nodeSelector": fleet.node_selector}}), fleet.pod)
    queue = {"kueue.x-k8s.io/queue-name": fleet.queue} if fleet.queue else {}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels | queue},
        "spec": {
            "completionMode": "Indexed",
            "completions": shape.pods,
            "parallelism": shape.pods,
            "backoffLimit": 0,  # A new pod would come unseen. The controller tries again itself.
            "suspend": bool(fleet.queue),
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": pod,
        },
    }


def _container(
    number: int, image: str, env: Mapping[str, str], mounts: list[Object], fleet: Fleet
) -> Object:
    variables: list[Object] = [{"name": name, "value": value} for name, value in env.items()]
    for name, place in fleet.secrets.items():
        secret, _, key = place.partition("/")
        reference = {"secretKeyRef": {"name": secret, "key": key or name}}
        variables.append({"name": name, "valueFrom": reference})
    if number:  # An image may ask the runtime for all of a node's GPUs.
        variables.append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
    start = [fleet.python or str(PYTHON), "-m", "tokendyno.sweep.kubernetes.leader", str(number)]
    return {
        "name": container_name(number),
        "image": image,
        "command": ["sh", "-c", (_WAIT + shlex.join(start)).replace("$(", "$$(")],
        "env": variables,
        "volumeMounts": mounts,
    }


def _volumes(fleet: Fleet) -> tuple[list[Object], list[Object]]:
    # A container's own /dev/shm holds 64 MB, which NCCL outgrows.
    sources: dict[str, Object] = {"/dev/shm": {"emptyDir": {"medium": "Memory"}}}
    sources[str(HOME)] = {"emptyDir": {}}
    read_only = set()
    for source, *rest in (mount.split(":") for mount in fleet.mounts):
        sources[target := rest[0] if rest else source] = {"hostPath": {"path": source}}
        read_only |= {target} if rest[1:] == ["ro"] else set()
    numbered = list(enumerate((sources | fleet.volumes).items()))
    volumes = [{"name": f"volume-{n}", **source} for n, (_, source) in numbered]
    mounts = [
        {"name": f"volume-{n}", "mountPath": path, "readOnly": path in read_only}
        for n, (path, _) in numbered
    ]
    return volumes, mounts


def _lost_node(how: str) -> Object:
    taint = {"key": f"node.kubernetes.io/{how}", "operator": "Exists", "effect": "NoExecute"}
    return taint | {"tolerationSeconds": _LOST_NODE_SECONDS}


def _affinity(name: str, shape: JobShape) -> Object:
    required, affinity = "requiredDuringSchedulingIgnoredDuringExecution", {}
    if shape.nodes:
        named = ({"key": "metadata.name", "operator": "In", "values": [n]} for n in shape.nodes)
        terms = [{"matchFields": [each]} for each in named]
        affinity["nodeAffinity"] = {required: {"nodeSelectorTerms": terms}}
    if not shape.alone:
        return affinity
    others: list[Object] = [{"key": LABEL, "operator": "Exists"}]
    others += [{"key": LABEL, "operator": "NotIn", "values": [name]}]
    term = {"labelSelector": {"matchExpressions": others}, "topologyKey": "kubernetes.io/hostname"}
    return affinity | {"podAntiAffinity": {required: [term]}}


def patched(base: Any, patch: Any) -> Any:
    """Mappings merge, and a null removes. A list gains items, or merges those of one name."""
    if isinstance(base, dict) and isinstance(patch, dict):
        merged = base | {key: patched(base.get(key), value) for key, value in patch.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if not (isinstance(base, list) and isinstance(patch, list)):
        return patch
    items = list(base)
    for item in patch:
        names = [dig(each, "name") for each in items]
        if (name := dig(item, "name")) and name in names:
            items[names.index(name)] = patched(items[names.index(name)], item)
        else:
            items.append(item)
    return items


def role_for(namespace: str) -> Object:
    return {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {"name": "tokendyno", "namespace": namespace},
        "rules": [
            {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}
            for (group, resource), verbs in RIGHTS.items()
        ],
    }
