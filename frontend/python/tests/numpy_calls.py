"""Calls of `fusewire.numpy` as a program would write them, to be compared with NumPy. `scene` gives the names' values.

Some are errors in NumPy, and some change their arguments.
"""

import numpy
from like_numpy import sample

TYPES = ["f8", "f4", "i8", "i4", "u1", "i2", "?"]


def scene(random):
    m, n, k = map(int, random.integers(3, 7, 3))
    own, other = random.choice(TYPES, 2)
    odd = sample(random, (m, n))
    odd.flat[random.permutation(odd.size)[:5]] = [numpy.nan, numpy.inf, -numpy.inf, 0.0, -0.0]
    square = random.normal(size=(n, n))
    return {
        "m": m,
        "n": n,
        "k": k,
        # Of any real type.
        "x": sample(random, (m, n), own),
        "y": sample(random, (m, n), other),
        "v": sample(random, n, own),
        "w": sample(random, n, other),
        "t": sample(random, (k, m, n), own),
        # Of floats, of complex numbers and of integers.
        "a": sample(random, (m, n)),
        "b": sample(random, (m, n)),
        "u": sample(random, n),
        "single": sample(random, (m, n), "f4"),
        "odd": odd,
        "z": sample(random, (m, n), "c16"),
        "p": sample(random, (m, n), "i8"),
        "q": sample(random, (m, n), "i4"),
        # A mask, indices that suit any axis, and matrices that are far from singular.
        "mask": sample(random, (m, n), "?"),
        "i": random.integers(-3, 3, 7),
        "j": random.integers(0, 3, (m, n)),
        "A": square + 2 * n * numpy.eye(n),
        "S": square @ square.T + numpy.diag(numpy.arange(1.0, n + 1)),
        "tall": random.normal(size=(n + 3, n)),
    }


def _lines(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split("; ")]


# These give NumPy's very bits.
EXACT = _lines("""
np.array([1, 2.5]); np.array([[1, 2], [3, 4]], float); np.array([[1, 2], [3]]); np.array(x); np.array(3, ndmin=2)
np.array([v, w]); np.array([[u[0], 1], [2, single[0, 0]]]); np.array([single[0, 0], 1.0]); np.array([True, 2]); np.array([])
np.array([v, [1] * n]); np.array([300], np.uint8); np.array([1.9, -1.9], int); np.array([1j, 2]); np.array([1j], float)
np.array(range(n)); np.array(x, copy=None); np.array([[], []]); np.array([2**63]); np.array(x.T.flat); np.array([u, u[1:]])
np.asarray(x); np.asarray(x, np.float32); np.asanyarray((1, 2)); np.asarray(a, int, copy=False); np.asarray(a[0, 0])
np.ascontiguousarray(x.T); np.ascontiguousarray(x); np.asfortranarray(x).strides; np.asfortranarray(x.T)
np.asarray_chkfinite(a); np.asarray_chkfinite(odd); np.copy(x); np.copy(x[1:]); np.copy([1, 2]); np.astype(p, np.float32)
np.from_dlpack(a) + 0; np.zeros(n); np.zeros((m, n), int); np.zeros([m, 0], bool); np.zeros(-1); np.zeros(2.0); np.zeros(np.abs(-n))
np.ones((m, n), "f4", "F"); np.ones(()); np.empty((m, n), np.int32) * 0; np.ndarray((m, n), dtype=np.int8) * 0
np.full((m, n), 7); np.full((m, n), v); np.full(n, 2.5, int); np.full(n, a[0, 0]); np.full((m, n), [1] * n, float)
np.zeros_like(x); np.ones_like([1, 2], float); np.empty_like(p) * 0; np.zeros_like(x, shape=(2, 2)); np.full_like(p, 2.5); np.full_like(a, u)
np.eye(n); np.eye(m, n, 1, int); np.identity(n, bool); np.tri(m, n, -1); np.tril(x); np.triu(t, 1); np.triu(v, -1)
np.arange(n); np.arange(1, 2, 0.1); np.arange(n, -3, -2); np.arange(0, 1, 0.1, np.float32); np.arange(5, 1); np.arange(n, dtype=float)
np.arange(stop=n); np.arange(0.5, 4, dtype=int); np.arange(p[0, 0] + 13); np.arange(1, 2, 0)
np.linspace(0, 1); np.linspace(-1, 2.3, n, False); np.linspace(0, 1, n, retstep=True); np.linspace(u, 9, k, axis=1); np.linspace(0, 1, -1)
np.linspace(a.min(), a.max(), k); np.linspace(-3, 10, k, dtype=int); np.linspace(2, 3, 1); np.linspace(2, 3, 0); np.linspace(single[0], 1, k)
np.meshgrid(v, [1, 2]); np.meshgrid(v, w[1:], u[:2], indexing="ij"); np.meshgrid(v, w, sparse=True); np.meshgrid(v); np.meshgrid(v, indexing="x")
np.mgrid[0:m, 1:n]; np.mgrid[-1:1:5j, 0:n]; np.mgrid[0:1:0.1]; np.mgrid[0:1:0.3, :2.0]; np.ogrid[:m, 0:n:2]; np.ogrid[0:1:4j]
np.r_[0:3, 7, v]; np.r_[x, y]; np.r_["1", x, y]; np.r_["0,2", v, w]; np.r_[single[0], 1.5, 0:1:3j]; np.c_[v, w]; np.c_[x, x[:, 0]]; np.c_[1, 2.0]
np.indices((m, n)); np.indices((m, n), float, True); np.fromfunction(lambda i, j: i * (j + 2) % n / m, (m, n))
np.fromfunction(lambda i, j: i, (m, n), dtype=np.int32); x[np.ix_([0, 2], mask[0])]; np.ix_(x); list(np.ndenumerate(x[:2, :2]))
np.diag_indices(n); np.diag_indices_from(A); np.diag_indices_from(tall); np.tril_indices(m, -1, n); np.triu_indices(n, 1)
np.tril_indices_from(x); np.triu_indices_from(x, 1); np.mask_indices(n, np.triu, 1)
np.unravel_index(a.argmax(), a.shape); np.unravel_index(j * 3, (m, n), "F"); np.unravel_index(m * n, (m, n))
np.ravel_multi_index((j, j[0]), (m, n)); np.ravel_multi_index((i, i), (2, 3), ("wrap", "clip"), "F"); np.ravel_multi_index(([m], [0]), (m, n))
np.reshape(x, (n, -1)); np.reshape(t, (m, -1), order="F"); np.reshape(x.T, -1, order="A"); np.reshape(x, 1); np.ravel(x); np.ravel(x, "F")
t.transpose(1, 2, 0).ravel("K"); x.flatten("F"); np.transpose(t); np.permute_dims(t, (1, 0, 2)); np.matrix_transpose(t)
np.swapaxes(t, 0, -1); t.swapaxes(0, 3); np.moveaxis(t, 0, -1); np.rollaxis(t, 2); np.rollaxis(t, 0, 3); np.rollaxis(t, 0, -1)
np.squeeze(x[None, :1]); np.squeeze(x, 0); np.expand_dims(x, -1); np.expand_dims(x, (0, 2)); np.expand_dims(x, 3); np.expand_dims(2.0, 0)
np.atleast_1d(1, v); np.atleast_2d(v); np.atleast_3d(1, v, x, t); np.broadcast_to(v, (m, n)); np.broadcast_to(x, n)
[each + 0 for each in np.broadcast_arrays(v, x, 2)]; np.broadcast_shapes((m, 1), n); np.unstack(x, axis=1)
np.flip(t); np.flip(v); np.flipud(x); np.fliplr(x); np.fliplr(v); [np.rot90(t, turns, (2, 0)) for turns in range(-1, 3)]; np.rot90(v)
np.roll(v, 2); np.roll(x, -1, 1); np.roll(x, 0, 0); np.roll(x, 5); np.roll(x, (1, -2), (0, 1)); np.roll(x, p[0, 0], -1); np.roll(x, 1, 2)
np.tile(v, 2); np.tile(x, (2, 1, 3)); np.tile(2.5, n); np.repeat(x, 2, 0); np.repeat(3, n); v.repeat(j[0]); np.repeat(x, [2], 1)
np.resize(x, (7, 8)); np.resize(x, 2); np.resize(x[:0], 3); [np.diagonal(x, offset) for offset in (-7, -1, 0, 2, 7)]; t.diagonal(1, 2, 0)
np.diag(v); np.diag(v, 2); np.diag(v, -1); np.diag(x.T, 1); np.diag(t); np.diagflat(x[:2], 1); np.diag(odd[0])
[np.shares_memory(x, each) for each in (x.T, y, x[:0])]; np.shares_memory(v[::2], v[1::2]); np.may_share_memory(v[1:], v[:2])
np.concatenate((x, y)); np.concatenate([x, [[1]] * m], 1); np.concat((x, v), None); np.concatenate(t); np.concatenate((x, v)); np.concatenate([])
np.concatenate((p, q), dtype=float); np.concatenate((a, b), dtype=int); np.concatenate((u[:1], u[:-1]), out=b[0]); np.concatenate((1, 2))
np.stack((x, y), -1); np.stack([1, 2.5]); np.stack((x, v)); np.stack(each for each in x); np.hstack((v, 1, w)); np.hstack((x, y))
np.vstack((v, x)); np.dstack((x, y)); np.column_stack((v, x.T)); np.block([[x, y], [v, w]]); np.block([1, v]); np.block([[x], y]); np.block((x, y))
np.append(v, 1.5); np.append(x, [v], 0); np.append([], x); np.split(x, [1, 2], 1); np.split(x, m); np.split(x, 7); np.array_split(v, 4)
np.array_split(v, 0); np.hsplit(x, [2]); np.vsplit(x, j[0, :1]); np.vsplit(v, 1); np.dsplit(t, n)
np.delete(x, 1, 0); np.delete(x, -1); np.delete(x, np.s_[::2], 1); np.delete(v, np.s_[1:2]); np.delete(x, i[:2], 1); np.delete(v, mask[0])
np.delete(v, []); np.delete(v, n); np.delete(u, u.argmin()); np.insert(v, 0, 1); np.insert(x, 1, x[:, 0], 1); np.insert(u, -1, [7, 8])
np.insert(u, i, np.arange(7)); np.insert(a, [1], [[7]] * m, 1); np.insert(a, [0, 2], 9, 0); np.insert(u, np.s_[1:3], 5); np.insert(u, n + 1, 0)
np.insert(u, [1], [7, 8]); np.trim_zeros(np.r_[0, 0, 1, u, 2, 0]); np.trim_zeros(np.r_[0, 1, 0], "b"); np.trim_zeros(u * 0); np.trim_zeros([0, 1, 0])
np.where(mask, x, y); np.where(mask, single, 0.5); np.where(x, 1, [2.5] * n); np.where(mask); np.where(mask, x); np.where(True, 1, 2)
np.nonzero(x); np.nonzero(1); np.flatnonzero(x); np.argwhere(x); np.argwhere(1); np.extract(mask, x); x.compress([0, 1, 1], 1); np.compress(mask, x)
np.take(x, i); x.take(i, 1); np.take(x, 1, 0); np.take(v, p, mode="wrap"); np.take(v, p, mode="clip"); np.take(v, [n]); np.take(v, u); np.take(v, [])
np.take_along_axis(x, j, 1); np.take_along_axis(x, i, None); np.choose(j, [x, 1, v]); p.choose([a, b], mode="clip"); np.choose(j - 3, [1, 2, 3])
np.select([a > 1, b > 0], [single, 2.5], -1); np.select([mask], [x]); np.select([a], [a]); np.select([mask], [])
np.sort(x); np.sort(odd, None); np.sort(x, 0, "stable"); np.argsort(x, 0, "stable"); x.sort(0); x[::-1, 0].sort()
np.searchsorted(np.sort(u), a); np.sort(u).searchsorted(0.5, "right"); np.searchsorted(u, [0, 1], sorter=np.argsort(u))
np.copyto(a, y); np.copyto(a, 2, where=mask); np.copyto(p, a); np.copyto(p, a, "unsafe"); np.copyto(single, 0.1); np.copyto([1], 2)
np.put(a, [0, -1, 4], [7, 8]); a.T.put(1, 9); np.put(u, [9], 1, "wrap"); np.put(u, [9], 1); np.put_along_axis(a, j[:, :1], 9, 1)
np.putmask(a, mask, [1, 2]); np.putmask(a, mask, b); np.putmask(a, mask[0], 1); np.place(a, mask, [7, 8, 9]); np.place(a, a < 99, [])
np.fill_diagonal(a, 9); np.fill_diagonal(a.T, [7, 8]); np.fill_diagonal(tall, u); np.fill_diagonal(tall, 1, True); np.fill_diagonal(u, 1)
np.fill_diagonal(t[:3, :3, :3], 1); a[1:].fill(3); a.fill(u)
np.sum(x); np.sum(t, (0, 2)); np.sum(x, 0, float, None, True); np.sum([[1, 2], [3, 4]], 1); np.sum(x, 2); np.sum(a, where=mask, initial=2)
np.sum(a, 0, out=u); np.sum([a[0, 0], b[0, 0]]); np.prod(x[:3], 0); np.prod(x.shape); np.min(x, 1); np.max(odd); np.amin(x[:0]); np.amax(a, initial=1)
np.argmin(x); np.argmax(x, 0); np.all(x, 0); np.any([0, 1]); np.count_nonzero(x); np.count_nonzero(x, 1, keepdims=True)
np.cumsum(x); np.cumprod(x[:3], 0); np.cumulative_sum(v, include_initial=True); np.cumulative_prod(a, axis=1); np.diff(x); np.diff(a, 2, 0)
np.diff(u, prepend=0, append=[1, 2]); np.diff(1)
np.dot(x, w); np.dot(t, y.T); np.dot(x, t.transpose(0, 2, 1)); np.dot(t, t.transpose(0, 2, 1)); np.dot(2, single); np.dot([1, 2], [3, 4]); np.dot(v, v[1:])
np.dot(a, u, b[:, 0].copy()); np.matmul(t, w); np.matmul(2, x); np.vdot(z, z); np.inner(x, t); np.inner(v, w); np.inner(2, x); np.outer(x, w); np.outer([1, 2], 3)
np.vecdot(z, a); np.vecdot(z[0], z[1]); z @ z.T; z.T @ z[:, 0]; z.astype("c8") @ single[0]; np.max(t, (-1, 1)); np.sum(t, (1, 1))
np.cumsum(t, (0, 1)); np.matvec(t, w); np.vecmat(z[:, 0], z); np.tensordot(t, y); np.tensordot(t, y, (1, 0)); np.tensordot(v, w, 0)
np.kron(x, y); np.kron(v, x); np.cross(a[:, :3], u[:3]); np.cross(a[:3], b[:3], axis=0); np.cross(u[:2], [1, 2]); np.cross(p[:, :2], u[:3]); np.cross(u[:1], u[:1])
np.trace(x); t.trace(1, 1, 2); np.einsum("ij,kj", a, b); np.einsum(a, [0, 1], [1] * n, [1], [0]); np.einsum("ij->j", a, out=u)
np.einsum_path("ij,jk,k", a, A, u)[1]; np.convolve(u, [1, 2]); np.correlate(u, u[:2], "same")
np.clip(x, 1, 2); np.clip(q, -0.5, None); np.clip(a, u, 2, a); np.clip(odd, max=1); np.clip(5, 0, 3); np.clip(a, [0] * n, 1)
np.round(a); np.around(a / 7, 2); np.round(2.567, 1); np.round(p * 7, -1); np.fix(a); np.real(z); np.imag(z); np.real(2j); np.imag(a)
np.iscomplex(z); np.isreal(z); np.real_if_close(a + 1e-18j) + 0; np.real_if_close(z); np.isposinf(odd); np.isneginf(odd)
np.nan_to_num(odd); np.nan_to_num(odd, False, 7, 8, 9); np.nan_to_num(odd + 1j); np.nan_to_num(p)
np.isclose(odd, odd + 1e-9); np.isclose(odd, odd[::-1], 0.5, 1, True); np.isclose(x, 1); np.isclose(1, 1.0); np.isclose(odd, np.inf)
np.allclose(a, a + 1e-9) is True; np.allclose(a, b); np.array_equal(x, x.tolist()); np.array_equal(x, v); np.array_equal(odd, odd, True)
np.array_equiv(v, [v, v]); np.array_equiv(v, v[1:])
np.apply_along_axis(np.sort, 1, t[:2]); np.apply_along_axis(lambda r, c: r[0] * c, 0, a, 2); np.apply_along_axis(np.diag, 0, x[:, :2])
np.apply_over_axes(np.sum, t, [0, -1]); np.piecewise(a, [a < 0, a > 1], [np.negative, 7, lambda r: r * r]); np.piecewise(u, u > 0, [1])
np.piecewise(u, [u > 0], [1, 2, 3]); np.vectorize(lambda r, s: r if r > s else np.abs(s))(a, 1.0); np.vectorize(otypes=[float])(abs)(p)
np.vectorize(divmod)(p, 3)
np.add(a, u, out=b); np.multiply(a, a, a); np.add(a, 1, out=p); np.add(a, 1, out=p, casting="unsafe"); np.add(u, 1, out=(a,)); np.add(a, 1, out=u)
np.divide(a, b, out=odd, where=b != 0); np.sqrt(abs(a), a); np.add(p, q, dtype=np.float32); np.add(a, b, dtype=int); np.less(a, b, dtype=bool)
np.add([1, 2], (3, 4)); np.add(single, 0.1); np.add(single, np.sqrt(2.0)); np.add(1, 2, dtype=float); np.add(x, v[1:]); np.add(a, 1, out=[0])
np.divmod(p, 5, out=(p, j)); np.modf(a, a, b); np.sqrt(2.0); np.maximum(1, 2); np.power(2, -1); np.isnan(1.0); np.divmod(7, 2); np.fmod(7, q)
np.add.outer(v, x); np.subtract.outer([1, 2], u); np.sin.outer(u, u); np.add.reduce(x); np.multiply.reduce(a, 1, keepdims=True)
np.maximum.reduce([x, y]); np.minimum.reduce(a, None, initial=-1); np.maximum.reduce(a[:0]); np.logical_and.reduce(a); np.logical_xor.reduce(mask, (0, 1))
np.bitwise_and.reduce(q, where=mask); np.bitwise_or.reduce(q[:0]); np.fmax.reduce(odd, 1); np.subtract.reduce(a, 1); np.subtract.reduce(u, initial=1)
np.subtract.reduce(a, None); np.sin.reduce(u); np.add.accumulate(x, 1); np.multiply.accumulate(u); np.maximum.accumulate(x); np.fmin.accumulate(odd)
np.logical_or.accumulate(mask, 1); np.subtract.accumulate(a); np.add.reduceat(x, [0, 2, 2, 1], 1); np.maximum.reduceat(u, j[0]); np.add.reduceat(u, [n])
np.add.at(u, i, 1); np.add.at(a, (j, j[0]), b); np.subtract.at(a, i, u); np.add.at(a, np.s_[1:], 2); np.add.at(a, mask, 1); np.add.at(u, [n], 1)
np.bitwise_or.at(p, i, q[0]); np.minimum.at(q, i, 1); np.add.at(mask, i, True); np.add.at(p, i, 1.5)
[np.add.at(c, j, 1) or np.subtract.at(c, j, p) or c for c in [np.zeros(3, np.uint8)]]
np.maximum.at(u, j, a); np.multiply.at(a, i, 2); np.negative.at(u, i); np.divide.at(u, i, 2); np.logical_or.at(mask, i, mask[0].copy()); np.add.at(u, i)
(np.add.nin, np.modf.nout, np.add.identity, np.maximum.identity, np.abs.__name__, repr(np.mod), isinstance(np.sin, np.ufunc))
np.float32(0.1); np.float64(p); np.int_([1.5, 2]); np.uint8(300); np.int32(a[0, 0]); np.complex128(1, 2); np.bool_(2); np.float64("1.5")
[isinstance(each, kind) for each in (a, a[0, 0], q[0, 0], np.float32(1), 1.0) for kind in (np.ndarray, np.generic, np.floating, np.integer, np.float32)]
[np.isscalar(each) for each in (a, a.sum(), np.asarray(1), 1, "s", [1])]; [np.issubdtype(x.dtype, kind) for kind in (np.number, np.inexact, np.float32)]
(single.dtype == np.float32, single.dtype.type == np.float32, np.dtype(np.intc), np.finfo(np.float32).eps, np.iinfo(np.int16).max)
(np.result_type(x, 1.0, np.int8), np.can_cast(x, np.float32), np.shape(x), np.ndim(t), np.size(x, 1), np.iscomplexobj(z), np.iterable(a.sum()))
(np.array2string(a, precision=1), np.array_str(x), np.array_repr(x)); np.frombuffer(x.tobytes(), x.dtype); np.fromiter(range(n), float)
np.fromstring("1 2", sep=" "); np.loadtxt(["1 2", "3 4"], unpack=True); np.genfromtxt(["1,", "3,4"], delimiter=",")
(x.strides, t.T.strides, x[::-2].strides, x.base is None, x[1:].base is x); [each.flags[key] for each in (x, x.T, x[:, ::2]) for key in "CFOW"]
x.flat[4]; x.T.flat[1::3]; x.flat[i]; x.flat[m * n]; list(x[:2].T.flat); a.flat.__setitem__(np.s_[::2], [7, 8]); setattr(a.T, "flat", [1, 2, 3])
(x.item(4), x.item(1, 2), x.item((0, -1))); x.view(); a.view(np.int64) + 0; z.view(float) + 0; a[:, :2].copy().view(complex) + 0; mask.view("u1") + 0
q.view("u1") + 0; q[:, :2].copy().view("i8") + 0; q[0, :3].view("i8"); a.astype(int, casting="safe"); a.copy("F"); v * range(n)
[0] * np.abs(-n); {np.abs(-2): 1, np.sqrt(0.25): 2}[0.5]; hash(a); (f"{np.sqrt(2.0):.3f}", list(range(np.max(j))), np.floor(2.5).is_integer())
np.gcd.reduce(p * 6); np.lcm.reduce(j + 1, 1); np.minimum.accumulate(odd, 1); np.ldexp(a, q)
[c.partition(1) or c[:, 1] for c in [a.copy()]]; np.take_along_axis(a, a.argpartition(1), 1)[:, 1]; np.searchsorted(np.sort(odd, None), odd)
np.max(z); z.min(0); np.argmax(np.round(z), 1); z.argmin(); np.argmin(odd + 1j); np.argmax(a, (0, 1)); a.clip([0] * n, 1)
np.nancumprod(odd[:2], 0); np.nancumsum(odd * mask); np.nanmin(odd, 1); np.nanprod(odd[:3], 0); np.nansum(a); np.row_stack((v, w))
np.unique_all(p); np.unique_counts(p); np.unique_inverse(p); np.sort(np.unique_values(p))
np.fft.fftshift(x); np.fft.ifftshift(x, 1)
""")

# These are rounded in another way.
CLOSE = _lines("""
np.logspace(0, 2, n); np.logspace(0, u, k, False, 2); np.logspace(0, 1, k, base=[2, 3], axis=1); np.geomspace(1, 1000, n); np.geomspace(-1, [-8, -9], k, False)
np.geomspace(1j, 9j, k); np.geomspace(0, 1); np.linspace(0, 1j, n); np.angle(z, True); np.logaddexp.reduce(a); np.hypot.reduce(a, 1); np.logaddexp.accumulate(u)
np.sinc(a); np.i0([0, 1, -3]); np.mean(p, 0); np.mean([1, 2]); np.var(a, 1); np.std(a, ddof=1); np.std(p, 0, correction=1); np.var(a, ddof=1, correction=1)
np.fft.fft(u, 8); np.fft.ifft(z, None, 0, "ortho"); np.fft.rfft([1, 2, 3]); np.fft.irfft(z, 7); np.fft.hfft(z); np.fft.ihfft(a); np.fft.fft(u, 0)
np.fft.fft2(a); np.fft.ifft2(z, (4, 4)); np.fft.rfft2(a); np.fft.irfft2(z); np.fft.fftn(a); np.fft.ifftn(z, out=z); np.fft.rfftn(a); np.fft.irfftn(z, (m, n), (0, 1))
np.fft.fftfreq(n, 0.1); np.fft.rfftfreq(n, u[0] + 4)
np.linalg.solve(A, u); np.linalg.solve([[2, 0], [0, 4]], [1, 2]); np.linalg.solve(tall, u); np.linalg.solve(A * 0, u); np.linalg.inv(A); np.linalg.inv(tall)
np.linalg.det(A); np.linalg.det(u); np.linalg.slogdet(A); np.linalg.cholesky(S); np.linalg.cholesky(-S); np.linalg.cholesky(tall)
np.linalg.matrix_power(A, 3); np.linalg.matrix_power(tall, 2); np.sort(np.linalg.eigvals(S)); np.sort(np.linalg.eig([[0, 1], [-1, 0]]).eigenvalues.imag)
[each.dtype for each in np.linalg.eig(S)]; np.linalg.eig(tall); np.linalg.eigvalsh(A, "U"); abs(np.linalg.eigh(S).eigenvectors); np.linalg.eigh(tall)
[abs(each) for each in np.linalg.qr(tall)]; abs(np.linalg.qr(tall, "r")); np.linalg.qr(u); [abs(each) for each in np.linalg.svd(tall, False)]
np.linalg.svd(tall, compute_uv=False); np.linalg.svdvals(A); np.linalg.pinv(tall); np.linalg.pinv(tall, 0.5); np.linalg.matrix_rank(np.outer(u, u))
np.linalg.matrix_rank(S, 2.5); np.linalg.lstsq(tall, tall[:, 0] ** 2); np.linalg.lstsq(tall.T, A, rcond=None); np.linalg.lstsq(tall, u)
np.linalg.norm(u); np.linalg.norm(p, axis=1, keepdims=True); np.linalg.norm(z); np.linalg.norm(u, 1); np.linalg.norm(a, np.inf); np.linalg.norm(a, "fro")
np.linalg.norm(tall, 2); np.linalg.norm(t, 1); np.linalg.norm(u, "fro"); np.linalg.norm([3, 4]); np.linalg.vector_norm(a, ord=3); np.linalg.matrix_norm(a)
np.linalg.cond(A); np.linalg.cond(A, 1); np.linalg.cond(A * 0, "fro"); np.linalg.multi_dot([u, A, tall.T, tall]); np.linalg.multi_dot([a, u]); np.linalg.multi_dot([A])
np.linalg.tensorinv(np.kron(A, np.eye(2)).reshape(n, 2, 2 * n)); np.linalg.tensorsolve(A.reshape(n, 1, n), u, (1,)); np.linalg.cross(a[:, :3], u[:3])
np.linalg.outer(u, v); np.linalg.outer(a, u); np.linalg.diagonal(t, offset=1); np.linalg.trace(t); np.linalg.matmul(a, u); np.linalg.vecdot(a, b)
np.linalg.tensordot(a, b, axes=2); np.linalg.matrix_transpose(a)
""")
