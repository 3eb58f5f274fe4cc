"""All that the page shows and saves is of one frame of one run, and the page says which."""

import json
import re
import sys
from urllib.parse import parse_qs, urlsplit

import numpy as np
from playwright.sync_api import expect

import slabwire
from pages import choose, enter, hover, listed, picture, pixels, put, save, show, start_view, step, ticks
from sites import eventually

RAMP = np.linspace(0, 1, 12).reshape(3, 4)
BALL = np.exp(-(np.linalg.norm(np.indices((12, 12, 12)) - 5.5, axis=0) ** 2) / 20)


def test_limits_in_the_wrong_order_get_a_message_and_leave_the_range_in_use(page, watched):
    show(page, watched, u=RAMP, v=10 + RAMP)
    low, high, refusal = map(page.locator, ["#low", "#high", "#range-refusal"])
    before = picture(page)
    enter(low, "5")
    expect(refusal).to_have_text(
        "The low limit, 5, must be below the high limit, 1. The range in use is 0 to 1."
    )
    expect(ticks(page, ".range").last).to_have_text("1")
    assert "scale from 0 to 1 " in save(page)[2]
    expect(low).to_have_value("0")
    assert picture(page) == before

    # The user may be on the way to a range that lies wholly above the old one.
    low.fill("5")
    low.press("Tab")
    enter(high, "8")
    expect(ticks(page, ".range").first).to_have_text("5")
    expect(refusal).to_be_hidden()

    enter(low, "9")
    choose(page, "v")
    expect(low).to_have_value("10")
    expect(high).to_have_value("11")
    expect(refusal).to_be_hidden()


def test_a_constant_field_has_no_range_to_lock(page, watched):
    show(page, watched, u=np.full((3, 4), 7.0))
    page.get_by_label("Lock range").click()
    expect(page.locator("#range-refusal")).to_contain_text(
        "no range to lock. Type a limit instead. The range in use"
    )
    expect(page.get_by_label("Lock range")).not_to_be_checked()
    expect(ticks(page, ".range")).to_have_text(["7"])
    show(page, watched, u=RAMP)
    expect(page.locator("#high")).to_have_value("1")


def test_the_history_is_of_the_chosen_variable_and_a_held_frame_stays(page, watched):
    for index in range(6):
        show(page, watched, u=index + RAMP, v=100 + index + RAMP)
        if index == 2:
            choose(page, "v")
            expect(page.locator("#low")).to_have_value("102")
    page.get_by_label("History").fill("0")
    expect(page.locator("#phase")).to_have_text("Held")
    expect(page.locator("#step")).to_have_text("2")
    expect(page.locator("#variable")).to_have_text("v")
    canvas = page.locator("figure canvas")
    hover(canvas, 0.1, 0.9)
    expect(page.locator("#probe")).to_have_text("v[0, 0] = 102")
    page.mouse.down()
    page.mouse.up()
    page.mouse.wheel(0, -100)
    put(watched, u=RAMP, v=RAMP)
    expect(page.get_by_label("History")).to_have_attribute("max", "4")
    expect(page.locator("#step")).to_have_text("2")
    expect(page.locator("#trace .legend")).to_have_text("102")
    expect(page.locator("#trace")).to_have_attribute("aria-label", "Probe, 5 samples")

    page.wait_for_url(re.compile("probe%22%3A%5B"))
    address = json.loads(parse_qs(urlsplit(page.url).fragment)["view"][0])
    assert (address["view"]["variable"], address["frame"]["step"]) == ("v", 2)
    assert address["frame"]["run"].startswith(page.locator("#run").inner_text())
    page.reload()
    expect(page.locator("#step")).to_have_text("6")
    expect(page.locator("#notes")).to_contain_text("The address names step 2 of run")


def test_a_new_run_is_marked_and_shows_nothing_of_the_old_one(site, page, coupling):
    page.goto(start_view(site, ranks=1)[1])
    with slabwire.Writer(coupling) as writer:
        writer.declare("old", 1.0, 0, 5)
        show(page, writer, u=RAMP, v=RAMP)
        choose(page, "v")
        expect(page.get_by_label("v, 3 × 4")).to_be_visible()
        run = page.locator("#run").inner_text()
        expect(page.locator("#new-run")).to_be_hidden()
    with slabwire.Writer(coupling) as writer:
        writer.declare("new", 2.0, 0, 5)
        put(writer, u=RAMP)
        expect(page.locator("#absence")).to_contain_text('there is no variable "v"; choose one of ["u"]')
        expect(page.locator("#new-run")).to_be_visible()
        expect(page.locator("#run")).not_to_have_text(run)
        expect(page.locator("#step")).to_have_text("–")
        expect(page.locator("figure")).to_be_hidden()
        expect(page.locator(".parameter span")).to_have_text(["new"])
        choose(page, "u")
        expect(page.locator("#step")).to_have_text("0")


def test_a_silent_run_is_not_called_live(page, watched):
    show(page, watched, u=RAMP)
    expect(page.locator("#phase")).to_have_text("Quiet")
    put(watched, u=RAMP)
    expect(page.locator("#phase")).to_have_text("Live")


def test_a_png_is_of_one_step_however_fast_they_pass(site, page):
    program = (
        "import itertools, time, numpy, slabwire\n"
        "writer = slabwire.Writer('run.toml')\n"
        "for index in itertools.count():\n"
        "    with writer.step() as step:\n"
        "        step.put('u', numpy.full((8, 8, 8), 10.0 ** (index % 5)) + 1e-3 * index)\n"
        "    time.sleep(0.04)\n"
    )
    look = {"range": [1, 1e4], "log": True, "isovalue": 50}
    page.goto(
        start_view(site, ranks=1)[1] + "#view=" + json.dumps({"look": look, "view": {"probe": [4, 4, 4]}})
    )
    site.start(sys.executable, "-c", program)
    expect(page.locator("#trace")).to_be_visible()
    viridis = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
    for _ in range(4):
        name, image, words = save(page)
        index = int(re.fullmatch(r"u-step-(\d+).png", name)[1])
        value = f"{10.0 ** (index % 5) + 1e-3 * index:.7g}"
        assert set(re.findall(r"step (\d+)", words)) == {str(index)}
        assert f"log scale from 1 to 10000, isosurface at 50, probe u[4, 4, 4] = {value} " in words
        assert f"Probe [4, 4, 4], log {value} " in f"{words} "
        areas = [(np.abs(image[::4, ::4] - colour).max(-1) < 20).sum() for colour in viridis]
        assert np.argmax(areas) == index % 5
        assert (image == 255).all(-1).sum() > 3 * 20, "each slice has the probe's white ring"


def test_a_variable_that_is_put_now_and_then_stays_listed_with_its_last_frame(page, watched):
    show(page, watched, u=np.zeros((5, 5)), rare=RAMP)
    choose(page, "rare")
    expect(page.get_by_label("rare, 3 × 4")).to_be_visible()
    for index in range(1, 6):
        put(watched, u=np.zeros((5, 5)), **{f"w{index}": 0})
        expect(page.locator("#count")).to_have_text(f"of {2 + index}")
        expect(page.get_by_label("rare, 3 × 4")).to_be_visible()
        expect(page.locator("#detail")).to_be_hidden()
        assert step(page) == 0
    show(page, watched, u=np.zeros((5, 5)), rare=6 + RAMP)
    expect(page.locator("#low")).to_have_value("6")


def test_a_variable_behind_wants_is_offered_and_is_computed_once_it_is_chosen(page, watched):
    def advance():
        with watched.step() as opened:
            opened.put("u", RAMP)
            is_wanted = opened.wants("curl")
            if is_wanted:
                opened.put("curl", 5 + RAMP)
        return is_wanted

    show(page, watched, u=RAMP)
    eventually(lambda: not advance(), "the writer to hear what the page wants")
    expect(listed(page)).to_have_text(["curl", "u"])
    expect(page.locator("#variables li").first).to_contain_text("computed on request")
    page.get_by_role("button", name="curl").click()
    expect(page.locator("#absence")).to_have_text('Waiting for a step that has "curl".')
    eventually(advance, "the variable to be wanted")
    expect(page.locator("#low")).to_have_value("5")


def test_the_isovalue_is_typed_and_stays_when_the_range_moves(page, watched):
    show(page, watched, u=BALL)
    page.get_by_label("How the volume is drawn").select_option(label="Isosurface")
    isovalue = page.get_by_label("Isovalue")
    first = isovalue.input_value()
    show(page, watched, u=3 * BALL)
    expect(isovalue).to_have_value(first)
    enter(isovalue, "1.25")
    show(page, watched, u=2 * BALL)
    expect(isovalue).to_have_value("1.25")
    stage = page.locator("#space .stage")
    eventually(lambda: (pixels(stage)[..., 1] > 100).mean() > 0.015, "the surface")
    show(page, watched, u=BALL)
    expect(page.locator("#space .note")).to_have_text(
        "There is no isosurface, since 1.25 is off the colour bar."
    )


def test_full_quality_keeps_the_labels_and_fills_a_wide_view(page, watched):
    page.goto(
        page.url
        + '#view={"look": {"zoom": 2.2, "azimuth": 1.57, "elevation": 0.2, "opacity": [[0, 1], [1, 1]]}}'
    )
    watched.describe("u", dims=["z", "y", "x"])
    show(page, watched, u=np.broadcast_to(np.arange(80.0), (12, 12, 80)))
    page.locator("#space").get_by_label("Fill the window").click()
    stage = page.locator("#space .stage")
    live = pixels(stage)
    page.get_by_role("button", name="Full quality").click()
    expect(page.locator("#rendered")).to_be_visible()
    expect(page.locator("#phase")).to_have_text("Held")
    still = pixels(stage)
    height, width, _ = still.shape
    ends = still[height // 2, [width // 2 - height // 2 - 40, width // 2 + height // 2 + 40]]
    assert (np.ptp(ends, axis=-1) > 25).all(), "the volume reaches beyond the middle square"
    assert np.corrcoef(live.ravel(), still.ravel())[0, 1] > 0.9
    labels = page.evaluate(
        """() => {
          const box = document.querySelector("#box");
          const { data } = box.getContext("2d").getImageData(0, 0, box.width, box.height);
          const places = Array.from({ length: data.length / 4 }, (_, at) => at);
          const inked = places.filter((at) => data[4 * at + 3] > 200 && data[4 * at] > 140);
          return inked.map((at) => [(at / box.width) | 0, at % box.width]);
        }"""
    )
    rows, columns = np.array(labels).T
    # The stage may begin between two pixels, so the screenshot may have one more row.
    assert len(labels) > 20 and max(np.median(still[rows + more, columns, 0]) for more in (0, 1)) > 110
