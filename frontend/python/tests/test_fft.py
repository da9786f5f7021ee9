"""Fourier transforms, against NumPy's and SciPy's."""

import inspect

import array_api_strict as strict
import fusewire as fw
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, signal

RANDOM = np.random.default_rng(0)
ALONG = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
OVER = ["fftn", "ifftn", "rfftn", "irfftn"]
NORMS = st.sampled_from(["backward", "ortho", "forward"])


def noise(name, shape, part="f8"):
    parts = np.random.default_rng(shape).standard_normal((2, *shape), dtype=part)
    return parts[0] if name in ("rfft", "rfftn", "ihfft") else parts[0] + 1j * parts[1]


def assert_close(got, wanted, roundings=20):
    assert isinstance(got, fw.Array) and (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    error = np.linalg.norm(np.asarray(got) - wanted)
    assert error <= roundings * np.finfo(wanted.dtype).eps * np.linalg.norm(wanted)


def error_ratio(name, length, part, device, axis=1, lines=1):
    """The error as a multiple of NumPy's. With this norm NumPy computes in the input's own precision."""
    lines = max(-(-1000 // length), lines)
    x = np.moveaxis(noise(name, (lines, length // 2 + 1 if name == "irfft" else length), part), 1, axis)
    options = {"n": length, "axis": axis, "norm": "ortho"}
    wider = np.result_type(x, "f8" if part == "f4" else np.longdouble)
    exact, theirs = (getattr(np.fft, name)(x.astype(dtype), **options) for dtype in (wider, x.dtype))
    ours = np.asarray(getattr(fw.fft, name)(fw.asarray(x, device=device), **options))
    assert ours.dtype == theirs.dtype
    return np.linalg.norm(ours - exact) / (np.linalg.norm(theirs - exact) or 1)


PARTS = [
    "f4",
    pytest.param("f8", marks=pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no wider type")),
]


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_the_error_is_within_three_times_numpys(name, part):
    ratios = {length: error_ratio(name, length, part, "cpu") for length in (*range(1, 1101), 10_007, 65_537)}
    assert {length: ratio for length, ratio in ratios.items() if not ratio <= 3} == {}


@pytest.mark.parametrize("part", PARTS)
def test_so_is_that_of_many_lines(part):
    for length in (length for length in range(2, 1101) if 30**10 % length == 0):
        for name, axis in [("fft", 0), ("fft", 1), ("irfft", 1)]:
            assert error_ratio(name, length, part, "cpu", axis, lines=16) <= 3, (name, length, axis)


@pytest.mark.parametrize("part", PARTS)
def test_so_is_that_of_the_kernels(part):
    for name, length in [("fft", 37), ("fft", 961), ("rfft", 94), ("irfft", 1000), ("ifft", 41)]:
        assert error_ratio(name, length, part, "reference") <= 3, (name, length)


def test_gpus_agree(gpu):
    assert error_ratio("fft", 1000, "f4", gpu) <= 3


@pytest.mark.parametrize("name", ALONG + OVER)
@given(data=st.data())
def test_options_are_numpys(name, device, data):
    shape = tuple(data.draw(st.lists(st.integers(2, 9), min_size=1, max_size=3)))
    x = noise(name, shape, data.draw(st.sampled_from(["f4", "f8"])))
    axes = data.draw(st.permutations(range(-len(shape), 0)))[: data.draw(st.integers(1, len(shape)))]
    lengths = data.draw(st.none() | st.tuples(*[st.integers(1, 12)] * len(axes)))
    options = (
        {"n": lengths and lengths[0], "axis": axes[0]} if name in ALONG else {"s": lengths, "axes": axes}
    )
    options["norm"] = data.draw(NORMS)
    got = getattr(fw.fft, name)(fw.asarray(x, device=device), **options)
    assert_close(got, getattr(np.fft, name)(x, **options), roundings=50)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("length", [8, 1000])
def test_a_real_transform_reaches_the_top_of_the_range(length, device):
    pulse = np.zeros(length, "f4")
    pulse[0] = 2e38
    np.testing.assert_allclose(np.asarray(fw.fft.rfft(fw.asarray(pulse, device=device))), 2e38, rtol=1e-6)


def test_the_namespace_is_the_standards():
    assert sorted(fw.fft.__all__) == sorted(strict.fft.__all__)
    for name in fw.fft.__all__:
        ours, theirs = (inspect.signature(getattr(xp.fft, name)).parameters.values() for xp in (fw, strict))
        assert [(it.name, it.kind, it.default) for it in ours] == [
            (it.name, it.kind, it.default) for it in theirs
        ]


def test_integers_whole_lengths_frequencies_and_shifts():
    counts = np.arange(30).reshape(5, 6)
    x = fw.asarray(counts)
    assert_close(fw.fft.fftn(x, s=(-1, 4)), np.fft.fftn(counts, s=(5, 4), axes=(0, 1)))
    assert_close(fw.fft.irfftn(x, s=(-1,)), np.fft.irfft(counts))
    for n in (1, 2, 7, 8):
        assert_close(fw.fft.fftfreq(n, d=0.3), np.fft.fftfreq(n, 0.3))
        assert_close(fw.fft.rfftfreq(n, dtype=fw.float32), np.fft.rfftfreq(n).astype("f4"))
    for axes in (None, 0, (-1,), ()):
        assert (
            fw.fft.fftshift(x, axes=axes).tolist()
            == (np.fft.fftshift(counts, axes) if axes != () else counts).tolist()
        )
        assert fw.fft.ifftshift(fw.fft.fftshift(x, axes=axes), axes=axes).tolist() == counts.tolist()


def test_jit_keeps_lengths_and_spacings_open():
    @fw.jit
    def slope(y, spacing):
        turns = 2j * fw.pi * fw.fft.rfftfreq(y.shape[0], d=spacing)
        return fw.fft.irfft(fw.fft.rfft(y) * turns, n=y.shape[0])

    for n in (16, 21, 74):
        x = np.arange(n) * (2 * np.pi / n)
        assert_close(slope(fw.asarray(np.sin(x)), 2 * np.pi / n), np.cos(x), roundings=200)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: fw.fft.fft(x, n=0), ValueError, "at least 1"),
        (lambda x: fw.fft.fft(x, axis=2), IndexError, "axis 2"),
        (lambda x: fw.fft.fft(x, norm="both"), ValueError, "'ortho'"),
        (lambda x: fw.fft.rfft(x * 1j), TypeError, "real array"),
        (lambda x: fw.fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "differ in number"),
        (lambda x: fw.fft.fftn(x, axes=(0, 0)), ValueError, "twice"),
        (lambda x: fw.fft.fftfreq(4, dtype=fw.int32), TypeError, "real floats"),
    ],
)
def test_mistakes_are_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call(fw.ones((2, 3)))


X, Y = RANDOM.normal(size=(2, 12, 50))
USES = {
    "fft": lambda x, _: fft.fft(x + 1j, n=64),
    "ifft2": lambda x, y: fft.ifft2(x + 1j * y),
    "rfftn": lambda x, _: fft.rfftn(x, s=(9, 40), norm="ortho"),
    "irfft": lambda x, y: fft.irfft(x + 1j * y, axis=0),
    "hfft": lambda x, y: fft.hfft(x + 1j * y),
    "fftshift": lambda x, _: fft.fftshift(x, axes=1),
    "fftconvolve": lambda x, y: signal.fftconvolve(x, y[:5, :7], mode="same"),
    "oaconvolve": lambda x, y: signal.oaconvolve(x, y[:1, :4]),
    "correlate": lambda x, y: signal.correlate(x[0, :], y[0, :9], method="fft"),
    "hilbert": lambda x, _: signal.hilbert(x),
    "resample": lambda x, _: signal.resample(x, 33, axis=1),
    "envelope": lambda x, _: signal.envelope(x[0, :]),
}


@pytest.mark.parametrize("name", USES)
def test_scipy_gives_what_it_does_for_numpy(name):
    assert_close(USES[name](fw.asarray(X), fw.asarray(Y)), USES[name](X, Y))
