"""What is particular to the Python package."""

import contextlib
import gc
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import slabwire
from sites import PATIENCE

CUBE = np.arange(4 * 5 * 6).reshape(4, 5, 6)


@contextlib.contextmanager
def step_of(coupling, subscriptions=None, **arrays):
    """One step that holds these arrays, as a reader gets it."""
    with slabwire.Writer(coupling) as writer, slabwire.Reader(coupling) as reader:
        with writer.step() as step:
            for name, array in arrays.items():
                step.put(name, array)
        for name, selection in (subscriptions or {}).items():
            reader.subscribe(name, selection)
        yield reader.next(PATIENCE)


def test_any_strides_order_and_byte_order_go_in(coupling):
    views = [CUBE.T, CUBE[::-1, 1::2, ::-3], np.broadcast_to(CUBE[0, 0], (3, 6)), CUBE[:0], CUBE[1, 2, 3]]
    views += [CUBE.astype(dtype) for dtype in ["?", "i1", ">i2", "u4", ">u8", "f4", ">f8", "c8", ">c16"]]
    views += [np.zeros(5, "u1,f8")["f1"], [[1.5, 2]], 7]
    with step_of(coupling, **{f"v{n}": view for n, view in enumerate(views)}) as step:
        for n, view in enumerate(map(np.asarray, views)):
            got = step.get(f"v{n}")
            assert got.dtype == view.dtype.newbyteorder("=") and np.array_equal(got, view)


def test_no_temporary_is_made_going_in_or_coming_out(coupling):
    block = np.ones((1000, 2000), ">f8").T[::2]
    tracemalloc.start()
    with step_of(coupling, {"u": ...}, u=block) as step:
        assert np.shares_memory(step["u"], step["u"])
    assert tracemalloc.get_traced_memory()[1] < block.nbytes / 10
    tracemalloc.stop()


def test_selections_mean_what_they_mean_in_numpy(coupling):
    s = np.s_
    selections = [
        2,
        s[-1, ::-2],
        s[..., 1],
        s[None, 1:, None, -3:99],
        s[3:1],
        s[1, 2, 3],
        (),
        s[10**30 :: -(10**30)],
    ]
    for selection in selections:
        with step_of(coupling, {"u": selection}, u=CUBE) as step:
            assert np.array_equal(step["u"], CUBE[selection]) and step["u"].shape == CUBE[selection].shape
            assert np.array_equal(CUBE[step.selection("u")], CUBE[selection])
    slab = slabwire.Hyperslab(start=(0, 1, 0), stride=(1, 2, 3), count=(1, 2, 2), block=(1, 1, 2))
    with step_of(coupling, {"u": slab}, u=CUBE) as step:
        assert (
            np.array_equal(step["u"], CUBE[np.ix_([0], [1, 3], [0, 1, 3, 4])]) and step.selection("u") == slab
        )


def test_arrays_outlive_their_reader_and_later_steps(coupling):
    with (
        slabwire.Writer(coupling, keep_for="view") as writer,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        reader.subscribe("u")
        kept = []
        for index in range(20):
            with writer.step(index=2 * index) as step:
                step.put("u", np.full(300_000, index))
            kept.append(reader.next(PATIENCE)["u"][::1000])
    del reader
    gc.collect()
    kept[0] += 0
    assert [set(array) for array in kept] == [{index} for index in range(20)]


def test_read_into_fills_a_buffer_of_any_strides_and_refuses_a_misfit(coupling):
    with step_of(coupling, {"u": 1}, u=CUBE, v=CUBE[0]) as step:
        out = np.zeros((6, 10))
        step.read_into("u", out.T[::2])
        step.read_into("v", out.T[1::2])
        assert np.array_equal(out.T[::2], CUBE[1]) and np.array_equal(out.T[1::2], CUBE[0])
        for misfit in (np.zeros((1, 5, 6)), np.zeros((5, 6), "i1"), []):
            with pytest.raises(ValueError, match=r"'u' is int64 \(5, 6\)"):
                step.read_into("u", misfit)


def test_mistakes_raise_slabwire_errors_that_are_also_the_usual_ones(coupling):
    with pytest.raises(slabwire.ConfigError, match='did you mean "memory"'):
        slabwire.Writer(coupling, memroy="1 GiB")
    with pytest.raises(slabwire.Error, match="give both"):
        slabwire.Writer(coupling, rank=0)
    with slabwire.Writer(coupling) as writer, slabwire.Reader(coupling) as reader:
        with pytest.raises(TimeoutError, match="sim"):
            reader.next(timeout=0.01)
        for selection in ([1, 2], 1.5, True, np.s_[::0], "u"):
            with pytest.raises(slabwire.InvalidArgument):
                reader.subscribe("u", selection)
        with pytest.raises(slabwire.InvalidArgument, match="attribute 'bad'"):
            writer.describe("u", bad={})
        reader.subscribe("u", 9)
        with writer.step() as step:
            for data, place in [(["a"], {}), ([1], {"shape": 4}), ([1], {"shape": 4, "start": -1})]:
                with pytest.raises(slabwire.InvalidArgument):
                    step.put("u", data, **place)
            step.put("u", [1.0], shape=4, start=1)
        with pytest.raises(slabwire.UsageError, match="has ended"):
            step.put("u", [1])
        step = reader.next(PATIENCE)
        with pytest.raises(KeyError, match='^step 0 has no "w"'):
            step["w"]
        with pytest.raises(ValueError, match="index 9"):
            step["u"]
    with pytest.raises(slabwire.UsageError, match="closed"):
        reader.next()


def test_an_exception_voids_the_step_and_then_aborts_the_run(coupling):
    with slabwire.Reader(coupling, policy="all") as reader:
        reader.subscribe("u")
        with pytest.raises(ZeroDivisionError), slabwire.Writer(coupling, keep_for="view") as writer:
            with writer.step():
                pass
            assert reader.next(PATIENCE).index == 0
            with contextlib.suppress(ZeroDivisionError), writer.step() as step:
                step.put("u", 1 / 0)
            with writer.step() as step:
                step.put("u", [1.0], shape=4, start=1)
            step = reader.next(PATIENCE)
            assert (step.index, step.skipped, step.missing("u")) == (2, 1, 3)
            raise ZeroDivisionError
        with pytest.raises(slabwire.PeerLost) as lost:
            reader.next(PATIENCE)
        assert (lost.value.job, lost.value.rank, lost.value.step) == ("sim", 0, 3)


def test_other_threads_run_while_one_waits(coupling):
    def write():
        with slabwire.Writer(coupling, keep_for="view") as writer, writer.step():
            pass

    with slabwire.Reader(coupling, policy="all") as reader:
        threading.Timer(0.2, write).start()
        assert reader.next(PATIENCE).index == 0


@pytest.mark.parametrize(
    "wait",
    [
        "slabwire.Reader('run.toml').next()",
        "slabwire.Reader('run.toml').variables()",
        "w = slabwire.Writer('run.toml', keep_for='x', linger='1h')\nwith w.step(): pass\nw.close()",
        "w = slabwire.Writer('run.toml', keep_for='x', memory='64 KiB')\nwhile 1:\n with w.step(): pass",
    ],
)
def test_every_wait_answers_ctrl_c(site, wait):
    program = site.start(sys.executable, "-c", f"import slabwire\n{wait}")
    program.line_with(" wait")
    program.send(signal.SIGINT)
    assert "KeyboardInterrupt" in program.finish(succeeds=False)


def test_hyperslabs_combine_as_sets_and_a_section_can_be_dealt(coupling):
    a = slabwire.Hyperslab((0, 0, 0), stride=(2, 1, 2), count=(2, 5, 3))
    b = slabwire.Hyperslab((1, 1, 1), block=(3, 2, 4))
    in_a = np.isin(CUBE, CUBE[::2, :, ::2])
    in_b = np.isin(CUBE, CUBE[1:, 1:3, 1:5])
    cases = [(a | b, in_a | in_b), (a & b, in_a & in_b), (a - b, in_a & ~in_b), (a ^ b, in_a ^ in_b)]
    with step_of(coupling, {"u": a | b}, u=CUBE) as step:
        assert step.selection("u") == slabwire.Hyperslab.union(iter([b, a]))
        for selection, mask in cases:
            assert np.array_equal(step.get("u", selection), CUBE[mask]) and len(selection) == mask.sum()
        dealt = slabwire.Distribution([2, "block"], grid=(2, 2), rank=1)
        assert np.array_equal(step.get("u", dealt[1, ::-1]), CUBE[1, ::-1][[0, 1, 4], 3:])
        with pytest.raises(slabwire.InvalidArgument, match="is for 2 axes"):
            step.get("u", dealt)
    assert slabwire.Distribution.scalapack([1, 0, 10, 7, 3, 2, 1, 0, 6], (2, 2), (0, 1)).local_shape() == (
        3,
        4,
    )
    for mistake in (
        lambda: a | slabwire.Hyperslab(0),
        lambda: a | np.s_[1],
        lambda: slabwire.Hyperslab(0, 0, 2),
    ):
        with pytest.raises(slabwire.InvalidArgument):
            mistake()
