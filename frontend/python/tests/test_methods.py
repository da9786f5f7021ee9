"""NumPy's methods, functions and ufuncs on these arrays, against NumPy's own arrays."""

import operator

import fusewire as fw
import numpy as np
import pytest
from checks import assert_same

GRID = np.array([[4, -15, 0, 25], [7, 7, -2, 1]])
MASK = np.array([True, False, True, False])

USES = """
a.sum(0)
a.sum(0, None, None, True, 3, MASK)
np.sum(a, axis=1, keepdims=True)
np.sum(a, where=a > 0)
np.prod(a, 1, initial=2, where=MASK)
np.max(a, initial=30), np.min(a, 1, initial=0, keepdims=True), np.max(a[:0], 0, initial=-1)
np.max(a, where=a < 5, initial=-20, keepdims=True), np.min(a > 0, initial=True)
np.all(a, 1, where=~MASK), np.any(a, 0, where=MASK)
np.mean(a, dtype="f8"), np.mean(a, 1, where=MASK)
a.var(0, ddof=1), np.std(a, 0), np.var(a, 1, ddof=1, where=MASK), a.std(1, keepdims=True, where=MASK)
np.argmax(a), a.argmin(1, keepdims=True)
np.cumsum(a), a.cumsum(1, "f8"), np.cumprod(a, 0)
np.clip(a, 0, 5), a.clip(max=2.5), a.clip(np.zeros(4)), a.clip(None, 2**40)
np.round(a / 7, 2), a.round(), a.round(-1), a.round(1), round(a.mean(), 2)
a.dot(a.T), a.dot(a[0]), a[0].dot([1, 2, 3, 4]), a.dot(a[0, 0]), a.T.dot(a.reshape(2, 2, 2))
np.squeeze(a[None, :1]), a[None, :1].squeeze(1)
np.argsort(a, kind="stable"), a.argsort(None, stable=True), a.argsort(0)
np.nonzero(a)
np.real(a), a.imag
divmod(a, 4), divmod(9, a[1]), divmod(GRID, a[1])
a.reshape(4, -1).transpose(1, 0).ravel().astype("i1"), np.transpose(np.reshape(a, (4, 2)))
GRID - a, GRID < a, GRID.T @ a, np.int8(2) * a
a * np.float64(1e30), np.float64(1e30) * a, a + np.float32(1)
""".strip().splitlines()


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("use", USES)
def test_it_stays_on_the_device_and_gives_numpys_result(use, dtype):
    host = GRID.astype(dtype)
    assert_same(*(eval(use, globals() | {"a": a}) for a in (fw.asarray(host), host)))


def test_what_gives_no_array():
    x = fw.asarray(GRID)
    assert (x.itemsize, x.tobytes(), x.tobytes("F")) == (8, GRID.tobytes(), GRID.tobytes("F"))
    assert repr(round(fw.asarray(2.5))) == "2"


@pytest.mark.parametrize("xp", [fw, np])
def test_out(xp):
    x, out = fw.asarray(GRID), xp.zeros(4)
    assert np.sum(x, axis=0, out=out) is out and out.tolist() == GRID.sum(0).tolist()
    with pytest.raises(ValueError, match="shape"):
        x.max(out=out)
    with pytest.raises(TypeError, match="cannot take"):
        x.mean(0, out=xp.zeros(4, dtype="i4"))
    with pytest.raises(TypeError, match=r"^sum\(\)"):
        x.sum(axes=0)


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "ifloordiv", "imod", "ipow", "ior", "ilshift"])
def test_an_operator_in_place_changes_numpys_buffer(name):
    function, host, other = getattr(operator, name), GRID.copy(), np.array([1, 2, 3, 2])
    assert function(host, fw.asarray(other)) is host
    np.testing.assert_array_equal(host, function(GRID.copy(), other))


def test_other_ufuncs_give_numpys_arrays_and_write_to_no_other():
    x, host = fw.asarray([0, 2, 2]), np.zeros(3)
    assert type(np.exp(x)) is np.ndarray and np.maximum.accumulate(x).tolist() == [0, 2, 2]
    np.add.at(host, x, x)
    assert np.add(host, 1, out=host, where=x == 0).tolist() == [1, 0, 4]
    for write in (lambda: np.add(x, 1, out=x), lambda: np.add.at(x, [0], 1)):
        with pytest.raises(TypeError, match="cannot write"):
            write()
