"""The distributions that `Generator` and `RandomState` share, with NumPy's signatures."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy

from ... import linalg
from ..._array import Array
from ..._dtypes import DTypeLike, float32, float64, to_dtype, uint8
from ..._elementwise import isfinite, maximum, sqrt
from ..._history import is_traced
from ..._manipulation import concat
from ..._numbers import passes
from ..._operands import device_of
from .._arguments import ArrayLike, Out, to_array, to_arrays, writing
from .._checks import checked
from ._draws import Size, State, draw, draw_array, draw_number, shape_for, to_size
from ._parameters import not_negative, real, whole


class Distributions:
    """With no `size`, the shape is that of the parameters. If those are numbers, so is the result."""

    _state: State

    def _placed(self, name: str, loc: Any, scale: Any, size: Size) -> Any:
        """A standard distribution is moved and stretched afterwards, so that one block of it serves all parameters."""
        if type(loc) is Array or type(scale) is Array:
            arrays = [x for x in (loc, scale) if type(x) is Array]
            if (shape := shape_for(size, [x.shape for x in arrays])) or size is not None:
                return loc + scale * draw_array(self._state, name, float, shape, (), device_of(arrays))
        if size is None:
            return loc + scale * draw_number(self._state, name, float, ())
        standard = draw_array(self._state, name, float, to_size(size))
        scaled = standard if type(scale) is float and scale == 1 else scale * standard
        return scaled if type(loc) is float and loc == 0 else loc + scaled

    def _scaled(self, name: str, loc: ArrayLike, scale: ArrayLike, size: Size) -> Any:
        return self._placed(name, real(loc), not_negative(real(scale), "the scale"), size)

    def _standard(self, name: str, size: Size, dtype: DTypeLike | None, out: Out, *parameters: Any) -> Any:
        kind: Any = float if dtype is None else to_dtype(dtype)
        if dtype is not None and kind not in (float32, float64):
            raise TypeError(f"these numbers are float32 or float64, not {kind}")
        if out is None:
            return draw(self._state, name, kind, size, *parameters)
        with writing(out) as target:
            if target.dtype != (wanted := float64 if dtype is None else kind):
                raise TypeError(f"`out` must be of {wanted}, not of {target.dtype}")
            if size is not None and to_size(size) != target.shape:
                raise ValueError(f"the size {size} is not the shape of `out`, {target.shape}")
            target[...] = draw(self._state, name, wanted, target.shape, *parameters)
        return out

    def random(self, size: Size = None, dtype: DTypeLike | None = None, out: Out = None) -> Any:
        """Floats spread evenly from 0 up to but not including 1."""
        if size is None and dtype is None and out is None:
            return draw_number(self._state, "uniform", float, ())
        return self._standard("uniform", size, dtype, out)

    def _uniform(self, low: ArrayLike, high: ArrayLike, size: Size, may_fall: bool) -> Any:
        span = real(high) - (start := real(low))
        if type(span) is Array:
            span = checked(span, isfinite(span), "the range is not finite")
        elif not (math.isfinite(span) if type(span) is float else passes(math.isfinite, span)):
            raise OverflowError("the range is not finite")
        return self._placed("uniform", start, span if may_fall else not_negative(span, "high - low"), size)

    def standard_normal(self, size: Size = None, dtype: DTypeLike | None = None, out: Out = None) -> Any:
        return self._standard("normal", size, dtype, out)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._scaled("normal", loc, scale, size)

    def standard_exponential(
        self, size: Size = None, dtype: DTypeLike | None = None, method: str = "zig", out: Out = None
    ) -> Any:
        """There is one method, whichever is named."""
        return self._standard("exponential", size, dtype, out)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._scaled("exponential", 0.0, scale, size)

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._scaled("laplace", loc, scale, size)

    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._scaled("logistic", loc, scale, size)

    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._scaled("gumbel", loc, scale, size)

    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return self._scaled("rayleigh", 0.0, scale, size)

    def standard_cauchy(self, size: Size = None) -> Any:
        return draw(self._state, "cauchy", float, size)

    def standard_gamma(
        self, shape: ArrayLike, size: Size = None, dtype: DTypeLike | None = None, out: Out = None
    ) -> Any:
        return self._standard("gamma", size, dtype, out, real(shape))

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        k, factor = real(shape), not_negative(real(scale), "the scale")
        return factor * draw(self._state, "gamma", float, _size_with(size, k, factor), k)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "beta", float, size, real(a), real(b))

    def chisquare(self, df: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "chi_square", float, size, real(df))

    def noncentral_chisquare(self, df: ArrayLike, nonc: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "noncentral_chi_square", float, size, real(df), real(nonc))

    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "fisher_f", float, size, real(dfnum), real(dfden))

    def noncentral_f(self, dfnum: ArrayLike, dfden: ArrayLike, nonc: ArrayLike, size: Size = None) -> Any:
        above, below, shift = real(dfnum), real(dfden), real(nonc)
        size = _size_with(size, above, below, shift)
        return self.noncentral_chisquare(above, shift, size) / above / (self.chisquare(below, size) / below)

    def standard_t(self, df: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "student_t", float, size, real(df))

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Any:
        return draw(self._state, "lognormal", float, size, real(mean), real(sigma))

    def weibull(self, a: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "weibull", float, size, real(a))

    def pareto(self, a: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "pareto", float, size, real(a))

    def power(self, a: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "power", float, size, real(a))

    def triangular(self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "triangular", float, size, real(left), real(mode), real(right))

    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "wald", float, size, real(mean), real(scale))

    def vonmises(self, mu: ArrayLike, kappa: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "von_mises", float, size, real(mu), real(kappa))

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        return draw(self._state, "poisson", int, size, real(lam))

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "binomial", int, size, whole(n), real(p))

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "negative_binomial", int, size, real(n), real(p))

    def geometric(self, p: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "geometric", int, size, real(p))

    def hypergeometric(self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "hypergeometric", int, size, whole(ngood), whole(nbad), whole(nsample))

    def logseries(self, p: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "log_series", int, size, real(p))

    def zipf(self, a: ArrayLike, size: Size = None) -> Any:
        return draw(self._state, "zipf", int, size, real(a))

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> Array:
        given = real(to_array(alpha))
        if given.ndim != 1:
            raise ValueError(f"alpha must have one axis, not {given.ndim}")
        return draw_array(self._state, "dirichlet", float, (*shape_for(size, []), given.size), (given,))

    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Size = None) -> Array:
        """As in NumPy, the last class has whatever probability the others leave."""
        trials, given = whole(n), real(to_array(pvals))
        if given.ndim == 0 or given.shape[-1] == 0:
            raise ValueError("pvals must have a last axis with at least one element")
        others = given[..., :-1]
        left = 1 - others.sum(-1, keepdims=True)
        given = checked(given, (given >= 0) & (given <= 1), "each of pvals must be from 0 to 1")
        left = checked(left, left >= -_rounding(left), "the sum of pvals[:-1] is over 1")
        weights = concat([given[..., :-1], maximum(left, 0)], axis=-1)
        shapes = [given.shape[:-1], trials.shape if type(trials) is Array else ()]
        shape = (*shape_for(size, shapes), given.shape[-1])
        return draw_array(self._state, "multinomial", int, shape, (trials, weights), whole=math.prod(shape))

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        """Unless the method is Cholesky's, the factor is the symmetric square root, which every device agrees on."""
        centre, spread = map(real, to_arrays(mean, cov))
        if method not in ("svd", "eigh", "cholesky"):
            raise ValueError(f"the method is 'svd', 'eigh' or 'cholesky', not {method!r}")
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(f"check_valid is 'warn', 'raise' or 'ignore', not {check_valid!r}")
        if centre.ndim != 1 or spread.shape != centre.shape * 2:
            raise ValueError(
                f"the mean and the covariance must have the shapes (n,) and (n, n), not {centre.shape} and {spread.shape}"
            )
        factor = linalg.cholesky(spread).T if method == "cholesky" else _square_root(spread, check_valid, tol)
        shape = (*shape_for(size, []), centre.size)
        points: Array = centre + draw_array(self._state, "normal", float, shape, (), factor._device) @ factor
        return points

    def bytes(self, length: int) -> bytes:
        return numpy.asarray(draw_array(self._state, "integers", uint8, to_size(length), (0, 255))).tobytes()


def _size_with(size: Size, *parameters: Any) -> Size:
    """The size for a draw that is combined with further parameters. It is `None` for a single number."""
    shapes = [x.shape for x in parameters if type(x) is Array and x.ndim]
    return shape_for(size, shapes) if shapes else size


def _rounding(x: Array) -> float:
    """What a sum of numbers of about 1 may be off by."""
    return 1e-12 if x.dtype == float64 else 1e-5


def _square_root(spread: Array, check_valid: str, tol: float) -> Array:
    values, vectors = linalg.eigh(spread)
    root = (vectors * sqrt(abs(values))) @ vectors.T
    if check_valid == "ignore":
        return root
    message = "covariance is not symmetric positive-semidefinite."
    scale = abs(values).max(initial=0)
    is_valid = abs(root @ root - spread) <= tol * (1 + abs(spread)) + _rounding(spread) * scale
    if check_valid == "raise":
        return checked(root, is_valid, message)
    if not is_traced(is_valid) and not is_valid.all():
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return root
