"""The page's numbers, ticks and axes."""

import numpy as np
import pytest
from playwright.sync_api import expect

from pages import choose, drawn_texts, enter, hover, pixels, show, ticks
from sites import eventually

RAMP = np.linspace(0, 1, 12).reshape(3, 4)

# Returns the labels that leave their card or the window, or that overlap a neighbour.
MISPLACED = """() => [...document.querySelectorAll(".ticks span, .title, .caption b, .legend span, .number, dd")]
  .filter((label) => label.checkVisibility())
  .filter((label) => {
    const own = label.getBoundingClientRect();
    const room = (label.closest(".card") ?? document.body).getBoundingClientRect();
    const next = label.matches(".ticks span") && label.nextElementSibling?.nextElementSibling?.getBoundingClientRect();
    const overlaps = next && own.right > next.left && own.top < next.bottom - 2;
    const isOutside = own.left < room.left || own.right > room.right || own.top < room.top || own.bottom > room.bottom;
    return overlaps || isOutside || (label.matches("input") && label.scrollWidth > label.clientWidth);
  })
  .map((label) => label.textContent || label.value)"""


def assert_no_label_is_cut(page):
    assert page.evaluate(MISPLACED) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for chart in page.locator(".chart:visible canvas").all():
        assert not [text for text in drawn_texts(chart) if text.startswith("CUT")]


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("101325", "101328"),
        ("1", "1.0000003"),
        ("-2.5e-12", "7.5e-12"),
        ("123456789", "987654321"),
        ("-1e+308", "1e+308"),
    ],
)
def test_digits_follow_the_span_and_no_label_is_cut(page, watched, low, high):
    values = float(low) * (1 - RAMP) + float(high) * RAMP
    watched.describe("p", origin=(4_500_000.25, -1e-9), spacing=(0.01, 1e-12))
    for time in (1e9, 1e9 + 0.5):
        show(page, watched, time, p=values)
    expect(page.locator("#low")).to_have_value(low)
    expect(page.locator("#high")).to_have_value(high)
    expect(page.locator("#time")).to_have_text("1000000000.5")
    labels = [float(text) for text in ticks(page, ".range").all_inner_texts()]
    assert len(set(labels)) >= 3 and float(low) <= labels[0] < labels[-1] <= float(high)
    assert "4500000.26" in ticks(page, "figure", "upright").all_inner_texts()
    hover(page.locator("figure canvas"), 0.99, 0.01)
    expect(page.locator("#probe")).to_contain_text(f"p[2, 3] = {high} at axis 0 = 4500000.27")
    trend = page.locator("#trend canvas")
    eventually(
        lambda: "1000000000.2" in drawn_texts(trend) or "1000000000.5" in drawn_texts(trend), "the times"
    )
    assert_no_label_is_cut(page)


def test_log_keeps_what_was_typed_and_says_what_it_did(page, watched):
    show(page, watched, u=4 * RAMP - 1)
    enter(page.locator("#low"), "0")
    enter(page.locator("#high"), "10")
    page.get_by_label("Log").check()
    expect(page.locator("#notes")).to_have_text(
        "Log cannot reach zero, so it starts at 1e-5. Values at or below zero have the lowest colour."
    )
    expect(page.locator("#low")).to_have_value("0")
    expect(ticks(page, ".range")).to_have_text(["1e-5", "0.0001", "0.001", "0.01", "0.1", "1", "10"])
    expect(page.locator("#trend")).to_contain_text("log, without values at or below zero")
    page.get_by_label("Lock range").uncheck()
    show(page, watched, u=-1 - RAMP)
    expect(page.locator("#notes")).to_have_text("Log is off, since the range has nothing above zero.")


@pytest.mark.parametrize("order", [1, -1])
def test_north_is_up_and_depth_is_down_in_whichever_order_they_are_stored(page, watched, order):
    lat = np.linspace(15, 60, 10)[::order].copy()
    lon = np.linspace(225, 315, 19)[::order].copy()
    for name, positions in {"lat": lat, "lon": lon, "depth": lat}.items():
        watched.put_static(name, positions)
    watched.describe("lat", units="degrees_north")
    watched.describe("lon", units="degrees_east")
    watched.describe("depth", units="m", positive="down")
    watched.describe("T", dims=["lat", "lon"])
    watched.describe("salt", dims=["depth", "lon"])
    field = lat[:, None] + 0 * lon
    show(page, watched, T=field, salt=field)
    canvas = page.locator("figure canvas")
    expect(page.locator(".title")).to_have_text(["lat (degrees_north)", "lon (degrees_east)"])
    expect(ticks(page, "figure", "upright").last).to_have_text("60")
    hover(canvas, 0.01, 0.01)
    expect(page.locator("#probe")).to_contain_text("= 60 at lat = 60 degrees_north, lon = 225 degrees_east")
    image = pixels(canvas)
    assert image[3, 20, 0] > 240 > 80 > image[-3, 20, 0], "the highest value is yellow"
    assert image.shape[1] / image.shape[0] == pytest.approx(19 / 10, rel=0.02)

    choose(page, "salt")
    expect(page.locator(".title.upright")).to_have_text("depth (m)")
    expect(ticks(page, "figure", "upright").first).to_have_text("60")
    hover(canvas, 0.5, 0.01)
    expect(page.locator("#probe")).to_contain_text("= 15 at depth = 15 m")


def test_a_flat_domain_is_stretched_and_any_panel_fills_the_window(page, watched):
    show(page, watched, u=np.random.default_rng(1).random((3, 60, 60)))
    figure = page.locator("figure").nth(1)
    canvas = figure.locator("canvas")
    eventually(lambda: canvas.bounding_box()["height"] < 15, "a flat slice")
    page.get_by_label("Stretch").check()
    eventually(lambda: canvas.bounding_box()["height"] > 100, "a stretched slice")
    for card in (figure, page.locator("#histogram"), page.locator("#trend"), page.locator("#space")):
        card.get_by_label("Fill the window").click()
        drawing = card.locator("canvas").first
        eventually(
            lambda drawing=drawing: drawing.bounding_box()["width"] > 1100, "the card to fill the window"
        )
        assert drawing.bounding_box()["height"] > 350
        expect(page.locator(".card:visible")).to_have_count(1)
        page.keyboard.press("Escape")
        expect(page.locator(".card:visible")).to_have_count(6)


@pytest.mark.parametrize("width", [360, 700, 960])
def test_a_narrow_window_has_room_for_everything(page, watched, width):
    page.set_viewport_size({"width": width, "height": 700})
    name = "mole_fraction_of_carbon_dioxide_in_air_at_the_surface"
    watched.declare("relaxation_time_of_the_sponge_layer", 1e-7, 0, 1)
    watched.describe(name, dims=["z", "y", "x"], units="mol/mol", spacing=1500.5, axis_units="m")
    show(page, watched, **{name: 101325 + np.random.default_rng(1).random((9, 9, 9))}, energy=1.0)
    for canvas in page.locator("figure canvas").all():
        eventually(lambda canvas=canvas: canvas.bounding_box()["width"] > 60, "a slice of some size")
    expect(page.locator("#variable")).to_have_text(name)
    assert_no_label_is_cut(page)


@pytest.mark.parametrize("key", ["fill_value", "_FillValue", "missing_value"])
def test_fill_values_are_missing_data(page, watched, key):
    watched.describe("sst", **{key: 1e20})
    show(page, watched, sst=np.array([[280, 290], [1e20, 285]], "f4"))
    expect(page.locator("#high")).to_have_value("290")
    expect(page.locator("#histogram")).to_contain_text("of 3 cells at step 0; 1 have no value")
    expect(page.locator("#trend .legend span")).to_have_text(["min 280", "mean 285", "max 290"])
    hover(page.locator("figure canvas"), 0.1, 0.1)
    expect(page.locator("#probe")).to_have_text("sst[1, 0] = no value")
