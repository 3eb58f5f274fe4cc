"""Makes calls under a limit on its address space: refused.py SCENARIO. It is its own partner."""

import contextlib
import itertools
import resource
import sys
from pathlib import Path

import numpy as np

import slabwire

MIB = 1 << 20
#: More than the library keeps free, so that an allocation of this size that is not checked aborts.
LARGE = 20 * MIB
PATIENCE = 100
PADDED = np.dtype([("z", "f8"), ("a", "i1")], align=True)


@contextlib.contextmanager
def limit(growth):
    before = resource.getrlimit(resource.RLIMIT_AS)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + growth, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def is_refused(call):
    try:
        call()
    except slabwire.InvalidArgument as error:
        assert "the system has no " in str(error), error
        return True
    return False


def sweep(call):
    """Raises the limit step by step, so that each of a call's large allocations is refused in its turn."""
    refusals = 0
    for step in itertools.count():
        # NumPy has a refusal of its own.
        with limit(8 * MIB + step * LARGE), contextlib.suppress(MemoryError):
            if not is_refused(call):
                break
            refusals += 1
    assert refusals > 0


def repeat_until_refused(call):
    """Returns how often it succeeded."""
    with limit(32 * MIB):
        count = next(count for count in itertools.count() if is_refused(call))
    assert count > 0
    return count


def writing():
    writer = slabwire.Writer("run.toml", "sim", keep_for=["absent"], memory="4 GiB")
    large = np.zeros(LARGE, np.uint8)
    with writer.step() as step:
        repeat_until_refused(lambda: step.append("u", large[:4000]))
        sweep(lambda: step.append("u", large))
    writer.abort()


def reading():
    writer = slabwire.Writer("run.toml", "sim", keep_for=["view"])
    records = np.zeros(LARGE // 9, PADDED)
    with writer.step() as step:
        step.put("records", records)
    with slabwire.Reader("run.toml", "view", source="sim", policy="all") as reader:
        step = reader.next(PATIENCE)
        pieces = []
        repeat_until_refused(lambda: pieces.append(step.get("records", np.s_[:10_000], PATIENCE)))
        pieces.clear()
        sweep(lambda: step.read_into("records", records, PATIENCE))
    writer.close()


def messages():
    with slabwire.Group("run.toml", "a", ["a"], timeout=PATIENCE) as group:
        for data in (np.zeros(LARGE, np.uint8), np.zeros(LARGE // 9, PADDED)):

            def exchange(data=data):
                request = group.isend(data, 0)
                try:
                    assert group.recv(dtype=data.dtype, timeout=PATIENCE).size == data.size
                finally:
                    request.wait(PATIENCE)

            sweep(exchange)
        piece = np.zeros(4000, np.uint8)
        for _ in range(repeat_until_refused(lambda: group.isend(piece, 0))):
            assert group.recv(timeout=PATIENCE).size == piece.size
        assert group.allreduce(7) == 7


def collectives():
    names = ["broadcast", "reduce", "allreduce", "scan", "exscan", "gather", "allgather", "alltoall"]
    numbers = np.zeros(LARGE // 8)
    calls = [(name, numbers) for name in names]
    calls += [("scatter", [numbers]), ("allgather", np.zeros(LARGE // 9, PADDED))]
    ids = itertools.count()
    with slabwire.Group("run.toml", "a", ["a"], timeout=PATIENCE) as group:
        for name, data in calls:
            sweep(lambda name=name, data=data: getattr(group.subgroup([0], next(ids)), name)(data))


globals()[sys.argv[1]]()
