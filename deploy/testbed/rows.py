"""One rank of a job that appends or reads rows whose counts change with every step. It prints its figures as JSON.

    rows.py write|read COUPLING_FILE RANK RANKS STEPS BLOCKS [stay]

The reader is one rank, and RANKS is the writer's. With `stay` it does not close, so its writer stays on.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np

import slabwire


def peak_memory() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def rows(step: int, rank: int) -> int:
    return 1 + (7 * step + 3 * rank) % 50


def write(file: str, rank: int, ranks: int, steps: int, blocks: int) -> list[float]:
    """Returns when the first step and the last one ended."""
    times = []
    with slabwire.Writer(file, rank=rank, size=ranks, launch="rows", keep_for="view") as writer:
        for index in range(steps):
            with writer.step() as step:
                values = np.full(rows(index, rank), index)
                for _ in range(blocks):
                    step.append("u", values)
            if index in (0, steps - 1):
                times.append(time.time())
    return times


def read(file: str, ranks: int, steps: int, blocks: int, stays: bool) -> list[float]:
    """Returns when the first step and the last one arrived."""
    times = []
    reader = slabwire.Reader(file, "view", policy="all")
    reader.subscribe("u")
    print("opened", flush=True)
    for index in range(steps):
        step = reader.next(120)
        assert step is not None
        values = step["u"]
        assert len(values) == blocks * sum(rows(index, rank) for rank in range(ranks)) and values[-1] == index
        if index in (0, steps - 1):
            times.append(time.time())
    (reader.abort if stays else reader.close)()
    return times


def main() -> None:
    role, file = sys.argv[1:3]
    rank, ranks, steps, blocks = map(int, sys.argv[3:7])
    before = peak_memory()
    if role == "write":
        first, last = write(file, rank, ranks, steps, blocks)
    else:
        first, last = read(file, ranks, steps, blocks, stays="stay" in sys.argv[7:])
    print(json.dumps({"growth": peak_memory() - before, "first": first, "seconds": last - first}))


if __name__ == "__main__":
    main()
