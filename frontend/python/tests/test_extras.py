"""What is beyond the standard."""

import math
import subprocess
import sys

import fusewire as fw
import numpy as np
import pytest
from checks import Counted, assert_same

GRID = np.arange(12, dtype="i4").reshape(3, 4)


@pytest.mark.parametrize(
    ("edge", "mode"), [("clamp", "edge"), ("wrap", "wrap"), ("mirror", "symmetric"), (0, "constant")]
)
def test_edge_rules(edge, mode):
    padded, x = np.pad(GRID, 5, mode), fw.asarray(GRID)
    assert_same(fw.pad(x, 5, edge=edge), padded)
    assert_same(fw.pad(x, [(0, 1), (2, 0)], edge=edge), padded[5:9, 3:9])
    assert_same(fw.shift(x, (1, -2), edge=edge), padded[6:9, 3:7])
    rows, columns = np.array([[-2], [1], [4]]), np.array([-1, 3, 5])
    assert_same(fw.gather(x, (rows, columns), edge=edge), padded[rows + 5, columns + 5])


def test_more_maths():
    x = np.array([-2.0, 0.25, 3.0])
    assert_same(fw.erf(fw.asarray(x)), [math.erf(number) for number in x], ulps=16)
    assert_same(fw.exp2(fw.asarray(x)), np.exp2(x), ulps=4)


def test_loops_for_each_element(any_device):
    start = fw.asarray([1, 6, 27], device=any_device)
    _, steps = fw.while_each(
        1000,
        (start, 0),
        lambda s: s[0] != 1,
        lambda s: (fw.where(s[0] % 2 == 0, s[0] // 2, s[0] * 3 + 1), s[1] + 1),
    )
    assert steps.tolist() == [0, 8, 111]


def test_a_loop_reads_tables_and_captured_elements():
    table, weights = fw.asarray([10, 20, 30]), fw.asarray([1, 2, 3])
    totals = fw.for_each(fw.asarray([0, 2, 3]), 0, lambda k, total: total + table[k] * weights**k)
    assert totals.tolist() == [0, 50, 340]
    with pytest.raises(IndexError, match="test_extras"):
        fw.eval(fw.for_each(4, 0, lambda k, total: total + table[k]))


def test_loops_over_arrays():
    x = fw.asarray([40, 9], dtype=fw.float32)
    halved, total = fw.iterate(3, [x, 0.0], lambda _, s: [s[0] / 2, s[1] + fw.sum(s[0])])
    assert_same((halved, total), (np.array([5, 1.125], "f4"), np.float32(85.75)))
    assert fw.iterate_while(100, x, lambda x: fw.max(x) > 10, lambda x: x / 2).tolist() == [10, 2.25]
    repeated = fw.jit(lambda x, n: fw.iterate(n, x, lambda trip, x: x + trip.astype(x.dtype)))
    assert [repeated(x, n).tolist() for n in (0, 4)] == [[40, 9], [46, 15]]


def test_combiners():
    def compose(earlier, later):
        return earlier[0] * later[0], earlier[1] * later[0] + later[1]

    maps = (fw.asarray([2, 3, 5]), fw.asarray([1, 4, 0]))
    assert [part.item() for part in fw.reduce(maps, (1, 0), compose)] == [30, 35]
    assert fw.scan(maps, (1, 0), compose)[1].tolist() == [1, 7, 35]
    x = fw.asarray(GRID * 7 % 11)
    assert_same(
        fw.reduce(x, 0, fw.bitwise_xor, axis=1, commutes=True), np.bitwise_xor.reduce(np.asarray(x), 1)
    )
    assert_same(fw.scan(x, 0, fw.maximum, axis=0), np.maximum.accumulate(np.asarray(x)))


def test_errors_in_closures():
    x = fw.asarray([1, 2])
    with pytest.raises(ZeroDivisionError):
        fw.for_each(2, x, lambda _, x: 1 // 0)
    with pytest.raises(TypeError, match="must be int64, not float64"):
        fw.iterate(2, x, lambda _, x: x / 2)
    with pytest.raises(TypeError, match="must be 2 arrays"):
        fw.while_each(2, (x, x), lambda s: s[0] > 0, lambda s: s[0])
    with pytest.raises(ValueError, match="one element"):
        fw.for_each(2, x, lambda _, x: fw.sum(x[None]))
    assert (x + 1).tolist() == [2, 3]


def test_scatters_and_histograms():
    ones, places, values = (
        fw.ones(3, dtype=fw.int32),
        fw.asarray([2, 0, 2, -1, 3]),
        fw.asarray([5, 6, 7, 8, 9]),
    )
    assert fw.scatter(ones, places, values).tolist() == [6, 1, 7]
    assert fw.scatter_add(ones, places, values).tolist() == [7, 1, 13]
    assert_same(fw.histogram(places, 3), [1, 0, 2])
    assert_same(fw.histogram(places, 3, values * 0.5), [3.0, 0.0, 6.0])
    assert_same(fw.histogram(places, 3, values, identity=-1, combine=fw.maximum), [6, -1, 7])
    assert_same(fw.histogram((places % 2, places), (2, 3)), [[1, 0, 2], [0, 0, 0]])


IMAGE = np.random.default_rng(0).integers(0, 256, (6, 9, 3), "u1")


def test_filters(tmp_path):
    image, source = fw.asarray(IMAGE), "param step = 0 in\npixel(row, col + step)  # é"
    assert_same(
        fw.apply_filter(source, image, settings={"step": 1}, edge="wrap", repeat=2), np.roll(IMAGE, -2, 1)
    )
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "own.filter").write_text(source, encoding, newline="\r\n")
        assert_same(fw.apply_filter(tmp_path / "own.filter", image), IMAGE)
    assert_same(fw.apply_filter("col", shape=(1, 2), dtype=fw.float32), np.array([[[0] * 3, [1] * 3]], "f4"))
    with Counted() as fused:
        assert_same(fw.apply_filter("1 - pixel(row, col)", image // 2)[::2], 255 - IMAGE[::2] // 2)
    assert fused.launches == 1
    with pytest.raises(ValueError, match=r"line 1, column 5(.|\n)*\^"):
        fw.apply_filter("1 + )", image)


def test_shipped_filters_mix_alpha_with_the_colours():
    white_on_clear_red = np.array([[[255, 0, 0, 0], [255] * 4]], "u1")
    zoomed = fw.apply_filter("zoom", white_on_clear_red, settings={"factor": 2.0})
    assert_same(zoomed, np.array([[[255, 255, 255, 64], [255, 255, 255, 191]]], "u1"))


def test_a_setting_may_be_traced_or_an_array():
    def scaled(image, k):
        return fw.apply_filter("k * pixel(row, col)", image, settings={"k": k})

    image, f = fw.ones((2, 2, 3), dtype=fw.float32), fw.jit(scaled)
    for k in (0.5, 0.25, 1, np.float32(0.75)):
        assert f(image, k)[0, 0, 0].item() == scaled(image, fw.asarray(k))[0, 0, 0].item() == k


def test_the_command_and_the_package_have_the_same_filters(tmp_path):
    (tmp_path / "in.ppm").write_bytes(b"P6 9 6 255\n" + IMAGE.tobytes())
    command = [sys.executable, "-m", "fusewire", "filter", "-f", "gradient", "in.ppm"]
    subprocess.run([*command, "-o", "out.ppm"], cwd=tmp_path, check=True)
    assert (
        (tmp_path / "out.ppm").read_bytes().endswith(np.asarray(fw.apply_filter("gradient", IMAGE)).tobytes())
    )
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert refused.returncode == 2 and "--output" in refused.stderr
