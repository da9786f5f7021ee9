//! Derivatives of samples, by differences.

use super::{Edge, cond};
use crate::lazy::build;
use crate::{Array, DynArray, Inexact, Operand, Size};

/// How many samples a derivative at an end of an axis is taken from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ends {
    /// Two, so it is exact for a line.
    #[default]
    Linear,
    /// Three, so it is exact for a parabola, as it is between the ends.
    Quadratic,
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
