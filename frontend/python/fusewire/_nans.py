"""Names the program's own line in the checks that the core makes, among them those for NaNs."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import _core
from ._looks import looks

_PACKAGE = os.path.dirname(__file__) + os.sep


class _Traps(threading.local):
    count = 0


traps = _Traps()


def _users_line() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    # A module may save this, so it names no folder.
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


_core.set_caller_finder(_users_line)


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
        yield
    finally:
        traps.count -= 1
        trap.end()
