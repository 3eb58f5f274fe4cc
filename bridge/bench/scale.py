"""Very many ranks, steps and blocks."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import crowds
from harness import MIB, SLABWIRE, couple
from sites import BIN, PATIENCE, ROOT, Site

ROWS = ROOT / "deploy" / "testbed" / "rows.py"


def ranks(folder: Path) -> Iterator[str]:
    """10,000 and 100,000 writer ranks on virtual time"""
    test = "cargo test -q --release --locked -p slabwire --lib -- --ignored --nocapture a_hundred_thousand"
    output = subprocess.check_output(test.split(), cwd=ROOT, text=True)
    yield from (line for line in output.splitlines() if re.search("rank|reader", line))


def crowd(folder: Path) -> Iterator[str]:
    """1,024 writer processes send 20 steps to 8 readers, under ulimit -n 1024"""
    program = folder / "crowd"
    sources = (f"-I{ROOT}/bridge/c/include", crowds.SOURCE, BIN / "libslabwire_c.a")
    subprocess.run(["cc", "-O2", *sources, "-lm", "-o", program], check=True)
    for transport in ("quic", "tcp"):
        for through_hub in (False, True):
            with Site(folder / f"{transport}-{through_hub}") as site:
                site.run(SLABWIRE, "init", "run.toml")
                outcome = crowds.stream(site, program, (1024, 8), 20, transport, through_hub)
            route = f"through a hub with {outcome.hub_descriptors} descriptors" if through_hub else "directly"
            yield f"{transport}, {route}: {outcome.seconds:.1f} s, {len(outcome.warnings)} warnings"
            kinds = {
                "rank 0": outcome.writers[:1],
                "gatherers": outcome.writers[64::64],
                "other ranks": [rank for rank in outcome.writers if rank["rank"] % 64],
                "readers": outcome.readers,
            }
            for kind, costs in kinds.items():
                cpu, memory, descriptors = (
                    statistics.median(cost[key] for cost in costs) for key in ("cpu", "memory", "descriptors")
                )
                yield f"  {kind:12} {cpu:5.2f} s of CPU, {memory / MIB:5.1f} MiB, {descriptors:4.0f} descriptors"


def spooled(folder: Path) -> Iterator[str]:
    """8 ranks spool rows whose counts change with every step, with memory = 64 MiB, and a replay serves them"""
    with Site(folder) as site:
        for steps in (10_000, 1_000_000):
            file = couple(site, "--keep-for", "view")
            spool = file.with_name("spool")
            settings = {"SLABWIRE_SPOOL": str(spool), "SLABWIRE_MEMORY": "64 MiB", "SLABWIRE_LINGER": "0s"}
            writers = [
                site.start(sys.executable, ROWS, "write", file, rank, 8, steps, 1, **settings)
                for rank in range(8)
            ]
            growths = [writer.figures()["growth"] / MIB for writer in writers]
            size = sum(own.stat().st_size for own in spool.glob("*/*")) / MIB
            yield f"{steps:,} steps, in {size:,.0f} MiB of spool"
            yield f"  rank 0 grew by {growths[0]:.0f} MiB, and rank 1 by {growths[1]:.0f}"
            reader = site.start(sys.executable, ROWS, "read", file, 0, 8, steps, 1, "stay")
            reader.line_with("opened")
            began = time.time()
            replay = site.start(SLABWIRE, "replay", file, spool)
            read = reader.figures()
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{replay.process.pid}/status").read_text())[0]
            replay.stop()
            yield (
                f"  the replay's first step came after {read['first'] - began:.2f} s, "
                f"then {steps / read['seconds']:,.0f} a second; it peaked at {int(peak) >> 10} MiB"
            )


def blocks(folder: Path) -> Iterator[str]:
    """One rank puts 50,000 blocks whose sizes change with every step, with memory = 256 MiB on both sides"""
    with Site(folder) as site:
        file = couple(site, "--keep-for", "view")
        reader, writer = (
            site.start(sys.executable, ROWS, role, file, 0, 1, 40, 50_000, SLABWIRE_MEMORY="256 MiB")
            for role in ("read", "write")
        )
        reader.finish(patience=5 * PATIENCE)
        read, written = reader.figures(), writer.figures()
    yield f"the first step arrived {read['first'] - written['first']:.2f} s after it had ended"
    yield f"the writer grew by {written['growth'] / MIB:.0f} MiB, and the reader by {read['growth'] / MIB:.0f}"
