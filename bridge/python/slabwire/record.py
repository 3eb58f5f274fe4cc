"""Records a run as Zarr or NetCDF, through xarray: slabwire-record run.toml out.zarr"""

import argparse
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ._errors import Error, InvalidArgument
from ._extras import needs
from ._labels import Labelled, is_vector
from ._masks import MARKS
from ._reader import Reader
from ._regions import Region, parse_region
from ._step import Step
from ._variables import Variable

if TYPE_CHECKING:
    import xarray

__all__: list[str] = []

#: The steps lie along this dimension.
TIME = "time"

#: A store has these attributes only once, and they decide what its values mean.
_MEANING = ("scale_factor", "add_offset", "units", "calendar", *MARKS)


class _Recording:
    """A store that grows along its time."""

    def __init__(self, path: Path) -> None:
        if path.suffix not in (".zarr", ".nc"):
            raise InvalidArgument(f"the output is {str(path)!r}; give a name that ends in .zarr or .nc")
        if path.exists():
            raise InvalidArgument(f"{str(path)!r} exists already; remove it, or give another name")
        with needs("recording", "xarray", "cftime", "zarr" if path.suffix == ".zarr" else "netCDF4"):
            for module in ("xarray", "cftime", "zarr" if path.suffix == ".zarr" else "netCDF4"):
                __import__(module)
        self._path = path
        self._first: xarray.Dataset | None = None

    def add(self, step: Step, dataset: "xarray.Dataset") -> None:
        if self._first is None:
            self._first = dataset
            return self._begin(dataset)
        for name in {**self._first.variables, **dataset.variables}:
            if change := _change(self._first.variables.get(name), dataset.variables.get(name)):
                raise InvalidArgument(
                    f"{name!r} {change} in step {step.index}; "
                    "choose with --variable those that every step has alike, or use slabwire-view --record"
                )
        changing = dataset.drop_vars(name for name, own in dataset.variables.items() if TIME not in own.dims)
        self._append(changing)

    def _begin(self, dataset: "xarray.Dataset") -> None:
        # Without this, xarray would give a fill value to each variable that has none.
        encoding = {
            name: {"_FillValue": None}
            for name, own in dataset.variables.items()
            if "_FillValue" not in own.attrs
        }
        if self._path.suffix == ".zarr":
            dataset.to_zarr(self._path, mode="w-", encoding=encoding, consolidated=False)
        else:
            dataset.to_netcdf(self._path, engine="netcdf4", encoding=encoding, unlimited_dims=[TIME])

    def _append(self, dataset: "xarray.Dataset") -> None:
        """This bypasses xarray, which cannot append to NetCDF, and would pack the values for Zarr again."""
        if self._path.suffix == ".zarr":
            import zarr

            for name, own in dataset.variables.items():
                zarr.open_array(self._path / str(name), mode="r+").append(own.values, own.dims.index(TIME))
            return
        import netCDF4

        with netCDF4.Dataset(self._path, "a") as file:
            file.set_auto_maskandscale(False)
            first = len(file.dimensions[TIME])
            for name, own in dataset.variables.items():
                times = slice(first, first + own.sizes[TIME])
                file[str(name)][tuple(times if dim == TIME else slice(None) for dim in own.dims)] = own.values


def _change(first: "xarray.Variable | None", own: "xarray.Variable | None") -> str:
    """Says how a variable differs from that of the first step, if a store cannot take that."""
    if first is None or own is None:
        return "is new" if first is None else "is missing"

    def traits(variable: "xarray.Variable") -> dict[str, object]:
        sizes = {dim: size for dim, size in variable.sizes.items() if dim != TIME}
        meaning = {key: str(variable.attrs.get(key)) for key in _MEANING}
        return {"sizes": sizes, "type": variable.dtype, **meaning}

    before = traits(first)
    for key, value in traits(own).items():
        if value != before[key]:
            return f"changes its {key} from {before[key]} to {value}"
    return (
        ""
        if TIME in own.dims or np.array_equal(own, first, equal_nan=own.dtype.kind == "f")
        else "has other values"
    )


def _dataset(step: Step) -> "xarray.Dataset":
    """Returns the step as it is stored. What changes gets a time axis, unless it has one."""
    from ._xarray import stored_dataset

    # A file would take a slash for a group.
    arrays = {label.strip("/").replace("/", "_"): step._labelled(label) for label in step}
    clock = arrays.pop(TIME, None) or Labelled(
        (), np.array(step.index if step.time is None else step.time), {}
    )
    if clock.is_static or clock.values.ndim > 1:
        raise InvalidArgument(
            f"the variable {TIME!r} is static or has several axes; put each step's own time in it"
        )
    clock = Labelled((TIME,), clock.values.reshape(-1), clock.attributes)
    for array in arrays.values():
        array.coordinates = {
            name.strip("/").replace("/", "_"): own for name, own in array.coordinates.items() if name != TIME
        }
    for array in [own for field in arrays.values() for own in (field, *field.coordinates.values())]:
        if not array.is_static and TIME not in array.dims:
            array.dims = (TIME, *array.dims)
            array.values = np.broadcast_to(array.values, (len(clock.values), *array.values.shape))
    return stored_dataset({**arrays, TIME: clock})


def _subscribe(
    reader: Reader, variables: Mapping[str, Variable], names: Iterable[str], region: Region
) -> None:
    def listed(variable: Variable) -> list[str]:
        texts = [np.ravel(variable.attributes.get(key, ())) for key in ("dims", "coordinates")]
        return [name for text in np.concatenate(texts) for name in str(text).split() if name != variable.name]

    if unknown := [name for name in names if name not in variables]:
        raise InvalidArgument(f"there is no variable {unknown[0]!r}; choose among {list(variables)[:50]}")
    coordinates = {name for variable in variables.values() for name in listed(variable)}
    for name in names or [
        name for name in variables if name not in coordinates and not name.startswith("adios2/")
    ]:
        variable = variables[name]
        if variable.dtype.names or variable.dtype.kind == "c":
            raise InvalidArgument(
                f"{name!r} is of {variable.dtype}, which CF lacks; choose others with --variable"
            )
        reader.subscribe(name, region if len(variable.shape) - is_vector(variable) == len(region) else ...)
    if TIME in variables:
        reader.subscribe(TIME)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="slabwire-record", description="Records every step of a run, until it closes."
    )
    parser.add_argument("file", help="the coupling file")
    parser.add_argument("output", type=Path, help="a new store, whose name ends in .zarr or .nc")
    parser.add_argument(
        "--variable", action="append", default=[], help="record only this; it may be repeated"
    )
    parser.add_argument(
        "--region", default="", help='only this part of variables with so many axes: "::2, 10:50"'
    )
    parser.add_argument("--source", default="sim", help="the job to record")
    parser.add_argument("--job", default="view", help="this job's name in the coupling")
    arguments = parser.parse_args()
    try:
        region = parse_region(arguments.region)
        recording = _Recording(arguments.output)
        with Reader(arguments.file, arguments.job, arguments.source, "all") as reader:
            variables = reader.variables()
            _subscribe(reader, variables, arguments.variable, region)
            for step in reader:
                recording.add(step, _dataset(step))
                for name in () if arguments.variable else step.variables().keys() - variables.keys():
                    print(
                        f"slabwire-record: {name!r} is left out, since the first step lacks it",
                        file=sys.stderr,
                    )
                variables |= step.variables()
    except (Error, ModuleNotFoundError, OSError) as error:
        sys.exit(f"slabwire-record: {error}")


if __name__ == "__main__":
    main()
