"""Messages between separately launched programs: WaitIO's calls, collectives, records and linked structures."""

import re
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import slabwire
from compilers import PROGRAMS, RING, STRICT
from conftest import need
from networks import SLABWIRE, Stream
from sites import ROOT

INTERFACE = ROOT / "bridge/c/examples/interface"


def block(number):
    return {"SLABWIRE_COUPLING": "run.toml", "WAITIO_NPB": "2", "WAITIO_PBID": str(number)}


def test_fortran_under_open_mpi_and_c_under_mpich_conduct_heat_as_one_program_does(site, compilers):
    need(shutil.which("mpicc.mpich"), "MPICH")
    flags = [flag.replace("-lslabwire", "-lwaitio") for flag in compilers.flags]
    site.run("mpifort.openmpi", *STRICT, "-Wno-unused-parameter", INTERFACE / "left.f", "-o", "left", *flags)
    site.run("mpicc.mpich", *STRICT, INTERFACE / "right.c", "-o", "right", *compilers.flags)
    right = site.start("mpiexec.mpich", "-n", 2, "./right", **block(1))
    output = site.run("mpiexec.openmpi", "-n", 3, "./left", **block(0)) + right.finish()

    t = np.concatenate([300 + 5.0 * np.arange(1, 61), np.full(40, 280.0)])
    k = np.concatenate([np.full(59, 0.4), [2 * 0.4 * 0.1 / 0.5], np.full(39, 0.1)])
    for _ in range(400):
        t = t - np.diff(k * -np.diff(t), prepend=0, append=0)
    cells = dict(re.findall(r"cell +(\d+) +(\S+)", output))
    assert [float(cells[str(cell)]) for cell in range(1, 101)] == pytest.approx(t, rel=1e-13) and t[62] > 300
    assert float(re.search(r"heat +(\S+)", output)[1]) == pytest.approx(t.sum(), rel=1e-13)


@pytest.mark.parametrize("sizes", [(1, 4), (3, 1, 2)])
def test_every_collective_agrees_with_mpi(site, compilers, sizes):
    site.run("mpiexec", "-n", sum(sizes), compilers.build(PROGRAMS / "collectives.c"), *sizes, **block(0))


def test_waitio_jobs_meet_at_their_master_and_may_exit_without_finalizing(site, compilers):
    with socket.create_server(("127.0.0.1", 0)) as free:
        master = {"WAITIO_MASTER_HOST": "127.0.0.1", "WAITIO_MASTER_PORT": str(free.getsockname()[1])}
    (site.folder / "apart").mkdir()
    shutil.copy(site.folder / "run.toml", site.folder / "apart")
    program = compilers.build(PROGRAMS / "waitio_exit.c")
    sender = site.start("mpiexec", "-n", 2, program, **block(0), **master)
    output = site.run(program, **block(1) | {"SLABWIRE_COUPLING": "apart/run.toml"}, **master)
    assert "no rank 2 in a group of 2" in output and 'rank 1 of job "pb0": it has closed' in output
    sender.finish()
    assert 'WAITIO_PBID is "2"' in site.run(program, succeeds=False, **block(2))


@pytest.mark.parametrize(
    ("mpi", "options", "size"),
    [
        ("openmpi", [], 3),
        ("mpich", [], 3),
        ("mpich", ["-x", "c++"], 3),
        ("mpich", ["-DDEFINITION=int"], 2),
        ("mpich", ["-DDEFINITION=static int"], 2),
        ("mpich", ["-DDEFINITION=int", "static"], 2),
    ],
)
def test_waitio_supplies_truef_unless_the_program_does_and_asks_mpi_for_its_size(
    site, compilers, mpi, options, size
):
    need(shutil.which("mpicc.mpich"), "MPICH")
    flags = compilers.flags
    if "static" in options:
        options = options[:-1]
        flags = [flags[0], compilers.prefix / "lib/libwaitio.a", "-lm", "-Wl,--strip-debug"]
    site.run(
        f"mpicc.{mpi}",
        *STRICT,
        "-DMPICH_SKIP_MPICXX",
        *options,
        PROGRAMS / "waitio_filter.c",
        "-o",
        "filter",
        *flags,
    )
    output = site.run(f"mpiexec.{mpi}", "-n", 3, "./filter", **block(0) | {"WAITIO_NPB": "1"})
    assert sorted(output.splitlines()) == sorted(
        f"{rank if rank < size else -1} of {size}" for rank in range(3)
    )


def test_the_fortran_header_serves_free_form_and_implicit_typing(site, compilers):
    lines = ["include 'waitio_mpif.h'", "call waitio_create_universe_pbhead(WAITIO_SOLVER_COMM, ierr)"]
    lines += ["call waitio_group_size(WAITIO_SOLVER_COMM, n, ierr)", "print *, n, ierr", "end"]
    (site.folder / "free.f90").write_text("\n".join(lines))
    site.run("gfortran", "free.f90", "-o", "free", *compilers.flags)
    assert site.run("./free", **block(0) | {"WAITIO_NPB": "1"}).split() == ["1", "0"]


def test_four_languages_exchange_records_and_c_and_rust_a_graph(site, compilers):
    """Each job lays a particle out in its own way. They pass one round a ring, gather all four, and sum their ranks.
    Fortran then streams the four to C and Python."""
    for job in reversed([site.start(*command) for command in compilers.ring(site).values()]):
        job.finish()
    site.run(
        "g++", *STRICT, "-fsyntax-only", "-include", PROGRAMS / "ring.h", "ring_types.h", compilers.flags[0]
    )


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (
            RING[1:],
            "particle.hidden is a bit field, which cannot be sent; leave it out with --skip particle.hidden",
        ),
        (RING[::2], "--length vertex.neighbours=COUNT"),
        ([*RING, "--skip=vertex.nmae"], '"vertex.nmae" matches no field'),
        (["--struct=edge"], 'no struct "edge"'),
    ],
)
def test_typemap_says_what_it_cannot_describe(site, options, phrase):
    assert phrase in site.run(SLABWIRE, "typemap", PROGRAMS / "ring.h", *options, succeeds=False)


def test_typemap_reads_a_header_saved_on_windows(site):
    saved = site.folder / "mes données.h"
    saved.write_bytes(b"\xef\xbb\xbf" + (PROGRAMS / "ring.h").read_bytes().replace(b"\n", b"\r\n"))
    assert site.run(SLABWIRE, "typemap", saved, *RING) == site.run(
        SLABWIRE, "typemap", PROGRAMS / "ring.h", *RING
    )


def test_python_has_every_call(coupling):
    def rank(job, own, size):
        with slabwire.Group(coupling, job, ["a", "b"], rank=own, size=size, timeout=100) as group:
            me = group.rank
            grid = np.arange(6).reshape(3, 2)
            assert (group.size, group.ranks_of("b")) == (3, [1, 2])
            group.send(grid.T.astype(">f4"), (me + 1) % 3, tag=me)
            assert group.probe() == slabwire.Status((me - 1) % 3, (me - 1) % 3, 6)
            assert np.array_equal(group.recv(out=np.empty((3, 2), "f4").T), grid.T)
            for out in (np.zeros((2, 2), int), np.zeros((2, 2), int).T):
                group.send([1, 2, 3], me)
                assert group.recv(me, out=out).tolist() == [1, 2, 3]
                assert out.tolist() == [[1, 2], [3, 0]]
            group.send([1, 2], me)
            with pytest.raises(slabwire.Mismatch, match="room for 1"):
                group.recv(out=np.empty(1, int))
            with pytest.raises(TimeoutError):
                group.recv(me, timeout=0.01)
            assert group.broadcast(grid if me == 2 else None, root=2).ravel().tolist() == list(range(6))
            assert np.array_equal(group.allreduce(grid * me, "max"), 2 * grid)
            assert group.reduce(me + 1j, "product", root=1) == (-3 + 1j if me == 1 else None)
            assert (group.scan(me + 1), group.exscan(me + 1)) == [(1, None), (3, 1), (6, 3)][me]
            assert [part.size for part in group.gather(np.ones(me)) or []] == ([] if me else [0, 1, 2])
            assert group.scatter([[1], [2, 2], [3] * 3] if me == 1 else None, root=1).tolist() == [me + 1] * (
                me + 1
            )
            assert np.array_equal(
                group.alltoall(grid + 10 * me), [grid[me] + 10 * other for other in range(3)]
            )
            pair = group.subgroup([2, 0])
            assert (pair and pair.broadcast(me)) == [2, None, 2][me]
            with pytest.raises(slabwire.Error, match="cannot be sent"):
                group.allgather("text" if me == 1 else 1)
            assert group.subgroup(range(3), id=1).allreduce(1) == 3

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(rank, "abb", (0, 0, 1), (1, 2, 2)))


def run_jobs(sites, script, ranks):
    prelude = (
        "import numpy as np, os, slabwire\ng = slabwire.Group('run.toml', os.environ['JOB'], ['a', 'b'])\n"
    )
    return [
        site.start(
            sys.executable,
            "-uc",
            f"{prelude}{script}\ng.close()",
            JOB=job,
            RANK=str(rank),
            WORLD_SIZE=str(size),
        )
        for site, job, size in zip((sites.sim, sites.vis), "ab", ranks, strict=True)
        for rank in range(size)
    ]


def test_a_broadcast_and_a_reduction_cross_the_link_once_in_each_direction(wan):
    Stream(wan).hub()
    script = "x = np.ones(1 << 19); g.broadcast(x, 1); g.reduce(x, root=2); assert g.allreduce(x)[-1] == 7"
    for rank in run_jobs(wan, script, (3, 4)):
        rank.finish()
    assert [round(site.sent_bytes() / (4 << 20)) for site in (wan.sim, wan.vis)] == [2, 2]


def test_messages_pass_through_a_hub_and_resume_after_resets(wan):
    stream = Stream(wan, route="hub", transport="tcp")
    stream.hub()
    script = """for turn in range(30):
    sent, sizes = g.isend(np.full([1, 300_000][turn % 2], turn), 1 - g.rank), [1, 300_000]
    assert g.recv().tolist() == [turn] * sizes[turn % 2]
    print("turn", turn)
sent.wait()"""
    ranks = run_jobs(wan, script, (1, 1))
    for turn in (2, 7):
        ranks[0].line_with(f"turn {turn}")
        stream.reset()
    for rank in ranks:
        rank.finish()
