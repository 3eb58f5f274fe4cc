"""Reads from many simulations at once, as they come and go."""

import fnmatch
import functools
import math
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any, Literal

from . import _native
from ._arguments import naturals, options
from ._errors import InvalidArgument, Overrun, PeerLost, StepVoid, Stopped, Timeout, Undelivered, UsageError
from ._meshes import Box, Limits, Plane, mesh_selection
from ._reader import Reader
from ._reductions import Reduction, native_reduction
from ._selections import Selection, native
from ._step import Step
from ._stream_of_steps import StreamOfSteps


class _Member:
    """One source, whose thread waits for a step only while the user has no earlier one of it."""

    def __init__(self, name: str, reader: Reader, events: "queue.SimpleQueue[_Event]") -> None:
        self.name = name
        self.reader = reader
        #: Whether another run has been listed under its name since it was opened.
        self.has_successor = False
        self.subscriptions: dict[str, Callable[[Reader], None]] = {}
        self._turns: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, args=[events], name="slabwire-member", daemon=True)
        self._thread.start()

    def ask(self, subscriptions: dict[str, Callable[[Reader], None]]) -> None:
        """Releases its step, and has another fetched with these subscriptions."""
        for label in self.subscriptions.keys() - subscriptions.keys():
            self.reader.unsubscribe(label)
        for label, subscribe in subscriptions.items():
            if self.subscriptions.get(label) is not subscribe:
                subscribe(self.reader)
        self.subscriptions = dict(subscriptions)
        self._turns.put(True)

    def end(self, is_released: bool) -> None:
        self.reader.stop()
        self._turns.put(False)
        self._thread.join()
        if is_released:
            self.reader.close()
        else:
            self.reader.abort()

    def _run(self, events: "queue.SimpleQueue[_Event]") -> None:
        while self._turns.get():
            try:
                events.put((self, self.reader.next()))
            except Exception as error:
                events.put((self, error))


#: What a source's `next` has given, or a run that has been listed, or a failure of the whole.
_Event = tuple[_Member, Step | Exception | None] | str | Exception


class Ensemble(StreamOfSteps):
    """Gives the steps of all the writers whose names match `sources`, from whichever is ready.

    `sources` is a pattern such as "sim*", a list of names, or a function of a name. `step.source` has a step's.
    It ends when `count` sources have ended. Other keywords are settings, which apply to the reader of each source.

    A source that is lost counts as ended. It causes a warning, and is entered in `lost`.
    """

    #: The sources that have been heard from so far.
    found: set[str]
    #: Those of them that have closed or been lost.
    ended: set[str]
    lost: dict[str, Exception]

    def __init__(
        self,
        coupling_file: str | PathLike[str],
        job: str = "view",
        sources: str | Iterable[str] | Callable[[str], bool] = "*",
        count: int | None = None,
        policy: Literal["latest", "all"] = "latest",
        **settings: Any,
    ) -> None:
        if policy not in ("latest", "all"):
            raise InvalidArgument(f"the policy is {policy!r:.200}; give 'latest' or 'all'")
        self.found = set()
        self.ended = set()
        self.lost = {}
        self._count = math.inf if count is None else naturals("count", count)[0]
        self._open: Callable[[str], Reader] = lambda source: Reader(
            coupling_file, job, source, policy, rank=0, size=1, **settings
        )
        self._subscriptions: dict[str, Callable[[Reader], None]] = {}
        self._members: dict[str, _Member] = {}
        #: The source of the step that the user has.
        self._current: _Member | None = None
        self._is_closed = False
        self._is_stopped = False
        # Each source has at most one event here, and each run one.
        events: queue.SimpleQueue[_Event] = queue.SimpleQueue()
        self._events = events
        self._listings = _native.Listings()
        arguments = (
            self._listings,
            coupling_file,
            options(job, 0, 1, None, None, settings),
            matcher(sources),
            events,
        )
        self._watcher = threading.Thread(target=_watch, args=arguments, name="slabwire-ensemble", daemon=True)
        self._watcher.start()
        self._abort_unless_closed(functools.partial(_end_all, self._listings, self._members, None))

    def subscribe(
        self,
        name: str,
        selection: Selection = ...,
        *,
        label: str | None = None,
        reduce: Reduction | None = None,
    ) -> None:
        """As `Reader.subscribe`, for every source."""
        native(selection)
        native_reduction(reduce)
        self._subscriptions[label or name] = lambda reader: reader.subscribe(
            name, selection, label=label, reduce=reduce
        )

    def subscribe_mesh(
        self,
        name: str,
        fields: Iterable[str] | None = None,
        *,
        within: Box | None = None,
        cut_by: Plane | None = None,
        where: Limits | None = None,
        surface: bool = False,
        label: str | None = None,
    ) -> None:
        """As `Reader.subscribe_mesh`, for every source."""
        names = fields if fields is None or isinstance(fields, str) else list(fields)
        mesh_selection(names, within, cut_by, where, surface, False)
        self._subscriptions[label or name] = lambda reader: reader.subscribe_mesh(
            name, names, within=within, cut_by=cut_by, where=where, surface=surface, label=label
        )

    def unsubscribe(self, name: str) -> None:
        """Ends the subscription with this name or label."""
        self._subscriptions.pop(name, None)

    def stop(self) -> None:
        """Makes a call that waits raise `Stopped`, and each later `next` too. Any thread may call it."""
        self._is_stopped = True
        self._events.put(Stopped("the ensemble was stopped"))

    def close(self) -> None:
        """Releases the step that was last returned, and leaves. Steps that were never returned are not released."""
        self._leave(None if self._has_unseen_step() else self._current)

    def abort(self) -> None:
        """Leaves at once, and does not release the last step."""
        self._leave(None)

    def _leave(self, released: _Member | None) -> None:
        self._is_closed = True
        self.stop()
        _end_all(self._listings, self._members, released)
        self._watcher.join()

    def _next(self, timeout: float | None) -> Step | None:
        if self._is_closed:
            raise UsageError("the ensemble is closed; open another")
        if self._is_stopped:
            raise Stopped("the ensemble was stopped")
        if self._current:
            self._current.ask(self._subscriptions)
            self._current = None
        deadline = None if timeout is None else time.monotonic() + timeout
        while len(self.ended) < self._count:
            try:
                event = self._events.get(
                    timeout=None if deadline is None else max(0, deadline - time.monotonic())
                )
            except queue.Empty:
                waited_for = (
                    f"a step from any of {sorted(self._members)}" if self._members else "a source to start"
                )
                raise Timeout(f"timed out after {timeout} s, waiting for {waited_for}") from None
            if isinstance(event, Exception):
                raise event
            if isinstance(event, str):
                self._add(event)
            elif step := self._take(*event):
                return step
        return None

    def _add(self, name: str) -> None:
        if name in self._members:
            self._members[name].has_successor = True
            return
        self._members[name] = _Member(name, self._open(name), self._events)
        self._members[name].ask(self._subscriptions)

    def _take(self, member: _Member, outcome: Step | Exception | None) -> Step | None:
        # A listing alone does not count, since a run that was killed leaves one behind.
        self.found.add(member.name)
        if isinstance(outcome, Step | StepVoid):
            self._current = member
            if isinstance(outcome, Step):
                return outcome
            raise outcome
        self._members.pop(member.name).end(is_released=outcome is None)
        self.ended.add(member.name)
        if member.has_successor:
            self._add(member.name)
        if outcome is not None:
            self.lost[member.name] = outcome
            if not isinstance(outcome, PeerLost | Overrun | Undelivered):
                raise outcome
            warnings.warn(f"the ensemble goes on without {member.name!r}: {outcome}", stacklevel=4)
        return None


def _end_all(listings: _native.Listings, members: dict[str, _Member], released: _Member | None) -> None:
    listings.stop()
    ending = [members.pop(name) for name in list(members)]
    for member in ending:
        member.reader.stop()
    for member in ending:
        member.end(is_released=member is released)


def matcher(sources: str | Iterable[str] | Callable[[str], bool]) -> Callable[[str], bool]:
    if callable(sources):
        return sources
    patterns = [sources] if isinstance(sources, str) else list(sources)
    return lambda name: any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _watch(
    listings: _native.Listings,
    coupling_file: str | PathLike[str],
    settings: _native.Options,
    is_wanted: Callable[[str], bool],
    events: "queue.SimpleQueue[_Event]",
) -> None:
    """Puts the name of each run that is listed into `events`."""
    runs: dict[str, int] = {}

    def tell(writers: list[tuple[str, int]]) -> None:
        for name, run in dict(writers).items():
            if runs.get(name) != run and is_wanted(name):
                runs[name] = run
                events.put(name)

    try:
        listings.watch(coupling_file, settings, tell)
    except Exception as error:
        events.put(error)
