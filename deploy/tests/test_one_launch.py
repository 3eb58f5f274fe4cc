"""Several programs on one mpiexec line."""

import re
import shutil
import sys

import psutil
from playwright.sync_api import expect

from compilers import PROGRAMS
from conftest import need
from gray_scott import assert_frames_are_exact
from pages import SIM, VIEW
from sites import ROOT, eventually

SIMULATE = (SIM, "run.toml", "--size", 12, "--steps", 3, "--every", 7)
DRAW = ("run.toml", "--policy", "all", "--no-volume", "--frames", "frames")

#: It takes its rank and size from the launcher, and never starts MPI.
WRITER = """
import os, numpy, slabwire
with slabwire.Writer("run.toml", keep_for=["view"]) as writer, writer.step() as step:
    step.append("ranks", numpy.full((1, 2), float(os.environ["OMPI_COMM_WORLD_RANK"])))
"""
READER = """
import slabwire
with slabwire.Reader("run.toml", job="view", source="sim", policy="all") as reader:
    reader.subscribe("ranks")
    print([step["ranks"][:, 0].tolist() for step in reader])
"""


def line(*applications):
    """Each application is a number of ranks, and a command."""
    return [word for ranks, *command in applications for word in (":", "-n", ranks, *command)][1:]


def places(output):
    return sorted(re.findall(r"\w+ \d+ of \d+", output))


def test_the_simulation_and_the_visualizer_share_a_line(site):
    site.run("mpiexec", *line((2, VIEW, *DRAW), (3, *SIMULATE)), SLABWIRE_KEEP_FOR="view")
    assert_frames_are_exact(site.folder / "frames", size=12, every=7, steps=3)


def test_one_job_may_be_spread_over_several_parts_of_the_line(site):
    parts = line((1, *SIMULATE), (1, VIEW, *DRAW), (2, *SIMULATE), (1, VIEW, *DRAW))
    assert site.run("mpiexec", *parts, SLABWIRE_KEEP_FOR="view").count("3 steps in") == 1
    assert_frames_are_exact(site.folder / "frames", size=12, every=7, steps=3)


def test_each_language_gets_its_own_application_beside_the_simulation(site, compilers):
    sizes = {"c": 2, "fortran": 1, "python": 2, "rust": 1}
    parts = [(size, *compilers.command("application", name), name) for name, size in sizes.items()]
    output = site.run("mpiexec", *line(*parts, (1, *SIMULATE)))
    assert places(output) == [
        f"{name} {rank} of {size}" for name, size in sizes.items() for rank in range(size)
    ]
    assert places(site.run(*compilers.command("application", "c"), "alone")) == ["alone 0 of 1"]


def test_mpich_splits_its_world_too(site, mpich_view):
    include = f"-I{ROOT / 'bridge/c/include'}"
    site.run("mpicc.mpich", include, PROGRAMS / "application.c", "-o", "application")
    site.start(*SIMULATE, SLABWIRE_KEEP_FOR="view")
    parts = line((2, "./application", "a"), (2, mpich_view, *DRAW), (1, "./application", "b"))
    assert places(site.run("mpiexec.mpich", *parts)) == ["a 0 of 2", "a 1 of 2", "b 0 of 1"]
    assert_frames_are_exact(site.folder / "frames", size=12, every=7, steps=3)


def test_the_simulation_exits_while_the_page_stays_up(site, page):
    parts = line((2, *SIMULATE), (2, VIEW, "run.toml", "--http", "127.0.0.1:0"))
    launch = site.start("mpiexec", *parts, SLABWIRE_KEEP_FOR="view")
    address = launch.line_with("Open http").split()[-1]
    launcher = psutil.Process(launch.process.pid)

    def only_the_page_is_left():
        try:
            return [child.name() for child in launcher.children()] == ["slabwire-view"]
        except psutil.NoSuchProcess:
            return False

    launch.line_with("3 steps in")
    eventually(only_the_page_is_left, "the simulation's ranks to exit")
    page.goto(address)
    expect(page.locator("#phase")).to_have_text("Ended")
    expect(page.locator("#step")).to_have_text("2")
    site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9)
    expect(page.locator("#phase")).to_have_text("Live")


def test_a_visualizer_that_cannot_write_lets_the_simulation_run_to_its_end(site):
    (site.folder / "frames" / "step-000001.part").mkdir(parents=True)
    # The simulation ends only after a second visualizer has taken the steps that the first has left.
    launch = site.start("mpiexec", *line((1, *SIMULATE), (2, VIEW, *DRAW)), SLABWIRE_KEEP_FOR="view")
    launch.line_with("the pictures stop before step 1")
    (site.folder / "frames" / "step-000001.part").rmdir()
    site.run(VIEW, *DRAW)
    assert launch.finish(succeeds=False).count("the pictures stop") == 1
    assert_frames_are_exact(site.folder / "frames", size=12, every=7, steps=3)


def test_the_visualizer_says_when_it_waits_for_a_program_that_does_not_split(site):
    stubborn = "from mpi4py import MPI; import signal; signal.pause()"
    launch = site.start("mpiexec", *line((1, sys.executable, "-c", stubborn), (1, VIEW, *DRAW)))
    launch.line_with("slabwire_application_comm")


def test_programs_without_mpi_are_one_job_unless_each_application_is_asked_to_be_one(site):
    need(shutil.which("mpiexec.openmpi"), "Open MPI")
    writer = (sys.executable, "-c", WRITER)
    reader = (sys.executable, "-c", READER)
    site.start("mpiexec.openmpi", *line((1, *writer), (2, *writer)))
    assert "[[0.0, 1.0, 2.0]]" in site.run(*reader)
    apart = {"SLABWIRE_JOB_SPANS": "application"}
    assert "[[1.0, 2.0]]" in site.run("mpiexec.openmpi", *line((1, *reader), (2, *writer)), **apart)
    site.run("mpiexec.openmpi", *line((2, *writer), (1, VIEW, *DRAW, "--no-mpi")), **apart)
    assert (site.folder / "frames" / "step-000000.png").exists()
