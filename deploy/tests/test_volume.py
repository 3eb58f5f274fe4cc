"""The 3-D view in Chromium, and the volume that the visualizer's ranks render."""

import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import slabwire
from pages import VIEW, drag, pixels, start_view
from sites import eventually


def put_blobs(coupling, **settings):
    """Two unlike balls, on a grid that is stretched along axis 0, with a corner that has no value."""
    z = np.linspace(0, 1, 31) ** 1.5 * 30
    at = np.stack(np.meshgrid(z, np.arange(26), np.arange(37), indexing="ij"), -1)
    u = np.exp(-((at - (8, 8, 9)) ** 2).sum(-1) / 40) + 0.8 * np.exp(-((at - (21, 15, 26)) ** 2).sum(-1) / 70)
    u[-5:, :6, :6] = np.nan
    writer = slabwire.Writer(coupling, **settings)
    writer.put_static("z", z)
    writer.describe("u", coordinates=["z", "", ""])
    with writer.step() as step:
        step.put("u", u)
    return writer


@pytest.mark.parametrize("look", [{}, {"elevation": -0.7, "azimuth": 4}, {"surface": 0.4, "elevation": 0}])
def test_the_composited_picture_is_the_same_from_any_number_of_ranks(site, coupling, look):
    counts = [1, 2, 3]
    options = ("run.toml", "--policy", "all", "--view", json.dumps({"look": look}))
    views = [site.start("mpiexec", "-n", n, VIEW, *options, "--job", f"v{n}", "--frames", n) for n in counts]
    put_blobs(coupling, keep_for=[f"v{n}" for n in counts]).close()
    for view in views:
        view.finish()
    one, *others = (np.asarray(Image.open(site.folder / str(n) / "step-000000.png"), int) for n in counts)
    volume = one[60:444, 1216:1600]
    assert len(np.unique(volume.reshape(-1, 3), axis=0)) > 100
    assert all(np.abs(other - one).max() <= 1 for other in others)


def test_the_volume_is_orbited_zoomed_and_recoloured_and_full_quality_shows_the_same(site, page, coupling):
    page.goto(start_view(site)[1] + '#view={"look": {"zoom": 1.1}}')
    writer = put_blobs(coupling)
    stage = page.locator("#space .stage")
    expect(page.locator("#sampling")).to_have_text("every cell at step 0")

    def changes(action):
        before = pixels(stage)
        action()
        eventually(
            lambda: (np.abs(pixels(stage) - before).max(-1) > 20).mean() > 0.01, "the volume to change"
        )

    eventually(lambda: (pixels(stage)[..., 1] > 110).mean() > 0.01, "the volume")
    changes(lambda: drag(page, stage, (0.3, 0.5), (0.6, 0.4)))
    changes(lambda: page.mouse.wheel(0, -100))
    changes(lambda: drag(page, page.locator("#transfer"), (0.15, 0.5), (0.15, 0.4)))
    for mode in ("Isosurface", "Volume"):
        changes(lambda mode=mode: page.get_by_label("How the volume is drawn").select_option(label=mode))
        live = pixels(stage)
        page.get_by_role("button", name="Full quality").click()
        expect(page.locator("#rendered")).to_be_visible()
        assert np.corrcoef(live.ravel(), pixels(stage).ravel())[0, 1] > 0.85
        page.get_by_role("button", name="Back to live").click()

    with page.expect_download() as download:
        page.get_by_role("button", name="Save PNG").click()
    assert download.value.suggested_filename == "u-step-0.png"
    assert len(Image.open(download.value.path()).getcolors(1 << 20)) > 500
    writer.close()


def test_particles_are_points_on_the_page_and_in_frames(site, page, coupling):
    page.goto(start_view(site, "--policy", "all", "--frames", "frames")[1])
    expect(page.locator("#phase")).to_have_text("Waiting")
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for count in (0, 700):
            with writer.step() as step:
                turn = np.linspace(0, 20, count)
                step.append("position", np.stack([np.cos(turn), np.sin(turn), turn / 10], 1))
        expect(page.locator("#sampling")).to_have_text("700 of 700 points at step 1")
        eventually(
            lambda: (np.ptp(pixels(page.locator("#space .stage")), axis=-1) > 100).mean() > 0.003, "points"
        )
    none, some = (
        np.asarray(Image.open(site.folder / f"frames/step-00000{n}.png"))[80:444, 300:684] for n in (0, 1)
    )
    assert (none != some).any(-1).mean() > 0.02
