//! The frequency of each element of a spectrum, and their order.

use std::sync::Arc;

use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;

use crate::lazy::{Build, Node, build};
use crate::{Array, Axes, Edge, Float, Kind, Operand, Size};

impl Build {
    /// `cycles` gives the number of frequencies, and the cycles in the whole signal at each.
    fn frequencies<T: Float>(
        &mut self,
        len: Size,
        spacing: &Array<T>,
        cycles: fn(&Expr) -> (Expr, Expr),
    ) -> Result<Arc<Node>> {
        let (len, spacing) = (self.size(len)?, self.float_operand(spacing)?);
        self.ensure(spacing.ty.shape.is_empty(), || {
            format!("the spacing must be one number, not {}", spacing.ty)
        })?;
        self.require(1, &len, || format!("the length must be at least 1, not {len}"))?;
        let is_wide = len.as_constant().is_some_and(|len| len > i32::MAX.into());
        if !is_wide {
            self.require(&len, i64::from(i32::MAX), || "a traced length is past the limit of 2^31".into())?;
        }
        let (dtype, spacing) = (spacing.ty.dtype, self.widened(spacing)?);
        let mut number = |expr: Expr, shape: Vec<Expr>| {
            let ty = Type { dtype: if is_wide { DType::I64 } else { DType::I32 }, shape };
            let whole = self.operation(Operation::Position(expr), &[], ty)?;
            self.converted(whole, spacing.ty.dtype)
        };
        let (count, cycles) = cycles(&len);
        let [cycles, len] = [number(cycles, vec![count])?, number(len, Vec::new())?];
        let duration = self.map(Op::Mul, &[len, spacing])?;
        let frequencies = self.map(Op::Div, &[cycles, duration])?;
        self.converted(frequencies, dtype)
    }

    /// The array rotated by half of each of some axes. `sign` is the direction.
    fn half_turned<T: Kind>(&mut self, x: &Array<T>, axes: Axes, sign: i64) -> Result<Arc<Node>> {
        let source = self.operand(x)?;
        let shape = &source.ty.shape;
        let mut indices = index::axes(shape.len());
        for axis in self.axes(axes, shape)? {
            indices[axis] = Expr::axis(axis) + shape[axis].div_floor(2) * sign;
        }
        self.view_with_edge(&source, &indices, shape.clone(), Edge::Wrap)
    }
}

/// The frequency of each element of an [`fft`](super::fft) of `len` samples that are `spacing` apart: 0, the positive
/// ones, and then the negative ones.
///
/// ```
/// assert_eq!(fusewire::fft::fftfreq(4, 0.5f32).to_vec()?, [0.0, 0.5, -1.0, -0.5]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn fftfreq<T: Float>(len: impl Into<Size>, spacing: impl Operand<T>) -> Array<T> {
    let cycles = |len: &Expr| {
        let is_negative = (Expr::axis(0) - (len - 1).div_floor(2)).at_least(0).at_most(1);
        (len.clone(), Expr::axis(0) - is_negative * len)
    };
    build("fftfreq", |b| b.frequencies(len.into(), &spacing.into_array(), cycles))
}

/// As [`fftfreq`], for the `len / 2 + 1` elements of an [`rfft`](super::rfft). None is negative.
#[track_caller]
pub fn rfftfreq<T: Float>(len: impl Into<Size>, spacing: impl Operand<T>) -> Array<T> {
    let cycles = |len: &Expr| (len.div_floor(2) + 1, Expr::axis(0));
    build("rfftfreq", |b| b.frequencies(len.into(), &spacing.into_array(), cycles))
}

/// A spectrum with its frequencies in rising order along some axes, so that 0 is in the middle.
#[track_caller]
pub fn fftshift<T: Kind>(x: &Array<T>, axes: impl Into<Axes>) -> Array<T> {
    build("fftshift", |b| b.half_turned(x, axes.into(), -1))
}

/// The inverse of [`fftshift`], from which it differs for an odd length.
#[track_caller]
pub fn ifftshift<T: Kind>(x: &Array<T>, axes: impl Into<Axes>) -> Array<T> {
    build("ifftshift", |b| b.half_turned(x, axes.into(), 1))
}
