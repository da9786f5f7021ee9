"""Counts looks at what traced code cannot have: a stand-in's value, or the package's own state, such as `stats`.

A trace during which the count rises would not stand for the function, even if the function caught the error.
"""

import threading


class _Looks(threading.local):
    count = 0
    # Whether traced code has asked what would tell an array from one of NumPy's.
    class_of_array = False


looks = _Looks()


class StandInError(TypeError):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        looks.count += 1
