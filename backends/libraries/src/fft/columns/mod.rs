//! Transforms of many neighbouring lines at once, with a line in each lane of an AVX-512 register. RustFFT uses none.
//!
//! That needs no transposing and no shuffles, so it is much faster for a strided axis than copying lines out as rows.
//! Many rows of middling length gain too, though `bands` has to transpose them.
//! The method is decimation in frequency, in place, which leaves the results in an order that storing them undoes.

mod bands;
mod butterflies;
mod vector;

use std::ops::RangeInclusive;

use num_complex::Complex;
use rayon::prelude::*;
use rustfft::FftDirection;

use self::butterflies::{RADICES, butterfly};
pub use self::vector::Lanes;
use self::vector::Vector;
use super::lines::{AHEAD, Layout, Lines, MAX_BLOCK_BYTES, MAX_BLOCK_WIDTH, prefetch};
use super::{PIECE, Real, Root, rounded, with_wide_vectors};

/// Stages whose butterflies stay within this many vectors are done together, in the first-level cache.
const MAX_CLOSE_SPAN: usize = 256;

/// A longer line does not fit the second-level cache beside its neighbours.
const MAX_LEN: usize = 8192;

/// RustFFT is faster for other contiguous rows.
const ROW_LENGTHS: RangeInclusive<usize> = 384..=2048;

/// It makes of each transform of `span` elements `radix` shorter ones, which lie one after another.
struct Stage<T> {
    radix: usize,
    span: usize,
    /// For each butterfly, those of its results.
    twiddles: Vec<Complex<T>>,
}

impl<T: Real> Stage<T> {
    fn run(&self, values: &mut [Vector<T>]) {
        match self.radix {
            2 => self.run_with::<2>(values),
            3 => self.run_with::<3>(values),
            4 => self.run_with::<4>(values),
            5 => self.run_with::<5>(values),
            _ => self.run_with::<8>(values),
        }
    }

    fn run_with<const RADIX: usize>(&self, values: &mut [Vector<T>]) {
        let step = self.span / RADIX;
        with_wide_vectors(
            #[inline(always)]
            || {
                for values in values.chunks_exact_mut(self.span) {
                    for (first, twiddles) in self.twiddles.as_chunks::<RADIX>().0.iter().enumerate() {
                        let mut held = [values[first]; RADIX];
                        for (k, value) in held.iter_mut().enumerate() {
                            *value = values[first + k * step];
                        }
                        butterfly(&mut held);
                        for (k, &value) in held.iter().enumerate() {
                            values[first + k * step] =
                                if k == 0 || step == 1 { value } else { value * twiddles[k] };
                        }
                    }
                }
            },
        );
    }
}

pub struct Columns<T> {
    layout: Layout,
    stages: Vec<Stage<T>>,
    /// Where the stages leave each result.
    places: Vec<usize>,
}

impl<T: Real> Columns<T> {
    /// `None` without AVX-512, or if the length has no such stages, or if most lanes would be idle.
    pub fn new(layout: Layout, lines: usize, direction: FftDirection, root: Root) -> Option<Columns<T>> {
        let (Layout { len, inner }, lanes) = (layout, Vector::<T>::LANES);
        let pays = match inner {
            1 => lines >= lanes && ROW_LENGTHS.contains(&len),
            _ => 2 * inner >= lanes && len <= MAX_LEN,
        };
        if !(pays && is_x86_feature_detected!("avx512f")) {
            return None;
        }
        let (mut stages, mut span) = (Vec::new(), layout.len);
        while span > 1 {
            let radix =
                if span == 16 { 4 } else { RADICES.into_iter().find(|&radix| span.is_multiple_of(radix))? };
            let twiddles = (0..span).map(|entry| rounded(root(entry / radix * (entry % radix), span)));
            stages.push(Stage { radix, span, twiddles: twiddles.collect() });
            span /= radix;
        }
        let place = |k: usize| {
            let digits = stages.iter().map(|stage| (k / (layout.len / stage.span) % stage.radix, stage));
            digits.map(|(digit, stage)| digit * stage.span / stage.radix).sum()
        };
        // An inverse is the forward transform at the opposite frequencies.
        let signed =
            |k: usize| if direction == FftDirection::Forward { k } else { (layout.len - k) % layout.len };
        let places = (0..layout.len).map(signed).map(place).collect();
        Some(Columns { layout, stages, places })
    }

    /// Without an input it works in place.
    pub fn run(&self, input: Option<&[Complex<T>]>, output: &mut [Complex<T>], scale: f64) {
        let (Layout { len, inner }, lanes) = (self.layout, Vector::<T>::LANES);
        if inner == 1 {
            return self.for_each_band((output, len), |first, rows, band| {
                band.load(input.map_or(rows, |input| &input[first * len..]), len);
                band.store(rows, len, scale);
            });
        }
        let (input, output, count) = Lines::pair((input, self.layout), (output, self.layout));
        // An odd pitch keeps a block's columns from competing for one set of the cache.
        let pitch = len | 1;
        let most = (MAX_BLOCK_BYTES / len).min(MAX_BLOCK_WIDTH) / size_of::<Vector<T>>();
        let vectors = most.clamp(1, inner.div_ceil(lanes));
        let across = inner.div_ceil(lanes * vectors);
        let run_block = |block: &mut Vec<Vector<T>>, number: usize| {
            let first = number % across * vectors * lanes;
            let (line, width) = (number / across * inner + first, (inner - first).min(vectors * lanes));
            let (input, output) = (input.across(line, width), output.across(line, width));
            // SAFETY: the lines are neighbours under the count, and belong to this block alone.
            self.gather(block, pitch, |position| unsafe { &*input(position) });
            block
                .chunks_mut(pitch)
                .take(width.div_ceil(lanes))
                .for_each(|column| self.transform(&mut column[..len]));
            // SAFETY: as above, and they are in the output.
            self.scatter(block, (pitch, scale), |position| unsafe { &mut *output(position) });
        };
        let blocks =
            (0..count / inner * across).into_par_iter().with_min_len(PIECE.div_ceil(vectors * lanes * len));
        blocks.for_each_init(|| vec![Vector::load(&[]); vectors * pitch], run_block);
    }

    fn gather<'a>(
        &self,
        block: &mut [Vector<T>],
        pitch: usize,
        elements: impl Fn(usize) -> &'a [Complex<T>],
    ) {
        with_wide_vectors(
            #[inline(always)]
            || {
                for position in 0..self.layout.len {
                    let (elements, ahead) = (elements(position), AHEAD * self.layout.inner);
                    prefetch(elements.as_ptr().wrapping_add(ahead), elements.len());
                    for (column, elements) in elements.chunks(Vector::<T>::LANES).enumerate() {
                        block[column * pitch + position] = Vector::load(elements);
                    }
                }
            },
        );
    }

    fn transform(&self, column: &mut [Vector<T>]) {
        let (far, close) =
            self.stages.split_at(self.stages.partition_point(|stage| stage.span > MAX_CLOSE_SPAN));
        far.iter().for_each(|stage| stage.run(column));
        for part in column.chunks_mut(close.first().map_or(1, |stage| stage.span)) {
            close.iter().for_each(|stage| stage.run(part));
        }
    }

    fn scatter<'a>(
        &self,
        block: &[Vector<T>],
        (pitch, scale): (usize, f64),
        elements: impl Fn(usize) -> &'a mut [Complex<T>],
    ) {
        with_wide_vectors(
            #[inline(always)]
            || {
                for (position, place) in self.places.iter().enumerate() {
                    let (elements, ahead) = (elements(position), AHEAD * self.layout.inner);
                    prefetch(elements.as_ptr().wrapping_add(ahead), elements.len());
                    for (column, elements) in elements.chunks_mut(Vector::<T>::LANES).enumerate() {
                        block[column * pitch + place].scaled(scale).store(elements);
                    }
                }
            },
        );
    }
}
