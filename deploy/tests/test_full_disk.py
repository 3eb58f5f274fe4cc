"""A full disk or a size limit stops the visualizer between two steps, and costs no step."""

import contextlib
import os
import re
import resource
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from PIL import Image

import slabwire
from conftest import need
from pages import SIM, VIEW
from recordings import RECORD, steps_of, values

#: MPI's own files would not fit under the smaller limits.
ALONE = (VIEW, "run.toml", "--no-mpi", "--policy", "all")
KIB = 1024


@contextlib.contextmanager
def mounted(folder, kind, options):
    folder.mkdir()
    mount = subprocess.run(["mount", "-t", kind, "-o", options, "none", folder], timeout=60)
    need(mount.returncode == 0, f"the right to mount a {kind}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True, timeout=60)


def put(step, index):
    """Two meshes, so that each step goes to two files. The particles outgrow their first chunks."""
    step.put("u", np.full((10, 10, 20), float(index)))
    step.append("ions", np.full((50 + 70 * (index % 7), 3), float(index)))


def recorded(folder):
    """The steps in a folder's recording. Both files must have them, whole, and nothing else."""
    found = {}
    for file in folder.glob("*.vtkhdf"):
        with h5py.File(file) as opened:
            indices = opened["VTKHDF/FieldData/step"][:].tolist()
            assert opened["VTKHDF/Steps/Values"][:].tolist() == indices
            assert opened["VTKHDF/Steps"].attrs["NSteps"] == len(indices)
            name = "u" if "u" in opened["VTKHDF/PointData"] else "ions"
            sizes = [2000 if name == "u" else 3 * (50 + 70 * (index % 7)) for index in indices]
            assert np.array_equal(opened["VTKHDF/PointData"][name][:].ravel(), np.repeat(indices, sizes))
        for (_, data), index, size in zip(steps_of(file), indices, sizes, strict=True):
            assert np.array_equal(values(data, name).ravel(), np.full(size, index))
        found[name] = indices
    assert found.get("u") == found.get("ions")
    return found.get("u", [])


@pytest.mark.parametrize("stop", ["full disk", "size limit", "size limit, no fallocate"])
def test_recorders_that_run_out_of_room_leave_whole_files_and_hand_on_every_step(site, coupling, stop):
    steps = 900
    seen = []
    counts = set()
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for index in range(steps):
            with writer.step() as step:
                put(step, index)
        # No step's size divides the stride, so the room ends at ever other places in a step.
        for room in [4 * KIB, *range(20 * KIB, 1200 * KIB, 52 * KIB), 4000 * KIB]:
            folder = site.folder / str(room)
            with contextlib.ExitStack() as mounts:
                if stop == "full disk":
                    mounts.enter_context(mounted(folder, "tmpfs", f"size={room}"))
                elif stop == "size limit":
                    folder.mkdir()
                else:
                    mounts.enter_context(mounted(folder, "ramfs", "rw"))
                limit = "unlimited" if stop == "full disk" else room // KIB
                limited = ("bash", "-c", f'ulimit -f {limit} && exec "$@"', "-")
                view = site.start(*limited, *ALONE, "--record", folder / "out.vtkhdf")
                output = view.finish(succeeds=False)
                indices = recorded(folder)
            seen += indices
            counts.add(len(indices))
            assert view.process.returncode == 1
            assert f"stops before step {len(seen)}," in output
            assert ("No space left" if stop == "full disk" else "File too large") in output
        rest = site.start(*RECORD)
    rest.finish()
    assert seen + recorded(site.folder) == list(range(steps))
    assert min(counts) == 0 and max(counts) > 64, "it stopped before any step, and after an index grew"


def test_every_write_falls_within_room_that_was_taken_before(site, coupling):
    need(shutil.which("strace"), "strace")
    tracer = ("strace", "-o", "trace", "-y", "-s", 0, "-e", "trace=pwrite64,fallocate,ftruncate")
    view = site.start(*tracer, *ALONE, "--record", "out.vtkhdf")
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for index in range(140):
            with writer.step() as step:
                put(step, index)
                for number in range(30):
                    step.put(f"{'long' * 50}{number}", np.zeros((33, 40)))
    view.finish()
    room = {}
    calls = re.findall(
        r"(\w+)\(\d+<(.*\.vtkhdf)>.*?(\d+)?(?:, )?(\d+)\) += \d", (site.folder / "trace").read_text()
    )
    for call, file, first, second in calls:
        end = int(first or 0) + int(second)
        if call == "fallocate":
            assert int(first) <= room.get(file, 4 * KIB), "a hole has no room"
            room[file] = end
        else:
            assert end <= room[file], (call, file)
            room[file] = end if call == "ftruncate" else room[file]
    assert len(room) == 3 and sum(call == "pwrite64" for call, *_ in calls) > 140 * 30


def test_any_request_for_room_may_be_refused_and_half_a_step_is_never_flushed(site, coupling):
    need(shutil.which("strace"), "strace")
    # A new file asks twice, and so does each step. A step's second request comes when HDF5 is in the middle of it.
    finished_before = [0, 0, 0, 0, 1, 1, 2, 2, 3, 3]
    written = 0
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for index in range(sum(finished_before) + 1):
            with writer.step() as step:
                step.put("u", np.full((3, 4), float(index)))
        for request, finished in enumerate(finished_before, start=1):
            file = site.folder / f"{request}.vtkhdf"
            tracer = (
                "strace",
                "-o",
                "trace",
                "-P",
                file,
                "-e",
                f"inject=fallocate:error=EDQUOT:when={request}",
            )
            assert "quota exceeded" in site.run(*tracer, *ALONE, "--record", file, succeeds=False)
            assert file.exists() == bool(finished)
            if finished:
                found = [values(data, "u").tolist() for _, data in steps_of(file)]
                assert found == [[written + index] * 12 for index in range(finished)]
            if finished and request % 2 == 0:
                assert "pwrite64" not in (site.folder / "trace").read_text().split("INJECTED")[1]
            written += finished
        rest = site.start(*RECORD)
    assert f"from step {written}" in rest.finish()


def test_a_write_that_fails_despite_its_room_stops_the_recorder_and_costs_no_step(site, coupling):
    need(shutil.which("strace"), "strace")
    seen = []
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for index in range(150):
            with writer.step() as step:
                step.put("u", np.full((3, 4), index + 0.5))
        # These are more than one step's writes, after the second step has rearranged the file.
        for write in range(60, 80):
            file = site.folder / f"{write}.vtkhdf"
            tracer = (
                "strace",
                "-o",
                "trace",
                "-P",
                file,
                "-e",
                f"inject=pwrite64:error=ENOSPC:when={write}+",
            )
            view = site.start(*tracer, *ALONE, "--record", file)
            stop = int(re.search(r"stops before step (\d+)", view.finish(succeeds=False))[1])
            assert view.process.returncode == 1
            with h5py.File(file) as opened:
                count = stop - len(seen)
                assert 2 <= count <= opened["VTKHDF/Steps"].attrs["NSteps"]
                seen += opened["VTKHDF/PointData/u"][:count, 0, 0].tolist()
        rest = site.start(*RECORD)
    assert f"from step {len(seen)}" in rest.finish()
    assert seen == [index + 0.5 for index in range(len(seen))]


def test_a_full_disk_leaves_only_whole_pictures_and_the_same_command_goes_on(site):
    sim = site.start(SIM, "run.toml", "--size", 8, "--steps", 12, SLABWIRE_KEEP_FOR="view")
    command = ("mpiexec", "-n", 2, VIEW, "run.toml", "--policy", "all", "--no-volume", "--frames", "frames")
    with mounted(site.folder / "frames", "tmpfs", "size=4k") as frames:
        for room in ("4k", "100k", "168k"):
            subprocess.run(["mount", "-o", f"remount,size={room}", frames], check=True, timeout=60)
            output = site.run(*command, succeeds=False)
            names = sorted(os.listdir(frames))
            assert names == [f"step-{index:06}.png" for index in range(len(names))]
            assert f"stop before step {len(names)}," in output and "No space left" in output
        assert names
        subprocess.run(["mount", "-o", "remount,size=10m", frames], check=True, timeout=60)
        site.run(*command)
        assert sorted(os.listdir(frames)) == [f"step-{index:06}.png" for index in range(12)]
        for file in frames.iterdir():
            with Image.open(file) as picture:
                picture.load()
    sim.finish()


def test_a_size_limit_leaves_no_part_of_a_picture(site):
    view = site.start(*ALONE, "--frames", "frames")
    resource.prlimit(view.process.pid, resource.RLIMIT_FSIZE, (2 * KIB, 2 * KIB))
    site.start(SIM, "run.toml", "--size", 8, "--steps", 1, SLABWIRE_KEEP_FOR="view")
    assert "File too large" in view.finish(succeeds=False)
    assert view.process.returncode == 1 and not os.listdir(site.folder / "frames")


@pytest.mark.parametrize("output", [("--record", "out.vtkhdf"), ("--frames", "frames")])
def test_a_step_that_could_not_be_fetched_stays_kept(site, coupling, output):
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        # The positions are fetched apart from the step, and they alone are too large for the visualizer's memory.
        writer.put_static("x", np.arange(1e6))
        writer.describe("u", coordinates=["", "x"])
        for index in range(2):
            with writer.step() as step:
                step.put("u", np.full((1, 10**6), index, "u1"))
        failure = site.run(*ALONE, *output, succeeds=False, SLABWIRE_MEMORY="8 MiB")
        assert "before step 0," in failure and "raise `memory`" in failure
        with slabwire.Reader(coupling, job="view", source="sim", policy="all") as reader:
            assert [reader.next(timeout=60).index for _ in range(2)] == [0, 1]
