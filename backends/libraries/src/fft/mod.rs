//! Fourier transforms over any axes of an array, on all of rayon's threads.
//!
//! RustFFT transforms one contiguous row. `row` makes long and awkward rows of those, `real` makes real rows of
//! complex ones, and `lines` applies a row's transform along an axis. Where it can, a `pass` over many lines is done by
//! `columns` instead. The sizes alone decide how work is cut, so the
//! bits do not depend on the number of threads.

#[cfg_attr(not(target_arch = "x86_64"), path = "no_columns.rs")]
mod columns;
mod lines;
mod pass;
mod real;
mod row;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::{Complex, Complex64};
use rayon::prelude::*;
use rustfft::{FftDirection, FftNum};

use self::columns::Lanes;
use self::lines::Layout;
use self::pass::Pass;
use self::real::RealPass;

/// Gives `exp(-2πi k / n)` for `k` and `n`. A transform is only as accurate as this.
pub type Root = fn(usize, usize) -> Complex64;

/// What to compute.
#[derive(Clone, Debug)]
pub struct Request {
    /// Whether the parts of an element are `f64`, rather than `f32`.
    pub is_double: bool,
    /// Whether it goes from a spectrum to a signal.
    pub is_inverse: bool,
    /// Whether the signal is real. Its spectrum then has `n / 2 + 1` elements along the last of `axes`.
    pub is_real: bool,
    /// The signal's shape. No extent is 0.
    pub shape: Vec<usize>,
    /// Distinct axes. There is at least one, and a real inverse has no more.
    pub axes: Vec<usize>,
    /// A factor of every result.
    pub scale: f64,
    /// The source of its tables.
    pub root: Root,
}

/// A transform with its tables, which can run any number of times.
pub struct Transform(Precision);

enum Precision {
    Single(Plan<f32>),
    Double(Plan<f64>),
}

impl Transform {
    /// Computes the tables.
    pub fn new(request: &Request) -> Transform {
        Transform(match request.is_double {
            true => Precision::Double(Plan::new(request)),
            false => Precision::Single(Plan::new(request)),
        })
    }

    /// Writes every byte of `output`. Both arrays are row-major, with the parts of a complex element side by side.
    ///
    /// # Panics
    /// If either is not aligned for its elements, or is not of the requested shape.
    pub fn run(&self, input: &[u8], output: &mut [u8]) {
        match &self.0 {
            Precision::Single(plan) => plan.run(input, output),
            Precision::Double(plan) => plan.run(input, output),
        }
    }
}

/// `f32` or `f64`.
trait Real: FftNum + Pod + Lanes {
    fn rounded(value: f64) -> Self;
}

impl Real for f32 {
    fn rounded(value: f64) -> f32 {
        value as f32
    }
}

impl Real for f64 {
    fn rounded(value: f64) -> f64 {
        value
    }
}

fn rounded<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(T::rounded(value.re), T::rounded(value.im))
}

struct Plan<T: Real> {
    is_inverse: bool,
    /// It comes first.
    real: Option<RealPass<T>>,
    complex: Vec<Pass<T>>,
    scale: f64,
}

impl<T: Real> Plan<T> {
    fn new(request: &Request) -> Plan<T> {
        let Request { is_inverse, is_real, root, .. } = *request;
        let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let (mut shape, mut axes) = (request.shape.clone(), request.axes.clone());
        let lines = |shape: &[usize], axis: usize| shape.iter().product::<usize>() / shape[axis];
        let real = axes.pop_if(|_| is_real).map(|axis| {
            let pass = RealPass::new(Layout::along(&shape, axis), lines(&shape, axis), direction, root);
            shape[axis] = shape[axis] / 2 + 1;
            pass
        });
        assert!(!(is_real && is_inverse) || axes.is_empty(), "a real inverse has one axis");
        // Only the first pass has an input apart from its output, and contiguous rows gain the most from that.
        axes.sort_unstable_by(|a, b| b.cmp(a));
        let pass = |axis: usize| Pass::new(Layout::along(&shape, axis), lines(&shape, axis), direction, root);
        Plan { is_inverse, real, complex: axes.into_iter().map(pass).collect(), scale: request.scale }
    }

    fn run(&self, input: &[u8], output: &mut [u8]) {
        let scale = T::rounded(self.scale);
        match &self.real {
            None => self.run_complex(Some(cast_slice(input)), cast_slice_mut(output)),
            Some(real) if self.is_inverse => real.inverse(cast_slice(input), cast_slice_mut(output), scale),
            Some(real) => {
                real.forward(cast_slice(input), cast_slice_mut(output), scale);
                self.run_complex(None, cast_slice_mut(output));
            }
        }
    }

    /// Without an input it works in place, and does not scale.
    fn run_complex(&self, mut input: Option<&[Complex<T>]>, output: &mut [Complex<T>]) {
        for pass in &self.complex {
            let scale = if input.is_some() { self.scale } else { 1.0 };
            pass.run(input.take(), output, scale);
        }
    }
}

/// The elements that are worth a task of their own.
const PIECE: usize = 1 << 14;

/// Gives `work` each piece of a row with its start, in parallel if the row is long.
fn in_pieces<A: Send>(row: &mut [A], work: impl Fn(usize, &mut [A]) + Sync) {
    let run = |start: usize, piece: &mut [A]| {
        with_wide_vectors(
            #[inline(always)]
            || work(start, piece),
        )
    };
    if row.len() <= 2 * PIECE {
        return run(0, row);
    }
    row.par_chunks_mut(PIECE).enumerate().for_each(|(number, piece)| run(number * PIECE, piece));
}

/// Runs a closure that has been compiled for AVX2 and AVX-512 as well, with the widest that the processor has.
#[inline(always)]
fn with_wide_vectors(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        #[target_feature(enable = "avx512f")]
        fn widest(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has AVX-512.
        return unsafe { widest(work) };
    } else if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has AVX2.
        return unsafe { wide(work) };
    }
    work();
}
