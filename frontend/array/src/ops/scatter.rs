//! Writes at computed positions. Updates that are sent out of range are dropped.

use std::sync::Arc;

use fusewire_ir::graph::{Combiner, Operation, Type};
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;
use itertools::Itertools;

use super::combine::Combination;
use crate::arrays::nodes;
use crate::lazy::{Build, Node, build};
use crate::{Arithmetic, Array, Arrays, Integer, Kind, Operand, Size, Sizes};

/// An array of `shape` in which each element combines the values that are sent to it, or is `identity`.
///
/// There is an integer array of indices for each axis of the shape, and they broadcast with the values. The
/// combiner is as for [`reduce`](super::reduce), and must also commute.
///
/// ```
/// # use fusewire::prelude::*;
/// let (bins, values) = (Array::from(vec![0, 2, 0, 9]), Array::from(vec![5, 6, 7, 8]));
/// assert_eq!(histogram([3], &bins, &values, 0, |a, b| a.maximum(b)).to_vec()?, [7, 0, 6]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn histogram<T: Kind>(
    shape: impl Into<Sizes>,
    indices: impl Arrays,
    values: impl Operand<T>,
    identity: impl Operand<T>,
    combine: impl FnOnce(&Array<T>, &Array<T>) -> Array<T>,
) -> Array<T> {
    build("histogram", |b| {
        let (shape, values) = (b.shape(shape)?, b.operand(&values.into_array())?);
        let (result, indices) = (Type { dtype: values.ty.dtype, shape }, nodes(&indices)?);
        let updates = Array::<T>::from_node(b.updates(&result, &indices, &values));
        let Combination { combiner, operands, .. } =
            b.combiner(&updates, (&identity.into_array(), true), combine)?;
        b.operation(Operation::Scatter(combiner), &[operands, indices].concat(), result)
    })
}

impl Build {
    /// The values, broadcast with the indices that send them into `result`.
    fn updates(&mut self, result: &Type, indices: &[Arc<Node>], values: &Arc<Node>) -> Result<Arc<Node>> {
        self.ensure(values.ty.dtype == result.dtype, || {
            format!("values of {} cannot go into {result}", values.ty.dtype)
        })?;
        self.index_shape(result, indices)?;
        let shape = self.broadcast(&[indices, std::slice::from_ref(values)].concat())?;
        Ok(self.all_to(std::slice::from_ref(values), &shape)?.remove(0))
    }

    fn scatter(
        &mut self,
        op: Op,
        result: Type,
        indices: &[Arc<Node>],
        values: &Arc<Node>,
    ) -> Result<Arc<Node>> {
        self.identity(op, result.dtype)?;
        let updates = self.updates(&result, indices, values)?;
        self.operation(Operation::Scatter(Combiner::Op(op)), &[&[updates], indices].concat(), result)
    }

    /// For each element of `shape`, the row-major position of the last update that is sent to it, or a negative number.
    pub(super) fn last_sent(
        &mut self,
        shape: Vec<Expr>,
        indices: &[Arc<Node>],
        updates: &[Expr],
    ) -> Result<Arc<Node>> {
        let positions = self.positions_among(updates, &(0..updates.len()).collect_vec())?;
        self.scatter(Op::Max, Type { dtype: DType::I32, shape }, indices, &positions)
    }
}

impl<T: Kind> Array<T> {
    /// This array with `values` written at `indices`, which are as for [`histogram`]. Among updates of one element,
    /// the last in row-major order wins. A few values are written in place, as by [`Array::update`].
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (indices, values) = (Array::from(vec![2, 0, 2, -1]), Array::from(vec![5, 6, 7, 8]));
    /// assert_eq!(Array::from(vec![1, 1, 1]).scatter(&indices, &values).to_vec()?, [6, 1, 7]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn scatter(&self, indices: impl Arrays, values: impl Operand<T>) -> Array<T> {
        build("scatter", |b| {
            let (base, values, indices) =
                (b.operand(self)?, b.operand(&values.into_array())?, nodes(&indices)?);
            let updates = b.updates(&base.ty, &indices, &values)?;
            let rule = || format!("values of shape {:?} are more than an i32 can count", updates.ty.shape);
            b.require(updates.ty.elements(), i64::from(i32::MAX), rule)?;
            b.operation(Operation::Put, &[vec![base.clone(), updates], indices].concat(), base.ty.clone())
        })
    }
}

impl<T: Arithmetic> Array<T> {
    /// This array with `values` added at `indices`, which are as for [`histogram`]. On a GPU, the order in which
    /// floats are added may vary between runs.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![1, 1]).scatter_add(Array::from(vec![1, 1]), 10).to_vec()?, [1, 21]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn scatter_add(&self, indices: impl Arrays, values: impl Operand<T>) -> Array<T> {
        build("scatter_add", |b| {
            let (base, values) = (b.operand(self)?, b.operand(&values.into_array())?);
            let sums = b.scatter(Op::Add, base.ty.clone(), &nodes(&indices)?, &values)?;
            // Adding +0 would turn an untouched -0 into +0; subtracting it does not.
            let zero = b.constant(Scalar::zero(base.ty.dtype))?;
            let negated = b.map(Op::Sub, &[zero, sums])?;
            b.map(Op::Sub, &[base, negated])
        })
    }
}

impl<T: Integer> Array<T> {
    /// How many elements equal each number in `0..bins`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// assert_eq!(Array::from(vec![2, 0, 2, 9]).bincount(3).to_vec()?, [1, 0, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn bincount(&self, bins: impl Into<Size>) -> Array<u32> {
        build("bincount", |b| {
            let (indices, one) = (b.operand(self)?, b.constant(1u32.into())?);
            let result = Type { dtype: DType::U32, shape: b.shape([bins.into()])? };
            b.scatter(Op::Add, result, &[indices], &one)
        })
    }
}
