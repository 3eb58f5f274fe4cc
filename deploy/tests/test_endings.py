"""What each side is told when the other crashes, is replaced, or goes on without it."""

import re
import signal
import subprocess
import sys
import threading
from decimal import Decimal

import numpy as np
import pytest

import slabwire
from networks import LOSSLESS, SLABWIRE
from sites import PATIENCE, eventually

WRITER = """
import numpy as np, os, slabwire, time
with slabwire.Writer("run.toml") as writer:
    while not os.path.exists("stop"):
        with writer.step() as step:
            step.put("u", np.zeros(1000))
        time.sleep(0.01)
"""

READER = """
import slabwire, sys
with slabwire.Reader("run.toml", policy=sys.argv[1]) as reader:
    reader.subscribe("u")
    for step in reader:
        print("step", step.index, flush=True)
"""


@pytest.fixture(params=["folder", "hub", "two hubs"])
def directory(request, site):
    """The settings by which the writer, and the reader, find the other."""
    hubs = []
    for _ in range(["folder", "hub", "two hubs"].index(request.param)):
        joins = [f"--join={hub['SLABWIRE_HUB']}" for hub in hubs]
        hub = site.start(SLABWIRE, "hub", "run.toml", "--listen", "127.0.0.1:0", *joins)
        hubs.append({"SLABWIRE_HUB": hub.line_with("listening").split()[-1]})
    return (hubs[0], hubs[-1]) if hubs else ({}, {})


def waiting_reader(site, settings):
    reader = site.start(sys.executable, "-c", READER, "all", **settings)
    eventually(lambda: "view" in site.run(SLABWIRE, "status", "run.toml", **settings), "the reader's listing")
    return reader


def test_a_waiting_reader_hears_of_a_writer_that_fails_as_it_starts(site, directory):
    at_writer, at_reader = directory
    reader = waiting_reader(site, at_reader)
    script = "import slabwire\nwith slabwire.Writer('run.toml'): raise SystemExit('bad input')"
    assert "ended without `close`" in site.run(sys.executable, "-c", script, succeeds=False, **at_writer)
    assert 'PeerLost: lost rank 0 of job "sim" at step 0' in reader.finish(succeeds=False)


def test_a_waiting_reader_hears_of_a_writer_that_is_killed_before_they_meet(site):
    reader = waiting_reader(site, {"SLABWIRE_PEER_TIMEOUT": "1s"})
    reader.line_with("is waiting for")
    reader.send(signal.SIGSTOP)
    writer = site.start(sys.executable, "-c", WRITER)
    eventually(lambda: list(site.folder.glob(".slabwire/*/sim.toml")), "the writer's listing")
    writer.send(signal.SIGKILL)
    writer.finish(succeeds=False)
    reader.send(signal.SIGCONT)
    assert "never answered" in reader.finish(succeeds=False)


def test_a_following_reader_takes_up_the_run_that_replaces_a_killed_one(site, directory):
    at_writer, at_reader = directory
    # Only the replacement can end the wait for the first run.
    reader = site.start(
        sys.executable, "-c", READER, "all", SLABWIRE_FOLLOW="true", SLABWIRE_PEER_TIMEOUT="1h", **at_reader
    )
    writer = site.start(sys.executable, "-c", WRITER, **at_writer)
    reader.line_with("step 50")
    writer.send(signal.SIGKILL)
    site.start(sys.executable, "-c", WRITER, **at_writer)
    eventually(lambda: reader.output.count("step 50\n") == 2, "the next run")


@pytest.mark.parametrize("peer_timeout", ["1s", "1h"])
def test_an_all_reader_that_is_frozen_across_the_close_gets_overrun(site, directory, peer_timeout):
    at_writer, at_reader = directory
    # With the short timeout the writer drops the reader before it closes.
    settings = {
        "SLABWIRE_LINGER": "3s" if peer_timeout == "1s" else "0.2s",
        "SLABWIRE_PEER_TIMEOUT": peer_timeout,
    }
    writer = site.start(sys.executable, "-c", WRITER, **settings, **at_writer)
    reader = site.start(sys.executable, "-c", READER, "all", **at_reader)
    reader.line_with("step")
    reader.send(signal.SIGSTOP)
    # More steps than can have been on their way.
    status = lambda: site.run(SLABWIRE, "status", "run.toml", "--json", **at_writer)  # noqa: E731
    eventually(lambda: not re.search(r'"lag":\s*\d\b', status()), "the reader to fall behind")
    (site.folder / "stop").touch()
    writer.finish()
    reader.send(signal.SIGCONT)
    output = reader.finish(succeeds=False)
    last = int(re.findall(r"^step (\d+)$", output, re.M)[-1])
    assert "slabwire.Overrun" in output and f"from step {last + 1}," in output


def test_a_kept_reader_that_is_frozen_across_the_close_is_told_that_steps_are_left(site):
    writer = site.start(*LOSSLESS, "write", 10**9, SLABWIRE_LINGER="0.2s", SLABWIRE_SPOOL="spool")
    reader = site.start(*LOSSLESS, "read")
    reader.line_with("step 1")
    reader.send(signal.SIGSTOP)
    writer.line_with(f"wrote {writer.output.count('wrote') + 10}")
    (site.folder / "stop").touch()
    writer.finish()
    reader.send(signal.SIGCONT)
    assert "slabwire.Undelivered" in reader.finish(succeeds=False)


def test_a_listing_that_a_crash_has_left_is_not_taken_for_another_secret(site, coupling):
    site.run(SLABWIRE, "init", "old.toml")
    old = site.start(sys.executable, "-c", WRITER.replace("run.toml", "old.toml"))
    with slabwire.Reader(coupling, transport="tcp") as reader:

        def hint():
            with pytest.raises(slabwire.Timeout) as waited:
                reader.next(0.05)
            return str(waited.value)

        eventually(lambda: "different secret" in hint(), "the hint")
        old.send(signal.SIGKILL)
        eventually(lambda: "not listed" in (text := hint()) and "secret" not in text, "the hint to go")
    assert list(site.folder.glob(".slabwire/*/sim.toml"))


@pytest.mark.parametrize("how", ["stop", "close", "abort"])
def test_any_thread_can_end_a_wait(coupling, how):
    reader = slabwire.Reader(coupling)
    group = slabwire.Group(coupling, "solo", ["solo"])
    ends = []

    def receive():
        try:
            group.recv(0)
        except slabwire.Stopped as stopped:
            ends.append(type(stopped))

    threads = [threading.Thread(target=receive), threading.Thread(target=lambda: ends.append(list(reader)))]
    for thread in threads:
        thread.start()

    def is_waiting():
        try:
            return reader.received_bytes < 0
        except slabwire.UsageError:
            return True

    eventually(is_waiting, "the reader's thread to wait")
    for handle, thread in zip((group, reader), threads, strict=True):
        getattr(handle, how)()
        thread.join(PATIENCE)
        handle.close()
    assert ends == [slabwire.Stopped, []]


@pytest.mark.parametrize(
    "work",
    [
        "slabwire.Reader('run.toml').next()",
        "slabwire.Group('run.toml', 'solo', ['solo']).recv(0)",
        "slabwire.Group('run.toml', 'a', ['a', 'absent'])",
        "r = slabwire.Reader('run.toml'); any(r.is_paused for _ in iter(int, 1))",
        "w = slabwire.Writer('run.toml'); any(w.steer() for _ in iter(int, 1))",
    ],
)
def test_python_ends_cleanly_while_a_daemon_thread_is_in_a_call(site, coupling, work):
    script = f"""
import slabwire, threading
def work(): {work}
thread = threading.Thread(target=work, daemon=True)
thread.start()
thread.join(0.3)
assert thread.is_alive()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=site.folder, capture_output=True, timeout=PATIENCE
    )
    complaints = [line for line in done.stderr.splitlines() if b"slabwire::" not in line]
    assert (done.returncode, complaints) == (0, [])


def test_a_python_writer_that_is_never_closed_says_what_it_gave_up(site):
    script = "import slabwire\nw = slabwire.Writer('run.toml', keep_for='view')\nwith w.step(): pass"
    assert 'kept for the reader "view" are lost; call `close`' in site.run(sys.executable, "-c", script)


INEXACT = [
    np.datetime64("2026-01-01T00:00:00.000000001"),
    np.timedelta64(5, "ns"),
    np.uint64(2**64 - 1),
    10**400,
    Decimal("0.1"),
]


@pytest.mark.parametrize("value", [*INEXACT, [0.5, 2**53 + 1], np.array([1, 2**64 - 1], np.uint64)], ids=type)
def test_an_attribute_that_cannot_travel_exactly_is_refused(coupling, value):
    with slabwire.Writer(coupling) as writer, pytest.raises(slabwire.InvalidArgument, match="attribute 'at'"):
        writer.describe("u", at=value)


def test_a_time_travels_exactly_or_is_refused(coupling):
    with slabwire.Writer(coupling) as writer, slabwire.Reader(coupling) as reader:
        for time in [*INEXACT, 2**53 + 1]:
            with pytest.raises(slabwire.InvalidArgument, match="the time"), writer.step(time=time):
                pass
        writer.describe("u", large=2**63 - 1, larger=np.uint64(2**63), small=np.float32(0.1))
        with writer.step(time=2**60) as step:
            step.put("u", 0)
        step = reader.next(PATIENCE)
        assert (step.index, step.time) == (0, 2**60)
        assert step.variables()["u"].attributes == {
            "large": 2**63 - 1,
            "larger": 2**63,
            "small": np.float32(0.1),
        }
