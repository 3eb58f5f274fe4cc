"""With default settings and stock socket buffers, bytes take the way that suits the path between two sites."""

import json
import os
import re
import shutil
import sys

import pytest

from conftest import need
from networks import SLABWIRE, firewall
from sites import BIN, ROOT, eventually, two_sites

BENCH = BIN / "slabwire-bench"


@pytest.fixture
def lan(tmp_path):
    need(os.geteuid() == 0 and shutil.which("nft"), "root and nftables")
    with two_sites("lan", tmp_path) as sites:
        sites.sim.run(SLABWIRE, "init", "../run.toml", "--keep-for", "view")
        yield sites


def stream(writing, reading, reader=(BENCH,), **settings):
    """Starts a stream of 2 MiB a step, and returns its reader."""
    writing.start(
        BENCH, "write", "../run.toml", "--size", 64, "--steps", 10**6, "--period-ms", 50, **settings
    )
    # A writer dials a reader that was listed before it, and lanes are opened by the side that has dialled.
    eventually(
        lambda: json.loads(writing.run(SLABWIRE, "status", "../run.toml", "--json"))["jobs"], "the writer"
    )
    return reading.start(*reader, "read", "../run.toml", **settings)


def route_once(site, why):
    """Waits until `status` gives this reason for the reader's way, and returns that way."""

    def route():
        jobs = json.loads(site.run(SLABWIRE, "status", "../run.toml", "--json"))["jobs"]
        return next((job["route"] for job in jobs if why in (job.get("route") or {}).get("why", "")), None)

    return eventually(route, why)


def udp_packets(site):
    counts = [
        line.split() for line in site.run("cat", "/proc/net/snmp").splitlines() if line.startswith("Udp:")
    ]
    return dict(zip(counts[0][1:], map(int, counts[1][1:]), strict=True))


def test_in_one_machine_room_arrays_move_to_tcp_and_status_says_why(lan):
    stream(lan.sim, lan.vis)
    route = route_once(lan.vis, "one machine room")
    assert (route["transport"], route["bulk"]) == ("quic", "tcp lanes")
    status = lan.vis.run(SLABWIRE, "status", "../run.toml")
    assert "arrays    by tcp lanes, because a round trip under 2ms shows one machine room" in status
    packets, sent = udp_packets(lan.sim)["OutDatagrams"], lan.sim.sent_bytes()
    eventually(lambda: lan.sim.sent_bytes() > sent + 100e6, "100 MB")
    # As QUIC, those bytes would take at least 7,000 sends of ten packets each.
    assert udp_packets(lan.sim)["OutDatagrams"] - packets < 3500


def test_with_tcp_blocked_arrays_stay_on_quic(lan):
    firewall(lan.sim, "meta l4proto tcp drop")
    firewall(lan.vis, "meta l4proto tcp drop")
    reader = stream(lan.sim, lan.vis, SLABWIRE_LOG="info")
    reader.line_with("one lane fewer")
    assert route_once(lan.vis, "tcp is blocked")["bulk"] == "quic"
    sent = lan.sim.sent_bytes()
    eventually(lambda: lan.sim.sent_bytes() > sent + 20e6, "more steps")


def test_memory_is_shared_only_between_processes_of_one_user(lan):
    stranger = ("setpriv", "--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override", BENCH)
    reader = stream(lan.sim, lan.sim, stranger)
    assert route_once(lan.sim, "one machine room")["bulk"] == "tcp lanes"
    reader.stop()
    lan.sim.start(BENCH, "read", "../run.toml", "--job", "other", "--policy", "latest")
    assert route_once(lan.sim, "one node")["bulk"] == "shared memory"


def test_between_sites_quic_makes_up_for_a_stock_kernel_s_buffers_and_doctor_says_so(tmp_path):
    need(os.geteuid() == 0, "root")
    with two_sites("200,30,0", tmp_path) as sites:
        sites.sim.run(SLABWIRE, "init", "../run.toml", "--keep-for", "view")
        sites.sim.run("cc", "-shared", "-fPIC", ROOT / "deploy/testbed/stock-buffers.c", "-o", "../stock.so")
        stock = {"LD_PRELOAD": str(tmp_path / "stock.so")}
        reader = stream(sites.sim, sites.vis, SLABWIRE_LOG="info", **stock)
        reader.line_with("receiving on 20 UDP sockets")
        assert route_once(sites.vis, "two sites")["bulk"] == "quic"
        doctor = sites.vis.run(SLABWIRE, "doctor", "../run.toml", **stock)
        assert "a buffer of 212992 bytes, so a busy process receives on 20 sockets" in doctor


CONVERSE = """import numpy, pathlib, slabwire, sys
with slabwire.Group("../run.toml", job=sys.argv[1], jobs=["a", "b"]) as group:
    for turn in range(10**9):
        assert group.allreduce(numpy.array([turn]))[0] == 2 * turn
        if turn % 100 == 0:
            print("turn", turn, flush=True)"""


@pytest.mark.parametrize("blocked", ["the link", "the shortcut"])
def test_small_messages_go_on_by_either_way_when_the_other_is_blocked(lan, blocked):
    first = lan.sim.start(sys.executable, "-c", CONVERSE, "a")
    lan.vis.start(sys.executable, "-c", CONVERSE, "b")
    first.line_with("turn 2000")
    for site in (lan.sim, lan.vis):
        # A process has the same port for TCP and for QUIC.
        port = re.findall(r":(\d+) ", site.run("ss", "-Hltn"))[0]
        firewall(site, f"udp dport {'' if blocked == 'the link' else '!='} {port} drop")
    turn = int(re.findall(r"turn (\d+)\n", first.output)[-1])
    first.line_with(f"turn {turn + 300}")
