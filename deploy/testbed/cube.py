"""A mesh of the unit cube, for tests and benchmarks."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray


def tetrahedra(side: int, rank: int = 0, ranks: int = 1) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Returns one rank's slab of 6 side^3 tetrahedra: its points, its cells, and its points' global ids."""
    first = side * rank // ranks
    last = side * (rank + 1) // ranks
    ticks = np.arange(side + 1) / side
    points = np.stack(np.meshgrid(ticks[first : last + 1], ticks, ticks, indexing="ij")[::-1], -1).reshape(
        -1, 3
    )
    numbers = np.arange(len(points), dtype=np.int32).reshape(-1, side + 1, side + 1)
    ways = np.cumsum(
        [(0, *way) for way in itertools.permutations([1, side + 1, (side + 1) ** 2])], 1, np.int32
    )
    # Three of the ways along a brick's edges give cells that are inside out.
    ways[[1, 2, 5]] = ways[[1, 2, 5]][:, [0, 2, 1, 3]]
    cells = numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + ways
    return points, cells.reshape(-1, 4), numbers.ravel() + first * (side + 1) ** 2
