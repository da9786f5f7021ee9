//! Recipes for indexing, assignment, sets, and functions inside programs.

use fusewire::{Array, DynArray, Function, NewAxis, Scalar, Selector, s};

use super::{ANY, ARITHMETIC, Generator, NUMBER, Value};

/// Selectors for the leading axes. At most one is an array.
fn selectors(g: &mut Generator, a: &Value) -> Vec<Selector> {
    let (mut selectors, with_array) = (Vec::new(), g.below(3 * a.shape.len()));
    for (axis, &extent) in a.shape.iter().enumerate().take(1 + g.below(3)) {
        if g.one_in(6) {
            selectors.push(NewAxis.into());
        }
        let (skipped, step) = (g.below(extent.min(3)), g.pick(&[1, 1, 2, 3, -1, -2]));
        selectors.push(match g.below(4) {
            _ if axis == with_array => g.indices(&[5], extent, true).into(),
            0 => (-1 - skipped as isize).into(),
            1 => Selector::from(..a.size(axis as isize) - skipped).step(step),
            _ => Selector::from(skipped..).step(step),
        });
    }
    selectors
}

pub(super) fn index(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = g.along(ANY);
    Some(a.index(selectors(g, &a)))
}

pub(super) fn assign(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = g.along(ANY);
    let selectors = selectors(g, &a);
    let other = g.like(&a.shape, a.dtype).broadcast_to(a.sizes().ok()?);
    let values = if g.one_in(3) { g.like(&[], a.dtype) } else { other.index(&selectors) };
    Some(a.assign(selectors, values))
}

pub(super) fn assign_where(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = g.along(ANY);
    let leading = 1 + g.below(a.shape.len());
    let mask = g.mask(&a.shape[..leading]).broadcast_to(&a.sizes().ok()?[..leading]);
    let is_each = g.may_count() && g.one_in(2);
    let values = if is_each { a.filter(&mask).reverse(0) } else { g.like(&a.shape[leading..], a.dtype) };
    Some(a.assign_where(&mask, values))
}

pub(super) fn scatter_rows(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = g.along(ARITHMETIC);
    let indices = g.indices(&[3], a.shape[0], false).broadcast_to([3]);
    let rows = g.like(&[&[3], &a.shape[1..]].concat(), a.dtype);
    Some(if g.one_in(2) { a.scatter_rows(&indices, rows) } else { a.scatter_add_rows(&indices, rows) })
}

/// The pool holds only arrays of known shape, so those that depend on the data become outputs.
pub(super) fn unique(g: &mut Generator) -> Option<DynArray> {
    let a = g.may_count().then(|| g.of(ANY))?;
    let (plain, indexed) = (a.unique(), a.unique_indexed());
    let shown = g.pick(&[plain.values, plain.counts.to_dyn(), indexed.first_indices.to_dyn()]);
    g.program.outputs.push(shown);
    Some(indexed.inverse.to_dyn())
}

pub(super) fn nonzero(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = g.may_count().then(|| g.along(ANY))?;
    let indices = g.pick(&a.nonzero()).to_dyn();
    g.program.outputs.push(indices.clone());
    Some(indices.sum(0))
}

pub(super) fn isin(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(ANY);
    Some(a.isin(g.like(&a.shape, a.dtype)).to_dyn())
}

/// The function is traced at other extents than it is applied at.
pub(super) fn apply(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = g.along(ARITHMETIC);
    let zero = Scalar::zero(a.dtype);
    let examples = (DynArray::full(vec![6; a.shape.len()], zero), DynArray::constant(zero));
    let function = Function::trace(examples, |(a, k)| a.index(s![1..]) * k - a.index(s![..-1;-1])).ok()?;
    Some(function.apply((&a.array, g.like(&[], a.dtype))))
}

pub(super) fn for_each_in(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(NUMBER);
    let (shape, other) = (a.sizes().ok()?, g.like(&a.shape, a.dtype));
    let pairs: DynArray = fusewire::stack([a.array.clone(), other.broadcast_to(&shape)], -1);
    let step = |_: &Array<i32>, pairs: &DynArray| pairs.reverse(-1) - pairs.max_keepdims(-1);
    Some(fusewire::for_each_in(shape, g.pick(&[0i32, 1, 3]), pairs, step))
}
