"""The simulation and the visualizer, under real MPI launchers."""

import json
import re
import shutil
import signal

import numpy as np
import psutil
import pytest
from PIL import Image

from gray_scott import assert_frames_are_exact
from sites import BIN, ROOT, eventually

SIM = BIN / "slabwire-sim"
VIEW = BIN / "slabwire-view"
SLABWIRE = BIN / "slabwire"
FRAMES = ("run.toml", "--policy", "all", "--frames", "frames")


def test_open_mpi_feeds_mpich_across_the_wan_through_a_hub(wan, mpich_view):
    wan.sim.run(SLABWIRE, "init", "run.toml", "--hub", f"{wan.vis.address}:7100", "--keep-for", "view")
    shutil.copy(wan.sim.folder / "run.toml", wan.vis.folder)
    assert "libmpich" in wan.vis.run("ldd", mpich_view) and "libopen-pal" in wan.sim.run("ldd", SIM)
    wan.vis.start(SLABWIRE, "hub", "run.toml")
    sim = wan.sim.start(
        "mpiexec.openmpi", "-n", 3, SIM, "run.toml", "--size", 50, "--steps", 20, "--every", 5
    )
    wan.vis.run("mpiexec.mpich", "-n", 2, mpich_view, *FRAMES)
    assert re.search(r"20 steps in .* s; [\d.]+% of it in Slabwire", sim.finish())
    assert_frames_are_exact(wan.vis.folder / "frames", size=50, every=5, steps=20)
    assert not list(wan.sim.folder.parent.rglob(".slabwire")), "they met at the hub, not in a folder"


@pytest.mark.parametrize(("size", "ranks", "view_ranks"), [(21, 1, 1), (21, 4, 3), (21, 8, 1), (3, 5, 4)])
def test_the_result_is_the_same_on_any_number_of_ranks(site, size, ranks, view_ranks):
    view = site.start("mpiexec", "-n", view_ranks, VIEW, *FRAMES, "--variable", "v")
    arguments = ("--size", size, "--steps", 3, "--every", 7)
    site.run("mpiexec", "-n", ranks, SIM, "run.toml", *arguments, SLABWIRE_KEEP_FOR="view")
    view.finish()
    assert_frames_are_exact(site.folder / "frames", size, every=7, steps=3)


def test_a_simulation_with_no_reader_ends_well_and_prints_nothing_on_standard_output(site):
    assert site.run("sh", "-c", '"$@" 2>errors', "-", "mpiexec", "-n", 2, SIM, "run.toml", "--steps", 5) == ""
    assert "5 steps in" in (site.folder / "errors").read_text()


def test_status_shows_variables_steps_lag_rates_and_routes(site):
    assert "No job" in site.run(SLABWIRE, "status", "run.toml")
    site.start("mpiexec", "-n", 2, SIM, "run.toml", "--size", 24, "--steps", 10**9)
    site.start(VIEW, "run.toml", "--http", "127.0.0.1:0")

    def flowing():
        jobs = json.loads(site.run(SLABWIRE, "status", "run.toml", "--json"))["jobs"]
        return len(jobs) == 2 and jobs[1]["bytes_per_second"] > 0 and jobs

    sim, view = eventually(flowing, "steps to flow")
    assert (sim["job"], sim["ranks"], sim["readers"][0]["policy"]) == ("sim", 2, "latest")
    assert sim["variables"][0] == {"name": "u", "dtype": "float64", "shape": [24, 24, 24], "static": False}
    assert (view["source"], view["route"]["address"].split(":")[0]) == ("sim", "127.0.0.1")
    assert re.search(r"reader +view \(latest\), \d+ steps behind", site.run(SLABWIRE, "status", "run.toml"))


def test_an_unknown_variable_is_refused_with_the_choices(site):
    site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9)
    output = site.run(
        "mpiexec", "-n", 2, VIEW, "run.toml", "--frames", "f", "--variable", "w", succeeds=False
    )
    assert 'variable "w"; choose one of ["u", "v"]' in output


def test_the_demo_writes_frames_and_ends(site):
    # It may have to build, and it renders 60 volumes.
    site.start(ROOT / "deploy" / "demo", "--frames", "my frames").finish(patience=900)
    first, *_, last = files = sorted((site.folder / "my frames").iterdir())
    assert len(files) == 60
    assert (np.asarray(Image.open(first)) != np.asarray(Image.open(last))).mean() > 0.1


def test_ctrl_c_leaves_no_process_of_the_demo(site):
    demo = site.start(ROOT / "deploy" / "demo")
    demo.line_with("Open http://127.0.0.1:")
    demo.line_with("a second")
    processes = psutil.Process(demo.process.pid).children(recursive=True)
    ranks = [process for process in processes if process.name().startswith("slabwire-")]
    assert len(ranks) == 4
    assert {socket.laddr.ip for rank in ranks for socket in rank.net_connections()} == {"127.0.0.1"}
    demo.send(signal.SIGINT)
    demo.finish(succeeds=False)
    assert not [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_a_viewer_that_is_stopped_takes_its_leave(site):
    sim = site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9, SLABWIRE_LOG="info")
    view = site.start(VIEW, "run.toml", "--http", "127.0.0.1:0")
    sim.line_with("has attached")
    view.send(signal.SIGTERM)
    view.finish()
    assert "view" not in site.run(SLABWIRE, "status", "run.toml")
