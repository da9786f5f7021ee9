"""Makes threads take turns at changing an array, since each change reads all of it and replaces all of it."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from threading import RLock

# Arrays share a few locks, so that making one costs nothing more. A prime spreads their aligned addresses.
COUNT = 251

_locks: list[RLock] = []


def _renew() -> None:
    _locks[:] = [RLock() for _ in range(COUNT)]


def lock_of(x: object) -> RLock:
    return _locks[id(x) % COUNT]


def locks_of(arrays: Iterable[object]) -> ExitStack:
    """Takes them in one order, so that two threads never wait for each other."""
    with ExitStack() as held:
        for lock in sorted(map(lock_of, arrays), key=id):
            held.enter_context(lock)
        return held.pop_all()


_renew()
# A child has none of the threads that would release them.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
