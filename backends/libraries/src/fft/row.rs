//! The transform of one contiguous row of complex numbers, of any length.

use std::sync::Arc;

use num_complex::{Complex, Complex64};
use rayon::prelude::*;
use rustfft::{Fft, FftDirection, FftPlanner};

use super::lines::{Layout, map_lines};
use super::pass::Pass;
use super::{PIECE, Real, Root, in_pieces, rounded, with_wide_vectors};

/// A longer row does not stay in one core's cache.
const MAX_WHOLE_BYTES: usize = 512 << 10;

/// RustFFT has passes for these factors, and a butterfly for what they leave if that is small.
const RADICES: [usize; 5] = [2, 3, 5, 7, 11];
const MAX_BUTTERFLY: usize = 31;

pub enum Row<T: Real> {
    Whole(Arc<dyn Fft<T>>),
    Split(Split<T>),
    Chirp(Box<Chirp<T>>),
}

impl<T: Real> Row<T> {
    pub fn new(len: usize, direction: FftDirection, root: Root) -> Row<T> {
        let is_long = len * size_of::<Complex<T>>() > MAX_WHOLE_BYTES;
        let rest = RADICES.iter().fold(len, |mut rest, &radix| {
            while rest.is_multiple_of(radix) {
                rest /= radix;
            }
            rest
        });
        // RustFFT's own methods for large factors use one thread, and their tables are accurate enough only for `f32`.
        if rest > MAX_BUTTERFLY && (is_long || size_of::<T>() == size_of::<f64>()) {
            Row::Chirp(Box::new(Chirp::new(len, direction, root)))
        } else if is_long {
            Row::Split(Split::new(len, direction, root))
        } else {
            Row::Whole(FftPlanner::new().plan_fft(len, direction))
        }
    }

    pub fn scratch_len(&self) -> usize {
        match self {
            Row::Whole(fft) => fft.get_immutable_scratch_len(),
            Row::Split(_) => 0,
            Row::Chirp(chirp) => 2 * chirp.spectrum.len() + chirp.padded.scratch_len(),
        }
    }

    pub fn run(&self, input: &[Complex<T>], output: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
        match self {
            Row::Whole(fft) => fft.process_immutable_with_scratch(input, output, scratch),
            Row::Split(split) => split.run(input, output),
            Row::Chirp(chirp) => chirp.run(input, output, scratch),
        }
    }
}

/// `exp(∓2πi k / n)`, with the direction's sign.
pub fn turn(root: Root, direction: FftDirection, k: usize, n: usize) -> Complex64 {
    if direction == FftDirection::Forward { root(k, n) } else { root(k, n).conj() }
}

pub fn table<A: Send>(len: usize, entry: impl Fn(usize) -> A + Send + Sync) -> Vec<A> {
    (0..len).into_par_iter().with_min_len(PIECE).map(entry).collect()
}

/// Bailey's four steps. The row is seen as a matrix, whose columns are transformed, multiplied by twiddle factors and
/// written as rows. Transforming the new columns leaves the result in order.
pub struct Split<T: Real> {
    first: Arc<dyn Fft<T>>,
    second: Pass<T>,
    /// A factor is the product of two: one for its run, and one for its place in the run. Each column has its own.
    of_run: Vec<Complex<T>>,
    in_run: Vec<Complex<T>>,
}

impl<T: Real> Split<T> {
    const RUN: usize = 32;

    fn new(len: usize, direction: FftDirection, root: Root) -> Split<T> {
        let height = (1..=len.isqrt()).rfind(|&height| len.is_multiple_of(height)).expect("1 divides it");
        let (width, runs) = (len / height, height.div_ceil(Self::RUN));
        let factor = |column: usize, row: usize| rounded(turn(root, direction, column * row, len));
        Split {
            first: FftPlanner::new().plan_fft(height, direction),
            second: Pass::new(Layout { len: width, inner: height }, height, direction, root),
            of_run: table(width * runs, |entry| factor(entry / runs, entry % runs * Self::RUN)),
            in_run: table(width * Self::RUN, |entry| factor(entry / Self::RUN, entry % Self::RUN)),
        }
    }

    fn run(&self, input: &[Complex<T>], output: &mut [Complex<T>]) {
        let Split { first, second, .. } = self;
        let (height, width) = (first.len(), input.len() / first.len());
        let (columns, rows) = (Layout { len: height, inner: width }, Layout { len: height, inner: 1 });
        let scratch_len = first.get_immutable_scratch_len();
        map_lines((Some(input), columns), (output, rows), scratch_len, |column, line, result, scratch| {
            first.process_immutable_with_scratch(line, result, scratch);
            with_wide_vectors(
                #[inline(always)]
                || self.twiddle(column, result),
            );
        });
        second.run(None, output, 1.0);
    }

    #[inline(always)]
    fn twiddle(&self, column: usize, values: &mut [Complex<T>]) {
        let of_run = &self.of_run[column * values.len().div_ceil(Self::RUN)..];
        let in_run = &self.in_run[column * Self::RUN..][..Self::RUN];
        for (run, &of_run) in values.chunks_mut(Self::RUN).zip(of_run) {
            run.iter_mut().zip(in_run).for_each(|(value, &in_run)| *value = *value * (of_run * in_run));
        }
    }
}

/// Bluestein's method. As `jk = (j² + k² - (k - j)²) / 2`, a transform is a convolution with a chirp, between two
/// multiplications by it. The convolution is done by transforms of a length that has only small factors.
pub struct Chirp<T: Real> {
    chirp: Vec<Complex<T>>,
    /// The transform of the conjugate chirp, wrapped around the padded length and divided by it.
    spectrum: Vec<Complex<T>>,
    padded: Row<T>,
}

impl<T: Real> Chirp<T> {
    fn new(len: usize, direction: FftDirection, root: Root) -> Chirp<T> {
        // RustFFT is most accurate at powers of two, which matters where a direct method would make little error.
        let odd_factors: &[usize] = if len <= 2048 { &[1] } else { &[1, 3, 5] };
        let lengths = odd_factors.iter().map(|&odd| odd * (2 * len).div_ceil(odd).next_power_of_two());
        let padded_len = lengths.fold(usize::MAX, usize::min);
        let square = |k: usize| (k as u128 * k as u128 % (2 * len) as u128) as usize;
        let chirp = table(len, |k| turn(root, direction, square(k), 2 * len));
        let wrapped =
            table(padded_len, |k| chirp.get(k.min(padded_len - k)).map_or(Complex::ZERO, Complex::conj));

        let exact = Row::<f64>::new(padded_len, FftDirection::Forward, root);
        let mut spectrum = vec![Complex::ZERO; padded_len];
        exact.run(&wrapped, &mut spectrum, &mut vec![Complex::ZERO; exact.scratch_len()]);
        // The spectrum is symmetric, so the mean of its two halves has less error than either.
        let mean =
            |k: usize| (spectrum[k] + spectrum[(padded_len - k) % padded_len]) / (2 * padded_len) as f64;
        Chirp {
            chirp: chirp.into_iter().map(rounded).collect(),
            spectrum: table(padded_len, |k| rounded(mean(k))),
            padded: Row::new(padded_len, FftDirection::Forward, root),
        }
    }

    /// The second transform is an inverse, which conjugates on both sides make of a forward one.
    fn run(&self, input: &[Complex<T>], output: &mut [Complex<T>], scratch: &mut [Complex<T>]) {
        let (signal, scratch) = scratch.split_at_mut(self.spectrum.len());
        let (spectrum, scratch) = scratch.split_at_mut(self.spectrum.len());
        let (start, padding) = signal.split_at_mut(input.len());
        combine(start, [input, &self.chirp], |value, chirp| value * chirp);
        in_pieces(padding, |_, piece| bytemuck::fill_zeroes(piece));
        self.padded.run(signal, spectrum, scratch);
        combine(signal, [spectrum, &self.spectrum], |value, chirp| (value * chirp).conj());
        self.padded.run(signal, spectrum, scratch);
        combine(output, [spectrum, &self.chirp], |value, chirp| value.conj() * chirp);
    }
}

/// Sets each result from the operands' elements at the same position.
fn combine<A: Copy + Send + Sync>(
    results: &mut [A],
    [left, right]: [&[A]; 2],
    function: impl Fn(A, A) -> A + Sync,
) {
    in_pieces(
        results,
        #[inline(always)]
        |start, piece| {
            for (result, (&left, &right)) in piece.iter_mut().zip(left[start..].iter().zip(&right[start..])) {
                *result = function(left, right);
            }
        },
    );
}
