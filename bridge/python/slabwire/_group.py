"""Groups of ranks, with their messages and collectives."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._arguments import Communicator, as_array, naturals, options
from ._closing import Closing
from ._errors import InvalidArgument, Timeout

Operation: TypeAlias = Literal["sum", "product", "min", "max"]


@dataclass(frozen=True)
class Status:
    """The rank, tag and length of a message."""

    #: The sender of a message that was received, or the receiver of one that was sent.
    rank: int
    tag: int
    #: The number of its elements.
    count: int


class Request:
    """A send or a receive that has been started. If it is dropped, a send goes on, and a receive is cancelled."""

    #: It is None until the request has ended.
    status: Status | None = None

    def __init__(
        self, native: _native.Request, dtype: np.dtype[Any] | None = None, out: NDArray[Any] | None = None
    ) -> None:
        self._native = native
        self._dtype = dtype
        self._out = out
        self._values: NDArray[Any] = np.empty(0)

    def test(self) -> bool:
        """Returns whether the request has ended."""
        try:
            self.wait(0)
        except Timeout:
            return False
        return True

    def wait(self, timeout: float | None = None) -> NDArray[Any]:
        """Returns a receive's values; a send has none. After a timeout it is still under way."""
        if self.status is None:
            self._end(*self._native.wait(timeout))
        return self._values

    def _end(self, status: tuple[int, int, int], values: _native.Values) -> None:
        self._values = _array(values, self._dtype)
        self.status = Status(*status)
        if self._out is None:
            return
        count = self._values.size
        if type(self._out) is np.ndarray and self._out.flags.c_contiguous:
            self._out.reshape(-1)[:count] = self._values
        else:
            # This suits any strides and any mask, but copies one value at a time.
            self._out.flat[:count] = self._values
        if self._out.size == count:
            self._values = self._out


def waitall(requests: Iterable[Request], timeout: float | None = None) -> list[NDArray[Any]]:
    """Waits for each in turn, and returns what each `wait` does."""
    start = time.monotonic()
    return [request.wait(timeout and max(0, timeout - (time.monotonic() - start))) for request in requests]


class Group(Closing):
    """Ranks of one or more jobs that exchange messages, numbered job after job.

    Opening it waits until every rank of all `jobs` has, with the same list. The other arguments are as for `Writer`.
    Leaving `with` closes it. An exception inside `with`, or dropping it unclosed, counts as this rank's death.

    A message is a flat array. All members make the same collective calls in the same order; one that fails or times
    out on any rank ends that group's collectives on all.
    """

    rank: int
    size: int

    def __init__(
        self,
        coupling_file: str | PathLike[str],
        job: str,
        jobs: Sequence[str],
        *,
        timeout: float | None = None,
        rank: int | None = None,
        size: int | None = None,
        comm: Communicator | None = None,
        launch: str | None = None,
        **settings: object,
    ) -> None:
        if isinstance(jobs, str):
            raise InvalidArgument(f"jobs is {jobs!r}; give a list of names")
        self._adopt(
            _native.Group(
                coupling_file, list(jobs), options(job, rank, size, comm, launch, settings), timeout
            ),
            None,
        )

    def ranks_of(self, job: str) -> list[int]:
        """The ranks that belong to a job, ascending."""
        return self._native.ranks_of(job)

    def subgroup(self, ranks: Iterable[int], id: int = 0) -> "Group | None":
        """The group of these ranks, in this order, or None if this rank is not among them. It does not communicate.

        Members give the same ranks and `id`. Groups that differ in either never see each other's messages.
        """
        native = self._native.subgroup(_natural("id", id), naturals("ranks", ranks))
        return None if native is None else Group.__new__(Group)._adopt(native, self)

    def isend(self, data: ArrayLike, dest: int, tag: int = 0) -> Request:
        """Starts to send a copy of the data."""
        return Request(self._native.isend(_dense(data), _natural("dest", dest), _natural("tag", tag)))

    def irecv(
        self,
        source: int | None = None,
        tag: int | None = None,
        *,
        out: NDArray[Any] | None = None,
        dtype: DTypeLike | None = None,
    ) -> Request:
        """Starts to receive. None matches any rank, or any tag.

        With a `dtype`, the message must have it; records are matched field by field. With `out`, it must also fit
        that array, which is filled when the request is found to have ended.
        """
        if out is not None and not (isinstance(out, np.ndarray) and out.flags.writeable and dtype is None):
            raise InvalidArgument(f"out is {out!r:.200}; give a writable array, and no dtype")
        wanted = out.dtype if out is not None else dtype
        native_dtype = None if wanted is None else np.dtype(wanted).newbyteorder("=")
        at_most = 2**63 if out is None else out.size
        return Request(
            self._native.irecv(native_dtype, at_most, *_source_and_tag(source, tag)), native_dtype, out
        )

    def send(self, data: ArrayLike, dest: int, tag: int = 0, timeout: float | None = None) -> None:
        """Returns at once if the receiver has room for the message. After a timeout it is still on its way."""
        self.isend(data, dest, tag).wait(timeout)

    def recv(
        self,
        source: int | None = None,
        tag: int | None = None,
        timeout: float | None = None,
        *,
        out: NDArray[Any] | None = None,
        dtype: DTypeLike | None = None,
    ) -> NDArray[Any]:
        """As `irecv` and `wait`. The timeout is for the message's start, and consumes nothing."""
        request = self.irecv(source, tag, out=out, dtype=dtype)
        if arrival := request._native.receive(timeout):
            request._end(*arrival)
        return request.wait()

    def probe(
        self, source: int | None = None, tag: int | None = None, timeout: float | None = None
    ) -> Status:
        """Waits for a message, and returns its status without receiving it."""
        return Status(*self._native.probe(*_source_and_tag(source, tag), timeout))

    def barrier(self, timeout: float | None = None) -> None:
        """Waits until every member has called it."""
        self._collective("barrier", np.empty(0, np.uint8), timeout)

    def broadcast(self, data: ArrayLike | None, root: int = 0, timeout: float | None = None) -> NDArray[Any]:
        """Returns the root's data. Other ranks give None and get it flat, or give an array of its type and shape."""
        return self._shaped_collective("broadcast", data, timeout, root=root)[0]

    def reduce(
        self, data: ArrayLike, op: Operation = "sum", root: int = 0, timeout: float | None = None
    ) -> NDArray[Any] | None:
        """Combines all ranks' data, place by place, for the root. The same data always gives the same bits."""
        return next(iter(self._shaped_collective("reduce", data, timeout, op, root)), None)

    def allreduce(self, data: ArrayLike, op: Operation = "sum", timeout: float | None = None) -> NDArray[Any]:
        """As `reduce`, with the result on every rank."""
        return self._shaped_collective("allreduce", data, timeout, op)[0]

    def scan(self, data: ArrayLike, op: Operation = "sum", timeout: float | None = None) -> NDArray[Any]:
        """Combines the data of the ranks up to and including this one."""
        return self._shaped_collective("scan", data, timeout, op)[0]

    def exscan(
        self, data: ArrayLike, op: Operation = "sum", timeout: float | None = None
    ) -> NDArray[Any] | None:
        """Combines the data of the ranks below this one. Rank 0 gets None."""
        return next(iter(self._shaped_collective("exscan", data, timeout, op)), None)

    def gather(
        self, data: ArrayLike, root: int = 0, timeout: float | None = None
    ) -> list[NDArray[Any]] | None:
        """Each rank's data, flat, for the root. They may differ in length."""
        return self._collective("gather", data, timeout, root=root) or None

    def allgather(self, data: ArrayLike, timeout: float | None = None) -> list[NDArray[Any]]:
        """As `gather`, with the result on every rank."""
        return self._collective("allgather", data, timeout)

    def scatter(
        self, parts: Iterable[ArrayLike] | None, root: int = 0, timeout: float | None = None
    ) -> NDArray[Any]:
        """The root gives one part for each rank, and the others give None. Each gets its own, flat."""
        flat = [] if parts is None or root != self.rank else [np.ravel(part) for part in parts]
        counts = [part.size for part in flat]
        return self._collective(
            "scatter", np.concatenate(flat) if flat else None, timeout, "sum", root, counts
        )[0]

    def alltoall(self, data: ArrayLike, timeout: float | None = None) -> NDArray[Any]:
        """The data is one equal part for each rank. The result has the part that each rank had for this one."""
        return np.concatenate(self._collective("alltoall", data, timeout)).reshape(np.shape(data))

    def stop(self) -> None:
        """Makes the calls that wait raise `Stopped`, in the group and all its subgroups. Any thread may call it."""
        self._native.stop()

    def close(self, timeout: float | None = None) -> None:
        """Waits until this rank's messages have arrived, or their receivers have closed.

        A job's rank 0 also waits for its other ranks to close. Other threads' calls are stopped first.
        """
        self._native.close(timeout)

    def abort(self) -> None:
        """Leaves at once. Ranks that need this one get `PeerLost`."""
        self._native.abort()

    def _adopt(self, native: _native.Group, parent: "Group | None") -> "Group":
        # A subgroup keeps its parent from being dropped.
        self._native = native
        self._parent = parent
        self.rank, self.size = native.place()
        if parent is None:
            self._abort_unless_closed(native.abort)
        return self

    def _shaped_collective(
        self, name: str, data: ArrayLike | None, timeout: float | None, op: str = "sum", root: int = 0
    ) -> list[NDArray[Any]]:
        parts = self._collective(name, data, timeout, op, root)
        return [
            part.reshape(np.shape(data)) if data is not None and np.size(data) == part.size else part
            for part in parts
        ]

    def _collective(
        self,
        name: str,
        data: ArrayLike | None,
        timeout: float | None,
        op: str = "sum",
        root: int = 0,
        counts: Sequence[int] = (),
    ) -> list[NDArray[Any]]:
        array: NDArray[Any] | str | None
        try:
            array = None if data is None else _dense(data)
            root = _natural("root", root)
        except ValueError as error:
            # The call is still made, with the error's text, so that it fails on all ranks.
            array = str(error)
            root = 0
        result = self._native.collective((name, str(op), root), array, counts, timeout)
        if result is None:
            return []
        values = _array(result[0], array.dtype if isinstance(array, np.ndarray) else None)
        return np.split(values, np.cumsum(result[1])[:-1])


def _dense(data: ArrayLike) -> NDArray[Any]:
    array = as_array("the message", data)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def _array(values: _native.Values, dtype: np.dtype[Any] | None) -> NDArray[Any]:
    return np.asarray(values).view(values.dtype if dtype is None else dtype)


def _natural(what: str, number: int) -> int:
    return naturals(what, [number])[0]


def _source_and_tag(source: int | None, tag: int | None) -> tuple[int | None, int | None]:
    return None if source is None else _natural("source", source), None if tag is None else _natural(
        "tag", tag
    )
