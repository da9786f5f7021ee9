"""The functions of `fusewire.numpy` and the arrays' methods, against NumPy."""

import re

import fusewire as fw
import fusewire.numpy as fnp
import numpy
import pytest
from like_numpy import agree, assert_like, generators, sample
from numpy_calls import CLOSE, EXACT, TYPES, scene

UFUNCS = sorted({each.__name__ for each in vars(fnp).values() if isinstance(each, fnp.ufunc)} - {"matmul"})


def function_of(call, random):
    """A function of a library and of the names that the call uses, and their values."""
    words = set(re.findall(r"\w+", call))
    used = {name: value for name, value in scene(random).items() if name in words}
    return eval(f"lambda np, {', '.join(used)}: {call}"), list(used.values())


def check(call, random, device):
    function, arguments = function_of(call, random)
    tolerance = 1e-11 if call in CLOSE else 0
    agree(function, *arguments, on=device, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("call", EXACT + CLOSE)
def test_call(call, request, device):
    for random in generators(request):
        check(call, random, device)


@pytest.mark.parametrize("name", UFUNCS)
def test_ufunc(name, request, device):
    """On special floats, and on types at random. NumPy computes some functions of bytes in halves, which we do not."""
    theirs = getattr(numpy, name)
    for random in generators(request):
        special = numpy.array([0.0, -0.0, 1.0, -2.5, 3.0, 0.75, numpy.inf, -numpy.inf, numpy.nan])
        agree(name, *[special, special[:, None]][: theirs.nin], on=device, rtol=1e-14)
        for _ in range(2):
            operands = [sample(random, shape, random.choice(TYPES)) for shape in [(3, 4), 4][: theirs.nin]]
            if any(loop.startswith("e") for loop in theirs.types) and not any(
                loop[0] in "?b" for loop in theirs.types
            ):
                operands = [x.astype("i2") if x.itemsize == 1 else x for x in operands]
            # NumPy's integer for the reciprocal of 0 depends on the processor.
            operands = [x + (x == 0) for x in operands] if name == "reciprocal" else operands
            agree(name, *operands, on=device, rtol=1e-6)


ON_A_GPU = [
    "np.linspace(single[0], 1, 5)",
    "np.r_[single[0], 1.5, np.arange(3, dtype='f4')] * np.float32(2)",
    "np.add.at(single, (j, j[0]), 0.5)",
    "np.maximum.accumulate(q)",
    "np.add.reduceat(single, [0, 2, 1], 1)",
    "np.fill_diagonal(single, np.sqrt(4.0))",
    "np.fmod(q, 5)",
    "single.view('i4') + 0",
]


@pytest.mark.parametrize("call", ON_A_GPU)
def test_call_on_a_gpu(call, request, gpu):
    check(call, generators(request)[0], gpu)


TRACED = [
    "np.sqrt(2.0) * np.hstack((u, np.zeros(n))) + np.arange(2 * n)",
    "np.add.outer(u, np.linspace(0, 1, k)) / np.float32(m)",
    "np.where(np.isclose(a, b), np.mgrid[:m, :n][0], np.fromfunction(np.hypot, (m, n)))",
    "(np.add.at(u, i, 1), np.fill_diagonal(a, 0), np.multiply(b, 2, out=b), np.put(p, [1], 7), u + a + b + p)[-1]",
    "np.linalg.solve(A, np.fft.ifft(np.fft.fft(u)).real) / np.linalg.norm(u + 4)",
    "np.add.reduceat(a, j[0]) + np.maximum.accumulate(u) + np.insert(u, 1, 2.0)[1:]",
    "np.array([u[0], np.ones(int(np.ceil(n / 2))).sum(), isinstance(u, np.ndarray)])",
    "np.piecewise(u, [u < 0], [np.negative, np.square]) + np.choose(j, [a, b, 0]) + np.diag(A)",
]


@pytest.mark.parametrize("call", TRACED)
def test_call_under_jit(call, request, caplog):
    function, arguments = function_of(call, generators(request)[0])
    jitted = fw.jit(lambda *given: function(fnp, *given))
    with caplog.at_level("INFO", "fusewire"):
        for _ in range(2):
            got = jitted(*(fw.asarray(x) if isinstance(x, numpy.ndarray) else x for x in arguments))
    assert "is run as it is" not in caplog.text
    assert_like(got, function(numpy, *arguments), 1e-12, 1e-12)
