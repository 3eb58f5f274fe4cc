"""Messages and collectives in three environments: Slabwire, Open MPI over TCP, and plain sockets."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt

from harness import BENCH, MIB, OUTPUT, REPEATS, couple, figures
from sites import Site, TwoSites, two_sites

EXCHANGE = OUTPUT / "exchange"
ENVIRONMENTS = {"slabwire": "#0072b2", "mpi": "#d55e00", "sockets": "#999999"}
SIZES = [8, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20]
RANKS = [1, 2, 4]


def run(sites: TwoSites, environment: str, half: int) -> dict[str, float]:
    command = (EXCHANGE, environment, half, sites.sim.address)
    if environment != "mpi":
        file = str(couple(sites.sim))
        return figures(
            [
                (sites.sim, sites.vis)[rank // half].start(*command, rank, COUPLING=file)
                for rank in range(2 * half)
            ]
        )
    # Open MPI starts the far ranks as it would over ssh. Within a site it has shared memory.
    agent = sites.sim.folder / "agent"
    agent.write_text(
        f'#!/bin/sh\nshift\nexec {" ".join(sites.vis.prefix)} unshare --uts sh -c "hostname far; $*"\n'
    )
    agent.chmod(0o700)
    options = {
        "plm_rsh_agent": str(agent),
        "btl": "self,vader,tcp",
        "btl_tcp_if_include": "wan0",
        "oob_tcp_if_include": "wan0",
    }
    hosts = f"{sites.sim.address}:{half},{sites.vis.address}:{half}"
    settings = {f"OMPI_MCA_{name}": value for name, value in options.items()}
    return sites.sim.start("mpiexec", "--host", hosts, "-n", 2 * half, *command, **settings).figures()


def messages(folder: Path) -> Iterator[str]:
    """Slabwire, MPI and sockets. A ping-pong is there and back"""
    figure, rows = plt.subplots(2, 3, figsize=(10, 5.4), layout="constrained")
    for link, (latency, bandwidth, collectives) in zip(("lan", "wan"), rows, strict=True):
        with two_sites(link, folder) as sites:
            turns = [
                {(name, half): run(sites, name, half) for half in RANKS for name in ENVIRONMENTS}
                for _ in range(REPEATS)
            ]
        for name, colour in ENVIRONMENTS.items():
            ms = {
                (half, what): 1e3 * statistics.median(turn[name, half][what] for turn in turns)
                for half in RANKS
                for what in turns[0][name, half]
            }
            times = [ms[1, f"ping-pong {size}"] for size in SIZES]
            rates = [2e3 * size / MIB / time for size, time in zip(SIZES, times, strict=True)]
            latency.loglog(SIZES, times, "o-", color=colour, label=name)
            bandwidth.semilogx(SIZES, rates, "o-", color=colour)
            collectives.plot(RANKS, [ms[half, "allreduce 8"] for half in RANKS], "o-", color=colour)
            yield (
                f"{link} {name:8} 8 bytes {times[0]:.3f} ms; 16 MiB {rates[-1]:.0f} MiB/s; on 4 + 4 ranks:"
                f" allreduce {ms[4, 'allreduce 8']:.3f} ms, broadcast of 64 KiB {ms[4, 'broadcast 65536']:.2f} ms"
            )
        latency.set(title=f"{link}: ping-pong", xlabel="bytes", ylabel="ms")
        bandwidth.set(title=f"{link}: its rate", xlabel="bytes", ylabel="MiB/s")
        collectives.set(title=f"{link}: allreduce", xlabel="ranks a side", ylabel="ms", xticks=RANKS)
        collectives.set_ylim(0, 1.1 * collectives.dataLim.y1)
    rows[0][0].legend()
    figure.savefig(OUTPUT / "messages.png")


def linked(folder: Path) -> Iterator[str]:
    """A linked structure in one call, beside a message for each node, on loopback"""
    with Site(folder) as site:
        for nodes in (100_000, 1_000_000):
            file = couple(site)
            times = figures(
                [site.start(BENCH, "messages", file, job, "--nodes", nodes) for job in ("near", "far")]
            )
            for name in ("list", "mesh", "random"):
                whole = times[f"{name}_whole"]
                singly = times[f"{name}_singly"]
                yield f"{name:6} of {nodes:9,}: {whole / nodes * 1e9:4.0f} ns a node; singly {singly / whole:.1f}x"
