"""Compares `fusewire.numpy` with NumPy: in values, types, shapes, views, changed arguments and errors."""

import warnings
import zlib

import fusewire as fw
import fusewire.numpy as fnp
import numpy
import pytest
from checks import both_ways


def sample(random, shape, dtype="f8"):
    """Floats are small multiples of 1/4, whose sums and products are exact in any order."""
    dtype, small = numpy.dtype(dtype), random.integers(-12, 13, shape)
    if dtype.kind == "c":
        return numpy.asarray((small + 1j * random.integers(-12, 13, shape)) / 4, dtype)
    elements = {"b": small > 0, "u": abs(small), "i": small, "f": small / 4}[dtype.kind]
    return numpy.asarray(elements, dtype)


def generators(request):
    """Seeded by the test's name. There is one for each 20 of `--examples`."""
    seed = None if request.config.getoption("vary") else zlib.crc32(request.node.name.encode())
    return numpy.random.default_rng(seed).spawn(max(request.config.getoption("examples") // 20, 1))


def _mapped(convert, given):
    if type(given) in (list, tuple):
        return type(given)(_mapped(convert, item) for item in given)
    if type(given) is dict:
        return {key: _mapped(convert, item) for key, item in given.items()}
    return convert(given) if isinstance(given, numpy.ndarray) else given


def _arrays(given):
    if isinstance(given, list | tuple | dict):
        return [x for item in (given.values() if type(given) is dict else given) for x in _arrays(item)]
    return [given] if isinstance(given, numpy.ndarray | fw.Array) else []


def assert_like(got, wanted, rtol=0.0, atol=0.0):
    """The same structure, types, shapes and elements. Python's number may stand for NumPy's, and our scalar for either."""
    if isinstance(wanted, list | tuple):
        assert isinstance(got, list if isinstance(wanted, list) else tuple)
        assert getattr(got, "_fields", None) == getattr(wanted, "_fields", None)
        for mine, theirs in zip(got, wanted, strict=True):
            assert_like(mine, theirs, rtol, atol)
    elif isinstance(wanted, numpy.ndarray | numpy.number | numpy.bool | int | float | complex):
        assert isinstance(got, fw.Array) or not isinstance(wanted, numpy.ndarray), type(got)
        got, wanted = numpy.asarray(got), numpy.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "fc" and (rtol or atol):
            numpy.testing.assert_allclose(got, wanted, rtol, atol)
        else:
            numpy.testing.assert_array_equal(got, wanted)
    else:
        assert got == wanted


def _assert_same_views(got, mine, wanted, theirs):
    for result, their_result in zip(_arrays(got), _arrays(wanted), strict=False):
        for argument, their_argument in zip(_arrays(mine), _arrays(theirs), strict=True):
            if isinstance(result, fw.Array) and their_result.size and their_result.flags.writeable:
                is_view = numpy.shares_memory(their_result, their_argument)
                assert (result._base is argument._base) == is_view, f"NumPy's is a view: {is_view}"


def _run(call, np, args, kwargs):
    if not isinstance(call, str):
        return call(np, *args, **kwargs)
    for name in call.split("."):
        np = getattr(np, name)
    return np(*args, **kwargs)


def agree(call, *args, on="cpu", rtol=0.0, atol=0.0, **kwargs):
    """Runs a call in both libraries. It is a name such as "linalg.norm", or a function of a library and the arguments.

    NumPy's arrays among the arguments are converted for ours. If NumPy raises, ours must raise the same class, at the
    latest when its result is read. `on` is the device; on `cpu`, the call is made both at once and as a graph.
    """
    theirs, failure = _mapped(numpy.copy, (args, kwargs)), None
    try:
        with warnings.catch_warnings(action="ignore"):
            wanted = _run(call, numpy, *theirs)
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        failure = next(kind for kind in type(error).__mro__ if not kind.__name__.startswith(("_", "UFunc")))
    for way in both_ways(on):
        with way, fw.default_device(on):
            mine = _mapped(fw.asarray, (args, kwargs))
            if failure:
                with pytest.raises(failure):
                    fw.eval(*_arrays([_run(call, fnp, *mine)]))
                continue
            got = _run(call, fnp, *mine)
            fw.eval(*(x for x in _arrays([got, mine]) if isinstance(x, fw.Array)))
            assert_like(got, wanted, rtol, atol)
            assert_like(_arrays(mine), _arrays(theirs), rtol, atol)
            if len(_arrays([got])) == len(_arrays([wanted])):
                _assert_same_views([got], mine, [wanted], theirs)
