"""Grids, meshes and particles as VTK's data sets, for PyVista and for ParaView."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidArgument
from ._extras import needs
from ._labels import Labelled

with needs("to_pyvista", "pyvista"):
    from vtkmodules import vtkCommonCore as core
    from vtkmodules import vtkCommonDataModel as model
    from vtkmodules.util.numpy_support import numpy_to_vtk

#: What a coordinate's name, `axis`, `standard_name` or `units` may be, for x, y and z.
_MEANINGS = (
    {"x", "longitude", "degrees_east", "degree_east"},
    {"y", "latitude", "degrees_north", "degree_north"},
    {"z"},
)


def of_mesh(
    points: NDArray[Any],
    cells: Mapping[str, NDArray[np.int64]],
    point_data: Mapping[str, NDArray[Any]],
    cell_data: Mapping[str, NDArray[Any]],
) -> Any:
    """Without cells, each point becomes a vertex."""
    if cells:
        counts = [len(nodes) for nodes in cells.values()]
        types = np.repeat([_native.vtk_cell_type(name) for name in cells], counts).astype(np.uint8)
        sizes = np.repeat([nodes.shape[1] for nodes in cells.values()], counts)
        data_set = model.vtkUnstructuredGrid()
        data_set.SetCells(
            _array(types), _cells(sizes, np.concatenate([nodes.ravel() for nodes in cells.values()]))
        )
    else:
        data_set = model.vtkPolyData()
        data_set.SetVerts(_cells(np.ones(len(points), int), np.arange(len(points))))
    data_set.SetPoints(_points(points))
    add_fields(data_set.GetPointData(), point_data)
    add_fields(data_set.GetCellData(), cell_data)
    return data_set


def of_grid(arrays: Mapping[str, Labelled]) -> Any:
    """The arrays must lie on the first one's grid. Rows with a column of positions for each axis become particles."""
    name, first = next(iter(arrays.items()))
    for other, array in arrays.items():
        if place_of(array) != place_of(first):
            raise InvalidArgument(
                f"{other!r} and {name!r} lie on different grids; convert them one at a time"
            )
    dims = _space_of(first)
    if columns := _columns_of(name, first):
        return of_mesh(np.stack(columns, 1), {}, {label: own.unpacked() for label, own in arrays.items()}, {})
    if sum(np.size(first.indices[dim]) > 1 for dim in dims[:-3]):
        raise InvalidArgument(
            f"{name!r} has the axes {first.dims}, but VTK has three; select one index on the others"
        )
    # VTK's x runs fastest.
    dims = dims[-3:]
    order = ["z", "y", "x"] if set(dims) <= {"x", "y", "z"} else list(dims)
    positions = [_positions(first, dim, order[::-1].index(dim), order) for dim in order]
    is_straight = all(
        sum(extent > 1 for extent in own.shape) <= 1 and own.size == own.shape[axis]
        for axis, own in enumerate(positions)
    )
    # A straight grid's positions must rise.
    flipped = tuple(
        axis
        for axis, own in enumerate(positions)
        if is_straight and own.size > 1 and own.flat[0] > own.flat[-1]
    )
    positions = [np.flip(own, flipped) for own in positions]
    shape = [np.size(first.indices.get(dim, 0)) for dim in order]
    data_set = (
        _straight_grid([own.ravel() for own in positions[::-1]])
        if is_straight
        else _curved_grid(positions[::-1], shape)
    )
    values = {label: np.flip(_arranged(own, order), flipped) for label, own in arrays.items()}
    add_fields(
        data_set.GetPointData(),
        {
            label: own.reshape(np.prod(shape, dtype=int), *own.shape[len(shape) :])
            for label, own in values.items()
        },
    )
    return data_set


def place_of(array: Labelled) -> str:
    """Returns a text that is the same for arrays on the same points."""
    indices = [(dim, np.ravel(array.indices[dim]).tobytes()) for dim in _space_of(array)]
    return repr([indices, *(array.attributes.get(key) for key in ("coordinates", "origin", "spacing"))])


def _space_of(array: Labelled) -> tuple[str, ...]:
    has_components = array.attributes.get("components", False) is not False
    return tuple(array.indices)[: len(array.indices) - has_components]


def _columns_of(label: str, array: Labelled) -> list[NDArray[Any]]:
    """Returns the positions of particles along each axis, if the array has a row for each."""
    if len(_space_of(array)) != 1:
        return []
    for own in array.coordinates.values():
        if own.values.ndim == 2 and own.values.shape[1] <= 3:
            return list(own.unpacked().T)
    names = array.attributes.get("coordinates")
    if not isinstance(names, tuple) or len(names) < 2:
        return []
    columns = {array.name: array, **array.coordinates}
    if lacking := [name for name in names if name and name not in columns]:
        raise InvalidArgument(f"{label!r} lies at {lacking[0]!r}, which this step lacks; put it in each step")
    return [columns[name].unpacked() if name else np.zeros(len(array.values)) for name in names]


def _arranged(array: Labelled, order: list[str]) -> NDArray[Any]:
    """Returns the values with these axes in this order, and then any components. Lacking axes have the length 1."""
    lacking = [dim for dim in order if dim not in array.dims]
    dims = [*lacking, *array.dims]
    values = array.unpacked().reshape((1,) * len(lacking) + array.values.shape)
    return values.transpose(
        [dims.index(dim) for dim in order] + [axis for axis, dim in enumerate(dims) if dim not in order]
    )


def _positions(array: Labelled, dim: str, vtk_axis: int, order: list[str]) -> NDArray[Any]:
    """Returns the positions along one of VTK's axes, with an axis for each of `order`."""
    if dim not in array.indices:
        return np.zeros((1,) * len(order))
    listed = array.attributes.get("coordinates")
    place = list(array.indices).index(dim)

    def says_so(name: str, own: Labelled) -> bool:
        words = {
            str(word).lower() for word in (name, *map(own.attributes.get, ("axis", "standard_name", "units")))
        }
        return dim in own.indices and bool(words & _MEANINGS[vtk_axis])

    candidates = [
        *(listed[place : place + 1] if isinstance(listed, tuple) else ()),
        *(name for name, own in array.coordinates.items() if says_so(name, own)),
        dim,
        *(name for name, own in array.coordinates.items() if list(own.indices) == [dim]),
    ]
    indices = np.asarray(array.indices[dim], float)
    found = [array.coordinates[name] for name in candidates if name in array.coordinates]
    arranged = _arranged([*found, Labelled((dim,) * indices.ndim, indices, {})][0], order)
    return arranged.reshape(arranged.shape[: len(order)]).astype(float)


def _straight_grid(positions: list[NDArray[Any]]) -> Any:
    positions += [np.zeros(1)] * (3 - len(positions))
    spacing = [np.ptp(own) / (len(own) - 1) if len(own) > 1 else 1.0 for own in positions]
    if all(
        len(own) and np.allclose(np.diff(own), step, rtol=1e-6, atol=0)
        for own, step in zip(positions, spacing, strict=True)
    ):
        grid: Any = model.vtkImageData()
        grid.SetOrigin([own[0] for own in positions])
        grid.SetSpacing(spacing)
    else:
        grid = model.vtkRectilinearGrid()
        for set_axis, own in zip(
            (grid.SetXCoordinates, grid.SetYCoordinates, grid.SetZCoordinates), positions, strict=True
        ):
            set_axis(_array(own))
    grid.SetDimensions([len(own) for own in positions])
    return grid


def _curved_grid(positions: list[NDArray[Any]], shape: list[int]) -> Any:
    grid = model.vtkStructuredGrid()
    grid.SetDimensions([*shape[::-1], 1, 1][:3])
    grid.SetPoints(_points(np.stack([np.broadcast_to(own, shape).ravel() for own in positions], 1)))
    return grid


def _points(rows: NDArray[Any]) -> Any:
    points = core.vtkPoints()
    points.SetData(_array(np.pad(rows, [(0, 0), (0, 3 - rows.shape[1])])))
    return points


def _cells(sizes: NDArray[Any], nodes: NDArray[Any]) -> Any:
    cells = model.vtkCellArray()
    cells.SetData(
        _array(np.concatenate([[0], np.cumsum(sizes)]), core.VTK_ID_TYPE), _array(nodes, core.VTK_ID_TYPE)
    )
    return cells


def _array(values: NDArray[Any], vtk_type: int | None = None) -> Any:
    return numpy_to_vtk(np.ascontiguousarray(values), deep=True, array_type=vtk_type)


def add_fields(data: Any, fields: Mapping[str, NDArray[Any]]) -> None:
    """Each part of a record or a complex number becomes an array, since VTK has neither. Vectors get a z."""
    for name, values in fields.items():
        if values.dtype.names:
            add_fields(data, {f"{name}.{part}": values[part] for part in values.dtype.names})
        elif values.dtype.kind == "c":
            add_fields(data, {f"{name}.real": values.real, f"{name}.imag": values.imag})
        else:
            rows = values.reshape(len(values), np.prod(values.shape[1:], dtype=int))
            rows = np.pad(rows, [(0, 0), (0, int(rows.shape[1] == 2))])
            array = _array(rows.view(np.uint8) if rows.dtype == bool else rows)
            array.SetName(name)
            data.AddArray(array)
