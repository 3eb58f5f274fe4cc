"""Finds the names and the positions of a selected array's axes, by its variable's attributes."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument
from ._masks import MARKS
from ._selections import Composite, Hyperslab, Selection, Share
from ._variables import Variable

#: What is taken on one axis. An integer leaves the axis out of the result.
Indices: TypeAlias = int | NDArray[np.intp]

#: Fetches a part of one of the step's variables.
Fetch: TypeAlias = Callable[[Variable, tuple[int | slice, ...]], NDArray[Any]]


@dataclass
class Labelled:
    """An array with a name for each axis. Its values are as they were put."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    attributes: Mapping[str, Any]
    #: What was taken on each axis of the variable, by its name.
    indices: dict[str, Indices] = field(default_factory=dict)
    coordinates: dict[str, "Labelled"] = field(default_factory=dict)
    is_static: bool = False
    #: Its variable's name, if it has been selected by the user.
    name: str = ""

    def unpacked(self) -> NDArray[Any]:
        """The numbers that the values stand for, with NaN for those that are missing."""
        marks = [mark for key in MARKS for mark in np.ravel(self.attributes.get(key, ()))]
        if not marks and not {"scale_factor", "add_offset"} & set(self.attributes):
            return self.values
        is_missing = np.isin(
            self.values, np.array(marks, self.values.dtype if self.values.dtype.kind == "f" else None)
        )
        numbers = self.values * float(self.attributes.get("scale_factor", 1)) + self.attributes.get(
            "add_offset", 0
        )
        return np.where(is_missing, np.nan, numbers)


def is_vector(variable: Variable) -> bool:
    return bool(variable.shape) and variable.attributes.get("components", False) is not False


def labelled(
    variable: Variable,
    selection: Selection,
    values: NDArray[Any],
    start: tuple[int, ...],
    variables: Mapping[str, Variable],
    fetch: Fetch,
) -> Labelled:
    """Labels the values that a selection has brought. `start` says where a `Share` begins."""
    dims = _dims_of(variable, variables)
    indices = dict(zip(dims, _indices_of(variable, selection, values.shape, start), strict=True))
    own = Labelled(
        _kept(indices),
        values.reshape([np.size(indices[dim]) for dim in _kept(indices)]),
        variable.attributes,
        indices,
    )
    own.is_static = variable.static
    own.name = variable.name
    listed = variable.attributes.get("coordinates", ())
    for name in [*dims, *(listed.split() if isinstance(listed, str) else listed)]:
        if name in variables and name != variable.name and name not in own.coordinates:
            found = _coordinate(variables[name], variable, own, fetch)
            own.coordinates |= {name: found} if found else {}
    for axis, dim in enumerate(dims[: len(dims) - is_vector(variable)]):
        if dim not in own.coordinates and {"origin", "spacing"} & set(variable.attributes):
            origin, spacing, units = (
                _on_axis(variable, key, axis) for key in ("origin", "spacing", "axis_units")
            )
            positions = np.asarray((origin or 0.0) + (1.0 if spacing is None else spacing) * indices[dim])
            own.coordinates[dim] = Labelled(
                (dim,) * positions.ndim, positions, {"units": units} if units else {}, is_static=True
            )
    names = variable.attributes.get("components")
    if is_vector(variable) and isinstance(names, tuple) and len(names) == variable.shape[-1]:
        chosen = np.asarray(np.array(names)[indices[dims[-1]]])
        own.coordinates[dims[-1]] = Labelled(dims[-1:] * chosen.ndim, chosen, {}, is_static=True)
    return own


def _kept(indices: Mapping[str, Indices]) -> tuple[str, ...]:
    return tuple(dim for dim, own in indices.items() if not isinstance(own, int))


def _on_axis(variable: Variable, key: str, axis: int) -> Any:
    value = variable.attributes.get(key)
    if not isinstance(value, tuple):
        return value
    if len(value) not in (1, len(variable.shape) - is_vector(variable), len(variable.shape)):
        raise InvalidArgument(
            f"the {key} of {variable.name!r} is {value}; describe it with one entry for each axis"
        )
    return value[axis % len(value)]


def _stated_dims(variable: Variable) -> tuple[str, ...]:
    names = variable.attributes.get("dims", ())
    return tuple(names.replace(",", " ").split() if isinstance(names, str) else map(str, np.ravel(names)))


def _dims_of(variable: Variable, variables: Mapping[str, Variable]) -> tuple[str, ...]:
    axes = len(variable.shape)
    dims = _stated_dims(variable)
    if not dims:
        listed = variable.attributes.get("coordinates")
        listed = (
            listed if isinstance(listed, tuple) and len(listed) in (axes, axes - is_vector(variable)) else ()
        )
        straight = {
            axis: name
            for axis, name in enumerate(listed)
            if name in variables and len(variables[name].shape) == 1
        }
        is_coordinate = axes == 1 and any(
            variable.name in _stated_dims(other) for other in variables.values()
        )
        straight |= {0: variable.name} if is_coordinate else {}
        dims = tuple(straight.get(axis, f"dim_{axis}") for axis in range(axes - is_vector(variable)))
    dims += ("component",) * (is_vector(variable) and len(dims) == axes - 1)
    if len(set(dims)) != axes or len(dims) != axes:
        raise InvalidArgument(
            f"{variable.name!r} has {axes} axes and the dims {dims}; describe it with a name for each"
        )
    return dims


def _indices_of(
    variable: Variable, selection: Selection, shape: tuple[int, ...], start: tuple[int, ...]
) -> list[Indices]:
    """`shape` is that of the selected array."""
    if isinstance(selection, Hyperslab):
        slabs = zip(*selection._fields.values(), strict=True)
        taken = [
            np.add.outer(first + stride * np.arange(count), np.arange(block)).ravel()
            for first, stride, count, block in slabs
        ]
        return [*taken, *map(np.arange, variable.shape[len(taken) :])]
    if isinstance(selection, Composite):
        raise InvalidArgument(
            f"{variable.name!r} is selected by a union or a distribution, which has no axes; use slices"
        )
    entries = list(selection) if isinstance(selection, tuple) else [selection]
    rest = len(variable.shape) - sum(entry is not None and entry is not ... for entry in entries)
    gap = entries.index(...) if ... in entries else len(entries)
    entries[gap : gap + 1] = [slice(None)] * rest
    lengths = iter(shape)
    indices: list[Indices] = []
    for entry in entries:
        axis = len(indices)
        if entry is None:
            next(lengths)
        elif isinstance(entry, Share):
            indices.append(start[axis] + np.arange(next(lengths)))
        elif isinstance(entry, slice):
            next(lengths)
            indices.append(np.arange(*entry.indices(variable.shape[axis])))
        else:
            indices.append(operator.index(entry) % variable.shape[axis])  # type: ignore[arg-type]
    return indices


def _coordinate(coordinate: Variable, variable: Variable, array: Labelled, fetch: Fetch) -> Labelled | None:
    """Returns a coordinate, cut as the array is. It is None if it does not run along the array's axes."""
    extents = dict(zip(array.indices, variable.shape, strict=True))
    axes = len(coordinate.shape)
    in_space = tuple(extents)[: len(extents) - is_vector(variable)]
    dims = (coordinate.name,) if axes == 1 and coordinate.name in extents else _stated_dims(coordinate)
    listed = variable.attributes.get("coordinates")
    if len(dims) != axes and axes == 1 and isinstance(listed, tuple) and len(listed) == len(in_space):
        dims = (in_space[listed.index(coordinate.name)],)
    if len(in_space) == 1 and coordinate.shape[:1] == variable.shape[:1] and axes == 2:
        # These are the positions of particles, with a column for each axis.
        rows = array.indices[in_space[0]]
        part, places = _as_slice(rows)
        positions = fetch(coordinate, (part, slice(None)))
        taken = {in_space[0]: rows, f"{coordinate.name}_axis": np.arange(coordinate.shape[1])}
        positions = positions[places] if isinstance(part, slice) else positions
        return Labelled(_kept(taken), positions, coordinate.attributes, taken, is_static=coordinate.static)
    if len(dims) != axes:
        is_first = axes == 1 and len(in_space) < 3 and coordinate.shape == variable.shape[:1]
        dims = in_space[:1] if is_first else in_space[-axes:]
    shape = tuple(extents.get(dim, -2) for dim in dims)
    indices = {dim: array.indices[dim] for dim in dims if dim in extents}
    if axes == 1 and shape == (coordinate.shape[0] - 1,):
        edges = fetch(coordinate, (slice(None),))
        values = np.asarray(((edges[1:] + edges[:-1]) / 2)[indices[dims[0]]])
    elif shape == coordinate.shape:
        slices = [_as_slice(own) for own in indices.values()]
        values = fetch(coordinate, tuple(own for own, _ in slices))
        for axis, rest in enumerate(rest for own, rest in slices if isinstance(own, slice)):
            values = values.take(rest, axis)
    else:
        return None
    return Labelled(_kept(indices), values, coordinate.attributes, indices, is_static=coordinate.static)


def _as_slice(indices: Indices) -> tuple[int | slice, NDArray[np.intp]]:
    """Returns the narrowest slice that has these indices, and their places in it."""
    if isinstance(indices, int):
        return indices, np.arange(1)
    if not len(indices):
        return slice(0), indices
    first = int(indices.min())
    step = int(np.gcd.reduce(indices - first)) or 1
    return slice(first, int(indices.max()) + 1, step), (indices - first) // step
