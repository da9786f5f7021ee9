"""Random numbers."""

import functools

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same


def test_random_numbers(any_device):
    uniform = fw.Random(7, device=any_device).stream(1).uniform(10_000, dtype=fw.float32)
    assert uniform.device == any_device
    assert_same(uniform, fw.Random(7, device="reference").stream(1).uniform(10_000, dtype=fw.float32))
    assert np.asarray(uniform).min() >= 0 and abs(np.asarray(uniform).mean() - 0.5) < 0.01


def test_random_streams():
    random = fw.Random(0)
    # The first word of Philox4x32-10 for a counter and a key of zeros.
    assert int(random.bits()) == 0x6627E8D5
    assert fw.Random(2**64 - 1).stream(2**32 - 1).stream(7).bits(2).tolist() == [1092347917, 4293818471]
    normal = np.asarray(random.normal((100, 100)))
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03
    draw = fw.jit(lambda step: random.stream(step).uniform(4))
    assert draw(1).tolist() == random.stream(1).uniform(4).tolist() != draw(2).tolist()


def test_a_stream_has_streams():
    def draw(*path):
        return functools.reduce(fw.Random.stream, path, fw.Random(1)).bits(2)

    paths = [(1,), (2,), (1, 2), (2, 1), (2, 2), (0, 2), (1, 2, 0)]
    assert len({tuple(draw(*path).tolist()) for path in paths}) == len(paths)
    assert_same(fw.jit(draw)(np.int64(1), fw.asarray(2)), draw(1, 2))
    stream = fw.Random(1).stream(counter := fw.asarray(1))
    counter += 1
    assert_same(stream.bits(2), draw(1))


NUMBERS = [5, 2**32 + 5, 2**56 + 5, 2**63 + 5, -(2**63) + 5, -1, 2**32 - 1, 2**64 - 1]


def test_a_stream_number_counts_with_all_its_bits_and_its_sign(any_device):
    def draw(number):
        stream = fw.Random(3, device=any_device).stream(number)
        return fw.concat([stream.bits(2), stream.stream(0).bits(2)])

    plain, traced = [draw(number).tolist() for number in NUMBERS], fw.jit(draw)
    assert len(np.unique(plain)) == 4 * len(NUMBERS)
    for number, wanted in zip(NUMBERS, plain, strict=True):
        assert draw(fw.asarray(number, device=any_device)).tolist() == traced(number).tolist() == wanted
    assert draw(fw.asarray(-1, dtype=fw.int8, device=any_device)).tolist() == plain[5]
    for number in (2**64, -(2**63) - 1):
        with pytest.raises(ValueError, match="a stream's number is from"):
            draw(number)


def test_a_seed_may_be_an_array_or_an_argument():
    def draw(seed):
        return fw.Random(seed).stream(1).bits(2)

    traced = fw.jit(draw)
    traced(0)
    for seed in (1, 2**40):
        with Counted() as counted:
            got = traced(seed)
        assert counted.compiles == 0
        assert got.tolist() == draw(seed).tolist() == draw(fw.asarray(seed)).tolist()
    assert_same(draw(fw.asarray(2**64 - 1)), draw(2**64 - 1))
    for negative in (lambda: draw(-1), lambda: traced(-1), lambda: draw(fw.asarray(-1)).tolist()):
        with pytest.raises(ValueError, match="a seed"):
            negative()
