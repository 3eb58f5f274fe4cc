"""What a reader learns of a variable."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native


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
