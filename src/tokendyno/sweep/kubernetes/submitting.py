"""Sizes a job and submits it, and for `doctor` asks whether the cluster would take one."""

from collections.abc import Iterator, Sequence

import yaml
from msgspec.structs import replace

from tokendyno.base.errors import Diagnosis, Failure, from_error
from tokendyno.base.secrets import is_secret
from tokendyno.catalog.fleet import Fleet, other_architecture
from tokendyno.launch.placement import USUAL_GPUS_PER_NODE, nodes_needed
from tokendyno.machine import environment
from tokendyno.model.hardware import hardware_of, needs_gpus
from tokendyno.sweep.jobs.job import Job, JobFolder
from tokendyno.sweep.kubernetes.api import RIGHTS, ApiError, connected
from tokendyno.sweep.kubernetes.cargo import Cargo
from tokendyno.sweep.kubernetes.feeding import images_of, python_for
from tokendyno.sweep.kubernetes.manifest import JobShape, job_for, role_for
from tokendyno.sweep.kubernetes.tracked import name_of

_CHECK = "kubernetes"


def submit(folder: JobFolder, job: Job, fleet: Fleet, nodes: Sequence[str]) -> Job:
    """Raises Failure."""
    _check(job, fleet)
    cluster = connected(fleet.context, fleet.namespace)
    job, shape = _placed(job, fleet)
    # The kubeconfig's current context may be another by the time that the job is adopted.
    place = {"context": cluster.context or None, "namespace": cluster.namespace}
    job = replace(job, fleet=job.fleet | place)
    python_for(job, fleet)  # What is slow, or may fail, is done before a GPU is held.
    Cargo(fleet).job(job)
    images = [str(job.prepared.images[name].source) for name in images_of(job)]
    inherited = environment.matching(glob for each in job.launch.servers for glob in each.inherit)
    env = {name: value for name, value in inherited.items() if not is_secret(name, value)}
    shape = shape._replace(nodes=nodes if len(nodes) >= shape.pods else ())
    with folder.create(job):
        folder.handle.write_text(name_of(folder))
        try:
            cluster.create_job(job_for(name_of(folder), shape, images, env, fleet))
        except ApiError as error:
            if error.status or "timed out" not in str(error):  # Else it may have arrived.
                folder.withdraw()
                what = "refused its job" if error.status else "does not answer"
                raise Failure(f'Kubernetes {what}. Run "tokendyno doctor".\n  | {error}') from None
    return job


def _check(job: Job, fleet: Fleet) -> None:
    launch = job.launch
    if launch.script:
        raise Failure("A script of InferenceX's can't run on Kubernetes. Give its config a recipe.")
    if len({each.image or launch.image for each in launch.servers if each.gpus}) > 1:
        raise Failure("On Kubernetes, all roles that have GPUs need one image. Give them the same.")
    if other_architecture(fleet) and not fleet.python:
        fix = 'Put a Python with tokendyno on a volume, and give it as the fleet\'s "python".'
        raise Failure(f"Its nodes are {fleet.architecture}, and can't run this Python. {fix}")


def _placed(job: Job, fleet: Fleet) -> tuple[Job, JobShape]:
    launch, node_gpus = job.launch, fleet.gpus_per_node or USUAL_GPUS_PER_NODE
    pods = nodes_needed(launch, node_gpus)
    if not (needs_gpus(job.hw) or fleet.gpus_per_node or fleet.gpu_resource):
        placed = replace(job, held_gpus=launch.gpus, shared=not job.whole_nodes)
        return placed, JobShape(pods, 0, job.hw, alone=job.whole_nodes)
    whole = job.whole_nodes or pods > 1 or launch.gpus >= node_gpus
    gpus = node_gpus if whole else launch.gpus
    used = tuple(range(launch.gpus)) if launch.gpus < gpus and pods == 1 else None
    job = replace(job, gpus=used, held_gpus=pods * gpus, shared=not whole, whole_nodes=whole)
    return replace(job, fleet=job.fleet | {"gpus-per-node": node_gpus}), JobShape(
        pods, gpus, job.hw
    )


def diagnoses(label: str, fleet: Fleet) -> Iterator[Diagnosis]:
    try:
        cluster = connected(fleet.context, fleet.namespace)
        wanted = ((*resource, verb) for resource, verbs in RIGHTS.items() for verb in verbs)
        lacking = [f"{right[2]} {right[1]}" for right in wanted if not cluster.allows(*right)]
    except ApiError as error:
        yield Diagnosis(_CHECK, "error", f"The cluster does not answer: {error}", "See kubectl.")
        return
    except Failure as error:
        yield from_error(_CHECK, str(error))
        return
    role = yaml.safe_dump(role_for(cluster.namespace), default_flow_style=None, sort_keys=False)
    if lacking:
        message = f'In the namespace "{cluster.namespace}", you may not: {", ".join(lacking)}.'
        yield Diagnosis(_CHECK, "error", message, f"Have this Role bound to you:\n{role.strip()}")
        return
    shape = JobShape(1, int(needs_gpus(hw := hardware_of(label))), hw)
    try:
        cluster.create_job(job_for("tokendyno-doctor", shape, ["image"], {}, fleet), dry_run=True)
    except ApiError as error:
        message = f'Kubernetes refuses the jobs of "{label}": {error}'
        yield Diagnosis(_CHECK, "error", message, "Check its fleet in tokendyno.yaml.")
    else:
        message = (
            f'Kubernetes takes the jobs of "{label}". They need only this Role:\n{role.strip()}'
        )
        yield Diagnosis(_CHECK, "ok", message)
