"""What an executor states of itself, so that nothing else needs to know which one it is."""

from typing import NamedTuple


class Capabilities(NamedTuple):
    title: str  # In messages, as in "Slurm job 17".
    runtimes: tuple[str, ...]  # The container runtimes that it can use, the best first.
    # Workers run on other machines, whose programs, images, files and GPUs are not seen from here.
    remote: bool = False
    outlives_controller: bool = False  # Jobs go on after Ctrl-C, for the next run to adopt.
    # Something else may end a job or take its node, so a server that dies may be blameless.
    preemptible: bool = False
    # The worker runs inside the launch's own image, so that must be a container's.
    only_containers: bool = False
    poll_seconds: float = 0.02  # The pause between two looks at its jobs' journals.
