"""The two sides of the benchmark of meshes: mesh_jobs.py write FILE RANK RANKS, or mesh_jobs.py read FILE"""

import itertools
import json
import statistics
import sys
import time

import numpy as np

import slabwire
from cube import tetrahedra

#: This makes 5,144,250 tetrahedra.
SIDE = 95

PERIOD = 0.05


def write(file: str, rank: int, ranks: int) -> None:
    points, cells, ids = tetrahedra(SIDE, rank, ranks)
    waves = [np.sin(10 * points.sum(1) + phase) for phase in range(6)]
    with slabwire.Writer(file, rank=rank, size=ranks, launch="1") as writer:
        writer.put_static_mesh("cube", points, {"tetra": cells}, global_ids=ids)
        start = time.monotonic()
        for index in itertools.count():
            time.sleep(max(0, start + index * PERIOD - time.monotonic()))
            with writer.step() as step:
                step.put_field("cube", "T", waves[index % len(waves)])


def read(file: str) -> None:
    points, cells, ids = tetrahedra(SIDE)
    figures: dict[str, float] = {
        "cells": len(cells),
        "whole": points.nbytes + cells.nbytes + ids.nbytes + 8 * len(points),
    }
    with slabwire.Reader(file, job="cutter") as reader:
        reader.subscribe_mesh("cube", cut_by=slabwire.Plane((0.5, 0.5, 0.5), (1, 2, 3)))
        received = [0]
        for step in itertools.islice(reader, 10):
            figures["cut_cells"] = len(step.mesh("cube").cells["tetra"])
            received.append(reader.received_bytes)
    print(
        json.dumps(
            {**figures, "first": received[1], "later": statistics.median(np.diff(received[1:]).tolist())}
        )
    )


if sys.argv[1] == "write":
    write(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
else:
    read(sys.argv[2])
