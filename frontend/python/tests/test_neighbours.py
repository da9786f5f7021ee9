"""Libraries that were written for NumPy's arrays, on these."""

import fusewire as fw
import fusewire.numpy as np
import numpy
import pandas
import pytest
import xarray
from matplotlib.figure import Figure
from PIL import Image

HOST = numpy.random.default_rng(0).normal(size=(100, 2))


def test_matplotlib_draws_a_series_for_each_column():
    axes, x = Figure().subplots(), np.asarray(HOST)
    numpy.testing.assert_array_equal(axes.hist(x)[0], axes.hist(HOST)[0])
    assert len(axes.boxplot(x)["boxes"]) == len(axes.plot(x)) == 2
    numpy.testing.assert_array_equal(axes.imshow(x, vmax=x.max()).get_array(), HOST)
    assert axes.set_xlim(x.min(), np.sqrt(4.0)) == (HOST.min(), 2)
    numpy.testing.assert_array_equal(axes.scatter(x[:, 0], x[:, 1], c=x[:, 0]).get_offsets(), HOST)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((5, 4), "u1"), ((5, 4, 3), "u1"), ((5, 4), "f4"), ((5, 4), "?")]
)
def test_pillow_takes_and_gives_an_image(shape, dtype):
    host = numpy.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    image = Image.fromarray(np.asarray(host)[::-1].swapaxes(0, 1))
    assert image == Image.fromarray(host[::-1].swapaxes(0, 1))
    assert np.array_equal(np.array(image).swapaxes(0, 1)[::-1], host)


def test_numpy_still_refuses_to_share_memory():
    with pytest.raises(ValueError, match="without a copy"):
        numpy.asarray(np.zeros(3), copy=False)


XARRAY = {
    "rolling mean": lambda x: x.rolling(time=3).mean(),
    "rolling max": lambda x: x.rolling(time=4, center=True, min_periods=1).max(),
    "rolling std": lambda x: x.rolling(time=3).std(),
    "shift": lambda x: x.shift(time=2),
    "pad": lambda x: x.pad(time=(1, 2)),
    "pad by reflection": lambda x: x.pad(time=2, mode="reflect"),
}


@pytest.mark.parametrize("name", XARRAY)
def test_xarray(name):
    got, wanted = (
        XARRAY[name](xarray.DataArray(x, dims=("time", "place"))) for x in (np.asarray(HOST), HOST)
    )
    assert isinstance(got.data, fw.Array)
    numpy.testing.assert_allclose(got.data, wanted.data, 1e-12)


def test_pandas_takes_and_gives_columns():
    x = np.asarray(HOST)
    assert pandas.DataFrame(x).equals(pandas.DataFrame(HOST))
    frame = pandas.DataFrame({"a": x[:, 0], "means": np.array([row.sum() for row in x])})
    assert frame.equals(pandas.DataFrame({"a": HOST[:, 0], "means": HOST.sum(1)}))
    assert np.array_equal(np.negative(frame["a"]), -HOST[:, 0])


def test_pandas_never_takes_a_mask_for_positions():
    x = np.array([10.0, -20, 30, -40])
    frame = pandas.DataFrame({"a": x})
    for labelled in (frame, frame["a"]):
        with pytest.raises(TypeError, match=r"numpy\.asarray\(mask\)"):
            labelled.iloc[x > 0]
    assert frame.iloc[numpy.asarray(x > 0)]["a"].tolist() == [10, 30]
    assert pandas.Series(x > 0, dtype=int).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "call",
    [
        *("sqrt(s)", "add(1, s)", "maximum(s, s[::-1])", "add(s, 1, dtype=float)", "maximum.accumulate(s)"),
        *(
            "mean(s)",
            "sum(a=s)",
            "std(s)",
            "max(s)",
            "argmin(s)",
            "cumsum(s)",
            "clip(s, 2, 5)",
            "round(s, 1)",
        ),
    ],
)
def test_a_series_keeps_its_labels_and_skips_its_gaps(call):
    series = pandas.Series([4.25, 1.0, numpy.nan, 9.0], index=[3, 1, 0, 2])
    got, wanted = (eval(f"np.{call}", {"np": module, "s": series}) for module in (np, numpy))
    assert type(got) is type(wanted)
    assert got.equals(wanted) if isinstance(wanted, pandas.Series) else got == wanted


def test_a_seed_reaches_the_stream_that_other_libraries_use():
    np.random.seed(5)
    assert numpy.random.random() == numpy.random.RandomState(5).random()
    first, second = (np.random.default_rng(numpy.random.default_rng(1)).random(3) for _ in range(2))
    assert np.array_equal(first, second)
