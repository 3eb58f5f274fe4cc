"""Meshes, particles and adaptive grids, from a writer to a reader."""

import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import slabwire
from cube import tetrahedra
from sites import BIN, eventually

LANGUAGES = ["rust", "c", "fortran", "python"]

PRINTED = """0 0 2 0 2 1 0 1 1 2 4 0 4 1 3 2
3 2 4 2 6 7
0 2 12 10 21 4 14 23
2 12 1 11
1 2 12 11 21
2 5 6
1 1 8 9 3 3 4 4"""


@pytest.mark.parametrize(("writer", "reader"), list(itertools.pairwise([*LANGUAGES, LANGUAGES[0]])))
def test_each_language_writes_and_reads(site, compilers, writer, reader):
    """Ranks 0 and 2 each have a square with a triangle on top, and rank 1 has no piece. Every rank has one atom. Rank 0
    has the coarse level of a grid, and rank 2 a finer block. The reader prints the joined mesh, the ids in a box, the
    atom of type 2, and the finest data."""
    writing = site.start("mpiexec", "-n", 3, *compilers.command("meshes", writer), "write")
    printed = site.run("mpiexec", "-n", 1, *compilers.command("meshes", reader), "read")
    assert [line.strip() for line in printed.splitlines()] == PRINTED.splitlines()
    writing.finish()


@contextlib.contextmanager
def ranks_of(kind, coupling, count, **settings):
    """All ranks of a job, in this process. They close together."""
    ranks = [kind(coupling, rank=rank, size=count, launch="1", **settings) for rank in range(count)]
    yield ranks
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(kind.close, ranks))


def temperature(points, time=0):
    return points @ [1, 10, 100] + time


def put_cube(writers, side, times=(0,), is_static=True):
    pieces = [tetrahedra(side, rank, len(writers)) for rank in range(len(writers))]
    for time in times:
        for writer, (points, cells, ids) in zip(writers, pieces, strict=True):
            with writer.step(time=time) as step:
                if not is_static:
                    step.put_mesh("cube", points, {"tetra": cells}, global_ids=ids)
                elif time == 0:
                    writer.put_static_mesh("cube", points, {"tetra": cells}, global_ids=ids)
                step.put_field("cube", "T", temperature(points, time))
                step.put_field("cube", "centre", points[cells].mean(1), on="cells")


def rows_of(array):
    return sorted(map(tuple, np.round(array, 9).reshape(len(array), -1 if len(array) else 0).tolist()))


def assert_is_part_of_cube(mesh, side, is_taken, time=0):
    points, cells, _ = tetrahedra(side)
    corners = points[cells]
    assert rows_of(mesh.points[mesh.cells["tetra"]]) == rows_of(corners[is_taken(corners)])
    assert np.array_equal(mesh.points, points[mesh.global_ids])
    assert len(mesh.points) == len(np.unique(cells[is_taken(corners)]))
    assert np.array_equal(mesh.point_data["T"], temperature(mesh.points, time))
    assert np.allclose(mesh.cell_data["centre"], mesh.points[mesh.cells["tetra"]].mean(1))


LOW = np.array([0.21, 0.3, 0.05])
HIGH = np.array([0.48, 0.31, 0.55])
NORMAL = np.array([1, 2, 3])
SELECTIONS = [
    ({}, lambda corners: np.ones(len(corners), bool)),
    (
        {"within": slabwire.Box(LOW, HIGH)},
        lambda corners: ((corners.max(1) >= LOW) & (corners.min(1) <= HIGH)).all(1),
    ),
    ({"within": slabwire.Box((2, 2, 2), (3, 3, 3))}, lambda corners: np.zeros(len(corners), bool)),
    (
        {"cut_by": slabwire.Plane(LOW, NORMAL)},
        lambda corners: np.ptp(np.sign((corners - LOW) @ NORMAL), axis=1) > 0,
    ),
]


@pytest.mark.parametrize("is_static", [True, False])
def test_a_reader_takes_the_whole_a_box_a_cut_or_the_surface(coupling, is_static):
    with (
        ranks_of(slabwire.Writer, coupling, 3, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        for label, (selection, _) in enumerate(SELECTIONS):
            reader.subscribe_mesh("cube", label=str(label), **selection)
        reader.subscribe_mesh("cube", ["T"], surface=True)
        put_cube(writers, 7, range(3), is_static)
        for time in range(3):
            step = reader.next(60)
            assert step.meshes() == ["cube"]
            for label, (selection, is_taken) in enumerate(SELECTIONS):
                assert_is_part_of_cube(step.mesh(str(label)), 7, is_taken, time)
                assert_is_part_of_cube(step.get_mesh("cube", **selection), 7, is_taken, time)
            hot = step.get_mesh("cube", where={"T": (100.5, None)})
            assert_is_part_of_cube(
                hot, 7, lambda corners, time=time: (temperature(corners, time) >= 100.5).any(1), time
            )
            surface = step.mesh("cube")
            faces = surface.points[surface.cells["triangle"]]
            assert len(faces) == 6 * 2 * 7 * 7 and not surface.cell_data
            assert (np.isin(faces[:, 0], [0, 1]) & (np.ptp(faces, axis=1) == 0)).any(1).all()
            assert np.array_equal(surface.point_data["T"], temperature(surface.points, time))


@pytest.mark.parametrize("count", [2, 5])
def test_a_readers_ranks_share_the_cells(coupling, count):
    with (
        ranks_of(slabwire.Writer, coupling, 3, keep_for=["view"]) as writers,
        ranks_of(slabwire.Reader, coupling, count, policy="all") as readers,
    ):
        for reader in readers:
            reader.subscribe_mesh("cube", share=True)
        put_cube(writers, 6)
        with ThreadPoolExecutor(count) as pool:
            shares = list(pool.map(lambda reader: reader.next(60).mesh("cube"), readers))
    points, cells, _ = tetrahedra(6)
    corners = [share.points[share.cells["tetra"]] for share in shares]
    assert rows_of(np.concatenate(corners)) == rows_of(points[cells])
    assert max(map(len, corners)) <= 1.1 * len(cells) / count


def test_a_static_mesh_crosses_once_however_late_and_then_only_its_moved_points(coupling):
    points, cells, _ = tetrahedra(20)
    with slabwire.Writer(coupling) as writer, slabwire.Reader(coupling) as reader:
        writer.put_static_mesh("cube", points, {"tetra": cells})
        for _ in range(3):
            with writer.step():
                pass
        reader.subscribe_mesh("cube")
        assert np.array_equal(reader.next(60).mesh("cube").cells["tetra"], cells)
        first = reader.received_bytes
        assert first >= points.nbytes + cells.nbytes
        for shift in range(1, 4):
            with writer.step() as step:
                step.put_mesh("cube", points + shift)
            mesh = reader.next(60).mesh("cube")
            assert np.array_equal(mesh.points, points + shift) and np.array_equal(mesh.cells["tetra"], cells)
        with writer.step():
            pass
        assert np.array_equal(reader.next(60).mesh("cube").points, points)
        assert reader.received_bytes - first < 3.1 * points.nbytes


def test_ghosts_are_left_out_and_every_cell_type_and_tensors_arrive(coupling):
    widths = {
        "vertex": 1,
        "line": 2,
        "line3": 3,
        "triangle": 3,
        "triangle6": 6,
        "quad": 4,
        "quad8": 8,
        "quad9": 9,
        "tetra": 4,
        "tetra10": 10,
        "hexahedron": 8,
        "hexahedron20": 20,
        "hexahedron27": 27,
        "wedge": 6,
        "wedge15": 15,
        "wedge18": 18,
        "pyramid": 5,
        "pyramid13": 13,
    }
    rng = np.random.default_rng(0)
    points = rng.random((40, 3), "f4")
    cells = {name: rng.integers(0, 40, (2, width), "u8") for name, width in widths.items()}
    stress = rng.random((2 * len(cells), 3, 3))
    with (
        slabwire.Writer(coupling, keep_for=["view"]) as writer,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        with writer.step() as step:
            step.put_mesh("all", points, cells, ghosts=[False, True] * len(cells))
            step.put_field("all", "stress", stress, on="cells")
        mesh = reader.next(60).get_mesh("all")
    assert mesh.cells.keys() == cells.keys()
    for (name, nodes), tensor in zip(mesh.cells.items(), mesh.cell_data["stress"], strict=True):
        assert np.array_equal(mesh.points[nodes], points[cells[name][:1]])
        assert np.array_equal(tensor, stress[2 * list(cells).index(name)])


def test_mistakes_name_the_value_and_the_step_goes_on(coupling):
    points = np.eye(3)
    triangle = {"triangle": [[0, 1, 2]]}
    with (
        slabwire.Writer(coupling, keep_for=["view"]) as writer,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        with writer.step() as step:
            for arguments, words in [
                ((points, {"triangle": [[0, 1, 3]]}), "node 3"),
                ((points, {"triangle": [[0, -1, 2]]}), "node -1"),
                ((points, {"triangle": [[0, 1]]}), r"\[1, 2\]"),
                ((points, {"triangle": [[0.0, 1, 2]]}), "f(loat)?64"),
                ((points, {"tri": [[0, 1, 2]]}), '"tri"; use one of'),
                ((np.ones((3, 4)), triangle), r"\[3, 4\]"),
                ((points, [[0, 1, 2]]), "give a dict"),
            ]:
                with pytest.raises(slabwire.InvalidArgument, match=words):
                    step.put_mesh("m", *arguments)
            with pytest.raises(slabwire.Error, match="call put_mesh"):
                step.put_field("m", "T", [1, 2, 3])
            step.put_mesh("m", points, triangle)
            with pytest.raises(slabwire.InvalidArgument, match=r"\[2\], but this rank's piece has 3 points"):
                step.put_field("m", "T", [1, 2])
            step.put_field("m", "T", [1, 2, 3])
        step = reader.next(60)
        with pytest.raises(slabwire.InvalidArgument, match="lowest corner first"):
            step.get_mesh("m", within=slabwire.Box(1, 0))
        with pytest.raises(slabwire.Error, match='"P"'):
            step.get_mesh("m", where={"P": (0, 1)})
        assert step.get_mesh("m").point_data["T"].tolist() == [1, 2, 3]


def test_a_mesh_is_replayed_from_the_spool(site, coupling):
    with ranks_of(
        slabwire.Writer, coupling, 2, keep_for=["view"], spool=site.folder / "spool", linger="0s"
    ) as writers:
        put_cube(writers, 7, range(2))
    site.start(BIN / "slabwire", "replay", "run.toml", "spool")
    selection, is_taken = SELECTIONS[1]
    with slabwire.Reader(coupling, policy="all") as reader:
        reader.subscribe_mesh("cube", **selection)
        for time in range(2):
            assert_is_part_of_cube(reader.next(60).mesh("cube"), 7, is_taken, time)


def test_meshes_and_levels_come_from_a_writer_that_retains_only_what_is_subscribed(coupling):
    with slabwire.Writer(coupling, retain="subscribed") as writer, slabwire.Reader(coupling) as reader:
        reader.subscribe_mesh("atoms", ["type"])
        reader.subscribe("rho", np.s_[1:])

        def arrives():
            with writer.step() as step:
                step.put_mesh("atoms", np.eye(3))
                step.put_field("atoms", "type", [1, 2, 3])
                step.put_field("atoms", "charge", [4, 5, 6])
                step.put_level("rho", 0, [1.0, 2])
                step.put_level("rho", 1, [7.0], shape=4, start=3)
            with contextlib.suppress(slabwire.Timeout, slabwire.UnknownVariable):
                step = reader.next(0.1)
                return step.mesh("atoms").point_data, step["rho"]
            return None

        fields, rho = eventually(arrives, "the subscriptions to reach the writer")
    assert {name: list(values) for name, values in fields.items()} == {"type": [1, 2, 3]} and list(rho) == [
        1,
        2,
        7,
    ]


@pytest.mark.parametrize("part", [np.s_[:, :], np.s_[5:50:3, ::-2], np.s_[17, 9:], np.s_[::8, ::4]])
def test_the_finest_data_wins_in_any_selection(coupling, part):
    rng = np.random.default_rng(1)
    expected = np.empty((64, 48))
    with (
        slabwire.Writer(coupling, keep_for=["view"]) as writer,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        reader.subscribe("rho", part)
        with writer.step() as step:
            for level, (size, blocks) in enumerate(
                [(8, [(0, 0, 8, 6)]), (4, [(2, 1, 5, 4), (9, 6, 6, 5)]), (1, [(15, 7, 9, 11)])]
            ):
                for row, column, rows, columns in blocks:
                    block = rng.random((rows, columns))
                    step.put_level("rho", level, block, (64 // size, 48 // size), (row, column))
                    covered = np.s_[
                        size * row : size * (row + rows), size * column : size * (column + columns)
                    ]
                    expected[covered] = np.kron(block, np.ones((size, size)))
        assert np.array_equal(reader.next(60)["rho"], expected[part])


def test_fifty_thousand_blocks_change_in_every_step(site, coupling):
    program = """import numpy as np, slabwire
with slabwire.Writer("run.toml", keep_for=["view"]) as writer:
    for index in range(2):
        with writer.step() as step:
            step.put_level("rho", 0, np.full((500, 500), -1.0))
            for place in np.random.default_rng(index).permutation(500 * 500)[:50_000].tolist():
                start = (place // 500 * 2, place % 500 * 2)
                step.put_level("rho", 1, np.full((2, 2), float(place)), (1000, 1000), start)
"""
    writing = site.start(sys.executable, "-c", program)
    with slabwire.Reader(coupling, policy="all") as reader:
        reader.subscribe("rho")
        for index in range(2):
            expected = np.full(500 * 500, -1.0)
            places = np.random.default_rng(index).permutation(500 * 500)[:50_000]
            expected[places] = places
            assert np.array_equal(
                reader.next(100)["rho"], np.kron(expected.reshape(500, 500), np.ones((2, 2)))
            )
    writing.finish()


def test_a_piece_without_cells_keeps_its_points_and_a_surface_cannot_be_shared(coupling):
    with (
        ranks_of(slabwire.Writer, coupling, 2, keep_for=["view"]) as writers,
        slabwire.Reader(coupling, policy="all") as reader,
    ):
        for writer, cells in zip(writers, [{"triangle": [[0, 1, 2]]}, None], strict=True):
            with writer.step() as step:
                step.put_mesh("m", np.eye(3), cells)
        with pytest.raises(slabwire.InvalidArgument, match="shares a surface"):
            reader.subscribe_mesh("m", surface=True, share=True)
        assert len(reader.next(60).get_mesh("m").points) == 6


@pytest.mark.parametrize(("asked", "wanted"), [("body", "body/T"), ("body/T", "body"), ("rho/level1", "rho")])
def test_a_mesh_or_a_grid_is_wanted_with_its_parts(coupling, asked, wanted):
    def only_it_is_wanted(writer):
        with writer.step() as step:
            return step.wants(wanted) and not step.wants("bod")

    with slabwire.Writer(coupling) as writer, slabwire.Reader(coupling) as reader:
        (reader.subscribe if "/" in asked else reader.subscribe_mesh)(asked)
        with contextlib.suppress(slabwire.Timeout):
            reader.next(0)
        eventually(lambda: only_it_is_wanted(writer), "the subscription")
