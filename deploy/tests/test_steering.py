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
from pages import SIM, enter, hover, picture, start_view, step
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
    expect(page.locator("#trace")).to_have_attribute("aria-label", re.compile(r"Probe, \d\d+ samples"))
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
    expect(page.locator(".asked:visible")).to_have_count(0)
    expect(feed).to_have_value("0.09")
    assert picture(page) != before

    page.get_by_label("History").press("ArrowLeft")
    expect(shown).to_have_text(str(paused_at))
    expect(feed).to_have_value("0.022")
    assert picture(page) == before
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#pause")).to_have_text("Pause")
    expect(page.locator("#phase")).to_have_text("Held")
    expect(shown).to_have_text(str(paused_at))
    page.get_by_role("button", name="Newest").click()
    expect(page.locator("#phase")).to_have_text("Live")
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


def start_steered(site):
    """Returns the address of a page without the 3-D view, on a running simulation."""
    url = start_view(site, ranks=1)[1] + '#view={"solid": false}'
    site.start(SIM, "run.toml", "--size", 16, "--steps", 10**9, "--every", 200)
    return url


def press(page, name, phase):
    page.get_by_role("button", name=name).click()
    expect(page.locator("#phase")).to_have_text(phase)


def test_a_box_shows_the_value_in_force_whichever_tab_set_it(site, page, browser):
    url = start_steered(site)
    with browser.new_page() as other:
        page.goto(url)
        other.goto(url)
        own, others = (tab.get_by_label("feed", exact=True) for tab in (page, other))
        enter(own, "0.03")
        expect(others).to_have_value("0.03")
        enter(others, "0.04")
        expect(own).to_have_value("0.04")
        expect(own).to_be_focused()

        press(page, "Pause", "Paused")
        with page.expect_response(re.compile("/errand")):
            enter(own, "0.05")
        expect(page.locator(".asked:visible")).to_have_text("0.05 is asked for.")
        enter(others, "0.04")
        press(other, "Resume", "Live")
        expect(page.locator(".asked:visible")).to_have_count(0)
        expect(own).to_have_value("0.04")


def test_a_decimal_comma_is_refused_escape_cancels_and_small_values_are_whole(page, watched):
    watched.declare("gain", 1.0, 0, 10)
    watched.declare("viscosity", 1.2345678901234e-5, 0, 1)
    watched.steer()
    with watched.step():
        pass
    gain, viscosity = (page.get_by_label(name, exact=True) for name in ("gain", "viscosity"))
    sent = []
    page.on("request", lambda request: "/errand" in request.url and sent.append(request.post_data_json))
    enter(gain, "0,5")
    expect(page.locator("#refusal")).to_have_text('"0,5" is not a number. Write it like 0.5 or 5e-3.')
    gain.fill("7")
    gain.press("Escape")
    gain.blur()
    expect(gain).to_have_value("1")
    enter(gain, "2.5d-1")
    eventually(lambda: watched.steer()["gain"] == 0.25, "the new gain")
    assert [request["errand"] for request in sent] == [{"set": ["gain", 0.25]}]
    expect(viscosity).to_have_value("0.000012345678901234")
    assert viscosity.evaluate("box => box.scrollWidth <= box.clientWidth")


def test_a_pause_outlasts_a_reload_and_another_tab_and_says_why_it_ends(site, page, browser):
    url = start_steered(site)
    page.goto(url)
    pauser = browser.new_page()
    pauser.goto(url)
    press(pauser, "Pause", "Paused")
    pauser.reload()
    expect(pauser.locator("#phase")).to_have_text("Paused")
    with browser.new_page() as stepper:
        stepper.goto(url)
        expect(stepper.locator("#age")).to_have_text(re.compile(r"^[1-9].\d s"))
        before = step(stepper)
        stepper.get_by_role("button", name="Single step").click()
        expect(page.locator("#step")).to_have_text(str(before + 1))
    # By now, the visualizer has given up both the closed tab and the page before the reload.
    expect(page.locator("#age")).to_have_text(re.compile(r"^1[4-9].\d s"))
    expect(page.locator("#phase")).to_have_text("Paused")
    assert step(page) == before + 1
    pauser.close()
    expect(page.locator("#abandoned")).to_contain_text("The pause ended, because every browser")
    expect(page.locator("#phase")).to_have_text("Live")


def test_waiting_tabs_leave_the_browser_a_connection_for_steering(site, browser):
    """A browser has six connections to a server. While the run is paused, each tab's wait for news could hold one."""
    url = start_steered(site)
    with browser.new_context() as context:
        tabs = [context.new_page() for _ in range(8)]
        for tab in tabs:
            tab.goto(url)
        press(tabs[0], "Pause", "Paused")
        expect(tabs[0].locator("#age")).to_have_text(re.compile(r"^[1-9].\d s"))
        ages = []
        for _ in range(6):
            with tabs[0].expect_response(re.compile("/status")) as response:
                pass
            body = response.value.body()
            ages.append(json.loads(body[4 : 4 + int.from_bytes(body[:4], "little")])["age"])
        # With a few tabs, the visualizer holds each request for five seconds.
        assert min(np.diff(ages)) < 5
        before = step(tabs[0])
        tabs[-1].get_by_role("button", name="Single step").click()
        expect(tabs[0].locator("#step")).to_have_text(str(before + 1))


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
