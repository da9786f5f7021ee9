"""Writes numpy_cases.jsonl: what NumPy and SciPy compute for each array operation.

Run it with both installed. Each line is [operation, ulps, inputs, result], and each array is
[dtype, shape, elements as text]. `ulps` is 0 where the result must be exact.
"""

import json
from pathlib import Path

import numpy as np
from scipy import ndimage, special

rng = np.random.default_rng(0)
FLOATS = ["float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMBERS = INTEGERS + FLOATS
SOME = ["int16", "uint64", "float32"]
lines = []


def small(dtype, *shape):
    """Values whose sums and products are exact in any order."""
    if dtype == "bool":
        return rng.random(shape) < 0.5
    values = rng.integers(0 if dtype[0] == "u" else -6, 7, shape)
    return np.asarray(values / 2 if dtype in FLOATS else values).astype(dtype)


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        return np.array([np.nan, -np.inf, np.inf, -0.0, 0.0, -2.5, 0.5, 1.5, 7.3], dtype)
    limits = np.iinfo(dtype)
    return np.array(
        [limits.min, limits.max, 0, 1, 7, -1 if limits.min else 2, -3 if limits.min else 3], dtype
    )


def text(array):
    array = np.asarray(array)
    return [array.dtype.name, array.shape, " ".join(str(value).lower() for value in array.ravel())]


def case(name, function, *inputs, ulps=0):
    with np.errstate(all="ignore"):
        lines.append([name, ulps, [text(array) for array in inputs], text(function(*inputs))])


def pairs(names, dtypes):
    for name, function in names.items():
        for dtype in dtypes:
            case(name, function, edges(dtype)[:, None], edges(dtype))


def truncated(a, b):
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def precisely(function):
    """Computes in a wider type, and rounds once."""
    wide = np.float64 if function is special.erf else np.longdouble
    return lambda *args: function(*(arg.astype(wide) for arg in args)).astype(args[0].dtype)


def elementwise():
    arithmetic = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": truncated, "rem": np.fmod}
    pairs(arithmetic | {"floor_div": np.floor_divide, "floor_mod": np.remainder}, NUMBERS)
    pairs({"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}, SOME)
    pairs({"gt": np.greater, "ge": np.greater_equal}, SOME)
    pairs({"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}, ["bool", "int8", "uint32"])
    pairs({"shl": np.left_shift, "shr": np.right_shift}, INTEGERS)
    for dtype in NUMBERS:
        # NumPy leaves open which of two zeros is the lesser.
        for name, function in {"minimum": np.minimum, "maximum": np.maximum}.items():
            case(name, function, edges(dtype)[:, None], edges(dtype)[edges(dtype) != 0])
        for name, function in {"neg": np.negative, "abs": np.abs, "powi": lambda a: a * a * a}.items():
            case(name, function, edges(dtype))
        case("mul_add", lambda a, b, c: a * b + c, small(dtype, 5), small(dtype, 5), small(dtype, 5) + 9)
        case("clamp", np.clip, edges(dtype), np.ones((), dtype), np.full((), 5, dtype))
        case("select", lambda x, a, b: np.where(x >= 0, a, b), edges(dtype), np.int8(1), np.int8(2))
        for to in ["bool", "int8", "uint16", "int64", "float32"]:
            # A float out of an integer's range is undefined in NumPy.
            source = np.abs(small(dtype, 6)) if dtype in FLOATS else edges(dtype)
            case("cast", lambda a, like: a.astype(like.dtype), source, np.zeros((), to))
    for dtype in ["bool", *INTEGERS]:
        case("not", np.invert, edges(dtype))
    case("bitcast", lambda a: a.view("uint32"), edges("float32")[1:])
    case("cond", np.where, small("bool", 3, 1), small("float32", 4), small("float32", 3, 4))


def maths():
    exact = {"sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint}
    exact |= {"recip": lambda a: 1 / a, "rsqrt": lambda a: 1 / np.sqrt(a), "is_nan": np.isnan}
    exact |= {"fraction": lambda a: a - np.floor(a)}
    ulps = {"log1p": 2, "exp": 3, "exp2": 3, "expm1": 3, "log": 3, "log2": 3, "log10": 3}
    ulps |= dict.fromkeys(["sin", "cos", "asin", "acos", "sinh", "cosh", "asinh", "acosh"], 4)
    ulps |= dict.fromkeys(["tan", "atan", "tanh", "atanh"], 5)
    for dtype in FLOATS:
        values = np.concatenate([edges(dtype), np.array([1e-5, -0.75, 40, 1e6, 1e30], dtype)])
        for name, function in exact.items():
            case(name, function, values)
        for name, limit in ulps.items():
            case(name, precisely(getattr(np, name)), values, ulps=limit)
        case("erf", precisely(special.erf), values, ulps=16)
        case("pow", precisely(np.power), edges(dtype)[:, None], edges(dtype), ulps=16)
        case("atan2", precisely(np.arctan2), edges(dtype)[:, None], edges(dtype), ulps=6)
        case("lerp", lambda a, b, t: a + (b - a) * t, small(dtype, 5), small(dtype, 5), small(dtype, 5))
        case("mean", lambda a: a.mean((0, 2)), small(dtype, 2, 3, 4))
        case("variance", lambda a: a.var(1), small(dtype, 3, 8))
        case("normalize", lambda a: a / np.sqrt((a * a).sum(-1, keepdims=True)), small(dtype, 3, 4))


def rearrangements():
    modes = {"clamp": "edge", "wrap": "wrap", "mirror": "symmetric", "constant": "constant"}
    a = np.arange(1, 31, dtype="int16").reshape(2, 3, 5)
    for name, mode in modes.items():
        padded = np.pad(a, 40, mode)
        case(f"pad_{name}", lambda a, mode=mode: np.pad(a, [(0, 1), (4, 0), (2, 7)], mode), a)
        case(f"shift_{name}", lambda _, padded=padded: padded[41:43, 38:41, 53:58], a)
        indices = [rng.integers(-9, 9, shape).astype("int32") for shape in [(3, 1), (4,), ()]]
        case(f"gather_{name}", lambda _, *at, padded=padded: padded[tuple(i + 40 for i in at)], a, *indices)
    views = {
        "slice": lambda a: a[:, 1:, -4:-1],
        "section": lambda a: a[:, :, 4::-2],
        "rotate": lambda a: np.roll(a, (-1, 1, -7), (0, 1, 2)),
        "expand": lambda a: np.pad(a, [(1, 0), (0, 4), (1, 1)], "wrap"),
        "replicate": lambda a: np.tile(a, (2, 1, 3)),
        "stretch": lambda a: a.repeat(2, 0).repeat(3, 2),
        "insert_axis": lambda a: a[:, :, None],
        "index_axis": lambda a: a[:, 2],
        "transpose": np.transpose,
        "permute": lambda a: a.transpose(1, 2, 0),
        "reshape": lambda a: a.transpose().reshape(6, 5),
        "reverse": lambda a: a[::-1, :, ::-1],
        "broadcast_to": lambda a: np.broadcast_to(a[:, :1], (2, 2, 4, 5)),
        "concatenate": lambda a: np.concatenate([a, a[:, :0], -a[:, 1:]], 1),
        "stack": lambda a: np.stack([a, -a, a], -2),
        "positions": lambda a: np.indices(a.shape, "int32")[1],
    }
    for name, function in views.items():
        case(name, function, a)
    case("take", lambda a, at: a.take(at, 1), a, np.array([[2, 0], [1, 1]], "uint8"))
    for mask in [small("bool", 2), small("bool", 2, 3), small("bool", 2, 3, 5), np.zeros(2, bool)]:
        case("filter", lambda a, mask: a[mask], a, mask)


def scattered(base, at, values, update):
    result = base.copy()
    inside = (at >= 0) & (at < len(base))
    update(result, at[inside], values[inside])
    return result


def combinations():
    for dtype in NUMBERS:
        a = small(dtype, 3, 4, 9)
        case("sum", lambda a: a.sum((0, 2), a.dtype), a)
        case("product", lambda a: a.prod(1, a.dtype), a)
        case("cumsum", lambda a: a.cumsum(-1, a.dtype), a)
        case("cumprod", lambda a: a.cumprod(0, a.dtype), a)
        table = rng.permuted(np.tile(edges(dtype), (4, 3)), axis=1)[:, :7]
        case("sort", lambda a: np.sort(a, 0, stable=True), table)
        case("argsort", lambda a: np.argsort(a, -1, stable=True).astype("int32"), np.tile(table, 15)[:1])
        for name in ["min", "max"]:
            case(name, lambda a, name=name: getattr(a, name)(1), np.where(table == 0, 1, table))
            case(f"arg{name}", lambda a, name=name: getattr(a, f"arg{name}")(1).astype("int32"), table)
        at, base, values = rng.integers(-2, 7, 12).astype("int64"), small(dtype, 6), small(dtype, 12)
        case("scatter", lambda *args: scattered(*args, np.put), base, at, values)
        case("scatter_add", lambda *args: scattered(*args, np.add.at), base, at, values)
        case("histogram", lambda at, v: scattered(np.ones(6, v.dtype), at, v, np.maximum.at), at, values + 7)
    case("sum", lambda a: a.sum((0, 2)), np.zeros((0, 3, 2), "float32"))
    case("argmax_all", lambda a: np.int32(a.argmax()), small("int8", 3, 4))
    case("all", lambda a: a.all(0), small("bool", 2, 9))
    case("any", lambda a: a.any(0), small("bool", 2, 9))
    case("bincount", lambda a: np.bincount(a, minlength=8).astype("uint32"), small("uint8", 40))
    case("sort_by_key", lambda k, v: v[np.argsort(k, stable=True)], small("int8", 9), small("float64", 9))


def products():
    shapes = [[(3, 5), (5, 2)], [(2, 1, 3, 5), (4, 5, 2)], [(5,), (2, 5, 3)], [(2, 3, 5), (5,)], [(5,), (5,)]]
    modes = {"clamp": "nearest", "wrap": "wrap", "mirror": "reflect", "constant": "constant"}
    for dtype in ["int32", "float32"]:
        for left, right in shapes:
            case("matmul", np.matmul, small(dtype, *left), small(dtype, *right))
        case("inner", np.inner, small(dtype, 2, 5), small(dtype, 3, 2, 5))
        case("outer", np.multiply.outer, small(dtype, 2, 3), small(dtype, 4))
        case("dot", np.vecdot, small(dtype, 3, 4), small(dtype, 4))
        case("cross", np.cross, small(dtype, 2, 3), small(dtype, 3))
        fourth = [(0, 0), (0, 1)]
        case(
            "cross",
            lambda a, b, w=fourth: np.pad(np.cross(a[:, :3], b[:3]), w),
            small(dtype, 2, 4),
            small(dtype, 4),
        )
        for taps in [3, 4]:
            case("convolve", lambda a, w: np.convolve(a, w, "same"), small(dtype, 9), small(dtype, taps))
        for name, mode in modes.items():
            image, weights = small(dtype, 4, 6), small(dtype, 3, 5)
            case(
                f"correlate_{name}",
                lambda a, w, mode=mode: ndimage.correlate(a, w, mode=mode),
                image,
                weights,
            )


for part in [elementwise, maths, rearrangements, combinations, products]:
    part()
Path(__file__).with_suffix(".jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
