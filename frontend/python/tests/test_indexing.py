"""Indexing, assignment and operators, against NumPy."""

import operator

import fusewire as fw
import numpy as np
import pytest
from cases import ALL, BOOL, FLOATS, INTEGERS, NUMBERS, Draw
from checks import assert_same, both_ways
from hypothesis import given, settings
from hypothesis import strategies as st


@st.composite
def indexed(draw):
    """An array, and an index with every kind of item."""
    d = Draw(draw)
    x, key, axis = d.array(max_dims=4), [], 0
    picked, kinds = (
        d.shape(max_dims=2),
        d.of(["slice", "int"], ["slice", "int", "array"], ["slice", "mask", "int"]),
    )
    while axis < x.ndim:
        extent, kind = x.shape[axis], d.of(*kinds)
        if kind == "mask":
            key.append(d.array(BOOL, x.shape[axis : axis + d.integer(0, 2)]))
            axis, kinds = axis + key[-1].ndim, ["slice", "int"]
            continue
        if kind == "slice" or extent == 0:
            key.append(
                slice(*(d.of(None, d.integer(-22, 22)) for _ in range(2)), d.of(None, 1, -1, 2, -3, 30))
            )
        elif kind == "int":
            key.append(d.axis(extent))
        else:
            key.append(d.indices(extent, [d.of(side, 1) for side in picked][d.integer(0, 1) :]))
        axis += 1
    first = d.integer(0, len(key))
    if d.flag():
        key[first : d.integer(first, len(key))] = [...]
    else:
        del key[max(first, d.integer(0, len(key))) :]
    for _ in range(d.of(0, 0, 1, 2)):
        key.insert(d.integer(0, len(key)), None)
    return d, x, tuple(key)


def on(device, key, d):
    """Arrays in an index may be of either library."""
    return tuple(fw.asarray(k, device=device) if isinstance(k, np.ndarray) and d.flag() else k for k in key)


def many(test):
    return settings(max_examples=12 * settings().max_examples)(test)


@many
@given(indexed())
def test_reading(device, example):
    d, x, key = example
    for way in both_ways(device):
        with way:
            assert_same(fw.asarray(x, device=device)[on(device, key, d)], x[key])


@many
@given(indexed())
def test_assignment(device, example):
    d, x, key = example
    shape = [d.of(extent, extent, 1) for extent in x[key].shape][d.of(0, 0, 1, 9) :]
    if len(key) == 1 and getattr(key[0], "dtype", None) == BOOL[0] and key[0].ndim == x.ndim:
        shape = shape[-1:]
    update, results = d.array([x.dtype], shape), []
    for way in both_ways(device):
        with way:
            results.append(mine := fw.asarray(x, device=device))
            earlier, is_number = mine.copy(), not shape and d.flag()
            mine[on(device, key, d)] = update.item() if is_number else fw.asarray(update, device=device)
        assert_same(earlier, x)
    # NumPy does not say which of several updates to one element wins. Here it is the last.
    places = np.arange(x.size).reshape(x.shape)[key]
    for place, value in zip(np.ravel(places), np.broadcast_to(update, np.shape(places)).ravel(), strict=True):
        x.flat[place] = value
    assert_same(tuple(results), (x,) * len(results))


def test_indexing_on_a_gpu(gpu):
    x = np.arange(60, dtype="f4").reshape(5, 12)
    mine, rows = fw.asarray(x, device=gpu), np.array([4, -5, 2])
    for a, index in ((x, rows), (mine, fw.asarray(rows, device=gpu))):
        a[1:4, ::-5] = a[index, 2:5]
        a[a > 50] = -1
    assert_same(mine, x)
    with pytest.raises(IndexError):
        fw.eval(mine[fw.asarray(rows + 1, device=gpu)])


OPERATORS = dict.fromkeys(
    ["add", "sub", "mul", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"], NUMBERS
)
OPERATORS |= dict.fromkeys(["and", "or", "xor", "lshift", "rshift", "pow"], INTEGERS) | {"truediv": NUMBERS}


@pytest.mark.parametrize("name", OPERATORS)
@given(data=st.data())
def test_operators(name, data):
    d = Draw(data.draw)
    a, b = (d.array(OPERATORS[name], (2, 5), tame=True) for _ in range(2))
    a, b = (x % 9 for x in (a, b)) if name in ("pow", "lshift", "rshift") else (a, b)
    in_place = hasattr(operator, f"__i{name}__") and d.flag()
    function = getattr(operator, f"__{'i' * in_place}{name}__")
    left = a if in_place else d.of(a, a, 3)
    right = b if left is not a else d.of(b, b, 3, *[2.5] * (OPERATORS[name] is NUMBERS))
    mine = [fw.asarray(x) if isinstance(x, np.ndarray) else x for x in (left, right)]
    if not in_place and left is a and right is b:
        mine = d.of(mine, [a, mine[1]], [mine[0], b])
    try:
        with np.errstate(all="ignore"):
            wanted = function(left.copy() if in_place else left, right)
    except TypeError:
        with pytest.raises(TypeError):
            function(*mine)
        return
    got = function(*mine)
    assert (got is mine[0]) == in_place
    assert_same(got, wanted, ulps=17 * (name == "pow"))


def test_other_operators_and_attributes():
    x = np.arange(-3, 9).reshape(2, 2, 3)
    mine = fw.asarray(x)
    for function in (operator.neg, operator.pos, abs, operator.invert, lambda a: a @ a.mT, lambda a: a[0].T):
        assert_same(function(mine), function(x))
    assert (mine.ndim, mine.size, mine.nbytes, len(mine)) == (3, 12, 96, 2)
    assert [row.tolist() for row in mine] == x.tolist() and 8 in mine and 9 not in mine
    square = fw.asarray(x[0, :, :2])
    square @= square
    assert_same(square, x[0, :, :2] @ x[0, :, :2])
    assert (mine == None) is False


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_conversion_to_numbers(dtype):
    x = np.asarray(np.iinfo(dtype).max if dtype in INTEGERS else 2.5, dtype)
    for convert in (bool, int, float, complex, *[operator.index] * (dtype in INTEGERS)):
        assert convert(fw.asarray(x)) == convert(x)
    if dtype in FLOATS:
        assert f"{fw.asarray(x):.2f}" == "2.50"
