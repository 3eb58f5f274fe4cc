"""A real Slurm cluster of one node at a site, with a real sshd. It cannot see the other site's folder."""

import os
import shlex
import shutil

from sites import BIN, eventually

SLURM = """ClusterName=cluster
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={etc}/munge.socket
StateSaveLocation={etc}/state
SlurmdSpoolDir={etc}/spool
SlurmctldPidFile={etc}/slurmctld.pid
SlurmdPidFile={etc}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 State=UNKNOWN
PartitionName=batch Nodes=localhost Default=YES
"""

# Each daemon lives in the site's own view of the files, and with all its jobs ends when the first process does.
START = """set -e
hostname localhost
mount -t tmpfs none "$1"
mkdir -p /run/sshd
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \\
  --pid-file=munge.pid --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.05; done
slurmctld -D &
slurmd -D &
shift
exec "$@"
"""


class Cluster:
    def __init__(self, site, other, keys):
        self.site = site
        self.work = site.folder / "ça va"
        etc = site.folder / "etc"
        (etc / "state").mkdir(parents=True)
        (etc / "spool").mkdir()
        # No cgroup is used, but slurmd stops if it has to find out which kind there is and sees none.
        (etc / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (etc / "munge.key").write_bytes(os.urandom(64))
        (etc / "munge.key").chmod(0o600)
        (etc / "slurm.conf").write_text(SLURM.format(etc=etc))
        self.environment = {"SLURM_CONF": str(etc / "slurm.conf")}
        mpi = {
            name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "PRTE_", "UCX_"))
        }
        # Both clusters have one host name, by which Open MPI names its folder.
        mpi["OMPI_MCA_orte_tmpdir_base"] = str(etc)
        variables = " ".join(
            f"{name}={value}" for name, value in {**mpi, **self.environment, "HOME": site.folder}.items()
        )
        options = [
            f"HostKey={keys}/host",
            f"AuthorizedKeysFile={keys}/user.pub",
            "StrictModes=no",
            "PidFile=none",
            "UsePAM=yes",
            f"SetEnv={variables}",
        ]
        sshd = (shutil.which("sshd"), "-De", "-f", os.devnull, *(f"-o{option}" for option in options))
        apart = ("unshare", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc")
        self.daemons = site.start(
            "env", "-C", etc, *apart, "bash", "-c", START, "-", other.folder, *sshd, **self.environment
        )
        self.ssh = keys / "ssh"
        (site.folder / "bin").symlink_to(BIN)

    def wait(self):
        self.daemons.line_with("Server listening")
        eventually(lambda: "idle" in self.run("sinfo || true"), "Slurm")

    def run(self, command):
        return self.site.run(self.ssh, "127.0.0.1", command)

    def release(self):
        self.run("squeue --noheader --format %i | xargs scontrol release")

    def queue(self):
        return self.run("squeue --noheader --format %T").split()


def make_keys(site, folder):
    """With an `ssh` that stands for the user's own, and has its configuration."""
    folder.mkdir()
    for key in ("host", "user"):
        site.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    hosts = "Host alpha\n  HostName 10.77.0.1\nHost beta\n  HostName 10.77.0.2\nHost *\n"
    trust = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
    (folder / "config").write_text(f"{hosts}IdentityFile {folder}/user\n{trust}")
    (folder / "ssh").write_text(
        f'#!/bin/sh\nexec {shutil.which("ssh")} -F {shlex.quote(str(folder / "config"))} "$@"\n'
    )
    (folder / "ssh").chmod(0o700)
    return folder
