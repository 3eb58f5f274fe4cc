"""Learns the stencil of the heat equation from twelve simulations while they run.

slabwire init run.toml --keep-for train
for n in $(seq 12); do python stencil.py simulate $n & done
python stencil.py train
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import slabwire

DIFFUSION = 0.2


def simulate(number: int) -> None:
    rng = np.random.default_rng(number)
    u = np.zeros((32, 32), np.float32)
    with slabwire.Writer("run.toml", job=f"sim{number}", linger="10min") as writer:
        for _ in range(50):
            u += rng.normal(size=u.shape).astype(np.float32)
            neighbours = sum(np.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1))
            after = u + DIFFUSION * (neighbours - 4 * u)
            with writer.step() as step:
                step.put("before", u)
                step.put("after", after)
            u = after


def pairs(step: slabwire.Step) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Makes a step's one sample. The stencil cannot predict the rim."""
    yield step["before"][None], step["after"][None, 1:-1, 1:-1]


def train() -> None:
    import torch

    from slabwire.torch import EnsembleDataset

    dataset = EnsembleDataset("run.toml", ["before", "after"], pairs, sources="sim*", count=12, reservoir=50)
    model = torch.nn.Conv2d(1, 1, 3, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.8)
    samples = 0
    for before, after in torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=2, in_order=False):
        optimizer.zero_grad()
        ((model(before) - after) ** 2).mean().backward()
        optimizer.step()
        samples += len(before)
    print(samples, "samples gave the stencil")
    print(model.weight.detach().numpy()[0, 0].round(2) + 0)


if __name__ == "__main__":
    if sys.argv[1] == "simulate":
        simulate(int(sys.argv[2]))
    else:
        train()
