"""The sections on sending less: reductions, the codecs beside their peers, and the page for a large field."""

import itertools
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import iris_sample_data
import netCDF4
import numpy as np
import pcodec
import zfpy
from numpy.typing import NDArray
from pysz import sz, szConfig, szErrorBoundMode

import slabwire
from harness import BENCH, REPEATS, couple
from sites import BIN, Site, Word, eventually, two_sites
from streams import simulated_field

Field = NDArray[Any]

#: A compressed size in bytes, and the seconds to encode and to decode.
Outcome = tuple[float, float, float]


def median_seconds(action: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(action, number=1, repeat=7))


def reductions(folder: Path) -> Iterator[str]:
    """A `get` of each reduction of a 256^3 field on one node, with one worker, beside a memcpy of the field"""
    kinds = {
        "Stats()": slabwire.Stats(),
        "Histogram(256, range)": slabwire.Histogram(256, (-5, 5)),
        "Mean(0)": slabwire.Mean(0),
        "Coarsen(4)": slabwire.Coarsen(4),
        "Where(4.5)": slabwire.Where(4.5),
    }
    with Site(folder) as site:
        for dtype in (np.float64, np.float32):
            field = np.random.default_rng(1).normal(size=(256,) * 3).astype(dtype)
            copy = field.copy()
            file = couple(site, "--keep-for", "view")
            with (
                slabwire.Writer(file, interface=site.address) as writer,
                slabwire.Reader(file, policy="all", interface=site.address) as reader,
            ):
                speeds: dict[str, list[float]] = {name: [] for name in kinds}
                # The writer remembers a step's results, so each turn needs a new step.
                for _ in range(3 * REPEATS):
                    with writer.step() as opened:
                        opened.put("u", field)
                    step = reader.next()
                    assert step
                    for name, kind in kinds.items():
                        start = time.perf_counter()
                        np.copyto(copy, field)
                        copied = time.perf_counter()
                        step.get("u", reduce=kind)
                        speeds[name].append((copied - start) / (time.perf_counter() - copied))
            yield f"{field.dtype}: " + ", ".join(
                f"{name} {statistics.median(own):.2f}x" for name, own in speeds.items()
            )
    with two_sites("wan", folder) as sites:
        file = couple(sites.sim, "--keep-for", "view")
        for rank in range(8):
            sites.sim.start(BENCH, "write", file, "--size", 256, "--steps", 60, "--rank", rank, "--ranks", 8)
        before = sites.sim.sent_bytes()
        sites.vis.run(sys.executable, Path(__file__).resolve().with_name("summing.py"), file)
        sent = (sites.sim.sent_bytes() - before) / 60
    yield f"Stats() and Histogram(256) from 8 ranks: {sent:.0f} bytes a step, with handshakes and IP headers"


def model_output(file: str, name: str) -> Field:
    with netCDF4.Dataset(f"{iris_sample_data.path}/{file}.nc") as dataset:
        return np.ascontiguousarray(dataset[name][:])


def timed(encode: Callable[[], Any], decode: Callable[[Any], object]) -> Outcome:
    encoded = encode()
    return len(encoded), median_seconds(encode), median_seconds(lambda: decode(encoded))


def by_slabwire(site: Site, field: Field, bound: float) -> Outcome:
    field.tofile(site.folder / "field")
    options = ("--shape", *field.shape, "--save", "restored", *(("--bound", repr(bound)) if bound else ()))
    found = site.start(BENCH, "codec", "field", *options).figures()
    restored = np.fromfile(site.folder / "restored", field.dtype).reshape(field.shape)
    assert np.abs(restored.astype(float) - field).max() <= bound
    return found["bytes"], found["encode"], found["decode"]


def by_sz3(field: Field, bound: float) -> Outcome:
    config = szConfig()
    config.errorBoundMode = szErrorBoundMode.ABS
    config.absErrorBound = bound
    return timed(
        lambda: sz.compress(field, config)[0], lambda own: sz.decompress(own, field.dtype, field.shape)
    )


def by_zfp(field: Field, bound: float) -> Outcome:
    return timed(lambda: zfpy.compress_numpy(field, tolerance=bound), zfpy.decompress_numpy)


def by_pco(field: Field) -> Outcome:
    return timed(
        lambda: pcodec.standalone.simple_compress(field.ravel(), pcodec.ChunkConfig()),
        pcodec.standalone.simple_decompress,
    )


def codecs(folder: Path) -> Iterator[str]:
    """Each codec's ratio, and its nanoseconds a value to encode and to decode, on one thread"""
    with Site(folder) as site:
        fields = {
            "A1B": model_output("A1B_north_america", "air_temperature"),
            "hybrid": model_output("hybrid_height", "air_potential_temperature"),
            "own": np.fromfile(simulated_field(site)).reshape(128, 128, 128),
        }
        for (name, field), part in itertools.product(fields.items(), (1e-2, 1e-3, 1e-4, 0)):
            bound = part * float(np.ptp(field))
            rivals = (
                {"SZ3": by_sz3(field, bound), "ZFP": by_zfp(field, bound)} if part else {"pco": by_pco(field)}
            )
            yield f"{name:6} {part or 'lossless':8}" + "".join(
                f"   {rival} {field.nbytes / size:5.2f}x"
                f" {1e9 * encode / field.size:4.1f} {1e9 * decode / field.size:4.1f}"
                for rival, (size, encode, decode) in {
                    "Slabwire": by_slabwire(site, field, bound),
                    **rivals,
                }.items()
            )


def large(folder: Path) -> Iterator[str]:
    """The page for a 512^3 field of float32 on far, which holds each cell's distance from the middle"""
    here = Path(__file__).resolve().parent
    with two_sites("far", folder) as sites:
        file = couple(sites.sim)
        sites.sim.start(sys.executable, here / "ball.py", file).line_with("put")

        command = (sys.executable, here / "first_picture.py", BIN / "slabwire-view", file)
        turns = [sites.vis.start(*command).figures() for _ in range(5)]
        for key, event in {
            "opened": "a page that is opened has its first picture",
            "first": "from the visualizer's own start, it comes",
            "sharp": "and is sharp",
        }.items():
            seconds = sorted(turn[key] for turn in turns)
            yield f"{event} after {seconds[2]:.2f} s ({seconds[0]:.2f} to {seconds[4]:.2f})"

        def bytes_for(*options: Word) -> int:
            before = sites.sim.sent_bytes()
            pictures = Path(tempfile.mkdtemp(dir=folder))
            view = sites.vis.start(BIN / "slabwire-view", file, "--no-mpi", "--frames", pictures, *options)
            eventually(lambda: list(pictures.glob("*.png")), "the picture")
            view.stop()
            return sites.sim.sent_bytes() - before

        slices = bytes_for("--no-volume")
        for radius in (128, 200):
            share = (bytes_for("--isovalue", radius) - slices) / (4 * 512**3)
            yield f"a sphere of radius {radius} costs {share:.1%} of the field's bytes, with IP headers"
