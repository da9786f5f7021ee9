"""Other libraries, on these arrays and on NumPy's."""

import os
import re
import subprocess
import sys

import dask.array as da
import einops.array_api as einops
import fusewire as fw
import numpy as np
import pytest
import sklearn
from distributed import Client, LocalCluster
from scipy import cluster, integrate, special, stats
from sklearn import metrics, preprocessing
from sklearn.metrics import pairwise

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 40, 6))
LABELS, GUESSES = RANDOM.integers(0, 3, (2, 40))

# Each gets X, Y, LABELS and GUESSES.
USES = {
    "scipy softmax": lambda x, *_: special.softmax(x, axis=1),
    "scipy log_softmax": lambda x, *_: special.log_softmax(x, axis=0),
    "scipy logsumexp": lambda x, y, *_: special.logsumexp(x, axis=1, b=abs(y)),
    "scipy zscore": lambda x, *_: stats.zscore(x, axis=0),
    "scipy skew": lambda x, *_: stats.skew(x, axis=0),
    "scipy kurtosis": lambda x, *_: stats.kurtosis(x, axis=1),
    "scipy gmean": lambda x, *_: stats.gmean(abs(x), axis=0),
    "scipy entropy": lambda x, y, *_: stats.entropy(abs(x), abs(y)),
    "scipy pearsonr": lambda x, y, *_: tuple(stats.pearsonr(x, y, axis=0)),
    "scipy ttest_ind": lambda x, y, *_: tuple(stats.ttest_ind(x, y)),
    "scipy rankdata": lambda x, y, labels, _: stats.rankdata(labels),
    "scipy quantile": lambda x, *_: stats.quantile(x, 0.3, axis=0),
    "scipy trapezoid": lambda x, *_: integrate.trapezoid(x, dx=0.5, axis=0),
    "scipy cumulative_simpson": lambda x, *_: integrate.cumulative_simpson(x, dx=0.5, axis=0),
    "scipy whiten": lambda x, *_: cluster.vq.whiten(x),
    "sklearn StandardScaler": lambda x, y, *_: preprocessing.StandardScaler().fit(x).transform(y),
    "sklearn MinMaxScaler": lambda x, y, *_: preprocessing.MinMaxScaler().fit(x).transform(y),
    "sklearn PolynomialFeatures": lambda x, *_: preprocessing.PolynomialFeatures(2).fit_transform(x[:, :3]),
    "sklearn LabelEncoder": lambda x, y, labels, _: preprocessing.LabelEncoder().fit_transform(labels * 7),
    "sklearn rbf_kernel": lambda x, y, *_: pairwise.rbf_kernel(x, y),
    "sklearn euclidean_distances": lambda x, y, *_: pairwise.euclidean_distances(x, y),
    "sklearn r2_score": lambda x, y, *_: metrics.r2_score(x, y, multioutput="raw_values"),
    "sklearn f1_score": lambda x, y, labels, guesses: metrics.f1_score(labels, guesses, average=None),
    "einops rearrange": lambda x, *_: einops.rearrange(x, "(a b) (c d) -> (d a) c b", a=8, c=2),
    "einops reduce": lambda x, *_: einops.reduce(x, "(a 4) c -> c a", "max"),
    "einops repeat": lambda x, *_: einops.repeat(x, "a c -> (a 2) c 3"),
    "einops pack": lambda x, y, *_: einops.pack([x, y[:, 0]], "a *")[0],
}


@pytest.mark.parametrize("name", USES)
def test_array_api_consumer(name, device):
    # SciPy computes this test's p-values with NumPy, and puts them on the default device.
    home = device if name == "scipy ttest_ind" else "cpu"
    with sklearn.config_context(array_api_dispatch=True), fw.default_device(home):
        wanted = USES[name](X, Y, LABELS, GUESSES)
        got = USES[name](*(fw.asarray(x, device=device) for x in (X, Y, LABELS, GUESSES)))
    for mine, theirs in zip(
        *((got, wanted) if isinstance(wanted, tuple) else ([got], [wanted])), strict=True
    ):
        assert isinstance(mine, fw.Array) and mine.device == device
        np.testing.assert_allclose(np.asarray(mine), theirs, rtol=1e-11, atol=1e-13, strict=True)


def test_dask_on_two_worker_processes():
    def on_worker(chunk):
        assert isinstance(chunk, fw.Array)
        return fw.full((1, 1), os.getpid())

    x = da.from_array(fw.asarray(X), chunks=(10, 3), asarray=False)
    y = x.map_blocks(fw.exp) * 2 - x
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as local,
        Client(local) as client,
    ):
        whole, sums, product = da.compute(y, y.sum(axis=0), y.T @ x)
        chunk = y.blocks[0, 0].compute()
        pids = {
            int(client.submit(on_worker, chunk, workers=[worker], pure=False).result()[0, 0])
            for worker in client.nthreads()
        }
    wanted = np.exp(X) * 2 - X
    assert isinstance(chunk, fw.Array) and len(pids) == 2
    for got, theirs in ((whole, wanted), (sums, wanted.sum(axis=0)), (product, wanted.T @ X)):
        np.testing.assert_allclose(np.asarray(got), theirs, rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("table", "summary"),
    [("first", "python/cpu over cpu: .* of 13,"), ("loops", "python/cpu over numpy: .* of 11,")],
)
def test_the_benchmarks_workloads_are_right(table, summary):
    if "FUSEWIRE_BENCH" not in os.environ and "CI" not in os.environ:
        pytest.skip("FUSEWIRE_BENCH does not name fusewire-bench")
    options = f"--python --target cpu --table {table} --shrink 30 --samples 1"
    command, environment = (
        [os.environ["FUSEWIRE_BENCH"], *options.split()],
        {"FUSEWIRE_PYTHON": sys.executable},
    )
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(summary, done.stdout)
