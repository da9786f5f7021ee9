"""Failures that a program catches or never sees, and writes that must not vanish."""

import re

import fusewire as fw
import numpy as np
import pytest
from checks import run_script


def test_a_jitted_function_catches_a_failed_factorisation_that_it_does_not_use():
    calls = fw.zeros(1)

    @fw.jit
    def made_definite(a):
        calls[0] += 1
        try:
            fw.linalg.cholesky(a)
        except fw.linalg.LinAlgError:
            return a + 5 * fw.eye(2)
        return a

    assert [float(made_definite(scale * fw.eye(2))[0, 0]) for scale in (-1, 2, -2, 3)] == [4, 2, 3, 3]
    assert calls.tolist() == [4]
    with pytest.raises(fw.linalg.LinAlgError, match="singular"):
        fw.jit(lambda a: fw.linalg.inv(a))(fw.ones((2, 2)))


@pytest.mark.parametrize(
    "view",
    [
        lambda a: fw.einsum("ii->i", a),
        lambda a: fw.einsum("ji", a),
        lambda a: fw.einsum(a, [0, 1], [1, 0]),
        lambda a: fw.linalg.diagonal(a),
    ],
)
def test_a_copy_that_stands_for_numpys_view_refuses_a_write(view):
    with pytest.raises(ValueError, match="read-only"):
        view(fw.ones((3, 3)))[0] = 5


def test_other_results_take_writes():
    a = fw.ones((3, 3))
    sums = fw.einsum("ij->i", a)
    sums[0], a.conj()[0, 0] = 5, 7
    assert (sums.tolist(), float(a[0, 0])) == ([5, 3, 3], 7)


def test_the_trap_sees_routines_and_not_the_sign_of_zero():
    with fw.trap_nans():
        assert fw.sign(fw.asarray([0j])).tolist() == [0]
        with pytest.raises(fw.CheckError, match="made a NaN"):
            fw.eval(fw.fft.fft(fw.asarray([np.inf, -np.inf, 1])))
        assert np.isnan(fw.fft.fft(fw.asarray([np.nan, 1])).tolist()).all()


def test_the_summary_of_a_call_names_its_lines():
    def total(a):
        doubled = a * 2
        return doubled.sum()

    first = total.__code__.co_firstlineno
    summary = fw.explain(total, fw.ones((6, 6))).split("\n\n")[0]
    assert re.findall(r"test_failures\.py:(\d+)", summary) == [str(first + 1), str(first + 2)]


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_a_system_with_subnormal_pivots(dtype):
    a = (np.eye(9) * np.finfo(dtype).smallest_normal / 64).astype(dtype)
    assert fw.linalg.solve(fw.asarray(a), fw.asarray(a.sum(1))).tolist() == [1] * 9


def test_a_name_opens_a_new_device_once_the_old_one_is_lost():
    script = """
        import os, types
        import fusewire as fw, pytest
        os.environ["FUSEWIRE_TARGET"] = "reference"
        old = fw.ones(3, device="reference")
        fw.ones(3)
        old._device.target = old._device.roaming.target = types.SimpleNamespace(is_lost=True)
        new = fw.ones(3) + fw.ones(3, device="reference")
        with pytest.raises(RuntimeError, match="lost when 'reference' failed"):
            old + new
        fw.clear_caches()
        print(new.device, new.tolist())
    """
    assert run_script(script) == "reference [2.0, 2.0, 2.0]\n"
