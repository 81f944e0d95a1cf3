"""Sweeps on a real Kubernetes, by a user who has only the Role that `doctor` prints."""

import json
import shutil

import pytest

from support import llama
from support.harness import wait_for
from support.kubernetes import BOX, LLAMA, OTHER_BOX, running_cluster
from support.workspace import FAKE_SERVER, counts
from tokendyno.catalog.fleet import Fleet
from tokendyno.sweep.kubernetes import PYTHON, endings
from tokendyno.sweep.kubernetes.manifest import JobShape, job_for

# One cluster serves them all, and they count its pods.
on_cluster = pytest.mark.cluster
SERVER = [str(PYTHON), "server.py", "--host", "{{ host }}", "--port", "{{ port }}"]


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as running:
        yield running


@pytest.fixture
def pods(workspace, cluster):
    """Declares a config whose stand-in server runs on the Python that tokendyno brings along."""

    def declare(fleet=None, recipe=None, args=None, **fields):
        shutil.copy(FAKE_SERVER, workspace.root / "server.py")
        own = {"command": SERVER} | (recipe or {})
        fields = {"image": BOX, "runner": "h100", "conc": [1]} | fields
        workspace.add(args={"log-starts": None} | (args or {}), recipe=own, **fields)
        return workspace.settings(fleet={"*": {"executor": "kubernetes"} | (fleet or {})})

    workspace.prefix = cluster.prefix
    yield declare
    workspace("cancel")
    assert cluster.get("jobs") == []


def phases(cluster):
    return [pod["status"]["phase"] for pod in cluster.get("pods")]


@on_cluster
def test_real_llama_cpp_is_measured_in_a_pod_and_then_reused(pods, cluster):
    recipe = {"extends": "llama.cpp", "command": ["llama-server"], "args": {"threads": 1}}
    fields = {"image": LLAMA, "model": llama.MODEL, "precision": llama.PRECISION, "runner": "cpu"}
    workspace = pods(recipe=recipe, **fields)
    assert counts(workspace.run()) == {"measured": 1}
    [row] = workspace.valid_rows()
    assert (row["host"], row["cluster"], row["total_output_tokens"]) == ("one", "test", 8)
    assert row["engine"].startswith("sha256:")
    assert "server is listening" in workspace("logs").stdout
    assert counts(workspace.run()) == {"reused": 1}


@on_cluster
def test_a_job_whose_controller_is_killed_frees_its_gpus_and_loses_nothing(pods, cluster):
    cluster.kubectl("create", "secret", "generic", "keys", "--from-literal", "one=held-by-cluster")
    check = '[ "$ONE $TWO" = "held-$(echo by)-cluster held-$(echo by)-user" ] && exec "$@"'
    recipe = {"secrets": ["ONE", "TWO"], "command": ["sh", "-c", check, "sh", *SERVER]}
    workspace = pods({"secrets": {"ONE": "keys/one"}}, recipe, conc=[1, 2], arms=[{"tp": 2}])
    controller = workspace.start("run", env={"TWO": "held-by-user"})
    wait_for(lambda: list(workspace.root.glob(".tokendyno/work/*/*/fed")))
    controller.kill()
    (pod,) = cluster.get("pods")
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert "held-by" not in json.dumps(pod)

    wait_for(lambda: phases(cluster) == ["Succeeded"])
    assert counts(workspace.run()) == {"measured": 2}
    assert len({row["boot"] for row in workspace.rows()}) == 1


@on_cluster
def test_an_evicted_pod_keeps_what_it_finished_and_the_rest_is_tried_again(pods, cluster):
    workload = {"requests": "{{ 1 if conc == 1 else 24 }}", "warmup": 0}
    workspace = pods(recipe={"workload": workload}, conc=[1, 2])
    controller = workspace.start("run")
    wait_for(workspace.stored)
    cluster.evict(*cluster.get("pods"))
    assert "was evicted (EvictionByEvictionAPI" in controller.communicate()[1]
    assert [row["conc"] for row in workspace.valid_rows()] == [1, 2]


@on_cluster
def test_roles_spread_over_pods_and_a_router_has_its_own_image(pods, cluster):
    # The router starts only if it reaches the decode worker, and that only if it has its file.
    reaches = 'echo "$IMAGE" && wget -q -O - "$1/health" && shift && exec "$@"'
    router = ["sh", "-c", reaches, "sh", "{{ roles.decode.urls[0] }}", *SERVER]
    worker = ["sh", "-c", 'cat "$1" && shift && exec "$@"', "sh", "{{ files }}/role", *SERVER]
    roles = {name: {"files": {"role": f"I am {name}"}} for name in ("prefill", "decode")}
    roles["router"] = {
        "image": OTHER_BOX,
        "command": router,
        "args": {"ttft-ms": 150, "tpot-ms": 50},
    }
    arm = {name: {"num-worker": 1, "tp": 4} for name in ("prefill", "decode")}
    recipe = {"command": worker, "roles": roles}
    workspace = pods({"gpus-per-node": 4}, recipe, arms=[arm], multinode=True, disagg=True)
    assert counts(workspace.run()) == {"measured": 1}
    log = workspace.json("show", workspace.rows()[0]["id"])["logs"]["server.log"]
    assert ("I am decode" in log, "I am prefill" in log, OTHER_BOX in log) == (True,) * 3


@on_cluster
def test_a_failed_pull_and_a_pod_with_no_node_are_told_in_the_clusters_words(pods):
    told = pods(image="localhost/absent:1")("run", "--retries", 0, status=1).stderr
    assert "could not pull its image (" in told
    fleet = {"node-selector": {"pool": "none"}, "schedule-timeout": 1}
    told = pods(fleet)("run", "--retries", 0, status=1).stderr
    assert "could not be scheduled (Unschedulable: 0/1 nodes are available" in told


@on_cluster
def test_a_queued_job_shows_in_status_and_is_cancelled(pods, cluster):
    workspace = pods({"queue": "team"})
    workspace("run", "--detach")
    (job,) = wait_for(lambda: cluster.get("jobs"))
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    assert "queued (its queue has not admitted it)" in workspace("status").stdout


@on_cluster
def test_doctor_names_the_rights_that_are_lacking_and_a_patch_that_is_wrong(pods):
    def check(fleet):
        checks = pods(fleet).json("doctor", status=None)["checks"]
        return next(each for each in checks if each["check"] == "kubernetes")

    assert check({})["status"] == "ok"
    refused = check({"namespace": "default"})
    assert ("create jobs" in refused["message"], "kind: Role" in refused["fix"]) == (True, True)
    assert "hostIpc" in check({"pod": {"spec": {"hostIpc": True}}})["message"]


def test_a_fleet_shapes_the_pod():
    engine = {"name": "engine", "resources": {"limits": {"memory": "9Gi"}}}
    fields = {"executor": "kubernetes", "time-limit": "1-2", "pull-secrets": ["login"]}
    fields |= {"volumes": {"/models": {"persistentVolumeClaim": {"claimName": "weights"}}}}
    fleet = Fleet.model_validate(fields | {"pod": {"spec": {"containers": [engine]}}})
    pod = job_for("j", JobShape(1, 4, "mi300x"), ["i"], {}, fleet)["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert container["resources"] == {"limits": {"amd.com/gpu": 4, "memory": "9Gi"}}
    assert container["volumeMounts"][-1]["mountPath"] == "/models"
    assert (pod["activeDeadlineSeconds"], pod["imagePullSecrets"]) == (
        26 * 3600,
        [{"name": "login"}],
    )


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("status", "told", "blameless"),
    [
        (
            {"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled"}}}]},
            "ran out of memory (OOMKilled",
            False,
        ),
        (disrupted("DeletionByTaintManager"), "lost its node (DeletionByTaintManager", True),
        (disrupted("PreemptionByScheduler"), "was pre-empted", True),
        (
            {"reason": "Evicted", "message": "Low on disk."},
            "was evicted (Evicted: Low on disk)",
            True,
        ),
        ({"reason": "DeadlineExceeded"}, "timed out", True),
    ],
)
def test_endings_that_this_cluster_cannot_have_are_told_apart(status, told, blameless):
    ending = endings.fault_of([{"status": status}])
    assert (ending.detail[: len(told)], ending.disturbed) == (told, blameless)
