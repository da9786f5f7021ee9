"""`einsum`, `convolve` and `correlate`, against NumPy's."""

import fusewire as fw
import numpy as np
import pytest
from checks import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st

TYPES = st.sampled_from(["?", "u1", "i4", "f4", "f8", "c16"])


def whole_numbers(shape, dtype):
    """Sums of their products are exact."""
    parts = np.random.default_rng(shape).integers(-3, 4, (2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if dtype == "c16" else parts[0] > 1 if dtype == "?" else parts[0]).astype(dtype)


@st.composite
def contractions(draw):
    """Subscripts, and their operands' shapes."""
    extents = {letter: draw(st.sampled_from([0, 1, 2, 2, 3, 3, 5, 5, 5])) for letter in "abcdZ"}
    unnamed, terms, shapes = draw(st.lists(st.integers(1, 3), max_size=2)), [], []
    for _ in range(draw(st.integers(1, 4))):
        own = {letter: draw(st.sampled_from([extent] * 5 + [1])) for letter, extent in extents.items()}
        term = draw(st.lists(st.sampled_from("abcdZ"), max_size=3))
        axes = [[own[letter]] for letter in term]
        if draw(st.booleans()):
            place, first = draw(st.integers(0, len(term))), draw(st.integers(0, len(unnamed)))
            term.insert(place, "...")
            axes.insert(place, [draw(st.sampled_from([extent, 1])) for extent in unnamed[first:]])
        terms.append("".join(term))
        shapes.append(tuple(extent for some in axes for extent in some))
    kept = draw(st.lists(st.sampled_from([*sorted(set("".join(terms)) - {"."}), "..."]), unique=True))
    result = "->" + "".join(kept if "..." in kept else [*kept, "..."]) if draw(st.booleans()) else ""
    return ",".join(terms) + result, shapes


@settings(max_examples=200)
@given(contractions(), TYPES)
def test_einsum_is_numpys(device, contraction, dtype):
    subscripts, shapes = contraction
    hosts = [whole_numbers(shape, dtype) for shape in shapes]
    got = fw.einsum(subscripts, *(fw.asarray(host, device=device) for host in hosts))
    assert_same(got, np.einsum(subscripts, *hosts))


def test_einsum_on_every_device(any_device):
    a, b, c = (whole_numbers(shape, "f4") for shape in ((3, 9, 10), (10, 2, 11), (11, 3)))
    got = fw.einsum("bij,jkl,lb->kbi", fw.asarray(a, device=any_device), b, c)
    assert got.device == fw.asarray(a, device=any_device).device
    assert_same(got, np.einsum("bij,jkl,lb->kbi", a, b, c))


def test_einsum_promotes_and_takes_lists_of_labels():
    a, b = whole_numbers((2, 3), "i1"), whole_numbers((4, 3), "f4")
    for labels in ([[30, 1], [2, 1]], [[..., 1], [0, 1], [0, ...]]):
        arguments = [a, labels[0], b, *labels[1:]]
        assert_same(fw.einsum(*arguments), np.einsum(*arguments))
    assert_same(fw.einsum("ij,ij", a * 40, a, dtype=fw.int64, optimize="greedy"), np.einsum("ij,ij", a * 40, a, dtype="i8"))
    for arguments, cause in [(("ij,j", a, b), "2 axes"), ((a, [0, 52]), "0 to 51"), (("i",), "one operand")]:
        with pytest.raises(ValueError, match=cause):
            fw.einsum(*arguments)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
@given(st.integers(1, 12), st.integers(1, 12), TYPES)
def test_short_convolutions_are_numpys(device, name, mode, n, m, dtype):
    a, v = whole_numbers((n,), dtype), whole_numbers((m, 1), dtype)[:, 0]
    assert_same(getattr(fw, name)(fw.asarray(a, device=device), v, mode), getattr(np, name)(a, v, mode))


def test_long_convolutions_take_transforms():
    a, v = whole_numbers((20_000,), "c16"), whole_numbers((900,), "f8")
    got = fw.correlate(fw.asarray(v), fw.asarray(a), "same") * fw.ones((4, 1))
    assert "fft" in fw.explain(got)
    np.testing.assert_allclose(np.asarray(got)[0], np.correlate(v, a, "same"), atol=1e-11, rtol=0)
    with pytest.raises(ValueError, match="'valid'"):
        fw.convolve(got[0], got[0], "all")
