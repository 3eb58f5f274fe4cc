"""Starting the visualizer's page, and reading what it shows."""

import io
import weakref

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


def choose(page, name):
    page.locator("#variable").click()
    page.locator("#variables").get_by_role("button", name=name, exact=True).click()


def listed(page):
    """Opens the list of variables, and returns its names."""
    page.locator("#variable").click()
    return page.locator("#variables li button")


def enter(box, text):
    box.fill(text)
    box.press("Enter")


def ticks(page, within, side="across"):
    """The labels from left to right, or from the bottom up."""
    return page.locator(f"{within} .ticks.{side} span")


# How many steps `put` has ended, for each writer.
STEPS = weakref.WeakKeyDictionary()


def put(writer, time=None, /, **arrays):
    with writer.step(time=time) as opened:
        for name, array in arrays.items():
            opened.put(name, array)
    STEPS[writer] = STEPS.get(writer, 0) + 1


def show(page, writer, time=None, /, **arrays):
    """Puts a step, and waits until the page shows it."""
    put(writer, time, **arrays)
    expect(page.locator("#step")).to_have_text(str(STEPS[writer] - 1))


# Notes the text that is drawn on canvases: for each canvas, all since it was last cleared.
SPY = """{
  const { fillText, clearRect } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
    const { a, b, e } = this.getTransform();
    const { actualBoundingBoxLeft: left, actualBoundingBoxRight: right } = this.measureText(text);
    const isCut = !b && (e + a * (place[0] - left) < -1 || e + a * (place[0] + right) > this.canvas.width + 1);
    (this.canvas.texts ??= []).push(isCut ? `CUT ${text}` : text);
    fillText.call(this, text, ...place);
  };
  CanvasRenderingContext2D.prototype.clearRect = function (...box) {
    this.canvas.texts = [];
    clearRect.call(this, ...box);
  };
  const { toDataURL } = HTMLCanvasElement.prototype;
  HTMLCanvasElement.prototype.toDataURL = function () {
    window.savedTexts = this.texts;
    return toDataURL.call(this);
  };
}"""


def drawn_texts(canvas):
    return canvas.evaluate("canvas => canvas.texts ?? []")


def save(page):
    """Presses the button, and returns the PNG file's name, its pixels and its words."""
    with page.expect_download() as download:
        page.get_by_role("button", name="Save PNG").click()
    image = np.asarray(Image.open(download.value.path()).convert("RGB"), int)
    return download.value.suggested_filename, image, " ".join(page.evaluate("window.savedTexts"))


def share_of(image, colour):
    """The part of a picture that has this colour, in light or in shade."""
    image = np.asarray(image, float)[..., :3]
    light = image @ colour / np.dot(colour, colour)
    return ((light > 0.5) & (np.abs(image - light[..., None] * colour).max(-1) < 6)).mean()
