"""Streams between jobs of very many real processes, under the usual limit of 1,024 open files."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from sites import BIN, PATIENCE, Program, Site

SOURCE = Path(__file__).with_name("crowd.c")
LIMITED = ("prlimit", "--nofile=1024")

#: What one rank has cost: its `cpu` seconds, its peak `memory` in bytes, and its open `descriptors`.
Cost = dict[str, float]


@dataclass
class Outcome:
    writers: list[Cost]
    readers: list[Cost]
    seconds: float
    #: The files that the hub had open while the steps flowed, or 0 without a hub.
    hub_descriptors: int
    #: All that the jobs printed beside their costs.
    warnings: list[str]


def stream(
    site: Site, program: Path, ranks: tuple[int, int], steps: int, transport: str, through_hub: bool
) -> Outcome:
    """Sends every step from the writer's ranks to the reader's. The site must have a run.toml, and nothing else yet."""
    settings = {"SLABWIRE_TRANSPORT": transport}
    hub = None
    if through_hub:
        hub = site.start(*LIMITED, BIN / "slabwire", "hub", "run.toml", "--listen", "127.0.0.1:0")
        settings |= {"SLABWIRE_HUB": hub.line_with("listening").split()[-1], "SLABWIRE_ROUTE": "hub"}
    began = time.monotonic()
    reader = site.start(*LIMITED, program, "read", ranks[1], steps, **settings)
    writer = site.start(*LIMITED, program, "write", ranks[0], steps, **settings)
    hub_descriptors = 0
    while reader.process.poll() is None and not (site.folder / "flowing").exists():
        time.sleep(0.1)
    if hub:
        hub_descriptors = len(list(Path(f"/proc/{hub.process.pid}/fd").iterdir()))
    readers = costs(reader)
    writers = costs(writer)
    lines = (reader.output + writer.output).splitlines()
    warnings = [line for line in lines if not line.startswith("{") and " INFO " not in line]
    return Outcome(writers, readers, time.monotonic() - began, hub_descriptors, warnings)


def costs(job: Program) -> list[Cost]:
    lines = job.finish(patience=5 * PATIENCE).splitlines()
    return sorted((json.loads(line) for line in lines if line.startswith("{")), key=lambda cost: cost["rank"])
