"""Many ranks, many jobs and many steps stay within the usual limits on files and within `memory`."""

import math
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import crowds
import slabwire
from networks import SLABWIRE
from sites import PATIENCE, ROOT, eventually

MIB = 1 << 20

#: What the manual allows a process beyond its `memory`.
MARGIN = 32 * MIB

ROWS = (sys.executable, ROOT / "deploy" / "testbed" / "rows.py")


@pytest.mark.parametrize("through_hub", [False, True], ids=["direct", "hub"])
@pytest.mark.parametrize("transport", ["quic", "tcp"])
@pytest.mark.parametrize("ranks", [200, pytest.param(1024, marks=pytest.mark.soak)])
def test_a_crowd_of_writers_streams_to_8_readers(site, compilers, ranks, transport, through_hub):
    outcome = crowds.stream(site, compilers.build(crowds.SOURCE), (ranks, 8), 4, transport, through_hub)
    # On a busy machine, one child of each parent may rightly say that it has waited long.
    waits = [line for line in outcome.warnings if 'no reader can find job "sim", whose rank' in line]
    assert len(waits) <= math.ceil(ranks / 64)
    assert (len(outcome.writers), len(outcome.readers), outcome.warnings) == (ranks, 8, waits)
    assert max(rank["descriptors"] for rank in outcome.writers) < 120
    # The hub has the reader's ranks, and one writer rank in 64.
    assert outcome.hub_descriptors < 40 + ranks // 64
    assert not list(site.folder.glob(".slabwire/*/*.toml"))


@pytest.mark.parametrize(
    ("ranks", "steps"), [(2, 30_000), pytest.param(8, 1_000_000, marks=pytest.mark.soak)]
)
def test_spooled_steps_take_no_memory_at_the_writer_or_in_a_replay(site, ranks, steps):
    settings = {"SLABWIRE_SPOOL": "spool", "SLABWIRE_MEMORY": "8 MiB", "SLABWIRE_LINGER": "0s"}
    writers = [
        site.start(*ROWS, "write", "run.toml", rank, ranks, steps, 1, **settings) for rank in range(ranks)
    ]
    assert max(writer.figures()["growth"] for writer in writers) < 8 * MIB + MARGIN
    replay = site.start(SLABWIRE, "replay", "run.toml", "spool")
    reader = site.start(*ROWS, "read", "run.toml", 0, ranks, steps, 1, "stay", **settings)
    assert reader.figures()["growth"] < 8 * MIB + MARGIN
    status = Path(f"/proc/{replay.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10 < 64 * MIB
    shutil.rmtree(site.folder / "spool")


def test_50000_blocks_that_change_in_each_step_stay_within_memory_on_both_sides(site):
    arguments = ("run.toml", 0, 1, 8, 50_000)
    writer = site.start(*ROWS, "write", *arguments, SLABWIRE_MEMORY="128 MiB")
    reader = site.start(*ROWS, "read", *arguments, SLABWIRE_MEMORY="64 MiB")
    # The reader's user holds two of its arrays, of at most 20 MB each.
    assert reader.figures()["growth"] < 64 * MIB + MARGIN + 40_000_000
    assert writer.figures()["growth"] < 128 * MIB + MARGIN


def test_jobs_that_have_nothing_to_say_to_each_other_do_not_connect(coupling):
    def sockets():
        return sum(
            os.path.islink(own) and "socket" in os.readlink(own) for own in Path("/proc/self/fd").iterdir()
        )

    before = sockets()
    writers = [slabwire.Writer(coupling, f"sim{job}", transport="tcp") for job in range(30)]
    # A writer that finds its reader listed first dials it too.
    eventually(lambda: len(list(coupling.parent.glob(".slabwire/*/sim*"))) == 30, "all listings")
    with slabwire.Reader(coupling, source="sim29", transport="tcp") as reader:
        with writers[29].step():
            pass
        reader.next(PATIENCE)
        # Each listens on UDP and TCP, and the one link has two ends.
        assert sockets() - before <= 2 * 31 + 2
    for writer in writers:
        writer.close()


ENSEMBLE = """
import numpy as np, os, slabwire, sys, time
writers = {job: slabwire.Writer("run.toml", f"sim{job}") for job in range(*map(int, sys.argv[1:]))}
for job, writer in writers.items():
    with writer.step() as step:
        step.put("u", np.array([job]))
print("written", flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("has_hub", [False, True], ids=["folder", "hub"])
@pytest.mark.parametrize("jobs", [150, pytest.param(1000, marks=pytest.mark.soak)])
def test_a_coupling_holds_an_ensemble(site, coupling, monkeypatch, jobs, has_hub):
    if has_hub:
        hub = site.start(*crowds.LIMITED, SLABWIRE, "hub", "run.toml", "--listen", "127.0.0.1:0")
        monkeypatch.setenv("SLABWIRE_HUB", hub.line_with("listening").split()[-1])
    firsts = range(0, jobs, 50)
    members = [
        site.start(*crowds.LIMITED, sys.executable, "-c", ENSEMBLE, first, first + 50) for first in firsts
    ]
    for member in members:
        member.line_with("written")
    for job in range(jobs):
        with slabwire.Reader(coupling, source=f"sim{job}") as reader:
            assert reader.next(PATIENCE).get("u")[0] == job
    assert site.run(*crowds.LIMITED, SLABWIRE, "status", "run.toml").count("running") == jobs


def test_a_full_hub_is_named_by_the_reader_and_by_the_writer(site, compilers, coupling):
    hub = site.start(SLABWIRE, "hub", "run.toml", "--listen", "127.0.0.1:0", SLABWIRE_MEMORY="256 KiB")
    address = hub.line_with("listening").split()[-1]
    expected = f"the hub {address} is full: its memory = 256.0 KiB has room for 12 members"
    reader = slabwire.Reader(coupling, policy="all", hub=address, route="hub")
    hub.line_with("view@sim")
    writer = site.start(compilers.build(crowds.SOURCE), "write", 20, 1, SLABWIRE_HUB=address)
    writer.line_with(expected)
    reader.subscribe("u")
    with pytest.raises(slabwire.Timeout, match=re.escape(expected)):
        reader.next(3)
    reader.abort()
    assert 1 <= hub.output.count("this hub is full") <= 5
