"""Firewalls, proxies, ssh, cuts and restarts, with real processes in network namespaces."""

import os
import random
import shutil
import signal
import socket
import time

import numpy as np
import psutil
import pytest

import slabwire
from conftest import need
from networks import LOSSLESS, SLABWIRE, Stream, firewall, refuse_inbound
from sites import BIN, PATIENCE, eventually


def start(stream, **at_sim):
    stream.write(**at_sim)
    stream.read()
    stream.flows()


@pytest.mark.parametrize("closed", ["sim", "vis"])
def test_with_inbound_refused_at_one_site_the_other_is_dialled(sites, closed):
    stream = Stream(sites, route="direct")
    refuse_inbound(getattr(sites, closed), "th dport 7100")
    stream.hub()
    start(stream)
    assert stream.route()["hubs"] == 0
    stream.finish()


def test_with_inbound_refused_at_both_sites_the_hub_relays(sites):
    stream = Stream(sites)
    refuse_inbound(sites.sim)
    # If this site let answers in too, the two dials would open a way for each other.
    firewall(sites.vis, "th dport 7100 accept", "drop")
    stream.hub()
    start(stream)
    assert stream.route()["hubs"] == 1
    report = sites.vis.run(SLABWIRE, "doctor", "run.toml")
    assert "quic is blocked" in report and "reached through 1 hub" in report and "MTU" in report
    stream.finish()


@pytest.mark.parametrize("dialler", ["sim", "vis"])
def test_two_hubs_carry_a_site_s_traffic_with_either_dialling(sites, dialler):
    stream = Stream(sites, hub="127.0.0.1:7100", route="hub")
    near, far = (sites.sim, sites.vis) if dialler == "sim" else (sites.vis, sites.sim)
    refuse_inbound(near)
    refuse_inbound(far, "th dport 7100")
    stream.hub(far, "--listen", "0.0.0.0:7100")
    stream.hub(near, "--listen", "0.0.0.0:7100", "--join", f"{far.address}:7100")
    start(stream)
    assert stream.route()["hubs"] == 2
    stream.finish()


@pytest.mark.parametrize("rule", ["meta l4proto udp drop", "udp length > 600 drop"])
def test_without_udp_it_falls_back_to_tcp_and_says_so(sites, rule):
    stream = Stream(sites)
    firewall(sites.sim, rule)
    firewall(sites.vis, rule)
    stream.hub()
    start(stream)
    eventually(
        lambda: (route := stream.route())["transport"] == "tcp" and route["hubs"] == 0, "a direct route"
    )
    assert "UDP is blocked" in sites.sim.run(SLABWIRE, "doctor", "run.toml")
    report = sites.sim.run(SLABWIRE, "doctor", "run.toml", succeeds=False, SLABWIRE_TRANSPORT="quic")
    assert 'Set transport = "auto"' in report
    stream.finish()


def test_a_site_with_only_a_proxy_gets_through(sites):
    stream = Stream(sites)
    refuse_inbound(sites.sim)
    refuse_inbound(sites.vis, "tcp dport 3128")
    (sites.vis.folder / "proxy.conf").write_text(f"Port 3128\nListen {sites.vis.address}\nConnectPort 7100\n")
    sites.vis.start("tinyproxy", "-d", "-c", "proxy.conf")
    stream.hub()
    proxy = {"SLABWIRE_PROXY": f"http://{sites.vis.address}:3128"}
    start(stream, **proxy)
    other_port = {"SLABWIRE_HUB": f"{sites.vis.address}:7101"}
    assert "403" in sites.sim.run(SLABWIRE, "doctor", "run.toml", succeeds=False, **proxy, **other_port)
    stream.finish()


@pytest.mark.parametrize("way", ["via", "tunnel"])
def test_a_site_with_only_ssh_gets_through(sites, way):
    stream = Stream(sites, hub="127.0.0.1:7100")
    folder = sites.vis.folder
    refuse_inbound(sites.sim)
    refuse_inbound(sites.vis, "tcp dport 22")
    for key in ("host", "user"):
        sites.vis.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    os.makedirs("/run/sshd", exist_ok=True)
    options = [
        f"HostKey={folder}/host",
        f"AuthorizedKeysFile={folder}/user.pub",
        "StrictModes=no",
        "PidFile=none",
    ]
    sshd = sites.vis.start(
        shutil.which("sshd"), "-De", "-f", os.devnull, "-oUsePAM=yes", *(f"-o{o}" for o in options)
    )
    sshd.line_with("listening")
    stream.hub()
    ssh = f"ssh -F none -i {folder}/user -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null"
    if way == "via":
        start(stream, SLABWIRE_VIA=f"{ssh} {sites.vis.address} PATH={BIN}")
    else:
        sites.sim.start(*ssh.split(), "-N", "-L", "7100:127.0.0.1:7100", sites.vis.address)
        start(stream)
    stream.finish()


@pytest.mark.parametrize("transport", ["quic", "tcp"])
def test_a_cut_of_ten_seconds_leaves_no_gap_and_no_repeat(sites, transport):
    stream = Stream(sites, transport=transport)
    stream.hub()
    start(stream)
    stream.cut(True)
    time.sleep(10)
    stream.cut(False)
    stream.flows()
    stream.finish()


def test_a_cut_at_the_close_does_not_hide_the_end(sites):
    stream = Stream(sites)
    stream.hub()
    start(stream, PAUSE_BEFORE_CLOSE="1")
    (sites.sim.folder / "stop").touch()
    stream.readers[0].line_with(f"step {stream.writer.line_with('closing').split()[1]}")
    stream.cut(True)
    time.sleep(4)
    stream.cut(False)
    stream.finish()


def test_a_following_reader_rejoins_a_run_that_it_had_lost(sites):
    stream = Stream(sites, peer_timeout="1s", follow=True)
    stream.hub()
    start(stream)
    stream.cut(True)
    time.sleep(2)
    stream.cut(False)
    stream.flows()
    assert set(range(stream.indices(stream.readers[0])[-1])) <= set(stream.indices(stream.readers[0]))


@pytest.mark.parametrize("route", ["direct", "hub"])
def test_connections_that_are_reset_resume(sites, route):
    stream = Stream(sites, transport="tcp", route=route)
    stream.hub()
    start(stream)
    for _ in range(3):
        stream.reset()
        stream.flows()
    stream.finish()


def test_members_carry_on_when_the_hub_is_killed_and_restarted(sites):
    stream = Stream(sites, route="hub", hub=[f"{sites.vis.address}:{port}" for port in (7100, 7101)])
    for port in (7100, 7101, 7101):
        hub = stream.hub(sites.vis, "--listen", f"{sites.vis.address}:{port}")
        stream.flows() if stream.readers else start(stream)
        hub.send(signal.SIGKILL)
        hub.finish(succeeds=False)
    stream.hub()
    stream.flows()
    stream.finish()


def test_a_reader_that_is_killed_resumes_and_a_frozen_one_holds_up_nobody(sites):
    stream = Stream(sites, route="hub")
    stream.hub(SLABWIRE_MEMORY="8 MiB")
    start(stream)
    frozen = sites.vis.start(
        BIN / "slabwire-bench", "read", "run.toml", "--policy=latest", "--job=other", "--whole"
    )
    frozen.line_with("attached")
    frozen.send(signal.SIGSTOP)
    stream.flows()
    frozen.send(signal.SIGCONT)
    stream.readers[0].send(signal.SIGKILL)
    stream.read()
    stream.flows()
    stream.finish()


def test_a_reader_that_starts_after_the_writer_has_exited_gets_the_run(sites):
    stream = Stream(sites, spool="spool", linger="0s", memory="2 MiB")
    stream.write(50)
    assert "50 steps are in" in stream.writer.finish()
    stream.hub()
    replay = sites.sim.start(SLABWIRE, "replay", "run.toml", "spool")
    stream.read()
    assert stream.finish() == 50
    replay.finish()


def test_a_hub_that_refuses_the_writer_does_not_cost_it_its_spool(site):
    site.run(SLABWIRE, "init", "other.toml")
    hub = (
        site.start(SLABWIRE, "hub", "other.toml", "--listen", "127.0.0.1:0")
        .line_with("listening")
        .split()[-1]
    )
    assert "secret" in site.run(
        *LOSSLESS, "write", 20, succeeds=False, SLABWIRE_HUB=hub, SLABWIRE_SPOOL="spool"
    )
    site.start(SLABWIRE, "replay", "run.toml", "spool")
    assert site.run(*LOSSLESS, "read").endswith("step 19\nend\n")


def test_after_sigkill_every_whole_step_is_served_and_the_rest_is_reported(site):
    settings = {"WORLD_SIZE": "2", "SLABWIRE_SPOOL": "spool"}
    ranks = [site.start(*LOSSLESS, "write", 10**9, RANK=str(rank), **settings) for rank in range(2)]
    for rank, steps in zip(ranks, (20, 40), strict=True):
        rank.line_with(f"wrote {steps}")
        rank.send(signal.SIGKILL)
    replay = site.start(SLABWIRE, "replay", "run.toml", "spool")
    output = site.run(*LOSSLESS, "read", succeeds=False)
    whole = output.count("\nstep ") + output.startswith("step ")
    assert whole >= 19 and f'lost rank 0 of job "sim" at step {whole}' in output
    assert "written only in part" in replay.finish(succeeds=False)


def test_a_full_disk_is_a_clear_error(site):
    need(os.geteuid() == 0, "root, to mount a small file system")
    mount = ("unshare", "-m", "sh", "-c", 'mkdir small && mount -t tmpfs -o size=1m none small && "$@"', "-")
    settings = {"SLABWIRE_SPOOL": "small", "SLABWIRE_MEMORY": "2 MiB"}
    output = site.run(*mount, *LOSSLESS, "write", 100, succeeds=False, **settings)
    assert "SpoolError: cannot write the spool" in output and "No space left" in output


@pytest.mark.parametrize("transport", ["quic", "tcp"])
def test_ipv6_works(sites, transport):
    for site, address in ((sites.sim, "fd77::1"), (sites.vis, "fd77::2")):
        site.run("ip", "addr", "add", f"{address}/64", "dev", "wan0", "nodad")
        site.address = address
    stream = Stream(sites, hub="[fd77::2]:7100", transport=transport)
    stream.hub()
    start(stream)
    assert stream.route()["address"].startswith("[fd77::")
    stream.finish()


def test_dead_interfaces_do_not_get_in_the_way(sites):
    for number in range(30):
        sites.sim.run("ip", "addr", "add", f"10.77.0.{100 + number}/32", "dev", "lo")
    firewall(sites.sim, f"ip daddr != {sites.sim.address} drop")
    stream = Stream(sites, route="direct")
    stream.hub()
    stream.write(SLABWIRE_INTERFACE="")
    stream.read(SLABWIRE_LOG="info")
    stream.flows()
    assert f"connected to {sites.sim.address}:" in stream.readers[0].output
    stream.finish()


def test_strangers_who_dawdle_keep_no_member_out_and_cost_little(site, coupling):
    hub = site.start(SLABWIRE, "hub", "run.toml", "--listen", "127.0.0.1:0")
    address = hub.line_with("listening").split()[-1]
    process = psutil.Process(hub.process.pid)
    before = process.memory_info().rss
    strangers = [socket.create_connection(("127.0.0.1", int(address.split(":")[1]))) for _ in range(600)]
    with slabwire.Reader(coupling, hub=address, transport="tcp"):
        hub.line_with("view@sim")
    assert process.num_fds() < 300 and process.memory_info().rss < before + (32 << 20)
    strangers[0].settimeout(PATIENCE)
    assert strangers[0].recv(1) == b""
    for stranger in strangers:
        stranger.close()


@pytest.mark.soak
def test_two_hundred_faults_lose_nothing_and_memory_stays_flat(sites):
    stream = Stream(sites, route="hub", spool="spool", memory="16 MiB")
    rng = random.Random(1)
    hub = stream.hub(SLABWIRE_MEMORY="64 MiB")
    memory = []
    start(stream, SLABWIRE_TRANSPORT="tcp")
    faults = (
        ["cut"] * 80 + ["reset"] * 60 + ["freeze"] * 30 + ["hub"] * 14 + ["reader"] * 14 + ["long cut"] * 2
    )
    rng.shuffle(faults)
    for fault in faults:
        pause = 7 if fault == "long cut" else rng.uniform(0.02, 0.3)
        if "cut" in fault:
            stream.cut(True)
            time.sleep(pause)
            stream.cut(False)
        elif fault == "reset":
            stream.reset()
        elif fault == "freeze":
            victim = rng.choice([hub, stream.readers[-1], stream.writer])
            victim.send(signal.SIGSTOP)
            time.sleep(pause)
            victim.send(signal.SIGCONT)
        elif fault == "hub":
            hub.send(signal.SIGKILL)
            hub.finish(succeeds=False)
            hub = stream.hub(SLABWIRE_MEMORY="64 MiB")
        else:
            stream.readers[-1].send(signal.SIGKILL)
            stream.read()
        stream.flows(1)
        programs = (stream.writer, stream.readers[-1], hub)
        memory.append([psutil.Process(program.process.pid).memory_info().rss >> 20 for program in programs])
    early = np.max(memory[:100], axis=0)
    late = np.max(memory[100:], axis=0)
    print(f"{stream.finish()} steps; writer, reader and hub had {early} MiB, and later {late}")
    assert all(late <= early + 8)
