"""Starting the visualizer's page, and reading what it shows."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from sites import BIN

SIM = BIN / "slabwire-sim"
VIEW = BIN / "slabwire-view"
expect.set_options(timeout=60_000)


def start_view(site, *options, ranks=2, address="127.0.0.1:0"):
    launcher = ("mpiexec", "-n", ranks) if ranks > 1 else ()
    view = site.start(*launcher, VIEW, "run.toml", "--http", address, *options)
    return view, view.line_with("Open http").split()[-1]


def picture(page, panel=0):
    return page.locator("figure canvas").nth(panel).evaluate("canvas => canvas.toDataURL()")


def pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB"), float)


def drag(page, locator, start, end):
    """Each is how far across and down the element it is, from 0 to 1."""
    box = locator.bounding_box()
    start, end = ((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end))
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def hover(locator, across, down):
    box = locator.bounding_box()
    locator.hover(position={"x": across * box["width"], "y": down * box["height"]})


def step(page):
    return int(page.locator("#step").inner_text())
