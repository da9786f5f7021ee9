//! The adjoints of the functions in an index, each along one axis.
//!
//! An edge rule reads a wider array than exists. Its adjoint keeps the middle of that, and folds the strip beyond each
//! end back inside. The strips are small, so a stencil's adjoint is still a stencil.

use fusewire_ir::Op;
use fusewire_ir::index::{self, Atom, Expr, IndexOp};
use fusewire_runtime::Result;
use itertools::Itertools;

use super::{as_call, linear, read_inside};
use crate::DynArray;
use crate::transform::shapes::{are_equal, prefixed, resized};

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Clamp,
    Wrap,
    Mirror,
    /// As `Mirror`, but an end is not repeated.
    Reflect,
}

enum Function {
    Edge(Edge),
    /// The quotient by a size.
    Blocks(Expr),
    /// This expression of axis 0.
    Linear(Expr),
}

/// An index, as a function of `inner + offset`. `inner` is from 0 to below `extent`.
pub(super) struct Outer {
    function: Function,
    pub inner: Expr,
    pub extent: Expr,
    offset: Expr,
}

impl Outer {
    /// For an index over a shape, into an axis of this extent.
    pub fn of(index: &Expr, extent: &Expr, shape: &[Expr]) -> Option<Outer> {
        let (function, inner) = match as_call(index).filter(|(.., size)| size.is_size()) {
            Some((IndexOp::Div, inner, size)) => (Function::Blocks(size.clone()), inner.clone()),
            Some((function, inner, size)) if size == extent => match function {
                IndexOp::Clamp if let Some(inner) = reflected(inner, extent) => {
                    (Function::Edge(Edge::Reflect), inner)
                }
                IndexOp::Clamp => (Function::Edge(Edge::Clamp), inner.clone()),
                IndexOp::Wrap | IndexOp::Mod => (Function::Edge(Edge::Wrap), inner.clone()),
                IndexOp::Mirror => (Function::Edge(Edge::Mirror), inner.clone()),
                _ => return None,
            },
            _ => return Outer::linear(index, shape),
        };
        let (least, most) = inner.bounds(shape)?;
        Some(Outer {
            function,
            inner: inner - &least,
            extent: natural(most - &least + 1, shape),
            offset: least,
        })
    }

    /// For an index that is linear in one call.
    fn linear(index: &Expr, shape: &[Expr]) -> Option<Outer> {
        let factors = index.terms().iter().flat_map(|term| term.factors());
        let call = factors.filter(|&atom| !Expr::from(atom.clone()).is_size()).exactly_one().ok()?;
        let inner = Expr::from(call.clone());
        let extent = match call {
            Atom::Call(IndexOp::Clamp | IndexOp::Wrap | IndexOp::Mod | IndexOp::Mirror, _, size)
                if size.is_size() =>
            {
                size.clone()
            }
            Atom::Call(IndexOp::Div, _, size) if size.is_size() => {
                natural(inner.bounds(shape).filter(|(least, _)| least.is_natural())?.1 + 1, shape)
            }
            _ => return None,
        };
        let (factor, rest) = index.split_multiples(&inner);
        Some(Outer {
            function: Function::Linear(factor * Expr::axis(0) + rest),
            inner,
            extent,
            offset: 0.into(),
        })
    }

    /// The adjoint of the function. `wide` has an element for each inner index along the axis.
    pub fn fold(&self, wide: &DynArray, axis: usize, extent: &Expr) -> Result<DynArray> {
        let (shape, place) = (resized(wide.extents()?, axis, extent), Expr::axis(axis));
        let along = |index: Expr| resized(&index::axes(shape.len()), axis, index);
        match &self.function {
            Function::Linear(index) => linear::adjoint(wide, &along(index.at(&[place])), &shape),
            Function::Blocks(size) => {
                let index = Expr::axis(axis + 1) * size + Expr::axis(0) - &self.offset;
                sum_along(wide, (axis, index), (size, &shape), 1.into())
            }
            Function::Edge(Edge::Wrap) if are_equal(&self.extent, extent) => {
                let index =
                    if self.offset == 0 { place } else { (place - &self.offset).call(IndexOp::Wrap, extent) };
                Ok(wide.view(along(index), &shape))
            }
            &Function::Edge(edge) => {
                let mut sum = read_inside(wide, &along(&place - &self.offset), &shape, 1.into())?;
                for is_before in [true, false] {
                    let Some(strip) = self.strip(edge, is_before, wide, (axis, extent))? else { continue };
                    let depth =
                        if is_before == (edge == Edge::Wrap) { extent - 1 - &place } else { place.clone() };
                    sum += read_inside(&strip, &along(depth), &shape, 1.into())?;
                }
                Ok(sum)
            }
        }
    }

    /// What lies beyond one end, summed by how deep inside the array it lands. `None` if nothing can.
    fn strip(
        &self,
        edge: Edge,
        is_before: bool,
        wide: &DynArray,
        (axis, extent): (usize, &Expr),
    ) -> Result<Option<DynArray>> {
        let width = if is_before { -self.offset.clone() } else { &self.offset + &self.extent - extent };
        if (-width.clone()).is_natural() {
            return Ok(None);
        }
        let (width, turn, depth) = (natural(width, &[]), Expr::axis(0), Expr::axis(axis + 1));
        // A wide strip passes through the array several times, and a mirror turns it round each time.
        let (period, skipped): (Expr, Expr) = match edge {
            Edge::Clamp => (1.into(), 0.into()),
            Edge::Reflect => ((extent - 1).at_least(1), (extent - 1).at_most(1).at_least(0)),
            _ => (extent.at_least(1), 0.into()),
        };
        let deepest = if edge == Edge::Clamp { 1.into() } else { (&width + &skipped).at_most(extent) };
        let phase = match edge {
            Edge::Clamp => 0.into(),
            Edge::Wrap => depth,
            _ => &depth - &skipped + turn.modulo(2) * (&period - 1 + &skipped - &depth * 2),
        };
        let inside = if edge == Edge::Reflect { phase.call(IndexOp::Inside, &period) } else { 1.into() };
        let beyond = turn * &period + phase;
        let index = if is_before { -beyond - 1 } else { extent + beyond } - &self.offset;
        let shape = resized(wide.extents()?, axis, deepest);
        sum_along(wide, (axis, index), (&width.div_ceil(period), &shape), inside).map(Some)
    }
}

/// A sum of `count` reads along an axis. Their expressions have the term's number as axis 0, and then the shape's.
fn sum_along(
    array: &DynArray,
    (axis, index): (usize, Expr),
    (count, shape): (&Expr, &[Expr]),
    inside: Expr,
) -> Result<DynArray> {
    let indices = resized(&index::axes(shape.len() + 1)[1..], axis, index);
    if *count != 1 {
        return Ok(read_inside(array, &indices, &prefixed(count, shape), inside)?.combined(Op::Add, &[0]));
    }
    let only = prefixed(0, &index::axes(shape.len()));
    read_inside(array, &indices.iter().map(|index| index.at(&only)).collect_vec(), shape, inside.at(&only))
}

/// An extent that would be negative for an empty view is 0.
fn natural(extent: Expr, shape: &[Expr]) -> Expr {
    if extent.is_natural() || shape.contains(&extent) { extent } else { extent.at_least(0) }
}

/// The index that is reflected, in either form that [`Array::pad_reflected`](crate::Array::pad_reflected) writes.
fn reflected(index: &Expr, extent: &Expr) -> Option<Expr> {
    if let Some((IndexOp::Min, phase, rest)) = as_call(index) {
        let (function, inner, period) = as_call(phase)?;
        let is_whole = *period == (extent * 2 - 2).at_least(1) && *rest == period - phase;
        return (function == IndexOp::Mod && is_whole).then(|| inner.clone());
    }
    index.terms().iter().find_map(|term| match term.factors() {
        [Atom::Call(IndexOp::Clamp, inner, _)]
            if *index == inner.call(IndexOp::Clamp, extent) * 2 - inner =>
        {
            Some(inner.clone())
        }
        _ => None,
    })
}
