"""Meshes, particles, and curved and adaptive grids on the page and in frames."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import slabwire
from cube import tetrahedra
from pages import VIEW, choose, hover, listed, pixels, share_of, start_view, ticks
from sites import eventually

LOWEST = (68, 1, 84)
HIGHEST = (253, 231, 37)


def put_cube(writer):
    """A corner of the cube is cut away, where x and y are both above 0.5."""
    points, cells, _ = tetrahedra(4)
    cells = cells[(points[cells].mean(1)[:, :2] < 0.5).any(1)]
    writer.put_static_mesh("cube", points, {"tetra": cells})
    writer.describe("cube/points", units="m")
    with writer.step() as step:
        step.put_field("cube", "T", points @ [1, 10, 100])
        step.put_field("cube", "wind", np.tile([3.0, 4, 0], (len(points), 1)))
        step.put_field("cube", "zone", (points[cells].mean(1)[:, 0] > 0.5) + 1, on="cells")


def reading(page):
    expect(page.locator("#probe")).to_contain_text(" at x = ")
    return [float(number) for number in re.findall(r"= (\S+)", page.locator("#probe").inner_text())]


def test_a_mesh_is_cut_probed_and_drawn_with_its_surface_edges_and_arrows(page, watched):
    put_cube(watched)
    expect(page.locator("figure b")).to_have_text(["z = 0.5 m", "y = 0.5 m", "x = 0.5 m"])
    expect(page.locator("#variable")).to_have_text("cube/T")
    cut = page.locator("figure canvas").first
    hover(cut, 0.2, 0.3)
    value, x, y, z = reading(page)
    assert (x, y) == pytest.approx((0.2, 0.7), abs=0.02) and value == pytest.approx(
        x + 10 * y + 100 * z, abs=0.01
    )
    hover(cut, 0.8, 0.2)
    expect(page.locator("#probe")).to_contain_text("cube/T is outside the mesh")
    page.get_by_label("Slice on z").fill("16384")
    expect(page.locator("figure b").first).to_have_text("z = 0.25 m")
    cut.click(position={"x": 20, "y": 20})
    expect(page.locator("#trace")).to_contain_text("z = 0.25")

    stage = page.locator("#space .stage")
    expect(page.locator("#sampling")).to_have_text("outer surface at step 0")
    eventually(lambda: (np.ptp(pixels(stage), axis=-1) > 30).mean() > 0.1, "the surface")
    for change in (
        page.get_by_label("Edges").check,
        lambda: page.locator("#arrows").select_option("cube/wind"),
    ):
        before = [pixels(stage), pixels(cut)]
        change()
        for view, old in zip((stage, cut), before, strict=True):
            eventually(
                lambda view=view, old=old: (np.abs(pixels(view) - old).max(-1) > 30).mean() > 0.005,
                "the shapes",
            )
    expect(page.locator("figcaption").first).to_contain_text("longest arrow 5")
    eventually(lambda: (np.ptp(pixels(stage), axis=-1) > 30).mean() > 0.1, "the surface under them")

    choose(page, "cube/zone")
    expect(page.locator("#high")).to_have_value("2")
    hover(cut, 0.8, 0.8)
    assert reading(page)[0] == 2
    expect(listed(page).filter(has_text="cube/cells/tetra")).to_be_disabled()


def test_particles_are_coloured_and_sized_by_any_field_in_a_box_that_holds_still(page, watched):
    places = np.random.default_rng(0).random((300, 3))
    places[:2] = [[0, 0, 0], [1, 1, 1]]
    stage = page.locator("#space .stage")
    for index, scale in enumerate([1, 0.5]):
        with watched.step() as step:
            step.put_mesh("atoms", scale * places)
            step.put_field("atoms", "type", 1 + (places[:, 0] > 0.8))
            step.put_field("atoms", "weight", np.where(places[:, 0] > 0.8, 1, 0.1))
        expect(page.locator("#sampling")).to_have_text(f"300 of 300 points at step {index}")
        assert "0  –  z  –  1" in page.locator("#box").evaluate("canvas => canvas.texts.slice(-3)")
    expect(page.locator("#variable")).to_have_text("atoms/type")
    eventually(lambda: share_of(pixels(stage), LOWEST) > share_of(pixels(stage), HIGHEST) > 0, "both types")
    page.locator("#sizes").select_option("atoms/weight")
    eventually(lambda: share_of(pixels(stage), HIGHEST) > share_of(pixels(stage), LOWEST) > 0, "the sizes")


def test_a_million_particles_are_shown_and_say_how_many_are_left_out(page, watched):
    with watched.step() as step:
        step.put_mesh("dust", np.random.default_rng(0).random((10**6, 3), "f4"))
    expect(page.locator("#sampling")).to_have_text(re.compile(r"\d{6,} of 1000000 points at step 0"))


def test_rows_that_could_lie_in_two_places_are_listed_with_the_remedy(page, watched):
    with watched.step() as step:
        step.append("r", np.eye(3))
        step.append("f", np.eye(3))
    expect(page.locator("#absence")).to_contain_text('any of ["f", "r"] could be the positions')


def test_a_curved_grid_is_drawn_where_it_lies(page, watched):
    radius, angle = np.meshgrid(np.linspace(10, 20, 11), np.linspace(0, np.pi / 2, 30), indexing="ij")
    watched.put_static("lon", radius * np.cos(angle))
    watched.put_static("lat", radius * np.sin(angle))
    watched.describe("lon", units="degrees_east")
    watched.describe("lat", units="degrees_north")
    watched.describe("sst", dims=["j", "i"], coordinates="lon lat")
    with watched.step() as step:
        step.put("sst", radius)
    expect(page.locator(".title.across")).to_have_text("lon (degrees_east)")
    expect(ticks(page, "figure", "upright").last).to_have_text("20")
    canvas = page.locator("figure canvas")
    hover(canvas, 0.52, 0.48)
    expect(page.locator("#probe")).to_contain_text(re.compile(r"sst\[5, 1[45]\] = 15"))
    hover(canvas, 0.1, 0.9)
    expect(page.locator("#probe")).to_have_text("")


def test_an_adaptive_grid_shows_its_finest_data_and_on_request_its_blocks(page, watched):
    with watched.step() as step:
        step.put_level("rho", 0, np.ones((4, 4)))
        step.put_level("rho", 1, np.arange(4.0).reshape(2, 2) + 5, (8, 8), (2, 4))
    expect(page.locator("#variable")).to_have_text("rho")
    canvas = page.locator("figure canvas").first
    for across, down, text in [(5.5 / 8, 4.5 / 8, "rho[3, 5] = 8"), (0.05, 0.05, "rho[7, 0] = 1")]:
        hover(canvas, across, down)
        expect(page.locator("#probe")).to_contain_text(text)
    before = pixels(canvas)
    page.get_by_label("Edges").check()
    expect(page.locator("figure canvas")).to_have_count(2)
    rows, columns = np.nonzero(np.abs(pixels(canvas) - before)[3:-3, 3:-3].max(-1) > 20)
    sides = np.array([rows.min(), rows.max(), columns.min(), columns.max()]) + 3
    assert sides / len(before) == pytest.approx([0.5, 0.75, 0.5, 0.75], abs=0.01)


def test_frames_cut_a_mesh_where_a_flag_says_whatever_the_ranks(site, coupling):
    flags = (
        "--policy",
        "all",
        "--variable",
        "cube/T",
        "--slice",
        "z=0.25",
        "--edges",
        "--arrows",
        "cube/wind",
    )
    views = [
        site.start("mpiexec", "-n", n, VIEW, "run.toml", *flags, "--job", f"v{n}", "--frames", n)
        for n in (1, 2)
    ]
    with slabwire.Writer(coupling, keep_for=["v1", "v2"]) as writer:
        put_cube(writer)
    for view in views:
        view.finish()
    one, two = (Image.open(site.folder / f"{n}/step-000000.png") for n in (1, 2))
    frame = json.loads(one.text["Description"])
    assert frame["parts"][0]["positions"][0] == pytest.approx([0.25], abs=1e-4)
    assert frame["range"] == pytest.approx([0, 110.5]) and frame["parts"][0]["longestArrow"] == pytest.approx(
        5
    )
    assert np.array_equal(one, two)


def test_a_page_that_comes_after_the_end_has_the_mesh(site, page, coupling):
    url = start_view(site, "--variable", "cube", ranks=2)[1]
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        put_cube(writer)
    page.goto(url)
    expect(page.locator("figure b").first).to_have_text("z = 0.5 m")
