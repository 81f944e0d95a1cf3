"""A real, private Slurm cluster on loopback: two nodes of eight declared GPUs, and no sacct."""

import os
import shutil
import socket
import stat
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.harness import lacking, program, wait_for

NODES = ("n1", "n2")
GPUS_PER_NODE = 8

_CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=10
GresTypes=gpu
NodeName=DEFAULT CPUs=16 Gres=gpu:{gpus}
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=gpu Nodes=n1,n2 Default=YES PriorityTier=1
PartitionName=urgent Nodes=n1,n2 PriorityTier=2
"""


class Cluster:
    """Pass `env` to whatever must see it. A job in the partition `urgent` pre-empts `gpu`."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}

    def call(self, *argv, check=True):
        """The output of one of Slurm's commands."""
        env = os.environ | self.env
        done = subprocess.run(
            list(map(str, argv)), env=env, cwd=self.folder, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def jobs(self, states="all"):
        """The state of each job by its id, oldest first."""
        rows = self.call("squeue", "-h", "-t", states, "-S", "i", "-o", "%i %T").splitlines()
        return dict(row.split() for row in rows)

    def going(self):
        return self.jobs("pending,configuring,running,suspended,completing")

    def is_idle(self):
        states = self.call("sinfo", "-h", "-N", "-p", "gpu", "-o", "%T", check=False)
        # A node stays "planned" for a job that is gone until the next pass of the scheduler.
        return states.replace("planned", "idle").split() == ["idle"] * len(NODES)

    def clear(self):
        """End every job, and bring back any node that a test took down."""
        if going := self.going():
            self.call("scancel", *going)
        for node in NODES:
            self.call("scontrol", "update", f"nodename={node}", "state=resume", check=False)
        wait_for(lambda: not self.going() and self.is_idle())


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def _configure(folder):
    host = socket.gethostname().split(".")[0]
    text = _CONFIG.format(host=host, folder=folder, ports=_free_ports(3), gpus=GPUS_PER_NODE)
    (folder / "slurm.conf").write_text(text)
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-{GPUS_PER_NODE - 1}]\n")
    for index in range(GPUS_PER_NODE):  # Slurm takes only a character device for a GPU.
        os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)


@contextmanager
def _daemon(cluster, name, *args):
    with (cluster.folder / "daemons.log").open("a") as log:
        env = os.environ | cluster.env
        process = subprocess.Popen([program(name), *args], env=env, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def running_cluster():
    for name in ("munged", "slurmctld", "slurmd", "sbatch"):
        program(name)
    if os.geteuid():
        lacking("root, to start a private Slurm cluster")
    with ExitStack() as stack:
        # Not pytest's folder: a socket's path must be short, and open to everyone.
        folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        folder.chmod(0o755)
        _configure(folder)
        cluster = Cluster(folder)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = ["--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(_daemon(cluster, "munged", *munge))
        wait_for((folder / "munge.socket").exists)
        stack.enter_context(_daemon(cluster, "slurmctld", "-D"))
        for node in NODES:
            stack.enter_context(_daemon(cluster, "slurmd", "-D", "-N", node))
        wait_for(cluster.is_idle)
        stack.callback(cluster.clear)
        yield cluster


@pytest.fixture(scope="module")
def slurm_cluster():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def slurm(slurm_cluster, monkeypatch):
    """An idle cluster that every command of the test sees."""
    monkeypatch.setenv("SLURM_CONF", slurm_cluster.env["SLURM_CONF"])
    yield slurm_cluster
    slurm_cluster.clear()
