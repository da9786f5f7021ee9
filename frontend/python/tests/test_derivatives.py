"""How derivatives are asked for, and what the function may do meanwhile. `test_derivatives_like_jax` has each rule."""

import copy
import dataclasses
import itertools
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import fusewire as fw
import fusewire.numpy as np
import numpy
import pytest
from checks import Counted, assert_close
from traces import counting

pytestmark = pytest.mark.usefixtures("on_device")

X = numpy.array([0.5, -1.0, 2.0])
ROAMING = fw.asarray(X)


def cubes(x):
    return fw.sum(x**3)


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass(frozen=True)
class Layer:
    weights: object
    bias: object
    name: str = "layer"


def test_a_gradient_has_the_containers_and_types_of_its_argument():
    def loss(given):
        layer, (pair, nothing) = given["layer"], given["rest"]
        assert (layer.name, nothing) == ("layer", None)
        return fw.sum(layer.weights**2) * layer.bias + fw.sum(pair.first)

    given = {"layer": Layer(fw.asarray(X), 3.0), "rest": [Pair(X.astype("f4"), numpy.float16(1)), None]}
    found = fw.grad(loss)(given)
    layer, (pair, nothing) = found["layer"], found["rest"]
    assert (type(layer), type(found["rest"]), type(pair), nothing) == (Layer, list, Pair, None)
    assert_close([layer.weights, layer.bias, *pair], [6 * X, X @ X, [1, 1, 1], 0])
    assert [x.dtype for x in (layer.bias, *pair)] == [fw.float64, fw.float32, fw.float16]


@pytest.mark.parametrize(
    ("argnums", "wanted"), [(0, 30), (2, 20), (-1, 20), ((2, 0), (20, 30)), ([0], (30,)), ((), ())], ids=str
)
def test_argnums(argnums, wanted):
    def product(a, count, b, *, scale):
        assert type(count) is int
        return a * count * b * scale

    value, found = fw.value_and_grad(product, argnums)(2.0, 5, 3.0, scale=2)
    assert_close((value, found), (60, wanted))


def test_one_array_in_two_places_is_two_arguments():
    x = fw.asarray(X)
    assert_close(fw.grad(lambda a, b: fw.sum(a * b * b * x), (0, 1))(x, x), (X**3, 2 * X**3))


def test_has_aux():
    def loss(x):
        return cubes(x), {"twice": 2 * x, "place": fw.argmax(x), "note": "fine", "count": 3}

    value, square = (X**3).sum(), 3 * X**2
    (found, aux), gradient = fw.value_and_grad(loss, has_aux=True)(X)
    _, pull, of_vjp = fw.vjp(loss, X, has_aux=True)
    *forward, of_jvp = fw.jvp(loss, (X,), (X,), has_aux=True)
    assert_close([found, gradient, pull(2.0), forward], [value, square, (2 * square,), [value, 3 * value]])
    rests = [aux, of_vjp, of_jvp]
    for how in (fw.grad, fw.jacfwd, fw.jacrev, fw.hessian):
        derivative, aux = how(loss, has_aux=True)(X)
        assert_close(derivative, numpy.diag(6 * X) if how is fw.hessian else square)
        rests.append(aux)
    for aux in rests:
        assert (aux["twice"].tolist(), int(aux["place"]), aux["note"], aux["count"]) == (
            [1, -2, 4],
            2,
            "fine",
            3,
        )


def test_aux_keeps_its_derivative_for_an_outer_gradient():
    inner = fw.grad(lambda x: (fw.sum(x), cubes(x)), has_aux=True)
    assert_close(fw.grad(lambda x: inner(x)[1])(X), 3 * X**2)


def test_jvp_and_vjp_take_containers_and_ignore_integer_results():
    def function(given, scale):
        return {"scaled": given["x"] * scale, "place": fw.argmax(given["x"])}

    _, rates = fw.jvp(function, ({"x": X}, 2.0), ({"x": numpy.ones(3)}, 1.0))
    assert_close(rates, {"scaled": 2 + X, "place": 0})
    _, pull = fw.vjp(function, {"x": X}, 2.0)
    for cotangent in (X, -X):
        assert_close(pull({"place": 0, "scaled": cotangent}), ({"x": 2 * cotangent}, cotangent @ X))


@pytest.mark.parametrize("how", [fw.jacfwd, fw.jacrev])
def test_a_jacobian_has_a_block_for_each_result_and_argument(how):
    a = numpy.arange(6.0).reshape(2, 3)
    found = how(lambda a, x: {"product": a @ x, "total": fw.sum(x * x)}, (0, 1))(a, X)
    by_matrix = numpy.einsum("ij,k->ijk", numpy.eye(2), X)
    assert_close(found, {"product": (by_matrix, a), "total": (0 * a, 2 * X)})


def test_a_hessian_has_a_block_for_each_pair():
    found = fw.hessian(lambda p: cubes(p["x"]) * p["s"])({"x": X, "s": 2.0})
    assert_close(found, {"x": {"x": numpy.diag(12 * X), "s": 3 * X**2}, "s": {"x": 3 * X**2, "s": 0}})


def test_complex_numbers_follow_jax():
    z = 3 + 4j
    assert_close(fw.grad(abs)(z), z.conjugate() / 5)
    for how in (fw.grad, fw.jacfwd, fw.jacrev):
        assert_close(how(lambda z: z**3, holomorphic=True)(z), 3 * z**2)


def test_empty_arrays_and_constant_functions():
    assert_close(fw.grad(cubes)(fw.zeros((0, 2))), numpy.zeros((0, 2)))
    assert_close(fw.hessian(cubes)(fw.zeros(0)), numpy.zeros((0, 0)))
    assert_close(fw.value_and_grad(lambda x: 2.0)(X), (2, 0 * X))


SLOPES = {
    "grad": fw.grad,
    "jvp": lambda f: lambda x: fw.jvp(f, (x,), (1.0,))[1],
    "jacfwd": fw.jacfwd,
    "jacrev": fw.jacrev,
    "jit": lambda f: fw.jit(fw.grad(fw.jit(f))),
    "vmap": lambda f: lambda x: fw.vmap(fw.grad(f))(fw.stack([2 * x, x]))[1],
    "around vmap": lambda f: fw.grad(lambda x: fw.vmap(f)(fw.stack([2 * x, x]))[1]),
}


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(SLOPES, repeat=2)))
def test_any_two_compose(outer, inner):
    second = SLOPES[outer](SLOPES[inner](lambda x: x * fw.sin(x)))
    assert_close(second(0.5), 2 * math.cos(0.5) - 0.5 * math.sin(0.5))


def test_all_compose_at_once():
    function = lambda x: fw.exp(2 * x)
    for slope in SLOPES.values():
        function = slope(function)
    assert_close(function(0.5), 2 ** len(SLOPES) * math.e)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(["grad", "jvp"], repeat=2)))
def test_nested_derivatives_are_not_confused(outer, inner):
    assert_close(SLOPES[outer](lambda x: x * SLOPES[inner](lambda y: x + y)(x))(3.0), 1)
    assert_close(SLOPES[outer](lambda x: x * SLOPES[inner](lambda y: x * y)(2.0))(3.0), 6)


def test_stop_gradient_holds_at_every_depth():
    function = lambda x: x**3 * fw.stop_gradient({"x": [x]})["x"][0]
    assert_close([fw.grad(function)(2.0), fw.hessian(function)(2.0)], [24, 24])
    assert_close(fw.stop_gradient((fw.asarray(X), 2)), (X, 2))


def test_under_jit_it_is_traced_once_and_reads_afresh():
    settings = {"target": fw.zeros(3)}
    step, traces = counting(fw.value_and_grad(lambda x, rate: rate * cubes(x - settings["target"]), (0, 1)))
    for rate in (1.0, 2.0, 3.0):
        settings["target"] = fw.full(3, rate / 2)
        gap = X * rate - rate / 2
        with Counted() as counted:
            found = step(X * rate, rate)
        assert_close(found, (rate * (gap**3).sum(), (3 * rate * gap**2, (gap**3).sum())))
    assert (len(traces), counted.compiles) == (1, 0)


def test_a_jitted_method_learns():
    class Model:
        def __init__(self):
            self.layer = Layer(fw.zeros(3), fw.asarray(0.0))

        def loss(self, layer, x):
            return fw.sum((layer.weights - x) ** 2) + (layer.bias - 1) ** 2

        def step(self, x):
            slope = fw.grad(self.loss)(self.layer, x)
            self.layer = Layer(self.layer.weights - slope.weights / 4, self.layer.bias - slope.bias / 4)

    model, (step, traces) = Model(), counting(Model.step)
    for _ in range(4):
        step(model, X)
    assert_close([model.layer.weights, model.layer.bias], [X * 15 / 16, 15 / 16])
    assert len(traces) <= 2, "the bias becomes a scalar"


def test_a_function_that_was_jitted_before_keeps_its_derivative():
    jitted = fw.jit(cubes)
    assert_close([jitted(X), fw.grad(jitted)(X), jitted(X)], [(X**3).sum(), 3 * X**2, (X**3).sum()])


def test_a_plain_call_compiles_nothing_for_new_values():
    for x in (X, 2 * X, 3 * X):
        with Counted() as counted:
            assert_close(fw.grad(cubes)(x), 3 * x**2)
    assert counted.compiles == 0


def test_the_function_may_branch_on_values():
    def function(x):
        while fw.max(x) < 5:
            x = x * x
        first = int(fw.argmin(x))
        return x[first] if x[first] else -x[first]

    assert_close(fw.grad(function)(X), [4 * 0.5**3, 0, 0])
    assert_close(fw.hessian(function)(X), numpy.diag([12 * 0.5**2, 0, 0]))
    with pytest.raises(TypeError, match="stand-in"):
        fw.jit(fw.grad(function))(X)


def test_the_function_may_print_and_evaluate():
    seen = []

    def function(x):
        y = x * x
        fw.eval(y)
        kept = y[x > 0]
        seen.extend([str(y), f"{y[0]:.2f}", kept.shape, fw.stop_gradient(y).tolist()])
        return fw.sum(kept * kept)

    assert_close(fw.grad(function)(X), 4 * X**3 * (X > 0))
    assert seen == [str(X * X), "0.25", (2,), [0.25, 1, 4]]


def in_another_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(float, x[0]).result()


def into_numpy(x):
    host = numpy.zeros(3)
    host += x
    return host


READS = {
    "float": lambda x: float(x[0]),
    "complex": lambda x: complex(x[0]).real,
    "math": lambda x: math.sin(x[0]),
    "item": lambda x: x.item(0),
    "tolist": lambda x: x.tolist(),
    "tobytes": lambda x: numpy.frombuffer(x.tobytes()),
    "asarray": numpy.asarray,
    "a list for NumPy": lambda x: numpy.array([x[0], 1.0]),
    "ufunc": numpy.exp,
    "into NumPy": into_numpy,
    "DLPack": numpy.from_dlpack,
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "to_device": lambda x: x.to_device("reference"),
    "another thread": in_another_thread,
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("is_computed", [False, True])
def test_reading_elements_would_lose_the_derivative(read, is_computed):
    def function(x):
        y = x * 2
        if is_computed:
            fw.eval(y)
        return fw.sum(fw.asarray(READS[read](y)))

    with pytest.raises((TypeError, ValueError), match="would lose the derivative"):
        fw.grad(function)(X)


COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "asarray": lambda x: fw.asarray(x, copy=True),
    "from_dlpack": fw.from_dlpack,
    "iteration": lambda x: fw.stack(list(x)),
    "a list": lambda x: np.array([0.0, *x])[1:],
    "NumPy's operator": lambda x: numpy.ones(3) * x,
    "NumPy's method": lambda x: numpy.reshape(x, 3),
    "its own device": lambda x: x.to_device(x.device),
    "a draw": lambda x: np.random.default_rng(0).normal(x, 0.0),
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_keeps_the_derivative(how):
    def function(x):
        fw.eval(y := x * 2)
        return cubes(COPIES[how](y))

    assert_close(fw.grad(function)(X), 24 * X**2)


def test_an_argument_with_no_device_joins_one():
    gradient = fw.grad(lambda x: cubes(x.to_device("reference")))(ROAMING)
    assert (gradient.device, gradient.tolist()) == ("reference", [0.75, 3, 12])


def test_an_array_that_was_kept_is_an_ordinary_one_afterwards():
    kept = []
    assert_close(fw.grad(lambda x: kept.append(x * 2) or cubes(x))(X), 3 * X**2)
    assert_close([kept[0] + 1, fw.grad(lambda x: fw.sum(x * kept[0]))(X)], [2 * X + 1, 2 * X])


def test_threads_differentiate_side_by_side():
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(fw.hessian(cubes), [X * k for k in range(8)]))
    assert_close(found, [numpy.diag(6 * X * k) for k in range(8)])


def test_the_function_assigns_to_a_copy_of_its_argument():
    def function(x):
        tail = x[1:]
        tail *= x[0]
        x[0] = 7
        return fw.sum(x * x)

    given = fw.asarray(X)
    assert_close([fw.grad(function)(given), given], [[5, -0.5, 1], X])


def test_later_assignments_do_not_reach_a_derivative():
    x, scale = fw.asarray(X), fw.asarray(X)
    gradient, (y, pull) = fw.grad(cubes)(x), fw.vjp(lambda x: fw.exp(x * scale), x)
    x[...], scale[1:], y[:2] = 9, 9, 9
    assert_close([gradient, pull(numpy.ones(3))], [3 * X**2, (X * numpy.exp(X * X),)])


def test_gradients_share_no_elements():
    a, b = fw.grad(lambda a, b: fw.sum(a + b), (0, 1))(X, X)
    a[0] = 5
    b *= 2
    assert_close([a, b], [[5, 1, 1], [2, 2, 2]])


def test_a_view_is_differentiated_apart_from_its_base():
    base = fw.asarray(X)
    assert_close(fw.grad(lambda tail: fw.sum(tail * base[:0:-1]))(base[:0:-1]), X[:0:-1])


GUARDED = {
    "sqrt": (lambda x: fw.where(x > 0, fw.sqrt(x), 0), 0.25, -1 / 32),
    "entropy": (lambda x: fw.where(x > 0, x * fw.log(x), 0), math.log(4) + 1, 0.25),
    "second side": (lambda x: fw.where(x <= 0, 0, 1 / x), -1 / 16, 1 / 32),
    "nested": (lambda x: fw.where(x >= 0, fw.where(x == 0, 1, x**0.5), 2), 0.25, -1 / 32),
    "shifted": (lambda x: fw.where(fw.flip(x) > 0, fw.flip(fw.sqrt(x)), 0), 0.25, -1 / 32),
    "mask": (lambda x: fw.sqrt(x)[x > 0], 0.25, -1 / 32),
}


@pytest.mark.parametrize("name", GUARDED)
def test_the_side_that_is_not_taken_gives_no_nan(name):
    (function, slope, curvature), x = GUARDED[name], numpy.array([-1.0, 0.0, 4.0])
    total = lambda x: fw.sum(function(x))
    assert_close([fw.grad(total)(x), fw.jacfwd(total)(x)], [[0, 0, slope]] * 2)
    assert_close(fw.hessian(total)(x), numpy.diag([0, 0, curvature]))


def test_the_side_that_is_taken_keeps_its_nan():
    found = fw.grad(lambda x: fw.sum(fw.where(x < 1, fw.sqrt(x), 0)))(numpy.array([-1.0, 0.0, 4.0]))
    assert_close(found, [numpy.nan, numpy.inf, 0])


def laplacian(edge):
    return lambda u: sum(fw.shift(u, offsets, edge=edge) for offsets in [(0, 1), (0, -1), (1, 0), (-1, 0)])


def assigned(u):
    u[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] - u[1:-1, 2:]
    return u


WITH_INVERSES = {
    **{f"edge {edge}": laplacian(edge) for edge in ("clamp", "wrap", "mirror", 0.0)},
    "slices": lambda u: u[2:, ::2] - u[:-2, ::-2],
    "assigned": assigned,
    "padded": lambda u: fw.pad(fw.roll(u.T, 1), 2, edge="mirror"),
    "product": lambda u: u @ u.T,
}


@pytest.mark.parametrize("name", WITH_INVERSES)
def test_stencils_and_products_need_no_scatter(name):
    plan = fw.explain(fw.grad(lambda u: cubes(WITH_INVERSES[name](u))), fw.ones((12, 10)))
    assert "scatter" not in plan


def test_a_gather_does_need_one():
    assert "scatter" in fw.explain(fw.grad(lambda u, at: cubes(u[at])), fw.ones(9), fw.asarray([1, 1, 4]))


def test_a_check_in_the_function_fails_its_gradient():
    with pytest.raises(IndexError):
        fw.grad(lambda x: fw.sum(x[fw.asarray([0, 3])]))(X).tolist()


MISTAKES = {
    "not by int": (TypeError, lambda: fw.grad(cubes)(numpy.arange(3))),
    r"one number, not an array of shape \(3,\)": (TypeError, lambda: fw.grad(fw.sin)(X)),
    "not a container": (TypeError, lambda: fw.grad(lambda x: (x, x))(1.0)),
    "real floats as results, not int": (TypeError, lambda: fw.grad(fw.argmax)(X)),
    "pass holomorphic=True": (TypeError, lambda: fw.grad(fw.sin)(1j)),
    "jacfwd needs real floats as arguments": (TypeError, lambda: fw.jacfwd(abs)(1j)),
    "needs complex arguments": (TypeError, lambda: fw.grad(fw.sin, holomorphic=True)(1.0)),
    "must give a pair": (TypeError, lambda: fw.grad(cubes, has_aux=True)(X)),
    "argnums=1 needs more": (TypeError, lambda: fw.grad(cubes, 1)(X)),
    "names an argument twice": (ValueError, lambda: fw.grad(cubes, (0, -1))(X)),
    "expected a function": (TypeError, lambda: fw.grad(X)),
    "tuples or lists": (TypeError, lambda: fw.jvp(cubes, X, X)),
    "the tangents must be 1 arrays, not 2": (TypeError, lambda: fw.jvp(cubes, (X,), (X, X))),
    "the tangent of an array of": (ValueError, lambda: fw.jvp(cubes, (X,), (X[:2],))),
    "the cotangent of an array of": (ValueError, lambda: fw.vjp(fw.sin, X)[1](X[:2])),
    "cannot be complex": (TypeError, lambda: fw.jvp(cubes, (X,), (X * 1j,))),
    "cannot assign to an array that it captures": (
        TypeError,
        lambda: fw.grad(fw.zeros(2).fill)(1.0),
    ),
    "division by zero": (ZeroDivisionError, lambda: fw.hessian(lambda x: 1 / 0)(1.0)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_leaves_nothing_behind(message):
    kind, mistake = MISTAKES[message]
    with pytest.raises(kind, match=message):
        mistake()
    assert_close(fw.grad(cubes)(X), 3 * X**2)


def test_a_saved_gradient_runs_from_the_command_at_another_size(tmp_path):
    def energy(u, stiffness):
        return stiffness * fw.sum(fw.diff(u) ** 2) + fw.mean(u**3)

    fw.save(tmp_path / "energy.fwm", {"slope": (fw.grad(energy), X, 1.0)})
    numpy.save(tmp_path / "u.npy", u := numpy.arange(7.0) ** 2)
    command = [sys.executable, "-m", "fusewire", "run", "energy.fwm", "u.npy", "0.5", "-o", "slope.npy"]
    subprocess.run(command, cwd=tmp_path, check=True)
    wanted = -numpy.diff(numpy.diff(u), prepend=0, append=0) + 3 * u**2 / 7
    assert_close(numpy.load(tmp_path / "slope.npy"), wanted)


def test_a_loaded_function_is_differentiated_and_batched(tmp_path):
    fw.save(tmp_path / "m.fwm", {"f": (lambda x, scale: scale * cubes(x), numpy.ones(5), 1.0)})
    loaded = fw.load(tmp_path / "m.fwm").f
    assert_close(fw.grad(loaded, (0, 1))(X, 2.0), (6 * X**2, (X**3).sum()))
    assert_close(fw.vmap(fw.grad(loaded), (None, 0))(X, X), numpy.outer(X, 3 * X**2))
