"""The standard's functions on complex numbers and on halves, with the calls that `cases` draws for floats."""

import fusewire as fw
import numpy as np
import pytest
from cases import ELEMENTWISE, FLOATS, RECIPES, Draw
from checks import assert_same, both_ways
from hypothesis import given, settings
from hypothesis import strategies as st
from test_complex_functions import FUNCTIONS, joined
from test_namespace import ULPS, WGPU_ULPS, call, computed, converted, expected

COMPLEX, HALVES = [fw.complex64, fw.complex128], [fw.float16, fw.bfloat16]
SINGLE = FLOATS[0]

OF_INTEGERS = {name for name, (_, types) in ELEMENTWISE.items() if SINGLE not in types} | {"isin"}
NEED_AN_ORDER = set(
    "arange argmax argmin argsort atan2 ceil clip copysign floor floor_divide greater greater_equal hypot less "  # noqa: SIM905
    "less_equal logaddexp max maximum min minimum nextafter remainder searchsorted signbit sort std trunc var".split()
)
OF_HALVES = sorted(set(RECIPES) - OF_INTEGERS)
# The others are in test_complex_functions.py.
OF_COMPLEX = sorted(set(OF_HALVES) - NEED_AN_ORDER - {*FUNCTIONS, "pow", "astype"})
# On complex numbers these round, and the standard leaves their infinities open.
INEXACT = {"abs", "divide", "linspace", "mean", "multiply", "reciprocal", "sign", "square"}


class Retyped(Draw):
    """Wherever a float type could be drawn, it draws one of some others."""

    def __init__(self, draw, types, name):
        super().__init__(draw)
        self.dtype = super().of(*types)
        self.is_tame = self.dtype.kind == "c" and name in INEXACT
        self.is_unit = self.dtype.kind == "c" and name in ("prod", "cumulative_prod")

    def of(self, *choices):
        if any(choice is SINGLE for choice in choices):
            choices = (self.dtype, *[None] * any(choice is None for choice in choices))
        return super().of(*choices)

    def partner(self, dtype, among=None):
        return super().of(dtype, *COMPLEX) if dtype.kind == "c" else dtype

    def array(self, types=FLOATS, shape=None, tame=False, **limits):
        dtype, shape = self.of(*types), self.shape(**limits) if shape is None else shape
        if dtype not in COMPLEX + HALVES:
            return super().array([dtype], shape, tame)
        if self.is_unit:
            return np.asarray(self.random.choice([1, -1, 1j, -1j] * 9 + [1 + 1j], shape), dtype)
        re, im = (Draw.array(self, FLOATS[1:], shape, tame or self.is_tame) for _ in range(2))
        with np.errstate(over="ignore"):
            return joined(re, im, dtype) if dtype.kind == "c" else re.astype(dtype)


def calls(name, types):
    return st.composite(
        lambda draw: RECIPES[name](drawn := Retyped(draw, types, name), name) + [drawn.dtype]
    )()


def expected_of_halves(name, arguments, half):
    """Each result is that of `float32`, rounded once."""
    with np.errstate(all="ignore"):
        if name in ("diff", "nextafter"):
            typed = [half.type(x) if isinstance(x, float) else x for x in arguments]
            *arrays, options = typed if name == "diff" else [*typed, {}]
            return getattr(np, name)(*arrays, **{key: x for key, x in options.items() if x is not None})

        def retyped(x, old, new):
            return x.astype(new) if x.dtype == old else x

        wide = converted(
            arguments, lambda x: retyped(x, half, SINGLE), lambda own: SINGLE if own == half else own
        )
        result = expected(name, wide)
        if not isinstance(result, tuple):
            return retyped(result, SINGLE, half)
        return getattr(result, "_make", tuple)(retyped(x, SINGLE, half) for x in result)


def compare(name, got, wanted):
    if isinstance(wanted, tuple):
        for mine, theirs in zip(got, wanted, strict=True):
            compare(name, mine, theirs)
        return
    wanted = np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype in HALVES:
        # An error in the last places of `float32` may decide which way a half is rounded.
        step = fw.finfo(got).eps * (name in ULPS | WGPU_ULPS)
        mine, theirs = np.asarray(got).astype("f8"), wanted.astype("f8")
        np.testing.assert_allclose(
            mine, theirs, rtol=step, atol=step * fw.finfo(got).smallest_normal + step * 1e-9
        )
    elif name in INEXACT and wanted.dtype.kind in "fc":
        got, is_finite, eps = np.asarray(got), np.isfinite(wanted), np.finfo(wanted.dtype).eps
        np.testing.assert_array_equal(np.isfinite(got), is_finite)
        np.testing.assert_allclose(
            got[is_finite], wanted[is_finite], rtol=3 * eps, atol=64 * eps * (name == "linspace")
        )
    elif wanted.dtype.kind == "c":
        assert_same(got.real, wanted.real)
        assert_same(got.imag, wanted.imag)
    else:
        assert_same(got, wanted)


def check(name, drawn, device):
    *arguments, dtype = drawn
    wanted = expected(name, arguments) if dtype.kind == "c" else expected_of_halves(name, arguments, dtype)
    for way in both_ways(device):
        with way:
            compare(name, computed(name, arguments, device), wanted)


PAIRS = [pytest.param(name, COMPLEX, id=f"{name}-complex") for name in OF_COMPLEX]
PAIRS += [pytest.param(name, HALVES, id=f"{name}-halves") for name in OF_HALVES]


@pytest.mark.parametrize(("name", "types"), PAIRS)
def test_function(name, types, device):
    @settings(max_examples=settings().max_examples // 4)
    @given(calls(name, types))
    def each(drawn):
        check(name, drawn, device)

    each()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, "complex64") for name in ("divide", "matmul", "sum", "take_along_axis")),
        *((name, "float16") for name in ("add", "cumulative_sum")),
        *((name, "bfloat16") for name in ("matmul", "where")),
    ],
)
def test_function_on_a_gpu(name, dtype, gpu):
    """A compile is slow there, so this runs only the largest of the examples."""
    drawn = []

    @settings(max_examples=8)
    @given(calls(name, [getattr(fw, dtype)]))
    def draw(arguments):
        drawn.append(arguments)

    draw()
    check(name, max(drawn, key=lambda each: min(np.size(x) for x in each if isinstance(x, np.ndarray))), gpu)


@pytest.mark.parametrize(
    "name", sorted(NEED_AN_ORDER & set(ELEMENTWISE) | {"max", "min", "argmax", "argmin", "erf"})
)
def test_what_needs_an_order_refuses_complex_numbers(name):
    arity, _ = ELEMENTWISE.get(name, (1, None))
    for way in both_ways("cpu"):
        with way, pytest.raises(TypeError, match="complex128"):
            call(getattr(fw, name), [fw.asarray([1j, 2])] * arity)
