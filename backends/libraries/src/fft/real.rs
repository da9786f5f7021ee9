//! The transform of every line along a real axis.
//!
//! A row of even length is read as half as many complex numbers. Their transform holds those of the even and the odd
//! elements, tangled together, and elements `k` and `half - k` of it give the same two of the result.

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::{Complex, Complex64};
use rayon::prelude::*;
use rustfft::FftDirection;

use super::columns::Columns;
use super::lines::{Layout, map_lines};
use super::row::{Row, table, turn};
use super::{PIECE, Real, Root, in_pieces, rounded, with_wide_vectors};

pub struct RealPass<T: Real> {
    signal: Layout,
    row: RealRow<T>,
    /// For the pairs of many contiguous rows.
    bands: Option<Columns<T>>,
}

impl<T: Real> RealPass<T> {
    pub fn new(signal: Layout, lines: usize, direction: FftDirection, root: Root) -> RealPass<T> {
        let pairs = (signal.inner == 1 && signal.len.is_multiple_of(2))
            .then_some(Layout { len: signal.len / 2, inner: 1 });
        let bands = pairs.and_then(|pairs| Columns::new(pairs, lines, direction, root));
        RealPass { signal, row: RealRow::new(signal.len, direction, root), bands }
    }

    pub fn forward(&self, input: &[T], output: &mut [Complex<T>], scale: T) {
        let (RealPass { signal, row, bands }, half) = (self, self.signal.len / 2);
        let Some(bands) = bands else {
            let (from, to) = ((Some(input), *signal), (output, Layout { len: half + 1, ..*signal }));
            return map_lines(from, to, row.scratch_len(), |_, line, result, scratch| {
                row.forward(line, result, scratch, scale)
            });
        };
        bands.for_each_band((output, half + 1), |first, rows, band| {
            band.load(cast_slice(&input[first * signal.len..]), half);
            band.store(rows, half + 1, 1.0);
            rows.chunks_mut(half + 1).for_each(|spectrum| row.finish_forward(spectrum, scale));
        });
    }

    pub fn inverse(&self, input: &[Complex<T>], output: &mut [T], scale: T) {
        let (RealPass { signal, row, bands }, half) = (self, self.signal.len / 2);
        let Some(bands) = bands else {
            let (from, to) = ((Some(input), Layout { len: half + 1, ..*signal }), (output, *signal));
            return map_lines(from, to, row.scratch_len(), |_, line, result, scratch| {
                row.inverse(line, result, scratch, scale)
            });
        };
        bands.for_each_band((cast_slice_mut(output), half), |first, rows, band| {
            let spectra = input[first * (half + 1)..].chunks(half + 1);
            spectra
                .zip(rows.chunks_mut(half))
                .for_each(|(spectrum, tangled)| row.start_inverse(spectrum, tangled, scale));
            band.load(rows, half);
            band.store(rows, half, 1.0);
        });
    }
}

struct RealRow<T: Real> {
    len: usize,
    /// Of half the length, if the length is even.
    row: Row<T>,
    /// For `k` from 1 to a quarter of an even length, the root of unity `k`, turned by a further quarter.
    factors: Vec<Complex<T>>,
}

impl<T: Real> RealRow<T> {
    fn new(len: usize, direction: FftDirection, root: Root) -> RealRow<T> {
        if !len.is_multiple_of(2) {
            return RealRow { len, row: Row::new(len, direction, root), factors: Vec::new() };
        }
        let quarter: Complex64 = turn(root, direction, 1, 4);
        let factors = table(len / 4, |k| rounded(turn(root, direction, k + 1, len) * quarter));
        RealRow { len, row: Row::new(len / 2, direction, root), factors }
    }

    fn scratch_len(&self) -> usize {
        self.row.scratch_len() + if self.len.is_multiple_of(2) { self.len / 2 } else { 2 * self.len }
    }

    fn forward(&self, signal: &[T], spectrum: &mut [Complex<T>], scratch: &mut [Complex<T>], scale: T) {
        let half = self.len / 2;
        if !self.len.is_multiple_of(2) {
            let whole = self.whole(scratch, |k| Complex::new(signal[k], T::zero()));
            spectrum.iter_mut().zip(whole).for_each(|(result, &value)| *result = value * scale);
            spectrum[0].im = T::zero();
            return;
        }
        self.row.run(cast_slice(signal), &mut spectrum[..half], scratch);
        self.finish_forward(spectrum, scale);
    }

    /// Makes the spectrum of the transform of the pairs, which it starts with.
    fn finish_forward(&self, spectrum: &mut [Complex<T>], scale: T) {
        let half = self.len / 2;
        let Complex { re: even, im: odd } = spectrum[0];
        [spectrum[0], spectrum[half]] =
            [even + odd, even - odd].map(|sum| Complex::new(sum * scale, T::zero()));
        self.untangle(&mut spectrum[1..half], scale * T::rounded(0.5));
    }

    /// The imaginary parts of the first element, and of the last for an even length, are taken as 0.
    fn inverse(&self, spectrum: &[Complex<T>], signal: &mut [T], scratch: &mut [Complex<T>], scale: T) {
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
        self.start_inverse(spectrum, tangled, scale);
        self.row.run(tangled, cast_slice_mut(signal), scratch);
    }

    /// Makes the transform of the pairs.
    fn start_inverse(&self, spectrum: &[Complex<T>], tangled: &mut [Complex<T>], scale: T) {
        in_pieces(tangled, |start, piece| piece.copy_from_slice(&spectrum[start..][..piece.len()]));
        let (first, last) = (spectrum[0].re, spectrum[self.len / 2].re);
        tangled[0] = Complex::new(first + last, first - last) * scale;
        self.untangle(&mut tangled[1..], scale);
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
                        let (first, second) = (*low * scale, high.conj() * scale);
                        let (even, odd) = (first + second, (first - second) * factor);
                        (*low, *high) = (even + odd, (even - odd).conj());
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
