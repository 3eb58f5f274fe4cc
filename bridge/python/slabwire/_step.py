"""A step as a reader gets it, with its variables and parameters."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidArgument
from ._meshes import Box, Limits, Mesh, Plane, joined, mesh_selection
from ._reductions import Reduction, native_reduction
from ._selections import Selection, from_native, native


@dataclass(frozen=True)
class Variable:
    """A named array, as one step has it."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: Whether it was written once, with `put_static`.
    static: bool
    attributes: Mapping[str, Any]


def by_name(described: "Iterable[_native._DescribedVariable]") -> dict[str, Variable]:
    return {
        name: Variable(name, tuple(shape), dtype, static, attributes)
        for name, shape, dtype, static, attributes in described
    }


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

    def __init__(self, step: _native.Step) -> None:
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

    def _array(self, name: str) -> _native.Array:
        if name not in self._arrays:
            self._native.check(name)
        return self._arrays[name]
