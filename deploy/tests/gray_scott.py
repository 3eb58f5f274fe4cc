"""The simulation's fields on one array. The order of operations is the solver's, so they are exact."""

import json
import zlib

import numpy as np
from PIL import Image

SEEDS = [((32, 32, 32), 7), ((14, 30, 47), 5), ((34, 11, 17), 5), ((50, 49, 30), 6), ((29, 52, 54), 4)]


def seeded(size):
    cells = 64 * np.indices([size] * 3).T
    balls = [((cells - np.multiply(centre, size)) ** 2).sum(-1).T <= (r * size) ** 2 for centre, r in SEEDS]
    return np.where(np.any(balls, 0), 0.5, 1.0), np.where(np.any(balls, 0), 0.25, 0.0)


def advance(u, v, iterations, feed=0.022, kill=0.051):
    def laplacian(f):
        return sum(np.roll(f, shift, axis) for axis in range(3) for shift in (1, -1)) - 6.0 * f

    for _ in range(iterations):
        reaction = u * v * v
        u = u + (0.12 * laplacian(u) - reaction + feed * (1.0 - u))
        v = v + (0.06 * laplacian(v) + reaction - (feed + kill) * v)
    return u, v


def fields(size, every):
    u, v = seeded(size)
    while True:
        u, v = advance(u, v, every)
        yield {"u": u, "v": v}


def assert_frames_are_exact(folder, size, every, steps):
    files = sorted(folder.iterdir())
    assert [file.name for file in files] == [f"step-{step:06}.png" for step in range(steps)]
    for file, expected in zip(files, fields(size, every), strict=False):
        text = Image.open(file).text
        field = expected[json.loads(text["Description"])["variable"]]
        values = b"".join(field.take(size // 2, axis).tobytes() for axis in range(3))
        assert text["Values CRC-32"] == f"{zlib.crc32(values):08x}", file.name
