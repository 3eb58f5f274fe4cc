"""Masked arrays, whose masked cells are put as the fill value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._errors import InvalidArgument

#: The attributes whose values mark missing data.
MARKS = ("fill_value", "_FillValue", "missing_value")

#: CF says that unpacked values have the type of `scale_factor`. Attributes have no float32, so this one names it.
UNPACKED_TYPE = "unpacked_type"


def filled(name: str, data: ArrayLike, attributes: Mapping[str, Any]) -> ArrayLike:
    """Returns the data without a mask. `attributes` are those that this rank has described."""
    if not isinstance(data, np.ma.MaskedArray):
        return data
    marks = [np.ravel(attributes[key])[0] for key in MARKS if np.size(attributes.get(key, ()))]
    is_packed = attributes.get("scale_factor", 1) != 1 or attributes.get("add_offset", 0) != 0
    if data.dtype.kind == "f" and is_packed and any(mark.dtype.kind != "f" for mark in marks):
        raise InvalidArgument(
            f"{name!r} has a scale_factor or an add_offset, but its values seem to be unpacked already; "
            "call set_auto_scale(False) on the NetCDF variable before you read it"
        )
    if not np.ma.is_masked(data):
        return data.data
    if not marks and data.dtype.kind in "fc":
        return data.filled(np.nan)
    try:
        fill = data.dtype.type(marks[0].item())
    except (IndexError, OverflowError, TypeError, ValueError):
        fill = None
    if fill is None or (data.dtype.kind not in "fc" and fill != marks[0]):
        raise InvalidArgument(
            f"{name!r} has masked elements, and no fill value that {data.dtype} can hold; "
            f"call describe({name!r}, _FillValue=...) on this rank first"
        )
    return data.filled(fill)
