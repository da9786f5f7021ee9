//! Functions that are known at sample points: the interval that a number is in, interpolation, and derivatives.

use fusewire_ir::DType;

use super::{Edge, cond, while_each};
use crate::arrays::nodes;
use crate::lazy::{build, without_trap};
use crate::{Array, DynArray, Float, Inexact, Kind, Number, Operand, Size};

/// How many samples a derivative at an end of an axis is taken from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ends {
    /// Two, so it is exact for a line.
    #[default]
    Linear,
    /// Three, so it is exact for a parabola, as it is between the ends.
    Quadratic,
}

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

/// The index of the last of some rising points that is at most `x`, or -1. The search starts where evenly spaced points would
/// have it, and so most often needs no loop.
#[track_caller]
fn interval(points: &DynArray, x: &DynArray) -> Array<i32> {
    let one = Array::<i32>::constant(1);
    let is_passed = |index: &Array<i32>| points.gather(index, Edge::Clamp).le(x);
    let (last, guess) = ((points.size(0) - 1).to_array::<i32>(), even_interval(points, x));
    let next = (&guess + &one).minimum(&last);
    let (passes_guess, passes_next) = (is_passed(&guess), is_passed(&next));
    let low = cond(&passes_next, &next, cond(&passes_guess, &guess, -&one));
    let high = cond(passes_next, last, cond(passes_guess, &guess, &guess - &one));
    let (found, _) = while_each(
        Array::constant(32),
        (low, high),
        |(low, high)| low.lt(high),
        |(low, high)| {
            let middle = high - ((high - low - &one) >> &one);
            let passes = is_passed(&middle);
            (cond(&passes, &middle, low), cond(&passes, high, &middle - &one))
        },
    );
    found
}

/// Any index of the points would do, so a NaN on the way does no harm.
#[track_caller]
fn even_interval(points: &DynArray, x: &DynArray) -> Array<i32> {
    let real = if points.dtype() == Ok(DType::F64) { DType::F64 } else { DType::F32 };
    let (last, x) = (points.size(0) - 1, x.cast_to(real));
    let [start, stop] = [0.into(), last.clone()].map(|end: Size| points.index_axis(0, end).cast_to(real));
    let last = last.to_array::<i32>();
    let place = without_trap(|| (x - &start) * (last.cast_to(real) / (stop - &start)));
    place.cast::<i32>().clamp(Array::constant(0), last)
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
        let bins = interval(&edges, &x).minimum((&last - 1).to_array::<i32>());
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
        let (x, index) = (self.to_dyn(), interval(&points, &self.to_dyn()));
        let ends = |table: &DynArray| {
            [&index, &(&index + Array::constant(1))].map(|at| table.gather(at, Edge::Clamp))
        };
        let ([x0, x1], [y0, y1]) = (ends(&points), ends(&values));
        // Beyond the points both ends are one sample.
        let is_level = (x0.eq(&x1) | x.eq(&x0) | y0.eq(&y1)) & !x.is_nan();
        let line = without_trap(|| {
            let slope = (&y1 - &y0) / (&x1 - &x0);
            let (from_below, from_above) = (&slope * (&x - x0) + &y0, slope * (&x - x1) + y1);
            // From an infinite sample the line is NaN, though it may not be from the other.
            cond(is_level, y0, cond(from_below.is_nan(), from_above, &from_below))
        });
        build("interpolate", |b| {
            b.operand(&line).and_then(|line| b.trap_nan_of_call(line, &nodes(&(x, points, values))?))
        })
    }
}

impl<T: Inexact> Array<T> {
    /// The derivative along an axis, by central differences, as NumPy's `gradient`. `spacing` is the distance between the
    /// samples, or has one axis and is their coordinates.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let squares = Array::from(vec![0.0f32, 1.0, 4.0, 9.0]);
    /// assert_eq!(squares.gradient(0, 1.0, Ends::Quadratic).to_vec()?, [0.0, 2.0, 4.0, 6.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn gradient(&self, axis: isize, spacing: impl Operand<T>, ends: Ends) -> Array<T> {
        let (spacing, mut place) = (spacing.into_array().to_dyn(), 0);
        let samples: DynArray = build("gradient", |b| {
            let (source, spacing) = (b.inexact_operand(self)?, b.operand(&spacing)?);
            let (shape, least) = (&source.ty.shape, if ends == Ends::Linear { 2 } else { 3 });
            place = b.axis(axis, shape)?;
            b.require(least, &shape[place], || {
                format!("axis {axis} of the shape {shape:?} needs {least} samples")
            })?;
            if !spacing.ty.shape.is_empty() {
                let rule =
                    || format!("{} is not the coordinates along axis {axis} of {}", spacing.ty, source.ty);
                b.require_same_shape(&spacing.ty.shape, &shape[place..=place], rule)?;
            }
            b.broadcast_to(&source, shape.clone())
        });
        let Ok(rank) = samples.rank() else { return samples.typed() };
        let line = Line { axis: place, rank, len: samples.size(axis) };
        match spacing.rank() {
            Ok(0) => line.even_gradient(&samples, &spacing, ends),
            _ => line.uneven_gradient(&samples, &spacing.reshape(line.shape()), ends),
        }
        .typed()
    }
}

/// One axis of some arrays.
struct Line {
    axis: usize,
    rank: usize,
    len: Size,
}

impl Line {
    fn shape(&self) -> Vec<Size> {
        (0..self.rank).map(|axis| if axis == self.axis { self.len.clone() } else { 1.into() }).collect()
    }

    /// Each element's neighbours. An end is its own.
    fn neighbours(&self, array: &DynArray) -> [DynArray; 2] {
        let offsets = |offset: i32| {
            (0..self.rank).map(|axis| offset * i32::from(axis == self.axis)).collect::<Vec<_>>()
        };
        [-1, 1].map(|offset| array.shift(offsets(offset), Edge::Clamp))
    }

    /// The samples at each end, from the outermost.
    fn ends<const N: usize>(&self, array: &DynArray) -> [[DynArray; N]; 2] {
        let at = |index: Size| array.section(self.axis as isize, index, 1, 1);
        [
            std::array::from_fn(|depth| at(depth.into())),
            std::array::from_fn(|depth| at(&self.len - 1 - depth)),
        ]
    }

    fn with_ends(&self, inner: DynArray, [first, last]: [DynArray; 2]) -> DynArray {
        let position = Array::<i32>::positions(self.shape(), self.axis as isize);
        cond(
            position.eq(Array::constant(0)),
            first,
            cond(position.eq((&self.len - 1).to_array::<i32>()), last, inner),
        )
    }

    fn even_gradient(&self, samples: &DynArray, step: &DynArray, ends: Ends) -> DynArray {
        let ([before, after], number) = (self.neighbours(samples), |value| step.constant_like(value));
        if ends == Ends::Linear {
            return (after - before) / self.with_ends(step + step, [step.clone(), step.clone()]);
        }
        let [first, last] = self
            .ends(samples)
            .map(|[a, b, c]| number(-1.5) / step * a + number(2.0) / step * b + number(-0.5) / step * c);
        self.with_ends((after - before) / (step + step), [first, -last])
    }

    fn uneven_gradient(&self, samples: &DynArray, coordinates: &DynArray, ends: Ends) -> DynArray {
        let ([before, after], [behind, ahead]) = (self.neighbours(samples), self.neighbours(coordinates));
        let one = coordinates.constant_like(1.0);
        let [g, h] = [coordinates - behind, ahead - coordinates]
            .map(|gap| self.with_ends(gap, [one.clone(), one.clone()]));
        let inner =
            -&h / (&g * (&g + &h)) * before + (&h - &g) / (&g * &h) * samples + &g / (&h * (&g + &h)) * after;
        let outer = match ends {
            Ends::Linear => {
                let (ys, xs) = (self.ends::<2>(samples), self.ends::<2>(coordinates));
                [0, 1].map(|end| (&ys[end][1] - &ys[end][0]) / (&xs[end][1] - &xs[end][0]))
            }
            Ends::Quadratic => {
                let (ys, xs) = (self.ends::<3>(samples), self.ends::<3>(coordinates));
                [0, 1].map(|end| slope_of_parabola(&xs[end], &ys[end]))
            }
        };
        self.with_ends(inner, outer)
    }
}

/// At the first of three points that it goes through.
fn slope_of_parabola([x0, x1, x2]: &[DynArray; 3], [y0, y1, y2]: &[DynArray; 3]) -> DynArray {
    let (g, h) = (x1 - x0, x2 - x1);
    let span = &g + &h;
    -(&g + &g + &h) / (&g * &span) * y0 + &span / (&g * &h) * y1 - &g / (&h * &span) * y2
}
