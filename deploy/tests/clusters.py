"""A real Slurm cluster at a site, as unkind as real ones are. It cannot see the other site's folder.

It has one compute node, which takes no ssh, and two login nodes with networks of their own. Those are behind a NAT,
which hands each connection to the next in turn. Logins get csh and a noisy profile, and files take no locks.
"""

import os
import shlex
import shutil
from pathlib import Path

from sites import BIN, eventually

SLURM = """ClusterName=cluster
SlurmctldHost=localhost(10.88.0.1)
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
NodeName=localhost NodeAddr=10.88.0.1 CPUs=8 State=UNKNOWN
PartitionName=batch Nodes=localhost Default=YES
"""

NAT = """table ip nat {{
  chain spread {{
    tcp dport 22 dnat to numgen inc mod 2 map {{ 0 : 10.88.0.11, 1 : 10.88.0.12 }}
    tcp dport 20000-31999 dnat to numgen inc mod 2 map {{ 0 : 10.88.0.11, 1 : 10.88.0.12 }}
  }}
  chain inward {{ type nat hook prerouting priority -100; iifname wan0 jump spread; }}
  chain local {{ type nat hook output priority -100; ip daddr {outer} jump spread; }}
  chain outward {{ type nat hook postrouting priority 100; oifname wan0 masquerade; }}
}}
"""

# Each daemon lives in the site's own view of the files, and with all its jobs ends when the first process does.
START = """set -e
hostname localhost
mount -t tmpfs none "$1"
shift
mount --bind passwd /etc/passwd
mount --bind hosts /etc/hosts
mkdir -p /run/sshd
ip link add name inner type bridge
ip address add 10.88.0.1/24 dev inner
ip link set inner up
echo 1 >/proc/sys/net/ipv4/ip_forward
nft -f nat
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \\
  --pid-file=munge.pid --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.05; done
slurmctld -D &
slurmd -D &
for node in 1 2; do unshare --net --uts bash -e login-node $node "$@" & done
wait
"""

LOGIN_NODE = """hostname login$1
ip link add name eth0 type veth peer name login$1 netns 1
nsenter --net=/proc/1/ns/net ip link set login$1 master inner up
ip address add 10.88.0.1$1/24 dev eth0
ip link set eth0 up
ip link set lo up
ip route add default via 10.88.0.1
shift
exec "$@"
"""

LOGIN_FILES = {
    ".cshrc": "echo 'Welcome to the centre.'\n",
    ".bash_profile": "set -eu\nexport SQUEUE_STATES=COMPLETED SQUEUE_PARTITION=none\nprintf 'Your quota: 97%%'\n",
    ".bash_logout": "echo 'Goodbye.'\nfalse\n",
}


class Cluster:
    def __init__(self, site, other, keys, unkind_files):
        self.site = site
        self.home = site.folder / ("a-long-way-" * 12 + "home")
        self.work = self.home / "ça va"
        self.home.mkdir()
        (self.home / "bin").symlink_to(BIN)
        for name, text in LOGIN_FILES.items():
            (self.home / name).write_text(text)
        etc = site.folder / "etc"
        (etc / "state").mkdir(parents=True)
        (etc / "spool").mkdir()
        others = [
            line for line in Path("/etc/passwd").read_text().splitlines() if not line.startswith("root:")
        ]
        for name, text in {
            # No cgroup is used, but slurmd stops if it has to find out which kind there is and sees none.
            "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "slurm.conf": SLURM.format(etc=etc),
            "nat": NAT.format(outer=site.address),
            "login-node": LOGIN_NODE,
            "passwd": "\n".join([f"root:x:0:0::{self.home}:{shutil.which('tcsh')}", *others, ""]),
            "hosts": "127.0.0.1 localhost\n10.88.0.11 login1\n10.88.0.12 login2\n",
        }.items():
            (etc / name).write_text(text)
        (etc / "munge.key").write_bytes(os.urandom(64))
        (etc / "munge.key").chmod(0o600)
        slurm = {"SLURM_CONF": str(etc / "slurm.conf")}
        mpi = {
            name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "PRTE_", "UCX_"))
        }
        # Both clusters have one host name, by which Open MPI names its folder.
        mpi["OMPI_MCA_orte_tmpdir_base"] = str(etc)
        no_locks = {"LD_PRELOAD": unkind_files, "UNKIND_FOLDER": self.home}
        options = [
            f"HostKey={keys}/host",
            f"AuthorizedKeysFile={keys}/user.pub",
            "StrictModes=no",
            "PidFile=none",
            "UsePAM=yes",
            "MaxSessions=1",
            "DisableForwarding=yes",
            "SetEnv=" + " ".join(f"{name}={value}" for name, value in (mpi | slurm | no_locks).items()),
        ]
        sshd = (shutil.which("sshd"), "-De", "-f", os.devnull, *(f"-o{option}" for option in options))
        apart = ("unshare", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc")
        self.daemons = site.start(
            "env", "-C", etc, *apart, "bash", "-c", START, "-", other.folder, *sshd, **slurm
        )
        self.ssh = keys / "ssh"

    def wait(self):
        eventually(
            lambda: (
                self.daemons.line_with("listening") and self.daemons.output.count("on 0.0.0.0 port 22") == 2
            ),
            "sshd",
        )
        eventually(lambda: "idle" in self.run("sinfo || true"), "Slurm")

    def run(self, command):
        output = self.site.run(self.ssh, "10.88.0.11", "bash", "-c", shlex.quote(f"echo ANSWER; {command}"))
        return output.partition("ANSWER\n")[2]

    def logins(self):
        return self.daemons.output.count("Accepted publickey")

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
