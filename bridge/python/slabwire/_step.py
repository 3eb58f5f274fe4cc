"""A step as a reader gets it, with its variables and parameters."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidArgument
from ._extras import needs
from ._labels import Labelled, labelled
from ._meshes import Box, Limits, Mesh, Plane, joined, mesh_selection
from ._reductions import Reduction, native_reduction
from ._selections import Selection, from_native, native
from ._variables import Variable, by_name

if TYPE_CHECKING:
    import xarray

#: A reader keeps up to this many parts of static coordinates, so that they cross the link only once.
_MAX_COORDINATES = 256


@dataclass(frozen=True)
class Parameter:
    """A number, an integer or a switch of the simulation, with the value that was in force for a step."""

    value: float
    low: float
    high: float


def parameters(described: "Iterable[_native._DescribedParameter]") -> dict[str, Parameter]:
    types: dict[str, type[float]] = {"int64": int, "bool": bool}
    return {name: Parameter(types.get(dtype, float)(value), *ends) for name, dtype, value, ends in described}


class Step:
    """One moment of the simulation. `step[name]` is what a subscription brought.

    Its arrays are the caller's: writable, and valid for as long as they are referenced.
    """

    index: int
    #: The simulated time, if the writer gave one.
    time: float | None
    #: The writer's steps between the previous one that this reader got and this one.
    skipped: int
    #: The seconds from when the writer ended it until it was returned.
    age: float
    #: The writer's run, which differs between its launches.
    run: int
    #: The name of the writer's job.
    source: str

    def __init__(self, step: _native.Step, source: str, coordinates: dict[str, NDArray[Any]]) -> None:
        self.source = source
        self._coordinates = coordinates
        self._native = step
        self._names = step.names()
        self.index, self.time, self.skipped, self.age, self.run = step.header()
        self._arrays: dict[str, _native.Array] = {}
        self._meshes: dict[str, Mesh] = {}
        for name in self._names:
            # A selection that does not fit this step's shape raises when it is asked for.
            with contextlib.suppress(InvalidArgument):
                self._arrays[name] = step.take(name)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.asarray(self._array(name))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __repr__(self) -> str:
        return f"<slabwire.Step {self.index}, time {self.time}, with {list(self)}>"

    def variables(self) -> dict[str, Variable]:
        """All of its variables, subscribed or not."""
        return by_name(self._native.variables())

    def parameters(self) -> dict[str, Parameter]:
        """What the writer has declared for steering."""
        return parameters(self._native.parameters())

    def selection(self, name: str) -> Selection:
        """The selection that applied to a subscription in this step."""
        return from_native(self._native.selection(name))

    def start(self, name: str) -> tuple[int, ...]:
        """The lowest selected index on each axis of the variable. It tells where a share begins."""
        return tuple(self._array(name).start)

    def missing(self, name: str) -> int:
        """How many elements of `step[name]` no rank wrote. They hold the `fill_value`, or NaN or 0."""
        return self._array(name).missing

    def get(
        self,
        name: str,
        selection: Selection = ...,
        timeout: float | None = None,
        *,
        reduce: Reduction | None = None,
    ) -> NDArray[Any]:
        """Fetches any part of any variable now, or a reduction of it, which takes a round trip.

        It raises `StepGone` if the writer no longer holds the step.
        """
        return np.asarray(self._native.get(name, native(selection), native_reduction(reduce), timeout))

    def meshes(self) -> list[str]:
        """The names of all of its meshes, subscribed or not."""
        return self._native.meshes()

    def mesh(self, name: str) -> Mesh:
        """What a subscription to a mesh brought: the pieces joined, and their nodes renumbered."""
        if name not in self._meshes:
            self._meshes[name] = joined(self._native.mesh(name))
        return self._meshes[name]

    def get_mesh(
        self,
        name: str,
        fields: Iterable[str] | None = None,
        *,
        within: Box | None = None,
        cut_by: Plane | None = None,
        where: Limits | None = None,
        surface: bool = False,
        share: bool = False,
        timeout: float | None = None,
    ) -> Mesh:
        """As `get`, for a part of a mesh. The arguments are those of `Reader.subscribe_mesh`."""
        selection = mesh_selection(fields, within, cut_by, where, surface, share)
        return joined(self._native.get_mesh(name, selection, timeout))

    def read_into(self, name: str, out: NDArray[Any], timeout: float | None = None) -> None:
        """Fills `out`, of any strides, with what a subscription brought, or else with the whole variable.

        Records are matched field by field.
        """
        array = self[name] if name in self else self.get(name, timeout=timeout)
        fits = isinstance(out, np.ndarray) and out.flags.writeable and out.shape == array.shape
        if fits and array.dtype.names and out.dtype.names:
            wanted = out.dtype.newbyteorder("=")
            array = np.asarray(_native.convert(array, wanted)).view(wanted).reshape(out.shape)
        if not (fits and np.can_cast(array.dtype, out.dtype)):
            found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
            raise InvalidArgument(
                f"{name!r} is {array.dtype} {array.shape}, but out is {found}; give a writable array that fits"
            )
        np.copyto(out, array)

    def to_xarray(self, *labels: str, **options: Any) -> "xarray.Dataset":
        """The subscribed arrays, or those with these labels, with their dimensions, coordinates and attributes.

        It is what xarray would read from a file, and takes the options of `xarray.decode_cf`. Coordinates are fetched
        as by `get`, unless they are static and have been fetched before.
        """
        from ._xarray import decoded, stored_dataset

        arrays = {label: self._labelled(label) for label in labels or self}
        clock = self.variables().get("time")
        if clock and not clock.shape:
            now = Labelled((), self._coordinate(clock, ()), clock.attributes)
            for array in arrays.values():
                array.coordinates.setdefault("time", now)
        return decoded(stored_dataset(arrays), **options)

    def to_pyvista(self, label: str, /, *others: str) -> Any:
        """A copy of subscribed arrays that lie on one grid, as the simplest of PyVista's grids that fits."""
        with needs("to_pyvista", "pyvista"):
            import pyvista
        from ._vtk import of_grid

        return pyvista.wrap(of_grid({own: self._labelled(own) for own in (label, *others)}))

    def _labelled(self, label: str) -> Labelled:
        values = self[label]
        name, is_reduced = self._native.subject(label)
        if is_reduced:
            return Labelled(tuple(f"{label}_{axis}" for axis in range(values.ndim)), values, {})
        return self._label(name, self.selection(label), values, self.start(label))

    def _label(
        self, name: str, selection: Selection, values: NDArray[Any], start: tuple[int, ...]
    ) -> Labelled:
        variables = self.variables()
        return labelled(variables[name], selection, values, start, variables, self._coordinate)

    def _coordinate(self, variable: Variable, indices: tuple[int | slice, ...]) -> NDArray[Any]:
        name = variable.name
        if name in self and self._native.subject(name) == (name, False) and self.selection(name) in (..., ()):
            return np.asarray(self[name][indices])
        if not variable.static:
            return self.get(name, indices)
        key = repr((self.run, name, variable.shape, indices))
        if key not in self._coordinates:
            if len(self._coordinates) == _MAX_COORDINATES:
                self._coordinates.clear()
            self._coordinates[key] = self.get(name, indices)
        return self._coordinates[key].copy()

    def _array(self, name: str) -> _native.Array:
        if name not in self._arrays:
            self._native.check(name)
        return self._arrays[name]
