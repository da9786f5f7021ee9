"""The programs whose derivatives are compared with JAX's, and what is measured of each.

A line of a table is a program: an expression, perhaps after some statements. It is differentiated by each of `INPUTS`
that it names. `{a|b}` stands for one program with each choice. JAX runs the same text, or that after `=>`.

After a change, `python record_derivatives.py` brings JAX's values up to date.
"""

import ast
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy

RECORD = Path(__file__).with_name("jax_derivatives.json")


def normal(*shape):
    return lambda draw: draw(*shape)


def positive_definite(draw):
    root = draw(3, 3)
    return root @ root.conj().T + numpy.eye(3)


# Each takes a function that draws normal numbers, which are complex in a complex case.
SMOOTH = {
    "r": normal(),
    "k": normal(3),
    "v": normal(5),
    "w": normal(5),
    "x": normal(2, 3),
    "y": normal(2, 3),
    "t": normal(4, 3),
    "c": normal(2, 3, 3),
    "a": lambda draw: draw(3, 3) + numpy.eye(3)[::-1] * 2,
    "s": positive_definite,
    "z": lambda draw: draw(2, 3) + 1j * draw(2, 3),
    "unit": lambda draw: 0.5 + 0.4 * numpy.tanh(draw(2, 3).real),
    "large": lambda draw: 1.2 + abs(draw(2, 3)),
    "rising": lambda draw: numpy.cumsum(0.2 + abs(draw(5))) - 2,
    "gaps": lambda draw: draw(2, 4) + numpy.array([[0, numpy.nan, 0, 0], [0, 0, 0, numpy.nan]]),
}
KINKED = {
    "kinks": [-1.0, 0.0, 0.0, 1.0, 2.0],
    "others": [-1.0, 0.0, 2.0, 0.0, 2.0],
    "bases": [0.0, 0.0, 0.0, 0.0, 2.0, -2.0],
    "powers": [0.0, 1.0, 2.0, 3.0, 0.0, 2.0],
    "ties": [[2.0, 1.0, 2.0, 1.0], [3.0, 3.0, 3.0, -1.0]],
    "holes": [[2.0, 0.0, 3.0], [0.0, 5.0, 0.0], [1.5, 2.0, -1.0]],
    "origin": [0.0, 0.0, 0.0],
    "far": [-800.0, -40.0, 40.0, 800.0],
    "singular": [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 1.0]],
    "singular4": [[4.0, 2.0, 0.0, 1.0], [2.0, 3.0, 1.0, 0.0], [0.0, 1.0, 2.0, 1.0], [4.0, 2.0, 0.0, 1.0]],
    "repeated": [[2.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 5.0]],
    "axes": [0j, 1 + 0j, 2j, -1 + 1j],
}
INPUTS = SMOOTH | KINKED
CONSTANTS = {
    "picks": numpy.array([2, 0, 2, 1]),
    "distinct": numpy.array([3, 0, 4]),
    "outside": numpy.array([-2, 1, 6, 4, 1]),
    "places": numpy.array([[2, 0], [1, 1]]),
    "mask": numpy.array([[True, False, True], [False, True, True]]),
}

REAL_AND_COMPLEX = """
{abs|acos|asin|asinh|atan|conj|cos|cosh|exp|exp2|expm1|imag|negative|positive|real|reciprocal}(x / 3)
{atanh|log1p|sin|sinh|square|tan|tanh|round}(x / 3)
{add|subtract|multiply|divide}(x, k)
-x + y * 2 - 1 / x, +x / r, abs(x) - 3
x ** {2|3|-2}
where(mask, x, k)
{sum|prod|mean|var|std}(x, axis=1)
{cumulative_sum|cumulative_prod}(x, axis=1, include_initial=True)
diff(v, n=2, prepend=k)
sort(x)
concat([x, a]), stack([x, y], axis=1), unstack(x, axis=1)
reshape(permute_dims(c, (2, 0, 1)), (6, 3)), moveaxis(c, 0, 2), matrix_transpose(c)
flip(x, axis=1), roll(x, (1, -1), axis=(0, 1)), tile(x, (2, 2)), repeat(x, 2, axis=1)
take(x, picks, axis=1), take_along_axis(x, places, axis=1)
{matmul(c, a)|k @ a|c @ k|v @ w}
tensordot(c, t, axes=((1,), (1,))), vecdot(x, k)
einsum({"ij,kj,k->i", x, a, k|"bii->bi", c})
{convolve|correlate}(v, k, mode="full")
x[1, ::-2], x[..., None, 1:], v[picks]
x[:, 1:] = y[:, :2] * x[:, :2]; x => x.at[:, 1:].set(y[:, :2] * x[:, :2])
scatter_add(v, outside, w) => v.at[outside].add(w, mode="drop", wrap_negative_indices=False)
reduce(x, 1, multiply, axis=1), scan(x, 1, multiply) => prod(x, axis=1), cumprod(x, axis=1)
iterate(3, k, lambda i, h: sin(a @ h / 4) + c[1, i]) => loop(3, k, lambda i, h: sin(a @ h / 4) + c[1, i])

fft.{fft|ifft}({x, n=4|v, norm="ortho"})
fft.{fftn|ifftn}(x, s=(3, 2), axes=(0, 1), norm="forward")
fft.{irfft|hfft}(x, n={4|5})
fft.irfftn(t)

linalg.cholesky(s @ conj(s.mT), upper={False|True})
linalg.cholesky(s)
linalg.cholesky(s + triu(a, k=1)) => linalg.cholesky(hermitian(s + 0 * a))
linalg.{det|inv|slogdet}({a|c})
linalg.det(t @ t.mT + eye(4))
linalg.solve({a, k|c, x.mT})
linalg.solve_triangular(a, x.mT, {lower=True|unit_diagonal=True})
linalg.solve_tridiagonal(w[1:], v + 4, w[:-1] ** 2, w)
    => linalg.solve(diag(w[1:], -1) + diag(v + 4) + diag(w[:-1] ** 2, 1), w)
linalg.lu({a|t|x})[1:]
q, upper = linalg.qr({a|t}); q * diagonal_of(upper), conj(diagonal_of(upper))[:, None] * upper
values, q = linalg.eigh(s @ conj(s.mT)); values, q * arange(1.0, 4.0) @ conj(q.mT)
linalg.eigvalsh(s)
linalg.eigvalsh(a) => linalg.eigvalsh(hermitian(a))
left, values, right = linalg.svd({t|x}, full_matrices=False); values, left @ right
left, values, right = linalg.svd(a); left * arange(1.0, 4.0) @ right
linalg.svdvals(c)
sum(exp(linalg.eigvals(a) / 2)) => sum(exp(linalg.eig(a)[0] / 2))
values, q = linalg.eig(a); sum(exp(values / 2)), abs(q) ** 2 @ abs(values)
linalg.pinv({t|x})
linalg.lstsq(t, v[:4])[0]
linalg.matrix_power(a, {3|-2})
linalg.matrix_norm(a, ord={"fro"|"nuc"|2})
linalg.vector_norm(x, axis=1, ord={2|3})
linalg.cross(x, k), linalg.outer(k, v), linalg.trace(c, offset=1), linalg.diagonal(c, offset=-1)
"""

# JAX's derivative of a complex `sign` is 0, and that of `acosh` has the wrong sign left of the imaginary axis.
COMPLEX = """
{log|log2|log10|sqrt|angle}(x)
sign(x) => x / abs(x)
acosh(x) => log(x + sqrt(x + 1) * sqrt(x - 1))
pow(x, y), 2**x, x ** (0.5 + 1j)
x.conj() * x.real, x.conjugate() * x.imag
x.imag *= y.real; x.real = y.imag; x => y.imag + 1j * x.imag * y.real
"""

REAL = """
{acosh|log|log2|log10|sqrt}(large)
{erf|erfc|lgamma|digamma}(x)
erfinv(unit)
ceil(x) * x, floor(x) * x, trunc(x) * x, sign(x) * x, angle(x) * x
{atan2|copysign|hypot|logaddexp|maximum|minimum|remainder|floor_divide}(x, k)
pow(large, y), 2**x, large**0.3
x % y, 3 % y, x // y * x, divmod(x, y)
nextafter(x, y) * x => x * x
clip(x, k - 1, y + 1), clip(x, max=0.2)
z * x, astype(x, complex128) * z, abs(z) * x, exp(1j * x)
{max|min|logsumexp}(c, axis={None|(0, 2)})
var(c, axis=(0, 1), correction=1, keepdims=True), std(x, correction=1), prod(c)
sort(c, axis=1, descending=True)
{smallest|largest}(v, 2).values => {sort(v)|sort(v)[::-1]}[:2]
take_along_axis(x, argsort(y), axis=1), v[argmax(w)], v[argmin(w)]
asarray(x), asarray([r, 2 * r]), asarray(x, copy=True), x.to_device(x.device) => x, stack([r, 2 * r]), x, x
full((2, 2), r), full_like(x, r)
linspace(r, k[0], 4)
meshgrid(k, v), tril(a), triu(c, k=1)
broadcast_to(k, (2, 3)), broadcast_arrays(x[:, :1], k), squeeze(expand_dims(x, axis=1), axis=1)
{convolve|correlate}(k, v, mode={"same"|"valid"})
einsum("ij,ij,j", x, y, k), einsum("...j,j->j...", c, k)

shift(x, (1, -2), edge={"clamp"|"wrap"|"mirror"|0.5}) => edged(x, 2, {"clamp"|"wrap"|"mirror"|0.5})[3:5, :3]
pad(x, 4, edge={"clamp"|"wrap"|"mirror"|0.5}) => edged(x, 4, {"clamp"|"wrap"|"mirror"|0.5})
gather(v, outside, edge={"clamp"|"wrap"|"mirror"|0.5})
    => edged(v, 2, {"clamp"|"wrap"|"mirror"|0.5})[outside + 2]
scatter(v, outside, w) => v.at[1].set(w[4]).at[4].set(w[3])
histogram(picks, 3, v[:4]) => zeros(3).at[picks].add(v[:4])
histogram(picks, 3, v[:4], identity=-9.0, combine=maximum) => full(3, -9.0).at[picks].max(v[:4])
histogram(picks, 3, v[:4], identity=1, combine=multiply) => stack([v[1], v[3], v[0] * v[2]])
reduce(x, 0, lambda f, g: f + g + f * g, axis=1) => prod(1 + x, axis=1) - 1
scan((v, w), (1, 0), affine) => lax.associative_scan(affine, (v, w))
reduce((v, w), (1, 0), affine) => [each[-1] for each in lax.associative_scan(affine, (v, w))]
for_each(3, x, lambda i, h: sin(h) * y + i) => loop(3, x, lambda i, h: sin(h) * y + i)
while_each(6, unit, lambda h: h < 2, lambda h: h * large)
    => loop(6, unit, lambda _, h: where(h < 2, h * large, h))
iterate_while(6, unit, lambda h: sum(h) < 20, lambda h: h * large)
    => loop(6, unit, lambda _, h: where(sum(h) < 20, h * large, h))
branch(r {>|<} 0, lambda: sin(x) * r, lambda: x * y) => where(r {>|<} 0, sin(x) * r, x * y)
jit(lambda h: sin(h) * y)(x) => sin(x) * y
stop_gradient(x) * sin(x)

x[:, picks], c[places % 2, 1:, places], x[-1, -1], v[None, 3:0:-1], list(x)
v[picks] = w[:4]; v => v.at[2].set(w[2]).at[0].set(w[1]).at[1].set(w[3])
v[distinct] {+|*|/}= k; v => v.at[distinct].set(v[distinct] {+|*|/} k)
x[mask] = r; x => where(mask, r, x)
x[x > y] = r; x => where(x > y, r, x)
x[0] = r; x[:, ::2] -= y[:, 1:]; x => x.at[0].set(r).at[:, ::2].add(-y[:, 1:])
v[1:] += v[:-1]; v[::-1] *= v; v => v = v.at[1:].add(v[:-1]); v * v[::-1]
view = x.T[1:]; view *= y[:, 0]; x, view
    => x = x.at[:, 1:].multiply(y[:, :1], unique_indices=True); x, x.T[1:]
reshape(x, (3, 2))[1] = k[:2]; x => x.reshape(3, 2).at[1].set(k[:2]).reshape(2, 3)
before = sin(x); x[...] = y; before * x => sin(x) * y
large **= y; large %= 0.7; large @= a; large => large**y % 0.7 @ a
x.flat[1:3] = k[:2]; x, x.flat[::2] => x = x.at[0, 1:].set(k[:2]); x, x.ravel()[::2]

x.sum(0), x.prod(1), x.mean(), x.var(1, ddof=1), x.std(0)
x.sum(1, where=mask), x.mean(1, where=mask), x.max(1, where=mask, initial=0), x.min(0)
x.cumsum(), x.cumprod(1), x.clip(-0.5, 0.5), x.round(1) * x
x.dot(k), a.trace(), a.diagonal(1), x.take(picks), x.repeat(2, 0)
c.T, c.mT, c.transpose(1, 0, 2), c.swapaxes(0, 2), c[:1].squeeze()
x.reshape(3, 2, order="F"), x.ravel(), x.flatten("F"), x.copy(), x.astype(complex128), x.view()
places.choose([x[:, :2], y[:, 1:], r]) => choose(places, [x[:, :2], y[:, 1:], r], mode="clip")
x.sort(); v.partition(2); x, v[2] => sort(x), sort(v)[2]
x.fill(r); v.put(distinct, k); x, v => full((2, 3), r), v.at[distinct].set(k)

fft.{rfft|ihfft}(v, n={4|7})
fft.rfftn(t), fft.fftshift(x), fft.ifftshift(v)
linalg.matrix_norm(c, ord={1|-inf|-2})
linalg.vector_norm(x, axis=1, ord={1|inf|-inf|-1})
linalg.norm(x), linalg.norm(c, 1, axis=(1, 2))
linalg.matmul(x, a), linalg.matrix_transpose(x), linalg.tensordot(x, y), linalg.vecdot(x, y)
linalg.lstsq(t, t[:, :2] ** 2)[:2]
linalg.lstsq(x, k[:2])[0]
linalg.qr(a, mode="complete")[1] ** 2
linalg.qr(x)[1] ** 2 => (linalg.qr(x[:, :2])[0].T @ x) ** 2
linalg.svd(t)[1] => linalg.svdvals(t)
linalg.pinv(t[:, :2] @ x, rtol=1e-9)
"""

# Ties, kinks and the ends of domains. Every element is compared, except where JAX gives NaN.
# JAX's `hypot` loses its curvature where the sides are equal.
KINKS = """
{abs|sign|floor|round|square|log1p|reciprocal}(kinks)
{sqrt|log}(kinks[1:])
{asin|acos|atanh}(kinks[:4])
acosh(kinks[3:])
remainder(kinks, others + 2)
{maximum|minimum|logaddexp|atan2|copysign}(kinks, others)
hypot(kinks, others) => concat([sqrt(kinks[:1] ** 2 + others[:1] ** 2), hypot(kinks[1:4], others[1:4]),
    sqrt(kinks[4:] ** 2 + others[4:] ** 2)])
maximum(kinks, 0), minimum(1, kinks)
clip(kinks, {0, 1|0, 0|others, 2})
pow(bases, powers)
kinks ** {0|1|2|3|0.0|1.0|2.0}
kinks[1:] ** {0.5|1.5}
0.0 ** powers
where(kinks > 0, kinks, 0)
where(kinks > 0, {sqrt|log}(kinks), 0) => where(kinks > 0, {sqrt|log}(where(kinks > 0, kinks, 1)), 0)
{max|min}(ties, axis={None|1})
{sort(ties)|logsumexp(ties, axis=1)}
sort(ties, descending=True) => take_along_axis(ties, argsort(ties, descending=True), axis=1)
{smallest|largest}(ties, 2).values => {-lax.top_k(-ties, 2)|lax.top_k(ties, 2)}[0]
histogram(picks, 3, ties[0], identity=-9.0, combine=maximum) => full(3, -9.0).at[picks].max(ties[0])
{prod|cumulative_prod}(holes, axis=1)
reduce(holes, 1, multiply, axis=1) => prod(holes, axis=1)
{var|std}(origin)
{tanh(far)|logaddexp(far, 0)|logsumexp(far)|erf(far)}
logsumexp(where(kinks > 0, kinks, -inf))
linalg.vector_norm({origin|kinks}, ord={1|2|inf})
linalg.det({singular|singular4|singular[:2, :2]})
sum(linalg.{eigvalsh|svdvals}(repeated + repeated.T) ** 2)
{abs|angle|square}(axes)
sign(axes) => concat([zeros(1), axes[1:] / abs(axes[1:])])
axes ** {2|1}
prod(axes)
astype(kinks, {float32|float16})
apply_filter("pixel(row, col) * pixel(row, col + 1)", astype(holes[None], float32))
    => astype(holes * holes[array([1, 2, 2])], float32)[None]
astype(astype(kinks, int32), float64) * kinks
"""

# The shapes of these depend on the data, so they cannot be batched.
SELECTIONS = """
x[x > y]
x[x > y] *= r; x => where(x > y, x * r, x)
x[mask] = y[mask] ** 2; x => where(mask, y**2, x)
v[nonzero(w > 0)]
repeat(k, picks[:3])
v.compress(w > 0)
{unique_values(v)|unique_all(v).values|unique_counts(v).values|unique_inverse(v).values} => sort(v)
"""

NUMPY_REAL_AND_COMPLEX = """
dot(x, a), vdot(x, y), inner(x, y), outer(k, v)
kron(x, k), matvec(x, k), vecmat(k, a), cross(x, y)
polyval(k, x), vander(k, 4)
{cov|corrcoef}(t.T)
{nanmean|nanvar}(gaps, axis=1)
average(x, axis=1, weights=large), trapezoid(v, rising)
"""

NUMPY = """
{cbrt|i0|sinc|fabs}(x)
deg2rad(x), degrees(x), rad2deg(x), radians(x), rint(x) * x, around(x, 1) * x
{fmax|fmin|fmod|logaddexp2|heaviside}(x, k)
float_power(large, y), power(large, y), divmod(x, y), modf(3 * x)
ldexp(x, picks[:3]), frexp(5 * x)[0]
nan_to_num(gaps), unwrap(4 * v), sort_complex(z)
add.reduce(x, 1), multiply.accumulate(x, 1), subtract.outer(k, v) => sum(x, 1), cumprod(x, 1), k[:, None] - v
{add|maximum}.at(v, picks, w[:4]); v => v.at[picks].{add|max}(w[:4])
add.reduceat(v, array([0, 2])) => stack([v[:2].sum(), v[2:].sum()])
multiply(x, y, out=x, where=mask); x => where(mask, x * y, x)
sum(x, 0), prod(x, 1), mean(x), var(x, ddof=1), std(x, 1)
max(x, 0), min(x, 1), amax(x), amin(x), ptp(x, 1), clip(x, -0.5, y), round(x) * x
cumsum(x), cumprod(x, 1), cumulative_sum(v), cumulative_prod(k), diff(x), ediff1d(v)
median({v|t, axis=0})
quantile(v, array([0.3, 0.8]), method={"linear"|"lower"|"midpoint"|"nearest"})
quantile(v, unit[0])
percentile(t, 40, axis=0)
{nansum|nanprod|nanmax|nanmin|nanstd|nanmedian|nancumsum|nancumprod}(gaps, axis=1)
nanquantile(gaps, 0.3, axis=1), nanpercentile(gaps, 70)
sort(x), partition(v, 2)[2], sum(partition(v, 2)[:2] ** 2)
interp(2 * x, rising, w)
interp(2 * x, rising, w, period=2.5)
gradient(t), gradient(v, 0.3)
gradient(v, rising)
cov(x, y, aweights=large[0])
bincount(picks, v[:4], 3) => bincount(picks, v[:4], length=3)
histogram(v, 3, (-2, 2), weights=w)[0]
histogram2d(v, w, 2, [(-3, 3)] * 2, weights=rising)[0], histogramdd(t, 2, [(-3, 3)] * 3, weights=v[:4])[0]
histogram_bin_edges(v, 3)
polyadd(k, v), polysub(k, v), polymul(k, v), polyder(v), polyint(k)
polydiv(v, k)[0]
polyfit(rising, w, 2)
poly(k)
convolve(v, k), correlate(v, k), einsum("ij,kj", x, y), tensordot(x, a, 1), trace(a)
pad(x, ((1, 2), (4, 0)), {"edge"|"wrap"|"reflect"|"symmetric"|"linear_ramp"|"mean"|"median"|"maximum"|"minimum"})
pad(v, 3, "reflect", reflect_type="odd"), pad(v, 1, constant_values=2)
linspace(k, x, 3), logspace(r, 1, 3), geomspace(large[0, 0], 9, 4)
array([[r, 1], [2, r]]), asarray(x), copy(x), astype(x, complex128), full(2, r), full_like(x, r)
real(z), imag(z), angle(z, deg=True)
append(x, y), concatenate([x, y], 1), stack([x, y]), block([[x, y]]), column_stack([k, a])
hstack([x, y]), vstack([x, k]), dstack([x, y]), unstack(x)
split(t, 2), array_split(v, 2), hsplit(x, 3), vsplit(x, 2), dsplit(c, [1])
atleast_1d(r), atleast_2d(k), atleast_3d(x), broadcast_to(k, (2, 3)), broadcast_arrays(r, k), meshgrid(k, k)
reshape(x, -1), ravel(x), squeeze(expand_dims(x, 0)), resize(x, (4, 2)), tile(k, 2), repeat(x, 2)
transpose(c), matrix_transpose(x), swapaxes(c, 0, 1), moveaxis(c, 0, 2), rollaxis(c, 2)
flip(x), fliplr(x), flipud(x), rot90(x), roll(x, 2)
diag(k, 1), diag(a), diagflat(k), diagonal(a, 1), tril(a), triu(a)
take(v, outside, mode="wrap"), take_along_axis(x, places, 1), delete(v, 1), insert(v, 2, r)
where(mask, x, y), select([x > 0, y > 0], [x, y], r), choose(places, [x[:, 1:], y[:, 1:], r], mode="clip")
piecewise(v, [v < 0], [sin, lambda h: h * h]) => where(v < 0, sin(v), v * v)
apply_along_axis(lambda h: h * h[0], 1, x), apply_over_axes(sum, c, (0, 2))
put(v, distinct, k); fill_diagonal(a, k); v, a => v.at[distinct].set(k), fill_diagonal(a, k, inplace=False)
put_along_axis(x, places[:, :1], r, 1); x => put_along_axis(x, places[:, :1], r, 1, inplace=False)
fft.{fft2|ifft2|rfft2|irfft2}(t)
linalg.{cond(a)|cond(a, "fro")|multi_dot([x, a, t.T])|tensorinv(a, 1)|tensorsolve(a, k)}
linalg.eigvalsh(s, "U")
linalg.eigvalsh(a, "U") => linalg.eigvalsh(hermitian(a.T))
linalg.lstsq(t, v[:4])[:2]
"""

# At 0, JAX's `ldexp` has the slope 1 whatever the exponent, and its `i0` has no curvature.
NUMPY_KINKS = """
{cbrt|fabs|sinc|nan_to_num}(kinks)
i0(kinks) => where(kinks == 0, 1 + kinks**2 / 4, i0(kinks))
{fmax|fmin|logaddexp2|heaviside}(kinks, others)
ldexp(kinks, 3), frexp(kinks)[0] => kinks * 8, frexp(kinks)[0]
{median|nanmax|ptp}(ties, axis=1)
quantile(ties, 0.4, axis=1)
interp(kinks, array([-1.0, 0.0, 2.0]), others[:3])
nanprod(holes, axis=1)
polyval(others, kinks)
"""

NUMPY_SELECTIONS = """
compress(w > 0, v), extract(w > 0, v)
place(x, mask, k); x => place(x, mask, k, inplace=False)
trim_zeros(v * (arange(5) % 4 > 0)) => v[1:4]
unique(v), unique_values(v), unique_all(v)[0], unique_counts(v)[0], unique_inverse(v)[0] => [sort(v)] * 5
union1d(v, k), setxor1d(v, k), setdiff1d(v, k), intersect1d(v, v)
    => *[sort(append(v, k))] * 2, sort(v), sort(v)
sum(exp(roots(k))) => sum(exp((-k[1] + array([1, -1]) * sqrt(k[1] ** 2 - 4 * k[0] * k[2] + 0j)) / (2 * k[0])))
"""


class Case(NamedTuple):
    # "fw" or "np".
    namespace: str
    source: str
    jax_source: str
    is_complex: bool = False
    is_kinked: bool = False
    can_batch: bool = True

    def __str__(self):
        return f"{self.namespace}{' complex' * self.is_complex}: {self.source}"

    @property
    def variables(self):
        names = {node.id for node in ast.walk(ast.parse(self.source)) if isinstance(node, ast.Name)}
        return [name for name in INPUTS if name in names]

    def inputs(self, seed=0):
        return [draw_input(name, seed, self.is_complex) for name in self.variables]


def draw_input(name, seed, is_complex):
    if name in KINKED:
        return numpy.roll(KINKED[name], seed, axis=0)
    # Unlike a Generator, this gives the same numbers in every version of NumPy.
    rng = numpy.random.RandomState([seed, *name.encode()])

    def draw(*shape):
        real, imaginary = rng.uniform(-1.6, 1.6, (2, *shape))
        return real + 1j * imaginary if is_complex else real

    return numpy.asarray(SMOOTH[name](draw))


def choices(text):
    pieces = re.split(r"[{}]", text)
    options = [piece.split("|") if number % 2 else [piece] for number, piece in enumerate(pieces)]
    return ["".join(chosen) for chosen in itertools.product(*options)]


def cases(namespace, table, **kind):
    # An indented line continues the one before.
    for line in filter(None, re.sub(r"\n +", " ", table).splitlines()):
        ours, _, theirs = line.partition(" => ")
        sources, twins = choices(ours), choices(theirs or ours)
        for pair in zip(sources, twins * len(sources) if len(twins) == 1 else twins, strict=True):
            yield Case(namespace, *pair, **kind)


CASES = [
    *cases("fw", REAL_AND_COMPLEX + REAL),
    *cases("fw", REAL_AND_COMPLEX + COMPLEX, is_complex=True),
    *cases("fw", KINKS, is_kinked=True),
    *cases("fw", SELECTIONS, can_batch=False),
    *cases("np", NUMPY_REAL_AND_COMPLEX + NUMPY),
    *cases("np", NUMPY_REAL_AND_COMPLEX, is_complex=True),
    *cases("np", NUMPY_KINKS, is_kinked=True),
    *cases("np", NUMPY_SELECTIONS, can_batch=False),
]


def leaves(tree):
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, tuple | list) else [tree]


def program(source, variables, names):
    """A function from the variables to a list of results. It copies them first, if it may assign to them."""
    *statements, result = source.split("; ")
    copies = [f"{name} = {name}.copy()" for name in variables if statements]
    scope = names | {
        "affine": lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]),
        "diagonal_of": names["linalg"].diagonal,
    }
    exec(f"def run({', '.join(variables)}): {'; '.join([*copies, *statements, f'return {result}'])}", scope)  # noqa: S102
    run = scope["run"]
    return lambda *inputs: leaves(run(*inputs))


def pattern(like, salt):
    """Numbers with no symmetry, of an array's shape and type."""
    count = numpy.arange(1.0, numpy.prod(like.shape, dtype=int) + 1).reshape(like.shape)
    phases = numpy.exp(1j * (count**2 * 0.7 + salt))
    return numpy.asarray(phases if like.dtype.kind == "c" else phases.real, like.dtype)


def derivatives(library, xp, case, function, inputs):
    """A function's results and its derivatives along fixed directions, by Fusewire or JAX. Each is a list of arrays."""

    def inner(arrays, salt):
        return [xp.real(x * xp.asarray(pattern(x, salt + number))) for number, x in enumerate(arrays)]

    def loss(*inputs):
        # The square gives a linear function a second derivative. At a kink it would spread infinities.
        terms = inner(function(*inputs), 0.3)
        return sum(xp.sum(term if case.is_kinked else term * (term + 1)) for term in terms)

    every = tuple(range(len(inputs)))
    directions = tuple(xp.asarray(pattern(x, 1.1 + number)) for number, x in enumerate(inputs))
    gradient = library.grad(loss, every)
    values, forward = library.jvp(function, tuple(inputs), directions)
    reverse, forward_of_reverse = library.jvp(gradient, tuple(inputs), directions)
    slope = lambda *inputs: sum(map(xp.sum, inner(gradient(*inputs), 1.1)))
    return {
        "value": values,
        "forward": forward,
        "reverse": reverse,
        "forward of reverse": forward_of_reverse,
        "reverse of reverse": library.grad(slope, every)(*inputs),
    }


def summary(case, arrays):
    """The numbers that are recorded of some arrays: all of them at a kink, and otherwise two projections."""
    flat = [numpy.asarray(x).ravel() for x in arrays]
    numbers = numpy.concatenate([numpy.r_[x.real, x.imag] if x.dtype.kind == "c" else x for x in flat])
    numbers = numbers.astype(float)
    if case.is_kinked:
        return numbers
    return numpy.array([numbers @ pattern(numbers, salt) for salt in (0.5, 2.0)])
