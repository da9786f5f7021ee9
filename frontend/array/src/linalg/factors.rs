//! LU, Cholesky's factor, QR and determinants.

use fusewire_ir::DType;

use super::call::{call, checked, inexact, narrowed};
use super::elements::{adjoint, identity, is_complex};
use super::{diagonal, routines};
use crate::{Array, DynArray, Inexact, cond};

/// One half of a matrix, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Triangle {
    Lower,
    Upper,
}

/// How many vectors a basis has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// As many as the matrix has elements on its diagonal.
    Reduced,
    /// As many as make it square.
    Complete,
}

/// From [`lu`]: row `i` of `lower · upper` is row `rows[i]` of the matrix.
#[derive(Clone, Debug)]
pub struct Lu<T: Inexact> {
    /// The order in which the rows became pivots.
    pub rows: Array<i32>,
    /// It has ones on its diagonal, and as many columns as that is long.
    pub lower: Array<T>,
    /// It has a zero on its diagonal if the matrix is singular.
    pub upper: Array<T>,
}

/// From [`qr`]: the matrix is `q · r`.
#[derive(Clone, Debug)]
pub struct Qr<T: Inexact> {
    /// Its columns are orthonormal.
    pub q: Array<T>,
    /// It is upper triangular.
    pub r: Array<T>,
}

/// From [`slogdet`]: the determinant is `sign · exp(log)`.
#[derive(Clone, Debug)]
pub struct LogDeterminant<T: Inexact> {
    /// It has magnitude 1, or is 0.
    pub sign: Array<T>,
    /// The natural logarithm of the determinant's magnitude.
    pub log: Array<T::Real>,
}

#[track_caller]
fn packed_lu(name: &'static str, a: &DynArray, is_square: bool) -> (DynArray, Array<i32>) {
    let [packed, rows] = call((name, &routines::LU, &[]), [a], |b, [a]| {
        let columns = if is_square { a.side(b)? } else { &a.columns };
        Ok([a.with(a.dtype, &[&a.rows, columns]), a.with(DType::I32, &[&a.rows])])
    });
    (packed, rows.typed())
}

/// The factors from Gaussian elimination with partial pivoting. The matrix may be oblong or singular.
#[track_caller]
pub fn lu<T: Inexact>(a: &Array<T>) -> Lu<T> {
    let (packed, rows) = packed_lu("lu", &inexact("lu", a, 2), false);
    let steps = packed.size(-2).min(packed.size(-1));
    let (lower, upper) = (packed.section(-1, 0, &steps, 1), packed.section(-2, 0, &steps, 1));
    let is_below = |part: &DynArray| {
        Array::<i32>::positions([part.size(-2), 1.into()], 0).gt(Array::positions([part.size(-1)], 0))
    };
    let ones = identity(packed.dtype().unwrap_or(DType::F32), packed.size(-2), steps);
    Lu {
        rows,
        lower: narrowed(cond(is_below(&lower), &lower, ones), a),
        upper: narrowed(cond(is_below(&upper), upper.constant_like(0.0), &upper), a),
    }
}

/// The triangle `L` with `L L* = a`, or `U` with `U* U = a`. Only that triangle of `a` is read, and evaluation fails
/// unless the Hermitian matrix that it stands for is positive definite.
#[track_caller]
pub fn cholesky<T: Inexact>(a: &Array<T>, triangle: Triangle) -> Array<T> {
    let turned = |a: DynArray| if triangle == Triangle::Lower { a } else { adjoint(&a) };
    let [lower] =
        call(("cholesky", &routines::CHOLESKY, &[]), [&turned(inexact("cholesky", a, 2))], |b, [a]| {
            Ok([a.with(a.dtype, &[a.side(b)?; 2])])
        });
    let roots = diagonal(&lower, 0).re();
    let is_definite = roots.gt(roots.constant_like(0.0)) & roots.is_finite();
    narrowed(
        turned(checked("cholesky", &lower, &is_definite.to_dyn(), "the matrix is not positive definite")),
        a,
    )
}

/// The factors from Householder's reflections, with the signs that LAPACK gives.
#[track_caller]
pub fn qr<T: Inexact>(a: &Array<T>, span: Span) -> Qr<T> {
    let options = [i64::from(span == Span::Complete)];
    let [q, r] = call(("qr", &routines::QR, &options), [&inexact("qr", a, 2)], |_, [a]| {
        let inner = &if span == Span::Complete { a.rows.clone() } else { a.steps() };
        Ok([a.with(a.dtype, &[&a.rows, inner]), a.with(a.dtype, &[inner, &a.columns])])
    });
    Qr { q: narrowed(q, a), r: narrowed(r, a) }
}

/// The pivots, whose product is the determinant but for its sign, and whether that sign is to be turned.
#[track_caller]
fn pivots_and_parity(name: &'static str, a: &DynArray) -> (DynArray, Array<bool>) {
    let (packed, rows) = packed_lu(name, a, true);
    let place = Array::<i32>::positions([rows.size(-1)], 0);
    let is_inverted = rows.insert_axis(-1).gt(rows.insert_axis(-2)) & place.insert_axis(1).lt(&place);
    (diagonal(&packed, 0), (is_inverted.cast::<i32>().sum([-2, -1]) & 1).eq(1))
}

#[track_caller]
fn signed_product(factors: &DynArray, is_odd: &Array<bool>) -> DynArray {
    let product = factors.product(-1);
    // Adding zero turns a singular matrix's -0 into 0.
    cond(is_odd, -&product, &product) + product.constant_like(0.0)
}

/// The determinant, which overflows only if its value does.
#[track_caller]
pub fn det<T: Inexact>(a: &Array<T>) -> Array<T> {
    let (pivots, is_odd) = pivots_and_parity("det", &inexact("det", a, 2));
    narrowed(signed_product(&pivots, &is_odd), a)
}

/// The determinant in a form that does not overflow. A singular matrix gives 0 and minus infinity.
#[track_caller]
pub fn slogdet<T: Inexact>(a: &Array<T>) -> LogDeterminant<T> {
    let (pivots, is_odd) = pivots_and_parity("slogdet", &inexact("slogdet", a, 2));
    // A complex number's magnitude may overflow where its logarithm does not.
    let logs = if is_complex(&pivots) { pivots.log().re() } else { pivots.abs().log() };
    LogDeterminant {
        sign: narrowed(signed_product(&pivots.sign(), &is_odd), a),
        log: narrowed(logs.sum(-1), a),
    }
}
