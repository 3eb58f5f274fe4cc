"""The benchmarks. Each section prints a table; docs/performance.md has the method."""

import signal
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from exchanges import linked, messages
from harness import BENCH, MIB, REPEATS, couple, environment, figures, start_stream, take_turns
from paths import links
from reducing import codecs, large, reductions
from scale import blocks, crowd, ranks, spooled
from sites import BIN, PATIENCE, ROOT, Site, two_sites
from streams import age, compression, fairness, files, guest, plugin, relay, selections, sweep


def put(folder: Path) -> Iterator[str]:
    """put + end_step beside a memcpy of the block, medians of 60 steps. For a plane, retain is subscribed"""
    with Site(folder) as site:
        for size in (128, 200):
            for state in ("absent", "fast", "frozen", "plane 0", "plane 1", "plane 2"):
                settings = environment(
                    {"linger": "1s", "retain": "subscribed" if "plane" in state else "all"}
                )
                file = couple(site)
                arguments = ("--size", size, "--steps", 60, "--pause-ms", 40)
                writer = site.start(BENCH, "write", file, *arguments, **settings)
                if state != "absent":
                    reader = site.start(
                        BENCH, "read", file, "--policy", "latest", *f"--{state}".split() * ("plane" in state)
                    )
                    reader.line_with("attached")
                    if state == "frozen":
                        reader.send(signal.SIGSTOP)
                times = writer.figures()
                yield (
                    f"{size**3 * 8 / MIB:3.0f} MiB, reader {state:7} {times['put'] / times['memcpy']:5.3f}x"
                    f"   ({times['put'] * 1e3:.2f} ms against {times['memcpy'] * 1e3:.2f} ms;"
                    f" longest {times['longest_put'] * 1e3:.0f} ms; {times['skipped']} skipped)"
                )


def python(folder: Path) -> Iterator[str]:
    """A step from Python beside one from Rust, with no reader"""
    script = Path(__file__).resolve().with_name("write.py")
    with Site(folder) as site:
        for size in (32, 128, 200):
            rust = (BENCH, "write", couple(site), "--size", size, "--steps", 50, "--pause-ms", 20)
            commands = (rust, (sys.executable, script, couple(site), size, 50, 20))
            runs = [[site.start(*command).figures()["put"] for command in commands] for _ in range(REPEATS)]
            ours, theirs = (statistics.median(times) * 1e3 for times in zip(*runs, strict=True))
            yield f"{size**3 * 8 / MIB:6.2f} MiB  {theirs / ours:5.2f}x   ({theirs:.3f} ms against {ours:.3f} ms)"


def planes(folder: Path) -> Iterator[str]:
    """Bytes on the wire over bytes selected, for one plane of a 128^3 field, on wan"""
    with two_sites("wan", folder) as sites:
        for axis in range(3):
            before = sites.sim.sent_bytes()
            run = figures(start_stream(sites, 200, ("--plane", axis)))
            ratio = (sites.sim.sent_bytes() - before) / (run["steps"] * run["step_bytes"])
            yield f"axis {axis}   {ratio:5.3f}x"


def matrix(folder: Path) -> Iterator[str]:
    """A 4101 x 4096 matrix from cyclic(36) on 2 x 2 ranks to cyclic(128) on 1 x 3, on loopback"""
    modules = [ROOT / "bridge/c/fortran" / name for name in ("slabwire.F90", "slabwire_mpi.F90")]
    libraries = (BIN / "libslabwire_c.a", "-lscalapack-openmpi")
    with Site(folder) as site:
        site.run("mpifort", "-O2", *modules, ROOT / "bridge/bench/matrix.f90", *libraries, "-o", "matrix")
        site.run(BIN / "slabwire", "init", "run.toml")
        times = []
        for _ in range(REPEATS):
            site.start("mpiexec", "-n", 4, "./matrix", "write", 4096, 20)
            times.append([site.start("mpiexec", "-n", 3, "./matrix", "read", 4096, 20).figures()["seconds"]])
            for carrier in ("self,vader", "self,tcp"):
                options = {"OMPI_MCA_btl": carrier, "OMPI_MCA_btl_tcp_if_include": "lo"}
                program = site.start("mpiexec", "-n", 7, "./matrix", "pdgemr2d", 4096, 20, **options)
                times[-1].append(program.figures()["seconds"])
    rivals = ("Slabwire", "pdgemr2d, shared memory", "pdgemr2d, TCP")
    for rival, seconds in zip(rivals, zip(*times, strict=True), strict=True):
        yield f"{rival:24} {statistics.median(seconds) * 1e3:4.0f} ms"


def viewer(folder: Path) -> Iterator[str]:
    """The page in Chromium, for a 256^3 field that is published 20 times a second, on wan"""
    for retain in ("all", "subscribed"):
        with two_sites("wan", folder) as sites:
            file = couple(sites.sim)
            sites.sim.start(
                BENCH,
                "write",
                file,
                "--size",
                256,
                "--steps",
                10**6,
                "--period-ms",
                50,
                SLABWIRE_RETAIN=retain,
            )
            view = sites.vis.start(BIN / "slabwire-view", file, "--http", "127.0.0.1:0")
            url = view.line_with("Open http").split()[-1]
            found = sites.vis.start(
                sys.executable, Path(__file__).resolve().with_name("page.py"), url
            ).figures()
        yield f"retain = {retain}: {found['frames']:.1f} frames a second"
        yield f"  a slider is answered in {found['slider']:.0f} ms, at worst {found['slowest']:.0f}"
        yield f"  with a volume of {found['cells']:,} cells, undrawn: {found['frames_with_volume']:.1f} frames a second"


def meshes(folder: Path) -> Iterator[str]:
    """A static mesh of 5 million tetrahedra on two ranks, whose field is published 20 times a second, on wan"""
    here = Path(__file__).resolve().parent
    with two_sites("wan", folder) as sites:
        file = couple(sites.sim)
        for rank in range(2):
            sites.sim.start(sys.executable, here / "mesh_jobs.py", "write", file, rank, 2)
        cut = sites.vis.start(sys.executable, here / "mesh_jobs.py", "read", file).figures()
        view = sites.vis.start(BIN / "slabwire-view", file, "--http", "127.0.0.1:0")
        page = sites.vis.start(
            sys.executable, here / "page.py", view.line_with("Open http").split()[-1]
        ).figures()
    yield f"an oblique cut has {cut['cut_cells']:,} of {cut['cells']:,} cells"
    yield f"its first step costs {cut['first'] / cut['whole']:.2%} of the mesh's {cut['whole'] / MIB:.0f} MiB"
    yield f"each later one costs {cut['later'] / cut['whole']:.2%}"
    yield f"the page shows three cuts {page['frames']:.1f} times a second"
    yield f"  a slider is answered in {page['slider']:.0f} ms, at worst {page['slowest']:.0f}"
    frames = page["frames_with_volume"]
    yield f"  with a surface of {page['cells'] // 3:,} triangles, undrawn: {frames:.1f} frames a second"


def scaling(folder: Path) -> Iterator[str]:
    """Ten times the bytes on loopback"""
    with Site(folder) as site:

        def seconds(size: int) -> float:
            file = couple(site, "--keep-for", "view")
            commands = (("read", file), ("write", file, "--size", size, "--steps", 20))
            return 1 / figures([site.start(BENCH, *command) for command in commands])["rate"]

        small, large = take_turns({"small": lambda: seconds(100), "large": lambda: seconds(216)}).values()
    yield f"10.08x the bytes take {large / small:.1f}x the time"


def in_one_process(name: str, title: str) -> Callable[[Path], Iterator[str]]:
    def section(folder: Path) -> Iterator[str]:
        with Site(folder) as site:
            yield from site.start(BIN / "slabwire-peers", name).finish(patience=10 * PATIENCE).splitlines()

    section.__name__ = name
    section.__doc__ = title
    return section


COMPARISON = (links, selections, fairness, relay, messages, put, guest, age, compression, sweep, scaling)
SECTIONS = {
    section.__name__: section
    for section in (
        *COMPARISON,
        ranks,
        crowd,
        spooled,
        blocks,
        viewer,
        plugin,
        files,
        meshes,
        reductions,
        codecs,
        large,
        python,
        planes,
        in_one_process("unions", "Adding rectangles one at a time, then counting"),
        in_one_process("packing", "From a 256^3 array of float64"),
        in_one_process("plans", "One reader rank's plan, from [block, processes] to [block, processes]"),
        in_one_process(
            "methods", "The lattice's time over that of the sets (and the rule's over the better one)"
        ),
        in_one_process("deposit", "A quarter of an 8192^2 matrix, in chunks of 256 KiB"),
        matrix,
        linked,
    )
}


def main(names: list[str]) -> None:
    if names == ["compare"]:
        names = [section.__name__ for section in COMPARISON]
    if unknown := set(names) - set(SECTIONS):
        sys.exit(f"there is no section {min(unknown)!r}; choose among {', '.join(SECTIONS)}")
    for name in names or SECTIONS:
        print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for line in SECTIONS[name](Path(folder)):
                print(f"  {line}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
