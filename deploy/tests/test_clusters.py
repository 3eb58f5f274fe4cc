"""Plans at two real, unkind Slurm clusters, over real ssh. The user sits in the network of the second."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import h5py
import pytest

from clusters import Cluster, make_keys
from compilers import PROGRAMS, unkind_files
from conftest import need
from gray_scott import assert_frames_are_exact
from networks import SLABWIRE, firewall, refuse_inbound
from sites import BIN, eventually, two_sites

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
        self.alpha = Cluster(sites.sim, sites.vis, keys, unkind_files(folder))
        self.beta = Cluster(sites.vis, sites.sim, keys, folder / "unkind_files.so")
        self.environment = {"PATH": f"{keys}:{BIN}:{os.environ['PATH']}", "HOME": str(self.beta.home)}
        self.alpha.wait()
        self.beta.wait()

    def start(self, command, *options):
        return self.sites.vis.start(SLABWIRE, command, self.home / "plan.toml", *options, **self.environment)

    def run(self, command, *options, succeeds=True):
        before = self.alpha.logins(), self.beta.logins()
        output = self.start(command, *options).finish(succeeds)
        assert self.alpha.logins() <= before[0] + 1 and self.beta.logins() <= before[1] + 1
        return output

    def write_plan(
        self, held=False, queue="batch", steps=4, output="--policy all --frames frames", linger="60s"
    ):
        (self.home / "ours.toml").write_text(PROFILE % linger)
        text = PLAN.format(held=["--hold"] * held, queue=queue, steps=steps, output=output)
        (self.home / "plan.toml").write_text(text)
        return self.home / "plan.toml"

    def submit(self, succeeds=True, **plan):
        shutil.rmtree(self.beta.work / "frames", ignore_errors=True)
        self.write_plan(**plan)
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
        os.geteuid() == 0 and all(map(shutil.which, ["slurmd", "munged", "sshd", "nft", "tcsh"])),
        "root, Slurm, munge, OpenSSH, nftables and tcsh",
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
    refuse_inbound(centres.sites.sim, "tcp dport 22", is_router=True)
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
    refuse_inbound(centres.sites.sim, "tcp dport 22", is_router=True)
    refuse_inbound(centres.sites.vis, "tcp dport 22", is_router=True)
    # Else the two hubs' dials would open a way for each other.
    rules = ["meta l4proto udp drop", "ct state established accept", "tcp dport 22 accept", "drop"]
    firewall(centres.sites.sim, *rules, is_router=True)
    assert "slabwire relay" in centres.submit()
    relay = centres.start("relay")
    centres.assert_frames()
    relay.stop()


@pytest.mark.parametrize("is_one_site", [False, True])
def test_the_printed_command_leads_to_the_page(centres, is_one_site):
    plan = centres.write_plan(steps=10**9, output="--http 127.0.0.1:8123")
    if is_one_site:
        plan.write_text(plan.read_text().replace('site = "alpha"', 'site = "beta"').replace('["view"]', "[]"))
    command, url = re.search(r"\n  (slabwire page .*)\n  (http.*)", centres.run("submit")).groups()
    # The user's end is in the other network, where nothing else has the page's port.
    user = centres.sites.sim
    logins = centres.beta.logins()
    tunnel = user.start("sh", "-c", command, **centres.environment)
    try:
        tunnel.line_with(f"Open {url}")
        user.run(sys.executable, PROGRAMS / "looking.py", url)
    finally:
        tunnel.stop()
    assert centres.beta.logins() == logins + 1
    assert re.search(r"view +beta +\d+ +RUNNING(.|\n)*view reads sim on 2 ranks", centres.run("status"))
    assert centres.run("cancel").count("Cancelled") == 2


def test_a_recording_needs_no_locks(centres):
    assert "No locks" in centres.beta.run("flock -n .cshrc true 2>&1 || true")
    centres.submit(output="--policy all --record out.vtkhdf")
    eventually(lambda: not centres.beta.queue(), "the recording")
    with h5py.File(centres.beta.work / "out.vtkhdf") as recording:
        assert recording["VTKHDF/Steps"].attrs["NSteps"] == 4


def test_doctor_passes_a_sound_plan_and_tries_the_way_out(centres):
    centres.write_plan()
    output = centres.run("doctor", "--job")
    assert "FAILS" not in output and output.count("ok     the way out") == 4
    assert output.count("ok     the script of") == 4 and "The login shell is /usr/bin/tcsh" in output
    assert not centres.alpha.queue() and not (centres.alpha.work / "slabwire-doctor").exists()
    eventually(lambda: "slabwire hub" not in centres.alpha.run("ps ax"), "the hub to end")


def test_doctor_names_the_key_of_each_fault_and_keeps_secrets_out_of_its_report(centres):
    plan = centres.write_plan(queue="nowhere", output="--job-password hunter2")
    text = (
        plan.read_text()
        .replace('"~/ça va"', '"/proc/p-4711/root"', 1)
        .replace('prefix = "~"', 'prefix = "~/no"', 1)
    )
    text = text.replace("[site.beta]", '[site.beta]\naccount = "p-4711"')
    text += '[site.gamma]\nprofile = "slurm"\nssh = "127.0.0.1"\n'
    plan.write_text(text + '[[job]]\nname = "lost"\nsite = "gamma"\ntime = "1m"\ncommand = "true"\n')
    output = centres.run("doctor", succeeds=False)
    report = output.partition("A report that")[2]
    for remedy in (
        "Change `prefix` in [site.alpha]",
        "Change `folder` in [site.alpha]",
        "Change `command` of the job sim",
        "Change `queue` of the job view",
        "change `ssh` in [site.gamma]",
    ):
        assert remedy in report
    assert "/proc/ACCOUNT/USER" in report and "hunter2" not in report and "p-4711" not in report
    centres.write_plan()


def test_via_passes_a_csh_login_that_prints(centres):
    site = centres.sites.sim
    file = centres.alpha.home / "via.toml"
    site.run(SLABWIRE, "init", file)
    ssh = (centres.alpha.ssh, "10.88.0.12")
    hub = site.start(ssh[0], "-tt", ssh[1], BIN / "slabwire", "hub", file, "--listen", "127.0.0.1:0")
    hub.line_with("listening")
    via = f"{ssh[0]} {ssh[1]} PATH={BIN}"
    assert "command works" in site.run(SLABWIRE, "doctor", file, SLABWIRE_VIA=via)
    hub.stop()
