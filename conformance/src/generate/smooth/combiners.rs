//! Users' combiners of floats. They are associative but for rounding.

use fusewire::{DynArray, Scalar, cond};

use super::{number, squashed};
use crate::generate::collective::{Monoid, bins, destinations};
use crate::generate::{Generator, INEXACT};

type Combine = fn(&[DynArray], &[DynArray]) -> Vec<DynArray>;

/// Composes the maps `x -> m x + c`.
fn compose(first: &[DynArray], second: &[DynArray]) -> Vec<DynArray> {
    vec![&first[0] * &second[0], &first[1] * &second[0] + &second[1]]
}

/// A sum that starts again at each flag.
fn add_segments(earlier: &[DynArray], later: &[DynArray]) -> Vec<DynArray> {
    vec![&earlier[0] | &later[0], cond(later[0].typed::<bool>(), &later[1], &earlier[1] + &later[1])]
}

/// The first of the greatest keys, with the value beside it.
fn keep_greatest(earlier: &[DynArray], later: &[DynArray]) -> Vec<DynArray> {
    let is_greater = later[0].gt(&earlier[0]);
    earlier.iter().zip(later).map(|(earlier, later)| cond(&is_greater, later, earlier)).collect()
}

/// The growth over two periods, from that in each.
fn compound(a: &DynArray, b: &DynArray) -> DynArray {
    a + b + a * b
}

pub(super) fn custom(g: &mut Generator, running: bool) -> Option<DynArray> {
    let (a, axis) = g.along(INEXACT);
    let (axes, other) = (g.axes(&a), g.like(&a.shape, a.dtype));
    let (small, zero, one) = (squashed(&a), number(&a, 0.0), number(&a, 1.0));
    let (arrays, identity, commutes, combine): (_, Vec<Scalar>, _, Combine) = match g.below(5) {
        0 => (vec![small * number(&a, 2.0), other], vec![one, zero], false, compose),
        1 => (vec![g.mask(&a.shape).to_dyn(), a.array], vec![false.into(), zero], false, add_segments),
        2 => (vec![small.re(), other], vec![number(&small.re(), -1.0), zero], false, keep_greatest),
        3 => (vec![small + one], vec![one], true, |a, b| vec![&a[0] * &b[0]]),
        _ => (vec![small], vec![zero], true, |a, b| vec![compound(&a[0], &b[0])]),
    };
    let identity = identity.into_iter().map(|value| g.single(value)).collect();
    Monoid { arrays, identity, commutes, combine: Box::new(combine) }.fold(g, running, axis, axes)
}

/// Each identity is finite, since an empty bin keeps it.
pub(super) fn histogram(g: &mut Generator) -> Option<DynArray> {
    let (updates, bins) = (g.of(INEXACT), bins(g));
    let (indices, small) = (destinations(g, &updates, &bins), squashed(&updates));
    let (values, identity, combine): (_, _, fn(&DynArray, &DynArray) -> DynArray) = match g.below(5) {
        0 => (small.re(), -1.0, |a, b| a.maximum(b)),
        1 => (small.re(), 1.0, |a, b| b.minimum(a)),
        2 => (small + number(&updates, 1.0), 1.0, |a, b| a * b),
        3 => (small, 0.0, compound),
        _ => (updates.array, 0.0, |a, b| a + b),
    };
    Some(fusewire::histogram(bins, indices, &values, number(&values, identity), combine))
}
