"""Users' own kernels."""

import fusewire as fw
import numpy as np
import pytest
from checks import assert_same
from traces import counting

SIDE = 4


def product(a, b):
    (rows, inner), columns = a.shape, b.shape[1]

    def kernel(item):
        (row, column), (i, j) = item.index, item.local
        out = item.output((rows, columns), a.dtype)
        left, right = (item.shared((SIDE, SIDE), a.dtype) for _ in range(2))

        def step(block, total):
            left[i, j], right[i, j] = a[row, block * SIDE + j], b[block * SIDE + i, column]
            item.barrier()
            total = item.iterate(SIDE, total, lambda k, total: total + left[i, k] * right[k, j])
            item.barrier()
            return total

        out[row, column] = item.iterate((inner + SIDE - 1) // SIDE, fw.zeros((), dtype=a.dtype), step)
        return out

    return fw.parallel_for_each((rows, columns), kernel, tile=(SIDE, SIDE))


def matrices(*extents):
    rng = np.random.default_rng(0)
    return [rng.integers(9, size=shape).astype("f4") for shape in (extents[:2], extents[1:])]


def test_a_tiled_product(any_device):
    a, b = matrices(9, 10, 7)
    result = product(fw.asarray(a, device=any_device), fw.asarray(b, device=any_device))
    assert result.device == any_device
    assert_same(result, a @ b)


def test_atomics_and_branches(any_device):
    keys = np.random.default_rng(1).integers(5, size=100, dtype="i4")
    x = fw.asarray(keys, device=any_device)

    def kernel(item):
        counts, tickets = item.output(5, fw.int32), item.output(100, fw.int32)
        own, following = item.shared(5, fw.int32), item.output((), fw.int32)

        @item.when(item.in_extent)
        def _():
            own.atomic_add(x[item.index], 1)
            tickets[item.index] = following.atomic_add((), 1)

        item.barrier()
        item.when(item.local < 5)(lambda: counts.atomic_add(item.local, own[item.local]))
        return {"counts": counts, "tickets": [tickets]}

    results = fw.parallel_for_each(100, kernel, tile=16)
    assert results["counts"].tolist() == np.bincount(keys).tolist()
    assert sorted(results["tickets"][0].tolist()) == list(range(100))


def test_each_atomic_update():
    names = ["add", "min", "max", "and", "or", "xor", "exchange"]

    def kernel(item):
        cells, old = item.shared(9, fw.uint32), item.output(9, fw.uint32)
        item.iterate(9, None, lambda k, _: cells.__setitem__(k, 12))
        for place, name in enumerate(names):
            getattr(cells, f"atomic_{name}")(place, 10)
        cells.atomic_compare_exchange(-2, 12, 1)
        cells.atomic_compare_exchange(-1, 11, 1)
        for place in range(9):
            old[place] = cells[place]
        return old

    assert fw.parallel_for_each(1, kernel).tolist() == [22, 10, 12, 8, 14, 6, 10, 1, 12]


def test_places_and_edges():
    x = fw.arange(1, 6)

    def kernel(item):
        out, i = item.output((5, 6), fw.int64), item.index + 1
        for row, value in enumerate([item.index, item.tile, item.tile_origin, x[item.index], x[-1] * i]):
            out[row, i] = value
        return out

    assert fw.parallel_for_each(7, kernel, tile=4, origin=-1).tolist() == [
        [-1, 0, 1, 2, 3, 4],
        [0, 0, 0, 0, 1, 1],
        [-1, -1, -1, -1, 3, 3],
        [0, 1, 2, 3, 4, 5],
        [0, 5, 10, 15, 20, 25],
    ]


def test_three_axes_with_a_loop_for_each_element():
    def kernel(item):
        out, (i, j, k) = item.output((2, 3, 4), fw.complex64), item.index
        out[item.index] = fw.for_each(k, 0.0, lambda _, total: total + j) + 1j * i
        return out

    i, j, k = np.indices((2, 3, 4))
    assert_same(fw.parallel_for_each((2, 3, 4), kernel), (j * k + 1j * i).astype("c8"))


def test_under_jit_and_in_a_loop():
    jitted, traces = counting(lambda a, b, factor: product(a * factor, b) + 1)
    a, b = map(fw.asarray, matrices(5, 6, 6))
    for factor in (2.0, 3.0):
        assert_same(jitted(a, b, factor), (a * factor) @ b + 1)
    assert len(traces) == 1
    assert_same(fw.iterate(2, a, lambda _, a: product(a, b)), a @ b @ b)


def test_in_a_module_at_other_sizes(tmp_path, any_device):
    fw.save(tmp_path / "product.fwm", {"product": (product, *matrices(5, 6, 7))})
    a, b = matrices(11, 3, 9)
    assert_same(fw.load(tmp_path / "product.fwm", device=any_device).product(a, b), a @ b)


X = fw.arange(8.0)


def assigns_a_variable(item):
    total = 0.0

    @item.when(item.index > 1)
    def _():
        nonlocal total
        total = 1.0


MISUSES = [
    (lambda item, out: out[0], TypeError, "cannot read its output"),
    (lambda item, out: out.atomic_add(0, 1), TypeError, "int32 and uint32, not float64"),
    (lambda item, out: out.__setitem__((0, 0), 1), IndexError, "needs 1 integer indices"),
    (lambda item, out: out.__setitem__(slice(2), 1), IndexError, "single elements"),
    (lambda item, out: out.__setitem__(8, 1), IndexError, "index 8 is out of range"),
    (lambda item, out: out.__setitem__(item.index / 2, 1), IndexError, "not an array of float64"),
    (lambda item, out: out.__setitem__(0, X), TypeError, "single value, not an array of shape"),
    (lambda item, out: X.__setitem__(item.index, 1), TypeError, "cannot assign to an array that it captures"),
    (lambda item, out: X.reshape(2, 4)[item.index], IndexError, "needs 2 integer indices"),
    (lambda item, out: item.index > 2 and None, TypeError, "item.when"),
    (lambda item, out: item.when(item.local == 0)(item.barrier), ValueError, "barrier"),
    (lambda item, out: item.when(True)(lambda: 1 / 0), ZeroDivisionError, "division"),
    (lambda item, out: item.when(item.index > 1)(fw.zeros(1).sort), TypeError, "cannot assign to an array"),
    (lambda item, out: assigns_a_variable(item), TypeError, "cannot assign to `total`"),
    (lambda item, out: item.shared(2**21), ValueError, "past the limit"),
    (lambda item, out: list(item.shared(2)), TypeError, "not iterable"),
    (
        lambda item, out: fw.for_each(2, 0, lambda k, s: item.barrier() or s),
        ValueError,
        "another traced closure",
    ),
    (lambda item, out: item.iterate(2, X, lambda k, s: s), ValueError, "single values"),
]


@pytest.mark.parametrize(("misuse", "kind", "message"), MISUSES)
def test_a_misuse_is_named(misuse, kind, message):
    def kernel(item):
        misuse(item, out := item.output(8))
        return out

    with pytest.raises(kind, match=message):
        fw.parallel_for_each(8, kernel, tile=4)


def test_a_bad_launch_is_named():
    kept = []

    def kernel(item):
        kept.append(item)
        return item.output(1)

    for extent, tile, message in [
        ((1, 1, 1, 1), None, "1 to 3 axes"),
        (-1, None, "cannot be negative"),
        ((4, 4), 2, "a number for each"),
        (4, 0, "must be positive"),
        (4, 2048, "1024"),
    ]:
        with pytest.raises(ValueError, match=message):
            fw.parallel_for_each(extent, kernel, tile=tile)
    with pytest.raises(TypeError, match="must return what its `output` gave"):
        fw.parallel_for_each(4, lambda item: item.shared(1))
    assert fw.parallel_for_each(0, kernel).tolist() == [0]
    with pytest.raises(ValueError, match="only within their own kernel"):
        kept[-1].barrier()
