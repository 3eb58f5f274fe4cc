"""Reductions give what NumPy gives, however the writer's ranks hold the array."""

import threading
import warnings

import numpy as np
import pytest

import slabwire
from cube import tetrahedra
from sites import BIN, eventually
from slabwire import Coarsen, Distribution, Histogram, Hyperslab, Max, Mean, Min, Stats, Sum, Where
from test_meshes import LANGUAGES, put_cube, ranks_of, temperature

FOLDS = {"mean": np.nanmean, "sum": np.nansum, "min": np.nanmin, "max": np.nanmax}


def assert_stats(stats, array):
    values = array[~np.isnan(array)].astype(float)
    assert stats["count"] == len(values)
    if not len(values):
        assert np.isnan(stats["mean"]) and stats["argmin"] == stats["argmax"] == -1
        return
    assert (stats["min"], stats["max"]) == (values.min(), values.max())
    assert (stats["argmin"], stats["argmax"]) == (np.nanargmin(array), np.nanargmax(array))
    assert np.allclose(
        [stats["mean"], stats["variance"]], [values.mean(), values.var()], rtol=1e-11, atol=1e-13
    )


def folded(fold, array, axes=None):
    with warnings.catch_warnings(action="ignore"):
        return FOLDS[fold](array.astype(float), axes)


def coarsened(array, factors, fold):
    padded = np.pad(
        array.astype(float),
        [(0, -n % f) for n, f in zip(array.shape, factors, strict=True)],
        constant_values=np.nan,
    )
    blocks = padded.reshape([m for n, f in zip(padded.shape, factors, strict=True) for m in (n // f, f)])
    return folded(fold, blocks, tuple(range(1, blocks.ndim, 2)))


def assert_all_reductions(step, selection, array, rng):
    """`array` is what is selected, with NaN for all that is left out."""

    def get(reduction):
        return step.get("u", selection, 60, reduce=reduction)

    values = array[~np.isnan(array)]
    assert_stats(get(Stats()), array)
    assert np.array_equal(get(Histogram(7)), np.histogram(values, 7)[0])
    assert np.array_equal(get(Histogram(30, (-0.3, 1.2))), np.histogram(values, 30, (-0.3, 1.2))[0])
    found = get(Where(0.1, 0.7))
    assert np.array_equal(found["index"], np.flatnonzero((array >= 0.1) & (array <= 0.7)))
    assert np.array_equal(found["value"], array.ravel()[found["index"]])
    for fold, kind in zip(FOLDS, (Mean, Sum, Min, Max), strict=True):
        axes = tuple(np.flatnonzero(rng.random(array.ndim) < 0.5) - rng.choice([0, array.ndim]))
        factors = rng.integers(1, 6, array.ndim)
        pairs = [(kind(), folded(fold, array)), (kind(axes), folded(fold, array, axes))]
        for reduction, expected in [*pairs, (Coarsen(factors, fold), coarsened(array, factors, fold))]:
            np.testing.assert_allclose(get(reduction), expected, rtol=1e-12, atol=1e-12, strict=True)


def random_field(rng, shape, dtype):
    """Its values repeat, so that several cells share each extreme."""
    field = rng.normal(size=shape).round(1).astype(dtype)
    field[rng.random(shape) < 0.1] = np.nan
    field[rng.random(shape) < 0.1] = -999
    return field


SELECTIONS = [np.s_[...], np.s_[1::2, :, ::3], np.s_[::-1, 3, 9:2:-2], np.s_[2:3, None, 4:, 5]]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("count", [1, 5, 40])
def test_blocks_may_overlap_and_leave_holes_and_ranks_may_have_none(coupling, count, dtype):
    rng = np.random.default_rng(count)
    shape = (9, 14, 23)
    with (
        ranks_of(slabwire.Writer, coupling, count, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        writers[0].describe("u", _FillValue=-999)
        for _ in range(3):
            whole = np.full(shape, np.nan, dtype)
            for writer in reversed(writers):
                with writer.step() as step:
                    if writer is writers[0] or rng.random() < 0.8:
                        start = rng.integers(0, shape) // 2
                        block = random_field(rng, rng.integers(1, shape - start + 1), dtype)
                        step.put("u", block, shape, start)
                        whole[tuple(map(slice, start, start + block.shape))] = np.where(
                            block == -999, np.nan, block
                        )
            step = reader.next(60)
            for selection in SELECTIONS:
                assert_all_reductions(step, selection, whole[selection], rng)
            mask = np.zeros(shape, bool)
            mask[:4, :5, :6] = mask[2:8, 3:9, 1:20] = True
            union = Hyperslab((0, 0, 0), block=(4, 5, 6)) | Hyperslab((2, 3, 1), block=(6, 6, 19))
            assert_all_reductions(step, union, whole[mask], rng)
            assert_stats(step.get("u", np.s_[3:3], reduce=Stats()), whole[3:3])


def test_a_cyclic_array_with_weights(coupling):
    rng = np.random.default_rng(1)
    whole = rng.normal(size=(30, 41))
    area = rng.random(41)
    with (
        ranks_of(slabwire.Writer, coupling, 6, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        for rank, writer in enumerate(writers):
            own = np.ix_(np.arange(30) // 4 % 2 == rank // 3, np.arange(41) // 3 % 3 == rank % 3)
            dealt = Distribution([4, 3], grid=(2, 3), rank=rank)
            with writer.step() as step:
                step.put("u", whole[own], whole.shape, distribution=dealt)
                step.put("area", np.broadcast_to(area, whole.shape)[own], whole.shape, distribution=dealt)
        step = reader.next(60)
        assert_all_reductions(step, np.s_[1:, ::2], whole[1:, ::2], rng)
        assert np.allclose(step.get("u", reduce=Mean(1, "area")), np.average(whole, 1, area))
        assert np.allclose(step.get("u", np.s_[5:9], reduce=Sum(weights="area")), (whole[5:9] * area).sum())


def test_the_variance_is_stable_beside_a_large_mean_and_integers_lose_their_fill(coupling):
    noise = np.random.default_rng(2).normal(size=(4, 50_000))
    with (
        ranks_of(slabwire.Writer, coupling, 4, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        for rank, writer in enumerate(writers):
            writer.describe("count", fill_value=-1)
            writer.put_static("latitude", [[1.0], [2], [3], [4]])
            with writer.step() as step:
                step.put("u", 1e9 + noise[rank : rank + 1], noise.shape, (rank, 0))
                step.put("count", np.int16([rank, -1]), (9,), (2 * rank,))
        step = reader.next(60)
        assert step.get("u", reduce=Stats())["variance"] == pytest.approx((1e9 + noise).var(), rel=1e-7)
        assert step.get("count", reduce=Stats()).tolist() == (4, 0, 3, 1.5, 1.25, 0, 6)
        weighted = np.average(1e9 + noise, 0, [1, 2, 3, 4])
        assert np.allclose(step.get("u", reduce=Mean(0, "latitude")), weighted, rtol=1e-15)


def put_ramp(writers, steps):
    for index in range(steps):
        for rank, writer in enumerate(writers):
            with writer.step() as step:
                step.put("u", np.arange(1000.0) + 1000 * rank + index, (1000 * len(writers),), (1000 * rank,))


def test_the_bytes_that_cross_do_not_grow_with_the_writer_s_ranks(coupling):
    def bytes_a_step(count):
        with (
            ranks_of(slabwire.Writer, coupling, count, keep_for=["view"]) as writers,
            slabwire.Reader(coupling, policy="all") as reader,
        ):
            reader.subscribe("u", label="s", reduce=Stats())
            reader.subscribe("u", label="h", reduce=Histogram(100))
            put_ramp(writers, 3)
            for index in range(3):
                step = reader.next(60)
                assert step["s"]["max"] == 1000 * count - 1 + index
                assert step["h"].tolist() == [10 * count] * 100
            return reader.received_bytes / 3

    assert 0 < bytes_a_step(1) == bytes_a_step(50) < 1000


def test_reductions_are_replayed_from_the_spool(site, coupling):
    with ranks_of(
        slabwire.Writer, coupling, 3, keep_for=["view"], spool=site.folder / "spool", linger="0s"
    ) as writers:
        put_ramp(writers, 2)
    site.start(BIN / "slabwire", "replay", "run.toml", "spool")
    with slabwire.Reader(coupling, policy="all") as reader:
        reader.subscribe("u", reduce=Coarsen(1500, "max"))
        for index in range(2):
            step = reader.next(60)
            assert step["u"].tolist() == [1499 + index, 2999 + index]
            assert step.get("u", np.s_[990:1010], reduce=Mean()) == 999.5 + index


def test_a_writer_that_retains_only_what_is_subscribed_answers_too(coupling):
    with (
        ranks_of(slabwire.Writer, coupling, 2, retain="subscribed") as writers,
        slabwire.Reader(coupling) as reader,
    ):
        reader.subscribe("u", np.s_[900:1100:2], label="s", reduce=Stats())
        for _ in range(600):
            put_ramp(writers, 1)
            try:
                stats = reader.next(0.1)["s"]
                break
            except (slabwire.Timeout, KeyError):
                continue
        assert_stats(stats, np.arange(900.0, 1100, 2))


def test_the_fields_of_a_mesh_are_reduced_without_their_ghosts(coupling):
    with (
        ranks_of(slabwire.Writer, coupling, 2, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        put_cube(writers, 4)
        for rank, writer in enumerate(writers):
            with writer.step() as step:
                step.put_mesh("atoms", np.zeros((3, 3)), ghosts=[False, False, True])
                step.put_field("atoms", "charge", [1.0 + rank, 3, 99])
                step.put_field("atoms", "mass", [1.0, 2, 99])
        points = np.concatenate([tetrahedra(4, rank, 2)[0] for rank in range(2)])
        step = reader.next(60)
        assert_stats(step.get("cube/T", reduce=Stats()), temperature(points))
        assert np.allclose(step.get("cube/centre", reduce=Mean(0)), 0.5)
        assert reader.next(60).get("atoms/charge", reduce=Mean(weights="atoms/mass")) == 15 / 6


def test_a_replay_does_not_take_one_piece_s_ghosts_for_another_s(site, coupling):
    settings = {"keep_for": ["view"], "spool": site.folder / "spool", "linger": "0s"}
    with ranks_of(slabwire.Writer, coupling, 2, **settings) as writers:
        for writer, ghosts in zip(writers, [None, [True, False]], strict=True):
            with writer.step() as step:
                step.put_mesh("atoms", np.zeros((2, 3)), ghosts=ghosts)
                step.put_field("atoms", "charge", [1.0, 2])
    site.start(BIN / "slabwire", "replay", "run.toml", "spool")
    with (
        slabwire.Reader(coupling, policy="all") as reader,
        pytest.raises(slabwire.InvalidArgument, match="ghosts for all pieces"),
    ):
        reader.next(60).get("atoms/charge", reduce=Sum())


def test_large_partial_results_are_combined_in_turns(coupling):
    u = np.random.default_rng(1).random((7, 300, 500), np.float32)
    with (
        ranks_of(slabwire.Writer, coupling, len(u), keep_for=["view"], memory="16 MiB") as writers,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        for rank, writer in enumerate(writers):
            with writer.step() as step:
                step.put("u", u[rank : rank + 1], u.shape, (rank, 0, 0))
        step = reader.next(60)
        assert np.allclose(step.get("u", reduce=Mean(0)), u.mean(0, float))
        with pytest.raises(slabwire.InvalidArgument, match="narrow its limits"):
            step.get("u", reduce=Where())
        assert len(step.get("u", reduce=Where(0.9, 1))) == np.count_nonzero(u >= 0.9)


def test_a_paused_run_answers_new_questions(coupling):
    with slabwire.Writer(coupling) as writer, slabwire.Reader(coupling) as reader:
        writer.steer()
        put_ramp([writer], 1)
        step = reader.next(60)
        reader.pause()
        has_answered = threading.Event()

        def steer():
            while not has_answered.is_set():
                writer.steer()

        steering = threading.Thread(target=steer)
        steering.start()
        try:
            eventually(lambda: reader.is_paused, "the pause")
            assert step.get("u", reduce=Max()) == 999
        finally:
            has_answered.set()
            reader.resume()
            steering.join()


def test_what_cannot_be_computed_is_named_and_the_step_goes_on(coupling):
    with (
        slabwire.Writer(coupling) as writer,
        slabwire.Reader(coupling, memory="16 MiB") as reader,
    ):
        reader.subscribe("u", label="all", reduce=Where())
        reader.subscribe("u", label="sum", reduce=Sum())
        with writer.step() as step:
            step.put("u", np.ones((2000, 1000), np.float32))
            step.put("short", np.ones(7))
            step.put("endless", [0, np.inf])
        step = reader.next(60)
        with pytest.raises(slabwire.InvalidArgument, match=r'"u" would take more than .* narrow its limits'):
            step["all"]
        for name, reduction, words in [
            ("u", Mean(2), r"axes \[2\], but the selection has the shape \[2000, 1000\]"),
            ("u", Mean((0, -2)), r"axes \[0, -2\]"),
            ("u", Mean(weights="short"), '"short", which is .* broadcast'),
            ("u", Mean(weights="w"), '"w", which the step lacks'),
            ("u", Coarsen((2, 2, 2)), r"factors \[2, 2, 2\]"),
            ("u", Coarsen(0), r"factors \[0\]"),
            ("u", Coarsen(2, "median"), '"median"'),
            ("u", Histogram(0), "0 bins"),
            ("u", Histogram(5, (2, 1)), "from 2 to 1"),
            ("u", Where(2, 1), "from 2 to 1"),
            ("u", "mean", "'mean'; give a reduction"),
            ("endless", Histogram(5), "from 0 to inf; give the histogram a finite range"),
        ]:
            with pytest.raises(slabwire.InvalidArgument, match=words):
                step.get(name, reduce=reduction)
        assert step["sum"] == 2e6


@pytest.mark.parametrize("language", [own for own in LANGUAGES if own != "python"])
def test_each_language_asks(site, coupling, compilers, language):
    """The reader prints the statistics, a histogram, the weighted means of the rows, block maxima, and what lies
    from 20 to 21. Fortran's places count from 1, so it takes 1 from them."""
    with ranks_of(slabwire.Writer, coupling, 2, keep_for=["view"]) as writers:
        for rank, writer in enumerate(writers):
            with writer.step() as step:
                step.put("u", [np.arange(4.0) + 20 * rank], (2, 4), (rank, 0))
                step.put("w", [1.0, 0, 0, 2])
        printed = site.run(*compilers.command("reductions", language))
    assert [line.strip() for line in printed.splitlines()] == [
        "8 0 23 0 7",
        "4 0 4",
        "2 22",
        "1 3 21 23",
        "4 20 5 21",
    ]
