//! Recipes for the operations that are made of others.

use fusewire::linalg::{self, Diagonal, Triangle};
use fusewire::{Array, DynArray, Edge, Ends, Random, Scalar};

use super::values::with_type;
use super::{ANY, ARITHMETIC, FLOAT, Flavour, Generator, NUMBER, Value, extent_of};

/// The oracle makes several passes over the elements of a selection.
const MAX_RANKED: usize = 20_000;

/// A small number for each axis.
fn counts(g: &mut Generator, a: &Value, options: &[usize]) -> Vec<usize> {
    a.shape.iter().map(|_| g.pick(options)).collect()
}

pub(super) fn pad(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(ANY);
    let [before, after] = [(); 2].map(|()| counts(g, &a, &[0, 0, 1, 2, 9]));
    Some(a.pad(before, after, g.edge(a.dtype)))
}

pub(super) fn pad_reflected(g: &mut Generator) -> Option<DynArray> {
    let a = g.of(ANY);
    Some(a.pad_reflected(counts(g, &a, &[0, 0, 1, 2, 9]), counts(g, &a, &[0, 1, 3])))
}

pub(super) fn sliding_windows(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(ANY);
    Some(a.sliding_windows(axis, g.pick(&[1, 2, 3, 5, 9])))
}

/// An operation on one or two ranks along an axis.
pub(super) fn ranked(
    g: &mut Generator,
    operation: fn(&DynArray, &Array<i32>, isize) -> DynArray,
) -> Option<DynArray> {
    let (a, axis) = g.along(NUMBER);
    let extent = Some(extent_of(&a, axis)).filter(|&extent| extent > 0 && a.len() <= MAX_RANKED)?;
    let ranks: Vec<i32> = (0..=g.below(2)).map(|_| g.below(extent) as i32).collect();
    let ranks = fusewire::stack(ranks.into_iter().map(Array::<i32>::scalar), 0);
    Some(operation(&a, &ranks, axis))
}

pub(super) fn smallest(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(NUMBER);
    let count = g.pick(&[0, 1, 1, 2, 5]).min(extent_of(&a, axis));
    (a.len() <= MAX_RANKED).then(|| a.smallest(count, axis).values)
}

pub(super) fn gradient(g: &mut Generator) -> Option<DynArray> {
    let (a, axis) = g.along(FLOAT);
    Some(a.gradient(axis, Scalar::from_float(a.dtype, 0.5), g.pick(&[Ends::Linear, Ends::Quadratic])))
}

pub(super) fn lengthen(
    g: &mut Generator,
    operation: fn(&DynArray, Vec<usize>) -> DynArray,
) -> Option<DynArray> {
    let a = g.of(ANY);
    Some(operation(&a, counts(g, &a, &[1, 1, 1, 2, 2, 3])))
}

pub(super) fn join(g: &mut Generator, stacked: bool) -> Option<DynArray> {
    let (a, axis) = g.along(ANY);
    let mut parts = vec![a.array.clone()];
    for _ in 0..=g.below(3) {
        let part = g.like(&a.shape, a.dtype).broadcast_to(a.sizes().ok()?);
        let kept = g.below(extent_of(&a, axis) + 1) as isize;
        parts.insert(g.below(2), if stacked { part } else { part.slice(axis, ..kept) });
    }
    Some(if stacked { fusewire::stack(&parts, axis) } else { fusewire::concatenate(&parts, axis) })
}

pub(super) fn take(g: &mut Generator) -> Option<DynArray> {
    let ((a, axis), shape, inside) = (g.along(ANY), g.pick(&[&[][..], &[5], &[2, 3]]), g.one_in(2));
    Some(a.take(axis, &g.indices(shape, extent_of(&a, axis), inside), g.edge(a.dtype)))
}

/// An operation whose second operand has the shape that `shape` makes of the first's last extent and a width.
pub(super) fn product(
    g: &mut Generator,
    operation: fn(&DynArray, &DynArray) -> DynArray,
    shape: fn(usize, usize) -> Vec<usize>,
) -> Option<DynArray> {
    let (a, _) = g.along(ARITHMETIC);
    let width = g.pick(&[1, 2, 4, 5, 16, 17, 33, 65]).min(1 + 300_000 / a.len().max(1));
    let shape = shape(extent_of(&a, -1), width);
    Some(operation(&a, &g.like(&shape, a.dtype).broadcast_to(&shape)))
}

pub(super) fn convolve(g: &mut Generator) -> Option<DynArray> {
    let (a, _) = g.along(NUMBER);
    let shape = counts(g, &a, &[1, 2, 3, 3, 5]);
    if a.len() * shape.iter().product::<usize>() > 200_000 {
        return None;
    }
    let (weights, edge) = (g.input_of(Flavour::Whole(-2, 3), a.dtype, &shape), g.edge(a.dtype));
    let edge = if edge == Edge::Error { Edge::Clamp } else { edge };
    Some(if g.one_in(2) { a.convolve(&weights, edge) } else { a.correlate(&weights, edge) })
}

pub(super) fn random(g: &mut Generator) -> Option<DynArray> {
    let (random, shape) = (Random::new(g.rng.u64(..)).stream(g.rng.u32(..)), &g.case.shape);
    let (dtype, kind) = (g.dtype(FLOAT), g.below(3));
    (shape.iter().product::<usize>() < 5000).then(|| {
        with_type!(dtype, T => match kind {
            0 => random.bits(shape).to_dyn(),
            1 => random.uniform::<T>(shape).to_dyn(),
            _ => random.normal::<T>(shape).to_dyn(),
        }; F16 fusewire::f16, BF16 fusewire::bf16, F32 f32, F64 f64)
    })
}

/// Matrices of at most 4 by 4, which every target factors by the same element-wise operations. These never fail.
pub(super) fn factor(g: &mut Generator) -> Option<DynArray> {
    let (dtype, side) = (g.dtype(FLOAT), 1 + g.below(4));
    let shape = [g.pick(&[1, 3, 70]), side, side];
    let a = g.like(&shape, dtype).broadcast_to(shape);
    Some(match g.below(3) {
        0 => linalg::lu(&a).upper,
        1 => linalg::lu(&a).lower,
        _ => linalg::solve_triangular(&a, &a, g.pick(&[Triangle::Lower, Triangle::Upper]), Diagonal::Unit),
    })
}
