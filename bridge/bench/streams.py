"""Streams beside ADIOS2 SST, beside TCP, and with each of the settings for speed."""

import functools
import itertools
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import (
    BENCH,
    FIELD,
    OUTPUT,
    REPEATS,
    SLABWIRE,
    couple,
    environment,
    figures,
    start_stream,
    take_turns,
)
from sites import BIN, Site, TwoSites, Word, two_sites

ADIOS2 = Path(os.environ.get("ADIOS2_DIR", OUTPUT))
#: SST is 1.5 times as fast when freed memory stays mapped. Its socket buffers are not capped.
SST_AT_ITS_BEST = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_ARENA_MAX": "1",
    "LD_PRELOAD": "",
}


def ours(
    sites: TwoSites, steps: int, *read: Word, ranks: int = 1, file: Path | None = None, **settings: str
) -> Callable[[], float]:
    """Measures steps a second, on the slowest reader rank."""

    def rate() -> float:
        programs = start_stream(sites, steps, read, (), (ranks, ranks), file, settings)
        return min([program.figures().get("rate") or 0.0 for program in programs][:ranks])

    return rate


def through_adios2(
    sites: TwoSites,
    engine: str,
    parameters: dict[str, str],
    work: tuple[int, str],
    ranks: int,
    environment: dict[str, str],
) -> float:
    """Measures the steps a second of the program adios2.cpp with this engine. `work` is its steps and its selection."""
    folder = couple(sites.sim, "--keep-for", "view").parent
    listed = "".join(f'<parameter key="{key}" value="{value}"/>' for key, value in parameters.items())
    (folder / "adios2.xml").write_text(
        f'<adios-config><io name="peer"><engine type="{engine}">{listed}</engine></io></adios-config>'
    )
    launch = ("env", "-C", folder, ADIOS2 / "bin/mpiexec", "-n", ranks, OUTPUT / "adios2-peer")
    jobs = ((sites.vis, "read"), (sites.sim, "write"))
    return figures([site.start(*launch, role, 128, *work, **environment) for site, role in jobs])["rate"]


def sst(
    sites: TwoSites, steps: int, selection: str = "full", ranks: int = 1
) -> dict[str, Callable[[], float]]:
    """Measures SST with and without its preloading. `best` picks the better of the two."""

    def run(preload: str) -> float:
        parameters = {
            "DataTransport": "WAN",
            "NetworkInterface": "wan0",
            "QueueLimit": "4",
            "SpeculativePreloadMode": preload,
        }
        return through_adios2(sites, "SST", parameters, (steps, selection), ranks, SST_AT_ITS_BEST)

    return {f"SST, preload {preload}": functools.partial(run, preload) for preload in ("ON", "OFF")}


def best(rates: dict[str, float]) -> float:
    return max(rate for rival, rate in rates.items() if rival.startswith("SST"))


def plugin(folder: Path) -> Iterator[str]:
    """Steps a second of a 128^3 field from one ADIOS2 program, over Slabwire and over SST"""
    parameters = {"PluginName": "slabwire", "PluginLibrary": "slabwire_adios2", "Coupling": "run.toml"}
    found = {"ADIOS2_PLUGIN_PATH": str(OUTPUT / "slabwire/lib")}
    for link, ranks, steps, selection in (
        ("wan", 1, 20, "full"),
        ("wan", 2, 20, "full"),
        ("wan", 1, 30, "plane"),
        ("lan", 1, 100, "full"),
    ):
        with two_sites(link, folder) as sites:
            own = functools.partial(
                through_adios2, sites, "Plugin", parameters, (steps, selection), ranks, found
            )
            rates = take_turns({"Slabwire": own, **sst(sites, steps, selection, ranks)})
        ours, peer = rates["Slabwire"], best(rates)
        yield f"{link} {ranks} + {ranks} ranks {selection:5} {ours:6.1f} against {peer:6.1f}, {ours / peer:.2f}x"


def files(folder: Path) -> Iterator[str]:
    """Through a folder on this machine's disk, beside sockets on lan, and beside BP5 read while it is written"""
    with two_sites("lan", folder) as sites:
        # A reader of BP5 otherwise looks only once a second.
        eager = {"BeginStepPollingFrequencySecs": "0.001", "OpenTimeoutSecs": "60", "StatsLevel": "0"}
        for selection, options in (("full", ()), ("plane", ("--plane", 2))):
            rivals: dict[str, Callable[[], float]] = {
                "files": ours(sites, 60, *options, transport="files"),
                "sockets": ours(sites, 60, *options),
                "BP5": functools.partial(
                    through_adios2, sites, "BP5", eager, (60, selection), 1, SST_AT_ITS_BEST
                ),
            }
            rates = take_turns(rivals)
            yield f"{selection}, steps a second: " + ", ".join(
                f"{name} {rate:.1f}" for name, rate in rates.items()
            )
        for transport in ("files", "auto"):
            file = couple(sites.sim)
            ends = [
                site.start(
                    sys.executable,
                    Path(__file__).with_name("ping_pong.py"),
                    file,
                    job,
                    SLABWIRE_TRANSPORT=transport,
                )
                for site, job in ((sites.sim, "ping"), (sites.vis, "pong"))
            ]
            yield f"{transport}, ms there and back: " + ", ".join(
                f"{size} bytes {time:.2f}" for size, time in figures(ends).items()
            )


def tuned(sites: TwoSites) -> tuple[Path, str]:
    """Makes a coupling file and tunes it. Returns the file, and what `slabwire tune` has found."""
    file = couple(sites.sim, "--keep-for", "view")
    view = sites.vis.start(SLABWIRE, "tune", file, "view")
    report = sites.sim.run(SLABWIRE, "tune", file, "sim")
    view.finish()
    return file, " ".join(report[report.index("after") :].split())


def selections(folder: Path) -> Iterator[str]:
    """Steps a second on wan. SST has no strides, so it takes the whole field for those"""
    with two_sites("wan", folder) as sites:
        for name, own, peer in (
            ("2 x 2, split on different axes", ours(sites, 40, ranks=2), sst(sites, 9, ranks=2)),
            ("a plane across the fastest axis", ours(sites, 400, "--plane", 2), sst(sites, 14, "plane")),
            ("stride 4 on each axis", ours(sites, 400, "--stride", 4), sst(sites, 14)),
        ):
            rates = take_turns({"Slabwire": own, **peer})
            yield f"{name:32} {rates['Slabwire']:6.1f}, {rates['Slabwire'] / best(rates):.1f}x SST's {best(rates):.2f}"


def fairness(folder: Path) -> Iterator[str]:
    """A TCP Cubic flow's part of all that arrives over 20 s, on 200 Mbit/s and 30 ms"""
    for ranks, first in itertools.product((1, 4), ("TCP", "Slabwire")):
        with two_sites("200,30,0", folder) as sites:
            sites.vis.start("iperf3", "--server", "--forceflush").line_with("listening")
            if first == "Slabwire":
                start_stream(sites, 1000, ranks=(ranks, 1))[0].line_with("attached")
            flow = sites.sim.start(
                "iperf3", "--client", sites.vis.address, "--time", 20, "--omit", 5, "--json"
            )
            if first == "TCP":
                # Long enough for its queue to stand, so that Slabwire never sees the link empty.
                time.sleep(2)
                start_stream(sites, 1000, ranks=(ranks, 1))
            rate = json.loads(flow.finish())["end"]["sum_received"]["bits_per_second"]
        yield f"from {ranks} rank(s), {first + ' first:':15} TCP keeps {rate / (200e6 * 1448 / 1500):.0%}"


def relay(folder: Path) -> Iterator[str]:
    """The two ways to integrate a simulation: directly, and through a hub at each site"""
    for link in ("500,30,0", "wan"):
        with two_sites(link, folder) as sites:
            file = couple(sites.sim, "--keep-for", "view", "--hub", "127.0.0.1:7100")
            for site, join in ((sites.vis, ()), (sites.sim, ("--join", f"{sites.vis.address}:7100"))):
                site.start(SLABWIRE, "hub", file, "--listen", "0.0.0.0:7100", *join).line_with("listening")
            rates = take_turns(
                {route: ours(sites, 14, file=file, route=route) for route in ("direct", "hub")}
            )
        direct, relayed = (rate * FIELD for rate in rates.values())
        yield f"{link:9} direct {direct:.1f} MiB/s; two hubs {relayed:.1f}, {relayed / direct:.0%} of it"


def age(folder: Path) -> Iterator[str]:
    """A latest reader's plane of a 128^3 field on arrival, at 10 steps a second on wan"""
    with two_sites("wan", folder) as sites:
        read = ("--policy", "latest", "--plane", 2)
        write = ("--pause-ms", 100)
        seconds = figures(start_stream(sites, 50, read, write, file=couple(sites.sim)))["age"]
    yield f"{seconds * 1e3:.1f} ms, {seconds / 0.030:.2f} round trips"


def simulated_field(site: Site) -> Path:
    """Returns a file with the simulation's u after 2,000 iterations, which has 128^3 values."""
    field = site.folder / "simulated"
    file = couple(site, "--keep-for", "view")
    reader = site.start(BENCH, "read", file, "--save", field)
    site.run("mpiexec", "-n", 2, BIN / "slabwire-sim", file, "--size", 128, "--steps", 1, "--every", 2000)
    reader.finish()
    return field


def compression(folder: Path) -> Iterator[str]:
    """Steps a second on far, for the simulation's u after 2,000 iterations, at an error of 0.001 of its range"""
    with Site(folder) as site:
        field = simulated_field(site)
    with two_sites("far", folder) as sites:

        def rate(steps: int, setting: str) -> float:
            return figures(
                start_stream(sites, steps, (), ("--field", field), settings={"compression": setting})
            )["rate"]

        rates = take_turns(
            {
                name: functools.partial(rate, steps, name)
                for name, steps in (("none", 10), ("lossless", 10), ("0.1%", 100))
            }
        )
    yield "; ".join(f"{name:.8}: {rate:.2f}, {rate / rates['none']:.1f}x" for name, rate in rates.items())


def sweep(folder: Path) -> Iterator[str]:
    """The defaults and what `slabwire tune` finds, in turn with the three best of a sweep of all settings"""
    ways = [("quic", "1"), *(("tcp", links) for links in ("1", "2", "4", "8"))]
    for link, steps in (("lan", 60), ("wan", 8)):
        with two_sites(link, folder) as sites:
            file, found = tuned(sites)

            def rival(way: tuple[str, str, str], steps: int, sites: TwoSites = sites) -> Callable[[], float]:
                return ours(sites, steps, transport=way[0], links=way[1], chunk_size=way[2])

            swept = {
                (*way, size): rival((*way, size), steps)()
                for way in ways
                for size in ("16KiB", "64KiB", "256KiB", "1MiB")
            }
            finalists = {
                " ".join(way): rival(way, 2 * steps) for way in sorted(swept, key=swept.__getitem__)[-3:]
            }
            rates = take_turns(
                {**finalists, "tuned": ours(sites, 2 * steps, file=file), "default": ours(sites, 2 * steps)}
            )
        winner = max(finalists, key=rates.__getitem__)
        parts = ", ".join(f"{name} {rates[name] / rates[winner]:.0%}" for name in ("default", "tuned"))
        yield f"{link}: {parts} of the {rates[winner] * FIELD:.0f} MiB/s of {winner}; {found}"


def guest(folder: Path) -> Iterator[str]:
    """Slabwire's part of the CPU time of slabwire-sim, on every core at about 5 steps a second, with a slice viewer"""
    with Site(folder) as site:

        def run(steps: int, every: int, viewer: tuple[Word, ...] = (), **settings: str) -> str:
            file = couple(site)
            if viewer:
                site.start(BIN / "slabwire-view", file, *viewer, file.with_name("frames")).line_with(
                    "waiting"
                )
            command = ("mpiexec", "-n", os.cpu_count() or 1, BIN / "slabwire-sim", file, "--size", 128)
            output = site.start(
                *command, "--steps", steps, "--every", every, **environment(settings)
            ).finish()
            assert not viewer or len(list(file.parent.glob("frames/*.png"))) > steps / 2
            return output

        every = round(0.2 * 200 / float(re.findall(r"steps in (\S+) s", run(1, 200))[0]))
        for retain in ("all", "subscribed"):
            for transport in ("auto", "quic"):
                settings = {"retain": retain, "transport": transport}
                outputs = [run(60, every, ("--no-volume", "--frames"), **settings) for _ in range(REPEATS)]
                parts = sorted(float(re.findall(r"took (\S+)% of", output)[0]) for output in outputs)
                yield f"retain = {retain}, transport = {transport}: {statistics.median(parts):.2f}% of {parts}"
