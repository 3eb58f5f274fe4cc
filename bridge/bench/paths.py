"""A whole field from one rank to one, on each kind of path: its rate, and the CPU time that it takes."""

import resource
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt

from harness import BENCH, FIELD, OUTPUT, REPEATS, SLABWIRE, couple, figures
from sites import TwoSites, Word, two_sites
from streams import ours, sst

#: For each link between sites: its rate in MiB/s, the steps of a turn, the turns, and the TCP that suits SST best.
FAR_LINKS = {
    "wan": (119.2, 32, REPEATS, "cubic"),
    "lossy": (119.2, 24, 10, "bbr"),
    "far": (23.8, 12, REPEATS, "bbr"),
}

#: The steps of a turn in one machine room.
NEAR_STEPS = 400


@dataclass
class Result:
    """The MiB/s of each turn, and the CPU seconds that all programs took for each GiB."""

    rates: list[float]
    costs: list[float]

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    def __str__(self) -> str:
        return f"{self.rate:7.1f} MiB/s, {statistics.median(self.costs):5.2f} s/GiB"


def cpu_seconds() -> float:
    """The CPU time of all programs that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(rivals: Mapping[str, Callable[[], float]], steps: int, turns: int) -> dict[str, Result]:
    """Measures the rivals in turn. Of those whose names begin with SST, only the fastest is kept."""
    results = {name: Result([], []) for name in rivals}
    for _ in range(turns):
        for name, measure in rivals.items():
            before = cpu_seconds()
            results[name].rates.append(measure() * FIELD)
            results[name].costs.append((cpu_seconds() - before) / (steps * FIELD / 1024))
    peers = [results.pop(name) for name in rivals if name.startswith("SST")]
    return {**results, "SST": max(peers, key=lambda peer: peer.rate)}


def bare(sites: TwoSites, *options: str) -> Callable[[], float]:
    def rate() -> float:
        command: tuple[Word, ...] = (
            BENCH,
            "bare",
            f"{sites.sim.address}:7400",
            "--steps",
            NEAR_STEPS,
            *options,
        )
        sender = sites.sim.start(*command, "--send")
        sender.line_with("listening")
        return figures([sites.vis.start(*command), sender])["rate"]

    return rate


def through_hub(sites: TwoSites) -> Callable[[], float]:
    """The hub stands for a third machine, so it shares no memory with the writer that it runs beside."""

    def rate() -> float:
        file = couple(sites.sim, "--keep-for", "view", "--hub", f"{sites.sim.address}:7100")
        hub = sites.sim.start(SLABWIRE, "hub", file, SLABWIRE_TRANSPORT="tcp")
        hub.line_with("listening")
        found = ours(sites, NEAR_STEPS, file=file, route="hub")()
        hub.stop()
        return found

    return rate


def on_each_path(folder: Path) -> Iterator[tuple[str, dict[str, Result]]]:
    for link, (_, steps, turns, tcp) in FAR_LINKS.items():
        with two_sites(link, folder, tcp) as sites:
            yield link, compare({"Slabwire": ours(sites, steps), **sst(sites, steps)}, steps, turns)
    with two_sites("lan", folder) as sites:
        rivals = {
            "Slabwire": ours(sites, NEAR_STEPS),
            "bare": bare(sites, "--encrypt"),
            "clear": ours(sites, NEAR_STEPS, encrypt="false"),
            "bare, clear": bare(sites),
            "hub": through_hub(sites),
        }
        yield "lan", compare({**rivals, **sst(sites, NEAR_STEPS)}, NEAR_STEPS, 2 * REPEATS - 1)
        node = TwoSites(sites.sim, sites.sim, None)
        rivals = {"Slabwire": ours(node, NEAR_STEPS), **sst(node, NEAR_STEPS)}
        yield "one node", compare(rivals, NEAR_STEPS, 2 * REPEATS - 1)


def links(folder: Path) -> Iterator[str]:
    """A whole 128^3 field of float64 from one rank to one. SST has TCP BBR on lossy and far"""
    figure, plots = plt.subplots(1, 5, figsize=(12, 3), layout="constrained", width_ratios=[1, 1, 1, 3, 1])
    for plot, (path, results) in zip(plots, on_each_path(folder), strict=True):
        peer = results["SST"].rate
        for name, result in results.items():
            line = f"{path:8} {name:11} {result}, {result.rate / peer:.2f}x SST"
            line += f"; turns from {min(result.rates) / peer:.2f}x to {max(result.rates) / peer:.2f}x"
            if path in FAR_LINKS:
                line += f"; {result.rate / FAR_LINKS[path][0]:.0%} of the link"
            if name == "hub":
                line += f"; {result.rate / results['Slabwire'].rate:.0%} of the direct rate"
            yield line
        rates = [result.rate for result in results.values()]
        colours = ["#999999" if name.startswith(("SST", "bare")) else "#0072b2" for name in results]
        plot.bar_label(plot.bar(list(results), rates, color=colours), fmt="%.0f")
        plot.set(title=path, ylim=(0, 1.15 * max(rates)))
    plots[0].set_ylabel("MiB/s")
    figure.savefig(OUTPUT / "streams.png")
