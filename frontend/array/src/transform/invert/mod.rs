//! The adjoint of a view, as views and sums. A scatter would be simpler, but it never fuses with what uses it.
//!
//! The adjoint of `y[i] = x[f(i)]` gives `x[j]` the sum over each `i` with `f(i) = j`. For `y[i] = x[clamp(i + 1)]` that is
//! `y[j - 1]`, and at the last `j` also the last `y`. Functions such as `clamp` are peeled from the outside of an index
//! (`folds`), until what is left is a system of linear equations (`linear`).

mod folds;
mod linear;

use fusewire_ir::graph::{Combiner, Operation, broadcast_position};
use fusewire_ir::index::{self, Atom, Expr, IndexOp};
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use self::folds::Outer;
use super::code::Step;
use super::cotangent::{Region, Sum, Term, follows, masked, within};
use super::shapes::{are_equal, index_type, mentions, position, shaped, typical, typical_elements};
use crate::{DynArray, cond};

/// A part is added in place if its array has this many elements for each of its own, and is not small.
const ELEMENTS_PER_WINDOW: i64 = 8;
const SMALL_ARRAY: i64 = 4096;

/// Parts along axes up to this long are components, which are better made together.
const SHORT_AXIS: i64 = 16;

/// The terms for a view's source, from its own.
pub(super) fn pull(indices: &[Expr], step: &Step, Sum(terms): Sum) -> Result<Sum> {
    let (ty, source) = (step.results[0].ty()?, step.operands[0].extents()?);
    let (limited, rest): (Vec<_>, Vec<_>) =
        terms.into_iter().partition(|term| matches!(term, Term::Whole(_, regions) if !regions.is_empty()));
    let here = broadcast_position(&index::axes(ty.shape.len()), &ty.shape);
    let indices = indices.iter().map(|index| index.at(&here)).collect_vec();
    let terms = limited.into_iter().chain(Sum(rest).total(ty)?.map(Term::from)).map(|term| {
        let Term::Whole(values, regions) = term else { unreachable!("the others have been summed") };
        let (indices, regions) = without_clamps(&indices, regions, &ty.shape, source);
        let values = masked(&values, &regions).spread(&ty.shape);
        as_window(&values, &indices, source)
            .map_or_else(|| adjoint(&values, &indices, source).map(Term::from), Ok)
    });
    terms.try_collect().map(Sum)
}

/// Whether an index is a sum of axes, each times a size, and of a size.
pub(super) fn is_linear(index: &Expr) -> bool {
    linear::parts(index, |_| true).is_some()
}

/// The function and the operands of an index that is one call.
fn as_call(index: &Expr) -> Option<(IndexOp, &Expr, &Expr)> {
    let term = index.terms().iter().exactly_one().ok()?;
    match term.factors() {
        [Atom::Call(function, a, b)] if term.coefficient() == 1 && index.constant_term() == 0 => {
            Some((*function, a, b))
        }
        _ => None,
    }
}

/// What is clamped to an extent, by an edge rule or as a join does it.
fn clamped<'a>(index: &'a Expr, extent: &Expr) -> Option<&'a Expr> {
    match as_call(index)? {
        (IndexOp::Clamp, inner, own) if own == extent => Some(inner),
        (IndexOp::Min, raised, last) if last + 1 == *extent => as_call(raised)
            .filter(|&(function, _, first)| function == IndexOp::Max && *first == 0)
            .map(|(_, inner, _)| inner),
        _ => None,
    }
}

/// A clamp does nothing if the cotangent is zero outside. The adjoint ignores an index that is out of range, so that
/// region needs no mask either. Gives the indices, and the regions that still do.
fn without_clamps(
    indices: &[Expr],
    mut regions: Vec<Region>,
    shape: &[Expr],
    source: &[Expr],
) -> (Vec<Expr>, Vec<Region>) {
    let (facts, mut ranges) =
        (regions.iter().flat_map(|region| region.limits.clone()).collect_vec(), Vec::new());
    let indices = izip!(indices, source).map(|(index, extent)| match clamped(index, extent) {
        Some(inner) if within(inner, extent).iter().all(|limit| follows(limit, &facts, shape)) => {
            ranges.extend(within(inner, extent));
            inner.clone()
        }
        Some(inner) => inner.call(IndexOp::Clamp, extent),
        None => index.clone(),
    });
    let indices = indices.collect();
    regions.retain(|region| !region.follows_from(&ranges, shape));
    (indices, regions)
}

/// `None` unless the view is a small window of its source, with its axes in their order.
fn as_window(values: &DynArray, indices: &[Expr], source: &[Expr]) -> Option<Term> {
    let shape = values.extents().ok()?;
    let mut axes = (0..shape.len()).filter(|&axis| shape[axis] != 1).peekable();
    let (mut starts, mut steps, mut counts, mut read) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (place, (index, extent)) in izip!(indices, source).enumerate() {
        let (terms, start) = linear::parts(index, |_| true)?;
        let (step, count) = match &terms[..] {
            [] => (1, 1.into()),
            [(axis, step)] => {
                (step.as_constant().filter(|&step| step > 0)?, shape[axes.next_if_eq(axis)?].clone())
            }
            _ => return None,
        };
        within(index, extent).iter().all(|limit| follows(limit, &[], shape)).then_some(())?;
        read.push(Expr::axis(place) * step + &start);
        starts.push(position(start, index_type(extent), &[]));
        steps.push(step as u64);
        counts.push(count);
    }
    let elements = typical_elements(source);
    let is_small =
        elements > SMALL_ARRAY && typical_elements(shape).saturating_mul(ELEMENTS_PER_WINDOW) < elements;
    let is_component =
        izip!(&counts, source).all(|(count, extent)| count == extent || typical(extent) <= SHORT_AXIS);
    (axes.next().is_none() && is_small && !is_component).then(|| Term::Window {
        values: values.reshaped(&counts),
        starts,
        steps,
        indices: Some(read),
    })
}

/// For each element of `source`, the sum of the values whose indices name it. Those out of range name none.
fn adjoint(values: &DynArray, indices: &[Expr], source: &[Expr]) -> Result<DynArray> {
    let shape = values.extents()?;
    let offset = index::flatten(&broadcast_position(&index::axes(shape.len()), shape), shape);
    let is_reshape = indices == index::unflatten(&offset, source);
    if is_reshape && are_equal(&values.ty()?.elements(), &source.iter().product()) {
        return Ok(values.reshaped(source));
    }
    let Some(axis) = indices.iter().position(|index| !is_linear(index)) else {
        return linear::adjoint(values, indices, source);
    };
    let is_shared = |own: usize| {
        mentions(&indices[axis], own) && indices.iter().filter(|it| mentions(it, own)).count() > 1
    };
    if is_reshape && source.len() > 1 {
        return Ok(linear::adjoint(values, &[offset], &[source.iter().product()])?.reshaped(source));
    }
    let Some(outer) =
        Outer::of(&indices[axis], &source[axis], shape).filter(|_| !(0..shape.len()).any(is_shared))
    else {
        if let Some((values, indices)) = with_axis_split(values, indices)? {
            return adjoint(&values, &indices, source);
        }
        let places =
            izip!(indices, source).map(|(index, extent)| position(index.clone(), index_type(extent), shape));
        let operands = [values.clone()].into_iter().chain(places).collect_vec();
        return Ok(shaped(Operation::Scatter(Combiner::Op(Op::Add)), &operands, source));
    };
    let (mut inner, mut wide) = (indices.to_vec(), source.to_vec());
    (inner[axis], wide[axis]) = (outer.inner.clone(), outer.extent.clone());
    outer.fold(&adjoint(values, &inner, &wide)?, axis, &source[axis])
}

/// Undoes the joining of two of a view's axes, which shows as a division of the joined one.
fn with_axis_split(values: &DynArray, indices: &[Expr]) -> Result<Option<(DynArray, Vec<Expr>)>> {
    let (shape, mut splits) = (values.extents()?, Vec::new());
    for index in indices {
        index.for_each_atom(&mut |atom| {
            if let Atom::Call(IndexOp::Div | IndexOp::Mod, joined, inner) = atom
                && let Some(axis) = (0..shape.len()).find(|&axis| *joined == Expr::axis(axis))
                && let (outer, rest) = shape[axis].split_multiples(inner)
                && rest == 0
                && outer != 1
            {
                splits.push((axis, [outer, inner.clone()]));
            }
        });
    }
    let Some((axis, parts)) = splits.into_iter().max_by_key(|(_, [_, inner])| typical(inner)) else {
        return Ok(None);
    };
    let (split, mut renamed) =
        ([&shape[..axis], &parts, &shape[axis + 1..]].concat(), index::axes(shape.len() + 1));
    renamed[axis] = Expr::axis(axis) * &parts[1] + renamed.remove(axis + 1);
    let without_idle_divisions = |index: Expr| {
        index.rewrite(&mut |atom| match atom {
            Atom::Call(function @ (IndexOp::Div | IndexOp::Mod), a, b)
                if within(a, b).iter().all(|limit| follows(limit, &[], &split)) =>
            {
                Some(if *function == IndexOp::Mod { a.clone() } else { 0.into() })
            }
            _ => None,
        })
    };
    let indices = indices.iter().map(|index| without_idle_divisions(index.at(&renamed))).collect();
    Ok(Some((values.view(renamed, &split), indices)))
}

/// An array read at some indices over a shape, or zero where one is out of range or `inside` is 0.
pub(crate) fn read_inside(
    array: &DynArray,
    indices: &[Expr],
    shape: &[Expr],
    mut inside: Expr,
) -> Result<DynArray> {
    let (mut safe, mut narrow) = (Vec::new(), Vec::new());
    for (index, extent) in izip!(indices, array.extents()?) {
        let [has_start, has_end] = within(index, extent).map(|limit| follows(&limit, &[], shape));
        let span = index.bounds(shape).map_or(0, |(least, most)| typical(most - least));
        if has_start && has_end {
            safe.push(index.clone());
        } else if span < 2 * typical(extent) {
            inside = inside * index.call(IndexOp::Inside, extent);
            safe.push(index.call(IndexOp::Clamp, extent));
        } else {
            // Edge rules are slow outside, which here is nearly everywhere.
            safe.push(index.at_least(0).at_most(extent - 1));
            narrow
                .extend((!has_start).then(|| (-index.clone() - 1, Expr::from(0), index_type(&span.into()))));
            narrow.extend((!has_end).then(|| (index.clone(), extent.clone(), index_type(&span.into()))));
        }
    }
    let below = |values: DynArray, (index, end, dtype): (Expr, Expr, DType)| {
        values.only_where(&position(index, dtype, shape).lt(position(end, dtype, &[])))
    };
    let values = narrow.into_iter().fold(array.view(safe, shape), below);
    Ok(if inside == 1 {
        values
    } else {
        cond(position(inside, DType::I32, shape).cast::<bool>(), &values, values.zero())
    })
}
