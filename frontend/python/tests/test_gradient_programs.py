"""Whole programs that differentiate: the benchmark table `gradients`, the example that learns, and SciPy's optimisers."""

import importlib
import logging
import runpy
from pathlib import Path

import fusewire as fw
import numpy
import pytest
import scipy.optimize

ROOT = Path(__file__).parents[3]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benches/peers")
    TABLE = importlib.import_module("gradients")
    NUMPY = importlib.import_module("harness.engines").NumPy().library


@pytest.mark.parametrize("name", TABLE.ROWS)
def test_a_rows_gradient_is_the_slope_of_numpys_loss(name, device, caplog):
    row, engine = TABLE.ROWS[name], TABLE.Fusewire(device)
    with caplog.at_level(logging.INFO, "fusewire"):
        trial = TABLE.gradient_trial(engine, row, TABLE.inputs(name, "small"))
    assert not caplog.messages, "the call must be compiled as a whole"
    value, *gradients = TABLE.value_and_gradients(trial, row.rate)
    assert value.dtype == numpy.float32

    parameters, data = TABLE.inputs(name, "small", "float64")
    assert value == pytest.approx(row.loss(NUMPY, parameters, *data), rel=1e-4)
    rng, step = numpy.random.default_rng(1), 1e-6
    for x, gradient in zip(parameters, gradients, strict=True):
        direction = rng.normal(size=x.shape)
        ahead, behind = (
            row.loss(NUMPY, [x + change * direction if each is x else each for each in parameters], *data)
            for change in (step, -step)
        )
        terms = gradient * direction
        assert terms.any()
        assert terms.sum() == pytest.approx((ahead - behind) / (2 * step), abs=1e-4 * abs(terms).sum())


def test_the_table_is_printed(capsys):
    TABLE.print_table("cpu", 1, 0.5, ["pairs"], peer_names=[])
    headings, _, row, mean, *_ = (
        [cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines()
    )
    ratio = headings.index("gradient / function")
    assert (row[1], mean[1]) == ("pairs", "geometric mean")
    assert row[ratio] == mean[ratio] and float(row[headings.index("first ms")]) > 0


def test_tomography_learns_the_speeds():
    example = runpy.run_path(str(ROOT / "frontend/python/examples/tomography.py"))
    truth = example["body"](40)
    found, errors = example["invert"](40, example["survey"](truth, 96), 15)
    assert errors[-1] < errors[0] / 10
    assert fw.linalg.norm(found - truth) < fw.linalg.norm(example["WATER"] - truth) * 0.6


def rosenbrock(x):
    x = fw.asarray(x)
    return fw.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def curvature(x, direction):
    return fw.jvp(fw.grad(rosenbrock), (x,), (direction,))[1]


START = numpy.array([1.3, 0.7, 0.8, 1.9, 1.2])


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("BFGS", lambda: {"fun": rosenbrock, "jac": fw.grad(rosenbrock)}),
        ("L-BFGS-B", lambda: {"fun": fw.jit(fw.value_and_grad(rosenbrock)), "jac": True}),
        (
            "Newton-CG",
            lambda: {"fun": rosenbrock, "jac": fw.grad(rosenbrock), "hess": fw.hessian(rosenbrock)},
        ),
        ("trust-ncg", lambda: {"fun": rosenbrock, "jac": fw.grad(rosenbrock), "hessp": fw.jit(curvature)}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_scipy_minimises_with_our_derivatives(method, options):
    result = scipy.optimize.minimize(x0=START, method=method, tol=1e-8, **options())
    assert result.success
    numpy.testing.assert_allclose(result.x, 1, atol=1e-4)


def test_derivatives_are_those_that_scipy_has_in_closed_form():
    numpy.testing.assert_allclose(fw.grad(rosenbrock)(START), scipy.optimize.rosen_der(START), rtol=1e-12)
    numpy.testing.assert_allclose(fw.hessian(rosenbrock)(START), scipy.optimize.rosen_hess(START), rtol=1e-12)
