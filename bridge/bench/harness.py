"""What the sections share: couplings, streams, and rivals that take turns."""

import os
import statistics
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from sites import BIN, PATIENCE, ROOT, Program, Site, TwoSites, Word

BENCH = BIN / "slabwire-bench"
SLABWIRE = BIN / "slabwire"
#: The programs that Slabwire is compared with are built here, and the plots are saved here.
OUTPUT = ROOT / "target" / "bench"
MIB = 1 << 20
#: The size of a 128^3 field of float64, in MiB.
FIELD = 16
REPEATS = int(os.environ.get("REPEATS", "3"))

K = TypeVar("K")


def couple(site: Site, *options: str) -> Path:
    """Makes a coupling file. The two sites can both see it, so no hub is needed."""
    file = Path(tempfile.mkdtemp(dir=site.folder)) / "run.toml"
    site.run(SLABWIRE, "init", file, *options)
    return file


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    return {f"SLABWIRE_{name.upper()}": value for name, value in settings.items()}


def start_stream(
    sites: TwoSites,
    steps: int,
    read: tuple[Word, ...] = (),
    write: tuple[Word, ...] = (),
    ranks: tuple[int, int] = (1, 1),
    file: Path | None = None,
    settings: Mapping[str, str] | None = None,
) -> list[Program]:
    """Sends every step of a 128^3 field. The reader's rank 0 comes first."""
    file = file or couple(sites.sim, "--keep-for", "view")
    jobs = [
        (sites.vis, "read", read, ranks[1]),
        (sites.sim, "write", ("--size", 128, "--steps", steps, *write), ranks[0]),
    ]
    return [
        site.start(
            BENCH, role, file, *options, "--rank", rank, "--ranks", size, **environment(settings or {})
        )
        for site, role, options, size in jobs
        for rank in range(size)
    ]


def figures(programs: list[Program]) -> dict[str, float]:
    """Waits for all the programs to end, and returns the figures that the first one printed."""
    for program in programs:
        program.finish(patience=10 * PATIENCE)
    return programs[0].figures()


def take_turns(rivals: Mapping[K, Callable[[], float]], repeats: int = REPEATS) -> dict[K, float]:
    """Measures the rivals in turn, and returns each one's median."""
    turns = [[measure() for measure in rivals.values()] for _ in range(repeats)]
    return dict(zip(rivals, map(statistics.median, zip(*turns, strict=True)), strict=True))
