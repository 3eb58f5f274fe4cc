"""Follows a 2-D variable, and plots its last step beside the history of its mean and maximum.

mpiexec -n 2 python plot.py run.toml temperature plot.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from mpi4py import MPI

import slabwire

coupling_file, name, picture = sys.argv[1:]
comm = slabwire.application_comm()
history: list[tuple[float | None, float, float]] = []

with slabwire.Reader(coupling_file, job="view", source="sim", policy="all", comm=comm) as reader:
    variable = reader.variables()[name]
    reader.subscribe(name, slabwire.Share())
    axes = None
    run = None
    for step in reader:
        # With `follow`, a restarted simulation begins a history of its own.
        if step.run != run:
            run = step.run
            history = []
            axes = None
        rows = step[name]
        total = comm.allreduce(rows.sum())
        peak = comm.allreduce(rows.max(initial=-np.inf), MPI.MAX)
        history.append((step.time, total / np.prod(variable.shape), peak))
        axes = axes or [step.get(axis) for axis in variable.attributes.get("coordinates", [])]

if parts := comm.gather(rows):
    times, means, peaks = np.array(history).T
    units = variable.attributes.get("units", "")
    figure = Figure(figsize=(11, 4), layout="constrained")
    field, curves = figure.subplots(1, 2)
    figure.colorbar(
        field.pcolormesh(*reversed(axes or []), np.concatenate(parts), cmap="inferno"), label=units
    )
    field.set(title=f"{name} at time {times[-1]:.3g}", aspect="equal")
    curves.plot(times, means, times, peaks)
    curves.set(xlabel="time", ylabel=units)
    curves.legend(["mean", "maximum"])
    figure.savefig(picture)
    print(f"{len(times)} steps; the last has mean {means[-1]:.9f} and maximum {peaks[-1]:.9f}")
