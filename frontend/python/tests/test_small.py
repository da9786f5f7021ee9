"""Small work on the CPU, which is done at once, against the same work in kernels."""

import ast
import graphlib
import itertools
import operator
from pathlib import Path

import fusewire as fw
import numpy as np
import pytest
from cases import ALL, ELEMENTWISE, NATURAL_SECOND
from checks import Counted, assert_same, run_script
from test_namespace import grids


def both(function, *arrays):
    """The results at once, and through a graph."""
    arrays = [fw.asarray(x) if isinstance(x, np.ndarray) else x for x in arrays]
    with fw.deferred():
        lazy = function(*arrays)
    return function(*arrays), lazy


def assert_all_agree(pairs):
    fw.eval([lazy for _, lazy in pairs])
    for now, lazy in pairs:
        assert_same(now, lazy, signed_zeros=True)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int16", "uint8", "bool"])
def test_each_element_has_a_kernels_bits(dtype):
    """A loop, the interpreter and a kernel of one operation each take some lengths."""
    a, b = (np.tile(grid, 4) for grid in grids(np.dtype(dtype)))
    calls = [
        (
            getattr(fw, name),
            [a, np.maximum(b, 0) if name in NATURAL_SECOND and dtype[0] == "i" else b][:arity],
        )
        for name, (arity, types) in ELEMENTWISE.items()
        if np.dtype(dtype) in types
    ]
    calls += [(lambda x, n=n: x**n, [a * 1.1]) for n in range(-1, 9) if dtype[0] == "f"]
    pairs = [both(function, *given) for function, given in calls]
    assert_all_agree(pairs)
    for (function, given), (_, lazy) in zip(calls, pairs, strict=True):
        for part in (7, slice(2, None, len(a) // 3)):
            assert_same(
                function(*(fw.asarray(x)[part] for x in given)), np.asarray(lazy)[part], signed_zeros=True
            )


def test_casts_have_a_kernels_bits():
    with np.errstate(all="ignore"):
        assert_all_agree([both(fw.astype, grids(a)[0], b) for a, b in itertools.product(ALL, ALL)])


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32", "uint8"])
def test_reductions_and_products_of_any_layout(dtype):
    x = np.random.default_rng(0).integers(0, 9, (3, 37, 45)).astype(dtype)
    for view in (lambda x: x, lambda x: x.T[::-2], lambda x: x[1, :, 3]):
        ours, theirs = view(fw.asarray(x)), view(x)
        for name, axis in itertools.product(
            ["sum", "min", "max", "argmin", "argmax", "any", "all"], [None, 0, -1]
        ):
            assert_same(
                getattr(fw, name)(ours, axis=axis, keepdims=True),
                getattr(np, name)(theirs, axis, keepdims=True),
            )
    factors = [
        lambda x: x[0, :, :37],
        lambda x: x[1, :, 8:].T,
        lambda x: x[2, :, 0],
        lambda x: x[2, 0, 36::-1],
    ]
    for left, right in itertools.product(factors, factors):
        assert_same(left(fw.asarray(x)) @ right(fw.asarray(x)), left(x) @ right(x))


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint64", "int8", "bool"])
def test_sorts_have_a_kernels_order(dtype):
    extremes = np.random.default_rng(0).permuted(np.resize(grids(np.dtype(dtype))[0], (6, 50)))
    x = np.concat([extremes, np.arange(-25, 25)[None, ::-1].astype(dtype)])
    cases = itertools.product([fw.sort, fw.argsort], [0, -1], [False, True])
    assert_all_agree([both(lambda x, f=f, a=a, d=d: f(x, axis=a, descending=d), x) for f, a, d in cases])


def test_shapes_that_do_not_fit_are_refused():
    x = fw.ones((2, 3))
    for shape in [(-1, -1), (4, -1), (-2, 3), (0, -1), 7]:
        with pytest.raises(ValueError, match="shape|extent"):
            x.reshape(shape)
    for join, other in itertools.product([fw.stack, fw.concat], [x[0], x[:, :1]]):
        with pytest.raises(ValueError, match="may differ only"):
            join([x, other])
    # Its strides would reach past the array's memory.
    with pytest.raises(ValueError, match="does not broadcast"):
        x._broadcast((2, 4000))


def test_extremes_follow_the_rules_for_nan_and_zeros():
    rows = np.zeros((4, 40))
    rows[0, 20], rows[1, 33], rows[2, :30], rows[3, [5, 9]] = -0.0, np.nan, -0.0, np.nan
    functions = (fw.min, fw.max, fw.argmin, fw.argmax)
    assert_all_agree([both(lambda x, f=f: f(x, axis=1), rows) for f in functions])


@pytest.mark.parametrize("shape", [(65536,), (32768, 2)])
def test_a_long_sum_is_blocked(shape):
    x = fw.full(shape, 0.1, dtype=fw.float32)
    for total in (fw.sum(x, axis=0), fw.ones(shape[0], dtype=fw.float32) @ x):
        np.testing.assert_allclose(np.asarray(total), shape[0] * 0.1, rtol=4e-5)


@pytest.mark.parametrize("operate", [operator.iadd, operator.setitem])
def test_overlapping_operands_are_read_first(operate):
    for target, source in ((np.s_[1:], np.s_[:-1]), (np.s_[:], np.s_[::-1]), (np.s_[:], np.s_[3:4])):
        results = [fw.arange(100.0), np.arange(100.0)]
        for x in results:
            operate(x[target], *[...] * (operate is operator.setitem), x[source])
        assert_same(*results)


def test_a_graph_keeps_the_elements_that_it_was_given():
    x = fw.ones(300)
    pairs = x[:, None] * x
    x += 1
    assert float(fw.sum(pairs)) == 300**2 and float(x[0]) == 2


def factor(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]
    return a


@pytest.mark.parametrize(("side", "most"), [(40, 0), (400, 20)])
def test_slices_of_changing_length_do_not_compile_at_each_step(side, most):
    a = np.random.default_rng(0).normal(size=(side, side)) + side * np.eye(side)
    with Counted() as first:
        fw.eval(factor(fw.asarray(a)))
    with Counted() as second:
        assert_same(factor(fw.asarray(a)), factor(a.copy()))
    assert first.compiles <= most and second.compiles == 0


def test_explain_says_how_to_see_small_work():
    x = fw.ones(3)
    assert "deferred" in fw.explain(fw.exp(x) + 1)
    with fw.deferred():
        assert "exp" in fw.explain(fw.exp(x) + 1)


def test_an_array_with_no_device_joins_what_it_meets(gpu):
    there, here = fw.asarray([1, 2], dtype=fw.int32, device=gpu), fw.arange(2, dtype=fw.int32) * 1
    total = fw.zeros_like(here)
    total[1:] += there[1:]
    results = [here + there, fw.concat([here, there]), there[here], fw.clip(here, there), total]
    results += [fw.jit(fw.add)(here, there), fw.iterate(2, here, lambda _, x: x + there)]
    assert [x.device for x in results] == [gpu] * len(results) and here.device == "cpu"
    assert [x.tolist() for x in results] == [[1, 3], [0, 1, 1, 2], [1, 2], [1, 2], [0, 2], [1, 3], [2, 5]]
    with pytest.raises(ValueError, match="to_device"):
        _ = here + fw.zeros(2, dtype=fw.int32, device="cpu") + there


@pytest.mark.parametrize(
    "pin",
    [
        lambda x: x.to_device("cpu"),
        lambda x: fw.asarray(x, device="cpu", copy=False),
        lambda x: fw.asarray([x[0], x[1]], device="cpu"),
        lambda x: fw.astype(x, fw.float32, device="cpu"),
        lambda x: fw.full(2, x[0], device="cpu"),
        lambda x: x[0].to_device("cpu") + 1,
        lambda x: x.to_device("cpu")[0] * 2,
        lambda x: fw.jit(fw.negative)(x.to_device("cpu")[::-1]),
    ],
)
def test_naming_the_device_of_an_array_keeps_it_there(pin):
    x, there = fw.ones(2), fw.ones(2, device="reference")
    with pytest.raises(ValueError, match="to_device"):
        _ = pin(x) + there
    assert (x + there).device == "reference"


def test_an_array_that_is_pinned_where_it_is_has_the_same_elements():
    x = fw.ones(2)
    fw.asarray(x, device="cpu")[0] = 5
    assert x.tolist() == [5, 1]


def test_an_array_leaves_a_gpu_that_is_only_the_default(gpu, monkeypatch):
    monkeypatch.setenv("FUSEWIRE_TARGET", gpu)
    script = """
        import fusewire as fw
        x, here = fw.asarray([5, 6], dtype=fw.int32), fw.asarray([1, 0], dtype=fw.int32, device="cpu")
        print([(y.device, y.tolist()) for y in (x + here, x[here])])
    """
    assert run_script(script) == "[('cpu', [6, 6]), ('cpu', [6, 5])]\n"


def test_a_block_sets_the_default_device():
    make = fw.jit(lambda: fw.ones(2))
    assert make().device == "cpu"
    with fw.default_device("reference"):
        assert {x.device for x in (fw.zeros(1), fw.asarray([1]), make(), fw.Random(0).bits(1))} == {
            "reference"
        }
    assert fw.zeros(1).device == make().device == "cpu"


def test_the_modules_import_no_circle():
    root, graph = Path(fw.__file__).parent, {}
    for path in root.rglob("*.py"):
        name, needs = path.relative_to(root).with_suffix("").parts, set()
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.level:
                modules = [node.module] if node.module else [alias.name for alias in node.names]
                needs |= {(*name[: -node.level], *module.split(".")) for module in modules}
            elif isinstance(node, ast.Import) and "fusewire" in [alias.name for alias in node.names]:
                needs.add(("__init__",))
        graph[name] = needs
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index(("_history",)) < order.index(("_interface",))
