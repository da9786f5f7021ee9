//! Linear systems, inverses and least squares.

use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_ir::index::Expr;
use fusewire_runtime::Result;

use super::call::{Matrices, call, checked, common_batch, inexact, narrowed};
use super::elements::{adjoint, divided, identity};
use super::spectra::{decomposed, is_significant};
use super::{Span, Triangle, routines};
use crate::lazy::{Build, build};
use crate::routine::Routine;
use crate::{Array, DynArray, Inexact, cond};

const SINGULAR: &str = "the matrix is singular";

/// What a triangle has on its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagonal {
    /// The matrix's own elements.
    Given,
    /// Ones, whatever the matrix holds there.
    Unit,
}

/// From [`lstsq`].
#[derive(Clone, Debug)]
pub struct LeastSquares<T: Inexact> {
    /// The shortest of the vectors that leave the least residual, for each right-hand side.
    pub solution: Array<T>,
    /// The squared length of each one's residual.
    pub residuals: Array<T::Real>,
    /// How many singular values were not taken as zero.
    pub rank: Array<i32>,
    /// In descending order.
    pub singular_values: Array<T::Real>,
}

/// Right-hand sides as matrices. One of rank 1 is a vector.
#[track_caller]
fn as_columns<T: Inexact>(name: &'static str, b: &Array<T>) -> DynArray {
    let wide = inexact(name, b, 1);
    if b.rank() == Ok(1) { wide.insert_axis(1) } else { wide }
}

/// Solutions in the form that their right-hand sides had.
#[track_caller]
fn as_given<T: Inexact>(x: DynArray, b: &Array<T>) -> Array<T> {
    narrowed(if b.rank() == Ok(1) { x.index_axis(-1, 0) } else { x }, b)
}

/// The types of the solutions and of the flags. The right-hand sides are the last operand.
fn system_types(b: &mut Build, side: &Expr, operands: &[&Matrices]) -> Result<[Type; 2]> {
    let Matrices { dtype, rows, columns, .. } = operands[operands.len() - 1];
    b.require_equal(side, rows, || format!("the matrix has {side} rows, and the right-hand side {rows}"))?;
    let batch = common_batch(b, operands)?;
    let shape = [&batch[..], &[side.clone(), columns.clone()]].concat();
    Ok([Type { dtype: *dtype, shape }, Type { dtype: DType::Bool, shape: batch }])
}

#[track_caller]
fn solved(callee: (&'static str, &'static Routine, &[i64]), a: &DynArray, sides: &DynArray) -> DynArray {
    let [x, is_regular] = call(callee, [a, sides], |b, [a, sides]| {
        let side = a.side(b)?;
        system_types(b, side, &[&a, &sides])
    });
    checked(callee.0, &x, &is_regular, SINGULAR)
}

/// The `x` with `a · x = b`, by elimination with partial pivoting. `b` is a vector if it has rank 1, and otherwise
/// its columns are the right-hand sides. Evaluation fails if a pivot is exactly zero.
#[track_caller]
pub fn solve<T: Inexact>(a: &Array<T>, b: &Array<T>) -> Array<T> {
    as_given(solved(("solve", &routines::SOLVE, &[]), &inexact("solve", a, 2), &as_columns("solve", b)), b)
}

/// As [`solve`], reading only one triangle of `a`.
#[track_caller]
pub fn solve_triangular<T: Inexact>(
    a: &Array<T>,
    b: &Array<T>,
    triangle: Triangle,
    diagonal: Diagonal,
) -> Array<T> {
    let (name, options) =
        ("solve_triangular", [triangle == Triangle::Lower, diagonal == Diagonal::Unit].map(i64::from));
    as_given(
        solved((name, &routines::SOLVE_TRIANGULAR, &options), &inexact(name, a, 2), &as_columns(name, b)),
        b,
    )
}

/// As [`solve`], for the matrix whose three diagonals lie along the last axes of `below`, `diagonal` and `above`. The
/// outer two are one element shorter.
#[track_caller]
pub fn solve_tridiagonal<T: Inexact>(
    below: &Array<T>,
    diagonal: &Array<T>,
    above: &Array<T>,
    b: &Array<T>,
) -> Array<T> {
    let name = "solve_tridiagonal";
    let (below, diagonal, above) =
        (inexact(name, below, 1), inexact(name, diagonal, 1), inexact(name, above, 1));
    let operands =
        [&below.insert_axis(-2), &diagonal.insert_axis(-2), &above.insert_axis(-2), &as_columns(name, b)];
    let [x, is_regular] =
        call((name, &routines::SOLVE_TRIDIAGONAL, &[]), operands, |b, [below, diagonal, above, sides]| {
            let (side, shorter) = (&diagonal.columns, (&diagonal.columns - 1).at_least(0));
            for length in [&below.columns, &above.columns] {
                b.require_equal(length, &shorter, || {
                    format!("beside a diagonal of {side} elements, the others need {shorter}, not {length}")
                })?;
            }
            system_types(b, side, &[&below, &diagonal, &above, &sides])
        });
    as_given(checked(name, &x, &is_regular, SINGULAR), b)
}

#[track_caller]
pub(super) fn inverse(name: &'static str, a: &DynArray) -> DynArray {
    let a = inexact(name, a, 2);
    let ones = identity(a.dtype().unwrap_or(DType::F32), a.size(-2), a.size(-2));
    solved((name, &routines::SOLVE, &[]), &a, &ones)
}

/// The inverse. Evaluation fails as for [`solve`], which is faster and more accurate than a product with this.
#[track_caller]
pub fn inv<T: Inexact>(a: &Array<T>) -> Array<T> {
    narrowed(inverse("inv", &a.to_dyn()), a)
}

/// Divides each row by its singular value, or makes it zero if that is not significant.
fn over_values(rows: &DynArray, values: &DynArray, is_kept: &Array<bool>) -> DynArray {
    let is_kept = is_kept.insert_axis(-1);
    let divisors = cond(&is_kept, values.insert_axis(-1), values.constant_like(1.0));
    cond(is_kept, divided(rows, &divisors), rows.constant_like(0.0))
}

/// The Moore–Penrose pseudo-inverse. Singular values up to `tolerance` times the largest are taken as zero. That
/// broadcasts with the batch, and by default is the longer side times the precision.
#[track_caller]
pub fn pinv<T: Inexact>(a: &Array<T>, tolerance: Option<&Array<T::Real>>) -> Array<T> {
    let [u, values, vh] = decomposed("pinv", &inexact("pinv", a, 2), Span::Reduced);
    let is_kept = is_significant(a, &values, tolerance);
    narrowed(adjoint(&vh).matmul(&over_values(&adjoint(&u), &values, &is_kept)), a)
}

/// The least-squares solution of `a · x = b`, for a matrix of any shape and rank. `b` is as for [`solve`], and
/// `tolerance` as for [`pinv`].
#[track_caller]
pub fn lstsq<T: Inexact>(a: &Array<T>, b: &Array<T>, tolerance: Option<&Array<T::Real>>) -> LeastSquares<T> {
    let (matrix, sides) = (inexact("lstsq", a, 2), as_columns("lstsq", b));
    let sides: DynArray = build("lstsq", |b| {
        let (own, given) = (b.size(matrix.size(-2))?, b.size(sides.size(-2))?);
        b.require_equal(&own, &given, || {
            format!("the matrix has {own} rows, and the right-hand side {given}")
        })?;
        b.operand(&sides)
    });
    let [u, values, vh] = decomposed("lstsq", &matrix, Span::Reduced);
    let is_kept = is_significant(a, &values, tolerance);
    let x = adjoint(&vh).matmul(&over_values(&adjoint(&u).matmul(&sides), &values, &is_kept));
    LeastSquares {
        residuals: narrowed((sides - matrix.matmul(&x)).norm_sqr().sum(-2), a),
        solution: as_given(x, b),
        rank: is_kept.cast::<i32>().sum(-1),
        singular_values: narrowed(values, a),
    }
}
