"""Steering and scrubbing from the page, and steering in every language."""

import json
import re
import signal
import urllib.error
import urllib.request

import numpy as np
import pytest
from playwright.sync_api import expect

import slabwire
from gray_scott import advance, seeded
from pages import SIM, hover, picture, start_view, step
from sites import eventually


def test_the_page_steers_pauses_steps_and_scrubs(site, page):
    page.goto(start_view(site)[1] + '#view={"solid": false}')
    site.start("mpiexec", "-n", 2, SIM, "run.toml", "--size", 64, "--steps", 10**9, "--every", 20)
    feed = page.get_by_label("feed", exact=True)
    shown = page.locator("#step")
    expect(feed).to_have_value("0.022")
    hover(page.locator("figure canvas").first, 0.3, 0.3)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#trace")).to_have_attribute("aria-label", re.compile(r"probe [\d.]+; \d\d+ samples"))
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#phase")).to_have_text("Paused")
    expect(page.locator("#age")).to_have_text(re.compile(r"\d s"))
    paused_at = step(page)
    before = picture(page)

    feed.fill("0.2")
    feed.press("Enter")
    expect(page.locator("#refusal")).to_contain_text('"feed" cannot be 0.2; give a number from 0 to 0.1')
    page.get_by_label("feed, slider").fill("0.09")
    expect(page.locator("#refusal")).to_be_hidden()
    page.get_by_role("button", name="Single step").click()
    expect(shown).to_have_text(str(paused_at + 1))
    expect(page.locator(".asked")).to_have_count(0)
    expect(feed).to_have_value("0.09")
    assert picture(page) != before

    page.get_by_label("History").press("ArrowLeft")
    expect(shown).to_have_text(str(paused_at))
    expect(feed).to_have_value("0.022")
    assert picture(page) == before
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#phase")).to_have_text("Live")
    expect(shown).to_have_text(str(paused_at))
    page.get_by_role("button", name="Newest").click()
    eventually(lambda: step(page) > paused_at + 1, "the run to go on")


def test_a_run_with_nothing_to_draw_is_steered_from_the_page(site, page, coupling):
    page.goto(start_view(site, ranks=1)[1])
    with slabwire.Writer(coupling) as writer:
        writer.declare("cooling", False)
        writer.steer()
        with writer.step() as opened:
            opened.put("energy", 1.0)
        page.get_by_label("cooling", exact=True).click()
        eventually(lambda: writer.steer()["cooling"], "the switch")


def order(url, errand):
    body = json.dumps({"browser": 1, "errand": errand}).encode()
    request = urllib.request.Request(
        url.replace("/?", "/errand?"), body, {"Content-Type": "application/json"}
    )
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def test_a_pause_ends_when_its_browser_or_its_viewer_is_gone(site, browser):
    view, url = start_view(site, ranks=1)
    sim = site.start(
        SIM, "run.toml", "--size", 24, "--steps", 10**9, "--every", 50, SLABWIRE_PEER_TIMEOUT="2s"
    )
    for turn in range(2):
        page = browser.new_page()
        page.goto(url + '#view={"solid": false}')
        expect(page.locator("#phase")).to_have_text("Live")
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#phase")).to_have_text("Paused")
        if turn == 1:
            view.send(signal.SIGKILL)
        page.close()
    sim.line_with("has gone, so it resumes")


def test_a_read_only_viewer_cannot_steer(site, page):
    url = start_view(site, "--read-only", ranks=1)[1]
    site.start(SIM, "run.toml", "--size", 8, "--steps", 10**9)
    page.goto(url + '#view={"solid": false}')
    expect(page.locator("#rights")).to_contain_text("read-only")
    expect(page.get_by_role("button", name="Pause")).to_be_disabled()
    for errand in ("pause", "step", {"set": ["feed", 0.03]}):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            order(url, errand)


def test_every_rank_of_the_simulation_uses_the_values_that_each_step_records(site, coupling):
    site.start(
        "mpiexec",
        "-n",
        3,
        SIM,
        "run.toml",
        "--size",
        12,
        "--steps",
        10**9,
        SLABWIRE_KEEP_FOR="view",
        SLABWIRE_MEMORY="1 MiB",
    )
    (u, v) = seeded(12)
    since = 0
    with slabwire.Reader(coupling, policy="all") as reader:
        reader.subscribe("v")
        while since < 5:
            got = reader.next(60)
            rates = {name: parameter.value for name, parameter in got.parameters().items()}
            u, v = advance(u, v, 10, **rates)
            assert np.array_equal(got["v"], v)
            since += rates == {"feed": 0.03, "kill": 0.06}
            reader.set_parameter("feed", 0.03)
            reader.set_parameter("kill", 0.06)


@pytest.mark.parametrize(("writer", "reader"), [("c", "fortran"), ("fortran", "python"), ("python", "c")])
def test_every_language_steers_and_is_steered(site, compilers, writer, reader):
    """Two ranks declare a number, an integer and a switch, and run until the switch is off. They put `derived` when it
    is wanted. The reader is refused a value, pauses, changes the number, and takes single steps until one has it and
    `derived`. It then switches off, and resumes."""
    commands = [compilers.command("steered", language) for language in (writer, reader)]
    writing = site.start("mpiexec", "-n", 2, *commands[0], "write", SLABWIRE_RETAIN="subscribed")
    site.run("mpiexec", "-n", 1, *commands[1], "read")
    writing.finish()
