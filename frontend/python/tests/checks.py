"""Comparisons that several tests share."""

import contextlib
import subprocess
import sys
import textwrap

import fusewire as fw
import numpy as np


def assert_same(got, wanted, ulps=0, atol=0.0, signed_zeros=False):
    """The same structure, types, shapes and elements."""
    if isinstance(wanted, tuple):
        assert isinstance(got, tuple)
        assert getattr(got, "_fields", None) == getattr(wanted, "_fields", None)
        for mine, theirs in zip(got, wanted, strict=True):
            assert_same(mine, theirs, ulps, atol, signed_zeros)
        return
    wanted = np.asarray(wanted)
    assert isinstance(got, fw.Array)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    got = np.asarray(got)
    if wanted.dtype.kind == "f" and (ulps or atol):
        limits = np.finfo(wanted.dtype)
        with np.errstate(all="ignore"):
            spacing = np.abs(wanted.astype("f8")) * float(limits.eps) + float(limits.smallest_subnormal)
            near = np.isfinite(wanted) & (np.abs(got.astype("f8") - wanted) <= ulps * spacing + atol)
        np.testing.assert_array_equal(np.where(near, wanted, got), wanted)
    else:
        np.testing.assert_array_equal(got, wanted)
    if signed_zeros and wanted.dtype.kind == "f":
        zeros = (wanted == 0) & (got == 0)
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(wanted[zeros]))


def assert_close(got, wanted, tolerance=1e-12):
    """The same containers and shapes, and nearly the same elements. A list may stand for an array."""
    if isinstance(got, dict | tuple | list):
        assert type(got) is type(wanted) and len(got) == len(wanted)
        for key in got if isinstance(got, dict) else range(len(got)):
            assert_close(got[key], wanted[key], tolerance)
        return
    assert np.shape(got) == np.shape(wanted)
    np.testing.assert_allclose(np.asarray(got), wanted, rtol=tolerance, atol=tolerance)


def both_ways(device):
    """On the CPU small work is done at once, unless it is deferred."""
    return [contextlib.nullcontext(), *[fw.deferred()] * (device == "cpu")]


class Counted:
    """How much each of the statistics grows within a `with` block."""

    def __enter__(self):
        self.before = fw.stats()
        return self

    def __exit__(self, *_):
        self.__dict__.update({key: count - self.before[key] for key, count in fw.stats().items()})


def run_script(source, *arguments, **options):
    """The timeout only turns a hang into a failure."""
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
