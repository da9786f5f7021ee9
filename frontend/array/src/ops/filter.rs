//! Keeps the elements that a mask chooses.
//!
//! Packing them takes a scan, a scatter and a gather, and a program often has no use for the packed array itself. In
//! `a.assign_where(m, a.filter(m) * 2)` or `a.filter(m).sum(0)`, the work can be done on every element instead, and
//! the mask applied at the end. Every operation is total, so the other elements can do no harm.

use std::sync::{Arc, Weak};

use fusewire_ir::Op;
use fusewire_ir::graph::{Combiner, Operation, Type};
use fusewire_ir::index::{self, Expr, IndexOp, Var};
use fusewire_runtime::Result;
use rustc_hash::FxHashMap;

use crate::lazy::{Build, History, Node, Recipe, build};
use crate::{Array, Kind, Size};

/// Packing costs about this many additions for each element of the mask.
const PACKING_COST: i64 = 256;

/// A history is followed no further than this, which bounds the recursion.
const MAX_DEPTH: u32 = 48;

impl<T: Kind> Array<T> {
    /// The elements, or the rows, where `mask` is true, in row-major order.
    ///
    /// The mask has the shape of the array's leading axes, which become one axis. Its extent depends on the data,
    /// so it is known only after evaluation: see [`Array::to_size`].
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![3, -1, 4, -1]);
    /// assert_eq!(a.filter(&a.gt(0)).to_vec()?, [3, 4]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(&self, mask: &Array<bool>) -> Array<T> {
        self.filter_counted(mask, mask.cast::<i32>().sum(..).to_size())
    }

    /// As [`Array::filter`], for a caller that has counted the mask's true elements.
    #[doc(hidden)]
    #[track_caller]
    pub fn filter_counted(&self, mask: &Array<bool>, count: Size) -> Array<T> {
        build("filter", |b| {
            let (source, mask) = (b.operand(self)?, b.operand(mask)?);
            let (own, leading) = (&source.ty.shape, &mask.ty.shape);
            let rule = || format!("a mask of shape {leading:?} is not the leading axes of the shape {own:?}");
            b.ensure(leading.len() <= own.len(), rule)?;
            own.iter().zip(leading).try_for_each(|(own, wanted)| b.require_equal(own, wanted, rule))?;
            let rows = b.with_leading_joined(&source, leading)?;
            let shape = [&[b.size(count)?], &rows.ty.shape[1..]].concat();

            let kept = Array::<bool>::from_node(b.with_leading_joined(&mask, leading));
            let turns = kept.cast::<i32>().cumsum(0) - Array::constant(1);
            let destinations = b.operand(&super::cond(&kept, turns, Array::constant(-1)))?;
            let origins = b.last_sent(shape[..1].to_vec(), &[destinations], &rows.ty.shape[..1])?;
            let mut operands = vec![rows, b.with_axes_after(&origins, shape.len() - 1)?];
            for axis in 1..shape.len() {
                operands.push(b.positions_along(&shape, axis)?);
            }
            let ty = Type { dtype: source.ty.dtype, shape };
            let packed = b.node(Recipe::Operation(Operation::Gather(IndexOp::Clamp)), &operands, ty)?;
            let mut history = packed.history();
            (history.kept_by, history.weight.is_filtered) = (Some(Arc::downgrade(&mask)), true);
            packed.set_history(history);
            Ok(packed)
        })
    }
}

/// An array that was made row by row from what one mask kept, as it would be had the mask kept every row.
pub(super) struct Unpacked {
    pub mask: Arc<Node>,
    /// Its first axis has an entry for each element of the mask.
    pub rows: Arc<Node>,
}

impl Unpacked {
    /// `None` unless it has such a form, and that is cheaper than packing.
    #[track_caller]
    pub fn of(packed: &Arc<Node>) -> Option<Unpacked> {
        if !packed.with_history(|history| history.weight.is_filtered) {
            return None;
        }
        let mut unpacker = Unpacker::default();
        let rows = unpacker.unpack(&mut Build::new("filter"), packed, MAX_DEPTH)?;
        let mask = unpacker.mask.upgrade()?;
        let work = i64::from(rows.with_history(|history| history.weight.work)) + unpacker.widest_row;
        let share = match [&rows, packed].map(|array| array.ty.shape[0].as_constant()) {
            [Some(all @ 1..), Some(kept)] => (all - kept) as f64 / all as f64,
            _ => 0.5,
        };
        let row = rows.ty.shape[1..].iter().product::<Expr>().as_constant()?;
        (work.saturating_mul(row) as f64 * share <= PACKING_COST as f64).then_some(Unpacked { mask, rows })
    }
}

#[derive(Default)]
struct Unpacker {
    mask: Weak<Node>,
    done: FxHashMap<*const Node, (Arc<Node>, Arc<Node>)>,
    widest_row: i64,
}

impl Build {
    /// A view in which the leading axes, which have these extents, are one.
    fn with_leading_joined(&mut self, source: &Arc<Node>, leading: &[Expr]) -> Result<Arc<Node>> {
        let rest = &source.ty.shape[leading.len()..];
        let indices =
            index::unflatten(&Expr::axis(0), leading).into_iter().chain((1..=rest.len()).map(Expr::axis));
        self.view(source, indices.collect(), [&[leading.iter().product()], rest].concat())
    }

    /// The rows, with the identity of an operation in place of those that the mask drops.
    pub(super) fn padded_for(&mut self, op: Op, Unpacked { mask, rows }: Unpacked) -> Result<Arc<Node>> {
        let kept = self.with_leading_joined(&mask, &mask.ty.shape)?;
        let kept = self.with_axes_after(&kept, rows.ty.shape.len() - 1)?;
        let kept = if rows.ty.dtype.is_inexact() { self.map(Op::Kept, &[kept])? } else { kept };
        let identity = self.constant(self.identity(op, rows.ty.dtype)?)?;
        let ty = rows.ty.clone();
        self.node(Recipe::Operation(Operation::Map(Op::Select)), &[kept, rows, identity], ty)
    }
}

impl Unpacker {
    fn unpack(&mut self, b: &mut Build, node: &Arc<Node>, depth: u32) -> Option<Arc<Node>> {
        if let Some((unpacked, _)) = self.done.get(&Arc::as_ptr(node)) {
            return Some(unpacked.clone());
        }
        let History { recipe: Recipe::Operation(operation), operands, requirements, kept_by, .. } =
            node.history()
        else {
            return None;
        };
        let (depth, rank) = (depth.checked_sub(1)?, node.ty.shape.len());
        let unpacked = if let Some(mask) = kept_by {
            (self.done.is_empty() || self.mask.ptr_eq(&mask)).then_some(())?;
            let row = node.ty.shape[1..].iter().product::<Expr>().as_constant()?;
            (self.mask, self.widest_row) = (mask, self.widest_row.max(row));
            operands[0].clone()
        } else {
            let is_map = matches!(operation, Operation::Map(_));
            (goes_by_rows(&operation, node, &operands) && (is_map || requirements.is_empty()))
                .then_some(())?;
            let is_for_all_rows =
                |operand: &Node| is_map && (operand.ty.shape.len() < rank || operand.ty.shape[0] == 1);
            let mut length = None;
            let operands = operands.iter().map(|operand| {
                if is_for_all_rows(operand) {
                    return Some(operand.clone());
                }
                self.unpack(b, operand, depth).inspect(|rows| length = Some(rows.ty.shape[0].clone()))
            });
            let operands = operands.collect::<Option<Vec<_>>>()?;
            let shape = match is_map {
                true => length.and(b.broadcast(&operands).ok())?,
                false => [&[length?], &node.ty.shape[1..]].concat(),
            };
            b.node(Recipe::Operation(operation), &operands, Type { dtype: node.ty.dtype, shape }).ok()?
        };
        self.done.insert(Arc::as_ptr(node), (unpacked.clone(), node.clone()));
        Some(unpacked)
    }
}

/// Whether each row of a result depends on the same row of its operands alone.
fn goes_by_rows(operation: &Operation, node: &Node, operands: &[Arc<Node>]) -> bool {
    let keeps_length = || operands[0].ty.shape.first() == node.ty.shape.first();
    let is_row = |var| var == Var::Axis(0);
    match operation {
        _ if node.ty.shape.is_empty() => false,
        Operation::Map(_) => true,
        Operation::Reduce { combiner: Combiner::Op(_), axes } => !axes.contains(&0),
        Operation::View(indices) => match indices.split_first() {
            Some((row, others)) => {
                keeps_length() && *row == Expr::axis(0) && !others.iter().any(|index| index.mentions(is_row))
            }
            None => false,
        },
        _ => false,
    }
}
