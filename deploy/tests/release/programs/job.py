"""One rank of a job, for the released build or the present one. It may use only what the release had.

    job.py ROLE RANK SIZE [NAME=JSON]...

The spools among the fixtures came from `write`, so what that writes and what `check` expects must never change.
"""

import contextlib
import itertools
import json
import os
import signal
import sys

# This comes before any library starts a thread, so that the signal waits for `wait_for_signal`.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

import numpy as np  # noqa: E402

import slabwire  # noqa: E402

ROLE = sys.argv[1]
RANK = int(sys.argv[2])
SIZE = int(sys.argv[3])
PLACE = {"coupling_file": "run.toml", "rank": RANK, "size": SIZE, "launch": os.environ["LAUNCH"]}
PATIENCE = 100

WRITER_RANKS = 3
ABORTED_STEP = 2
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()
PARTICLE = np.dtype([("id", "i8"), ("velocity", "f8", 2), ("charge", "i1")])
ATTRIBUTES = {
    "units": "°C",
    "level": -3,
    "weight": 0.5,
    "tags": ("a", "b"),
    "origin": (1, 2),
    "spacing": (0.5, 2.0),
    "periodic": True,
}


def say(*words):
    print(*words, flush=True)


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def field(index, width):
    # Division gives the same bits on every CPU.
    return (np.arange(2 * WRITER_RANKS * width) / 7 + index).reshape(-1, width)


def particles(index, rank):
    return np.array([(100 * index + rank, (row, 0.5), -1) for row in range((index + rank) % 3)], PARTICLE)


def write(steps, width=4, ending="close", waits_after_first=False):
    """With the `ending` "wait" or "abort", it waits for SIGUSR1 after its last step.

    With "abort", rank 1 then aborts.
    """
    writer = slabwire.Writer(job="sim", **PLACE)
    writer.describe("u", **ATTRIBUTES)
    writer.describe("holed", fill_value=-9)
    writer.declare("feed", 0.25, 0, 1)
    writer.declare("every", 3, 1, 10)
    writer.declare("on", True)
    writer.put_static("height", [RANK + 0.5], [WRITER_RANKS], [RANK])
    cyclic = slabwire.Distribution([1], [WRITER_RANKS], RANK)
    for index in range(steps):
        try:
            with writer.step(time=index / 4) as step:
                rows = field(index, width)[2 * RANK : 2 * RANK + 2]
                step.put("u", rows, (2 * WRITER_RANKS, width), (2 * RANK, 0))
                step.put("holed", [index], [WRITER_RANKS + 1], [RANK])
                step.put("dealt", [RANK, RANK + WRITER_RANKS], [2 * WRITER_RANKS], distribution=cyclic)
                step.append("particles", particles(index, RANK))
                for name in TYPES[RANK::WRITER_RANKS]:
                    step.put(name, np.array([0, index + 1], name))
                if index == ABORTED_STEP and RANK == 1:
                    raise InterruptedError
        except InterruptedError:
            pass
        if index == 0 and waits_after_first:
            wait_for_signal()
    say("written")
    if ending != "close":
        wait_for_signal()
    if ending == "abort" and RANK == 1:
        writer.abort()
    else:
        say(writer.close())


def wait_for_signal():
    signal.sigwait([signal.SIGUSR1])


def check(step, width, tolerance):
    index = step.index
    u = field(index, width)
    rows = len(u) // SIZE
    np.testing.assert_allclose(step["u"], u[RANK * rows : (RANK + 1) * rows], rtol=0, atol=tolerance)
    same(step["holed"], np.array([index] * WRITER_RANKS + [-9]))
    same(step["height"], np.arange(WRITER_RANKS) + 0.5)
    same(step["dealt"], np.arange(2 * WRITER_RANKS)[::-1][RANK::SIZE])
    np.testing.assert_allclose(step["corners"], u[[0, 5], [0, 3]], rtol=0, atol=tolerance)
    expected = np.concatenate([particles(index, rank) for rank in range(WRITER_RANKS)])
    for name in PARTICLE.names:
        same(step["particles"][name], expected[name])
    for name in TYPES:
        np.testing.assert_allclose(step[name], np.array([0, index + 1], name), rtol=0, atol=tolerance)
        assert step[name].dtype == name
    assert step.time == index / 4 and step.missing("holed") == 1
    variables = step.variables()
    assert variables["height"].static and not variables["u"].static
    # As texts, True differs from 1, and 2.0 from 2.
    assert repr(sorted(variables["u"].attributes.items())) == repr(sorted(ATTRIBUTES.items()))
    parameters = step.parameters()
    assert (parameters["feed"], parameters["every"]) == (
        slabwire.Parameter(0.25, 0, 1),
        slabwire.Parameter(3, 1, 10),
    )
    assert parameters["on"].value is True


def read(job="view", policy="all", width=4, tolerance=0, until=None, then="close"):
    """Checks each step, and reports their indices and how the run ended."""
    reader = slabwire.Reader(job=job, policy=policy, **PLACE)
    reader.subscribe("u", slabwire.Share())
    reader.subscribe("u", slabwire.Hyperslab([0, 0]) | slabwire.Hyperslab([5, 3]), label="corners")
    reader.subscribe("dealt", slabwire.Distribution([1], [SIZE], RANK)[::-1])
    for name in ("holed", "height", "particles", *TYPES):
        reader.subscribe(name)
    report = {"steps": [], "runs": [], "lost": None}
    try:
        while step := reader.next(PATIENCE):
            check(step, width, tolerance)
            if policy == "all":
                np.testing.assert_allclose(
                    step.get("u", np.s_[::-2, 1]), field(step.index, width)[::-2, 1], 0, tolerance
                )
            report["steps"].append(step.index)
            report["runs"] = sorted({*report["runs"], f"{step.run:x}"})
            say(f"has step {step.index}.")
            if step.index == until:
                break
        if then == "wait":
            wait_for_signal()
        reader.close()
    except slabwire.PeerLost as lost:
        report["lost"] = [lost.job, lost.rank]
    say("report", json.dumps(report))


def write_steered():
    """Makes steps until a reader turns it off. It has one rank."""
    with slabwire.Writer(job="sim", **PLACE) as writer:
        writer.declare("feed", 0.25, 0, 1)
        writer.declare("on", True)
        for index in itertools.count():
            values = writer.steer()
            if not values["on"]:
                break
            with writer.step() as step:
                step.put("u", field(index, 4))
                step.put("feed", values["feed"])
                if step.wants("derived"):
                    step.put("derived", -index)


def steer():
    def next_with(condition):
        while not condition(step := reader.next(PATIENCE)):
            pass
        return step

    with slabwire.Reader(job="view", **PLACE) as reader:
        reader.subscribe("u", np.s_[::2, 1:])
        reader.subscribe("feed")
        reader.subscribe("derived")
        step = next_with(lambda step: len(list(step)) == 3)
        same(step["u"], field(step.index, 4)[::2, 1:])
        assert step["derived"] == -step.index
        reader.set_parameter("feed", 0.75)
        step = next_with(lambda step: step.parameters()["feed"].value == 0.75)
        assert step["feed"] == 0.75
        reader.pause()
        while not reader.is_paused:
            pass
        # Only a step that is made after this change can have the value, and only `single_step` lets one be made.
        reader.set_parameter("feed", 0.5)
        reader.single_step()
        next_with(lambda step: step.parameters()["feed"].value == 0.5)
        reader.set_parameter("on", False)
        reader.resume()
        for _ in reader:
            pass


def write_flawed():
    """The ranks disagree about the shape in step 0."""
    with slabwire.Writer(job="sim", **PLACE) as writer:
        for index in range(2):
            with writer.step() as step:
                step.put("u", [1.0], [SIZE + (RANK if index == 0 else 0)], [RANK])


def read_flawed():
    with slabwire.Reader(job="view", policy="all", **PLACE) as reader:
        try:
            reader.next(PATIENCE)
        except slabwire.StepVoid as error:
            say("void:", error)
        say("goes on to", [step.index for step in reader])


def read_narrowed():
    with slabwire.Reader(job="thin", policy="all", **PLACE) as reader:
        reader.subscribe("u")
        indices = []
        for step in reader:
            same(step["u"], field(step.index, 4)[::2, ::2])
            assert sorted(step.variables()) == ["height", "u"]
            assert step.variables()["u"].attributes["spacing"] == (1.0, 4.0)
            indices.append(step.index)
    say("report", json.dumps({"steps": indices}))


def exchange(job, dying=None):
    """The group has the jobs "first" and "second". The rank `dying` waits to be killed when all else is done."""
    with slabwire.Group(job=job, jobs=["first", "second"], timeout=PATIENCE, **PLACE) as group:
        rank = group.rank
        ranks = np.arange(group.size)
        others = [other for other in range(group.size) if other != rank]
        # The first message fits a frame, the second is pulled in pieces, and the third has records.
        messages = [
            lambda own: np.array([own]),
            lambda own: field(own, 30_000).ravel(),
            lambda own: particles(2 - own % 3, own),
        ]
        sends = [group.isend(make(rank), other, tag) for other in others for tag, make in enumerate(messages)]
        for other in others:
            assert group.probe(other, 1, PATIENCE).count == messages[1](other).size
            for tag, make in enumerate(messages):
                same(group.recv(other, tag, PATIENCE, dtype=make(other).dtype), make(other))
        slabwire.waitall(sends, PATIENCE)

        last = group.size - 1
        same(group.broadcast(field(rank, 30_000), last), field(last, 30_000))
        for operation, combine in {
            "sum": np.add,
            "product": np.multiply,
            "min": np.minimum,
            "max": np.maximum,
        }.items():
            same(group.allreduce([rank + 2], operation), combine.reduce(ranks + 2, keepdims=True))
        same(group.scan([rank]), np.cumsum(ranks)[[rank]])
        same(group.scatter([[own] * (own + 1) for own in ranks], last), np.full(rank + 1, rank))
        same(group.alltoall(10 * rank + ranks), 10 * ranks + rank)
        same(np.concatenate(group.allgather(np.full(rank, rank))), np.repeat(ranks, ranks))
        before = group.exscan([rank + 1])
        assert before is None if rank == 0 else before[0] == sum(range(rank + 1))
        total = group.reduce([rank], root=last)
        gathered = group.gather([rank], root=last)
        if rank == last:
            same(np.concatenate([total, *gathered]), np.append(ranks.sum(), ranks))
        if ends := group.subgroup([last, 0], id=7):
            same(ends.allreduce([rank + 1]), np.array([last + 2]))
        say("bits", group.allreduce(field(rank, 2) * 10.0 ** (5 * rank - 8)).tobytes().hex())
        group.barrier()

        say("exchanged")
        if rank == dying:
            wait_for_signal()
        elif dying is not None:
            try:
                group.recv(dying, 9, PATIENCE)
            except slabwire.PeerLost as lost:
                say("lost:", lost.job, lost.rank)
            # The others go on. Waiting here keeps any of them from leaving before all have heard.
            group.subgroup([own for own in range(group.size) if own != dying], id=8).barrier(PATIENCE)
            # The leader of the job that has lost a rank hears of it again here.
            with contextlib.suppress(slabwire.PeerLost):
                group.close()


say("library", os.path.dirname(slabwire.__file__))
globals()[ROLE](**{name: json.loads(value) for name, value in (word.split("=", 1) for word in sys.argv[4:])})
