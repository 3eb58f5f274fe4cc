"""How a reader and an ensemble give their steps to `for` and to `async for`."""

import threading
from abc import abstractmethod
from typing import TypeVar

from ._closing import Closing
from ._errors import Stopped, Timeout
from ._step import Step

Own = TypeVar("Own", bound="StreamOfSteps")

#: A wait that is cancelled ends within this many seconds.
_CANCEL_TIME = 0.1


class StreamOfSteps(Closing):
    """Iterating over it gives steps until the stream ends, or another thread stops or closes it."""

    #: What came just as a wait for it was cancelled. The next call gets it.
    _unclaimed: Step | Exception | None = None

    @abstractmethod
    def _next(self, timeout: float | None) -> Step | None: ...

    def next(self, timeout: float | None = None) -> Step | None:
        """Releases the previous step, and waits for another. None means that the stream has ended.

        A timeout raises `TimeoutError` on this rank alone, and consumes nothing.
        """
        unclaimed = self._unclaimed
        self._unclaimed = None
        if isinstance(unclaimed, Exception):
            raise unclaimed
        return unclaimed or self._next(timeout)

    def _has_unseen_step(self) -> bool:
        """Whether the last step came to a wait that was cancelled. It must not be released then."""
        return isinstance(self._unclaimed, Step)

    def __iter__(self: Own) -> Own:
        return self

    def __next__(self) -> Step:
        try:
            step = self.next()
        except Stopped:
            step = None
        if step is None:
            raise StopIteration
        return step

    def __aiter__(self: Own) -> Own:
        return self

    async def __anext__(self) -> Step:
        """Waits on a thread of its own, so that many streams can wait at once. Cancelling it consumes nothing."""
        import asyncio

        loop = asyncio.get_running_loop()
        has_ended = asyncio.Event()
        is_cancelled = threading.Event()

        def wait() -> None:
            while not is_cancelled.is_set():
                try:
                    self._unclaimed = self.next(_CANCEL_TIME)
                except Timeout:
                    continue
                except Exception as error:
                    self._unclaimed = error
                break
            loop.call_soon_threadsafe(has_ended.set)

        thread = threading.Thread(target=wait, name="slabwire-async", daemon=True)
        thread.start()
        try:
            await has_ended.wait()
        finally:
            is_cancelled.set()
            thread.join()
        step = next(self, None) if self._unclaimed else None
        if step is None:
            raise StopAsyncIteration
        return step
