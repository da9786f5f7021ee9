//! Binary search.

use fusewire_ir::{DType, Op};

use super::{Edge, cond, while_each};
use crate::lazy::build;
use crate::{Array, DynArray, Number, Operand, Scalar};

impl<T: Number> Array<T> {
    /// For each of `values`, how many elements come before it. This array has one axis, and is in the order
    /// that [`Array::sort`] gives.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (sorted, values) = (Array::from(vec![1, 3, 3, 7]), Array::from(vec![0, 3, 9]));
    /// assert_eq!(sorted.lower_bound(&values).to_vec()?, [0, 1, 4]);
    /// assert_eq!(sorted.upper_bound(&values).to_vec()?, [0, 3, 4]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn lower_bound(&self, values: impl Operand<T>) -> Array<i32> {
        let values = values.into_array().to_dyn();
        self.count_leading("lower_bound", |element| precedes(element, &values))
    }

    /// As [`Array::lower_bound`], but the elements that equal the value count too.
    #[track_caller]
    pub fn upper_bound(&self, values: impl Operand<T>) -> Array<i32> {
        let values = values.into_array().to_dyn();
        self.count_leading("upper_bound", |element| !precedes(&values, element))
    }

    /// The elements that pass the test all come before those that fail it.
    #[track_caller]
    fn count_leading(&self, name: &'static str, test: impl Fn(&DynArray) -> Array<bool>) -> Array<i32> {
        build(name, |b| {
            let sorted = b.operand(self)?;
            let shape = &sorted.ty.shape;
            b.ensure(shape.len() == 1, || {
                format!("the sorted array must have one axis, not the shape {shape:?}")
            })?;
            b.require(&shape[0], i64::from(i32::MAX), || format!("an i32 cannot count the shape {shape:?}"))?;
            // Unlike the other rules, a constant lets the array be empty.
            let is_filled = shape[0].as_constant().is_some_and(|len| len > 0);
            let edge = if is_filled { Edge::Clamp } else { Edge::Constant(Scalar::zero(sorted.ty.dtype)) };
            // The count is from `low` to `low + open`. Every element makes the same trips, so vectors need no masks.
            let (count, _) = while_each(
                Array::constant(32),
                (Array::<i32>::constant(0), self.size(0).to_array::<i32>()),
                |(_, open)| open.gt(0),
                |(low, open)| {
                    let past = low + (open - (open >> 1));
                    (cond(test(&self.to_dyn().gather(&past - 1, edge)), &past, low), open >> 1)
                },
            );
            let count = b.operand(&count)?;
            // This node carries the rule about the length.
            b.map(Op::Cast(DType::I32), &[count])
        })
    }
}

#[track_caller]
fn precedes(a: &DynArray, b: &DynArray) -> Array<bool> {
    if !a.dtype().is_ok_and(DType::is_complex) {
        return a.lt(b) | (b.ne(b) & a.eq(a));
    }
    let keys = |z: &DynArray| {
        [(z.re().is_nan().cast::<u8>() * 2 + z.im().is_nan().cast::<u8>()).to_dyn(), z.re(), z.im()]
    };
    let from_last = keys(a).into_iter().zip(keys(b)).rev();
    from_last
        .fold(Array::constant(false), |by_later, (a, b)| precedes(&a, &b) | (!precedes(&b, &a) & by_later))
}
