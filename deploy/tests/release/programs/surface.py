"""Uses every name and keyword of the released Python package. It runs on two ranks.

This program is frozen. If it stops passing, so do users' programs: mend the library.
"""

import contextlib
from pathlib import Path

import numpy as np
from mpi4py import MPI

import slabwire

WORLD = MPI.COMM_WORLD
RANK = WORLD.Get_rank()
OTHER = 1 - RANK
PATIENCE = 100
PARTICLE = np.dtype([("id", "i8"), ("velocity", "f8", 2)])
ERRORS = """ConfigError Duplicate Full InvalidArgument Mismatch NetworkError Overrun PeerLost Refused SpoolError
    StepGone StepVoid Timeout TooLarge Undelivered UnknownVariable UsageError""".split()


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except kind:
        return
    raise AssertionError(f"{kind.__name__} was not raised")


def same(found, expected):
    np.testing.assert_array_equal(found, expected)
    assert np.shape(found) == np.shape(expected)


def values():
    assert all(
        name in slabwire.__all__ and issubclass(getattr(slabwire, name), slabwire.Error) for name in ERRORS
    )
    assert issubclass(slabwire.Error, Exception) and issubclass(slabwire.Timeout, TimeoutError)
    assert issubclass(slabwire.InvalidArgument, ValueError) and issubclass(slabwire.UnknownVariable, KeyError)

    left = slabwire.Hyperslab(start=0, stride=1, count=5, block=1)
    right = slabwire.Hyperslab([3], [1], [4], [1])
    assert [len(combined) for combined in (left | right, left & right, left - right, left ^ right)] == [
        7,
        2,
        3,
        5,
    ]
    assert isinstance(slabwire.Hyperslab.union(hyperslabs=[left, right]), slabwire.HyperslabSet)

    block = [MPI.DISTRIBUTE_BLOCK]
    default = [MPI.DISTRIBUTE_DFLT_DARG]
    darray = slabwire.Distribution.darray(
        rank=1, gsizes=[5], distribs=block, dargs=default, psizes=[2], order=MPI.ORDER_C
    )
    matrix = slabwire.Distribution.scalapack(
        descriptor=[1, 0, 5, 4, 2, 2, 0, 0, 3], grid=[2, 1], place=[0, 0]
    )
    assert darray.local_shape() == (2,) and matrix.local_shape() == (4, 3)
    assert slabwire.Distribution(["block"], [2], 0).local_shape(shape=[5]) == (3,)


def write_steps(writer, cyclic):
    writer.describe("u", units="K", spacing=(1.0, 2.0), name="any key")
    writer.declare(name="feed", value=0.5, low=0, high=1)
    writer.declare("on", True)
    assert writer.steer() == {"feed": 0.5, "on": True}
    writer.put_static(name="height", data=[RANK], shape=3, start=RANK)
    writer.put_static("dealt once", [RANK, RANK + 2], [4], distribution=cyclic)
    with writer.step(time=0.25, index=5) as step:
        assert isinstance(step, slabwire.OpenStep) and step.wants(name="u")
        step.put(name="u", data=[[RANK, RANK + 0.5]], shape=(2, 2), start=(RANK, 0))
        step.put("dealt", [RANK, RANK + 2], [4], distribution=cyclic)
        step.append(name="particles", rows=np.array([(RANK, (0.5, -1))], PARTICLE))
        with raises(slabwire.InvalidArgument):
            step.put("outside", [1], [1], [1])
    with raises(slabwire.UsageError):
        step.put("late", [1])
    with raises(ZeroDivisionError), writer.step():
        raise ZeroDivisionError
    with writer.step(0.5, 7):
        pass


def read_steps(reader, cyclic):
    assert reader.variables(timeout=PATIENCE)["height"].static
    reader.subscribe(name="u", selection=slabwire.Share())
    reader.subscribe("dealt", cyclic[::-1], label="mine")
    for name in ("height", "particles", "dealt"):
        reader.subscribe(name)
    reader.unsubscribe(name="dealt")
    step = reader.next(timeout=PATIENCE)
    assert isinstance(step, slabwire.Step) and (step.index, step.time) == (5, 0.25) and step.age > 0
    assert sorted(step) == ["height", "mine", "particles", "u"] and "u" in step
    attributes = {"units": "K", "spacing": (1.0, 2.0), "name": "any key"}
    u = step.variables()["u"]
    assert isinstance(u, slabwire.Variable)
    assert (u.name, u.shape, u.dtype, u.static, u.attributes) == ("u", (2, 2), float, False, attributes)
    assert step.parameters()["feed"] == slabwire.Parameter(value=0.5, low=0, high=1)
    assert step.selection(name="u") == slabwire.Share()
    assert step.start(name="u") == (RANK, 0) and step.missing(name="height") == 1
    same(step["u"], [[RANK, RANK + 0.5]])
    same(step["mine"], [3 - RANK, 1 - RANK])
    same(step.get(name="u", selection=np.s_[None, ..., -1], timeout=PATIENCE), [[0.5, 1.5]])
    same(step.get("dealt once", cyclic), [RANK, RANK + 2])
    out = np.empty(2, [("velocity", "f8", 2), ("id", "i8")])
    step.read_into(name="particles", out=out, timeout=PATIENCE)
    same(out["id"], [0, 1])
    with raises(slabwire.UnknownVariable):
        step["dealt"]
    last = next(iter(reader))
    assert (last.index, last.skipped, last.run) == (7, 1, step.run) and reader.received_bytes >= 32
    reader.ack()


def steer(writer, reader):
    """Both ranks get the same answers from `steer`, so they leave its loop together."""
    if RANK == 0:
        reader.set_parameter(name="feed", value=0.75)
        reader.pause()
    with raises(slabwire.Timeout):
        while True:
            writer.steer(timeout=0.01)
    if RANK == 0:
        while not reader.is_paused:
            pass
        reader.single_step()
    assert writer.steer()["feed"] == 0.75
    if RANK == 0:
        reader.resume()
    writer.steer()


def stream():
    cyclic = slabwire.Distribution(blocks=[1], grid=[2], rank=RANK)
    # By default the writer is "sim", and the reader is "view" and reads from it.
    with slabwire.Writer(Path("run.toml"), comm=WORLD, keep_for=["view"]) as writer:
        with slabwire.Reader("run.toml", policy="all", comm=WORLD, ack="manual") as reader:
            write_steps(writer, cyclic)
            read_steps(reader, cyclic)
            steer(writer, reader)
    assert writer.close() == slabwire.Summary(steps=3, skipped=0, spooled=0, void=None)


def messages(group):
    assert (group.rank, group.size, group.ranks_of(job="pair")) == (RANK, 2, [0, 1])
    assert group.subgroup(ranks=[1, 0], id=1).rank == OTHER and group.subgroup([OTHER]) is None
    out = np.empty(1, int)
    receives = [group.irecv(source=OTHER, tag=1, out=out), group.irecv(OTHER, 2, dtype=float)]
    assert isinstance(receives[0], slabwire.Request) and not receives[0].test()
    group.barrier(timeout=PATIENCE)
    group.isend(data=[RANK], dest=OTHER, tag=1).wait(timeout=PATIENCE)
    group.send(data=[0.5], dest=OTHER, tag=2, timeout=PATIENCE)
    same(slabwire.waitall(requests=receives, timeout=PATIENCE), [[OTHER], [0.5]])
    assert out[0] == OTHER and receives[0].status == slabwire.Status(rank=OTHER, tag=1, count=1)
    group.send([7], OTHER)
    group.send([8], OTHER)
    assert group.probe(source=OTHER, tag=0, timeout=PATIENCE).count == 1
    same(group.recv(source=OTHER, tag=0, timeout=PATIENCE, out=out), [7])
    with raises(slabwire.Mismatch):
        group.recv(dtype=float)

    own = {"data": [RANK + 2], "timeout": PATIENCE}
    same(group.broadcast(root=1, **own), [3])
    same(group.reduce(op="sum", root=0, **own), [[5], None][RANK])
    same(group.allreduce(op="product", **own), [6])
    same(group.scan(op="max", **own), [RANK + 2])
    same(group.exscan(op="min", **own), [None, [2]][RANK])
    same(group.gather(root=0, **own), [[[2], [3]], None][RANK])
    same(group.allgather(**own), [[2], [3]])
    same(group.scatter(parts=[[2], [3]], root=0, timeout=PATIENCE), [RANK + 2])
    same(group.alltoall(data=[RANK, RANK + 10], timeout=PATIENCE), [10 * RANK, 10 * RANK + 1])
    group.close(timeout=PATIENCE)


def failures():
    job = f"alone{RANK}"
    alone = {"coupling_file": "run.toml", "rank": 0, "size": 1, "launch": job}
    kept = {"memory": "1 MiB", "when_full": "error", "linger": 0, **alone}
    with raises(slabwire.ConfigError):
        slabwire.Writer("none.toml")
    slabwire.Group(job=job, jobs=[job], **alone).abort()

    writer = slabwire.Writer(job=f"{job}-full", keep_for="nobody", **kept)
    with raises(slabwire.Full):
        for _ in range(100):
            with writer.step() as step:
                step.put("u", np.zeros(20_000))
    writer.abort()
    with (
        raises(slabwire.Undelivered),
        slabwire.Writer(job=f"{job}-left", keep_for="nobody", **kept) as writer,
    ):
        with writer.step() as step, raises(slabwire.TooLarge):
            step.put("u", np.zeros(1 << 20))

    writer = slabwire.Writer(job=job, keep_for="watcher", **alone)
    reader = slabwire.Reader(job="watcher", source=job, policy="all", **alone)
    with writer.step():
        pass
    assert reader.next().index == 0
    writer.abort()
    try:
        reader.next(PATIENCE)
        raise AssertionError("the abort went unnoticed")
    except slabwire.PeerLost as lost:
        assert (lost.job, lost.rank) == (job, 0) and isinstance(lost.step, int)
    reader.abort()


values()
stream()
with slabwire.Group("run.toml", "pair", ["pair"], comm=WORLD, timeout=PATIENCE) as pair:
    messages(pair)
failures()
print(f"rank {RANK} has passed")
