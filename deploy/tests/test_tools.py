"""With ParaView, PyTorch and Jupyter themselves, and from the portable wheel."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import slabwire
from conftest import TOOLS, need
from pages import put
from sites import BIN, ROOT
from test_manual import free_port
from test_meshes import put_cube

pytestmark = pytest.mark.tools


@pytest.fixture
def package(site):
    """A folder with only the package, for a Python that has its own NumPy."""
    shutil.copytree(Path(slabwire.__file__).parent, site.folder / "package/slabwire")
    return site.folder / "package"


IN_PARAVIEW = """
import sys, slabwire.paraview
slabwire.paraview.load()
from paraview.simple import *
source = Slabwire(CouplingFile="run.toml")
source.UpdatePipelineInformation()
print("offered", sorted(source.Arrays.Available), file=sys.__stdout__, flush=True)
source.Arrays = ["u", "cube/T"]
source.Region = "10:, :, :"
source.Stride = 2
shown = Show(source)
ColorBy(shown, ("POINTS", "u"))
GetActiveView().GetActiveCamera().Azimuth(30)
ResetCamera()
Render()

def report(*_):
    data = source.GetClientSideObject().GetOutputDataObject(0)
    grid, mesh = data.GetBlock(0), data.GetBlock(1)
    step = int(data.GetFieldData().GetArray("step").GetValue(0))
    ends = grid.GetPointData().GetArray("u").GetRange()
    print("step", step, grid.GetBounds(), ends, mesh.GetNumberOfCells(), file=sys.__stdout__, flush=True)

SaveScreenshot("paraview.png")
report()
source.GetClientSideObject().AddObserver("EndEvent", report)
"""


def test_paraview_follows_a_run_by_itself_and_fetches_only_what_is_chosen(site, coupling, package):
    need(shutil.which("paraview") and shutil.which("xvfb-run"), "ParaView and Xvfb")
    (site.folder / "script.py").write_text(IN_PARAVIEW)
    planes = np.broadcast_to(np.arange(40.0)[:, None, None], (40, 41, 41))
    with slabwire.Writer(coupling, linger="0s") as writer:
        put_cube([writer], 2)

        def advance():
            with writer.step() as step:
                step.put("u", planes)
                step.put("unwanted", planes)
                step.put_field("cube", "T", np.zeros(27))
                return step.wants("unwanted")

        advance()
        command = ("xvfb-run", "-a", "paraview", "--dr", "--script=script.py")
        paraview = site.start(*command, HOME=str(site.folder), PATH="/usr/bin:/bin", PYTHONPATH=str(package))
        assert "['cube', 'cube/T', 'u', 'unwanted']" in paraview.line_with("offered")
        assert paraview.line_with("step 1").endswith("(0.0, 40.0, 0.0, 40.0, 10.0, 38.0) (10.0, 38.0) 48")
        for index in (2, 3):
            planes = planes + 100
            advance()
            assert f"({index - 1}10.0, {index - 1}38.0)" in paraview.line_with(f"step {index}")
        assert not advance()
    assert len(Image.open(site.folder / "paraview.png").getcolors(1 << 20)) > 100


def test_the_example_learns_the_stencil_from_twelve_runs_with_two_workers(site, package):
    need((TOOLS / "torch/bin/python").exists(), "PyTorch, from `deploy/test tools`")
    example = ROOT / "bridge/python/examples/stencil.py"
    training = site.start(TOOLS / "torch/bin/python", example, "train", PYTHONPATH=str(package))
    for wave in (range(5), range(5, 12)):
        for run in [
            site.start(sys.executable, example, "simulate", number, SLABWIRE_KEEP_FOR="train")
            for number in wave
        ]:
            run.finish()
    count, *weights = map(float, re.findall(r"-?\d+\.?\d*", training.finish()))
    assert count == 12 * 50
    assert weights == [0, 0.2, 0, 0.2, 0.2, 0.2, 0, 0.2, 0]


def test_a_notebook_shows_the_page(site, coupling, page):
    jupyter = Path(sys.executable).with_name("jupyter-lab")
    need(jupyter.exists(), "JupyterLab, from `deploy/test tools`")
    cell = {
        "cell_type": "code",
        "id": "a",
        "metadata": {},
        "execution_count": None,
        "outputs": [],
        "source": "import slabwire\nslabwire.Page('run.toml')",
    }
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    (site.folder / "run.ipynb").write_text(
        json.dumps({"cells": [cell], "metadata": kernel, "nbformat": 4, "nbformat_minor": 5})
    )
    port = free_port()
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--IdentityProvider.token=secret",
    ]
    offline = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    path = f"{BIN}:{jupyter.parent}:/usr/bin:/bin"
    site.start(jupyter, *options, *offline, HOME=str(site.folder), PATH=path).line_with("is running at")
    with slabwire.Writer(coupling, linger="0s") as writer:
        put(writer, u=np.eye(20))
        page.goto(f"http://127.0.0.1:{port}/lab/tree/run.ipynb?token=secret")
        expect(page.get_by_text("| Idle")).to_be_visible()
        page.locator(".jp-Cell .cm-content").click()
        page.keyboard.press("Control+Enter")
        shown = page.frame_locator("iframe[title=Slabwire]")
        expect(shown.locator("#step")).to_have_text("0")
        put(writer, u=np.eye(20))
        expect(shown.locator("#step")).to_have_text("1")
        page.screenshot(path=site.folder / "notebook.png")
        page.goto("about:blank")


def test_the_portable_wheel_is_all_that_a_laptop_needs(site):
    site.start(ROOT / "deploy/wheel", "wheels").finish(patience=1800)
    (wheel,) = site.folder.glob("wheels/*.whl")
    audit = " ".join(site.run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert 'consistent with the following platform tag: "manylinux_2_17' in audit
    site.run(sys.executable, "-m", "venv", "laptop")
    site.run("laptop/bin/pip", "install", wheel)
    script = """import slabwire
with slabwire.Writer("laptop.toml") as writer, writer.step() as step:
    step.put("u", [[1, 2], [3, 4]])
"""
    site.run("laptop/bin/slabwire", "init", "laptop.toml", "--keep-for", "view")
    view = site.start("laptop/bin/slabwire-view", "laptop.toml", "--policy", "all", "--frames", "frames")
    site.run("laptop/bin/python", "-c", script)
    view.finish()
    assert (site.folder / "frames/step-000000.png").exists()
