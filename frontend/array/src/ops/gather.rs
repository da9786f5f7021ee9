//! Reads that may fall outside an array.

use std::sync::Arc;

use fusewire_ir::graph::{Failure, FailureKind, Operation, Type};
use fusewire_ir::index::{Expr, IndexOp};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;

use crate::arrays::nodes;
use crate::lazy::{Build, Node, Recipe, Scope, build};
use crate::{Array, Arrays, Element, Integer, Kind, Sizes};

/// What a read outside an array gives.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Edge<V> {
    /// The nearest element.
    Clamp,
    /// The array repeats: index -1 reads the last element.
    Wrap,
    /// The array is reflected: index -1 reads element 0, and -2 reads element 1.
    Mirror,
    /// This value.
    Constant(V),
    /// An error from evaluation. Every index is checked, whether its element is used or not.
    Error,
}

impl<V: Into<Scalar>> Edge<V> {
    pub(crate) fn untyped(self) -> Edge<Scalar> {
        match self {
            Edge::Clamp => Edge::Clamp,
            Edge::Wrap => Edge::Wrap,
            Edge::Mirror => Edge::Mirror,
            Edge::Constant(value) => Edge::Constant(value.into()),
            Edge::Error => Edge::Error,
        }
    }
}

impl Edge<Scalar> {
    /// How an index is made safe to read at.
    fn rule(self) -> IndexOp {
        match self {
            Edge::Wrap => IndexOp::Wrap,
            Edge::Mirror => IndexOp::Mirror,
            _ => IndexOp::Clamp,
        }
    }
}

impl Build {
    pub(crate) fn constant(&mut self, value: Scalar) -> Result<Arc<Node>> {
        self.operation(Operation::Const(value), &[], Type::scalar(value.dtype()))
    }

    /// Reads `source` with `read`, and deals with the elements for which `inside` is false.
    fn read_with_edge(
        &mut self,
        source: &Arc<Node>,
        (shape, edge): (Vec<Expr>, Edge<Scalar>),
        read: impl FnOnce(&mut Build, Type) -> Result<Arc<Node>>,
        inside: impl FnOnce(&mut Build, Type) -> Result<Arc<Node>>,
    ) -> Result<Arc<Node>> {
        let (ty, mask) =
            (Type { dtype: source.ty.dtype, shape: shape.clone() }, Type { dtype: DType::Bool, shape });
        if let Edge::Constant(value) = edge {
            self.ensure(value.dtype() == ty.dtype, || {
                format!("the edge's value is {}, and the array is {}", value.dtype(), source.ty)
            })?;
            let fill = self.node(Recipe::Literal(value), &[], Type::scalar(ty.dtype))?;
            let operands = [inside(self, mask)?, read(self, ty)?, fill];
            return self.map(Op::Select, &operands);
        }
        let rule = || format!("an array of shape {:?} has no element to read", source.ty.shape);
        self.require(ty.elements().at_most(1), source.ty.elements(), rule)?;
        let value = read(self, ty)?;
        if edge != Edge::Error {
            return Ok(value);
        }
        let inside = inside(self, mask)?;
        self.checked(value, inside, self.message("an index is out of range").into())
    }

    /// `value`, which fails unless all of `holds` is true.
    pub(super) fn checked(
        &mut self,
        value: Arc<Node>,
        mut holds: Arc<Node>,
        failure: Failure,
    ) -> Result<Arc<Node>> {
        // A condition that a loop does not change is then looked through once, and not on each trip.
        if holds.scope < value.scope && !holds.ty.shape.is_empty() && !Scope::is_element(&value) {
            holds = self.reduce(Op::And, &holds, ..)?;
        }
        let ty = value.ty.clone();
        self.node(Recipe::Checked(failure), &[value, holds], ty)
    }

    /// `source` read at `indices` over `shape`, where they may be out of range.
    pub(crate) fn view_with_edge(
        &mut self,
        source: &Arc<Node>,
        indices: &[Expr],
        shape: Vec<Expr>,
        edge: Edge<Scalar>,
    ) -> Result<Arc<Node>> {
        let own = &source.ty.shape;
        // An index that is its axis's own position needs no rule.
        let strays = |axis: usize| indices[axis] != Expr::axis(axis) || shape.get(axis) != Some(&own[axis]);
        let safe = (0..own.len()).map(|axis| {
            if strays(axis) { indices[axis].call(edge.rule(), &own[axis]) } else { indices[axis].clone() }
        });
        let tests = (0..own.len())
            .filter(|&axis| strays(axis))
            .map(|axis| indices[axis].call(IndexOp::Inside, &own[axis]));
        let (safe, inside) = (safe.collect(), tests.product());
        self.read_with_edge(
            source,
            (shape, edge),
            |b, ty| b.view(source, safe, ty.shape),
            |b, mask| {
                let flag =
                    b.operation(Operation::Position(inside), &[], Type { dtype: DType::I32, ..mask })?;
                b.map(Op::Cast(DType::Bool), &[flag])
            },
        )
    }

    /// Where each index is within its extent.
    pub(crate) fn all_inside(&mut self, indices: &[Arc<Node>], extents: &[Expr]) -> Result<Arc<Node>> {
        let mut inside = self.constant(true.into())?;
        for (index, extent) in indices.iter().zip(extents) {
            let dtype = index.ty.dtype;
            let last = (extent - 1).at_most(Scalar::highest(dtype).to_int().min(i64::MAX.into()) as i64);
            let [first, last] = [
                self.constant(Scalar::zero(dtype))?,
                self.operation(Operation::Position(last), &[], Type::scalar(dtype))?,
            ];
            // An empty axis's last index wraps in an unsigned type.
            let lower = if dtype.is_unsigned() {
                let occupied =
                    self.operation(Operation::Position(extent.at_most(1)), &[], Type::scalar(DType::I32))?;
                self.map(Op::Cast(DType::Bool), &[occupied])?
            } else {
                self.map(Op::Le, &[first, index.clone()])?
            };
            for test in [lower, self.map(Op::Le, &[index.clone(), last])?] {
                inside = self.map(Op::And, &[inside, test])?;
            }
        }
        Ok(inside)
    }

    /// Checks that there is an integer index for each axis of `target`, and gives the shape that they share.
    pub(crate) fn index_shape(&mut self, target: &Type, indices: &[Arc<Node>]) -> Result<Vec<Expr>> {
        let (rank, given) = (target.shape.len(), indices.len());
        self.ensure(given == rank, || {
            format!("the shape {:?} needs {rank} index arrays, not {given}", target.shape)
        })?;
        for index in indices {
            self.ensure(index.ty.dtype.is_integer(), || {
                format!("an index must be an integer, not {}", index.ty.dtype)
            })?;
        }
        self.broadcast(indices)
    }

    pub(crate) fn gather(
        &mut self,
        source: &Arc<Node>,
        indices: &[Arc<Node>],
        edge: Edge<Scalar>,
    ) -> Result<Arc<Node>> {
        let shape = self.index_shape(&source.ty, indices)?;
        if indices.is_empty() {
            return Ok(source.clone());
        }
        let operands = [std::slice::from_ref(source), indices].concat();
        self.read_with_edge(
            source,
            (shape, edge),
            |b, ty| b.operation(Operation::Gather(edge.rule()), &operands, ty),
            |b, _| b.all_inside(indices, &source.ty.shape),
        )
    }
}

impl<T: Kind> Array<T> {
    /// The array moved so that `result[i] = self[i + offsets]`, with an offset for each axis.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1, 2, 3]);
    /// assert_eq!(a.shift([1], Edge::Wrap).to_vec()?, [2, 3, 1]);
    /// assert_eq!(a.shift([-1], Edge::Constant(0)).to_vec()?, [0, 1, 2]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn shift(&self, offsets: impl Into<Sizes>, edge: Edge<T::Value>) -> Array<T> {
        build("shift", |b| {
            let (source, offsets, edge) = (b.operand(self)?, b.sizes(offsets)?, edge.untyped());
            let shape = &source.ty.shape;
            b.ensure(offsets.len() == shape.len(), || {
                format!("the shape {shape:?} needs {} offsets, not {offsets:?}", shape.len())
            })?;
            let moved = offsets.iter().zip(shape).enumerate();
            let indices = moved
                .map(|(axis, (offset, extent))| Expr::axis(axis) + least_equivalent(offset, extent, edge));
            b.view_with_edge(&source, &indices.collect::<Vec<_>>(), shape.clone(), edge)
        })
    }

    /// The elements at computed positions. There is an integer array of indices for each axis, and the result
    /// has the shape that they broadcast to.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let table = Array::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    /// let (rows, columns) = (Array::from(vec![0, 1, 7]), Array::from(vec![1, 0, 1]));
    /// assert_eq!(table.gather((&rows, &columns), Edge::Clamp).to_vec()?, [2, 3, 4]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn gather(&self, indices: impl Arrays, edge: Edge<T::Value>) -> Array<T> {
        build("gather", |b| {
            let source = b.operand(self)?;
            b.gather(&source, &nodes(&indices)?, edge.untyped())
        })
    }

    /// The elements at `indices` along one axis, and at their own positions along the others, as NumPy's `take_along_axis`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from_vec(vec![2, 1, 3, 4], [2, 2])?;
    /// assert_eq!(a.take_along(1, &a.argmax_keepdims(1), Edge::Error).to_vec()?, [2, 4]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn take_along<I: Integer>(&self, axis: isize, indices: &Array<I>, edge: Edge<T::Value>) -> Array<T> {
        build("take_along", |b| {
            let (source, picks) = (b.operand(self)?, b.operand(indices)?);
            let (own, axis) = (&source.ty.shape, b.axis(axis, &source.ty.shape)?);
            b.ensure(picks.ty.shape.len() == own.len(), || {
                format!("the indices' shape {:?} and the shape {own:?} have different ranks", picks.ty.shape)
            })?;
            let index = |other| if other == axis { Ok(picks.clone()) } else { b.positions_along(own, other) };
            let indices = (0..own.len()).map(index).collect::<Result<Vec<_>>>()?;
            b.gather(&source, &indices, edge.untyped())
        })
    }

    /// The same array, whose evaluation fails with `message` unless every element of `holds` is true.
    /// It is the check that [`Edge::Error`] makes, for a rule of your own.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![4.0f32, -1.0]);
    /// let roots = a.sqrt().ensure(&a.ge(0.0), "an area is negative");
    /// assert_eq!(roots.to_vec().unwrap_err().to_string(), "an area is negative");
    /// ```
    #[track_caller]
    pub fn ensure(&self, holds: &Array<bool>, message: &str) -> Array<T> {
        build("ensure", |b| self.checked(b, holds, message.into()))
    }

    /// The same array, whose evaluation fails with [`ErrorKind::LinearAlgebra`](crate::ErrorKind::LinearAlgebra) unless
    /// every element of `holds` is true. The message names the operation and the caller's line.
    pub(crate) fn ensure_matrix(&self, b: &mut Build, holds: &Array<bool>, rule: &str) -> Array<T> {
        let failure = Failure { message: b.message(rule).into(), kind: FailureKind::Matrix };
        Array::from_node(self.checked(b, holds, failure))
    }

    fn checked(&self, b: &mut Build, holds: &Array<bool>, failure: Failure) -> Result<Arc<Node>> {
        let (value, holds) = (b.operand(self)?, b.operand(holds)?);
        b.checked(value, holds, failure)
    }
}

impl<T: Element> Array<T> {
    /// [`Array::gather`] where an element out of range reads as 0. It is how a kernel reads its inputs.
    #[track_caller]
    pub fn at(&self, indices: impl Arrays) -> Array<T> {
        build("at", |b| {
            let source = b.operand(self)?;
            b.gather(&source, &nodes(&indices)?, Edge::Constant(Scalar::zero(T::DTYPE)))
        })
    }
}

/// An offset with the same effect that is no larger than the extent, so that indices stay small.
fn least_equivalent(offset: &Expr, extent: &Expr, edge: Edge<Scalar>) -> Expr {
    match edge {
        _ if offset.as_constant().is_some_and(|offset| offset.abs() <= 8) => offset.clone(),
        Edge::Wrap => (offset + extent.div_floor(2)).modulo(extent) - extent.div_floor(2),
        Edge::Mirror => (offset + extent).modulo(extent * 2) - extent,
        _ => offset.at_least(extent * -1).at_most(extent),
    }
}
