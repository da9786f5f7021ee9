"""NumPy's names, signatures, defaults and errors, on Fusewire's arrays: `import fusewire.numpy as np`.

Each family of functions is a module with an `__all__`.
"""

# ruff: noqa: I001
from importlib import import_module as _import_module
from typing import Any as _Any

from ._covariance import *
from ._histograms import *
from ._making import *
from ._nan_reductions import *
from ._packing import *
from ._padding import *
from ._polynomials import *
from ._quantiles import *
from ._sampled import *
from ._sets import *
from ._tapers import *

# These are imported when a program first names them.
_SUBMODULES = ("fft", "lib", "linalg", "random")


def __getattr__(name: str) -> _Any:
    if name in _SUBMODULES:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
