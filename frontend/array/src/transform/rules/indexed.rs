//! The adjoints of reads and writes at computed places. Each costs what its operation does, and not what its array holds.

use fusewire_ir::graph::{Combiner, Operation};
use fusewire_ir::index::{self, Expr, IndexOp};
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use crate::arrays::nodes;
use crate::lazy::{Build, Recipe, build};
use crate::transform::Change;
use crate::transform::code::Step;
use crate::transform::cotangent::{Sum, Term, window};
use crate::transform::shapes::{NAME, index_type, position, shaped, size, typical_elements};
use crate::{Array, DynArray, cond};

/// Up to this many indices are compared with one another, which needs no array of their source's size.
const FEW_INDICES: i64 = 256;

/// Values are added one by one if the array has this many elements for each.
const ELEMENTS_PER_POINT: i64 = 8;

pub fn slice(step: &Step, cotangent: &DynArray) -> Result<Vec<Sum>> {
    let (values, starts) = (cotangent.spread_like(&step.results[0]), step.operands[1..].to_vec());
    Ok(vec![Sum(vec![Term::Window { values, steps: vec![1; starts.len()], starts, indices: None }])])
}

pub fn update(steps: &[u64], step: &Step, cotangent: &DynArray) -> Result<Vec<Change>> {
    let (whole, values, starts) =
        (cotangent.spread_like(&step.results[0]), &step.operands[1], &step.operands[2..]);
    let written = window(&whole, starts, steps, values.extents()?);
    let rest = step.again(&[&[whole, values.zeros_like()], starts].concat())?.remove(0);
    Ok(vec![Some(rest), Some(written)])
}

/// For an update that adds to its window.
pub fn accumulation(step: &Step, cotangent: &Change) -> Result<Vec<Change>> {
    let (Operation::Update { steps }, Some(cotangent)) = (&step.operation, cotangent) else {
        return Ok(Vec::new());
    };
    let whole = cotangent.spread_like(&step.results[0]);
    let added = window(&whole, &step.operands[2..], steps, step.operands[1].extents()?);
    Ok(vec![Some(cotangent.clone()), Some(added)])
}

pub fn gather(edge: IndexOp, step: &Step, cotangent: &DynArray) -> Result<Vec<Sum>> {
    let (source, values) = (step.operands[0].extents()?, cotangent.spread_like(&step.results[0]));
    let (given, shape) = (&step.operands[1..], step.results[0].extents()?);
    let indices = izip!(given, source).map(|(index, extent)| in_range(edge, index, extent)).collect_vec();
    let is_sparse = typical_elements(shape).saturating_mul(ELEMENTS_PER_POINT) <= typical_elements(source);
    let term = if is_sparse && are_distinct(given, shape, source) {
        Term::Points { values, indices }
    } else if is_sparse && are_few(shape, source) {
        let terms = values.reshaped(&[shape.iter().product()]).only_where(&coincidences(&indices, shape));
        Term::Points { values: terms.combined(Op::Add, &[1]).reshaped(shape), indices }
    } else {
        shaped(Operation::Scatter(Combiner::Op(Op::Add)), &[vec![values], indices].concat(), source).into()
    };
    Ok(vec![Sum(vec![term])])
}

pub fn put(step: &Step, cotangent: &DynArray) -> Result<Vec<Change>> {
    let (whole, values, indices) =
        (cotangent.spread_like(&step.results[0]), &step.operands[1], &step.operands[2..]);
    let (base, shape) = (whole.extents()?, values.extents()?);
    let order = position(index::flatten(&index::axes(shape.len()), shape), DType::I32, shape).spread(shape);
    let last = if are_distinct(indices, shape, base) {
        None
    } else if are_few(shape, base) {
        let earlier = order.reshaped(&[shape.iter().product()]).only_where(&coincidences(indices, shape));
        Some(earlier.combined(Op::Max, &[1]).reshaped(shape))
    } else {
        let sent = [std::slice::from_ref(&order), indices].concat();
        Some(read(&shaped(Operation::Scatter(Combiner::Op(Op::Max)), &sent, base), indices, shape)?)
    };
    let written = read(&whole, indices, shape)?;
    let written = last.map_or_else(|| written.clone(), |last| written.only_where(&last.eq(order)));
    let rest = step.again(&[&[whole, values.zeros_like()], indices].concat())?.remove(0);
    Ok(vec![Some(rest), Some(written)])
}

/// Those of a scatter.
pub fn indices_of(step: &Step) -> Result<&[DynArray]> {
    let count = if matches!(step.operation, Operation::Scatter(_)) { step.results[0].rank()? } else { 0 };
    Ok(&step.operands[step.operands.len() - count..])
}

/// For each value of a scatter, the element of an array like its result that it goes to, or zero if it is dropped.
pub fn fetched(step: &Step, array: &DynArray) -> Result<DynArray> {
    read(&array.spread_like(&step.results[0]), indices_of(step)?, step.operands[0].extents()?)
}

fn read(array: &DynArray, indices: &[DynArray], shape: &[Expr]) -> Result<DynArray> {
    if indices.is_empty() {
        return Ok(array.spread(shape));
    }
    let values =
        shaped(Operation::Gather(IndexOp::Clamp), &[std::slice::from_ref(array), indices].concat(), shape);
    Ok(values.only_where(&are_inside(indices, array.extents()?)))
}

pub fn are_inside(indices: &[DynArray], extents: &[Expr]) -> Array<bool> {
    build(NAME, |b: &mut Build| b.all_inside(&nodes(&indices)?, extents))
}

/// The axis whose positions an index is, counted from the last.
fn own_axis(index: &DynArray) -> Option<usize> {
    let (node, rank) = (index.node().ok()?, index.rank().ok()?);
    let Recipe::Operation(Operation::Position(expr)) = node.history().recipe else { return None };
    let is_wide = matches!(node.ty.dtype, DType::I32 | DType::I64);
    (0..rank)
        .find(|&axis| is_wide && expr == Expr::axis(axis) && node.ty.shape[axis] != 1)
        .map(|axis| rank - 1 - axis)
}

/// Whether each axis of a shape goes to a whole axis of the array, so that no element is named twice.
fn are_distinct(indices: &[DynArray], shape: &[Expr], array: &[Expr]) -> bool {
    let is_kept = |(axis, extent): (usize, &Expr)| {
        *extent == 1
            || izip!(indices, array).any(|(index, own)| own == extent && own_axis(index) == Some(axis))
    };
    shape.iter().rev().enumerate().all(is_kept)
}

fn are_few(shape: &[Expr], array: &[Expr]) -> bool {
    let count = size(shape.iter().product::<Expr>()).known();
    count.is_some_and(|count| count <= FEW_INDICES && count * count <= 4 * typical_elements(array))
}

/// For each pair of positions of a shape, in row-major order, whether they have the same indices.
fn coincidences(indices: &[DynArray], shape: &[Expr]) -> Array<bool> {
    let count: Expr = shape.iter().product();
    let rows = indices.iter().map(|index| index.spread(shape).reshaped(std::slice::from_ref(&count)));
    let all = rows.fold(Array::constant(true), |all, row| all & row.with_new_axes([1]).eq(row));
    all.to_dyn().spread(&[count.clone(), count]).typed()
}

/// An index of any type, where a gather with this edge rule reads.
pub fn in_range(edge: IndexOp, index: &DynArray, extent: &Expr) -> DynArray {
    if own_axis(index).is_some() && index.extents().is_ok_and(|own| own.iter().product::<Expr>() == *extent) {
        return index.cast_to(index_type(extent));
    }
    let (narrow, own) = (index_type(&(extent * 2)), index.dtype().unwrap_or(DType::I32));
    // A wide index is brought into range in its own type, which also holds twice the extent.
    let index = if own.bytes() < narrow.bytes() { index.cast_to(narrow) } else { index.clone() };
    let number = |size: Expr| position(size, index.dtype().unwrap_or(narrow), &[]);
    let inside = match edge {
        IndexOp::Wrap => index.floor_mod(number(extent.clone())),
        IndexOp::Mirror => {
            let phase = index.floor_mod(number(extent * 2));
            cond(phase.lt(number(extent.clone())), &phase, number(extent * 2 - 1) - &phase)
        }
        _ => index.minimum(number(extent - 1)).maximum(index.zero()),
    };
    inside.cast_to(narrow)
}
