"""Jobs and hubs of the released build work together with those of the present one. `deploy/test release` runs these."""

import os
import signal
import subprocess
import sys

import pytest

import slabwire
from builds import COMMIT, NEW, OLD, RELEASED, assert_has
from compilers import PROGRAMS
from conftest import need
from sites import ROOT, eventually

pytestmark = pytest.mark.release

#: Each writer rank's block is then longer than a chunk.
WIDTH = 20_000
#: Step 2 is aborted.
WHOLE_STEPS = [0, 1, 3, 4]
TRANSPORTS = ["quic", "tcp"]


@pytest.fixture(autouse=True)
def released_build():
    need((RELEASED / "SHA256SUMS").exists(), "the released build, from `deploy/test release`")


@pytest.fixture(params=[(OLD, NEW), (NEW, OLD)], ids=["old-new", "new-old"])
def builds(request):
    return request.param


def stream(site, writing, reading, writer_settings, reader_settings, **arguments):
    """Three ranks write, and two read every step."""
    writer = writing.start(site, "write", 3, {"keep_for": "view", **writer_settings}, steps=5, width=WIDTH)
    report = reading.start(site, "read", 2, reader_settings, width=WIDTH, **arguments).report()
    assert (report["steps"], report["lost"]) == (WHOLE_STEPS, None)
    writer.finish()


def test_the_old_build_is_the_released_commit_s():
    """Each job's end also checks which package it imported."""
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=RELEASED, check=True)
    listing = subprocess.check_output(["git", "ls-tree", "-r", COMMIT], cwd=ROOT, text=True)
    entries = [line.split(maxsplit=3) for line in listing.splitlines()]
    paths = [RELEASED / "source" / path for *_, path in entries]
    hashes = subprocess.check_output(["git", "hash-object", "--no-filters", *paths], cwd=ROOT, text=True)
    assert hashes.split() == [entry[2] for entry in entries]


@pytest.mark.parametrize(
    "settings",
    [
        {"transport": "quic"},
        {"transport": "tcp", "links": 3, "chunk_size": "16 KiB"},
        {"transport": "tcp", "encrypt": "false"},
        {"transport": "quic", "compression": "lossless"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_a_kept_reader_gets_every_step(site, builds, settings):
    stream(site, *builds, settings, settings)


def test_lossy_compression_keeps_its_bound(site, builds):
    stream(site, *builds, {}, {"compression": "1e-3"}, tolerance=1e-3)


@pytest.mark.parametrize("policy", ["latest", "all"])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_reader_that_is_not_kept_gets_the_last_step_and_the_end(site, builds, transport, policy):
    writing, reading = builds
    reader = reading.start(site, "read", 2, {"transport": transport}, policy=policy)
    eventually(lambda: "view" in reading.status(site), "the reader's listing")
    writer = writing.start(site, "write", 3, {"transport": transport}, steps=5, waits_after_first=True)
    # The writer goes on from step 0 only when the reader has attached.
    reader.wait_for("has step 0.")
    writer.go_on()
    report = reader.report()
    writer.finish()
    assert report["lost"] is None and report["steps"][-1] == 4
    assert report["steps"] == [index for index in WHOLE_STEPS if policy == "all" or index in report["steps"]]


def test_a_kept_reader_changes_its_build_and_resumes_from_the_spool(site, builds):
    writing, reading = builds
    settings = {"keep_for": "view, thin variables=u stride=2", "spool": "spool"}
    writer = writing.start(site, "write", 3, settings, steps=5)
    assert writing.start(site, "read", 1, until=0).report()["steps"] == [0]
    assert reading.start(site, "read", 2).report()["steps"] == WHOLE_STEPS[1:]
    assert reading.start(site, "read_narrowed", 1).report()["steps"] == WHOLE_STEPS
    writer.finish()


def test_a_replay_serves_a_reader_of_the_other_build(site, builds):
    writing, reading = builds
    writing.start(site, "write", 3, {"keep_for": "view", "spool": "spool", "linger": "1s"}, steps=5).finish()
    replay = site.start(writing.command, "replay", "run.toml", "spool")
    assert reading.start(site, "read", 2).report()["steps"] == WHOLE_STEPS
    replay.finish()


@pytest.mark.parametrize("retain", ["all", "subscribed"])
def test_a_reader_steers_and_its_subscriptions_reach_the_writer(site, builds, retain):
    writing, reading = builds
    writer = writing.start(site, "write_steered", 1, {"retain": retain})
    reading.start(site, "steer", 1).finish()
    writer.finish()


@pytest.mark.parametrize("ending", ["abort", "kill"])
def test_a_reader_learns_which_rank_of_the_writer_was_lost(site, builds, ending):
    writing, reading = builds
    settings = {"keep_for": "view", "peer_timeout": "5s" if ending == "kill" else "60s"}
    writer = writing.start(site, "write", 3, settings, steps=2, ending="abort")
    reader = reading.start(site, "read", 2)
    reader.wait_for("has step 1.")
    writer.ranks[1].send(signal.SIGKILL if ending == "kill" else signal.SIGUSR1)
    assert_has(reader.report(), {"steps": [0, 1], "lost": ["sim", 1]})


def test_a_reader_learns_why_a_step_is_void_and_goes_on(site, builds):
    writing, reading = builds
    writer = writing.start(site, "write_flawed", 2, {"keep_for": "view"})
    reader = reading.start(site, "read_flawed", 1)
    reader.finish()
    writer.finish()
    assert '"u"' in reader.wait_for("void:")[0] and reader.wait_for("goes on") == ["goes on to [1]"]


def start_group(site, builds, settings, **arguments):
    return [
        build.start(site, "exchange", 2, settings, job=job, **arguments)
        for build, job in zip(builds, ["first", "second"], strict=True)
    ]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_old_and_new_jobs_form_a_group(site, builds, transport):
    first, second = start_group(site, builds, {"transport": transport})
    first.finish()
    second.finish()
    assert len({*first.wait_for("bits"), *second.wait_for("bits")}) == 1


def test_a_group_names_the_rank_that_died_and_goes_on(site, builds):
    first, second = start_group(site, builds, {"peer_timeout": "5s"}, dying=3)
    first.wait_for("exchanged")
    second.wait_for("exchanged")
    second.ranks.pop().send(signal.SIGKILL)
    for job in (first, second):
        job.finish()
        assert set(job.wait_for("lost:")) == {"lost: second 1"}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_jobs_use_the_hub_of_the_other_build(site, builds, transport):
    """The hub relays between two jobs of the other build, and then between one of each."""
    hosting, other = builds
    settings = {"hub": hosting.start_hub(site), "route": "hub", "transport": transport}
    stream(site, other, other, settings, settings)
    for job in start_group(site, builds, settings):
        job.finish()


def test_a_job_reaches_the_hub_of_the_other_build_through_its_pipe(site, builds):
    hosting, other = builds
    hub = hosting.start_hub(site)
    via = f"env PATH={hosting.command.parent}{os.pathsep}/usr/bin"
    stream(site, hosting, other, {"hub": hub}, {"via": via, "route": "hub"})


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_joined_hubs_carry_a_stream_and_either_command_shows_its_status(site, builds, transport):
    writing, reading = builds
    first = writing.start_hub(site)
    second = reading.start_hub(site, "--join", first, SLABWIRE_TRANSPORT=transport)
    settings = {"route": "hub", "transport": transport, "keep_for": "view"}
    writer = writing.start(site, "write", 3, {"hub": first, **settings}, steps=5, width=WIDTH, ending="wait")
    reader = reading.start(site, "read", 2, {"hub": second, **settings}, width=WIDTH, until=4, then="wait")
    reader.wait_for("has step 4.")
    for build in builds:
        jobs = build.status(site, SLABWIRE_HUB=first)
        assert_has(jobs["sim"], {"ranks": 3, "newest": 4, "readers": [{"job": "view", "policy": "all"}]})
        assert_has(jobs["view"], {"ranks": 2, "source": "sim", "route": {"hubs": 2}})
        assert ["u", [6, WIDTH]] in [[each["name"], each["shape"]] for each in jobs["sim"]["variables"]]
    reader.go_on()
    writer.go_on()
    assert reader.report()["steps"] == WHOLE_STEPS
    writer.finish()


def test_status_and_doctor_find_a_job_of_the_other_build_with_no_hub(site, builds):
    writing, asking = builds
    writing.start(site, "write", 3, steps=2, ending="wait").wait_for("written")
    eventually(lambda: asking.status(site).get("sim", {}).get("newest") == 1, "the writer's last step")
    assert "Job sim" in site.run(asking.command, "doctor", "run.toml")


def test_an_old_and_a_new_site_tune_together(site):
    sides = [
        site.start(OLD.command, "tune", "run.toml", "sim"),
        site.start(NEW.command, "tune", "run.toml", "view"),
    ]
    for side in sides:
        assert "run.tuned.toml" in side.finish()


def test_an_old_reader_gets_the_arrays_of_a_new_writer_s_mesh(site):
    writing = site.start("mpiexec", "-n", 3, sys.executable, PROGRAMS / "meshes.py", "write")
    script = """import slabwire
assert not hasattr(slabwire, "Mesh")
with slabwire.Reader("run.toml", policy="all") as reader:
    reader.subscribe("roof/T")
    for step in reader:
        print(step.get("roof/cells/quad").tolist(), step.get("roof/points")[:, 0])
        print(step["roof/T"][-1], step.get("rho/level0").sum())
"""
    printed = site.run(sys.executable, "-c", script, PYTHONPATH=str(RELEASED / "python"))
    assert printed == "[[0, 1, 2, 3], [0, 1, 2, 3]] [0. 2. 2. 0. 1. 2. 4. 4. 2. 3.]\n23.0 10.0\n"
    writing.finish()


def test_an_old_writer_loses_nothing_under_a_relative_bound_and_is_named_when_asked_to_reduce(site, coupling):
    script = """import numpy, slabwire
with slabwire.Writer("run.toml", keep_for=["view"]) as writer, writer.step() as step:
    step.put("u", numpy.arange(1000) / 7)
"""
    writing = site.start(sys.executable, "-c", script, PYTHONPATH=str(RELEASED / "python"))
    with slabwire.Reader(coupling, policy="all", compression="1%") as reader:
        reader.subscribe("u")
        reader.subscribe("u", label="stats", reduce=slabwire.Stats())
        step = reader.next(60)
        assert step["u"].tolist() == [place / 7 for place in range(1000)]
        with pytest.raises(slabwire.InvalidArgument, match="needs a newer writer"):
            step["stats"]
        assert reader.next(60) is None
    writing.finish()
