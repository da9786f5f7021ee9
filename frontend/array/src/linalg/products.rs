//! Views and products, which take integers too.

use std::sync::Arc;

use fusewire_ir::index::{self, Expr};
use fusewire_runtime::Result;

use super::call::narrowed;
use super::elements::{identity, is_complex};
use super::solutions::inverse;
use crate::lazy::{Build, Node, build};
use crate::{Arithmetic, Array, DynArray, Kind};

impl Build {
    /// An operand with at least two axes, and the position of the first of its last two.
    fn matrices<T: Kind>(&mut self, a: &Array<T>) -> Result<(Arc<Node>, usize)> {
        let node = self.operand(a)?;
        let rule = || self.error(format!("it needs at least 2 axes, not the shape {:?}", node.ty.shape));
        let rows = node.ty.shape.len().checked_sub(2).ok_or_else(rule)?;
        Ok((node, rows))
    }
}

/// The array with its last two axes exchanged.
#[track_caller]
pub fn matrix_transpose<T: Kind>(a: &Array<T>) -> Array<T> {
    build("matrix_transpose", |b| {
        let (source, rows) = b.matrices(a)?;
        let (mut indices, mut shape) = (index::axes(rows + 2), source.ty.shape.clone());
        indices.swap(rows, rows + 1);
        shape.swap(rows, rows + 1);
        b.view(&source, indices, shape)
    })
}

/// The elements `a[i, i + offset]` of each matrix.
#[track_caller]
pub fn diagonal<T: Kind>(a: &Array<T>, offset: isize) -> Array<T> {
    build("diagonal", |b| {
        let ((source, rows), offset) = (b.matrices(a)?, b.size(offset)?.constant_term());
        let (batch, last) = source.ty.shape.split_at(rows);
        let (top, left) = ((-offset).max(0), offset.max(0));
        let length = (&last[0] - top).at_most(&last[1] - left).at_least(0);
        let indices = [index::axes(rows), vec![Expr::axis(rows) + top, Expr::axis(rows) + left]].concat();
        b.view(&source, indices, [batch, &[length]].concat())
    })
}

/// The sum of each matrix's [`diagonal`].
#[track_caller]
pub fn trace<T: Arithmetic>(a: &Array<T>, offset: isize) -> Array<T> {
    diagonal(a, offset).sum(-1)
}

/// [`Array::matmul`].
#[track_caller]
pub fn matmul<T: Arithmetic>(a: &Array<T>, b: &Array<T>) -> Array<T> {
    a.matmul(b)
}

/// [`Array::outer`].
#[track_caller]
pub fn outer<T: Arithmetic>(x: &Array<T>, y: &Array<T>) -> Array<T> {
    x.outer(y)
}

/// The array with one axis moved to the end, or the reverse. The axis counts from the end, so that it means the same
/// in arrays that broadcast.
#[track_caller]
fn moved<T: Kind>(name: &'static str, x: &Array<T>, axis: isize, is_back: bool) -> Array<T> {
    build(name, |b| {
        let source = b.operand(x)?;
        b.ensure(axis < 0, || format!("the axis must count from the end, which {axis} does not"))?;
        let (axis, mut order) =
            (b.axis(axis, &source.ty.shape)?, Vec::from_iter(0..source.ty.shape.len() as isize));
        if is_back {
            order[axis..].rotate_right(1)
        } else {
            order[axis..].rotate_left(1)
        }
        b.operand(&x.permute(order))
    })
}

/// `Σ conj(x) · y` along an axis, which counts from the end. The other axes broadcast.
#[track_caller]
pub fn vecdot<T: Arithmetic>(x: &Array<T>, y: &Array<T>, axis: isize) -> Array<T> {
    let x = moved("vecdot", &x.to_dyn(), axis, false);
    let x = if is_complex(&x) { x.conj() } else { x };
    x.typed().dot(&moved("vecdot", y, axis, false))
}

/// The cross product of the vectors of three elements along an axis, as for [`vecdot`].
#[track_caller]
pub fn cross<T: Arithmetic>(x: &Array<T>, y: &Array<T>, axis: isize) -> Array<T> {
    let (x, y) = (moved("cross", x, axis, false), moved("cross", y, axis, false));
    let product = build("cross", |b| {
        let (length, product) = (b.size(x.size(-1))?, x.cross(&y));
        b.require_equal(&length, &3.into(), || format!("the vectors need 3 elements, not {length}"))?;
        let product = b.operand(&product)?;
        b.broadcast_to(&product, product.ty.shape.clone())
    });
    moved("cross", &product, axis, true)
}

/// A square matrix to a whole power, by repeated squaring. A negative one is that of the [inverse](super::inv).
#[track_caller]
pub fn matrix_power<T: Arithmetic>(a: &Array<T>, exponent: i64) -> Array<T> {
    let square: DynArray = build("matrix_power", |b| {
        let (source, rows) = b.matrices(a)?;
        let shape = &source.ty.shape;
        let rule = || format!("the matrix must be square, not {} by {}", shape[rows], shape[rows + 1]);
        b.require_equal(&shape[rows], &shape[rows + 1], rule)?;
        if exponent == 0 {
            let ones = b.operand(&identity(source.ty.dtype, a.size(-1), a.size(-1)))?;
            return b.broadcast_to(&ones, shape.clone());
        }
        let source = if source.ty.dtype.is_half() { b.operand(&a.cast::<f32>())? } else { source.clone() };
        b.broadcast_to(&source, shape.clone())
    });
    let base = if exponent < 0 { inverse("matrix_power", &square) } else { square };
    let exponent = exponent.unsigned_abs().max(1);
    let power = (0..exponent.ilog2()).rev().fold(base.clone(), |power, bit| {
        let squared = power.matmul(&power);
        if exponent >> bit & 1 == 1 { squared.matmul(&base) } else { squared }
    });
    narrowed(power, a)
}
