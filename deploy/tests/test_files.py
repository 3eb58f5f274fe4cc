"""Streams and messages through a shared folder, with the network cut, and with files that show late."""

import contextlib
import os
import re
import signal
import sys
import time

import numpy as np
import pytest

import slabwire
from compilers import PROGRAMS, unkind_files
from conftest import need
from networks import LOSSLESS, SLABWIRE, Stream
from sites import eventually


def sizes_in(folder):
    """The files may vanish while they are looked at."""
    sizes = []
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                sizes.append(os.path.getsize(f"{parent}/{name}"))
    return sizes


def left_in(folder):
    return list(folder.glob("*/inboxes/*"))


@pytest.fixture
def apart(sites, tmp_path):
    """The two sites have no network between them. What one writes in their common folder shows late at the other."""
    os.kill(sites.link_pid, signal.SIGUSR1)
    folder = tmp_path / "common"
    unkind = [f"LD_PRELOAD={unkind_files(tmp_path)}", f"UNKIND_FOLDER={folder}", "UNKIND_DELAY=0.25"]
    for site, mask in ((sites.sim, "022"), (sites.vis, "002")):
        site.prefix = [*site.prefix, "sh", "-c", f'umask {mask}; exec "$@"', "-", "env", *unkind]
    return folder


def test_a_stream_survives_a_killed_reader_and_leaves_nothing_behind(sites, apart):
    stream = Stream(sites, transport="files", exchange=str(apart), peer_timeout="12s")
    stream.write()
    stream.read()
    stream.flows()
    route = stream.route()
    assert route["transport"] == "files" and route["round_trip_ms"] > 100
    assert "reached through files" in sites.vis.run(SLABWIRE, "doctor", "run.toml")
    stream.readers[-1].send(signal.SIGKILL)
    stream.read()
    stream.flows()
    stream.finish()
    # The reader that was killed has left its inbox, which the next job removes once it is old.
    for inbox in left_in(apart):
        os.utime(inbox, (time.time() - 3600,) * 2)
    stream.readers = []
    stream.write()
    stream.read()
    assert stream.finish() == 1
    assert [file.name for file in apart.glob("*/*") if file.is_file()] == ["sim.note"] and not left_in(apart)


def test_a_killed_writer_is_followed_by_its_next_run(site, coupling):
    settings = {"SLABWIRE_TRANSPORT": "files", "SLABWIRE_PEER_TIMEOUT": "3s"}
    first = site.start(*LOSSLESS, "write", 10**9, **settings)
    with slabwire.Reader(coupling, policy="all", transport="files", peer_timeout="3s", follow=True) as reader:
        run = reader.next(60).run
        first.send(signal.SIGKILL)
        site.start(*LOSSLESS, "write", 3, **settings)
        steps = (step for step in iter(lambda: reader.next(60), None) if step.run != run)
        assert [next(steps).index for _ in range(3)] == [0, 1, 2]


def test_the_files_are_encrypted_and_bounded_while_a_reader_is_frozen(site, coupling):
    folder = site.folder / ".slabwire"
    settings = {"SLABWIRE_TRANSPORT": "files", "SLABWIRE_MEMORY": "128 MiB"}
    reading = "import slabwire\nwith slabwire.Reader('run.toml', policy='all') as r:\n r.subscribe('u')\n"
    reading += " for step in r: print('step', step.index, bytes(step['u'][-5:]), flush=True)"
    reader = site.start(sys.executable, "-c", reading, **settings)
    u = np.frombuffer(b"plain" * 1_000_000, np.uint8)
    with slabwire.Writer(coupling, keep_for=["view"], transport="files", memory="128 MiB") as writer:
        for index in range(13):
            with writer.step() as step:
                step.put("u", u)
            if index == 0:
                reader.line_with("step 0")
            elif index == 1:
                eventually(lambda: sum(sizes_in(folder)) > 1 << 20 or "step 1" in reader.output, "a transfer")
                reader.send(signal.SIGSTOP)
        for file in folder.glob("*/inboxes/*/*/*"):
            with contextlib.suppress(FileNotFoundError):
                assert b"plain" not in file.read_bytes()
        reader.send(signal.SIGCONT)
        most = 0
        while "step 12" not in reader.output and reader.process.poll() is None:
            most = max(most, sum(sizes_in(folder)))
    assert 0 < most <= 17 << 20
    assert reader.finish().count("b'plain'") == 13 and not left_in(folder)


def test_a_full_disk_is_named_and_the_stream_resumes(site):
    need(os.geteuid() == 0, "root, to mount a small file system")
    folder = site.folder / "small"
    folder.mkdir()
    site.run("mount", "-t", "tmpfs", "-o", "size=16m", "none", folder)
    try:
        settings = {"SLABWIRE_TRANSPORT": "files", "SLABWIRE_EXCHANGE": str(folder)}
        writer = site.start(*LOSSLESS, "write", 10**9, **settings)
        reader = site.start(*LOSSLESS, "read", **settings)
        reader.line_with("step 1")
        filler = site.start("sh", "-c", f"while :; do cat /dev/zero >>{folder}/filler; done")
        eventually(lambda: "No space left" in writer.output + reader.output, "a warning")
        filler.stop()
        (folder / "filler").unlink()
        (site.folder / "stop").touch()
        steps = int(writer.finish().split()[-1])
        assert re.findall(r"^step (\d+)$", reader.finish(), re.M) == [str(index) for index in range(steps)]
    finally:
        site.run("umount", "--lazy", folder)


def test_a_folder_that_cannot_be_written_is_named(coupling):
    with pytest.raises(slabwire.Error, match=r"cannot use /proc/none.*set `exchange`"):
        slabwire.Writer(coupling, transport="files", exchange="/proc/none")


@pytest.mark.parametrize("kind", ["file", "hybrid"])
def test_waitio_jobs_that_share_only_a_scratch_folder(sites, apart, compilers, kind):
    Stream(sites, hub="")
    program = compilers.build(PROGRAMS / "waitio_calls.f90", "-w")
    script = {
        "SLABWIRE_COUPLING": "run.toml",
        "WAITIO_NPB": "2",
        "WAITIO_COMM_TYPE": kind,
        "WAITIO_SCRATCH_DIR": "../common",
        "WAITIO_MASTER_HOST": sites.sim.address,
    }
    jobs = [
        site.start("mpiexec", "-n", 2, program, WAITIO_PBID=str(block), **script)
        for block, site in enumerate([sites.sim, sites.vis])
    ]
    assert "got 41" in jobs[0].finish() and "got 40" in jobs[1].finish()
    assert apart.exists() and not left_in(apart)
    mistaken = script | {"WAITIO_PBID": "0", "WAITIO_COMM_TYPE": "files"}
    assert 'WAITIO_COMM_TYPE is "files"' in sites.sim.run(program, succeeds=False, **mistaken)
