"""NetCDF files of real models go through a stream, and xarray and VTK must see what they would see in the files."""

import contextlib
import sys
from pathlib import Path

import cftime
import iris_sample_data
import netCDF4
import numpy as np
import pytest
import xarray as xr
from playwright.sync_api import expect

import slabwire
from pages import save, show
from test_meshes import put_cube, temperature

SAMPLES = Path(iris_sample_data.path)
FIELDS = {
    "A1B_north_america.nc": "air_temperature",
    "hybrid_height.nc": "air_potential_temperature",
    "orca2_votemper.nc": "votemper",
    "ostia_monthly.nc": "surface_temperature",
    "atlantic_profiles.nc": "salinity",
    "NEMO/nemo_1m_20150101-20150201_grid-T.nc": "tos",
    "rotated_pole.nc": "air_pressure_at_sea_level",
    "SOI_Darwin.nc": "SOI_Darwin",
    "space_weather.nc": "TEC",
    "toa_brightness_stereographic.nc": "data",
}


def stream_file(writer, path, along=None, steps=(None,)):
    """Puts each variable of numbers as it is. With `along`, each step has one index of that dimension."""
    with netCDF4.Dataset(path) as file:
        file.set_auto_scale(False)
        variables = [own for own in file.variables.values() if np.dtype(own.dtype).kind in "iuf"]
        for own in variables:
            writer.describe(own.name, dims=[dim for dim in own.dimensions if dim != along], **own.__dict__)
            if along not in own.dimensions:
                writer.put_static(own.name, own[...])
        for index in steps:
            with writer.step() as step:
                for own in (own for own in variables if along in own.dimensions):
                    step.put(own.name, own[index])


@pytest.fixture
def pair(coupling):
    with (
        slabwire.Writer(coupling, keep_for=["view"]) as writer,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        yield writer, reader


@pytest.mark.parametrize(("file", "name"), FIELDS.items())
def test_a_selection_is_what_xarray_reads_from_the_file(pair, file, name):
    writer, reader = pair
    expected = xr.open_dataset(SAMPLES / file)[name]
    # netCDF4 masks NetCDF's default fill value, which no attribute names, and so xarray does not.
    for key in {"latitude", "longitude"} & set(expected.coords) - set(expected.dims):
        expected[key] = expected[key].where(expected[key] < 1e36)
    selections = {"whole": ..., "thin": np.s_[..., 9:1:-3], "edge": np.s_[-1], "late": np.s_[-2:, ...]}
    for label, selection in selections.items():
        reader.subscribe(name, selection, label=label)
    stream_file(writer, SAMPLES / file)
    step = reader.next(60)
    for label, selection in selections.items():
        arrived = step.to_xarray(label)[label].rename(name)
        xr.testing.assert_identical(arrived, expected[selection])
        assert arrived.dtype == expected.dtype


@pytest.fixture
def packed(tmp_path):
    """A file with packed integers, a mask and a calendar of 360 days."""
    with xr.open_dataset(SAMPLES / "A1B_north_america.nc") as source:
        field = source[["air_temperature"]].isel(time=slice(4)).load()
    field["air_temperature"][:, :5, :7] = np.nan
    field["air_temperature"].encoding |= {
        "dtype": "int16",
        "scale_factor": np.float32(0.01),
        "add_offset": np.float32(280),
        "_FillValue": -9999,
    }
    field.to_netcdf(tmp_path / "packed.nc")
    return tmp_path / "packed.nc"


def test_each_step_has_its_date_and_static_coordinates_cross_once(pair, packed):
    writer, reader = pair
    reader.subscribe("air_temperature", slabwire.Hyperslab((2, 1), (5, 7), (3, 2), (2, 3)))
    stream_file(writer, packed, "time", range(4))
    expected = xr.open_dataset(packed)["air_temperature"][:, [2, 3, 7, 8, 12, 13], [1, 2, 3, 8, 9, 10]]
    received = []
    for index in range(4):
        step = reader.next(60)
        before = reader.received_bytes
        arrived = step.to_xarray()["air_temperature"]
        received.append(reader.received_bytes - before)
        xr.testing.assert_identical(arrived, expected[index])
        assert arrived.dtype == np.float32 and isinstance(arrived.time.item(), cftime.Datetime360Day)
    assert received[0] > 100 > received[-1]


@pytest.mark.parametrize("output", ["out.zarr", "out.nc"])
def test_a_recording_is_the_file_again(site, coupling, packed, output):
    command = (Path(sys.executable).with_name("slabwire-record"), "run.toml", output, "--region", "::2, 3:")
    recorder = site.start(*command)
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        stream_file(writer, packed, "time", range(4))
    assert recorder.finish() == ""
    options = {"consolidated": False} if output.endswith(".zarr") else {}
    recorded = xr.open_dataset(site.folder / output, mask_and_scale=False, **options)["air_temperature"]
    stored = xr.open_dataset(packed, mask_and_scale=False)["air_temperature"][:, ::2, 3:]
    xr.testing.assert_equal(recorded, stored)
    assert recorded.dtype == np.int16 and recorded.attrs == stored.attrs
    assert "exists already" in site.run(*command, succeeds=False)


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"time": 0.5}, "'time' changes its type from int64 to float64 in step 1"),
        ({"scale_factor": 3}, "'u' changes its scale_factor from 2.0 to 3.0"),
        ({"origin": 1}, "'x' has other values"),
    ],
)
def test_a_recording_refuses_what_would_change_its_meaning(site, coupling, second, words):
    recorder = site.start(Path(sys.executable).with_name("slabwire-record"), "run.toml", "out.nc")
    with (
        contextlib.suppress(slabwire.Undelivered),
        slabwire.Writer(coupling, keep_for=["view"], linger="0s") as writer,
    ):
        for changes in ({}, second):
            attributes = {"time": 0, "scale_factor": 2, "origin": 0, **changes}
            with writer.step() as step:
                step.put("time", attributes.pop("time"))
                writer.describe("u", dims=["x"], **attributes)
                step.put("u", np.arange(3))
        assert words in recorder.finish(succeeds=False)


def test_listed_coordinates_keep_their_axes_and_particles_their_positions(pair):
    writer, reader = pair
    positions = np.arange(12.0).reshape(4, 3)
    writer.describe("u", dims=["j", "i"], coordinates=["lat", "lon"])
    writer.describe("mass", coordinates="pos")
    writer.describe("upright", dims=["z", "x"])
    reader.subscribe("u", np.s_[:, 1:3])
    reader.subscribe("mass", np.s_[1:])
    reader.subscribe("upright")
    with writer.step() as step:
        step.put("lat", np.arange(4.0))
        step.put("lon", 10 + np.arange(4.0))
        step.put("u", np.zeros((4, 4)))
        step.append("pos", positions)
        step.append("mass", np.ones(4))
        step.put("upright", np.zeros((5, 2)))
    step = reader.next(60)
    u = step.to_xarray("u")["u"]
    assert (u.lat.dims, u.lon.dims, u.lon.values.tolist()) == (("j",), ("i",), [11, 12])
    assert np.array_equal(step.to_xarray("mass")["pos"], positions[1:])
    assert np.array_equal(step.to_pyvista("mass").points, positions[1:])
    assert step.to_pyvista("upright").dimensions == (2, 1, 5)


def test_masks_become_fill_values_and_unpacked_values_are_refused(pair, packed):
    writer, reader = pair
    masked = np.ma.masked_equal([1, 2, 3], 2)
    with netCDF4.Dataset(packed) as file, writer.step() as step:
        writer.describe("T", **file["air_temperature"].__dict__)
        with pytest.raises(slabwire.InvalidArgument, match="set_auto_scale"):
            step.put("T", file["air_temperature"][0])
        with pytest.raises(slabwire.InvalidArgument, match="_FillValue"):
            step.put("count", masked)
        writer.describe("count", _FillValue=-1)
        step.put("count", masked, (4,), (0,))
        step.append("real", masked / 2)
    step = reader.next(60)
    assert step.get("count").tolist() == [1, -1, 3, -1]
    assert np.array_equal(step.get("real"), [0.5, np.nan, 1.5], equal_nan=True)


def test_grids_without_names_get_some_and_differing_selections_keep_their_own_positions(pair):
    writer, reader = pair
    writer.describe("wind", origin=[10, 20], spacing=0.5, axis_units="m", components=["east", "north"])
    reader.subscribe("wind", np.s_[::2])
    reader.subscribe("wind", np.s_[1::2, None, slabwire.Share(), 1], label="odd")
    reader.subscribe("wind", label="sum", reduce=slabwire.Sum())
    with writer.step() as step:
        step.put("wind", np.ones((4, 3, 2)))
    dataset = reader.next(60).to_xarray("wind", "odd", "sum")
    assert dataset["wind"].dims == ("dim_0", "dim_1", "component") and dataset["odd"].dims == (
        "odd_dim_0",
        "dim_1",
    )
    assert dataset["dim_0"].values.tolist() == [10, 11] and dataset["odd_dim_0"].values.tolist() == [
        10.5,
        11.5,
    ]
    assert dataset["wind"].sel(component="north").sum() == 6 and dataset["sum"] == 24


TIMES = [
    (-946800.0, "hours since 1970-01-01 00:00:00", "360_day"),
    (424.5, "days since 1899-1-1", "noleap"),
    (424.0, "days since 1899-1-1", "all_leap"),
    (59.75, "days since 1900-01-01T00:00:00Z", "julian"),
    (17_750_000.0, "hours since 1-1-1 00:00:0.0", "standard"),
    (-1.0, "days since 1582-10-15", "gregorian"),
    (-1.0, "days since 1582-10-15", "proleptic_gregorian"),
    (951_782_461.0, "seconds since 1970-01-01 02:00 +02:00", "standard"),
]


def test_the_page_and_the_frames_show_dates_in_every_calendar(page, watched):
    for time, units, calendar in TIMES:
        watched.describe("time", units=units, calendar=calendar)
        show(page, watched, **{"time": time, "u": np.eye(3)})
        date = str(cftime.num2date(time, units, calendar)).removesuffix(":00")
        expect(page.locator("#time")).to_have_text(date)
    assert date in save(page)[2]
    watched.describe("time", calendar="martian")
    show(page, watched, **{"time": 1.0, "u": np.eye(3)})
    expect(page.locator("#notes")).to_contain_text('gives no date, with the units "seconds since')


def test_pyvista_gets_each_kind_of_grid_with_its_values_at_their_points(pair):
    writer, reader = pair
    z, y, x = np.meshgrid([9.0, 4, 1], 0.5 * np.arange(4), 2.0 + np.arange(5), indexing="ij")
    writer.put_static("z", z[:, 0, 0])
    writer.put_static("y", y[0, :, 0])
    writer.put_static("edges", 1.5 + np.arange(6))
    writer.put_static("bent", x[0] + y[0] ** 2)
    writer.describe("straight", coordinates=["z", "y", "edges"])
    writer.describe("curved", coordinates=["z", "y", "bent"])
    writer.describe("even", origin=[2, 0], spacing=[1, 0.5], dims=["x", "y"], components=2)
    reader.subscribe("straight", np.s_[:, 1:, ::2])
    reader.subscribe("straight", np.s_[1], label="plane")
    reader.subscribe("curved")
    reader.subscribe("even")
    with writer.step() as step:
        step.put("straight", x + 10 * y + 100 * z)
        step.put("curved", x + y**2 + 10 * y + 100 * z)
        step.put("even", np.stack([x[0].T, y[0].T], -1))
    step = reader.next(60)
    for label, kind, count in [
        ("straight", "RectilinearGrid", 27),
        ("plane", "ImageData", 20),
        ("curved", "StructuredGrid", 60),
    ]:
        grid = step.to_pyvista(label)
        assert (type(grid).__name__, grid.n_points) == (kind, count)
        assert np.allclose(grid[label], temperature(grid.points))
    assert np.allclose(step.to_pyvista("even")["even"], step.to_pyvista("even").points)
    with pytest.raises(slabwire.InvalidArgument, match="different grids"):
        step.to_pyvista("even", "plane")


def test_pyvista_gets_an_ocean_model_s_curved_grid(pair):
    writer, reader = pair
    reader.subscribe("votemper", np.s_[::2, 10:])
    stream_file(writer, SAMPLES / "orca2_votemper.nc")
    grid = reader.next(60).to_pyvista("votemper")
    expected = xr.open_dataset(SAMPLES / "orca2_votemper.nc")["votemper"][::2, 10:]
    assert np.array_equal(grid["votemper"], expected.values.ravel(), equal_nan=True)
    assert np.array_equal(
        grid.points[:, :2].T, [expected.nav_lon.values.ravel(), expected.nav_lat.values.ravel()]
    )


def test_pyvista_gets_meshes_and_particles(pair):
    writer, reader = pair
    put_cube([writer], 3)
    with writer.step() as step:
        step.put_mesh("atoms", [[1.0, 2], [3, 4]])
        step.put_field("atoms", "type", np.int32([5, 6]))
    cube = reader.next(60).get_mesh("cube").to_pyvista()
    assert np.abs(cube.compute_cell_sizes()["Volume"]).sum() == pytest.approx(1)
    assert np.allclose(cube["T"], temperature(cube.points)) and np.allclose(
        cube["centre"], cube.cell_centers().points
    )
    atoms = reader.next(60).get_mesh("atoms").to_pyvista()
    assert (atoms.n_verts, atoms.points.tolist(), atoms["type"].tolist()) == (
        2,
        [[1, 2, 0], [3, 4, 0]],
        [5, 6],
    )


def test_slabwire_needs_only_numpy_and_names_what_else_is_missing(site):
    script = """import sys
sys.modules.update(dict.fromkeys(["xarray", "pyvista", "vtkmodules", "torch", "cftime", "zarr"]))
import slabwire
with slabwire.Writer("run.toml") as writer, slabwire.Reader("run.toml") as reader:
    with writer.step():
        pass
    step = reader.next()
    for call in (step.to_xarray, lambda: step.to_pyvista("u"), lambda: __import__("slabwire.torch")):
        try:
            call()
        except ImportError as error:
            print(str(error).partition(": ")[2])
"""
    assert site.run(sys.executable, "-c", script).splitlines() == [
        "pip install xarray cftime",
        "pip install pyvista",
        "pip install torch",
    ]
