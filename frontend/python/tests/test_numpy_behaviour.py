"""What `fusewire.numpy` promises beyond single calls: fusion, quick small work, files, and NumPy's arrays as targets."""

import math
import pickle

import fusewire as fw
import fusewire.numpy as np
import numpy
import pytest
from checks import Counted, assert_same

N = 400


@pytest.mark.parametrize(
    "program",
    [
        lambda np, x: np.minimum(np.add.outer(x, x), np.outer(x, np.flip(x))),
        lambda np, x: np.roll(np.triu(np.fromfunction(np.add, (N, N))), 1, 0) * np.diag(x),
        lambda np, x: np.select(
            [np.eye(N) > 0, np.isclose(np.tile(x, (N, 1)), 3)], [1.5, x], np.fmod(x[:, None] * x, 7)
        ),
        lambda np, x: (np.fill_diagonal(pairs := np.subtract.outer(x, x), 9), np.clip(pairs, -5, 10))[1],
    ],
)
def test_large_work_is_one_kernel(program):
    x = np.arange(float(N))
    with Counted() as counted:
        assert_same(program(np, x), program(numpy, numpy.arange(float(N))))
    assert counted.launches == 1


def test_small_work_needs_no_kernel():
    def program(np):
        x = np.hstack((np.linspace(-1, 1, 4), np.arange(3), np.array([np.sqrt(2.0), np.float64(1)])))
        a = np.tril(np.outer(np.sign(x), np.roll(x, 1))) + np.eye(9)
        np.fill_diagonal(a, np.dot(x, x))
        np.add.at(x, [0, 0, 2], 1.5)
        y = np.maximum.accumulate(np.repeat(np.diag(a), 2)) + np.tile(np.cumsum(x), 2)
        return np.append(y, [np.linalg.norm(x), np.searchsorted(np.sort(x), 0.5), *np.cross(x[:3], x[3:6])])

    with Counted() as counted:
        assert_same(program(np), program(numpy), ulps=4)
    assert counted.launches == 0


def test_a_function_of_numbers_is_a_number(any_device):
    with fw.default_device(any_device), Counted() as counted:
        root, count = np.sqrt(6.25), np.maximum(2, 3)
        assert (math.floor(root), math.trunc(root), f"{root:.2f}", {2.5: "a"}[root]) == (2, 2, "2.50", "a")
        assert list(range(count)) == [0, 1, 2] and "ab" * count == "ababab" and np.zeros(count).shape == (3,)
        assert isinstance(root, np.floating) and np.isscalar(root) and not isinstance(root, np.ndarray)
    assert counted.launches == 0


def test_a_function_of_a_number_is_not_traced_again():
    step = fw.jit(lambda x, dt: x * np.exp(-dt) + np.float32(dt))
    step(x := np.ones(3), 0.5)
    with Counted() as counted:
        assert_same(step(x, 0.25), numpy.ones(3) * numpy.exp(-0.25) + 0.25)
    assert counted.plans == 0


def test_a_saved_function_takes_a_function_of_its_number(tmp_path):
    fw.save(tmp_path / "f.fwm", {"f": (lambda x, s: np.add(x, np.sqrt(s)), np.ones(3), 4.0)})
    assert fw.load(tmp_path / "f.fwm").f(np.ones(2), 9.0).tolist() == [4, 4]


def test_numpys_array_can_be_the_one_that_is_changed():
    host = numpy.zeros((2, 2))
    np.fill_diagonal(host, 1)
    np.add.at(host, (0, [1, 1]), 2)
    assert np.multiply(np.asarray(host), 3, out=host, where=[False, True]) is host
    assert host.tolist() == [[1, 12], [0, 3]]


def test_a_view_of_another_type_refuses_a_write():
    with pytest.raises(ValueError, match="read-only"):
        np.zeros(2).view(np.int64)[0] = 1


def test_a_shape_cannot_be_assigned_to():
    with pytest.raises(AttributeError, match="reshape"):
        np.zeros(4).shape = (2, 2)


def test_ufuncs_and_types_pickle_and_do_not_bind():
    class Layer:
        activation = np.tanh

    assert Layer().activation(np.zeros(2)).tolist() == [0, 0]
    assert all(pickle.loads(pickle.dumps(each)) is each for each in (np.add, np.abs, np.float32, np.ndarray))


def test_files(tmp_path):
    x = np.arange(6.0).reshape(2, 3).T
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x, names=["a"])
    np.savetxt(tmp_path / "x.txt", x)
    x.tofile(tmp_path / "x.raw")
    with np.load(tmp_path / "x.npz") as archive:
        assert archive.files == list(archive) == ["x", "names"] and archive["names"].tolist() == ["a"]
        read = [archive["x"], np.load(tmp_path / "x.npy"), np.loadtxt(tmp_path / "x.txt")]
    for each in (*read, np.fromfile(tmp_path / "x.raw").reshape(3, 2)):
        assert_same(each, numpy.asarray(x))


def test_a_jitted_function_reads_a_file_on_each_call(tmp_path):
    path = str(tmp_path / "x.npy")
    read = fw.jit(lambda x: x + np.load(path))
    for number in (1.0, 2.0):
        np.save(path, [number])
        assert read(np.zeros(1)).tolist() == [number]


def test_numpys_assertions_take_these_arrays():
    x = np.linspace(0, 1, 5)
    np.testing.assert_allclose(x.sum(), 2.5)
    np.testing.assert_array_equal(x, x.tolist())
    np.testing.assert_array_almost_equal(x, x + 1e-9)
    np.testing.assert_almost_equal(x[1], 0.25)
    np.testing.assert_equal(x, x.copy())
    assert x.tolist() == pytest.approx(x) and x[1] == pytest.approx(0.25)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(x, x + 1)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_a_long_convolution_counts_exactly(name):
    flags = numpy.random.default_rng(1).random(40_000) > 0.999
    counts = getattr(np, name)(flags, np.ones(1000), "same")
    assert numpy.array_equal(counts, getattr(numpy, name)(flags, numpy.ones(1000), "same"))


def test_a_function_of_numbers_gives_numpys_number():
    assert type(np.sqrt(2)) is type(np.float64(2)) is numpy.float64
    assert_same(np.sqrt(4.0) * np.ones(2, np.float32), numpy.full(2, 2.0))


def test_a_mean_has_the_type_that_is_asked_for():
    mean = np.mean(np.array([1, 2]), dtype=int)
    assert (mean, mean.dtype) == (1, int)


@pytest.mark.parametrize("side", [3, N])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "call",
    [
        *(
            "np.zeros(x.shape, order=o)",
            "np.ones(x.shape, int, o)",
            "np.full(x.shape, 2.0, order=o)",
            "np.eye(3, order=o)",
        ),
        *("np.zeros_like(x, order=o)", "np.full_like(x, 2, order=o)", "np.array([[1, 2], [3, 4]], order=o)"),
        *(
            "np.asarray(x, order=o)",
            "np.asarray(x.T, order=o)",
            "np.copy(x, o)",
            "x.copy(o)",
            "x.astype(int, o)",
        ),
    ],
)
def test_a_write_through_ravel_reaches_an_array_of_that_order(call, order, side):
    def program(module):
        x = module.arange(2.0 * side * side).reshape(side, -1)
        made = eval(call, {"np": module, "x": x, "o": order})
        made.ravel(order)[1] = -7
        return made, x

    for got, wanted in zip(program(np), program(numpy), strict=True):
        assert_same(got, wanted)
