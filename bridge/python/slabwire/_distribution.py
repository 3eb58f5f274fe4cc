"""Block, cyclic and block-cyclic distributions of an array over a grid of processes."""

from collections.abc import Sequence
from typing import Literal

from . import _native
from ._arguments import Extents, naturals
from ._errors import InvalidArgument
from ._selections import Composite, Selection, native


class Distribution(Composite):
    """How an array is dealt to a row-major `grid` of processes, of which this one is `rank`.

    `blocks` has for each axis a block size (1 is cyclic), or "block" for one block for each process. A rank beyond
    the grid holds nothing. A writer puts its local array with `distribution=`. A reader subscribes to the
    distribution, or to `distribution[::2, 10:]` to have that section dealt, and gets its local array.
    """

    def __init__(self, blocks: Sequence[int | Literal["block"]], grid: Extents, rank: int) -> None:
        self._wrap(_distribute(blocks, grid, rank, None, False))

    @classmethod
    def darray(
        cls,
        rank: int,
        gsizes: Extents,
        distribs: Sequence[int],
        dargs: Sequence[int],
        psizes: Extents,
        order: int | None = None,
    ) -> "Distribution":
        """From the arguments of mpi4py's `Create_darray`. With `ORDER_FORTRAN`, the variable's axes are reversed."""
        from mpi4py import MPI

        def block(distrib: int, darg: int) -> int | Literal["block"]:
            if distrib != MPI.DISTRIBUTE_NONE and darg != MPI.DISTRIBUTE_DFLT_DARG:
                return darg
            return 1 if distrib == MPI.DISTRIBUTE_CYCLIC else "block"

        blocks = list(map(block, distribs, dargs))
        distribution = _distribute(
            blocks, psizes, rank, naturals("gsizes", gsizes), order == MPI.ORDER_FORTRAN
        )
        return cls.__new__(cls)._wrap(distribution)

    @classmethod
    def scalapack(
        cls, descriptor: Sequence[int], grid: Sequence[int], place: Sequence[int]
    ) -> "Distribution":
        """From a descriptor, (nprow, npcol) and (myrow, mycol). The variable is the transpose: put `local.T`."""
        if (len(descriptor), len(grid), len(place)) != (9, 2, 2):
            raise InvalidArgument(f"{descriptor}, {grid} and {place} must have 9, 2 and 2 integers")
        return cls.__new__(cls)._wrap(
            _native.Distribution.scalapack(list(descriptor), list(grid), list(place))
        )

    def local_shape(self, shape: Extents | None = None) -> tuple[int, ...]:
        """The shape of this process's local array. `darray` and `scalapack` know the global `shape`."""
        return tuple(self._distribution.local_shape(self._shape(shape)))

    def __getitem__(self, section: Selection) -> Composite:
        return Composite(native(section).distributed(self._distribution))

    def _wrap(self, distribution: _native.Distribution) -> "Distribution":
        self._distribution = distribution
        self._native = self[...]._native
        return self

    def _shape(self, shape: Extents | None) -> Sequence[int]:
        if (known := self._distribution.shape() if shape is None else naturals("shape", shape)) is None:
            raise InvalidArgument("the distribution has no shape of its own; give the global shape")
        return known


def _distribute(
    blocks: Sequence[int | Literal["block"]],
    grid: Extents,
    rank: int,
    shape: Sequence[int] | None,
    column_major: bool,
) -> _native.Distribution:
    sizes = [None if block == "block" else naturals("a block size", block)[0] for block in blocks]
    return _native.Distribution(sizes, naturals("grid", grid), naturals("rank", rank)[0], shape, column_major)
