//! Reductions. The reduced axes are not in the result, except in the forms that end in `keepdims`.

use std::sync::Arc;

use fusewire_ir::graph::{Combiner, Operation, Type};
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;
use itertools::Itertools;

use super::filter::Unpacked;
use crate::lazy::{Build, Node, build};
use crate::{Arithmetic, Array, Axes, Inexact, Kind, Number};

impl Build {
    /// What an operation gives for no elements, or an error if it cannot combine this type.
    pub(crate) fn identity(&self, op: Op, dtype: DType) -> Result<Scalar> {
        op.identity(dtype).ok_or_else(|| self.error(format!("it is not defined on {dtype}")))
    }

    pub(crate) fn require_elements(&mut self, shape: &[Expr], axes: &[usize]) -> Result<()> {
        let count: Expr = axes.iter().map(|&axis| &shape[axis]).product();
        self.require(1, count, || format!("the axes {axes:?} of the shape {shape:?} hold no elements"))
    }

    pub(crate) fn reduce(&mut self, op: Op, source: &Arc<Node>, axes: impl Into<Axes>) -> Result<Arc<Node>> {
        let Type { dtype, shape: own } = &source.ty;
        let axes = self.axes(axes, own)?.into_iter().sorted().collect_vec();
        self.identity(op, *dtype)?;
        if matches!(op, Op::Min | Op::Max) {
            self.require_elements(own, &axes)?;
        }
        let shape =
            (0..own.len()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis].clone()).collect();
        let source = match axes.contains(&0).then(|| Unpacked::of(source)).flatten() {
            Some(unpacked) => self.padded_for(op, unpacked)?,
            None => source.clone(),
        };
        self.operation(
            Operation::Reduce { combiner: Combiner::Op(op), axes },
            &[source],
            Type { dtype: *dtype, shape },
        )
    }
}

macro_rules! reductions {
    ($element:ty: $($(#[$doc:meta])* $name:ident $op:ident;)+) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, axes: impl Into<Axes>) -> Array<$element> {
            self.reduce_by(stringify!($name), Op::$op, axes.into())
        }
    )+};
}

impl<T: Kind> Array<T> {
    #[track_caller]
    fn reduce_by(&self, name: &'static str, op: Op, axes: Axes) -> Array<T> {
        build(name, |b| {
            let source = b.operand(self)?;
            b.reduce(op, &source, axes)
        })
    }
}

impl<T: Arithmetic> Array<T> {
    reductions! { T:
        /// The sum along some axes, in the elements' own type; 0 for no elements.
        ///
        /// ```
        /// # use fusewire::prelude::*;
        /// let a = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
        /// assert_eq!(a.sum(0).to_vec()?, [4, 6]);
        /// assert_eq!(a.sum(..).to_scalar()?, 10);
        /// # fusewire::Result::<()>::Ok(())
        /// ```
        sum Add;
        /// The product along some axes; 1 for no elements.
        product Mul;
    }
}

impl<T: Number> Array<T> {
    reductions! { T:
        /// The least element along some axes. NaN propagates, and no elements is an error.
        min Min;
        /// The greatest element along some axes. NaN propagates, and no elements is an error.
        max Max;
    }
}

impl Array<bool> {
    reductions! { bool:
        /// Whether every element along some axes is true.
        all And;
        /// Whether any element along some axes is true.
        any Or;
    }
}

impl<T: Kind> Array<T> {
    /// A reduction of this array, with the axes that it took away put back at extent 1.
    #[track_caller]
    pub(crate) fn with_kept_axes<U: Kind>(
        &self,
        name: &'static str,
        axes: Axes,
        reduced: &Array<U>,
    ) -> Array<U> {
        build(name, |b| {
            let (source, reduced) = (b.operand(self)?, b.operand(reduced)?);
            let (axes, mut shape) = (b.axes(axes, &source.ty.shape)?, source.ty.shape.clone());
            axes.iter().for_each(|&axis| shape[axis] = 1.into());
            let others = (0..shape.len()).filter(|axis| !axes.contains(axis));
            b.view(&reduced, others.map(Expr::axis).collect(), shape)
        })
    }
}

macro_rules! keepdims {
    ($element:ty: $($name:ident $plain:ident),+) => {$(
        #[doc = concat!("As [`Array::", stringify!($plain), "`], but the axes stay, with extent 1, so the result broadcasts with this array.")]
        #[track_caller]
        pub fn $name(&self, axes: impl Into<Axes>) -> Array<$element> {
            let axes = axes.into();
            self.with_kept_axes(stringify!($name), axes.clone(), &self.$plain(axes))
        }
    )+};
}

impl<T: Arithmetic> Array<T> {
    keepdims!(T: sum_keepdims sum, product_keepdims product);
}

impl<T: Number> Array<T> {
    keepdims!(T: min_keepdims min, max_keepdims max);
    keepdims!(i32: argmin_keepdims argmin, argmax_keepdims argmax);
}

impl<T: Inexact> Array<T> {
    keepdims!(T: mean_keepdims mean);
    keepdims!(T::Real: variance_keepdims variance);
}

impl Array<bool> {
    keepdims!(bool: all_keepdims all, any_keepdims any);
}
