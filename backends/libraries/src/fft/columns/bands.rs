//! Contiguous rows, a band of them at a time. Squares of a band are transposed in registers on their way in and out.

use num_complex::Complex;
use rayon::prelude::*;

use super::Columns;
use super::vector::Vector;
use crate::fft::{PIECE, Real, with_wide_vectors};

const MAX_LANES: usize = Vector::<f32>::LANES;

/// Room for the transforms of as many rows as there are lanes.
pub struct Band<'a, T: Real> {
    columns: &'a Columns<T>,
    values: Vec<Vector<T>>,
}

impl<T: Real> Columns<T> {
    /// Calls `work` with each band of an output's rows, which are `pitch` apart, and the number of its first row.
    pub fn for_each_band(
        &self,
        (output, pitch): (&mut [Complex<T>], usize),
        work: impl Fn(usize, &mut [Complex<T>], &mut Band<T>) + Sync,
    ) {
        let lanes = Vector::<T>::LANES;
        let bands =
            output.par_chunks_mut(lanes * pitch).enumerate().with_min_len(PIECE.div_ceil(lanes * pitch));
        let room = || Band {
            columns: self,
            values: vec![Vector::load(&[]); self.layout.len.next_multiple_of(lanes)],
        };
        bands.for_each_init(room, |band, (number, rows)| work(number * lanes, rows, band));
    }
}

impl<T: Real> Band<'_, T> {
    /// Transforms the start of each of the first rows, which are `pitch` apart.
    pub fn load(&mut self, rows: &[Complex<T>], pitch: usize) {
        let (len, lanes) = (self.columns.layout.len, Vector::<T>::LANES);
        with_wide_vectors(
            #[inline(always)]
            || {
                for (number, square) in self.values.chunks_exact_mut(lanes).enumerate() {
                    for (row, vector) in square.iter_mut().enumerate() {
                        *vector = Vector::load(
                            rows.get(row * pitch + number * lanes..row * pitch + len).unwrap_or(&[]),
                        );
                    }
                    transpose(square);
                }
            },
        );
        self.columns.transform(&mut self.values[..len]);
    }

    /// Writes the results over the start of each row.
    pub fn store(&self, rows: &mut [Complex<T>], pitch: usize, scale: f64) {
        let (len, lanes) = (self.columns.layout.len, Vector::<T>::LANES);
        with_wide_vectors(
            #[inline(always)]
            || {
                let square = &mut [self.values[0]; MAX_LANES][..lanes];
                for (number, places) in self.columns.places.chunks(lanes).enumerate() {
                    for (vector, &place) in square.iter_mut().zip(places) {
                        *vector = self.values[place].scaled(scale);
                    }
                    transpose(square);
                    for (row, vector) in square.iter().enumerate() {
                        if let Some(elements) = rows.get_mut(row * pitch + number * lanes..row * pitch + len)
                        {
                            vector.store(elements);
                        }
                    }
                }
            },
        );
    }
}

/// One part at a time, since both would not fit the registers.
#[inline(always)]
fn transpose<T: Real>(square: &mut [Vector<T>]) {
    transpose_part(square, |vector| &mut vector.re);
    transpose_part(square, |vector| &mut vector.im);
}

#[inline(always)]
fn transpose_part<T: Real>(square: &mut [Vector<T>], part: impl Fn(&mut Vector<T>) -> &mut T::Register) {
    let (square, mut registers) = (&mut square[..Vector::<T>::LANES], [T::zero().splat(); MAX_LANES]);
    for (register, vector) in registers.iter_mut().zip(&mut *square) {
        *register = *part(vector);
    }
    registers = riffled::<T>(riffled::<T>(riffled::<T>(registers)));
    if Vector::<T>::LANES == MAX_LANES {
        registers = riffled::<T>(registers);
    }
    for (register, vector) in registers.iter().zip(square) {
        *part(vector) = *register;
    }
}

/// This moves one bit from a register's number to a lane's, and one the other way.
#[inline(always)]
fn riffled<T: Real>(old: [T::Register; MAX_LANES]) -> [T::Register; MAX_LANES] {
    let (mut new, half) = (old, Vector::<T>::LANES / 2);
    for k in 0..half {
        [new[2 * k], new[2 * k + 1]] = T::riffle([old[k], old[k + half]]);
    }
    new
}
