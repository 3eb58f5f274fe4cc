"""The writing end of a stream, and the step that it fills."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import Communicator, Extents, as_array, exactly, naturals, options
from ._closing import Closing
from ._distribution import Distribution
from ._errors import InvalidArgument, UsageError
from ._masks import UNPACKED_TYPE, filled
from ._meshes import piece_arrays
from ._step import parameters


@dataclass(frozen=True)
class Summary:
    """How one rank's run went."""

    #: The steps that it ended or aborted.
    steps: int
    #: Those of them for which it had no memory.
    skipped: int
    #: Those that were sealed into the spool, for `slabwire replay`.
    spooled: int
    #: The first disagreement between ranks that made a step void.
    void: str | None


class Writer(Closing):
    """One rank's end of a stream of steps. Opening it waits for nobody.

    Rank and size come from `rank` and `size`, from an mpi4py `comm` (which costs one broadcast), or else
    from the launcher. Other keywords are settings, such as `memory="2 GiB"` or `keep_for=["view"]`.

    Leaving `with` closes it. An exception inside `with`, or dropping it unclosed, aborts the job's run.
    """

    def __init__(
        self,
        coupling_file: str | PathLike[str],
        job: str = "sim",
        *,
        rank: int | None = None,
        size: int | None = None,
        comm: Communicator | None = None,
        launch: str | None = None,
        **settings: object,
    ) -> None:
        self._native = _native.Writer(coupling_file, options(job, rank, size, comm, launch, settings))
        self._abort_unless_closed(self._native.abort)
        self._summary = Summary(0, 0, 0, None)
        self._comm = comm
        #: What this rank has described, by variable.
        self._attributes: defaultdict[str, dict[str, Any]] = defaultdict(dict)

    def describe(self, name: str, /, **attributes: ArrayLike) -> None:
        """Sets attributes of a variable: texts, numbers, or lists of either. One rank's call is enough."""
        if any(isinstance(attributes.get(key), np.float32) for key in ("scale_factor", "add_offset")):
            attributes[UNPACKED_TYPE] = "float32"
        for key, value in attributes.items():
            plain = exactly(f"attribute {key!r} of {name!r}", value)
            try:
                self._native.describe(name, key, plain)
            except TypeError:
                raise InvalidArgument(
                    f"attribute {key!r} of {name!r} is {value!r:.200}; give a text, a number, or a list of either"
                ) from None
            self._attributes[name][key] = plain

    def put_static(
        self,
        name: str,
        data: ArrayLike,
        shape: Extents | None = None,
        start: Extents | None = None,
        *,
        distribution: Distribution | None = None,
    ) -> None:
        """As `OpenStep.put`, for a variable that never changes. Every reader gets it, however late."""
        data = filled(name, data, self._attributes.get(name, {}))
        self._native.put(name, True, *_block_with_place(name, data, shape, start, distribution))

    def put_static_mesh(
        self,
        name: str,
        points: ArrayLike,
        cells: Mapping[str, ArrayLike] | None = None,
        *,
        global_ids: ArrayLike | None = None,
        ghosts: ArrayLike | None = None,
    ) -> None:
        """As `OpenStep.put_mesh`, for a mesh that keeps its cells. Every reader gets it once, however late."""
        self._native.put_mesh(name, True, piece_arrays(name, points, cells, global_ids, ghosts))

    def declare(self, name: str, value: float, low: float = math.nan, high: float = math.nan) -> None:
        """A parameter that readers may change within a range. Its type is that of `value`: float, int or bool.

        Every later step records its value. All ranks make this call.
        """
        self._native.declare(name, value.item() if isinstance(value, np.generic) else value, low, high)

    def steer(self, timeout: float | None = None) -> dict[str, Any]:
        """Takes up readers' changes, waits while one has paused the run, and returns the parameters' values.

        All ranks call it once a step. A job of several ranks must have been opened with `comm`.
        """
        described = self._native.steer(self._comm.bcast if self._comm else lambda own: own, timeout)
        return {name: parameter.value for name, parameter in parameters(described).items()}

    @contextlib.contextmanager
    def step(self, time: float | None = None, index: int | None = None) -> Iterator["OpenStep"]:
        """A step, which ends with its `with` block. Every rank ends every step, even with nothing put.

        Indices count from 0, unless you give one. An exception inside makes the step void on all ranks.
        """
        time = exactly("the time", time, has_integers=False)
        self._native.begin_step(None if index is None else naturals("index", index)[0], time)
        step = OpenStep(self._native, self._attributes)
        try:
            yield step
        except BaseException:
            with contextlib.suppress(UsageError):
                self._native.abort_step()
            raise
        finally:
            step._writer = None
        self._native.end_step()

    def close(self) -> Summary:
        """Waits until readers have released the last step, for at most `linger`."""
        if figures := self._native.close():
            self._summary = Summary(*figures)
        return self._summary

    def abort(self) -> None:
        """Ends the job's run. Readers get `PeerLost`, and kept steps go to the spool, if there is one."""
        self._native.abort()


class OpenStep:
    """The step that a writer is filling. Each call copies its array once, whatever its strides."""

    def __init__(self, writer: _native.Writer, attributes: Mapping[str, Mapping[str, Any]]) -> None:
        self._attributes = attributes
        self._writer: _native.Writer | None = writer

    def put(
        self,
        name: str,
        data: ArrayLike,
        shape: Extents | None = None,
        start: Extents | None = None,
        *,
        distribution: Distribution | None = None,
    ) -> None:
        """Copies a block that lies at `start` in a variable of the global `shape`.

        Without those, the block is the whole variable. A rank may put any number of blocks.
        With a `distribution` in place of `start`, the block is this process's local array.
        The masked cells of a masked array are put as the fill value that this rank has described, or else as NaN.
        """
        self._open().put(
            name, False, *_block_with_place(name, self._filled(name, data), shape, start, distribution)
        )

    def wants(self, name: str) -> bool:
        """Whether any reader subscribes to a variable or has it kept, so that it need not be computed in vain.

        Ranks may differ for a step. A variable that any rank leaves out after a no is absent from that step.
        """
        return self._open().wants(name)

    def append(self, name: str, rows: ArrayLike) -> None:
        """Copies rows of a variable whose first axis is all ranks' rows, joined in rank order."""
        self._open().append(name, as_array(name, self._filled(name, rows)))

    def put_mesh(
        self,
        name: str,
        points: ArrayLike,
        cells: Mapping[str, ArrayLike] | None = None,
        *,
        global_ids: ArrayLike | None = None,
        ghosts: ArrayLike | None = None,
    ) -> None:
        """Copies this rank's piece of a mesh. With no cells it is particles, or the moved points of a static mesh.

        `cells` has a row for each cell, by type, as in `{"tetra": nodes}`. The rows count this piece's points from 0.
        Readers merge the points that have the same `global_ids`, and leave out the cells that `ghosts` marks.
        """
        self._open().put_mesh(name, False, piece_arrays(name, points, cells, global_ids, ghosts))

    def put_field(
        self, mesh: str, field: str, values: ArrayLike, on: Literal["points", "cells"] = "points"
    ) -> None:
        """Copies a row for each point or each cell of this rank's piece. They become the variable `MESH/FIELD`."""
        self._open().put_field(mesh, field, as_array(field, self._filled(f"{mesh}/{field}", values)), on)

    def put_level(
        self,
        name: str,
        level: int,
        data: ArrayLike,
        shape: Extents | None = None,
        start: Extents | None = None,
    ) -> None:
        """As `put`, for a block of an adaptive grid. `shape` is that of the whole domain at this level.

        Higher levels are finer. Readers see `name` at the finest level, and each level as `NAME/levelN`.
        """
        self._open().put_level(
            name, naturals("the level", level)[0], *_block_at(name, self._filled(name, data), shape, start)
        )

    def _filled(self, name: str, data: ArrayLike) -> ArrayLike:
        return filled(name, data, self._attributes.get(name, {}))

    def _open(self) -> _native.Writer:
        if self._writer is None:
            raise UsageError("this step has ended; put inside its `with` block")
        return self._writer


def _block_with_place(
    name: str,
    data: ArrayLike,
    shape: Extents | None,
    start: Extents | None,
    distribution: Distribution | None,
) -> tuple[NDArray[Any], Sequence[int], Sequence[int] | _native.Distribution]:
    if distribution is None:
        return _block_at(name, data, shape, start)
    if start is not None:
        raise InvalidArgument(f"{name!r} has both a start and a distribution; give one")
    return as_array(name, data), distribution._shape(shape), distribution._distribution


def _block_at(
    name: str, data: ArrayLike, shape: Extents | None, start: Extents | None
) -> tuple[NDArray[Any], Sequence[int], Sequence[int]]:
    array = as_array(name, data)
    whole = array.shape if shape is None else naturals(f"the shape of {name!r}", shape)
    if start is None and whole != array.shape:
        raise InvalidArgument(f"{name!r} has the shape {whole} and a block of {array.shape}; give its start")
    return array, whole, (0,) * array.ndim if start is None else naturals(f"the start of {name!r}", start)
