"""For each function of the standard, a strategy for calls that the standard defines."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

SIGNED = [np.dtype(f"i{size}") for size in (4, 1, 2, 8)]
UNSIGNED = [np.dtype(f"u{size}") for size in (1, 2, 4, 8)]
FLOATS, BOOL = [np.dtype("f4"), np.dtype("f8")], [np.dtype(bool)]
INTEGERS = SIGNED + UNSIGNED
NUMBERS, BITS = FLOATS + INTEGERS, INTEGERS + BOOL
ALL = NUMBERS + BOOL
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, 2.0, -2.0, 3.0, -3.0, math.inf, -math.inf, math.nan]

ELEMENTWISE = {
    (1, tuple(FLOATS)): "acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 reciprocal "
    "signbit sin sinh sqrt tan tanh",
    (
        1,
        tuple(NUMBERS),
    ): "abs ceil conj floor isfinite isinf isnan negative positive real round sign square trunc",
    (1, tuple(BITS)): "bitwise_invert",
    (1, tuple(BOOL)): "logical_not",
    (2, tuple(FLOATS)): "atan2 copysign divide hypot logaddexp nextafter",
    (
        2,
        tuple(NUMBERS),
    ): "add floor_divide greater greater_equal less less_equal maximum minimum multiply pow "
    "remainder subtract",
    (2, tuple(ALL)): "equal not_equal",
    (2, tuple(BITS)): "bitwise_and bitwise_or bitwise_xor",
    (2, tuple(INTEGERS)): "bitwise_left_shift bitwise_right_shift",
    (2, tuple(BOOL)): "logical_and logical_or logical_xor",
}
ELEMENTWISE = {name: key for key, names in ELEMENTWISE.items() for name in names.split()}
NATURAL_SECOND = {"pow", "bitwise_left_shift", "bitwise_right_shift"}


def promotes(a, b):
    """Whether the standard defines it."""
    integers = {a.kind, b.kind} == {"i", "u"} and np.dtype("u8") not in (a, b)
    return a.kind == b.kind or integers


class Draw:
    """Draws arguments. Elements come from a seed, so that even the simplest examples have varied ones."""

    def __init__(self, draw):
        self.draw = draw
        self.random = np.random.default_rng(draw(st.integers(0, 2**16)))

    def of(self, *choices):
        return self.draw(st.sampled_from(choices))

    def integer(self, low, high):
        return self.draw(st.integers(low, high))

    def flag(self):
        return self.draw(st.booleans())

    def shape(self, min_dims=0, max_dims=3, min_side=0):
        side = st.sampled_from([n for n in (3, 1, 2, 0, 5, 19) if n >= min_side])
        return tuple(self.draw(st.lists(side, min_size=min_dims, max_size=max_dims)))

    def broadcasting(self, count):
        return self.draw(
            hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, min_side=0, max_side=9)
        )[0]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def axes(self, rank):
        choices = [st.none(), hnp.valid_tuple_axes(rank)] + [st.integers(-rank, rank - 1)] * (rank > 0)
        return self.draw(st.one_of(choices))

    def partner(self, dtype, among=ALL):
        return self.of(dtype, *(other for other in among if promotes(dtype, other)))

    def array(self, types=ALL, shape=None, tame=False, **limits):
        """Tame floats are small multiples of 1/4, whose sums and products of two are exact in any order."""
        dtype, shape = self.of(*types), self.shape(**limits) if shape is None else shape
        small, often = self.random.integers(-12, 13, shape), self.random.random(shape) < 0.5
        if dtype.kind == "b":
            elements = small > 0
        elif dtype.kind != "f":
            limits = np.iinfo(dtype)
            wide = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
            ends = self.random.choice(np.array([limits.min, limits.max], dtype), shape)
            elements = np.where(often, np.asarray(small // 3).astype(dtype), np.where(small > 8, ends, wide))
        elif tame:
            elements = small / 4
        else:
            wide = self.random.normal(size=shape) * 10.0 ** self.random.choice([0, 0, 0, 1, -4, 4, 12], shape)
            elements = np.where(often, self.random.choice(SPECIAL, shape), wide)
        return np.asarray(elements, dtype)

    def indices(self, extent, shape):
        return np.asarray(self.random.integers(-extent, extent, shape), self.of(*SIGNED))

    def number(self, dtype):
        return self.array([dtype], ()).item()


CASES, RECIPES = {}, {}


def case(*names):
    """The function gets a `Draw` and the name, and gives the arguments, of which the last may be the keywords."""

    def register(function):
        for name in names or [function.__name__]:
            RECIPES[name] = function
            CASES[name] = st.composite(lambda draw, name=name: function(Draw(draw), name))()
        return function

    return register


@case(*ELEMENTWISE)
def elementwise(d, name):
    arity, types = ELEMENTWISE[name]
    if arity == 1:
        return [d.array(types)]
    shapes = d.broadcasting(2) if d.flag() else [d.shape()] * 2
    a = d.array(types, shapes[0])
    b = d.array([d.partner(a.dtype, types)], shapes[1])
    form = d.of("arrays", "arrays", "first", "second")
    if form != "arrays":
        b = d.array([a.dtype], ())
    if name in NATURAL_SECOND and b.dtype.kind != "f":
        a, b = (np.asarray(x % 70) if x is b or form == "first" else x for x in (a, b))
    return [a, b] if form == "arrays" else [b.item(), a] if form == "first" else [a, b.item()]


@case()
def clip(d, _):
    shapes = d.broadcasting(3)
    x = d.array(NUMBERS, shapes[0])
    low, high = (d.array([x.dtype], shape, tame=True) for shape in shapes[1:])
    bounds = {"min": np.asarray(np.minimum(low, 1)), "max": np.asarray(np.maximum(high, 2))}
    return [
        x,
        {key: d.of(bound, None, x.dtype.type(1 + (key == "max")).item()) for key, bound in bounds.items()},
    ]


@case()
def where(d, _):
    shapes = d.broadcasting(3)
    a = d.array(ALL, shapes[1])
    b = d.array([d.partner(a.dtype)], shapes[2]) if d.flag() else d.number(a.dtype)
    return [d.array(BOOL, shapes[0]), *((a, b) if d.flag() else (b, a))]


@case("zeros", "ones", "empty")
def filled(d, _):
    return [d.shape() if d.flag() else d.integer(0, 9), {"dtype": d.of(None, *ALL)}]


@case("zeros_like", "ones_like", "empty_like")
def filled_like(d, _):
    return [d.array(), {"dtype": d.of(None, *ALL)}]


@case()
def full(d, _):
    dtype = d.of(*ALL)
    return [d.shape(), d.number(dtype), {"dtype": dtype if dtype.kind == "u" or d.flag() else None}]


@case()
def full_like(d, _):
    x = d.array()
    return [x, d.number(x.dtype)]


@case()
def arange(d, _):
    dtype = d.of(None, *SIGNED, *FLOATS)
    scale = 0.25 if (dtype is None or dtype.kind == "f") and d.flag() else 1
    ends = [d.integer(-100, 100) * scale for _ in range(d.integer(1, 2))]
    return [*ends, *[d.of(1, -1, 3, -7) * scale] * (len(ends) - 1), {"dtype": dtype}]


@case()
def linspace(d, _):
    ends = [d.integer(-99, 99) / 7 for _ in range(2)]
    return [*ends, d.integer(0, 40), {"dtype": d.of(None, *FLOATS), "endpoint": d.flag()}]


@case()
def eye(d, _):
    return [d.integer(0, 9), d.of(None, 0, 3, 11), {"k": d.integer(-9, 9), "dtype": d.of(None, *ALL)}]


@case("tril", "triu")
def triangle(d, _):
    return [d.array(min_dims=2), {"k": d.integer(-4, 4)}]


@case()
def meshgrid(d, _):
    types = [d.of(*NUMBERS)]
    return [
        *(d.array(types, min_dims=1, max_dims=1) for _ in range(d.integer(1, 3))),
        {"indexing": d.of("xy", "ij")},
    ]


@case()
def asarray(d, _):
    x = d.array([np.dtype(kind) for kind in (float, int, bool)], min_side=1)
    return [x.tolist(), {"dtype": d.of(None, x.dtype, FLOATS[0])}]


@case("from_dlpack", "unique_all", "unique_counts", "unique_inverse", "unique_values")
def one_array(d, _):
    return [d.array()]


@case()
def astype(d, _):
    x, dtype = d.array(), d.of(*ALL)
    if x.dtype.kind == "f" and dtype.kind in "iu":
        x = np.asarray(np.abs(d.array([x.dtype], tame=True)))
    return [x, dtype]


@case()
def broadcast_arrays(d, _):
    return [d.array(ALL, shape) for shape in d.broadcasting(d.integer(1, 3))]


@case()
def broadcast_to(d, _):
    shapes = d.broadcasting(2)
    return [d.array(ALL, shapes[0]), np.broadcast_shapes(*shapes)]


@case("concat", "stack")
def joined(d, name):
    first = d.array(min_dims=1, max_dims=2)
    axis, types = d.axis(first.ndim + (name == "stack")), [first.dtype, d.partner(first.dtype)]
    parts = [first]
    for _ in range(d.of(1, 0, 2, 18)):
        shape = list(first.shape)
        if name == "concat":
            shape[axis] = d.integer(0, 3)
        parts.append(d.array(types, shape))
    return [parts, {"axis": None if name == "concat" and d.integer(0, 3) == 3 else axis}]


@case()
def expand_dims(d, _):
    x = d.array()
    return [
        x,
        d.axis(x.ndim + 1) if d.flag() else d.draw(hnp.valid_tuple_axes(x.ndim + 2, min_size=2, max_size=2)),
    ]


@case()
def squeeze(d, _):
    x = d.array()
    axes = d.draw(hnp.valid_tuple_axes(x.ndim + 2, min_size=2, max_size=2))
    return [np.expand_dims(x, axes), axes if d.flag() else axes[0]]


@case()
def flip(d, _):
    x = d.array()
    return [x, {"axis": d.axes(x.ndim)}]


@case()
def moveaxis(d, _):
    x = d.array(min_dims=1, max_dims=4)
    count = d.integer(1, x.ndim)
    return [x, *(d.draw(hnp.valid_tuple_axes(x.ndim, min_size=count, max_size=count)) for _ in range(2))]


@case()
def permute_dims(d, _):
    x = d.array(max_dims=4)
    return [x, tuple(d.draw(st.permutations(range(x.ndim))))]


@case()
def reshape(d, _):
    x = d.array()
    shape = list(d.draw(st.permutations([*x.shape, 1])))
    shape[:2] = [math.prod(shape[:2])] if d.flag() else shape[:2]
    if x.size and d.flag():
        shape[d.axis(len(shape))] = -1
    return [x, tuple(shape)]


@case()
def repeat(d, _):
    x = d.array(min_dims=1)
    axis = d.of(None, d.axis(x.ndim))
    each = d.random.integers(0, 4, d.of(x.size if axis is None else x.shape[axis], 1)).astype(d.of(*SIGNED))
    return [x, each if d.flag() else d.integer(0, 3), {"axis": axis}]


@case()
def roll(d, _):
    x = d.array()
    axis = d.axes(x.ndim)
    axis = None if axis == () else axis
    several = isinstance(axis, tuple) and d.flag()
    return [x, tuple(d.integer(-30, 30) for _ in axis) if several else d.integer(-30, 30), {"axis": axis}]


@case()
def tile(d, _):
    return [d.array(max_dims=2), tuple(d.draw(st.lists(st.integers(0, 3), max_size=3)))]


@case()
def unstack(d, _):
    x = d.array(min_dims=1)
    return [x, {"axis": d.axis(x.ndim)}]


@case()
def take(d, _):
    x = d.array(min_dims=1, min_side=1)
    axis = d.axis(x.ndim)
    return [x, d.indices(x.shape[axis], d.shape(1, 1)), {"axis": axis}]


@case()
def take_along_axis(d, _):
    x = d.array(min_dims=1, min_side=1)
    axis, shape = d.axis(x.ndim), [d.of(extent, 1) for extent in x.shape]
    shape[axis] = d.integer(0, 6)
    return [x, d.indices(x.shape[axis], shape), {"axis": axis}]


@case("argmax", "argmin")
def position_of(d, _):
    x = d.array(NUMBERS, min_dims=1, min_side=1)
    return [x, {"axis": d.of(None, d.axis(x.ndim)), "keepdims": d.flag()}]


@case()
def nonzero(d, _):
    return [d.array(min_dims=1)]


@case()
def searchsorted(d, _):
    table = d.array(NUMBERS, min_dims=1, max_dims=1)
    wanted = d.array([d.partner(table.dtype)]) if d.integer(0, 3) < 3 else d.number(table.dtype)
    options = {"side": d.of("left", "right"), "sorter": d.of(None, np.argsort(table))}
    return [np.sort(table) if options["sorter"] is None else table, wanted, options]


@case()
def isin(d, _):
    x = d.array(INTEGERS)
    other = d.array([d.partner(x.dtype)]) if d.integer(0, 3) < 3 else d.number(x.dtype)
    return [*((x, other) if d.flag() else (other, x)), {"invert": d.flag()}]


@case("sort", "argsort")
def sorting(d, _):
    x = d.array(NUMBERS, min_dims=1)
    return [x, {"axis": d.axis(x.ndim), "descending": d.flag()}]


@case("all", "any", "count_nonzero", "max", "min", "mean", "sum", "prod", "std", "var")
def reduction(d, name):
    types = (
        ALL
        if name in ("all", "any", "count_nonzero")
        else FLOATS
        if name in ("mean", "std", "var")
        else NUMBERS
    )
    x = d.array(types, tame=name in ("mean", "sum", "prod", "std", "var"), min_side=name in ("max", "min"))
    options = {"axis": d.axes(x.ndim), "keepdims": d.flag()}
    if name in ("sum", "prod"):
        options["dtype"] = d.of(None, d.partner(x.dtype))
    if name in ("std", "var") and np.zeros(x.shape).sum(options["axis"]).size * 2 <= x.size:
        options["correction"] = d.of(0, 1, 0.5)
    return [_powers_of_two(d, x) if name == "prod" else x, options]


def _powers_of_two(d, x):
    """Their products are exact, and do not overflow in any order."""
    sizes = 2.0 ** (d.random.integers(-1, 2, x.shape) * (d.random.random(x.shape) < 20 / (x.size + 1)))
    return np.asarray(np.copysign(sizes, x), x.dtype) if x.dtype.kind == "f" else x


@case("cumulative_sum", "cumulative_prod")
def running(d, name):
    x = d.array(NUMBERS, tame=True, min_dims=1)
    axis = None if x.ndim == 1 and d.flag() else d.axis(x.ndim)
    options = {"axis": axis, "dtype": d.of(None, d.partner(x.dtype)), "include_initial": d.flag()}
    return [_powers_of_two(d, x) if name == "cumulative_prod" else x, options]


@case()
def diff(d, _):
    x = d.array(NUMBERS, min_dims=1)
    options = {"axis": d.axis(x.ndim), "n": d.of(1, 2, 3)}
    for end in ("prepend", "append"):
        shape = list(x.shape)
        shape[options["axis"]] = d.integer(0, 2)
        options[end] = d.of(None, d.array([x.dtype], shape))
    return [x, options]


@case()
def matrix_transpose(d, _):
    return [d.array(min_dims=2)]


@case("matmul", "vecdot")
def product(d, name):
    signature = "(m?,n),(n,p?)->(m?,p?)" if name == "matmul" else "(n),(n)->()"
    shapes = d.draw(
        hnp.mutually_broadcastable_shapes(signature=signature, max_dims=2, min_side=0, max_side=9)
    )[0]
    a = d.array(NUMBERS, shapes[0], tame=True)
    b = d.array([d.partner(a.dtype)], shapes[1], tame=True)
    if name == "vecdot" and min(a.ndim, b.ndim) > 1:
        return [a.swapaxes(-1, -2), b.swapaxes(-1, -2), {"axis": -2}]
    return [a, b]


@case()
def tensordot(d, _):
    summed, rows, columns = (d.shape(max_dims=2) for _ in range(3))
    a = d.array(NUMBERS, rows[:1] + summed, tame=True)
    b = d.array([d.partner(a.dtype)], summed + columns[:1], tame=True)
    pairs = (tuple(range(len(summed)))[::-1], tuple(range(len(summed))))
    return [a, b, {"axes": len(summed)}] if d.flag() else [a.T, b, {"axes": pairs}]
