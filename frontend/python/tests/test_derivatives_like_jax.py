"""Compares the derivatives of every function with JAX's recorded ones, and its `vmap` with a loop."""

import ast
import functools
import json
import zlib
from pathlib import Path

import fusewire as fw
import fusewire.numpy as np
import numpy
import pytest
from derivative_cases import CASES, CONSTANTS, RECORD, derivatives, program, summary

NAMESPACES = {"fw": fw, "np": np}
JAX = json.loads(RECORD.read_text("utf-8"))
# The record has 11 digits. A case is held to the precision of its results.
TOLERANCES = {"float16": 1e-3, "float32": 1e-6}
TOLERANCE = 1e-9

INTEGER_RESULTS = """
all any argmax argmin argpartition argsort count_nonzero equal greater greater_equal isfinite isin isinf isnan less
less_equal logical_and logical_not logical_or logical_xor nonzero not_equal searchsorted signbit bitwise_and
bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor matrix_rank
allclose argwhere array_equal array_equiv bitwise_count bitwise_not digitize flatnonzero gcd invert isclose iscomplex
isneginf isposinf isreal lcm left_shift lexsort nanargmax nanargmin packbits ravel_multi_index right_shift unpackbits
unravel_index
"""
# These read no element of a float array.
MAKERS = """
arange empty empty_like eye from_dlpack ones ones_like zeros zeros_like fftfreq rfftfreq
bartlett blackman diag_indices diag_indices_from frombuffer fromfile fromfunction fromiter fromstring hamming hanning
identity indices ix_ kaiser mask_indices tri tril_indices tril_indices_from triu_indices triu_indices_from
"""
NOT_ARITHMETIC = """
__array_namespace_info__ broadcast_shapes can_cast clear_caches default_device deferred eval explain isdtype load
profile result_type save stats targets trap_nans finfo iinfo
array_repr array_str einsum_path get_printoptions iscomplexobj isrealobj isscalar issubdtype iterable ndim printoptions
promote_types savez set_printoptions shape size
base device dtype flags is_integer item itemsize nbytes strides to_numpy tobytes tofile tolist
"""
# JAX has no rule for the first, a user's kernel needs one of its own, and the rest are what is being tested.
OTHERS = """
spacing parallel_for_each
custom_jvp custom_vjp grad hessian jacfwd jacrev jvp value_and_grad vjp vmap
"""
NO_DERIVATIVE = {*INTEGER_RESULTS.split(), *MAKERS.split(), *NOT_ARITHMETIC.split(), *OTHERS.split()}


@functools.cache
def names_of(namespace):
    return {name: getattr(NAMESPACES[namespace], name) for name in NAMESPACES[namespace].__all__}


def batch(case, function):
    """The results of `vmap` and of a loop. The case's name picks each input's batch axis, which may be none."""
    members, choice = [case.inputs(seed) for seed in range(2)], zlib.crc32(str(case).encode())
    axes = [(0, -1, None)[choice // 3**number % 3] for number in range(len(case.variables))]
    if all(axis is None for axis in axes):
        axes[0] = 0
    columns = [
        [column[0]] * 2 if axis is None else column
        for column, axis in zip(zip(*members, strict=True), axes, strict=True)
    ]
    stacked = [
        fw.asarray(column[0] if axis is None else numpy.stack(column, axis))
        for column, axis in zip(columns, axes, strict=True)
    ]
    looped = [function(*map(fw.asarray, member)) for member in zip(*columns, strict=True)]
    return fw.vmap(function, tuple(axes))(*stacked), looped


@pytest.mark.parametrize("case", CASES, ids=str)
def test_derivatives_and_batches(case, device):
    with fw.default_device(device):
        constants = {name: fw.asarray(value) for name, value in CONSTANTS.items()}
        function = program(case.source, case.variables, names_of(case.namespace) | constants)
        inputs = list(map(fw.asarray, case.inputs()))
        results = derivatives(fw, fw, case, function, inputs)
        batched, looped = batch(case, function) if case.can_batch else ([], [[], []])
        fw.eval(*results.values(), batched, looped)

    tolerance = max(TOLERANCES.get(x.dtype.name, TOLERANCE) for x in results["value"])
    close = functools.partial(numpy.testing.assert_allclose, rtol=tolerance, atol=tolerance, strict=True)
    value, forward, reverse, second = map(numpy.array, JAX[str(case)])
    for (name, arrays), wanted in zip(
        results.items(), [value, forward, reverse, second, second], strict=True
    ):
        likes = results["value"] if name in ("value", "forward") else inputs
        assert [(x.shape, x.dtype) for x in arrays] == [(x.shape, x.dtype) for x in likes], name
        # Where JAX has no derivative, any is allowed.
        is_known = ~numpy.isnan(wanted) | (name == "value")
        close(summary(case, arrays)[is_known], wanted[is_known], err_msg=name)
    for whole, *members in zip(batched, *looped, strict=True):
        close(numpy.asarray(whole), numpy.stack(list(map(numpy.asarray, members))), err_msg="vmap")


def test_the_record_is_that_of_the_cases():
    assert list(JAX) == list(map(str, CASES)), "run record_derivatives.py"


def used_in(namespace):
    """The names in a namespace's cases, as `sin`, `linalg.det` or, for a method, `.sum`."""
    used = set()
    for case in CASES:
        for node in ast.walk(ast.parse(case.source)) if case.namespace == namespace else ():
            if isinstance(node, ast.Name):
                used.add(node.id)
            elif isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value)
                used.add(f"{owner if owner in ('fft', 'linalg') else ''}.{node.attr}")
    return used


def functions(module):
    """A namespace's functions by their names, with those of its `fft` and `linalg`."""
    owners = {"": module, "fft.": module.fft, "linalg.": module.linalg}
    found = {
        prefix + name: getattr(owner, name) for prefix, owner in owners.items() for name in owner.__all__
    }
    return {name: thing for name, thing in found.items() if callable(thing) and not isinstance(thing, type)}


def without_a_case(names, used):
    return sorted(name for name in names if name not in used and name.split(".")[-1] not in NO_DERIVATIVE)


def test_every_function_and_method_has_a_case_or_no_derivative():
    methods = [f".{name}" for name in dir(fw.Array) if not name.startswith("_")]
    assert without_a_case([*functions(fw), *methods], used_in("fw")) == []


def test_every_numpy_function_that_jax_has_has_a_case_or_no_derivative():
    shared = Path(__file__).with_name("jax_names.txt").read_text("utf-8").partition("\n")[2].split()
    ours, used = functions(np), used_in("np")
    # Ufuncs, transforms and factorisations that the top level has too are its code. Aliases are one object.
    used |= {name for name in used_in("fw") if "." in name or isinstance(ours.get(name), np.ufunc)}
    covered = [ours[name] for name in used if name in ours]
    names = [name for name in ours if (name in shared or "." in name) and ours[name] not in covered]
    assert without_a_case(names, used) == []
