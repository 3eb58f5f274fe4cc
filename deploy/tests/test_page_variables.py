"""The page lists all that was put, and draws each kind of variable."""

import numpy as np
from playwright.sync_api import expect

import slabwire
from pages import choose, drag, drawn_texts, hover, listed, put, show, start_view, ticks
from sites import eventually


def test_the_list_has_everything_in_natural_order_and_can_be_searched(page, watched):
    long_name = "tendency_of_" + "atmosphere_mass_content_of_" * 5 + "dust"
    tracers = {f"tracer{number}": np.zeros((2, 2)) for number in (10, 2, 1)}
    atoms = np.zeros(4, [("id", "i4"), ("mass", "f8")])
    show(page, watched, **tracers, **{long_name: np.zeros(3)}, energy=1.0, atoms=atoms, wide=np.zeros((9, 9)))
    expect(page.locator("#variable")).to_have_text("wide")
    names = listed(page)
    expect(names).to_have_text(["atoms", "energy", long_name, "tracer1", "tracer2", "tracer10", "wide"])
    expect(names.first).to_be_disabled()
    expect(page.locator("#variables li").first).to_contain_text(
        "cannot be drawn, because its elements are records"
    )
    assert names.nth(2).evaluate("name => name.scrollWidth <= name.clientWidth")
    page.keyboard.type("CER1")
    expect(names).to_have_text(["tracer1", "tracer10"])
    page.keyboard.press("Enter")
    expect(page.get_by_label("tracer1, 2 × 2")).to_be_visible()


def test_scalars_are_charted_over_time_several_at_once(page, watched):
    watched.describe("energy", units="J")
    watched.describe("drag", components=["x", "y"])
    for index in range(4):
        scalars = {"cfl": 0.5, "drag": [1.0, -index], "energy": 100.0 + index, "residual": 10.0**-index}
        show(page, watched, 0.25 * index, u=np.zeros((2, 2)), **scalars)
    charts = page.locator("#scalars .chart")
    expect(charts.locator("b")).to_have_text(["cfl", "drag", "energy"])
    expect(charts.locator(".legend span")).to_have_text(["0.5", "x 1", "y -3", "103 J"])
    listed(page)
    page.get_by_label("Chart cfl").uncheck()
    page.get_by_label("Chart residual").check()
    page.keyboard.press("Escape")
    expect(charts.locator("b")).to_have_text(["drag", "energy", "residual"])
    expect(charts.last).to_have_attribute("aria-label", "residual, 4 samples")
    page.get_by_label("History").fill("1")
    expect(charts.locator(".legend span")).to_have_text(["x 1", "y -1", "101 J", "0.1"])

    choose(page, "residual")
    expect(page.locator("#panels .chart:visible")).to_have_count(3)
    page.get_by_label("Log").check()
    eventually(
        lambda: {"time", "0.001", "0.01", "0.1"} <= set(drawn_texts(charts.last.locator("canvas"))), "ticks"
    )


def test_a_run_with_only_scalars_is_charted(page, watched):
    for index in range(3):
        show(page, watched, energy=float(index))
    expect(page.locator("#panels .chart:visible")).to_have_attribute("aria-label", "energy, 3 samples")


def test_a_variable_with_one_axis_is_a_line_that_is_read_and_zoomed(page, watched):
    watched.put_static("k", 0.5 * np.arange(10_000))
    watched.describe("k", units="1/m")
    watched.describe("spectrum", dims=["k"], units="J")
    show(page, watched, spectrum=3.0 * np.arange(10_000))
    line = page.locator("#line")
    expect(line.locator(".caption")).to_contain_text("spectrum (J)one in 3 of the 10000 values")
    eventually(lambda: {"k (1/m)", "4000", "20000"} <= set(drawn_texts(line.locator("canvas"))), "ticks")
    drag(page, line.locator(".u-over"), (0.5, 0.5), (0.6, 0.5))
    expect(line.locator(".caption")).not_to_contain_text("one in")
    hover(line.locator(".u-over"), 0.5, 0.5)
    reading = page.locator("#probe")
    expect(reading).to_contain_text("spectrum[5")
    index = int(reading.inner_text().split("[")[1].split("]")[0])
    assert 5450 < index < 5550
    expect(reading).to_have_text(f"spectrum[{index}] = {3 * index} J at k = {index / 2:g} 1/m")
    expect(page.locator("#trace")).to_be_hidden()
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#trace .legend")).to_have_text(f"{3 * index} J")


def test_each_axis_beyond_the_third_has_a_slider(page, watched):
    watched.put_static("band", [440.0, 550, 670])
    watched.describe("band", units="nm")
    watched.describe("f", dims=["member", "band", "z", "y", "x"])
    values = np.arange(2 * 3 * 4 * 5 * 6.0).reshape(2, 3, 4, 5, 6)
    show(page, watched, f=values)
    page.get_by_label("Slice on member").fill("1")
    page.get_by_label("Slice on band").fill("2")
    expect(page.locator("#outer b")).to_have_text(["member = 1", "band = 670 nm (index 2)"])
    hover(page.locator("figure canvas").first, 0.99, 0.01)
    expect(page.locator("#probe")).to_have_text(f"f[1, 2, 2, 4, 5] = {values[1, 2, 2, 4, 5]:g}")


def test_cell_edges_fit_and_what_does_not_fit_is_reported(page, watched):
    watched.put_static("edges", [0.0, 1, 2, 10])
    watched.put_static("short", [0.0, 1])
    watched.describe("u", coordinates=["short", "edges"])
    watched.describe("wind", components=["east", "north"])
    show(page, watched, u=np.arange(15.0).reshape(5, 3), wind=np.ones((2, 2, 3)))
    expect(page.locator("#notes")).to_have_text(
        'The coordinate "short" has the shape [2], and not 5 positions or 6 cell edges, so axis 0 is evenly spaced.'
    )
    expect(ticks(page, "figure").last).to_have_text("10")
    hover(page.locator("figure canvas"), 0.25, 0.99)
    expect(page.locator("#probe")).to_have_text("u[0, 2] = 2 at edges = 6")
    choose(page, "wind")
    expect(page.locator("#notes")).to_have_text("`components` gives 2 components, but the last axis has 3.")


def test_log_says_only_what_holds_for_a_scalar_and_for_a_line(page, watched):
    show(page, watched, energy=5.0, line=np.arange(-2.0, 5))
    page.get_by_label("Log").check()
    expect(page.locator("#notes")).to_contain_text("Values at or below zero are left out.")
    choose(page, "energy")
    expect(page.locator("main")).to_have_class("scalar")
    expect(page.locator("#notes")).to_have_text("")


def test_the_label_of_a_further_axis_tells_its_cells_apart(page, watched):
    watched.put_static("day", [2451545.25, 2451545.5])
    watched.describe("u", dims=["day", "z", "y", "x"])
    show(page, watched, u=np.ones((2, 2, 2, 2)))
    expect(page.locator("#outer b")).to_have_text("day = 2451545.25 (index 0)")


def test_after_the_end_another_variable_is_not_shown_with_the_limits_of_the_one_asked_for(
    site, page, coupling
):
    url = start_view(site, ranks=1)[1]
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        put(writer, u=np.eye(3))
    site.programs[-1].line_with("has ended")
    page.goto(url + '#view={"view": {"variable": "v"}, "look": {"range": [100, 101]}}')
    expect(page.locator("#notes")).to_contain_text('no frame of "v"')
    expect(page.locator("#high")).to_have_value("1")
