//! Finds the interval between rising points that a number is in, for histograms and for interpolation.

use fusewire_ir::DType;

use super::{Edge, cond, while_each};
use crate::arrays::nodes;
use crate::lazy::{build, without_trap};
use crate::{Array, DynArray, Float, Kind, Number, Size};

const FEW_POINTS: i64 = 16;
const MANY_SEARCHES: i64 = 1 << 13;

/// The array, which must have one axis and some elements.
#[track_caller]
fn table<T: Kind>(name: &'static str, what: &str, array: &Array<T>) -> DynArray {
    build(name, |b| {
        let table = b.operand(array)?;
        let shape = &table.ty.shape;
        let rule =
            || format!("the {what} must have one axis and 1 to 2^31 - 1 elements, not the shape {shape:?}");
        b.ensure(shape.len() == 1, rule)?;
        b.require(1, &shape[0], rule)?;
        b.require(&shape[0], i64::from(i32::MAX), rule)?;
        b.broadcast_to(&table, shape.clone())
    })
}

/// The index of the last of some rising points that is at most `x`, or -1. It is known to be from `low` to `high`.
#[track_caller]
fn interval(points: &DynArray, x: &DynArray, [low, high]: [Array<i32>; 2]) -> Array<i32> {
    let one = Array::<i32>::constant(1);
    let (found, _) = while_each(
        Array::constant(32),
        (low, high),
        |(low, high)| low.lt(high),
        |(low, high)| {
            let middle = high - ((high - low - &one) >> &one);
            let passes = points.gather(&middle, Edge::Clamp).le(x);
            (cond(&passes, &middle, low), cond(&passes, high, &middle - &one))
        },
    );
    found
}

/// The interval that `x` would be in if the points were evenly spaced. It never falls as `x` rises.
#[track_caller]
fn cell(points: &DynArray, x: &DynArray) -> Array<i32> {
    let real = if points.dtype() == Ok(DType::F64) { DType::F64 } else { DType::F32 };
    let (last, x) = (points.size(0) - 1, x.cast_to(real));
    let [start, stop] = [0.into(), last.clone()].map(|end: Size| points.index_axis(0, end).cast_to(real));
    let last = last.to_array::<i32>();
    let place = without_trap(|| (x - &start) * (last.cast_to(real) / (stop - &start)));
    place.cast::<i32>().clamp(Array::constant(0), last)
}

/// Bounds on [`interval`] from the two points of the cell. They meet if the points are evenly spaced.
#[track_caller]
fn bounds_by_guess(points: &DynArray, x: &DynArray) -> [Array<i32>; 2] {
    let (one, last, guess) =
        (Array::<i32>::constant(1), (points.size(0) - 1).to_array::<i32>(), cell(points, x));
    let next = (&guess + &one).minimum(&last);
    let [passes_guess, passes_next] = [&guess, &next].map(|index| points.gather(index, Edge::Clamp).le(x));
    [
        cond(&passes_next, &next, cond(&passes_guess, &guess, -&one)),
        cond(passes_next, last, cond(passes_guess, &guess, &guess - &one)),
    ]
}

/// Bounds on [`interval`] from a count of the points in each cell. They are close unless the points crowd together.
#[track_caller]
fn bounds_by_counts(points: &DynArray, x: &DynArray) -> [Array<i32>; 2] {
    let one = Array::<i32>::constant(1);
    let counts = (cell(points, points) + &one).bincount(points.size(0) + 1);
    let (last_before, own) = (counts.cast::<i32>().cumsum(0) - &one, cell(points, x));
    [&own, &(&own + one)].map(|cell| last_before.gather(cell, Edge::Clamp))
}

/// Whether there are enough searches to repay a pass over the points.
fn is_worth_counting(points: &DynArray, x: &DynArray) -> bool {
    let [points, searches] = [points, x].map(|array| array.elements().typical().unwrap_or(0));
    points > FEW_POINTS && searches >= MANY_SEARCHES.max(points / 8)
}

impl<T: Number> Array<T> {
    /// For each element, the bin between two of `edges` that it is in, or -1. The edges rise. A bin has its lower edge, and
    /// the last has both, as in NumPy. [`Array::bincount`] and [`histogram`](super::histogram) drop the -1.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let bins = Array::from(vec![0.0f32, 0.5, 1.0, 4.0, 5.0]).bins(&Array::from(vec![0.0, 1.0, 4.0]));
    /// assert_eq!((bins.to_vec()?, bins.bincount(2).to_vec()?), (vec![0, 0, 1, 1, -1], vec![2, 2]));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn bins(&self, edges: &Array<T>) -> Array<i32> {
        let (x, edges) = (self.to_dyn(), table("bins", "edges", edges));
        let last = edges.size(0) - 1;
        let bins = interval(&edges, &x, bounds_by_guess(&edges, &x)).minimum((&last - 1).to_array::<i32>());
        cond(x.le(edges.index_axis(0, last)), bins, Array::constant(-1))
    }
}

impl<T: Float> Array<T> {
    /// At each element, the broken line through `values` at the rising `points`. Beyond them it is level. It is NumPy's `interp`.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (points, values) = (Array::from(vec![0.0f32, 2.0]), Array::from(vec![10.0, 20.0]));
    /// assert_eq!(Array::from(vec![0.5, 7.0]).interpolate(&points, &values).to_vec()?, [12.5, 20.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn interpolate(&self, points: &Array<T>, values: &Array<T>) -> Array<T> {
        let points = table("interpolate", "points", points);
        let values: DynArray = build("interpolate", |b| {
            let (points, values) = (b.operand(&points)?, b.float_operand(values)?);
            let rule = || format!("the points are {}, and the values {}", points.ty, values.ty);
            b.require_same_shape(&points.ty.shape, &values.ty.shape, rule)?;
            b.broadcast_to(&values, points.ty.shape.clone())
        });
        let x = self.to_dyn();
        let bounds = if is_worth_counting(&points, &x) { bounds_by_counts } else { bounds_by_guess };
        let index = interval(&points, &x, bounds(&points, &x));
        let ends = |index: &Array<i32>| {
            [&points, &values]
                .map(|table| [index, &(index + Array::constant(1))].map(|at| table.gather(at, Edge::Clamp)))
        };
        let [[x0, x1], [y0, y1]] = ends(&index);
        // Beyond the points both ends are one sample.
        let is_level = (x0.eq(&x1) | x.eq(&x0) | y0.eq(&y1)) & !x.is_nan();
        let line = without_trap(|| {
            let slope = (&y1 - &y0) / (&x1 - &x0);
            let (from_below, from_above) = (&slope * (&x - x0) + &y0, slope * (&x - x1) + y1);
            // From an infinite sample the line is NaN, though it may not be from the other.
            let line = cond(is_level, &y0, cond(from_below.is_nan(), from_above, &from_below));
            // A point has the slope of the interval after it, and the last has that of the one before.
            let [[x0, x1], [start, end]] = ends(&index.minimum((points.size(0) - 2).to_array::<i32>()));
            let is_inside = x.ge(&x0) & x.le(&x1) & x0.lt(&x1);
            line.with_derivative_of(cond(is_inside, (end - &start) / (x1 - &x0) * (&x - x0) + start, y0))
        });
        build("interpolate", |b| {
            b.operand(&line).and_then(|line| b.trap_nan_of_call(line, &nodes(&(x, points, values))?))
        })
    }
}
