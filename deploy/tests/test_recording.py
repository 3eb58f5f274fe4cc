"""Recordings, read back by VTK's own reader and by h5py."""

import contextlib
import json
import random
import re
import shutil
import signal
import time

import h5py
import numpy as np
import pytest

import slabwire
from conftest import need
from gray_scott import fields
from pages import SIM, VIEW
from recordings import RECORD, cell_sizes, points, steps_of, values
from sites import eventually


def grid(*axes):
    """As VTK has its points: x, y, z, with x fastest."""
    axes = [[0.0]] * (3 - len(axes)) + list(axes)
    return np.stack(np.meshgrid(*axes, indexing="ij")[::-1], -1).reshape(-1, 3)


@pytest.mark.parametrize(
    ("ranks", "region", "part"),
    [
        (1, ":,:,:", np.s_[:, :, :]),
        (3, "1::3, -7:, ::2", np.s_[1::3, -7:, ::2]),
        (2, ":, 4, 2:9", np.s_[:, 4:5, 2:9]),
        (2, "-1, :, 3", np.s_[-1:, :, 3:4]),
    ],
)
def test_every_step_time_and_value_of_the_simulation_is_read_back(site, ranks, region, part):
    site.start("mpiexec", "-n", 2, SIM, "run.toml", "--size", 14, "--steps", 4, SLABWIRE_KEEP_FOR="view")
    site.run("mpiexec", "-n", ranks, *RECORD, "--region", region)
    expected = [next(model) for model in [fields(14, every=10)] * 4]
    for index, (at, data) in enumerate(steps_of(site.folder / "out.vtkhdf")):
        assert (at, values(data, "step").item(), values(data, "feed").item()) == (
            10 * (index + 1),
            index,
            0.022,
        )
        assert np.array_equal(points(data), grid(*(np.arange(14)[own] for own in part)))
        assert all(np.array_equal(values(data, name), expected[index][name][part].ravel()) for name in "uv")
    with h5py.File(site.folder / "out.vtkhdf") as file:
        assert index == 3 and file["VTKHDF/Steps/Values"][:].tolist() == [10, 20, 30, 40]
        assert np.array_equal(file["VTKHDF/PointData/v"], [step["v"][part].squeeze() for step in expected])
        assert file["VTKHDF/PointData/v"].attrs["units"] == "mol/L"


def test_what_an_image_cannot_hold_is_kept_whole(site, coupling):
    view = site.start("mpiexec", "-n", 2, *RECORD)
    rng = np.random.default_rng(1)
    written = []
    z = np.array([0.0, 1, 5])
    x = np.array([2.0, 3, 7, 20])
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        writer.put_static("z", z)
        writer.put_static("x", x)
        writer.put_static("a/mask", mask := rng.random((3, 2, 4)) > 0.5)
        for name in ("wind", "a/mask"):
            writer.describe(name, coordinates=["z", "", "x"], spacing=0.5)
        writer.describe("wind", components=3)
        writer.describe("wave", origin=(1, 2), spacing=(-3, 4))
        for index, count in enumerate([5, 0, 9]):
            tags = np.array([(n, (n, 0.5)) for n in range(count)], [("id", "i8"), ("spin", "f4", 2)])
            arrays = {
                "wind": rng.random((3, 2, 4, 3), "f4"),
                "wave": rng.random((2, 3 + index // 2)) * (1 + 2j),
            }
            written.append({**arrays, "position": rng.random((count, 3)), "tags": tags})
            with writer.step(time=index / 4) as step:
                for name, array in written[-1].items():
                    (step.put if name in arrays else step.append)(name, array)
                step.put("energy", 1.5 * index)
    assert view.finish().count("Recording") == 4

    stretched, waves, particles, grown = (
        site.folder / f"out{part}.vtkhdf" for part in ("", ".part1", ".part2", ".part3")
    )
    for (at, data), own in zip(steps_of(stretched), written, strict=True):
        assert np.array_equal(points(data), grid(z, [0, 0.5], x)) and values(data, "energy").item() == 6 * at
        assert np.array_equal(values(data, "wind"), own["wind"].reshape(-1, 3))
        assert np.array_equal(values(data, "a_mask"), mask.ravel())
        assert cell_sizes(data, "Volume").sum() == pytest.approx(5 * 0.5 * 18)
    for (_, data), own in zip(steps_of(particles), written, strict=True):
        assert np.array_equal(points(data), own["position"]) and data.GetNumberOfCells() == len(own["tags"])
        if len(own["tags"]):
            assert all(
                np.array_equal(values(data, f"tags_{name}"), own["tags"][name]) for name in ("id", "spin")
            )
    for file, steps in ((waves, written[:2]), (grown, written[2:])):
        for (_, data), own in zip(steps_of(file), steps, strict=True):
            assert np.array_equal(points(data), grid([1, -2], 2 + 4 * np.arange(own["wave"].shape[1])))
            assert np.array_equal(values(data, "wave") @ [1, 1j], own["wave"].ravel())
    with h5py.File(particles) as file:
        assert np.array_equal(file["VTKHDF/Points"], np.concatenate([own["position"] for own in written]))


def test_variables_that_come_and_go_leave_the_other_series_whole(site, coupling):
    view = site.start(*RECORD)
    lon = np.array([350.0, 355, 0, 5])
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        writer.put_static("lon", lon)
        for name in ("u", "early", "late"):
            writer.describe(name, coordinates=["", "lon"])
        for name in ("electrons", "ions"):
            writer.describe(name, coordinates=name)
        for index in range(4):
            with writer.step() as step:
                for name in ("u", ("early", "late")[index % 2]):
                    step.put(name, np.full((2, 4), float(index)))
                step.append("electrons", np.full((3, 3), float(index)))
                step.append("ions", np.full((3 + index % 2, 3), -1.0))
                for side in range(2, 20):
                    step.put(f"line{side}", np.zeros(side))
                if index == 2:
                    step.put("energy", 0.5)
    named = re.findall(r"Recording (.*) in (.*), from", view.finish())
    files = {name: site.folder / file for names, file in named for name in json.loads(names)}

    def series(name):
        return [values(data, name).flat[0] for _, data in steps_of(files[name])]

    assert len(named) == 23 and files["u"] == files["early"] == site.folder / "out.vtkhdf"
    assert series("u") == [0, 1, 2, 3] and series("late") == [1, 3] and series("energy") == [0.5]
    assert np.array_equal(series("early"), [0, np.nan, 2, np.nan], equal_nan=True)
    assert np.array_equal(points(next(steps_of(files["u"]))[1]), grid([0, 1], lon))
    assert [points(data).tolist() for _, data in steps_of(files["ions"])] == [
        [[-1] * 3] * n for n in (3, 4, 3, 4)
    ]


def test_a_variable_that_is_computed_only_when_wanted_is_recorded(site, coupling):
    with slabwire.Writer(coupling) as writer:

        def step_is_wanted():
            with writer.step() as step:
                if is_wanted := step.wants("curl"):
                    step.put("curl", np.ones((2, 2)))
            return is_wanted

        eventually(lambda: not step_is_wanted(), "the writer to hear that nobody reads")
        view = site.start(*RECORD, "--variable", "curl", "--late", "--frames", "frames")
        eventually(step_is_wanted, "the subscription")
    view.finish()
    assert [values(data, "curl").sum() for _, data in steps_of(site.folder / "out.vtkhdf")] == [4]
    assert len(list(site.folder.glob("frames/*.png"))) == 1


@pytest.mark.parametrize(
    "mistake",
    [
        ("--record", "bad.vtkhdf", "--variable", "u", "--variable", "V"),
        ("--record", "bad.vtkhdf", "--region", "9,:,:"),
        ("--frames", "bad", "--variable", "V"),
    ],
)
def test_a_mistake_in_the_command_costs_no_kept_step(site, mistake):
    site.start(SIM, "run.toml", "--size", 8, "--steps", 30, SLABWIRE_KEEP_FOR="view")
    assert re.search('no variable "V"|selects nothing', site.run(*RECORD[:-2], *mistake, succeeds=False))
    site.run(*RECORD)
    assert [values(data, "step")[0] for _, data in steps_of(site.folder / "out.vtkhdf")] == list(range(30))


def test_nothing_is_overwritten_unasked_and_mistakes_are_named(site):
    for name in ("out.vtkhdf", "out.part1.vtkhdf"):
        (site.folder / name).write_text("precious")
    assert "give --overwrite" in site.run(*RECORD, succeeds=False)
    assert "::2, 10:50" in site.run(*RECORD, "--overwrite", "--region", "::-1", succeeds=False)
    assert "slabwire init" in site.run(VIEW, "none.toml", *RECORD[2:], "--overwrite", succeeds=False)
    site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9)
    assert "selects nothing" in site.run(
        VIEW, "run.toml", "--record", "out.vtkhdf", "--overwrite", "--region", "9,:,:", succeeds=False
    )
    assert 'no variable "w"' in site.run(
        VIEW, "run.toml", "--record", "new.vtkhdf", "--variable", "w", succeeds=False
    )
    assert "cannot write none/new.vtkhdf" in site.run(
        VIEW, "run.toml", "--record", "none/new.vtkhdf", succeeds=False
    )
    assert (site.folder / "out.vtkhdf").read_text() == "precious"
    view = site.start(VIEW, "run.toml", "--record", "out.vtkhdf", "--overwrite")
    view.line_with("Recording")
    view.stop()
    assert h5py.is_hdf5(site.folder / "out.vtkhdf") and not (site.folder / "out.part1.vtkhdf").exists()


def test_a_killed_recorder_leaves_its_finished_steps_readable(site):
    site.start(
        SIM,
        "run.toml",
        "--size",
        16,
        "--steps",
        10**9,
        "--every",
        5,
        SLABWIRE_KEEP_FOR="view",
        SLABWIRE_MEMORY="2 MiB",
    )
    model = fields(16, every=5)
    expected = []
    rng = random.Random(1)
    # Besides its finished steps, a file has one in the making, the first one twice, and some steps' worth of metadata.
    room_for_twenty = 20 * 2 * 16**3 * 8
    for turn in range(5):
        file = site.folder / f"{turn}.vtkhdf"
        view = site.start(*RECORD[:-1], file)
        eventually(lambda file=file: file.exists() and file.stat().st_size > room_for_twenty, "some steps")
        time.sleep(rng.random() / 50)
        view.send(signal.SIGKILL)
        view.finish(succeeds=False)
        with h5py.File(file) as opened:
            count = opened["VTKHDF/Steps"].attrs["NSteps"]
            indices, fields_v = (opened["VTKHDF"][name][:count] for name in ("FieldData/step", "PointData/v"))
        expected += [next(model)["v"] for _ in range(len(expected), int(indices[-1]) + 1)]
        assert count >= 10 and np.array_equal(fields_v, [expected[index] for index in indices])
        for (_, data), index in zip(steps_of(file), indices, strict=True):
            assert np.array_equal(values(data, "v"), expected[index].ravel())


def states_of(trace):
    """A file's bytes after each write that strace saw."""
    state = bytearray()
    for data, offset in re.findall(r'pwrite64\(\d+, "(.*)", \d+, (\d+)\)', trace):
        data = bytes.fromhex(data.replace("\\x", ""))
        offset = int(offset)
        state.extend(bytes(max(0, offset - len(state))))
        state[offset : offset + len(data)] = data
        yield state


@pytest.mark.parametrize("mesh", ["image", "rows"])
def test_a_kill_after_any_write_of_a_later_step_leaves_the_finished_ones_readable(site, coupling, mesh):
    need(shutil.which("strace"), "strace")
    tracer = ("strace", "-o", "trace", "-xx", "-s", 1 << 20, "-P", site.folder / "out.vtkhdf")
    view = site.start(*tracer, *RECORD)
    steps = 5
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for index in range(steps):
            with writer.step(time=index + 0.5) as step:
                (step.put if mesh == "image" else step.append)("u", np.full((3, 4), float(index)))
    view.finish()
    file = site.folder / "killed.vtkhdf"
    finished = 0
    for state in states_of((site.folder / "trace").read_text()):
        file.write_bytes(state)
        # An image's arrays gain their time axis with the second step, which takes several writes.
        excused = (OSError, KeyError) if finished < 2 else ()
        with contextlib.suppress(*excused), h5py.File(file) as opened:
            assert opened["VTKHDF/Steps"].attrs["NSteps"] >= finished
            finished = opened["VTKHDF/Steps"].attrs["NSteps"]
            times = opened["VTKHDF/Steps/Values"][:]
        if finished >= 2:
            # VTK copies all the times into room for NSteps of them, so they are checked first.
            assert times.tolist() == [index + 0.5 for index in range(finished)]
            assert [values(data, "u").mean() for _, data in steps_of(file)] == list(range(finished))
    assert finished == steps
