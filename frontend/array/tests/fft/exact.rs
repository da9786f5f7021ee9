//! Checks a transform against the sum that defines it.

use std::f64::consts::TAU;

use fusewire::fft::{self, Norm, Over};
use fusewire::{Array, Complex, DType, DynArray, Target};
use itertools::Itertools;

type Number = Complex<f64>;

/// Each result takes a sum over all its inputs, so only some are checked.
const MAX_SAMPLES: usize = 24;
const MAX_TERMS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

fn unflatten(mut offset: usize, shape: &[usize]) -> Vec<usize> {
    let mut indices = vec![0; shape.len()];
    for (index, extent) in indices.iter_mut().zip(shape).rev() {
        (*index, offset) = (offset % extent, offset / extent);
    }
    indices
}

fn flatten(indices: &[usize], shape: &[usize]) -> usize {
    indices.iter().zip(shape).fold(0, |offset, (index, extent)| offset * extent + index)
}

/// By halves, so that the error hardly grows with the number of terms.
fn total(terms: &[Number]) -> Number {
    match terms {
        [only] => *only,
        _ => total(&terms[..terms.len() / 2]) + total(&terms[terms.len() / 2..]),
    }
}

/// One transform of seeded numbers. `shape` is the signal's.
#[derive(Debug)]
pub struct Case<'a> {
    pub kind: Kind,
    pub part: DType,
    pub shape: &'a [usize],
    pub axes: &'a [usize],
}

impl Case<'_> {
    fn last_axis(&self) -> usize {
        self.axes[self.axes.len() - 1]
    }

    /// The input's shape and the result's.
    fn shapes(&self) -> [Vec<usize>; 2] {
        let (whole, mut halved) = (self.shape.to_vec(), self.shape.to_vec());
        halved[self.last_axis()] = whole[self.last_axis()] / 2 + 1;
        match self.kind {
            Kind::RealForward => [whole, halved],
            Kind::RealInverse => [halved, whole],
            _ => [whole.clone(), whole],
        }
    }

    fn transformed(&self, input: &Array<Number>) -> DynArray {
        let (input, axes) = (input.cast_to(self.part.complex()), self.axes.iter().map(|&axis| axis as isize));
        let lengths = self.axes.iter().map(|&axis| self.shape[axis]).collect_vec();
        let over = Over::axes(axes.collect_vec()).lengths(lengths).norm(Norm::Ortho);
        match self.kind {
            Kind::Forward => fft::fftn(&input, over),
            Kind::Inverse => fft::ifftn(&input, over),
            Kind::RealForward => fft::rfftn(&input.re(), over),
            Kind::RealInverse => fft::irfftn(&input, over),
        }
    }

    fn result_at(&self, input: &[Number], roots: &[Vec<Number>], at: &[usize]) -> Number {
        let ([shape, _], last, mut from) = (self.shapes(), self.last_axis(), at.to_vec());
        let lengths = self.axes.iter().map(|&axis| shape[axis]).collect_vec();
        let terms = (0..lengths.iter().product()).map(|mut term| {
            let mut factor = Number::ONE;
            for ((&axis, len), roots) in self.axes.iter().zip(&lengths).zip(roots) {
                (from[axis], term) = (term % len, term / len);
                factor *= roots[from[axis] * at[axis] % roots.len()];
            }
            let value = input[flatten(&from, &shape)];
            match self.kind {
                Kind::Forward => value * factor,
                Kind::Inverse => value * factor.conj(),
                Kind::RealForward => value.re * factor,
                // Most elements also stand for their conjugates.
                Kind::RealInverse if (2 * from[last]).is_multiple_of(self.shape[last]) => {
                    (value * factor.conj()).re.into()
                }
                Kind::RealInverse => (2.0 * (value * factor.conj()).re).into(),
            }
        });
        total(&terms.collect_vec()) / roots.iter().map(|roots| roots.len() as f64).product::<f64>().sqrt()
    }

    /// The inputs' parts are within 1, and the transform keeps their size, so a few roundings bound each error.
    #[track_caller]
    pub fn check(&self, target: &Target) {
        let ([input_shape, result_shape], mut rng) = (self.shapes(), fastrand::Rng::with_seed(7));
        let mut part = || f64::from(rng.f32() * 2.0 - 1.0);
        let input = (0..input_shape.iter().product()).map(|_| Number::new(part(), part())).collect_vec();
        let result = target.eval(self.transformed(&Array::from_vec(input.clone(), input_shape).unwrap()));
        let result = result.unwrap_or_else(|error| panic!("{self:?} on {target:?}: {error}"));
        assert_eq!(result.shape().unwrap(), result_shape, "{self:?}");
        let result = result.to(&Target::named("cpu").unwrap()).unwrap().cast::<Number>().to_vec().unwrap();

        let root = |k: usize, n: usize| {
            Number::cis(-TAU * (k as f64 - if 2 * k > n { n as f64 } else { 0.0 }) / n as f64)
        };
        let roots =
            self.axes.iter().map(|&axis| (0..self.shape[axis]).map(|k| root(k, self.shape[axis])).collect());
        let roots = roots.collect_vec();
        let tolerance = 10.0 * if self.part == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let terms: usize = self.axes.iter().map(|&axis| self.shape[axis]).product();
        for offset in (0..(MAX_TERMS / terms).clamp(2, MAX_SAMPLES))
            .map(|_| rng.usize(..result.len()))
            .chain([0, result.len() - 1])
            .unique()
        {
            let at = unflatten(offset, &result_shape);
            let (got, wanted) = (result[offset], self.result_at(&input, &roots, &at));
            assert!(
                (got - wanted).norm() <= tolerance,
                "{self:?} on {target:?} gives {got} at {at:?}, not {wanted}"
            );
        }
    }
}
