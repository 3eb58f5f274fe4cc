"""Selections: NumPy's basic indexing, HDF5's hyperslabs, and shares."""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from types import EllipsisType
from typing import SupportsIndex, TypeAlias

import numpy as np

from . import _native
from ._arguments import Extents, naturals
from ._errors import InvalidArgument


@dataclass(frozen=True)
class Share:
    """This reader rank's even part of an axis: alone the first axis, and in `np.s_[:, Share()]` another."""


class Composite:
    """A selection that NumPy has no spelling for."""

    def __init__(self, selection: _native.Selection) -> None:
        self._native = selection

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Composite) and self._native == other._native


class HyperslabSet(Composite):
    """Hyperslabs combined with `|`, `&`, `-` and `^`, as in HDF5. It arrives flat, in row-major order.

    `len` counts its indices. Adding n hyperslabs one at a time takes O(n log n) in all.
    """

    def __or__(self, other: "HyperslabSet") -> "HyperslabSet":
        return self._combine("|", other)

    def __and__(self, other: "HyperslabSet") -> "HyperslabSet":
        return self._combine("&", other)

    def __sub__(self, other: "HyperslabSet") -> "HyperslabSet":
        return self._combine("-", other)

    def __xor__(self, other: "HyperslabSet") -> "HyperslabSet":
        return self._combine("^", other)

    def __len__(self) -> int:
        return self._native.elements()

    def _combine(self, operation: str, other: "HyperslabSet") -> "HyperslabSet":
        if not isinstance(other, Composite):
            raise InvalidArgument(
                f"a hyperslab cannot be combined with {other!r:.200}; make that a Hyperslab"
            )
        return HyperslabSet(self._native.combine(operation, other._native))


class Hyperslab(HyperslabSet):
    """HDF5's regular hyperslab: on each axis, `count` blocks of `block` indices, `stride` apart.

    `stride`, `count` and `block` default to 1. It must lie inside the variable's shape. It arrives with
    `count * block` elements on each axis.
    """

    def __init__(
        self,
        start: Extents,
        stride: Extents | None = None,
        count: Extents | None = None,
        block: Extents | None = None,
    ) -> None:
        first = naturals("start", start)
        given = {"stride": stride, "count": count, "block": block}
        rest = {name: (1,) * len(first) if v is None else naturals(name, v) for name, v in given.items()}
        self._fields = {"start": first, **rest}
        if any(len(values) != len(first) for values in rest.values()):
            raise InvalidArgument(f"{self!r} has lists of different lengths; give one number for each axis")
        self._native = _native.Selection(list(zip(first, *rest.values(), strict=True)))

    @staticmethod
    def union(hyperslabs: Iterable[HyperslabSet]) -> HyperslabSet:
        """Returns the union of all the hyperslabs. It arrives flat, even if there is only one."""
        remaining = iter(hyperslabs)
        if (first := next(remaining, None)) is None:
            raise InvalidArgument(
                "a union of no hyperslabs has no axes; give one, if need be with a count of 0"
            )
        return functools.reduce(operator.or_, remaining, first | first)

    def __repr__(self) -> str:
        return f"Hyperslab({', '.join(f'{name}={values}' for name, values in self._fields.items())})"


_Axis: TypeAlias = SupportsIndex | slice | EllipsisType | Share | None
Selection: TypeAlias = _Axis | tuple[_Axis, ...] | Composite


def native(selection: Selection) -> _native.Selection:
    if isinstance(selection, Composite):
        return selection._native
    try:
        return _native.Selection(
            [_entry(a) for a in (selection if isinstance(selection, tuple) else [selection])]
        )
    except TypeError:
        raise InvalidArgument(
            f"{selection!r:.200} is not a selection; use integers, slices, ..., None and Share(), or a Hyperslab"
        ) from None


def from_native(selection: _native.Selection) -> Selection:
    """Returns the selection as a user would write it. A slice's step of 1 is left out."""
    entries = selection.entries()
    if entries is None:
        return HyperslabSet(selection)
    slabs = [entry for entry in entries if isinstance(entry, tuple) and len(entry) == 4]
    if slabs:
        return Hyperslab(*zip(*slabs, strict=True))
    axes = tuple(map(_axis, entries))
    return axes[0] if len(axes) == 1 else axes


def _axis(entry: "_native._Entry") -> _Axis:
    if isinstance(entry, tuple):
        return slice(entry[0], entry[1], None if entry[2] == 1 else entry[2])
    words: dict[str, _Axis] = {"new": None, "...": ..., "share": Share()}
    return words[entry] if isinstance(entry, str) else entry


def _entry(axis: _Axis) -> "_native._Entry":
    if axis is None:
        return "new"
    if isinstance(axis, EllipsisType):
        return "..."
    if isinstance(axis, Share):
        return "share"
    if isinstance(axis, slice):
        start = None if axis.start is None else _clipped(axis.start)
        stop = None if axis.stop is None else _clipped(axis.stop)
        return (start, stop, 1 if axis.step is None else _clipped(axis.step))
    if isinstance(axis, bool | np.bool_):
        # NumPy would take it for a mask.
        raise TypeError
    return _clipped(axis)


def _clipped(index: SupportsIndex) -> int:
    return max(-(2**63), min(operator.index(index), 2**63 - 1))
