"""Reads from a Job and its pods how it stands, and says so in the cluster's own words. Pure."""

from collections.abc import Iterator, Sequence

from tokendyno.base.data import dig
from tokendyno.sweep.executors.protocol import State
from tokendyno.sweep.kubernetes.api import Object
from tokendyno.sweep.kubernetes.manifest import UNATTENDED

UNSCHEDULABLE = "Unschedulable"
_FAILED_PULL = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_CANNOT_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_DISRUPTIONS = {
    "DeletionByTaintManager": "lost its node",
    "DeletionByPodGC": "lost its node",
    "NodeLost": "lost its node",
    "NodeShutdown": "lost its node",
    "PreemptionByScheduler": "was pre-empted",
    "DeadlineExceeded": "timed out (see the fleet's time-limit)",
}


def fault_of(pods: Sequence[Object]) -> State | None:
    """What has gone wrong. A pod's end brings the others down, so outer causes come first."""
    looks = (_disruption, _container_faults, _deletion)
    return next((state for look in looks for pod in pods for state in look(pod)), None)


def wait_of(job: Object, pods: Sequence[Object]) -> str:
    """Why it has not begun."""
    if dig(job, "spec", "suspend"):
        return "its queue has not admitted it"
    for pod in pods:
        if dig(scheduled := _condition(pod, "PodScheduled"), "status") == "False":
            return _words(scheduled)
    return ""


def is_running(pod: Object) -> bool:
    containers = dig(pod, "status", "containerStatuses") or ()
    return bool(containers) and all(dig(each, "state", "running") for each in containers)


def has_ended(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def _condition(pod: Object, kind: str) -> Object | None:
    return next((c for c in dig(pod, "status", "conditions") or () if c["type"] == kind), None)


def _words(about: Object | None) -> str:
    parts = (str(dig(about, key) or "").strip().rstrip(".") for key in ("reason", "message"))
    return ": ".join(filter(None, parts))


def _disruption(pod: Object) -> Iterator[State]:
    condition = _condition(pod, "DisruptionTarget")
    for about in (pod.get("status"), condition if dig(condition, "status") == "True" else None):
        if reason := dig(about, "reason"):
            is_eviction = "Evict" in reason or reason == "TerminationByKubelet"
            what = _DISRUPTIONS.get(reason, "was evicted" if is_eviction else "was ended")
            yield State("over", f"{what} ({_words(about)})", disturbed=True)


def _container_faults(pod: Object) -> Iterator[State]:
    for each in dig(pod, "status", "containerStatuses") or ():
        waiting, ended = (dig(each, "state", name) for name in ("waiting", "terminated"))
        if dig(waiting, "reason") in _FAILED_PULL:
            yield State("over", f"could not pull its image ({_words(waiting)})")
        elif dig(waiting, "reason") in _CANNOT_START or dig(ended, "reason") == "StartError":
            yield State("over", f"could not start ({_words(waiting or ended)})")
        elif dig(ended, "reason") == "OOMKilled":
            yield State("over", "ran out of memory (OOMKilled; raise it in the fleet's pod)")
        elif dig(ended, "exitCode") == UNATTENDED:
            yield State("over", "found no controller when it started", disturbed=True)


def _deletion(pod: Object) -> Iterator[State]:
    if dig(pod, "metadata", "deletionTimestamp"):
        yield State("over", "was deleted", disturbed=True)
