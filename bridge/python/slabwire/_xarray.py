"""Labelled arrays as an xarray Dataset."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._extras import needs
from ._labels import Indices, Labelled
from ._masks import MARKS, UNPACKED_TYPE

with needs("to_xarray", "xarray", "cftime"):
    import cftime  # noqa: F401 (xarray decodes other calendars with it.)
    import xarray as xr

#: These attributes become dimensions and coordinates.
_USED = {"dims", "origin", "spacing", "axis_units", "components", UNPACKED_TYPE}


def stored_dataset(arrays: Mapping[str, Labelled]) -> xr.Dataset:
    """Returns the arrays as a file would hold them. An axis that an earlier one has cut otherwise is renamed."""
    taken: dict[str, Indices] = {}
    data = {}
    coordinates = {}
    for label, array in arrays.items():
        differing = {
            dim for dim, own in array.indices.items() if not np.array_equal(taken.setdefault(dim, own), own)
        }
        names = {dim: f"{label}_{dim}" for dim in differing}
        for name, coordinate in array.coordinates.items():
            if name in differing or differing & set(coordinate.indices):
                names[name] = f"{label}_{name}"
            coordinates[names.get(name, name)] = _variable(coordinate, names)
        data[label] = _variable(array, names)
    return xr.Dataset({label: own for label, own in data.items() if label not in coordinates}, coordinates)


def decoded(dataset: xr.Dataset, **options: Any) -> xr.Dataset:
    return xr.decode_cf(dataset, **options).load()


def _variable(array: Labelled, names: Mapping[str, str]) -> xr.Variable:
    attributes = {
        key: np.array(value) if isinstance(value, tuple) else value
        for key, value in array.attributes.items()
        if key not in _USED
    }
    listed = attributes.pop("coordinates", None)
    if isinstance(listed, str):
        attributes["coordinates"] = " ".join(names.get(name, name) for name in listed.split())
    if "fill_value" in attributes:
        attributes["missing_value" if "_FillValue" in attributes else "_FillValue"] = attributes.pop(
            "fill_value"
        )
    for key in {*MARKS} & set(attributes):
        with np.errstate(all="ignore"):
            stored = np.asarray(attributes[key]).astype(array.values.dtype)[()]
        # A mark that the type cannot hold marks nothing.
        if array.values.dtype.kind == "f" or np.array_equal(stored, attributes[key]):
            attributes[key] = stored
    for key in {"scale_factor", "add_offset"} & set(attributes):
        attributes[key] = (np.float32 if UNPACKED_TYPE in array.attributes else np.float64)(attributes[key])
    return xr.Variable([names.get(dim, dim) for dim in array.dims], array.values, attributes)
