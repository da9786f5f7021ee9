import fusewire as fw
import fusewire.numpy as np
import numpy
import pytest
from conftest import present


def program(seed, count):
    """Small arrays take other paths than large ones on the default CPU."""
    x = np.random.default_rng(seed).normal(size=(count, 40)).astype("float32")
    weights = np.linspace(-1, 1, 40 * 9, dtype="float32").reshape(40, 9)
    slope = fw.grad(lambda w: np.tanh(x @ w).var())(weights)
    totals = np.bincount(np.arange(count * 40) % 7, weights=x.ravel())
    results = [slope, totals, x[x > 0].sum(), x.cumsum(0), np.fft.rfft(x[0])]
    return [numpy.asarray(result).tobytes() for result in results]


@pytest.mark.parametrize("count", [5, 700])
def test_a_program_has_the_same_bits_on_the_cpu_and_on_reference(count):
    found = []
    for name in ["reference", "cpu"]:
        with fw.default_device(f"{name}+reproducible"):
            found.append(program(3, count))
    assert found[0] == found[1]


def test_jit_changes_no_bit():
    x = fw.asarray(numpy.random.default_rng(1).normal(size=(50, 50)), device="cpu+reproducible")

    def step(x):
        return fw.sum(x @ x / fw.sum(x * x), axis=0)

    assert x.device == "cpu+reproducible"
    assert fw.jit(step)(x).tolist() == step(x).tolist()


def test_an_array_keeps_its_mode_on_a_gpu():
    terms = numpy.random.default_rng(2).normal(size=9000).astype("float32")
    on_gpu = fw.asarray(terms, device=present("opencl") + "+reproducible")
    assert on_gpu.device == "opencl+reproducible"
    assert float(on_gpu.sum()) == float(on_gpu.to_device("cpu+reproducible").sum())
    with pytest.raises(ValueError, match="move one"):
        on_gpu + fw.asarray(terms, device="opencl")


@pytest.mark.parametrize("device", ["cpu", "cpu+reproducible"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_an_exponent_that_is_an_argument_gives_what_a_plain_one_does(device, dtype):
    x = fw.asarray(numpy.linspace(0.9, 1.1, 300).astype(dtype), device=device)
    traced = fw.jit(lambda x, k: x**k)
    for k in [*range(-2, 11), 77, -99, 100, 300, 3.0, 2.5, -1.0]:
        assert traced(x, k).tolist() == (x**k).tolist(), k


def test_an_exponent_that_is_an_argument_has_its_derivatives():
    x = fw.asarray([0.0, 3.0, 1e60])
    slope = fw.jit(lambda x, k: fw.grad(lambda x: fw.sum(x**k))(x))
    assert slope(x, 2).tolist() == [0.0, 6.0, 2e60]
    assert float(fw.grad(lambda k: fw.sum(x[1:2] ** k))(2.0)) == pytest.approx(9 * numpy.log(3))


def test_work_is_counted_once_however_many_modes_are_open():
    x = fw.asarray(numpy.ones(100_000), device="cpu+reproducible")
    before = fw.stats()["launches"]
    fw.eval(x * 2)
    assert fw.stats()["launches"] == before + 1


@pytest.mark.parametrize(
    ("subscripts", "names"),
    [
        ("...i,...i->...", "ux"),
        ("bi,bij,bj->b", "umx"),
        ("bi,ij,bj,j->b", "xwxv"),
        ("bi,bk,ij,jk->b", "xxww"),
        ("bj,bi,j,bi,l->b", "xxvxv"),
    ],
)
def test_einsum_and_its_gradient_give_one_row_the_bits_of_many(subscripts, names):
    shapes, random = (
        {"x": (30, 5), "u": (1, 5), "m": (1, 5, 5), "w": (5, 5), "v": 5},
        numpy.random.default_rng(0),
    )
    with fw.default_device("cpu+reproducible"):
        arrays = {name: fw.asarray(random.normal(size=shape).astype("f")) for name, shape in shapes.items()}
        product = lambda x: fw.einsum(subscripts, *((arrays | {"x": x})[name] for name in names))
        for work in [product, fw.grad(lambda x: fw.sum(fw.sin(product(x))) + fw.sum(fw.cos(x)))]:
            alone = [numpy.asarray(work(arrays["x"][row : row + 1])) for row in range(30)]
            assert numpy.concatenate(alone).tobytes() == numpy.asarray(work(arrays["x"])).tobytes()


@pytest.mark.parametrize("device", ["cpu", "cpu+reproducible"])
def test_an_einsum_of_three_runs_in_a_loop_for_each_element(device):
    points, turn = numpy.arange(150.0).reshape(50, 3), numpy.arange(9.0).reshape(3, 3)
    with fw.default_device(device):
        moved = fw.for_each(
            1, fw.asarray(points), lambda _, p: fw.einsum("bi,ij,jk->bk", p, turn, turn), shape=50
        )
    numpy.testing.assert_array_equal(moved, points @ turn @ turn)
