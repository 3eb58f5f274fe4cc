"""What a reader can ask the writer's ranks to compute, so that only the result crosses the link.

NaN, fill values and unwritten cells are left out, and values are taken as float64.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from . import _native
from ._arguments import naturals
from ._errors import InvalidArgument


class Reduction:
    """The base of all reductions."""

    def _to_native(self) -> _native.Reduction:
        raise NotImplementedError


@dataclass(frozen=True)
class Stats(Reduction):
    """One record: `count`, `min`, `max`, `mean`, `variance`, and the flat indices `argmin` and `argmax`."""

    def _to_native(self) -> _native.Reduction:
        return _native.Reduction.stats()


@dataclass(frozen=True)
class Histogram(Reduction):
    """The counts of `numpy.histogram`. Without a range, the bins reach from the lowest value to the highest."""

    bins: int
    range: tuple[float, float] | None = None

    def _to_native(self) -> _native.Reduction:
        (bins,) = naturals("the number of bins", self.bins)
        if self.range is None:
            return _native.Reduction.histogram(bins, None)
        low, high = self.range
        return _native.Reduction.histogram(bins, (float(low), float(high)))


@dataclass(frozen=True)
class _Along(Reduction):
    axes: int | Sequence[int] | None = None
    _fold: ClassVar[str]

    def _to_native(self) -> _native.Reduction:
        axes = (
            None
            if self.axes is None
            else [operator.index(axis) for axis in np.atleast_1d(self.axes).tolist()]
        )
        return _native.Reduction.along(self._fold, axes, getattr(self, "weights", None))


@dataclass(frozen=True)
class Mean(_Along):
    """The mean over these axes of the selected array, or over all. `weights` names another variable."""

    weights: str | None = None
    _fold = "mean"


@dataclass(frozen=True)
class Sum(_Along):
    """As `Mean`, for the sum."""

    weights: str | None = None
    _fold = "sum"


@dataclass(frozen=True)
class Min(_Along):
    """The lowest value over these axes of the selected array, or over all."""

    _fold = "min"


@dataclass(frozen=True)
class Max(_Along):
    """As `Min`, for the highest value."""

    _fold = "max"


@dataclass(frozen=True)
class Coarsen(Reduction):
    """One value for each block of `factor` cells a side. Give one factor, or one for each axis."""

    factor: int | Sequence[int]
    by: Literal["mean", "sum", "min", "max"] = "mean"

    def _to_native(self) -> _native.Reduction:
        return _native.Reduction.coarsen(list(naturals("the factor", self.factor)), self.by)


@dataclass(frozen=True)
class Where(Reduction):
    """Records of the flat `index` and the `value`, in row-major order, for low <= value <= high."""

    low: float | None = None
    high: float | None = None

    def _to_native(self) -> _native.Reduction:
        low = -math.inf if self.low is None else float(self.low)
        return _native.Reduction.between(low, math.inf if self.high is None else float(self.high))


def native_reduction(reduction: Reduction | None) -> _native.Reduction | None:
    try:
        return None if reduction is None else reduction._to_native()
    except InvalidArgument:
        raise
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InvalidArgument(
            f"reduce is {reduction!r:.200}; give a reduction with numbers, such as slabwire.Histogram(50, (0, 1))"
        ) from None
