"""Tells apart the programs that share one mpiexec line."""

from typing import Any


def application_comm() -> Any:
    """The mpi4py communicator of this application, on a line such as `mpiexec -n 8 A : -n 2 B`.

    Use it in place of `MPI.COMM_WORLD`. It is one split of the world by `MPI.APPNUM`, so every program of the
    launch must call it once, or make one such split of its own. A program that is launched alone gets all ranks.
    """
    # Importing mpi4py starts MPI, which a program that does not call this may not want.
    from mpi4py import MPI

    return MPI.COMM_WORLD.Split(MPI.COMM_WORLD.Get_attr(MPI.APPNUM) or 0)
