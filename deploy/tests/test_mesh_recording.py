"""Meshes, particles, and curved, moving and adaptive grids in recordings, as VTK's own reader and filters see them."""

import json

import h5py
import numpy as np
import pytest
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersGeneral import vtkWarpVector

import slabwire
from cube import tetrahedra
from recordings import RECORD, cell_sizes, cell_values, points, steps_of, values


@pytest.fixture
def record(site, coupling):
    """Records what a function writes, and returns what the recorder has said."""

    def record(write, *options, ranks=2, **environment):
        view = site.start("mpiexec", "-n", ranks, *RECORD, *options, **environment)
        with slabwire.Writer(coupling, keep_for=["view"]) as writer:
            write(writer)
        return view.finish()

    return record


def test_a_moving_mesh_has_real_cells_which_are_stored_once(site, record):
    rest, cells, ids = tetrahedra(3)

    def write(writer):
        writer.put_static_mesh("body", rest, {"tetra": cells, "line": [[0, 1]]}, global_ids=ids)
        writer.describe("body/T", units="K", long_name="temperature", valid_range=[0, 1e4])
        for time, scale in enumerate([1, 1, 2]):
            with writer.step(time=time) as step:
                step.put_mesh("body", scale * rest)
                step.put_field("body", "T", rest[:, 0] + time)
                step.put_field("body", "shift", rest[:, ::-1] * time)
                step.put_field("body", "owner", np.arange(len(cells) + 1) + time, on="cells")

    assert record(write).count("Recording") == 1
    for (time, data), scale in zip(steps_of(site.folder / "out.vtkhdf"), [1, 1, 2], strict=True):
        assert np.array_equal(points(data), scale * rest) and np.array_equal(
            values(data, "T"), rest[:, 0] + time
        )
        assert cell_sizes(data, "Volume").sum() == pytest.approx(scale**3)
        assert [data.GetCellType(cell) for cell in (0, 1)] == [3, 10]
        assert np.array_equal(cell_values(data, "owner"), np.roll(np.arange(len(cells) + 1), 1) + time)
        warp = vtkWarpVector(input_data=data)
        warp.Update()
        assert np.allclose(points(warp.GetOutput()), scale * rest + rest[:, ::-1] * time)
    with h5py.File(site.folder / "out.vtkhdf") as file:
        assert (len(file["VTKHDF/Types"]), len(file["VTKHDF/Points"])) == (len(cells) + 1, 2 * len(rest))
        assert np.array_equal(file["VTKHDF/PointData/global_ids"], ids)
        attributes = file["VTKHDF/PointData/T"].attrs
        assert (attributes["long_name"], list(attributes["valid_range"])) == ("temperature", [0, 1e4])


def test_a_mesh_that_changes_wholly_is_one_series(site, record):
    def write(writer):
        for side in (2, 3, 1):
            with writer.step() as step:
                corners, cells, _ = tetrahedra(side)
                step.put_mesh("body", corners, {"tetra": cells})
                step.put_field("body", "T", corners[:, 2])
                step.put_field("body", "unwanted", corners[:, 1])

    assert record(write, "--variable", "body/T").count('Recording ["body/T"]') == 1
    for (_, data), side in zip(steps_of(site.folder / "out.vtkhdf"), (2, 3, 1), strict=True):
        assert cell_sizes(data, "Volume") == pytest.approx([1 / 6 / side**3] * 6 * side**3)
        assert np.array_equal(values(data, "T"), points(data)[:, 2])


PLACES = np.arange(15.0).reshape(5, 3)
FORCES = -100 * PLACES[::-1]


@pytest.mark.parametrize(
    ("rows", "described", "options"),
    [
        ({"pos": PLACES, "force": FORCES}, {}, ()),
        ({"r": PLACES, "force": FORCES}, {"coordinates": "r"}, ()),
        ({"r": PLACES, "force": FORCES}, {}, ("--positions", "r", "--variable", "type")),
        ({"x": PLACES[:, 0], "y": PLACES[:, 1], "z": PLACES[:, 2], "force": FORCES}, {}, ()),
        ({"atom": np.rec.fromarrays(PLACES.T, names="x,y,z"), "force": FORCES}, {}, ()),
        (
            {"a": PLACES[:, 0], "b": PLACES[:, 1], "c": PLACES[:, 2], "force": FORCES},
            {"coordinates": "a b c"},
            ("--variable", "type"),
        ),
        ({"lone": PLACES}, {}, ()),
    ],
)
def test_rows_lie_at_their_positions_and_never_at_their_forces(site, record, rows, described, options):
    def write(writer):
        writer.describe("type", **described)
        with writer.step() as step:
            for name, array in {**rows, "type": np.arange(5)}.items():
                step.append(name, array)

    record(write, *options)
    ((_, data),) = steps_of(site.folder / "out.vtkhdf")
    assert np.array_equal(points(data), PLACES) and data.GetNumberOfCells() == 5
    assert values(data, "type").tolist() == [0, 1, 2, 3, 4]


def test_rows_that_could_lie_in_two_places_are_kept_and_placed_in_neither(site, record):
    def write(writer):
        with writer.step() as step:
            step.append("r", PLACES)
            step.append("f", FORCES)

    assert 'any of ["f", "r"] could be the positions' in record(write)
    ((_, data),) = steps_of(site.folder / "out.vtkhdf")
    assert data.GetNumberOfCells() == 0 and np.array_equal(values(data, "f"), FORCES)


@pytest.mark.parametrize("resting", [1, 3])
def test_a_grid_whose_origin_moves_is_one_series(site, record, resting):
    shifts = [0] * resting + [10, 20]

    def write(writer):
        writer.put_static("mask", np.arange(24).reshape(2, 3, 4))
        for time, shift in enumerate(shifts):
            for name in ("u", "mask"):
                writer.describe(name, spacing=(3, 2, 1), origin=(0, 0, shift), comment=f"at {time}")
            with writer.step(time=time) as step:
                step.put("u", np.arange(24.0).reshape(2, 3, 4) + time)
                step.put("energy", 0.5 * time)

    record(write)
    assert [file.name for file in site.folder.glob("out*")] == ["out.vtkhdf"]
    for (time, data), shift in zip(steps_of(site.folder / "out.vtkhdf"), shifts, strict=True):
        assert (
            data.GetBounds() == (shift, shift + 3, 0, 4, 0, 3) and values(data, "energy").item() == time / 2
        )
        assert np.array_equal(values(data, "u"), np.arange(24) + time) and list(values(data, "mask")) == list(
            range(24)
        )
    with h5py.File(site.folder / "out.vtkhdf") as file:
        changes = [json.loads(line) for line in file["AttributeChanges"][:].tobytes().splitlines()]
        later = [own["value"] for own in changes if (own["variable"], own["attribute"]) == ("u", "comment")]
        assert [file["VTKHDF/PointData/u"].attrs["comment"], *later] == [
            f"at {time}" for time in range(len(shifts))
        ]


def test_a_curved_grid_has_its_true_points_and_flat_vectors_get_a_third_component(site, record):
    radius, angle = np.meshgrid([1.0, 2, 3], np.linspace(0, 1, 5), indexing="ij")
    lon = radius * np.cos(angle)
    lat = radius * np.sin(angle)

    def write(writer):
        writer.put_static("lon", lon)
        writer.put_static("lat", lat)
        writer.describe("wind", coordinates=["lat", "lon"], components=["y", "x"])
        with writer.step() as step:
            step.put("wind", np.stack([radius, angle], -1))

    assert record(write, "--region", "1:, ::2").count("Recording") == 1
    ((_, data),) = steps_of(site.folder / "out.vtkhdf")
    for found, columns in [
        (points(data), [lon, lat]),
        (vtk_to_numpy(data.GetPointData().GetVectors()), [angle, radius]),
    ]:
        assert np.array_equal(found, np.stack([*columns, 0 * lon], -1)[1:, ::2].reshape(-1, 3))


def test_axes_that_dims_names_x_y_and_z_lie_along_those(site, record):
    def write(writer):
        writer.describe("u", dims=["x", "y", "z"], spacing=(1, 10, 100), origin=(5, 0, 0))
        with writer.step() as step:
            step.put("u", np.fromfunction(lambda i, j, k: 5 + i + 10 * j + 100 * k, (2, 3, 4)))

    record(write)
    ((_, data),) = steps_of(site.folder / "out.vtkhdf")
    assert np.array_equal(points(data).sum(1), values(data, "u")) and data.GetBounds() == (
        5,
        6,
        0,
        20,
        0,
        300,
    )


def test_lossy_compression_is_noted(site, record):
    def write(writer):
        with writer.step() as step:
            step.put("u", np.ones((4, 4)))
            step.put("count", np.ones((4, 4), int))

    assert "rounds the recorded values" in record(write, SLABWIRE_COMPRESSION="1e-3")
    with h5py.File(site.folder / "out.vtkhdf") as file:
        assert file["VTKHDF/PointData/u"].attrs["error_bound"] == 1e-3
        assert "error_bound" not in file["VTKHDF/PointData/count"].attrs


@pytest.mark.parametrize("axes", [2, 3])
def test_an_adaptive_grid_has_its_levels_and_blocks_as_they_come_and_go(site, record, axes):
    """Each cell holds the sum of its middle's coordinates. A block is its level, its start and its side."""
    steps = [[(0, 0, 4)], [(0, 0, 4), (1, 2, 2), (1, 6, 2)], [(0, 0, 4), (1, 0, 4), (2, 2, 4)], [(0, 0, 4)]]

    def write(writer):
        for name in ("rho", "twice"):
            writer.describe(name, origin=1.5, spacing=1)
        for blocks in steps:
            with writer.step() as step:
                for level, start, side in blocks:
                    block = (1 + (np.indices([side] * axes) + start + 0.5) / 2**level).sum(0)
                    for name, factor in (("rho", 1), ("twice", 2)):
                        step.put_level(name, level, factor * block, [4 << level] * axes, [start] * axes)

    assert record(write).count("Recording") == 1
    for (_, data), blocks in zip(steps_of(site.folder / "out.vtkhdf"), steps, strict=True):
        found = []
        visible = 0
        for level in range(data.GetNumberOfLevels()):
            for place in range(data.GetNumberOfBlocks(level)):
                block = data.GetDataSetAsCartesianGrid(level, place)
                middles = (
                    points(block).reshape(*block.GetDimensions()[::-1], 3)[:-1, :-1, :-1] + 0.5 / 2**level
                )
                assert np.allclose(cell_values(block, "rho"), middles[..., :axes].sum(-1).ravel())
                assert np.array_equal(cell_values(block, "twice"), 2 * cell_values(block, "rho"))
                found.append((level, block.GetNumberOfCells()))
                visible += sum(map(block.IsCellVisible, range(block.GetNumberOfCells()))) / 2 ** (
                    axes * level
                )
        assert found == [(level, side**axes) for level, _, side in blocks]
        assert visible == 4**axes, "each place is shown once, by its finest level"


def test_positions_that_are_named_and_absent_are_not_replaced_by_a_guess(site, record):
    def write(writer):
        with writer.step() as step:
            step.append("force", FORCES)

    assert '--positions names "r"' in record(write, "--positions", "r")
    assert [data.GetNumberOfCells() for _, data in steps_of(site.folder / "out.vtkhdf")] == [0]


def test_levels_of_different_types_stop_the_recorder_before_their_step(site, coupling):
    view = site.start(*RECORD)
    with slabwire.Writer(coupling, keep_for=["view"]) as writer:
        with writer.step() as step:
            step.put_level("rho", 0, np.ones((2, 2), "f4"))
            step.put_level("rho", 1, np.ones((4, 4), "f8"))
        assert '"rho/level0" has another type' in view.finish(succeeds=False)
        with slabwire.Reader(coupling, policy="all") as reader:
            assert reader.next(60).index == 0
