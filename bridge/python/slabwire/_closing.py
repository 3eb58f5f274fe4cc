"""How writers, readers and groups end: by `with`, when they are dropped, or when the program exits."""

import atexit
import contextlib
import itertools
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from . import _native
from ._errors import UsageError

Own = TypeVar("Own", bound="Closing")

#: These handles are aborted at exit. They are in the order of opening.
_opened: "weakref.WeakValueDictionary[int, Closing]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Closing(ABC):
    """Leaving `with` closes it, or after an exception aborts it."""

    @abstractmethod
    def close(self) -> object: ...

    @abstractmethod
    def abort(self) -> None: ...

    def __enter__(self: Own) -> Own:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self.abort()
        else:
            self.close()

    def _abort_unless_closed(self, abort: Callable[[], None]) -> None:
        """Has `abort`, which must not refer to this object, called when it is dropped or the program exits."""
        weakref.finalize(self, abort).atexit = False
        _opened[next(_numbers)] = self


@atexit.register
def _abort_all() -> None:
    """Aborts what is still open. The program's own exit handlers from after the import have run by now."""
    _native.begin_exit()
    for handle in reversed(list(_opened.values())):
        # A thread that is stuck in its own broadcast keeps its writer. The library aborts that one itself, later.
        with contextlib.suppress(UsageError):
            handle.abort()


os.register_at_fork(after_in_child=_opened.clear)
