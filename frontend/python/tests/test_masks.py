"""Masks and index arrays on arrays that are too large to be computed at once."""

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same

SIDE = 300


def escape(xp, x, y, m):
    x[m] = x[m] ** 2 + y[m]
    x[~m] *= -1
    return x


def other_masks(xp, x, y, m):
    half = xp.asarray(np.arange(SIDE * SIDE).reshape(SIDE, SIDE) % 2 == 0)
    x[half] = y[~half] + x[half]
    return x


def changed_meanwhile(xp, x, y, m):
    kept = x[m]
    x[0, :], m[1, :] = 7, False
    y[m] = x[m] - 1
    return kept, kept.sum(), y


def reordered(xp, x, y, m):
    x[m] = xp.flip(x[m]) - y[m].max()
    return x


def totals(xp, x, y, m):
    x[~m] = xp.nan
    rows = xp.reshape(y, (-1, 1)) * xp.asarray([1.0, 2.0, 3.0])
    return x[m].sum(), x[m].min(), (x[m] > 2).all(), rows[xp.reshape(m, (-1,))].mean(axis=0), x[y > 99].sum()


@pytest.mark.parametrize("program", [escape, other_masks, changed_meanwhile, reordered, totals])
def test_masked_programs_match_numpy(program):
    rng = np.random.default_rng(0)
    given = [*rng.integers(9, size=(2, SIDE, SIDE)).astype(float), rng.random((SIDE, SIDE)) < 0.4]
    assert_same(program(fw, *map(fw.asarray, given)), program(np, *given), ulps=4)


def test_an_update_through_a_mask_packs_nothing():
    x, m = fw.asarray(np.ones((SIDE, SIDE))), fw.asarray(np.eye(SIDE) == 0)
    with Counted() as work:
        x[m] = x[m] * 2 + 1
        fw.eval(x)
    assert work.bytes_made < 1.2 * x.nbytes and float(x.sum()) == 3 * SIDE**2 - 2 * SIDE


def test_too_few_values_for_a_mask_change_nothing():
    x = fw.asarray(np.ones((SIDE, SIDE)))
    with pytest.raises(ValueError, match="mask"):
        x[x > 0] = fw.zeros(5)
    assert x.min() == 1


def test_small_writes_to_a_computed_array_copy_nothing_and_spare_its_copies():
    table, i = fw.ones((SIDE, SIDE)) * 2, fw.arange(1, 50)
    fw.eval(table)
    before = table.copy()
    table[0, 0] = 5
    with Counted() as work:
        for step in range(20):
            table[i, i + step] = table[i - 1, i] + 1
            table[i, 0] = step
    assert work.launches == work.bytes_made == 0
    assert before.max() == before.min() == 2 and table[1, 0] == 19


def test_a_repeated_factorisation_still_raises_at_its_own_line():
    for scale in range(1, 6):
        assert_same(fw.linalg.inv(fw.eye(2) * scale), np.eye(2) / scale)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        fw.linalg.inv(fw.zeros((2, 2)))
