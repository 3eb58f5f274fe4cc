"""Writes or reads what test_meshes.py describes."""

import os
import sys

import numpy as np

import slabwire

if sys.argv[1] == "write":
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    k = rank // 2
    points = np.array([[0.0, 0], [2, 0], [2, 1], [0, 1], [1, 2]]) + [2 * k, 0]
    with slabwire.Writer("run.toml", keep_for=["view"]) as writer, writer.step() as step:
        if rank != 1:
            cells = {"quad": [[0, 1, 2, 3]], "triangle": [[3, 2, 4]]}
            writer.put_static_mesh("roof", points, cells, global_ids=k + np.array([0, 1, 11, 10, 20]))
            step.put_field("roof", "T", points @ [1, 10])
            step.put_field("roof", "material", np.int32([1, 2]) + 10 * k, on="cells")
        step.put_mesh("atoms", [[rank, 5.0, 6]])
        step.put_field("atoms", "type", np.int32([rank]))
        if rank == 0:
            step.put_level("rho", 0, [[1.0, 2], [3, 4]])
        if rank == 2:
            step.put_level("rho", 1, [[8.0, 9]], shape=(2, 4), start=(0, 2))
else:
    with slabwire.Reader("run.toml", policy="all") as reader:
        reader.subscribe_mesh("roof")
        reader.subscribe_mesh("roof", within=slabwire.Box((2.5, 0), (9, 9)), label="right")
        reader.subscribe("rho")
        for step in reader:
            roof = step.mesh("roof")
            second = step.get_mesh("atoms", where={"type": (2, 2)})
            fields = (roof.point_data["T"], roof.cell_data["material"], step.mesh("right").global_ids)
            for array in (roof.points, roof.cells["triangle"], *fields, second.points, step["rho"]):
                print(*array.ravel().astype(int))
