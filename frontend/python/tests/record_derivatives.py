"""Records JAX's derivatives of `derivative_cases`, so that the tests need no JAX.

python record_derivatives.py [TEXT]

It computes the cases that have no record, and those whose names hold the text. An empty text is in every name.
"""

import functools
import json
import sys

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy
from derivative_cases import CASES, CONSTANTS, RECORD, derivatives, program, summary

jax.config.update("jax_enable_x64", True)
# Each program runs once, on a few numbers.
jax.config.update("jax_disable_most_optimizations", True)


class Linalg:
    lu = staticmethod(jax.scipy.linalg.lu)
    solve_triangular = staticmethod(jax.scipy.linalg.solve_triangular)

    def eig(self, x):
        return jax.lax.linalg.eig(x, compute_left_eigenvectors=False, enable_eigvec_derivs=True)

    def __getattr__(self, name):
        return getattr(jnp.linalg, name)


def hermitian(x):
    """The matrix that a lower triangle stands for. JAX would take the mean of the two triangles."""
    return jnp.tril(x, -1) + jnp.tril(x, -1).conj().T + jnp.diag(jnp.diag(x).real)


def edged(x, width, edge):
    modes = {"clamp": "edge", "wrap": "wrap", "mirror": "symmetric"}
    return jnp.pad(x, width, modes[edge]) if edge in modes else jnp.pad(x, width, constant_values=edge)


NAMES = {
    **vars(jnp),
    **{name: getattr(jax.scipy.special, name) for name in ("digamma", "erf", "erfc", "erfinv", "logsumexp")},
    **{name: jnp.asarray(value) for name, value in CONSTANTS.items()},
    "edged": edged,
    "hermitian": hermitian,
    "lax": jax.lax,
    "lgamma": jax.lax.lgamma,
    "linalg": Linalg(),
    "loop": lambda trips, state, step: functools.reduce(lambda h, i: step(i, h), range(trips), state),
    "stop_gradient": jax.lax.stop_gradient,
}


def record(case):
    function = program(case.jax_source, case.variables, NAMES)

    def measure(*inputs):
        return derivatives(jax, jnp, case, function, inputs)

    # Compiling the whole is quicker, but it needs fixed shapes, and may simplify a kink away.
    run = jax.jit(measure) if case.can_batch and not case.is_kinked else measure
    results = run(*map(jnp.asarray, case.inputs()))
    value, forward, reverse, second, again = (
        summary(case, results[name])
        for name in ("value", "forward", "reverse", "forward of reverse", "reverse of reverse")
    )
    agrees = numpy.isclose(second, again, rtol=1e-10, atol=1e-10)
    rows = [value, forward, reverse, numpy.where(agrees, second, numpy.nan)]
    if not case.is_kinked and not numpy.isfinite(rows).all():
        raise ValueError(f"a smooth case has no derivative: {rows}")
    return [[float(f"{number:.11g}") for number in row] for row in rows]


def main():
    old, new, failed = json.loads(RECORD.read_text("utf-8")) if RECORD.exists() else {}, {}, []
    for case in CASES:
        name = str(case)
        try:
            is_kept = name in old and not any(text in name for text in sys.argv[1:])
            new[name] = old[name] if is_kept else record(case)
        except Exception as why:  # noqa: BLE001
            failed.append(f"{name}\n    {type(why).__name__}: {str(why)[:200]}")
    lines = [f"{json.dumps(name)}: {json.dumps(rows, separators=(',', ':'))}" for name, rows in new.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
