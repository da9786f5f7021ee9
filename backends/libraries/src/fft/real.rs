//! The transform of one contiguous row of real numbers.
//!
//! A row of even length is read as half as many complex numbers. Their transform holds those of the even and the odd
//! elements, tangled together, and elements `k` and `half - k` of it give the same two of the result.

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::{Complex, Complex64};
use rayon::prelude::*;
use rustfft::FftDirection;

use super::row::{Row, table, turn};
use super::{PIECE, Real, Root, in_pieces, rounded, with_wide_vectors};

pub struct RealRow<T: Real> {
    len: usize,
    /// Of half the length, if that is even.
    row: Row<T>,
    /// For `k` from 1 to a quarter of an even length, the root of unity `k`, turned by a further quarter.
    factors: Vec<Complex<T>>,
}

impl<T: Real> RealRow<T> {
    pub fn new(len: usize, direction: FftDirection, root: Root) -> RealRow<T> {
        if !len.is_multiple_of(2) {
            return RealRow { len, row: Row::new(len, direction, root), factors: Vec::new() };
        }
        let quarter: Complex64 = turn(root, direction, 1, 4);
        let factors = table(len / 4, |k| rounded(turn(root, direction, k + 1, len) * quarter));
        RealRow { len, row: Row::new(len / 2, direction, root), factors }
    }

    pub fn scratch_len(&self) -> usize {
        self.row.scratch_len() + if self.len.is_multiple_of(2) { self.len / 2 } else { 2 * self.len }
    }

    pub fn forward(&self, signal: &[T], spectrum: &mut [Complex<T>], scratch: &mut [Complex<T>], scale: T) {
        let half = self.len / 2;
        if !self.len.is_multiple_of(2) {
            let whole = self.whole(scratch, |k| Complex::new(signal[k], T::zero()));
            spectrum.iter_mut().zip(whole).for_each(|(result, &value)| *result = value * scale);
            spectrum[0].im = T::zero();
            return;
        }
        self.row.run(cast_slice(signal), &mut spectrum[..half], scratch);
        let Complex { re: even, im: odd } = spectrum[0];
        [spectrum[0], spectrum[half]] =
            [even + odd, even - odd].map(|sum| Complex::new(sum * scale, T::zero()));
        self.untangle(&mut spectrum[1..half], scale * T::rounded(0.5));
    }

    /// The imaginary parts of the first element, and of the last for an even length, are taken as 0.
    pub fn inverse(&self, spectrum: &[Complex<T>], signal: &mut [T], scratch: &mut [Complex<T>], scale: T) {
        let half = self.len / 2;
        if !self.len.is_multiple_of(2) {
            let whole = self.whole(scratch, |k| match k {
                0 => Complex::new(spectrum[0].re, T::zero()),
                _ if k <= half => spectrum[k],
                _ => spectrum[self.len - k].conj(),
            });
            signal.iter_mut().zip(whole).for_each(|(result, value)| *result = value.re * scale);
            return;
        }
        let (tangled, scratch) = scratch.split_at_mut(half);
        in_pieces(tangled, |start, piece| piece.copy_from_slice(&spectrum[start..][..piece.len()]));
        let (first, last) = (spectrum[0].re, spectrum[half].re);
        tangled[0] = Complex::new(first + last, first - last) * scale;
        self.untangle(&mut tangled[1..], scale);
        self.row.run(tangled, cast_slice_mut(signal), scratch);
    }

    /// The complex transform of the full length, which is how an odd one is done.
    fn whole<'a>(
        &self,
        scratch: &'a mut [Complex<T>],
        element: impl Fn(usize) -> Complex<T>,
    ) -> &'a [Complex<T>] {
        let (input, scratch) = scratch.split_at_mut(self.len);
        let (output, scratch) = scratch.split_at_mut(self.len);
        input.iter_mut().enumerate().for_each(|(k, value)| *value = element(k));
        self.row.run(input, output, scratch);
        output
    }

    /// Changes each pair of elements that are equally far from the ends. With conjugate factors it undoes itself.
    fn untangle(&self, values: &mut [Complex<T>], scale: T) {
        let pairs = values.len() / 2;
        let (front, rest) = values.split_at_mut(pairs);
        let (middle, back) = rest.split_at_mut(rest.len() - pairs);
        middle.iter_mut().for_each(|value| *value = value.conj() * (scale + scale));
        let run = |front: &mut [Complex<T>], back: &mut [Complex<T>], factors: &[Complex<T>]| {
            with_wide_vectors(
                #[inline(always)]
                || {
                    for ((low, high), &factor) in front.iter_mut().zip(back.iter_mut().rev()).zip(factors) {
                        let (even, odd) = (*low + high.conj(), (*low - high.conj()) * factor);
                        (*low, *high) = ((even + odd) * scale, (even - odd).conj() * scale);
                    }
                },
            );
        };
        if pairs <= PIECE {
            return run(front, back, &self.factors);
        }
        let pieces = front.par_chunks_mut(PIECE).zip(back.par_rchunks_mut(PIECE));
        pieces
            .zip(self.factors.par_chunks(PIECE))
            .for_each(|((front, back), factors)| run(front, back, factors));
    }
}
