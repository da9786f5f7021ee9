"""Every function of the standard, against array-api-strict."""

import inspect
import itertools
import math
import warnings

import array_api_strict as strict
import fusewire as fw
import numpy as np
import pytest
from cases import ALL, CASES, ELEMENTWISE, FLOATS, NATURAL_SECOND, SPECIAL
from checks import assert_same, both_ways
from hypothesis import given, settings

LEFT_OUT = {"Device"}
STANDARD = {name for name in strict.__all__ if "strict" not in name.lower() and name not in LEFT_OUT}
FUNCTIONS = {name for name in STANDARD if inspect.isfunction(getattr(strict, name))}
CREATORS = {"zeros", "ones", "empty", "full", "arange", "linspace", "eye", "asarray"}

# The bounds of docs/semantics.md, and one more for NumPy's own error.
ULPS = {"log1p": 3, "atan2": 7, "pow": 17, "hypot": 2, "logaddexp": 6}
ULPS |= dict.fromkeys(["exp", "expm1", "log", "log2", "log10"], 4)
ULPS |= dict.fromkeys(["sin", "cos", "asin", "acos", "sinh", "cosh", "asinh", "acosh"], 5)
ULPS |= dict.fromkeys(["tan", "atan", "tanh", "atanh"], 6)
# These add rounded terms, in another order than NumPy.
ULPS |= dict.fromkeys(["std", "var"], 64)
# On wgpu a quotient or a root need not be correctly rounded.
WGPU_ULPS = dict.fromkeys(["divide", "reciprocal", "sqrt", "mean", "linspace"], 3) | {"hypot": 4}
# These subtract, so their error is in proportion to their operands.
ABSOLUTE_ULPS = {"logaddexp": 4, "linspace": 64}
ANY_ZERO = {"maximum", "minimum"}


def converted(argument, convert, convert_dtype=lambda dtype: dtype):
    if isinstance(argument, dict):
        return {key: converted(value, convert, convert_dtype) for key, value in argument.items()}
    if isinstance(argument, list):
        return [converted(item, convert, convert_dtype) for item in argument]
    if isinstance(argument, np.dtype):
        return convert_dtype(argument)
    return convert(argument) if isinstance(argument, np.ndarray) else argument


def call(function, arguments, **more):
    *positional, keywords = arguments if isinstance(arguments[-1], dict) else [*arguments, {}]
    return function(*positional, **keywords, **more)


def to_numpy(result):
    if not isinstance(result, tuple):
        return np.from_dlpack(result)
    members = map(to_numpy, result)
    return type(result)(*members) if hasattr(result, "_fields") else tuple(members)


def expected(name, arguments):
    if name == "isin":
        # array-api-strict 2.6 ignores `invert`.
        return call(np.isin, arguments)
    if name == "unique_inverse":
        # Only this one sorts stably, which settles the order of the NaNs.
        everything = expected("unique_all", arguments)
        return np.unique_inverse([])._make((everything.values, everything.inverse_indices))
    with warnings.catch_warnings(action="ignore"):
        theirs = converted(arguments, strict.asarray, lambda dtype: getattr(strict, dtype.name))
        # Their contents are not specified, and here are zeros.
        result = to_numpy(call(getattr(strict, name.replace("empty", "zeros")), theirs))
    return np.sort(result) if name == "unique_values" else result


def computed(name, arguments, device):
    mine = converted(arguments, lambda x: fw.asarray(x, device=device))
    return call(getattr(fw, name), mine, **({"device": device} if name in CREATORS else {}))


def compare(name, got, wanted, device):
    first = got[0] if isinstance(got, tuple) and got else got
    assert isinstance(first, tuple) or first.device == device
    ulps = (ULPS | WGPU_ULPS if device.startswith(("wgpu", "vulkan", "dx12", "metal")) else ULPS).get(name, 0)
    atol = ABSOLUTE_ULPS[name] * np.finfo(wanted.dtype).eps if name in ABSOLUTE_ULPS else 0.0
    if ulps and name in ELEMENTWISE and device.startswith(("wgpu", "vulkan", "dx12", "metal")):
        atol += np.finfo(wanted.dtype).smallest_normal if wanted.dtype.kind == "f" else 0
    assert_same(got, wanted, ulps, atol, signed_zeros=name in ELEMENTWISE and name not in ANY_ZERO)


def test_the_namespace_has_every_name_with_the_standards_parameters():
    assert set(fw.__all__) >= STANDARD - {"__version__"}
    assert fw.__array_api_version__ == "2025.12"
    for name in FUNCTIONS:
        mine, theirs = (inspect.signature(getattr(xp, name)).parameters.values() for xp in (fw, strict))
        assert [(p.name, p.kind) for p in mine] == [(p.name, p.kind) for p in theirs], name
        assert getattr(fw, name).__doc__, name


def test_every_function_has_a_property():
    elsewhere = {"can_cast", "finfo", "iinfo", "isdtype", "result_type", "broadcast_shapes", "imag"}
    assert set(CASES) | elsewhere | {"__array_namespace_info__"} == FUNCTIONS


@pytest.mark.parametrize("name", sorted(CASES))
def test_function(name, device):
    @given(CASES[name])
    def check(arguments):
        for way in both_ways(device):
            with way:
                compare(name, computed(name, arguments, device), expected(name, arguments), device)

    check()


def grids(dtype):
    """Every pair of the values at which the standard has special cases, or at which an integer wraps."""
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        values = np.array([*SPECIAL, limits.max / 4, -limits.max / 4, limits.smallest_normal * 2**30], dtype)
    elif dtype.kind == "b":
        values = np.array([False, True])
    else:
        limits = np.iinfo(dtype)
        values = np.array(
            [*np.array([0, 1, -1, 2, -3, 7, limits.bits]).astype(dtype), limits.min, limits.max], dtype
        )
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def check_special_cases(dtype, device):
    """All the functions are computed together, which takes far fewer compiles."""
    a, b = grids(dtype)
    natural = b if dtype.kind != "i" else np.maximum(b, 0)
    mine = {id(x): fw.asarray(x, device=device) for x in (a, b, natural)}
    calls = {
        name: [a, natural if name in NATURAL_SECOND else b][:arity]
        for name, (arity, types) in ELEMENTWISE.items()
        if dtype in types
    }
    results = {name: getattr(fw, name)(*(mine[id(x)] for x in given)) for name, given in calls.items()}
    fw.eval(*results.values())
    for name, arguments in calls.items():
        try:
            compare(name, results[name], expected(name, arguments), device)
        except AssertionError as error:
            raise AssertionError(f"{name} of {dtype}") from error


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_special_cases(dtype, device):
    check_special_cases(dtype, device)


@pytest.mark.parametrize("dtype", ["float32", "int16", "bool"])
def test_special_cases_on_a_gpu(dtype, gpu):
    check_special_cases(np.dtype(dtype), gpu)


# The rest are views, or share their code with one of these.
ON_A_GPU = (
    "arange argmax argsort concat cumulative_sum isin linspace matmul nonzero repeat reshape roll searchsorted "
    "sum take_along_axis tril unique_counts var where"
)


@pytest.mark.parametrize("name", ON_A_GPU.split())
def test_function_on_a_gpu(name, gpu):
    """A compile is slow there, so this runs only the largest of the examples."""
    drawn = []

    @settings(max_examples=8)
    @given(CASES[name])
    def draw(arguments):
        drawn.append((arguments, expected(name, arguments)))

    draw()
    arguments, wanted = max(
        drawn, key=lambda pair: np.size(pair[1][0] if isinstance(pair[1], tuple) else pair[1])
    )
    compare(name, computed(name, arguments, gpu), wanted, gpu)


def test_constants_and_types():
    assert (fw.e, fw.pi, fw.inf, fw.newaxis) == (math.e, math.pi, math.inf, None) and math.isnan(fw.nan)
    kinds = [
        "bool",
        "signed integer",
        "unsigned integer",
        "integral",
        "real floating",
        "complex floating",
        "numeric",
    ]
    for dtype in ALL:
        assert getattr(fw, dtype.name) == dtype
        for kind in [*kinds, *ALL, ("bool", "real floating")]:
            assert fw.isdtype(dtype, kind) == np.isdtype(dtype, kind)
        if dtype.kind != "b":
            name, fields = ("finfo", "eps smallest_normal") if dtype in FLOATS else ("iinfo", "")
            mine, theirs = getattr(fw, name)(fw.zeros(1, dtype=dtype)), getattr(np, name)(dtype)
            for field in ["bits", "min", "max", "dtype", *fields.split()]:
                assert getattr(mine, field) == getattr(theirs, field)
                assert not isinstance(getattr(mine, field), np.generic)


def test_promotion_is_numpys():
    for a, b in itertools.product(ALL, ALL):
        assert fw.result_type(a, fw.zeros(1, dtype=b)) == np.result_type(a, b)
        assert fw.can_cast(a, b) == np.can_cast(a, b)
        for name in ("add", "divide", "less", "maximum"):
            got = getattr(fw, name)(fw.ones(1, dtype=a), fw.ones((), dtype=b))
            assert got.dtype == getattr(np, name)(np.ones(1, a), np.ones((), b)).dtype
    for dtype, number in itertools.product(ALL, [True, 1, 1.0, np.float64(1), np.float32(1), np.int64(1)]):
        assert fw.result_type(dtype, number) == np.result_type(dtype, number)
        assert (fw.ones(1, dtype=dtype) * number).dtype == (np.ones(1, dtype) * number).dtype


def test_integers_compare_exactly():
    signed, unsigned = np.array([-1, 2**63 - 1, 2**62 + 1, 5]), np.array([2**64 - 1, 2**63, 2**62, 5], "u8")
    small = np.array([0, 255], "u1")
    for name in ("less", "less_equal", "greater", "equal", "not_equal"):
        for a, b in [(signed, unsigned), (unsigned, signed), (small, 256), (-1, small)]:
            assert_same(computed(name, [a, b], "cpu"), getattr(np, name)(a, b))
    assert_same(fw.isin(fw.asarray(signed), fw.asarray(unsigned)), [False, False, False, True])


def test_functions_without_arrays_to_compare():
    assert fw.broadcast_shapes((2, 1), (3,), ()) == (2, 3) and fw.broadcast_shapes() == ()
    assert_same(fw.imag(fw.asarray([1.5, 2.0])), [0.0, 0.0])
    assert math.isnan(fw.var(fw.asarray([1.0, 2.0]), correction=2))


def test_inspection(any_device):
    info = fw.__array_namespace_info__()
    assert info.capabilities() == {
        "boolean indexing": True,
        "data-dependent shapes": True,
        "max dimensions": 32,
    }
    assert info.default_device() == fw.zeros(1).device
    assert any_device in info.devices() and info.devices() == tuple(fw.targets())
    assert all(fw.zeros(1, device=name).device == name for name in info.devices())
    defaults = info.default_dtypes(device=any_device)
    assert fw.zeros(1, device=any_device).dtype == defaults["real floating"]
    assert fw.arange(1, device=any_device).dtype == defaults["integral"] == defaults["indexing"]
    assert info.dtypes(kind=("bool", "real floating")) == {
        "bool": fw.bool,
        "float32": fw.float32,
        "float64": fw.float64,
    }
    assert fw.zeros((1,) * 32).__array_namespace__(api_version="2025.12") is fw
