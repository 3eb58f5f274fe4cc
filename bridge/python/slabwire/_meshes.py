"""Meshes as readers get them, and the parts of them that readers can ask for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import as_array
from ._errors import InvalidArgument
from ._extras import needs


@dataclass(frozen=True)
class Box:
    """A box in space, from its lowest corner to its highest. Each has x, y and z, or fewer for a flat mesh."""

    low: ArrayLike
    high: ArrayLike


@dataclass(frozen=True)
class Plane:
    """A plane in space, given by one of its points and a vector at right angles to it."""

    origin: ArrayLike
    normal: ArrayLike


@dataclass(frozen=True, eq=False)
class Mesh:
    """The selected part of a mesh, with the pieces of all ranks joined. Its arrays are the caller's."""

    #: A row of coordinates for each point.
    points: NDArray[Any]
    #: For each cell type, a row for each cell, which counts the rows of `points`. Particles have no cells.
    cells: dict[str, NDArray[np.int64]]
    #: Each point's id, if the writer gave any.
    global_ids: NDArray[np.int64] | None
    #: The fields with a row for each point.
    point_data: dict[str, NDArray[Any]]
    #: The fields with a row for each cell, in the order of `cells`.
    cell_data: dict[str, NDArray[Any]]

    def to_pyvista(self) -> Any:
        """A copy as PyVista's `UnstructuredGrid`, or for particles as its `PolyData`."""
        with needs("to_pyvista", "pyvista"):
            import pyvista
        from ._vtk import of_mesh

        return pyvista.wrap(of_mesh(self.points, self.cells, self.point_data, self.cell_data))


#: The lowest and the highest value that each of some fields may have. None stands for no limit.
Limits: TypeAlias = Mapping[str, tuple[float | None, float | None]]


def mesh_selection(
    fields: Iterable[str] | None,
    within: Box | None,
    cut_by: Plane | None,
    where: Limits | None,
    surface: bool,
    share: bool,
) -> _native.MeshSelection:
    if not isinstance(within, Box | None) or not isinstance(cut_by, Plane | None):
        raise InvalidArgument(
            f"within is {within!r:.200} and cut_by is {cut_by!r:.200}; give a slabwire.Box and a slabwire.Plane"
        )
    return _native.MeshSelection(
        None if fields is None else [fields] if isinstance(fields, str) else list(fields),
        None
        if within is None
        else (_vector("low corner", within.low, -math.inf), _vector("high corner", within.high, math.inf)),
        None
        if cut_by is None
        else (_vector("origin", cut_by.origin, 0), _vector("normal", cut_by.normal, 0)),
        [(field, *_limits(field, limits)) for field, limits in (where or {}).items()],
        bool(surface),
        bool(share),
    )


def _vector(what: str, given: ArrayLike, rest: float) -> list[float]:
    parts = np.atleast_1d(given)
    if parts.ndim != 1 or not 1 <= len(parts) <= 3 or parts.dtype.kind not in "iuf":
        raise InvalidArgument(f"the {what} is {given!r:.200}; give one to three numbers: x, y and z")
    return [*map(float, parts), rest, rest][:3]


def _limits(field: str, limits: Sequence[float | None]) -> tuple[float, float]:
    try:
        low, high = limits
        return -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        raise InvalidArgument(f"the limits of {field!r} are {limits!r:.200}; give (low, high)") from None


def piece_arrays(
    name: str,
    points: ArrayLike,
    cells: Mapping[str, ArrayLike] | None,
    global_ids: ArrayLike | None,
    ghosts: ArrayLike | None,
) -> "_native._Piece":
    if not isinstance(cells, Mapping | None):
        raise InvalidArgument(
            f"the cells of {name!r} are {cells!r:.200}; give a dict such as {{'tetra': nodes}}"
        )
    return (
        as_array(name, points),
        [(cell_type, as_array(name, nodes)) for cell_type, nodes in (cells or {}).items()],
        None if global_ids is None else as_array(name, global_ids),
        None if ghosts is None else as_array(name, ghosts),
    )


def joined(described: "_native._Mesh") -> Mesh:
    points, cells, global_ids, point_data, cell_data = described
    return Mesh(
        np.asarray(points),
        _by_name(cells),
        None if global_ids is None else np.asarray(global_ids),
        _by_name(point_data),
        _by_name(cell_data),
    )


def _by_name(arrays: Iterable[tuple[str, _native.Array]]) -> dict[str, NDArray[Any]]:
    return {name: np.asarray(array) for name, array in arrays}
