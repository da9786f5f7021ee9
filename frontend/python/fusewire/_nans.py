"""Names the program's own line in the checks that the core makes, among them those for NaNs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import _core
from ._history import deferred
from ._keys import users_line
from ._looks import looks


class _Traps(threading.local):
    count = 0


traps = _Traps()


_core.set_caller_finder(users_line)


@contextmanager
def trap_nans() -> Iterator[None]:
    """In this block, an operation that makes a NaN from operands that had none is a `CheckError` that names its line.

    It is raised when the result is computed, which may be after the block. Jitted functions run as they are, and the
    checks cost time and memory. Combiners are not checked.
    """
    looks.count += 1
    trap = _core.NanTrap()
    traps.count += 1
    try:
        with deferred():
            yield
    finally:
        traps.count -= 1
        trap.end()
