"""The page and the frames have the writer reduce what is too large to fetch."""

import json
import threading
import urllib.request

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import slabwire
from pages import VIEW, put, show, start_view
from sites import eventually


def frames(url, view):
    """Yields each frame that the visualizer makes for a view, with its parts' values."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    known = {}
    for _ in range(200):
        body = json.dumps({"browser": 1, "view": view, **known}).encode()
        reply = opener.open(
            urllib.request.Request(url.replace("/?", "/status?"), body, {"Content-Type": "application/json"})
        ).read()
        end = 4 + int.from_bytes(reply[:4], "little")
        status = json.loads(reply[4:end])
        known["serial"] = status["serial"]
        if status["frame"]:
            known["frame"] = status["id"]
            values = np.frombuffer(reply, float, sum(status["lengths"]), end)
            yield status["frame"], np.split(values, np.cumsum(status["lengths"])[:-1])


def test_the_charts_have_a_peak_that_no_slice_meets_and_stay_when_a_slice_moves(page, watched):
    u = np.zeros((70, 80, 90), np.int16)
    u[3, 5, 7] = -500
    u[-1, -1, :2] = -1
    watched.describe("u", scale_factor=-2.0, add_offset=10.0, _FillValue=-1)
    show(page, watched, u=u)
    for _ in range(2):
        expect(page.locator("#trend")).to_contain_text("min 10")
        expect(page.locator("#trend")).to_contain_text("max 1010")
        expect(page.locator("#histogram")).to_contain_text("of 503,998 cells at step 0; 2 have no value")
        expect(page.locator("#high")).to_have_value("1010")
        page.locator("figure input").first.fill("1")
    expect(page.locator("#sampling")).to_contain_text("means of 70 × 80 × 90")
    page.locator("#blocks").select_option(label="Maxima")
    expect(page.locator("#sampling")).to_contain_text("maxima of 70 × 80 × 90")


@pytest.mark.parametrize(("ranks", "component"), [(1, None), (3, None), (2, 1)])
def test_the_volume_is_of_block_means_or_maxima(site, coupling, ranks, component):
    flow = np.random.default_rng(1).normal(size=(32, 48, 40, 2))
    shown = np.linalg.norm(flow, axis=-1) if component is None else flow[..., component]
    url = start_view(site, ranks=ranks)[1]
    with slabwire.Writer(coupling) as writer:
        writer.describe("flow", components=2)
        put(writer, flow=flow)
        for fold, is_log in ((np.mean, False), (np.max, True)):
            frame, values = next(
                frames(url, {"cells": 8000, "peaks": fold is np.max, "log": is_log, "component": component})
            )
            assert np.allclose(values[3], fold(shown.reshape(16, 2, 24, 2, 20, 2), (1, 3, 5)).ravel())
            assert frame["parts"][3]["positions"][0][:2] == [0.5, 2.5]
            summary = frame["summary"]
            assert np.allclose(summary["statistics"], [shown.min(), shown.mean(), shown.max()])
            edges = (np.geomspace if is_log else np.linspace)(*summary["ends"], 49)
            assert summary["counts"] == np.histogram(shown.clip(edges[0], edges[-1]), edges)[0].tolist()


def test_a_large_field_gets_its_summary_though_the_steps_never_pause(site, coupling):
    u = np.zeros((170, 170, 170), np.int8)
    u[3, 5, 7] = 9
    url = start_view(site)[1]
    is_summed_up = threading.Event()

    def simulate():
        with slabwire.Writer(coupling) as writer:
            while not is_summed_up.wait(0.02):
                put(writer, u=u)

    simulation = threading.Thread(target=simulate)
    simulation.start()
    try:
        summary = next(frame["summary"] for frame, _ in frames(url, {}) if frame["summary"])
    finally:
        is_summed_up.set()
        simulation.join()
    assert summary["statistics"][2] == 9


def test_the_last_picture_of_a_short_run_is_sharp(site, coupling):
    url = start_view(site)[1]
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        put(writer, u=np.ones((170, 170, 170), np.int8))
    frame, values = next(own for own in frames(url, {}) if not own[0]["isRough"])
    assert len(values[0]) == 170 * 170 and frame["summary"]["count"] == 170**3


def test_vectors_whose_components_are_put_apart_still_have_a_volume(site, coupling):
    url = start_view(site)[1]
    with slabwire.Writer(coupling) as writer:
        writer.describe("flow", components=2)
        with writer.step() as step:
            for component in range(2):
                step.put(
                    "flow", np.full((32, 32, 32, 1), 3.0 + component), (32, 32, 32, 2), (0, 0, 0, component)
                )
        frame, values = next(frames(url, {"cells": 5000}))
        assert frame["summary"] is None
        assert values[3].tolist() == [5] * 16**3


def test_a_large_field_comes_rough_and_sharpens_while_it_is_held(site, coupling):
    u = np.random.default_rng(2).random((120, 200, 300), np.float32)
    with slabwire.Writer(coupling) as writer:
        url = start_view(site)[1]
        put(writer, u=u)
        seen = []
        for frame, values in frames(url, {"cells": 1 << 20, "at": [7, None, None]}):
            seen.append((frame["isRough"], len(values[3])))
            _, down, across = frame["parts"][0]["strides"]
            assert np.array_equal(values[0], u[7, ::down, ::across].ravel())
            assert (down > 1) == frame["isRough"]
            if len(values[3]) == u.size // 8:
                break
        assert seen[0][0] and not seen[-1][0]
        assert [cells for _, cells in seen] == sorted(cells for _, cells in seen)
        assert frame["summary"]["statistics"][2] == u.max()


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_isosurface_from_bricks_is_the_picture_that_every_cell_gives(site, coupling, ranks):
    """The ball lies beside a box whose faces pass between bricks, and some cells have no value. A writer that retains
    only what is subscribed is not asked for reductions."""
    at = np.stack(np.meshgrid(*map(np.arange, (70, 75, 90)), indexing="ij"), -1)
    u = np.linalg.norm(at - (30, 45, 55), axis=-1)
    u[8:24, 8:16, 16:32] = 0
    u[60:, :13, 80:] = np.nan
    options = ("--isovalue", 20, "--view", '{"look": {"azimuth": 2}}')
    for retain in ("all", "subscribed"):
        view = site.start("mpiexec", "-n", ranks, VIEW, "run.toml", "--frames", retain, *options)
        with slabwire.Writer(coupling, retain=retain) as writer:
            eventually(
                lambda retain=retain: put(writer, u=u) or list(site.folder.glob(f"{retain}/*.png")),
                "a picture",
            )
        view.finish()
    ours, whole = (
        np.asarray(Image.open(min(site.folder.glob(f"{name}/*.png"))), int)[60:444, 1216:1600]
        for name in ("all", "subscribed")
    )
    assert len(np.unique(whole.reshape(-1, 3), axis=0)) > 50
    assert np.array_equal(ours, whole)
