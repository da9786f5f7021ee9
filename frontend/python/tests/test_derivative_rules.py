"""Derivatives that users give, and the errors where one is missing."""

import functools

import fusewire as fw
import numpy
import pytest
from checks import assert_close
from traces import counting

pytestmark = pytest.mark.usefixtures("on_device")

X = numpy.array([0.5, -1.0, 2.0])


# Each rule is that of the cube, so a test can tell that it was used.
@fw.custom_jvp
def forwards(x):
    return x * 2


@forwards.defjvp
def _(primals, tangents):
    return forwards(*primals), 3 * primals[0] ** 2 * tangents[0]


@fw.custom_vjp
def backwards(x):
    return x * 2


backwards.defvjp(lambda x: (backwards(x), {"square": x * x}), lambda kept, g: (3 * kept["square"] * g,))

shared = fw.custom_jvp(lambda x: x * 2)
shared.defjvps(lambda tangent, result, x: 1.5 * result * x * tangent)

PLACES = {
    "plain": lambda f: f,
    "jit": fw.jit,
    "vmap": fw.vmap,
    "iterate": lambda f: lambda x: fw.iterate(1, x, lambda _, u: f(u)),
    "for_each": lambda f: lambda x: fw.for_each(1, x, lambda _, u: f(u)),
    "branch": lambda f: lambda x: fw.branch(x[0] > 0, lambda: f(x), lambda: x),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("ruled", [forwards, backwards], ids=["jvp", "vjp"])
def test_a_rule_serves_both_ways_wherever_it_is(ruled, place):
    function = lambda x: fw.sum(PLACES[place](ruled)(x))
    found = [function(fw.asarray(X)), fw.grad(function)(X), fw.jacfwd(function)(X)]
    assert_close(found, [2 * X.sum(), 3 * X**2, 3 * X**2])
    assert_close(fw.hessian(function)(X), numpy.diag(6 * X))


@pytest.mark.parametrize("ruled", [forwards, backwards, shared], ids=["jvp", "vjp", "jvps"])
def test_a_rule_under_jit_is_traced_once(ruled):
    jitted, traces = counting(fw.vmap(fw.value_and_grad(ruled)))
    assert_close([jitted(X), jitted(2 * X)], [(2 * X, 3 * X**2), (4 * X, 12 * X**2)])
    assert len(traces) == 1


def test_a_rule_that_calls_its_function_serves_at_every_depth():
    function = fw.custom_jvp(fw.exp)
    function.defjvp(lambda primals, tangents: (y := function(*primals), 2 * y * tangents[0]))
    assert_close(fw.grad(fw.grad(fw.grad(function)))(0.0), 8)


def test_containers_defaults_and_arguments_that_are_not_differentiated():
    @functools.partial(fw.custom_vjp, nondiff_argnums=(0,))
    def applied(function, pair, unused, scale=2.0):
        return {"y": function(pair[0]) * pair[1] * scale}

    def backward(function, pair, cotangents):
        return (function(pair[1]) * cotangents["y"], None), None, None

    applied.defvjp(
        lambda function, pair, unused, scale: (applied(function, pair, unused, scale), pair), backward
    )
    total = lambda a, b, c: fw.sum(applied(fw.square, (a, b), unused=c)["y"])
    assert_close(
        fw.value_and_grad(total, (0, 1, 2))(X, 3 * X, X), (6 * (X**3).sum(), (9 * X**2, 0 * X, 0 * X))
    )


def test_a_constant_argument_has_a_tangent_of_zeros():
    product = fw.custom_jvp(lambda a, x, power: a @ x**power, nondiff_argnums=(2,))

    @product.defjvp
    def _(power, primals, tangents):
        (a, x), (da, dx) = primals, tangents
        return product(a, x, power), da @ x**power + a @ (power * x ** (power - 1) * dx)

    for a in (X, fw.asarray(X)):
        assert_close(fw.grad(product, 1)(a, X, 3), 3 * X**3)


def test_a_rule_that_is_not_linear_serves_only_its_own_way():
    clipped = fw.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (fw.clip(g, -1, 1),))
    function = lambda x: fw.sum(clipped(x) ** 2 / 2)
    assert_close(fw.grad(function)(X), [0.5, -1, 1])
    with pytest.raises(RuntimeError, match="cannot be run in the other direction"):
        fw.jacfwd(function)(X)


def squares(x):
    def kernel(item):
        out = item.output(x.shape, x.dtype)
        out[item.index] = x[item.index] ** 2
        return out

    return fw.parallel_for_each(x.shape[0], kernel)


@pytest.mark.parametrize(
    "how", [fw.grad, fw.jacfwd, lambda f: fw.jit(fw.grad(f))], ids=["grad", "jacfwd", "jit"]
)
def test_a_kernel_without_a_rule_is_an_error_that_names_it(how):
    line = squares.__code__.co_firstlineno + 6
    with pytest.raises(
        RuntimeError, match=rf"`parallel_for_each`.*`custom_vjp`.*derivative_rules.py:{line}\b"
    ):
        how(lambda x: fw.sum(squares(x)))(X)


def test_a_kernel_that_no_derivative_passes_through_needs_no_rule():
    function = lambda x: (fw.sum(x * squares(fw.stop_gradient(x)) * (squares(x) > 0.5)), squares(x))
    assert_close(fw.grad(function, has_aux=True)(X), ([0, 1, 4], X**2))


def test_a_kernel_with_a_rule():
    ruled = fw.custom_vjp(squares)
    ruled.defvjp(lambda x: (ruled(x), x), lambda x, g: (2 * x * g,))
    function, rows = lambda x: fw.sum(ruled(x) ** 2), numpy.stack([X, 2 * X])
    assert_close(fw.jit(fw.vmap(fw.grad(function)))(rows), 4 * rows**3)
    assert_close(fw.hessian(function)(X), numpy.diag(12 * X**2))


def test_a_module_keeps_a_gradient_but_not_a_rule(tmp_path):
    total = lambda x: fw.sum(backwards(x))
    fw.save(tmp_path / "m.fwm", {"total": (total, X), "slope": (fw.grad(total), X)})
    module = fw.load(tmp_path / "m.fwm")
    assert_close([module.total(X[:2]), module.slope(X[:2])], [-1, 3 * X[:2] ** 2])
    with pytest.raises(RuntimeError, match="does not keep the rule of the `custom_vjp` of backwards"):
        fw.grad(module.total)(X)


def with_backward(backward):
    function = fw.custom_vjp(fw.sum)
    function.defvjp(lambda x: (fw.sum(x), x), backward)
    return function


def with_forward(forward):
    function = fw.custom_jvp(lambda x: fw.sum(x))
    function.defjvp(forward)
    return function


def captures(x):
    function = fw.custom_jvp(lambda y: fw.sum(x * y))
    function.defjvps(lambda tangent, *_: fw.sum(tangent))
    return function(x)


MISTAKES = {
    "has no rule yet; give it one with `defvjp`": (AttributeError, fw.custom_vjp(fw.sum)),
    "must give a tuple of 1": (TypeError, with_backward(lambda x, g: x * g)),
    "gives .* for an array of": (ValueError, with_backward(lambda x, g: (x[:2] * g,))),
    "must give a pair": (TypeError, with_forward(lambda primals, tangents: fw.sum(tangents[0]))),
    "applies `mul` to its tangents": (RuntimeError, with_forward(lambda p, t: (0, fw.sum(t[0] * t[0])))),
    "captures an array that is being differentiated": (RuntimeError, captures),
    "its own": (KeyError, with_backward(lambda x, g: {}["its own"])),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_a_rule_is_named(message):
    kind, function = MISTAKES[message]
    with pytest.raises(kind, match=message):
        fw.grad(function)(X)
    assert_close(fw.grad(backwards)(2.0), 12)


def scaled(factor, x):
    function = fw.custom_vjp(lambda y: y * factor)
    function.defvjp(lambda y: (y * factor, factor), lambda kept, g: (g * kept,))
    return function(x)


def test_a_rule_has_the_variables_of_its_own_call():
    def total(x):
        terms = []
        for k in (2.0, 3.0):
            back, forth = fw.custom_vjp(lambda y: y * k), fw.custom_jvp(lambda y: y * k)  # noqa: B023
            back.defvjp(lambda y: (y * k, k), lambda kept, g: (g * kept,))  # noqa: B023
            forth.defjvps(lambda tangent, *_: tangent * k)  # noqa: B023
            terms += [back(x), forth(x)]
        return sum(terms)

    assert_close(fw.value_and_grad(total)(1.0), (10, 10))


def test_the_results_and_each_pullback_see_the_same_residuals():
    masks = iter([[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]])
    dropout = fw.custom_vjp(lambda x: x)
    dropout.defvjp(lambda x: (x * (mask := fw.asarray(next(masks))), mask), lambda mask, g: (g * mask,))
    dropped, pull = fw.vjp(dropout, X)
    assert_close([dropped, pull(X)[0], pull(X)[0]], [[0.5, 0, 2]] * 3)


def test_a_residual_may_be_captured_from_a_batch_or_a_loop():
    x = fw.asarray(X)
    assert_close(fw.grad(lambda a: fw.sum(fw.vmap(scaled)(x, a)))(X), X)
    assert_close(fw.grad(lambda a: fw.iterate(3, a, lambda i, s: scaled(x[i], s)))(1.0), X.prod())


def test_a_function_with_a_rule_works_on_copies():
    @fw.custom_jvp
    def doubled(y):
        y *= 2
        return y

    doubled.defjvps(lambda tangent, *_: 2 * tangent)

    def total(x):
        own = x * 1
        return fw.sum(doubled(own) + own)

    assert_close([total(fw.asarray(X)), fw.jit(total)(X)], [3 * X.sum()] * 2)


def test_no_nan_comes_through_a_rule_or_a_factorisation_that_is_not_taken():
    root = fw.custom_vjp(fw.sqrt)
    root.defvjp(lambda x: (root(x), x), lambda x, g: (g / 2 / fw.sqrt(x),))
    x, chosen = numpy.array([-1.0, 1, 4]), lambda a: fw.branch(a > 0, lambda: root(a), lambda: a)
    assert_close(fw.grad(lambda a: fw.sum(fw.where(a > 0, root(a), 0)))(x), [0, 0.5, 0.25])
    assert_close(fw.grad(lambda a: fw.sum(fw.vmap(chosen)(a)))(x), [1, 0.5, 0.25])
    products = lambda a: fw.prod(fw.sqrt(a) * fw.ones((2, 1)), axis=0)
    assert_close(fw.grad(lambda a: fw.sum(fw.where(a > 0, products(a), 0)))(x), [0, 1, 1])
    areas = lambda a: fw.linalg.det(fw.sqrt(a)[:, None, None] * fw.eye(2))
    assert_close(fw.grad(lambda a: fw.sum(fw.where(a > 0, areas(a), 0)))(x), [0, 1, 1])


@pytest.mark.parametrize(
    "bend", [fw.round, fw.sort, fw.cumulative_prod, lambda g: fw.iterate(2, g, lambda _, h: h * h)]
)
def test_each_kind_of_bent_rule_is_refused_the_other_way(bend):
    function = fw.custom_vjp(lambda x: x)
    function.defvjp(lambda x: (x, None), lambda _, g: (bend(g),))
    with pytest.raises(RuntimeError, match="cannot be run in the other direction"):
        fw.jvp(function, [X], [X])


def test_a_rule_in_a_per_element_loop_takes_a_state_that_started_as_one_number():
    @fw.custom_vjp
    def product(a, b):
        return a * b

    product.defvjp(lambda a, b: (a * b, (a, b)), lambda kept, change: (change * kept[1], change * kept[0]))

    def cubes(x, start):
        return fw.while_each(9, (start, 0), lambda s: s[1] < 3, lambda s: (product(s[0], x), s[1] + 1))[0]

    start = numpy.array(2.0)
    _, slopes = fw.jvp(cubes, (X, start), (numpy.ones(3), numpy.array(1.0)))
    assert_close(slopes, 6 * X**2 + X**3)
