"""One of the four jobs that test_messages.py describes."""

import numpy as np

import slabwire

particle = np.dtype(
    [("velocity", ">f8", 3), ("charge", "i1"), ("id", "i8"), ("at", [("y", "f4"), ("x", "f4")])]
)
everyone = np.array([((3, 4, 5), -1, rank, (2, 1)) for rank in range(4)], particle)

with slabwire.Group("run.toml", "python", ["c", "fortran", "python", "rust"], timeout=100) as group:
    requests = [group.irecv(dtype=particle), group.isend(everyone[2], 3, tag=12)]
    assert slabwire.waitall(requests)[0] == everyone[1] and requests[0].status == slabwire.Status(1, 11, 1)
    assert (np.concatenate(group.allgather(everyone[2])) == everyone).all()
    assert group.allreduce(np.int32(group.rank)) == 6

with slabwire.Reader("run.toml", "python", "fortran", policy="all") as reader:
    step = reader.next()
    out = np.zeros(4, particle)
    step.read_into("particles", out)
    assert (out == everyone).all() and list(step.get("particles", np.s_[::-2])["id"]) == [3, 1]
    assert step.variables()["particles"].dtype.names == ("id", "at.x", "at.y", "charge", "velocity")
