"""The visualizer's page, in Chromium."""

import http.client
import re
import signal
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import slabwire
from gray_scott import fields
from pages import SIM, choose, drag, enter, hover, listed, picture, start_view, step, ticks
from sites import eventually


def test_the_picture_changes_and_a_slice_moves(site, page):
    page.goto(start_view(site)[1])
    expect(page.locator("#phase")).to_have_text("Waiting")
    expect(page.locator("#detail")).to_contain_text('job "sim": it is not listed')
    site.start("mpiexec", "-n", 2, SIM, "run.toml", "--size", 40, "--steps", 10**9, "--every", 1)
    expect(page.locator("#phase")).to_have_text("Live")
    first = picture(page)
    eventually(lambda: picture(page) != first, "the picture to change")

    page.get_by_label("Slice on y").fill("7")
    expect(page.locator("figcaption b")).to_have_text(["z = 20", "y = 7", "x = 20"])
    choose(page, "v")
    page.locator("figure canvas").nth(1).hover(position={"x": 1, "y": 1})
    expect(page.locator("#probe")).to_have_text(re.compile(r"v\[39, 7, 0\] = \S+ mol/L"))
    for figure, form in [
        ("#step", r"\d+"),
        ("#age", r"[\d.]+ m?s"),
        ("#skipped", r"\d+"),
        ("#rate", r".*iB/s"),
    ]:
        expect(page.locator(figure)).to_have_text(re.compile(f"^{form}$"))

    enter(page.locator("#high"), "12.5")
    expect(page.locator("#lock")).to_be_checked()
    page.locator("#colours").focus()
    expect(page.locator("#step")).not_to_have_text(str(step(page)))
    expect(page.locator("#high")).to_have_value("12.5")


def test_the_last_frame_stays_after_the_end_and_the_pointer_reads_true_values(site, page):
    page.goto(start_view(site)[1])
    site.run(SIM, "run.toml", "--size", 16, "--steps", 1, "--every", 5, SLABWIRE_KEEP_FOR="view")
    expect(page.locator("#phase")).to_have_text("Ended")
    canvas = page.locator("figure canvas").nth(2)
    cell = canvas.bounding_box()["width"] / 16
    canvas.hover(position={"x": 9.5 * cell, "y": (16 - 7.5) * cell})
    expect(page.locator("#probe")).to_contain_text("u[7, 9, 8] = ")
    shown = float(page.locator("#probe").inner_text().split()[-2])
    assert shown == pytest.approx(next(fields(16, every=5))["u"][7, 9, 8], rel=1e-6)
    before = picture(page)
    page.locator("#colours").select_option("magma")
    assert picture(page) != before


def test_the_page_says_which_side_is_lost(site, page):
    with (site.folder / "run.toml").open("a") as file:
        print('peer_timeout = "2s"', file=file)
    view, url = start_view(site, ranks=1)
    sim = site.start(SIM, "run.toml", "--size", 16, "--steps", 10**9)
    page.goto(url)
    expect(page.locator("#phase")).to_have_text("Live")
    sim.send(signal.SIGKILL)
    expect(page.locator("#phase")).to_have_text("Lost")
    expect(page.locator("#detail")).to_contain_text('lost rank 0 of job "sim"')
    view.stop()
    expect(page.locator("#detail")).to_contain_text("No answer from slabwire-view")


def test_token_host_and_origin_are_checked(site):
    url = urlsplit(start_view(site, ranks=1)[1])

    def status(path, method="GET", **headers):
        connection = http.client.HTTPConnection(url.netloc, timeout=60)
        body = {"/status": '{"browser": 1, "view": {}}', "/leave": "1"}.get(path.split("?")[0])
        connection.request(method, path, body, {"Content-Type": "application/json", **headers})
        return connection.getresponse().status

    for path, method in [("/", "GET"), ("/status", "POST"), ("/leave", "POST")]:
        allowed = f"{path}?{url.query}"
        assert status(allowed, method) == 200
        assert status(allowed, method, Host="localhost:9", Origin="http://localhost:9") == 200, (
            "through ssh -L"
        )
        assert status(path, method) == status(allowed[:-1], method) == 403
        assert status(allowed, method, Host="rebound.example") == 403
        assert status(allowed, method, Origin="http://localhost:1") == 403
    assert status("/errand", "POST") == 403


def test_any_writer_is_shown_and_its_names_stay_text(site, page, coupling):
    name = '<img src=x onerror="document.title=1"> é'
    page.goto(start_view(site)[1])
    with slabwire.Writer(coupling) as writer:
        writer.describe(name, units="<b>K</b>")
        with writer.step() as step:
            step.put(name, np.full((3, 2000), 7, "i2"))
            step.put("wave", np.full((2, 3, 4), 3 + 4j))
            step.put("line", np.zeros(5))
        expect(listed(page)).to_have_text([name, "line", "wave"])
        page.keyboard.press("Escape")
        choose(page, "wave")
        page.locator("figure canvas").nth(2).hover(position={"x": 1, "y": 1})
        expect(page.locator("#probe")).to_contain_text("wave[1, 0, 2] = 5")
        choose(page, name)
        expect(page.locator("#panels")).to_contain_text("thinned 1 × 4")
        page.locator("figure canvas").hover()
        expect(page.locator("#probe")).to_have_text(re.compile(re.escape(name) + r"\[1, \d+\] = 7 <b>K</b>"))
        assert page.locator("img[src]").count() == 0


def test_zooming_brings_every_cell_and_the_address_keeps_the_view(site, page, coupling):
    page.goto(start_view(site)[1])
    with slabwire.Writer(coupling) as writer:
        writer.describe("u", origin=(10, 0), spacing=(0.5, 1), axis_units="km")
        with writer.step() as opened:
            opened.put("u", np.arange(2e6).reshape(1000, 2000))
        canvas = page.locator("figure canvas")
        expect(page.locator("figcaption")).to_contain_text("thinned 2 × 4")
        expect(page.locator(".title.upright")).to_have_text("axis 0 (km)")
        expect(ticks(page, "figure", "upright").last).to_have_text("500")
        drag(page, canvas, (0.5, 0.5), (0.55, 0.3))
        expect(page.locator("figcaption")).not_to_contain_text("thinned")
        page.get_by_label("Log").check()
        page.wait_for_url(re.compile("log%22%3Atrue"))
        labels = page.locator("figure .ticks span").all_inner_texts()
        page.reload()
        expect(page.locator("figure .ticks span")).to_have_text(labels)
        expect(page.get_by_label("Log")).to_be_checked()
        hover(canvas, 0.32, 0.63)
        row, column, value = map(int, re.findall(r"\d+", page.locator("#probe").inner_text())[:3])
        assert value == 2000 * row + column and 550 < row < 600 and 1020 < column < 1050
        page.get_by_role("button", name="Whole").click()
        expect(page.locator("figcaption")).to_contain_text("thinned 2 × 4")


def test_stretched_axes_vectors_and_cells_with_no_value_are_shown_as_they_are(site, page, coupling):
    page.goto(start_view(site, "--variable", "wind")[1])
    with slabwire.Writer(coupling) as writer:
        writer.put_static("x", [0.0, 1, 2, 10])
        writer.describe("x", units="m")
        writer.describe("wind", components=["east", "north"], coordinates=["", "x"])
        with writer.step() as opened:
            opened.put("wind", np.tile([3.0, -4.0], (8, 4, 1)))
            opened.put("count", [[0, 9]], shape=(1, 3), start=(0, 0))
        canvas = page.locator("figure canvas")
        expect(page.locator(".title.across")).to_have_text("x (m)")
        hover(canvas, 0.5, 0.99)
        expect(page.locator("#probe")).to_contain_text("wind, magnitude[0, 3] = 5")
        page.get_by_label("Component").select_option("north")
        expect(page.locator("#low")).to_have_value("-4")
        hover(canvas, 0.5, 0.99)
        expect(page.locator("#probe")).to_contain_text("wind, north[0, 3] = -4")
        choose(page, "count")
        expect(page.locator("#histogram")).to_contain_text("of 2 cells at step 0; 1 have no value")
        hover(canvas, 0.9, 0.5)
        expect(page.locator("#probe")).to_have_text("count[0, 2] = no value")
        read = "(canvas, x) => String(canvas.getContext('2d').getImageData(x * canvas.width, 0, 1, 1).data)"
        assert len({canvas.evaluate(read, x) for x in (0.1, 0.5, 0.9)}) == 3


def test_browsers_have_views_of_their_own_and_a_stalled_one_holds_up_nothing(site, page, browser):
    url = start_view(site)[1]
    site.start(SIM, "run.toml", "--size", 200, "--steps", 10**9, "--every", 1)
    stalled = http.client.HTTPConnection(urlsplit(url).netloc)
    request = '{"browser": 1, "view": {"cells": 1000000}}'
    body = f"POST /status?{urlsplit(url).query} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    stalled.send(f"{body}Content-Length: {len(request)}\r\n\r\n{request}".encode() * 100)
    with browser.new_page() as other:
        for own, variable in ((page, "u"), (other, "v")):
            own.goto(f'{url}#view={{"solid": false, "view": {{"variable": "{variable}"}}}}')
        page.get_by_label("Slice on z").fill("3")
        expect(page.get_by_label("u, z = 3")).to_be_visible()
        assert page.locator("#panels").bounding_box()["width"] > 900, "the slices take the 3-D view's room"
        first = step(page)
        eventually(lambda: min(step(page), step(other)) > first + 20, "both to go on")
        expect(other.get_by_label("v, z = 100")).to_be_visible()


def test_the_page_survives_a_restart_of_either_side(site, page):
    view, url = start_view(site)
    page.goto(url)
    site.run(SIM, "run.toml", "--size", 8, "--steps", 3, SLABWIRE_KEEP_FOR="view")
    expect(page.locator("#phase")).to_have_text("Ended")
    site.start(SIM, "run.toml", "--size", 12, "--steps", 10**9)
    expect(page.locator("figcaption b").first).to_have_text("z = 6")
    page.get_by_label("Slice on z").fill("2")
    view.stop()
    expect(page.locator("#phase")).to_have_text("Lost")
    assert start_view(site, address=urlsplit(url).netloc)[1] == url
    expect(page.locator("#phase")).to_have_text("Live")
    expect(page.locator("#step")).not_to_have_text(str(step(page)))
    expect(page.locator("figcaption b").first).to_have_text("z = 2")
