"""`slabwire submit`, to two real Slurm clusters over real ssh. The user sits in the network of the second."""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from clusters import Cluster, make_keys
from conftest import need
from gray_scott import assert_frames_are_exact
from networks import SLABWIRE, firewall, refuse_inbound
from sites import eventually, two_sites

PROFILE = """like = "slurm"
launcher = "mpiexec -n {{ ranks }}"
setup = ["export SLABWIRE_LINGER=%s"]
"""
PLAN = """keep_for = ["view"]
[site.alpha]
profile = "ours.toml"
folder = "~/ça va"
prefix = "~"
[site.beta]
profile = "ours.toml"
folder = "~/ça va"
prefix = "~"

[[job]]
name = "sim"
site = "alpha"
ranks = 3
time = "10m"
directives = {held}
command = "slabwire-sim run.toml --size 20 --every 5 --steps {steps}"

[[job]]
name = "view"
site = "beta"
ranks = 2
time = "10m"
queue = "{queue}"
directives = {held}
command = "slabwire-view run.toml {output}"
"""


class Centres:
    def __init__(self, sites, folder):
        self.sites = sites
        self.home = folder / "user"
        keys = make_keys(sites.vis, folder / "user")
        self.alpha = Cluster(sites.sim, sites.vis, keys)
        self.beta = Cluster(sites.vis, sites.sim, keys)
        # The user's own ssh is also the one that reaches a compute node from a login node.
        setup = f"export PATH={keys}:$PATH"
        for site in (sites.sim, sites.vis):
            (site.folder / ".bashrc").write_text(setup)
        self.environment = {"PATH": f"{keys}:{os.environ['PATH']}", "XDG_RUNTIME_DIR": str(keys)}
        self.alpha.wait()
        self.beta.wait()

    def start(self, command, *options):
        return self.sites.vis.start(SLABWIRE, command, self.home / "plan.toml", *options, **self.environment)

    def run(self, command, *options, succeeds=True):
        return self.start(command, *options).finish(succeeds)

    def submit(
        self,
        held=False,
        queue="batch",
        steps=4,
        output="--policy all --frames frames",
        linger="60s",
        succeeds=True,
    ):
        shutil.rmtree(self.beta.work / "frames", ignore_errors=True)
        (self.home / "ours.toml").write_text(PROFILE % linger)
        text = PLAN.format(held=["--hold"] * held, queue=queue, steps=steps, output=output)
        (self.home / "plan.toml").write_text(text)
        return self.run("submit", succeeds=succeeds)

    def states(self):
        return [job["state"] for job in json.loads(self.run("status", "--json"))["queue"]]

    def assert_frames(self):
        eventually(lambda: not self.alpha.queue() and not self.beta.queue(), "both jobs to end")
        assert self.states() == ["ended with status 0"] * 2, self.run("logs")
        assert_frames_are_exact(self.beta.work / "frames", size=20, every=5, steps=4)


@pytest.fixture(scope="module")
def running():
    need(
        os.geteuid() == 0 and all(map(shutil.which, ["slurmd", "munged", "sshd", "nft"])),
        "root, Slurm, munge, OpenSSH and nftables",
    )
    # Short, since it holds sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, two_sites("600,10,0", Path(folder)) as sites:
        yield Centres(sites, Path(folder))


@pytest.fixture
def centres(running):
    firewall(running.sites.sim)
    firewall(running.sites.vis)
    yield running
    running.run("cancel")
    eventually(lambda: not running.alpha.queue() and not running.beta.queue(), "empty queues")


@pytest.mark.parametrize(("first", "ends_alone"), [("sim", False), ("sim", True), ("view", False)])
def test_one_submit_yields_frames_whichever_job_starts_first_with_inbound_refused(centres, first, ends_alone):
    refuse_inbound(centres.sites.sim, "tcp dport 22")
    output = centres.submit(held=True, linger="1s" if ends_alone else "60s")
    assert "have not reached" not in output and all("PENDING" in state for state in centres.states())
    early, late = (centres.alpha, centres.beta) if first == "sim" else (centres.beta, centres.alpha)
    early.release()
    eventually(lambda: re.search("4 steps in|is waiting for", centres.run("logs", first)), f"{first} to run")
    eventually(lambda: not (ends_alone and early.queue()), "the simulation to end")
    late.release()
    centres.assert_frames()

    assert (
        centres.alpha.run(f"ls -A {centres.beta.site.folder}")
        == centres.beta.run(f"ls -A {centres.alpha.site.folder}")
        == ""
    )
    secret = re.search(r'secret = "(.*)"', (centres.home / "run.toml").read_text())[1]
    files = [
        file
        for site in (centres.sites.sim, centres.sites.vis)
        for file in site.folder.rglob("*")
        if file.is_file()
    ]
    holders = [file for file in files if secret.encode() in file.read_bytes()]
    assert [(file.name, file.stat().st_mode & 0o777) for file in holders] == [("run.toml", 0o600)] * 2
    centres.sites.vis.run("shellcheck", *centres.alpha.work.glob("*.sh"), *centres.beta.work.glob("*.sh"))


def test_when_one_submission_fails_the_other_is_withdrawn(centres):
    output = centres.submit(held=True, queue="nowhere", succeeds=False)
    assert (
        "invalid partition" in output
        and "Cancelled sim at alpha" in output
        and 'job "view" was not taken' in output
    )
    assert not centres.alpha.queue()
    eventually(lambda: "slabwire hub" not in centres.alpha.run("ps ax"), "the hub to end")


def test_two_closed_sites_are_joined_through_the_user_s_own_logins(centres):
    refuse_inbound(centres.sites.sim, "tcp dport 22")
    refuse_inbound(centres.sites.vis, "tcp dport 22")
    # Else the two hubs' dials would open a way for each other.
    firewall(
        centres.sites.sim,
        "meta l4proto udp drop",
        "ct state established accept",
        "tcp dport 22 accept",
        "drop",
    )
    assert "slabwire relay" in centres.submit()
    relay = centres.start("relay")
    centres.assert_frames()
    relay.stop()


def test_the_printed_tunnel_and_address_lead_to_the_page(centres):
    output = centres.submit(steps=10**9, output="--http 127.0.0.1:8123")
    tunnel, url = re.search(r"\n  (ssh .*)\n  (http.*)", output).groups()
    eventually(lambda: url in centres.run("logs", "view"), "the page")
    # The user's end is in the other network, where nothing else has the page's port.
    centres.sites.sim.start("sh", "-c", tunnel, **{**centres.environment, "XDG_RUNTIME_DIR": ""})
    fetch = f"curl --noproxy '*' --silent '{url}' || true"
    eventually(
        lambda: "<title>Slabwire" in centres.sites.sim.run("sh", "-c", fetch), "the page through the tunnel"
    )
    assert re.search(r"view +beta +\d+ +RUNNING(.|\n)*view reads sim on 2 ranks", centres.run("status"))
    assert centres.run("cancel").count("Cancelled") == 2
