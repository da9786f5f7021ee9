"""Where a stand-in could be told from the real thing, a call still gives what the plain function does."""

import decimal
import enum
import math

import fusewire as fw
import numpy as np
import pytest

TOLERANCE = 1e-5


def vector():
    return fw.asarray([1.0, 2.0])


def assert_as_plain(function, *calls):
    jitted = fw.jit(function)
    for arguments in calls:
        assert np.asarray(jitted(*arguments)).tolist() == np.asarray(function(*arguments)).tolist()


def test_a_numpy_argument_keeps_its_class():
    host = np.full(2, 255.0)
    assert_as_plain(lambda x, h: x + (h / 255 if isinstance(h, np.ndarray) else h), (vector(), host))
    assert_as_plain(lambda x, h: x + (type(h * 2) is np.ndarray), (vector(), host))
    assert_as_plain(lambda h: h.sum(), (np.ma.masked_array([1.0, 2.0], [False, True]),))
    kept = []
    assert fw.jit(lambda h: kept.append(h) or h)(host) is host and kept[0] is host


def test_a_number_keeps_its_identity():
    def function(x, tolerance):
        return x * (1 if tolerance is TOLERANCE else 3 if tolerance is math.inf else 2)

    assert_as_plain(function, *((vector(), t) for t in (0.5, TOLERANCE, float("1e-5"), math.inf, 0.25)))
    assert_as_plain(lambda x, a, b: x * (a is b), *((vector(), 3, b) for b in (4, 3, 5)))


def test_arithmetic_on_numbers_has_pythons_bits():
    assert_as_plain(lambda x, t: x * t**3, *((vector(), n ** (1 / 3)) for n in range(2, 30)))
    assert_as_plain(lambda x, a: x * (a / 3), (vector(), 7), (vector(), 2**53 + 1))


def test_state_in_odd_places_is_read_afresh():
    class Mode(enum.Enum):
        FAST = 1

    class Model:
        __scale__ = 2

    def function(x, model):
        return x * model.__scale__ if model else x

    Mode.FAST.gain, model = 2, Model()
    jitted, by_mode = fw.jit(function), fw.jit(lambda x: x * Mode.FAST.gain)
    assert jitted(vector(), model).tolist() == by_mode(vector()).tolist() == [2, 4]
    Mode.FAST.gain = Model.__scale__ = 5
    assert jitted(vector(), model).tolist() == by_mode(vector()).tolist() == [5, 10]
    Model.__bool__ = lambda _: False
    assert jitted(vector(), model).tolist() == [1, 2]


def test_settings_are_followed():
    third = fw.jit(lambda x: x * float(decimal.Decimal(1) / 3))
    for digits, expected in [(2, 0.33), (4, 0.3333)]:
        with decimal.localcontext(prec=digits):
            assert third(vector())[0] == expected

    def inverse(x, a):
        with np.errstate(all="raise"):
            return x * (np.float64(1) / a)

    with pytest.raises(FloatingPointError):
        fw.jit(inverse)(vector(), 0.0)


def test_a_file_is_written_on_each_call(tmp_path):
    path = tmp_path / "table"
    name = str(path)
    function = fw.jit(lambda x: np.arange(3.0).tofile(name) or x)
    for _ in range(2):
        function(vector())
        assert np.fromfile(path).tolist() == [0, 1, 2]
        path.unlink()
