//! Nodes in the graph's own terms, for rules: with formulas for extents, and with no checks of indices.
//!
//! The formulas may mention any size that is [ambient](crate::lazy::ambient).

use fusewire_ir::graph::{Combiner, Operation, Type, broadcast_position};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;
use itertools::Itertools;

use crate::arrays::nodes;
use crate::lazy::{Build, Scope, ambient, build};
use crate::{Array, DynArray, Size};

pub const NAME: &str = "a derivative or a batch";

pub fn size(expr: impl Into<Expr>) -> Size {
    Size::new(Ok((expr.into(), ambient::symbols())))
}

/// For choices that only affect speed.
pub fn typical(expr: impl Into<Expr>) -> i64 {
    size(expr).typical().unwrap_or(0)
}

pub fn typical_elements(shape: &[Expr]) -> i64 {
    shape.iter().map(typical).fold(1, i64::saturating_mul)
}

/// Whether two sizes can only be the same.
pub fn are_equal(a: &Expr, b: &Expr) -> bool {
    a == b || size(a - b).known() == Some(0)
}

pub fn emit(operation: Operation, operands: &[DynArray], mut types: Vec<Type>) -> Result<Vec<DynArray>> {
    let (mut b, operands) = (Build::new(NAME), nodes(&operands)?);
    let results = if types.len() > 1 || matches!(operation, Operation::While(_) | Operation::Rule(_)) {
        b.several(operation, &operands, types)?
    } else {
        vec![b.operation(operation, &operands, types.remove(0))?]
    };
    Ok(results.into_iter().map(|result| Array::from_node(Ok(result))).collect())
}

/// One result of the first operand's type.
pub fn shaped(operation: Operation, operands: &[DynArray], shape: &[Expr]) -> DynArray {
    build(NAME, |b| {
        b.operation(
            operation,
            &nodes(&operands)?,
            Type { dtype: operands[0].dtype()?, shape: shape.to_vec() },
        )
    })
}

pub fn apply(op: Op, operands: &[DynArray]) -> DynArray {
    build(NAME, |b| b.map(op, &nodes(&operands)?))
}

pub fn zeros(dtype: DType, shape: &[Expr]) -> DynArray {
    build(NAME, |b| {
        b.operation(Operation::Const(Scalar::zero(dtype)), &[], Type { dtype, shape: shape.to_vec() })
    })
}

/// An expression of each element's position, with extent 1 along the axes that it does not mention.
pub fn position(expr: Expr, dtype: DType, shape: &[Expr]) -> DynArray {
    let extents = shape.iter().enumerate();
    let shape =
        extents.map(|(axis, extent)| if mentions(&expr, axis) { extent.clone() } else { 1.into() }).collect();
    build(NAME, |b| b.operation(Operation::Position(expr), &[], Type { dtype, shape }))
}

/// Each element's position along an axis.
pub fn positions(axis: usize, shape: &[Expr]) -> DynArray {
    position(Expr::axis(axis), index_type(&shape[axis]), shape)
}

/// A traced function's device may have nothing wider than `i32`.
pub fn index_type(largest: &Expr) -> DType {
    if typical(largest) > i32::MAX.into() { DType::I64 } else { DType::I32 }
}

pub fn mentions(expr: &Expr, axis: usize) -> bool {
    expr.mentions(|var| var == index::Var::Axis(axis as u32))
}

/// The same shape, with another extent along one axis.
pub fn resized(shape: &[Expr], axis: usize, extent: impl Into<Expr>) -> Vec<Expr> {
    let mut shape = shape.to_vec();
    shape[axis] = extent.into();
    shape
}

pub fn prefixed(first: impl Into<Expr>, rest: &[Expr]) -> Vec<Expr> {
    [&[first.into()], rest].concat()
}

impl DynArray {
    pub(crate) fn ty(&self) -> Result<&Type> {
        Ok(&self.node()?.ty)
    }

    pub(crate) fn extents(&self) -> Result<&[Expr]> {
        Ok(&self.ty()?.shape)
    }

    pub(crate) fn zeros_like(&self) -> DynArray {
        self.ty().map_or_else(|_| self.clone(), |ty| zeros(ty.dtype, &ty.shape))
    }

    /// A zero of rank 0.
    pub(crate) fn zero(&self) -> DynArray {
        self.constant_like(0.0)
    }

    /// This array where a mask is true, and zero elsewhere.
    pub(crate) fn only_where(&self, mask: &Array<bool>) -> DynArray {
        crate::cond(mask, self, self.zero())
    }

    pub(crate) fn view(&self, indices: Vec<Expr>, shape: &[Expr]) -> DynArray {
        let is_itself = |own: &[Expr]| {
            let here = index::axes(own.len());
            own == shape && (indices == here || indices == broadcast_position(&here, own))
        };
        if self.extents().is_ok_and(is_itself) {
            return self.clone();
        }
        shaped(Operation::View(indices), std::slice::from_ref(self), shape)
    }

    /// In a shape that it broadcasts to. In scalar code it stands for one element, and stays as it is.
    pub(crate) fn spread(&self, shape: &[Expr]) -> DynArray {
        build(NAME, |b| match b.operand(self)? {
            own if own.ty.shape == shape || Scope::is_element(&own) => Ok(own),
            own => b.broadcast_to(&own, shape.to_vec()),
        })
    }

    /// An element of scalar code can have a smaller shape than its derivative, so there both shapes count.
    pub(crate) fn spread_like(&self, other: &DynArray) -> DynArray {
        let shape = other.node().and_then(|node| match Scope::is_element(node) {
            true => super::code::common_shape(&[self, other]),
            false => Ok(node.ty.shape.clone()),
        });
        shape.map_or_else(|error| Array::from_node(Err(error)), |shape| self.spread(&shape))
    }

    /// With axes of extent 1 at these places of the result, which are in rising order.
    pub(crate) fn with_new_axes(&self, added: impl IntoIterator<Item = usize>) -> DynArray {
        let (Ok(own), added) = (self.extents(), added.into_iter().collect_vec()) else { return self.clone() };
        let mut shape = own.to_vec();
        added.iter().for_each(|&axis| shape.insert(axis, 1.into()));
        self.view((0..shape.len()).filter(|axis| !added.contains(axis)).map(Expr::axis).collect(), &shape)
    }

    /// With leading axes of extent 1, up to a rank.
    pub(crate) fn with_rank(&self, rank: usize) -> DynArray {
        self.with_new_axes(0..rank.saturating_sub(self.rank().unwrap_or(0)))
    }

    /// The same elements in row-major order.
    pub(crate) fn reshaped(&self, shape: &[Expr]) -> DynArray {
        let Ok(own) = self.extents() else { return self.clone() };
        let offset = index::flatten(&broadcast_position(&index::axes(shape.len()), shape), shape);
        if own == shape { self.clone() } else { self.view(index::unflatten(&offset, own), shape) }
    }

    /// Along axes in rising order. No elements give the operation's identity.
    pub(crate) fn combined(&self, op: Op, axes: &[usize]) -> DynArray {
        let (Ok(own), false) = (self.extents(), axes.is_empty()) else { return self.clone() };
        let kept =
            (0..own.len()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis].clone()).collect_vec();
        let reduce = Operation::Reduce { combiner: Combiner::Op(op), axes: axes.to_vec() };
        shaped(reduce, std::slice::from_ref(self), &kept)
    }

    /// The same, but the axes stay, with extent 1.
    pub(crate) fn combined_in_place(&self, op: Op, axes: &[usize]) -> DynArray {
        self.combined(op, axes).with_new_axes(axes.iter().copied())
    }

    /// The adjoint of broadcasting an array of the shape `own` to `whole`. This array broadcasts to `whole`, and the result
    /// to `own`.
    pub(crate) fn summed(&self, whole: &[Expr], own: &[Expr]) -> Result<DynArray> {
        if own == whole {
            return Ok(self.clone());
        }
        let added = whole.len() - own.len();
        let is_repeated = |&axis: &usize| whole[axis] != 1 && (axis < added || own[axis - added] == 1);
        let (repeated, ranked) =
            ((0..whole.len()).filter(is_repeated).collect_vec(), self.with_rank(whole.len()));
        let mut shape = ranked.extents()?.to_vec();
        repeated.iter().for_each(|&axis| shape[axis] = whole[axis].clone());
        let mut sum = ranked.spread(&shape).combined_in_place(Op::Add, &repeated);
        for (axis, extent) in (added..).zip(own) {
            if *extent != 1 && *extent != whole[axis] && Build::new(NAME).may_be_one(extent) {
                sum = sum.summed_if_stretched(axis, &whole[axis], extent)?;
            }
        }
        let indices = std::iter::repeat_n(0.into(), added).chain(index::axes(own.len()));
        Ok(sum.view(indices.collect(), &sum.extents()?[added..]))
    }

    /// For a traced extent, which at each call is either 1 or the whole.
    fn summed_if_stretched(&self, axis: usize, whole: &Expr, own: &Expr) -> Result<DynArray> {
        let full = self.spread(&resized(self.extents()?, axis, whole));
        let mut indices = index::axes(full.rank()? + 1).split_off(1);
        indices[axis] = &indices[axis] + Expr::axis(0);
        let shape = prefixed(whole - own + 1, &resized(full.extents()?, axis, own));
        Ok(full.view(indices, &shape).combined(Op::Add, &[0]))
    }

    /// The element at a computed place along the first axis.
    pub(crate) fn row(&self, place: &DynArray) -> Result<DynArray> {
        let shape = &self.extents()?[1..];
        let operands = [vec![self.clone()], first_start(place, shape.len())].concat();
        Ok(shaped(Operation::Slice, &operands, &prefixed(1, shape))
            .view(prefixed(0, &index::axes(shape.len())), shape))
    }

    /// This array with another such element.
    pub(crate) fn with_row(&self, place: &DynArray, row: &DynArray) -> Result<DynArray> {
        let shape = self.extents()?;
        let row = row.spread(&shape[1..]).with_new_axes([0]);
        let operands = [vec![self.clone(), row], first_start(place, shape.len() - 1)].concat();
        Ok(shaped(Operation::Update { steps: vec![1; shape.len()] }, &operands, shape))
    }
}

fn first_start(place: &DynArray, others: usize) -> Vec<DynArray> {
    [vec![place.clone()], vec![zeros(DType::I32, &[]); others]].concat()
}

/// The sum of the changes that are not zero.
pub fn total(changes: impl IntoIterator<Item = Option<DynArray>>) -> Option<DynArray> {
    changes.into_iter().flatten().reduce(|sum, term| sum + term)
}
