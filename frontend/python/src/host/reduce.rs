//! Reductions of packed elements along their middle axis.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use fusewire::{Complex, DType, Result};

use super::loops::{Arithmetic, Number};
use super::{Elements, Packed, vectorised};
use crate::layout::count;

/// Independent partial results, which fill the vector units.
pub(super) const LANES: usize = 16;
/// Terms are folded in blocks of this many, and then the blocks are, which keeps each chain of additions short.
pub(super) const BLOCK: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Reduction {
    Sum,
    Min,
    Max,
    ArgMin,
    ArgMax,
}

/// The elements as three axes, of which the middle one is reduced.
#[derive(Clone, Copy)]
pub struct Split {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Split {
    /// Around some axes of a shape.
    pub fn new(shape: &[usize], axes: Range<usize>) -> Split {
        let parts = [&shape[..axes.start], &shape[axes.clone()], &shape[axes.end..]];
        let [outer, len, inner] = parts.map(|part| count(part.iter().copied()));
        Split { outer, len, inner }
    }
}

#[inline(always)]
pub(super) fn fold_lanes<T: Copy>(mut lanes: [T; LANES], f: impl Fn(T, T) -> T) -> T {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = f(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

#[inline(always)]
fn fold_block<T: Copy>(terms: &[T], f: impl Fn(T, T) -> T + Copy) -> T {
    let (chunks, rest) = terms.as_chunks::<LANES>();
    let Some((&(mut lanes), chunks)) = chunks.split_first() else {
        return rest[1..].iter().fold(rest[0], |total, &term| f(total, term));
    };
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = f(lanes[lane], chunk[lane]);
        }
    }
    rest.iter().fold(fold_lanes(lanes, f), |total, &term| f(total, term))
}

#[inline(always)]
fn fold_row<T: Copy>(totals: &mut [T], row: &[T], f: impl Fn(T, T) -> T) {
    for (total, &term) in totals.iter_mut().zip(row) {
        *total = f(*total, term);
    }
}

/// # Safety
/// The result and the source must hold packed elements of `T`, as many as the split says, which is not none.
#[inline(always)]
unsafe fn fold<T: Copy>(result: *mut u8, source: *mut u8, split: Split, f: impl Fn(T, T) -> T + Copy) {
    let Split { outer, len, inner } = split;
    // SAFETY: the caller's promise.
    let (result, source) = unsafe {
        (
            from_raw_parts_mut(result.cast::<T>(), outer * inner),
            from_raw_parts(source.cast::<T>(), outer * len * inner),
        )
    };
    let mut partial = Vec::new();
    for (totals, slab) in result.chunks_exact_mut(inner).zip(source.chunks_exact(len * inner)) {
        for (number, block) in slab.chunks(BLOCK * inner).enumerate() {
            if inner == 1 {
                let total = fold_block(block, f);
                totals[0] = if number == 0 { total } else { f(totals[0], total) };
                continue;
            }
            partial.clear();
            partial.extend_from_slice(&block[..inner]);
            for row in block[inner..].chunks_exact(inner) {
                fold_row(&mut partial, row, f);
            }
            if number == 0 { totals.copy_from_slice(&partial) } else { fold_row(totals, &partial, f) }
        }
    }
}

/// The index of the first term that no other beats, where a NaN beats any number.
///
/// # Safety
/// As for [`fold`], but the result is of `i64`.
#[inline(always)]
unsafe fn find<T: Number>(result: *mut u8, source: *mut u8, split: Split, beats: impl Fn(T, T) -> bool) {
    let Split { outer, len, inner } = split;
    for place in 0..outer * inner {
        // SAFETY: the caller's promise.
        unsafe {
            let term =
                |index: usize| *source.cast::<T>().add((place / inner * len + index) * inner + place % inner);
            let (mut best, mut best_index) = (term(0), 0);
            for index in 1..len {
                let term = term(index);
                if best.partial_cmp(&best).is_none() {
                    break;
                }
                if term.partial_cmp(&term).is_none() || beats(term, best) {
                    (best, best_index) = (term, index);
                }
            }
            *result.cast::<i64>().add(place) = best_index as i64;
        }
    }
}

/// The type in which elements are compared or added, if there is one. A sum's bits do not depend on its sign.
pub fn working_type(reduction: Reduction, dtype: DType) -> Option<DType> {
    match dtype {
        _ if dtype.is_float() => Some(dtype.widened()),
        _ if dtype.is_complex() => (reduction == Reduction::Sum).then_some(dtype),
        DType::Bool | DType::U8 if reduction != Reduction::Sum => Some(dtype),
        DType::U64 if reduction != Reduction::Sum => None,
        _ => Some(DType::I64),
    }
}

/// The source is packed, is of a working type, and is not empty.
pub fn reduce(reduction: Reduction, source: Elements, split: Split, shape: &[usize]) -> Result<Packed> {
    macro_rules! with {
        ($how:ident, $f:expr) => {
            vectorised!(|result: *mut u8, source: *mut u8, split: Split| $how(result, source, split, $f))
        };
    }
    macro_rules! of {
        ($type:ty) => {
            match reduction {
                Reduction::Sum => with!(fold, <$type>::plus),
                Reduction::Min => with!(fold, <$type>::lesser),
                Reduction::Max => with!(fold, <$type>::greater),
                Reduction::ArgMin => with!(find, |a: $type, b: $type| a < b),
                Reduction::ArgMax => with!(find, |a: $type, b: $type| a > b),
            }
        };
    }
    let run = match source.dtype {
        DType::F64 => of!(f64),
        DType::F32 => of!(f32),
        DType::C128 => with!(fold, |a: Complex<f64>, b| a + b),
        DType::C64 => with!(fold, |a: Complex<f32>, b| a + b),
        DType::I64 => of!(i64),
        DType::Bool | DType::U8 => of!(u8),
        other => unreachable!("{other} is not a working type"),
    };
    let is_index = matches!(reduction, Reduction::ArgMin | Reduction::ArgMax);
    let result = Packed::new(if is_index { DType::I64 } else { source.dtype }, shape)?;
    let places = split.outer * split.inner;
    assert!(source.bytes().is_some_and(|bytes| !bytes.is_empty()));
    assert!(source.count() == places * split.len && result.layout.count() == places);
    // SAFETY: the counts have just been checked. The result is new, and has values before a slice refers to it.
    unsafe {
        result.memory.start().write_bytes(0, places * result.dtype.bytes());
        run(result.memory.start(), source.start(), split);
    }
    Ok(result)
}
