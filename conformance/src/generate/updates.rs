//! Recipes that read and write windows. Their base is often used again, so its buffer cannot always be taken over.

use fusewire::{Array, DType, DynArray, Scalar, Size, repeat};

use super::{ANY, Generator, INTEGER, Value};

/// The counts and steps of a window, which is mostly a small part of its base.
fn shape_within(g: &mut Generator, base: &Value, may_step: bool) -> (Vec<usize>, Vec<usize>) {
    let axes = base.shape.iter().map(|&extent| {
        let step = if may_step { g.pick(&[1, 1, 1, 2, 3]) } else { 1 };
        let most = extent.div_ceil(step);
        (g.pick(&[1, 1, 2, 5, most.div_ceil(3), most.saturating_sub(2), most]).min(most), step)
    });
    axes.unzip()
}

/// The last start that leaves room on each axis.
fn last_starts(base: &Value, counts: &[usize], steps: &[usize]) -> Vec<usize> {
    let span = |axis: usize| (counts[axis] * steps[axis] + 1).saturating_sub(steps[axis]);
    (0..counts.len()).map(|axis| base.shape[axis] - span(axis)).collect()
}

/// Computed starts, which now and then are out of range.
fn starts(g: &mut Generator, lasts: &[usize]) -> Vec<DynArray> {
    let start = |&last: &usize| {
        let dtype = g.dtype(INTEGER);
        let period = (last as i128 + 1).min(Scalar::highest(dtype).to_int());
        let any = g.like(&[], dtype);
        any.floor_mod(Scalar::from_int(dtype, period + i128::from(g.one_in(20))))
    };
    lasts.iter().map(start).collect()
}

pub(super) fn window(g: &mut Generator) -> Option<DynArray> {
    let base = g.of(ANY);
    let (counts, steps) = shape_within(g, &base, false);
    Some(base.window(starts(g, &last_starts(&base, &counts, &steps)), counts))
}

pub(super) fn update(g: &mut Generator) -> Option<DynArray> {
    let mut base = g.of(ANY);
    for _ in 0..=g.below(3) {
        let (counts, steps) = shape_within(g, &base, true);
        let lasts = last_starts(&base, &counts, &steps);
        let values = match g.one_in(2) {
            true => base.window(starts(g, &lasts), &counts),
            false => g.like(&counts, base.dtype).broadcast_to(&counts),
        };
        base.array = match g.one_in(2) {
            true => base.update(starts(g, &lasts), &steps, &values),
            false => {
                let starts: Vec<Size> =
                    lasts.iter().map(|&last| g.pick(&[0, last / 2, last]).into()).collect();
                base.update_at(starts, &steps, &values)
            }
        };
    }
    Some(base.array)
}

/// A few values, some of them for one element.
pub(super) fn put(g: &mut Generator) -> Option<DynArray> {
    let (base, shape) = (g.along(ANY).0, g.pick(&[&[1][..], &[3], &[40], &[2, 5]]));
    let indices: Vec<_> = base.shape.iter().map(|&extent| g.indices(shape, extent, false)).collect();
    let values = g.like(shape, base.dtype);
    Some(base.scatter(indices, values))
}

/// Each trip moves one slice to the next. Another variable may keep the array as it was before the trip.
pub(super) fn fill_in_a_loop(g: &mut Generator) -> Option<DynArray> {
    let (base, axis) = g.along(ANY);
    let axis = axis.rem_euclid(base.shape.len() as isize) as usize;
    if g.depth > 0 || base.shape[axis] < 2 {
        return None;
    }
    let (mut counts, keeps_old) = (base.shape.clone(), g.one_in(2));
    counts[axis] = 1;
    let at = |index: Array<i32>| -> Vec<DynArray> {
        let zero = || DynArray::constant(Scalar::zero(DType::I32));
        (0..counts.len()).map(|other| if other == axis { index.to_dyn() } else { zero() }).collect()
    };
    let trips = (base.shape[axis] - 1).min(4) as i32;
    let state = repeat(trips, vec![base.array.clone(); 2], |trip, state| {
        let moved = state[0].window(at(trip.clone()), &counts).reverse(-1);
        let next = state[0].update(at(trip + 1), &vec![1; counts.len()], &moved);
        vec![next, state[usize::from(!keeps_old)].clone()]
    });
    g.keep_all(state)
}
