"""Checks the user's arguments, and turns them into what the native module takes."""

import operator
import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import InvalidArgument

Extents: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


class Communicator(Protocol):
    """What Slabwire needs of an mpi4py communicator."""

    def Get_rank(self) -> int: ...
    def Get_size(self) -> int: ...
    def bcast(self, obj: Any, root: int = 0) -> Any: ...


def naturals(what: str, values: Extents) -> tuple[int, ...]:
    """Checks that the values are integers of 0 or more. One number stands for a list of one."""
    try:
        numbers = tuple(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        numbers = (-1,)
    if not all(0 <= number < 2**63 for number in numbers):
        raise InvalidArgument(f"{what} is {values!r}; give integers of 0 or more, below 2**63")
    return numbers


def as_array(name: str, data: ArrayLike) -> NDArray[Any]:
    if type(data) is not np.ndarray and np.ma.is_masked(data):
        raise InvalidArgument(f"{name!r} has masked elements, and the mask would be lost; give data.filled()")
    array = np.asarray(data)
    # The library swaps the bytes of plain numbers only.
    return array.astype(array.dtype.newbyteorder("="), copy=False) if array.dtype.names else array


def exactly(what: str, value: Any, has_integers: bool = True) -> Any:
    """Returns the value as plain Python. Numbers must fit 64-bit floats or integers exactly."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "mM":
            raise InvalidArgument(
                f"{what} is {value!r:.200}, whose unit would be lost; "
                "give a number, such as (date - start) / np.timedelta64(1, 's')"
            )
        value = value.tolist()
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    items = [exactly(what, item, has_integers) for item in value] if is_list else [value]
    if not (has_integers and all(isinstance(item, int) and -(2**63) <= item < 2**63 for item in items)):
        for item in items:
            if isinstance(item, Real | Decimal) and not _is_float(item):
                raise InvalidArgument(
                    f"{what} has the value {item!r:.200}, which a 64-bit float cannot hold exactly; "
                    "round it with float(), or put it as a variable"
                )
    return items if is_list else value


def _is_float(number: Any) -> bool:
    try:
        return bool(float(number) == number or number != number)
    except OverflowError:
        return False


def options(
    job: str,
    rank: int | None,
    size: int | None,
    comm: Communicator | None,
    launch: str | None,
    settings: Mapping[str, object],
) -> _native.Options:
    place = None
    if comm is not None and rank is None and size is None:
        place = (comm.Get_rank(), comm.Get_size())
        launch = launch or comm.bcast(secrets.token_hex(8), root=0)
    elif comm is None and rank is not None and size is not None:
        place = (naturals("rank", rank)[0], naturals("size", size)[0])
    elif (rank, size) != (None, None):
        raise InvalidArgument(f"rank is {rank} and size is {size}; give both, or else comm alone")
    given = [(name, _setting_text(value)) for name, value in settings.items() if value is not None]
    return _native.Options(job, place, launch, given)


def _setting_text(value: object) -> str:
    if isinstance(value, list | tuple | set):
        return ",".join(map(_setting_text, value))
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    return str(value).lower() if isinstance(value, bool) else str(value)
