"""The two examples with meshes: LAMMPS's atoms, and a finite-element solver. Each is watched, drawn and recorded."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from vtkmodules.util.numpy_support import vtk_to_numpy

from conftest import need
from pages import enter, hover, pixels, share_of, start_view
from recordings import RECORD, cell_sizes, cell_values, points, steps_of, values
from sites import ROOT, eventually

EXAMPLES = ROOT / "bridge" / "c" / "examples"
TYPE_COLOURS = [(68, 1, 84), (253, 231, 37)]


@pytest.fixture
def melt(compilers):
    need(Path("/usr/include/lammps/library.h").exists(), "LAMMPS's library, liblammps-dev")
    compilers.run(
        "mpicc",
        "-Wall",
        "-Wextra",
        "-Werror",
        EXAMPLES / "lammps.c",
        "-o",
        "melt",
        *compilers.flags,
        "-llammps",
    )
    return compilers.folder / "melt"


def dumped(file):
    """Returns the atoms of each of LAMMPS's steps, sorted by id."""
    steps = {}
    for text in file.read_text().split("ITEM: TIMESTEP\n")[1:]:
        atoms = np.loadtxt(text.partition("vx vy vz\n")[2].splitlines())
        steps[int(text.split()[0])] = atoms[atoms[:, 0].argsort()]
    return steps


def test_the_recording_and_the_frames_have_the_atoms_that_lammps_dumps(site, melt):
    writing = site.start("mpiexec", "-n", 2, melt, "run.toml", 4, SLABWIRE_KEEP_FOR="view")
    site.run(*RECORD, "--frames", "frames")
    writing.finish()
    dump = dumped(site.folder / "melt.dump")
    for index, (time, data) in enumerate(steps_of(site.folder / "out.vtkhdf")):
        velocities = vtk_to_numpy(data.GetPointData().GetVectors())
        atoms = np.column_stack([values(data, "global_ids"), values(data, "type"), points(data), velocities])
        assert np.array_equal(atoms[atoms[:, 0].argsort()], dump[20 * (index + 1)])
        assert time == pytest.approx(0.1 * (index + 1)) and data.GetNumberOfCells() == 1152
    picture = Image.open(site.folder / "frames/step-000003.png")
    assert index == 3 and json.loads(picture.text["Description"])["variable"] == "atoms/type"
    assert all(share_of(picture, colour) > 0.01 for colour in TYPE_COLOURS)


def test_the_page_colours_the_atoms_by_type_and_steers_the_thermostat(site, page, melt):
    site.start("mpiexec", "-n", 2, melt, "run.toml", 10**6)
    page.goto(start_view(site, ranks=1)[1])
    expect(page.locator("#sampling")).to_contain_text("1152 of 1152 points")
    stage = page.locator("#space .stage")
    eventually(lambda: all(share_of(pixels(stage), colour) > 0.01 for colour in TYPE_COLOURS), "both types")
    temperature = page.locator("#scalars .legend")
    expect(temperature).to_have_text(re.compile(r"^0\.[45]"))
    enter(page.locator(".parameter .number"), "2.5")
    expect(temperature).to_have_text(re.compile(r"^2\.[45]"))


def steady(x, y, z):
    return 300 + 100 * z / 3 * np.log2(2 / np.hypot(x, y))


def test_the_partitioned_solver_reaches_the_exact_solution_in_vtk_and_on_the_page(site, page, compilers):
    pipe = compilers.build(EXAMPLES / "pipe.f90")
    page.goto(start_view(site, *RECORD[2:], "--frames", "frames")[1])
    expect(page.locator("#phase")).to_have_text("Waiting")
    site.run("mpiexec", "-n", 3, pipe, "run.toml", 20, SLABWIRE_KEEP_FOR="view")
    site.programs[-2].finish()
    for _, data in steps_of(site.folder / "out.vtkhdf"):
        assert (data.GetNumberOfPoints(), data.GetNumberOfCells()) == (5 * 32 * 13, 6 * 4 * 32 * 12)
    volumes = cell_sizes(data, "Volume")
    assert volumes.min() > 0 and volumes.sum() == pytest.approx(3 * 3 * 16 * np.sin(np.pi / 16))
    assert values(data, "T") == pytest.approx(steady(*points(data).T), abs=0.3)
    assert np.array_equal(vtk_to_numpy(data.GetCellData().GetVectors()), cell_values(data, "flux"))
    frame = json.loads(Image.open(site.folder / "frames/step-000019.png").text["Description"])
    assert (frame["variable"], frame["units"], frame["range"]) == ("pipe/T", "K", pytest.approx([300, 400]))

    page.goto(start_view(site, "--job", "page")[1])
    site.start("mpiexec", "-n", 2, pipe, "run.toml", 10**6)
    expect(page.locator("#step")).to_have_text(re.compile(r"^([3-9]\d|\d{3,})$"))
    hover(page.locator("figure canvas").first, 0.85, 0.4)
    expect(page.locator("#probe")).to_contain_text("K at x = ")
    value, *place = map(float, re.findall(r"= (\S+)", page.locator("#probe").inner_text()))
    assert value == pytest.approx(steady(*place), abs=1) and value > 310
