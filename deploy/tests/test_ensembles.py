"""Many sources at once: `Ensemble`, and readers under asyncio."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import slabwire
from pages import put
from sites import BIN


def simulate(coupling, name, steps, **settings):
    """Returns the thread that closes the writer."""
    writer = slabwire.Writer(coupling, job=name, keep_for=["train"], **settings)
    for index in range(steps):
        put(writer, u=np.full(4, index), name=np.frombuffer(name.encode(), np.uint8))
    closing = threading.Thread(target=writer.close)
    closing.start()
    return closing


@pytest.mark.parametrize("has_hub", [False, True])
def test_every_step_of_sources_that_come_and_go_arrives_in_its_order(site, coupling, has_hub):
    settings = {}
    if has_hub:
        hub = site.start(BIN / "slabwire", "hub", "run.toml", "--listen", "127.0.0.1:0")
        settings["hub"] = hub.line_with("127.0.0.1:").split()[-1]
    closings = [simulate(coupling, f"sim{number}", 5, **settings) for number in range(6)]
    seen = {}
    with (
        slabwire.Writer(coupling, job="other", **settings),
        slabwire.Ensemble(coupling, "train", "sim*", 12, "all", **settings) as ensemble,
    ):
        ensemble.subscribe("u", np.s_[:2])
        for step in ensemble:
            assert bytes(step.get("name")).decode() == step.source
            seen.setdefault(step.source, []).append(step["u"].tolist())
            if step.index == 4 and len(closings) < 12:
                closings.append(simulate(coupling, f"sim{len(closings)}", 5, **settings))
    assert seen == {f"sim{number}": [[index] * 2 for index in range(5)] for number in range(12)}
    assert ensemble.found == ensemble.ended == set(seen) and not ensemble.lost
    for closing in closings:
        closing.join()


def test_a_silent_source_holds_up_no_other_and_a_lost_one_is_named_and_may_come_again(coupling):
    with slabwire.Ensemble(coupling, "train", ["a", "b"], policy="all") as ensemble:
        with pytest.raises(TimeoutError, match="a source to start"):
            ensemble.next(0.1)
        silent = slabwire.Writer(coupling, job="a", keep_for=["train"])
        put(silent, u=0)
        assert ensemble.next(60).source == "a"
        simulate(coupling, "b", 3)
        assert [ensemble.next(60).source for _ in range(3)] == ["b"] * 3
        silent.abort()
        simulate(coupling, "a", 1)
        with pytest.warns(UserWarning, match="goes on without 'a'"):
            assert ensemble.next(60).source == "a"
        assert isinstance(ensemble.lost["a"], slabwire.PeerLost)
        threading.Timer(0.1, ensemble.stop).start()
        assert list(ensemble) == []


def test_steps_that_the_user_never_got_stay_kept(coupling):
    closings = [simulate(coupling, name, 2) for name in "ab"]
    seen = []
    for _ in range(4):
        with slabwire.Ensemble(coupling, "train", "[ab]", policy="all") as ensemble:
            step = ensemble.next(60)
            seen.append((step.source, step.index))
    assert sorted(seen) == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    for closing in closings:
        closing.join()


def test_an_ensemble_that_is_dropped_makes_way_for_another(coupling):
    closing = simulate(coupling, "a", 1)
    assert slabwire.Ensemble(coupling, "train", policy="all").next(60).index == 0
    with slabwire.Ensemble(coupling, "train", count=1, policy="all") as ensemble:
        assert [step.index for step in ensemble] == [0]
    closing.join()


def test_a_run_that_was_killed_long_ago_is_not_found(site, coupling):
    dying = "import os, slabwire; writer = slabwire.Writer('run.toml', job='old'); os._exit(0)"
    site.run(sys.executable, "-c", dying)
    closing = simulate(coupling, "new", 1)
    with slabwire.Ensemble(coupling, "train", count=1, policy="all") as ensemble:
        assert len(list(ensemble)) == 1 and ensemble.found == {"new"}
    closing.join()


def test_a_coupling_file_that_is_not_there_is_an_error(tmp_path):
    with (
        pytest.raises(slabwire.ConfigError, match=r"absent\.toml"),
        slabwire.Ensemble(tmp_path / "absent.toml") as ensemble,
    ):
        ensemble.next(60)


def test_more_readers_than_asyncio_has_threads_wait_at_once_and_cancelling_loses_nothing(coupling):
    async def indices(source):
        found = []
        with slabwire.Reader(coupling, "train", source, "all") as reader:
            while len(found) < 2:
                waiting = asyncio.ensure_future(anext(reader))
                await asyncio.wait([waiting], timeout=0.5)
                if waiting.cancel():
                    await asyncio.wait([waiting])
                else:
                    found.append(waiting.result().index)
            return found + [step.index async for step in reader]

    async def main():
        tasks = [asyncio.create_task(indices(f"sim{number}")) for number in range(10)]
        await asyncio.wait(tasks, timeout=0.6)
        for number, task in reversed(list(enumerate(tasks))):
            simulate(coupling, f"sim{number}", 4)
            assert await task == [0, 1, 2, 3]

    # Playwright may have left a loop running on this thread.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, main()).result()
