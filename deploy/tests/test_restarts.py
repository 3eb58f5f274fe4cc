"""A run that restarts from a checkpoint goes back in time. No output mixes it with the run before."""

import json
import shutil
import signal
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import slabwire
from conftest import need
from pages import VIEW, start_view
from recordings import RECORD, points, steps_of, values
from sites import BIN, eventually

FRAMES = (VIEW, "run.toml", "--policy", "all", "--frames", "frames")


def write_run(coupling, indices, mark, times=None):
    """All its data, static or not, bears the mark."""
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        writer.put_static("x", mark + np.array([0.0, 1, 5]))
        writer.put_static("mask", np.full((2, 3), float(mark)))
        for name in ("u", "mask"):
            writer.describe(name, coordinates=["", "x"])
        for index, at in zip(indices, times or indices, strict=True):
            with writer.step(time=float(at), index=index) as step:
                step.put("u", np.full((2, 3), float(mark + index)))


def series(file):
    """Each step's time, value, static value and first position, as VTK shows them."""
    return [
        (at, values(data, "u")[0], values(data, "mask")[0], points(data)[0, 0]) for at, data in steps_of(file)
    ]


def pictures(folder):
    """By step, the value that each picture shows."""
    described = [json.loads(Image.open(file).text["Description"]) for file in folder.glob("step-*.png")]
    return {frame["step"]: frame["range"][0] for frame in described}


def test_a_follower_keeps_each_runs_files_apart(site, coupling):
    both = (*RECORD, "--frames", "frames", "--variable", "u", "--variable", "mask")
    view = site.start("mpiexec", "-n", 2, *both, SLABWIRE_FOLLOW="true")
    # The third run's time goes on rising, so only its being another run tells it apart.
    runs = [(range(4), 100), (range(2, 6), 200), (range(6, 8), 200)]
    for indices, mark in runs:
        write_run(coupling, indices, mark)
    view.stop()
    for part, (indices, mark) in zip(["", "part1", "part2"], runs, strict=True):
        file = site.folder / ".".join(filter(None, ["out", part, "vtkhdf"]))
        assert series(file) == [(index, mark + index, mark, mark) for index in indices]
        assert pictures(site.folder / "frames" / part) == {index: mark + index for index in indices}
    assert "files begin at" not in view.output


def test_a_time_that_does_not_rise_begins_a_new_file(site, coupling):
    view = site.start(*RECORD)
    write_run(coupling, range(6), 0, times=[1, 2, 1.5, 3, 3, 4])
    assert "step 2 is 1.5, which is not after 2" in view.finish()
    found = [series(site.folder / f"out{part}.vtkhdf") for part in ("", ".part1", ".part2")]
    assert [[step[:2] for step in own] for own in found] == [
        [(1, 0), (2, 1)],
        [(1.5, 2), (3, 3)],
        [(3, 4), (4, 5)],
    ]


def test_pictures_of_an_earlier_run_are_replaced_only_if_asked(site, coupling):
    frames = site.folder / "frames"

    def draw(indices, mark, *options):
        view = site.start(*FRAMES, *options)
        write_run(coupling, indices, mark)
        return view.finish()

    draw(range(3), 100, "--variable", "u")
    assert "in frames/part1, from step 2" in draw(range(2, 4), 200, "--variable", "u")
    assert pictures(frames) == {0: 100, 1: 101, 2: 102} and pictures(frames / "part1") == {2: 202, 3: 203}
    (frames / "notes.txt").touch()
    draw(range(1, 2), 300, "--variable", "u", "--overwrite")
    assert pictures(frames) == {1: 301}
    assert sorted(file.name for file in frames.iterdir()) == ["notes.txt", "step-000001.png"]


def test_a_restarted_visualizer_goes_on_in_its_folder_unless_it_draws_something_else(site, coupling):
    frames = site.folder / "frames"
    turns = [
        ("", ()),
        ("", ("--overwrite",)),
        ("part1", ("--no-volume",)),
        ("", ()),
        ("part1", ("--no-volume",)),
    ]
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for index, (part, options) in enumerate(turns):
            with writer.step() as step:
                step.put("u", np.full((2, 3, 4), float(index)))
            view = site.start(*FRAMES, *options)
            eventually((frames / part / f"step-{index:06}.png").exists, "the picture")
            view.send(signal.SIGTERM)
            view.finish()
    assert pictures(frames) == {0: 0, 1: 1, 3: 3} and pictures(frames / "part1") == {2: 2, 4: 4}


def test_two_visualizers_at_once_do_not_share_a_folder(site, coupling):
    views = [site.start(*FRAMES, "--job", name, "--variable", name) for name in "uv"]
    with slabwire.Writer(coupling, keep_for=["u", "v"]) as writer, writer.step() as step:
        step.put("u", np.full((2, 3), 1.0))
        step.put("v", np.full((2, 3), 2.0))
    for view in views:
        view.finish()
    assert {pictures(site.folder / "frames" / part)[0] for part in ("", "part1")} == {1, 2}


@pytest.mark.parametrize(("policy", "first", "is_warned"), [("all", 20, False), ("latest", 22, True)])
def test_only_steps_that_were_passed_over_are_warned_of(site, coupling, policy, first, is_warned):
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        for index in (20, 21, 22):
            with writer.step(index=index) as step:
                step.put("u", np.zeros((2, 3)))
        view = site.start(VIEW, "run.toml", "--policy", policy, "--record", "out.vtkhdf")
    assert f"from step {first}" in view.finish()
    assert ("the files begin at" in view.output) == is_warned


def test_a_recorder_that_comes_late_says_where_its_files_begin(site, coupling):
    with slabwire.Writer(coupling) as writer:
        for index in (20, 21, 22):
            with writer.step(index=index) as step:
                step.put("u", np.zeros((2, 3)))
        view = site.start(*RECORD)
        view.line_with("the files begin at step 22")
    view.finish()


def test_the_page_takes_up_a_new_run_while_the_killed_one_is_not_yet_given_up(
    site, page, coupling, monkeypatch
):
    monkeypatch.setenv("SLABWIRE_PEER_TIMEOUT", "10m")
    page.goto(start_view(site, ranks=1)[1])
    program = (
        "import signal, sys, numpy, slabwire\n"
        "writer = slabwire.Writer('run.toml')\n"
        "with writer.step(index=int(sys.argv[1])) as step:\n"
        "    step.put('u', numpy.zeros((2, 3)))\n"
        "signal.pause()\n"
    )
    for index in (7, 3):
        run = site.start(sys.executable, "-c", program, index)
        expect(page.locator("#step")).to_have_text(str(index), timeout=30_000)
        run.send(signal.SIGKILL)


@pytest.mark.parametrize("follow", ["false", "true"])
def test_the_page_begins_its_history_anew_with_each_run(site, page, coupling, monkeypatch, follow):
    monkeypatch.setenv("SLABWIRE_FOLLOW", follow)
    page.goto(start_view(site, ranks=1)[1])
    for mark, indices in [(100, [7, 8, 9]), (200, [5, 6])]:
        with slabwire.Writer(coupling) as writer:
            writer.put_static("x", mark + np.array([0.0, 1, 5]))
            writer.describe("u", coordinates=["", "x"])
            for count, index in enumerate(indices):
                with writer.step(time=index, index=index) as step:
                    step.put("u", np.full((2, 3), float(mark)))
                expect(page.locator("#step")).to_have_text(str(index))
                expect(page.locator("#scrub")).to_have_attribute("max", str(count))
            expect(page.locator("figure .across span").first).to_have_text(str(mark))
            page.locator("#scrub").fill("0")
            expect(page.locator("#step")).to_have_text(str(indices[0]))


def test_the_page_opens_its_next_reader_at_once_after_a_loss(site, page, coupling):
    need(shutil.which("strace"), "strace")
    # The pause between two attempts is the main thread's only sleep, and the tracer follows no other thread.
    tracer = ("strace", "-o", "trace", "-e", "trace=clock_nanosleep,nanosleep")
    view = site.start(*tracer, VIEW, "run.toml", "--no-mpi", "--http", "127.0.0.1:0")
    page.goto(view.line_with("Open http").split()[-1])
    for index in range(3):
        writer = slabwire.Writer(coupling)
        with writer.step(index=index) as step:
            step.put("u", np.zeros((2, 3)))
        expect(page.locator("#step")).to_have_text(str(index))
        writer.abort()
        expect(page.locator("#phase")).to_have_text("Lost")
    assert "sleep" not in (site.folder / "trace").read_text()


def test_the_page_does_not_ask_in_a_loop_when_an_error_repeats(site, coupling):
    need(shutil.which("strace"), "strace")
    start_view(site, ranks=1)
    eventually(lambda: "view" in site.run(BIN / "slabwire", "status", "run.toml"), "the first visualizer")
    tracer = ("strace", "-o", "trace", "-e", "trace=clock_nanosleep,nanosleep")
    second = site.start(*tracer, VIEW, "run.toml", "--no-mpi", "--http", "127.0.0.1:0")
    second.line_with("The page stays up")
    eventually(lambda: (site.folder / "trace").read_text().count("sleep(") >= 2, "two pauses", patience=30)
    assert second.output.count("The page stays up") == 1
