"""Whole-array code, fused and compiled at run time for CPUs and GPUs, behind the Python Array API standard."""

# fmt: off
# ruff: noqa: I001
import importlib as _importlib
import typing as _typing
from math import e, inf, nan, pi

from ._interface import Array
from ._branch import branch
from ._complex import angle, imag, real
from ._contractions import convolve, correlate, einsum
from ._creation import (
    arange, asarray, astype, empty, empty_like, eye, from_dlpack, full, full_like, linspace, meshgrid,
    ones, ones_like, tril, triu, zeros, zeros_like,
)
from ._devices import clear_caches, default_device, stats, targets
from ._dtypes import (
    can_cast, complex64, complex128, finfo, float16, float32, float64, iinfo, int8, int16, int32, int64,
    isdtype, uint8, uint16, uint32, uint64,
)
from ._elementwise import (
    abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert,
    bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, ceil, clip, conj, copysign, cos,
    cosh, divide, equal, erf, exp, exp2, expm1, floor, floor_divide, greater, greater_equal, hypot,
    isfinite, isinf, isnan, less, less_equal, log, log10, log1p, log2, logaddexp, logical_and,
    logical_not, logical_or, logical_xor, maximum, minimum, multiply, negative, nextafter, not_equal,
    positive, pow, reciprocal, remainder, round, sign, signbit, sin, sinh, sqrt, square, subtract,
    tan, tanh, trunc, where,
)
from ._errors import CheckError
from ._extras import apply_filter, eval, gather, histogram, pad, scatter, scatter_add, shift
from ._history import deferred
from ._indexing import take, take_along_axis
from ._inspection import __array_namespace_info__
from ._loops import for_each, iterate, iterate_while, reduce, scan, while_each
from ._manipulation import concat, repeat, roll, stack, tile
from ._nans import trap_nans
from ._operands import result_type
from ._products import matmul, matrix_transpose, tensordot, vecdot
from ._random import Random
from ._searching import (
    argsort, isin, largest, nonzero, searchsorted, smallest, sort, unique_all, unique_counts, unique_inverse,
    unique_values,
)
from ._special import digamma, erfc, erfinv, lgamma, logsumexp
from ._statistics import (
    all, any, argmax, argmin, count_nonzero, cumulative_prod, cumulative_sum, diff, max, mean, min, prod,
    std, sum, var,
)
from ._views import (
    broadcast_arrays, broadcast_shapes, broadcast_to, expand_dims, flip, moveaxis, permute_dims, reshape,
    squeeze, unstack,
)
from ._core import VERSION as __version__
from ._dtypes import bool_ as bool
from ._dtypes import optional_type as _optional_type

if _typing.TYPE_CHECKING:
    from ._batches import vmap
    from ._derivatives import grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp
    from ._rules import custom_jvp, custom_vjp, stop_gradient
    from ._explain import explain, profile
    from ._jit.cache import jit
    from ._kernels import WorkItem, parallel_for_each
    from ._modules import Module, load, save
    from . import fft, linalg

# These are imported when a program first names them, from these modules.
_LATER = {
    "Module": "._modules", "explain": "._explain", "jit": "._jit.cache", "load": "._modules",
    "profile": "._explain", "save": "._modules", "WorkItem": "._kernels", "parallel_for_each": "._kernels",
    **dict.fromkeys(("grad", "hessian", "jacfwd", "jacrev", "jvp", "value_and_grad", "vjp"), "._derivatives"),
    **dict.fromkeys(("custom_jvp", "custom_vjp", "stop_gradient"), "._rules"), "vmap": "._batches",
}
_SUBMODULES = ("fft", "linalg", "numpy")


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f".{name}", __name__)
    if name == "lib":
        # It is not in the standard, but xarray looks here for its sliding windows.
        return _importlib.import_module(".numpy.lib", __name__)
    if name in _LATER:
        return globals().setdefault(name, getattr(_importlib.import_module(_LATER[name], __name__), name))
    return _optional_type(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATER, *_SUBMODULES})


__array_api_version__ = "2025.12"
newaxis = None

__all__ = [  # noqa: RUF022
    "Array", "CheckError", "Module", "Random", "__array_api_version__", "__array_namespace_info__", "__version__",
    "abs", "acos", "acosh", "add", "all", "any", "apply_filter", "arange", "argmax", "argmin", "argsort",
    "asarray", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool", "broadcast_arrays",
    "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "clear_caches", "clip", "concat", "conj",
    "copysign", "cos", "cosh", "count_nonzero", "cumulative_prod", "cumulative_sum", "default_device",
    "deferred", "diff", "divide", "e", "empty", "empty_like", "equal", "erf", "eval", "exp", "exp2", "expand_dims", "explain", "expm1",
    "eye", "finfo", "flip", "float32", "float64", "floor", "floor_divide", "for_each", "from_dlpack",
    "full", "full_like", "gather", "greater", "greater_equal", "histogram", "hypot", "iinfo", "imag",
    "inf", "int16", "int32", "int64", "int8", "isdtype", "isfinite", "isin", "isinf", "isnan", "iterate",
    "iterate_while", "jit", "less", "less_equal", "linspace", "load", "log", "log10", "log1p", "log2",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "matmul", "matrix_transpose",
    "max", "maximum", "mean", "meshgrid", "min", "minimum", "moveaxis", "multiply", "nan", "negative",
    "newaxis", "nextafter", "nonzero", "not_equal", "ones", "ones_like", "pad", "permute_dims", "pi",
    "positive", "pow", "prod", "real", "reciprocal", "reduce", "remainder", "repeat", "reshape",
    "result_type", "roll", "round", "save", "scan", "scatter", "scatter_add", "searchsorted", "shift",
    "sign", "signbit", "sin", "sinh", "sort", "sqrt", "square", "squeeze", "stack", "stats", "std",
    "subtract", "sum", "take", "take_along_axis", "tan", "tanh", "targets", "tensordot", "tile", "tril",
    "triu", "trunc", "uint16", "uint32", "uint64", "uint8", "unique_all", "unique_counts",
    "unique_inverse", "unique_values", "unstack", "var", "vecdot", "where", "while_each", "zeros",
    "zeros_like",
    "convolve", "correlate", "einsum", "fft",
    "digamma", "erfc", "erfinv", "largest", "lgamma", "logsumexp", "smallest",
    "angle", "complex128", "complex64", "float16",
    "branch", "profile", "trap_nans",
    "linalg",
    "WorkItem", "parallel_for_each",
    "custom_jvp", "custom_vjp", "grad", "hessian", "jacfwd", "jacrev", "jvp", "stop_gradient", "value_and_grad",
    "vjp", "vmap",
]
