"""Modules with every routine and the halves and complex numbers. Each was saved once, and every release must run it."""

from pathlib import Path

import fusewire as fw
import numpy as np
import pytest

ENTRIES = {
    "fft": lambda xp, a: xp.fft.ifft(xp.fft.fftn(a, norm="ortho") * (0.5 - 2j), axis=0),
    "rfft": lambda xp, a: xp.fft.irfft(xp.fft.rfft(a) * 1j, n=a.shape[1]),
    "convolve": lambda xp, a: xp.convolve(xp.tile(a[0], (50,)), xp.tile(a[1], (50,)), mode="same"),
    "solve": lambda xp, a: xp.linalg.solve(a, a.T),
    "det": lambda xp, a: xp.linalg.det(a),
    "cholesky": lambda xp, a: xp.linalg.cholesky(a @ a.T),
    "qr": lambda xp, a: xp.linalg.qr(a).R,
    "eigh": lambda xp, a: xp.linalg.eigvalsh(a),
    "eig": lambda xp, a: xp.sort(abs(xp.linalg.eigvals(a))),
    "svd": lambda xp, a: xp.linalg.svdvals(a),
    "halves": lambda xp, a: xp.astype(a, xp.float16) * 0.3,
}
A = np.random.default_rng(3).standard_normal((6, 6))


@pytest.fixture(scope="module")
def module():
    return fw.load(Path(__file__).with_name("routines.fwm"), device="cpu")


@pytest.mark.parametrize("name", ENTRIES)
def test_a_stored_entry_runs_at_another_size(module, name):
    got, wanted = np.asarray(module[name](A)), ENTRIES[name](np, A)
    np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-11, strict=True)


def test_the_routines_that_numpy_lacks(module):
    lower, band = np.tril(A), np.triu(np.tril(A, 1), -1)
    np.testing.assert_allclose(lower @ np.asarray(module.triangular(A)), A[0], atol=1e-11)
    np.testing.assert_allclose(band @ np.asarray(module.tridiagonal(A)), A[0], atol=1e-11)


@pytest.mark.parametrize("device", ["cpu", "cpu+reproducible"])
def test_a_stored_einsum_has_both_its_orders(device):
    module = fw.load(Path(__file__).with_name("einsum.fwm"), device=device)
    np.testing.assert_allclose(module.chain(A), A @ A @ A[:, :1], atol=1e-11)


def test_the_stored_selections():
    module = fw.load(Path(__file__).with_name("selections.fwm"), device="cpu")
    a = np.random.default_rng(4).standard_normal((3, 150))
    np.testing.assert_array_equal(module.median(a), np.median(a, 1))
    parted, order = map(np.asarray, module.partition(a))
    for rows in (parted, np.take_along_axis(a, order, 1)):
        halves = np.hstack([np.sort(rows[:, :40]), rows[:, 40:41], np.sort(rows[:, 41:])])
        np.testing.assert_array_equal(halves, np.sort(a))


def test_a_stored_check_keeps_its_kind(module):
    with pytest.raises(fw.linalg.LinAlgError, match="singular"):
        fw.eval(module.solve(np.ones((6, 6))))
