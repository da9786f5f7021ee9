"""NumPy, DLPack, pickle, devices, and errors."""

import array
import copy
import ctypes
import inspect
import pickle

import array_api_strict as strict
import fusewire as fw
import numpy as np
import pytest
from cases import ALL
from checks import Counted, assert_same, run_script


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_any_layout_and_byte_order(dtype):
    whole = (np.arange(60) * 37 % 101 - 3).astype(dtype).reshape(3, 4, 5)
    unaligned = np.frombuffer(b"\0" + whole.tobytes(), dtype, offset=1)
    for x in (
        whole,
        whole.astype(dtype.newbyteorder("S")),
        np.asfortranarray(whole),
        unaligned.reshape(3, 4, 5),
    ):
        for view in (x, x.T, x[::-1, 1:, ::-2], x[:, :0], x[1, 2, 3, ...], np.broadcast_to(x[0, 0], (2, 5))):
            assert_same(fw.asarray(view), view.astype(dtype))


def test_data_keeps_its_values_on_the_way_in_and_out(any_device):
    source = np.arange(4.0)
    imported = [fw.asarray(source, device=any_device), fw.from_dlpack(source, device=any_device)]
    imported.append(imported[0] + source - source)
    source[:] = -1
    for x in imported:
        np.asarray(x)[:] = np.from_dlpack(x)[:] = 7
        assert_same(x, np.arange(4.0))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("asked", [None, True])
def test_dlpack_says_that_it_gives_a_copy(dtype, asked):
    class Versioned(ctypes.Structure):
        _fields_ = (
            ("version", ctypes.c_uint32 * 2),
            ("owner", ctypes.c_void_p * 2),
            ("flags", ctypes.c_uint64),
        )

    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(Versioned), ctypes.py_object, ctypes.c_char_p)
    contents = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    capsule = fw.ones(3, dtype=dtype).__dlpack__(max_version=(1, 0), copy=asked)
    is_copied = 2
    assert contents(capsule, b"dltensor_versioned")[0].flags == is_copied


def test_other_sources():
    assert_same(fw.asarray(array.array("h", [1, -2])), np.array([1, -2], "i2"))
    assert_same(fw.asarray(b"ab"), np.array([97, 98], "u1"))
    assert_same(fw.asarray([[fw.asarray(1), 2], [3.5, 4]]), [[1, 2], [3.5, 4]])
    assert_same(fw.asarray(np.float32(2)), np.float32(2))
    assert_same(fw.sum(fw.asarray(np.array([0, 2, 255], "u1").view(bool))), np.int64(2))
    assert_same(fw.from_dlpack(strict.asarray([1, 2])), [1, 2])
    assert strict.from_dlpack(fw.asarray([1, 2]) * 2)[1] == 4


def test_arrays_in_lists_give_the_device():
    one = fw.ones((), device="reference")
    for nested in ([[one]], [2.0, one], ([2, 3], (4, one)), [[one, 2], [3, 4]]):
        assert fw.asarray(nested).device == "reference" and fw.asarray(nested, device="cpu").device == "cpu"
        assert_same(fw.asarray(nested), np.array(nested))
    with pytest.raises(ValueError, match="to_device"):
        fw.asarray([1.0, one, fw.ones((), device="cpu")])


def test_copies():
    x = fw.asarray([1, 2])
    assert fw.asarray(x) is fw.asarray(x, copy=False) is fw.astype(x, x.dtype, copy=False) is x
    for twin in (
        fw.asarray(x, copy=True),
        fw.astype(x, x.dtype),
        copy.copy(x),
        copy.deepcopy(x),
        x[[0, 1]],
        +x,
    ):
        twin += 1
        assert (x.tolist(), twin.tolist()) == ([1, 2], [2, 3])


def test_pickling_and_moving(any_device):
    x = fw.asarray([1.5, 2], dtype=fw.float32, device=any_device) * 2
    assert repr(x) == f"Array([3., 4.], dtype=float32, device='{any_device}')" and str(x) == "[3. 4.]"
    loaded, function = pickle.loads(pickle.dumps((x, fw.sqrt)))
    assert loaded.device == any_device and function is fw.sqrt
    moved = (loaded + 1).to_device("reference")
    assert moved.device == "reference"
    assert_same(moved.to_device(any_device), np.array([4, 5], "f4"))


def test_a_device_has_one_name(gpu):
    assert (fw.ones(2, device=f"{gpu}:0") + fw.ones(2, device=gpu)).device == gpu


def test_the_default_device_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("FUSEWIRE_TARGET", "reference")
    assert run_script("import fusewire as fw; print(fw.ones(2).device)") == "reference\n"


def test_work_is_lazy_and_fused_and_is_done_once(any_device, deferred):
    x = fw.asarray(np.linspace(0, 1, 12, dtype="f4").reshape(4, 3), device=any_device)
    with Counted() as building:
        negated = -x
        y = fw.sum(fw.exp(negated * x), axis=0)
    assert "kernel 0" in fw.explain(y) and "kernel 1" not in fw.explain(y)
    with Counted() as reading:
        assert_same(y, np.exp(-(np.asarray(x) ** 2)).sum(0), ulps=8)
        fw.eval(y)
    assert (building.launches, reading.launches) == (0, 1)


x = fw.zeros((2, 3))
ERRORS = [
    ("x + fw.zeros(4)", ValueError, r"\[2, 3\] and \[4\] do not broadcast.*or 1$"),
    (
        "fw.ones(3, device='cpu') + fw.zeros(3, device='reference')",
        ValueError,
        "'cpu' and 'reference'.*to_device",
    ),
    ("x + 'a'", TypeError, "unsupported operand"),
    ("x // 1j", TypeError, "not defined on complex128"),
    ("x & x", TypeError, "bitwise_and is not defined on float64"),
    ("x @ x", ValueError, "do not agree"),
    ("x[2]", IndexError, "index 2 is out of range for axis 0"),
    ("x[:, [0, -4]]", IndexError, "index -4 is out of range for axis 1"),
    ("x[0, 0, 0]", IndexError, "too many"),
    ("x[..., ...]", IndexError, "one ellipsis"),
    ("x[1.0]", IndexError, "not float"),
    ("x[x]", IndexError, "not an array of float64"),
    ("x[[True]]", IndexError, "mask of shape"),
    ("x[[0, 1], [0, 1, 2]]", IndexError, "do not broadcast"),
    ("x[:0][fw.asarray([0])]", IndexError, "out of range"),
    ("x[::0]", ValueError, "step"),
    ("x[0] = [1, 2]", ValueError, "broadcast"),
    ("x += fw.zeros((4, 2, 3))", ValueError, "cannot replace"),
    ("y = fw.arange(3); y /= 2", TypeError, "cannot replace int64"),
    ("bool(x)", ValueError, "not one value"),
    ("float(x)", TypeError, "rank 0"),
    ("[0][x[0, 0]]", TypeError, "not an integer"),
    ("len(x[0, 0])", TypeError, "no length"),
    ("fw.sum(x, axis=2)", IndexError, "axis 2"),
    ("fw.sum(x, axis=(0, -2))", ValueError, "twice"),
    ("fw.max(x[:0])", ValueError, "no elements"),
    ("fw.reshape(x, (4, -1))", ValueError, "cannot take the shape"),
    ("fw.squeeze(x, 0)", ValueError, "extent 1"),
    ("fw.concat([])", ValueError, "at least one"),
    ("fw.repeat(x, fw.asarray([1, -1]), axis=0)", ValueError, "negative"),
    ("fw.zeros(-1)", ValueError, "negative"),
    ("fw.repeat(x, -1)", ValueError, "^a count cannot be negative"),
    ("fw.tile(x, (1, -1))", ValueError, "^a count cannot be negative"),
    ("fw.pad(x, -1)", ValueError, "^a width cannot be negative"),
    ("fw.eye(-1)", ValueError, "^an extent cannot be negative"),
    ("fw.linspace(0, 1, -1)", ValueError, "^the number of samples cannot be negative"),
    ("fw.iterate(2, x, lambda _, x: x[1:])", ValueError, "^iterate: "),
    ("fw.iterate_while(2, x, lambda x: x > 0, abs)", ValueError, "^iterate_while: "),
    ("fw.iterate(2, {'x': x}, lambda _, s: {'y': x})", TypeError, "the keys"),
    ("fw.apply_filter('1', shape=(4,))", ValueError, "a height and a width"),
    ("fw.apply_filter('1', shape=(4, -1))", ValueError, "negative"),
    ("fw.apply_filter('1', shape=(4, 4), edge=0)", TypeError, "'zero'"),
    ("fw.zeros(2.0)", TypeError, "integer"),
    ("fw.zeros((1,) * 33)", ValueError, "32 axes"),
    ("fw.zeros((2**40, 2**40))", ValueError, "2\\^56"),
    ("fw.zeros(2**70)", OverflowError, "too (large|big)"),
    ("fw.eval(fw.zeros(2**50))", MemoryError, "memory"),
    ("fw.zeros(1, dtype='V2')", TypeError, "no arrays of .V2"),
    ("fw.zeros(1, device='abacus')", RuntimeError, "no target named `abacus`"),
    ("fw.asarray([None])", TypeError, "no arrays of object"),
    ("fw.asarray(np.ma.array([1], mask=[1]))", TypeError, "mask"),
    ("fw.asarray(np.zeros(1), copy=False)", ValueError, "copy"),
    ("np.asarray(x, copy=False)", ValueError, "copy"),
    ("np.from_dlpack(x, copy=False)", BufferError, "copy"),
    ("fw.ones(1, dtype=fw.uint8) + 256", OverflowError, "256 is out of bounds for uint8"),
    ("fw.arange(200, dtype=fw.int8)", OverflowError, "199 is out of bounds for int8"),
    ("fw.arange(3) ** -1", ValueError, "negative powers"),
    ("fw.sin([1.0])", TypeError, "asarray"),
    ("fw.shift(x, (0, 1), edge='reflect')", ValueError, "'mirror'"),
    ("x.__array_namespace__(api_version='2019.12')", ValueError, "2019.12"),
]


@pytest.mark.parametrize(("statement", "error", "message"), ERRORS, ids=[row[0] for row in ERRORS])
def test_errors(statement, error, message):
    with pytest.raises(error, match=message):
        exec(statement, {"fw": fw, "np": np, "x": x.copy()})  # noqa: S102


def test_a_deferred_error_names_the_users_line_and_spoils_nothing_else(deferred):
    table = fw.asarray([1, 2, 3])
    wrong, line = table[table] * 2, inspect.currentframe().f_lineno
    for _ in range(2):
        with pytest.raises(IndexError, match=f"out of range for axis 0 .at .*test_exchange.py:{line}"):
            fw.eval(wrong)
    still_wrong = wrong + 1
    assert int(fw.sum(table)) == 6
    with pytest.raises(IndexError):
        fw.eval(still_wrong)
