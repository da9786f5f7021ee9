"""NumPy's names, signatures, defaults and errors, on Fusewire's arrays: `import fusewire.numpy as np`.

Each family of functions is a module with an `__all__`.
"""

import importlib as _importlib
import typing as _typing

import numpy as _numpy

from ._absent import absent as _absent_from
from ._applying import *
from ._elements import *
from ._files import *
from ._grids import *
from ._joining import *
from ._making import *
from ._mutating import *
from ._products import *
from ._reductions import *
from ._selecting import *
from ._shapes import *
from ._types import *
from ._ufunc import *
from ._ufuncs import *
from ._unchanged import *

if _typing.TYPE_CHECKING:
    from . import fft as fft
    from . import lib as lib
    from . import linalg as linalg
    from . import random as random
    from . import testing as testing
    from ._covariance import *
    from ._fitting import *
    from ._histograms import *
    from ._nan_reductions import *
    from ._packing import *
    from ._padding import *
    from ._polynomials import *
    from ._quantiles import *
    from ._sampled import *
    from ._sets import *
    from ._tapers import *

# That of the NumPy whose behaviour this follows, which is what a program that tests it wants to know.
__version__ = _numpy.__version__

# These are imported when a program first names them.
_SUBMODULES = ("fft", "lib", "linalg", "random", "testing")
_FAMILIES = (
    "_covariance", "_fitting", "_histograms", "_nan_reductions", "_packing", "_padding", "_polynomials",
    "_quantiles", "_sampled", "_sets", "_tapers",
)  # fmt: skip


def _import_families() -> None:
    for family in _FAMILIES:
        module = _importlib.import_module(f"{__name__}.{family}")
        for name in module.__all__:
            globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    _import_families()
    return sorted({*globals(), *_SUBMODULES})


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name == "typing":
        return _importlib.import_module("numpy.typing")
    if name == "__all__":
        return [each for each in __dir__() if not each.startswith("_") and each != "testing"]
    if not name.startswith("_"):
        _import_families()
    if name not in globals():
        raise _absent_from(_numpy, name)
    return globals()[name]
