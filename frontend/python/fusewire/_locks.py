"""Makes threads take turns at changing an array, since a lazy change reads its value and replaces it."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from threading import RLock

from ._array import Array

# Arrays share a few locks, so that making one costs nothing more. A prime spreads their aligned addresses.
COUNT = 251

_locks: list[RLock] = []


def _renew() -> None:
    _locks[:] = [RLock() for _ in range(COUNT)]


def _lock_of(x: Array) -> RLock:
    return _locks[id(x._base) % COUNT]


class Turn:
    """A thread's turn at an array's base. While that is busy, native writes too come to Python and wait."""

    __slots__ = ("_lock", "_was_busy", "_x")

    def __init__(self, x: Array) -> None:
        self._x, self._lock = x, _lock_of(x)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._was_busy = self._x._keep_busy(True)

    def __exit__(self, *_: object) -> None:
        self._x._keep_busy(self._was_busy)
        self._lock.release()


def turns(arrays: Iterable[Array]) -> ExitStack:
    """Takes them in one order, so that two threads never wait for each other."""
    with ExitStack() as held:
        for x in sorted(arrays, key=lambda x: id(_lock_of(x))):
            held.enter_context(Turn(x))
        return held.pop_all()


_renew()
# A child has none of the threads that would release them.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
