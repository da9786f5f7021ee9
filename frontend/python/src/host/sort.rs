//! Stable sorts, and medians, along the middle of three axes. NaN is the greatest, and -0 equals +0.

use fusewire::{DType, Result};

use super::reduce::Split;
use super::{Elements, Memory, Packed};
use crate::layout::{Layout, Shape};

const SIGN: u64 = 1 << 63;

/// An unsigned integer that is in the order of a number of 64 bits.
#[inline(always)]
fn key(bits: u64, dtype: DType) -> u64 {
    match dtype {
        DType::F64 if f64::from_bits(bits).is_nan() => u64::MAX,
        DType::F64 if bits > SIGN => !bits,
        DType::F64 => bits | SIGN,
        DType::I64 => bits ^ SIGN,
        _ => bits,
    }
}

/// Undoes [`key`], for any number but NaN and -0.
#[inline(always)]
fn number(key: u64, dtype: DType) -> u64 {
    match dtype {
        DType::F64 if key < SIGN => !key,
        DType::U64 => key,
        _ => key ^ SIGN,
    }
}

/// `flip` has all its bits set for a descending order, and none otherwise.
fn sort_lane(lane: &mut [u64], dtype: DType, flip: u64) {
    // Where equal keys mean equal bits, no one can tell that the sort is not stable.
    if lane.iter().any(|&bits| number(key(bits, dtype), dtype) != bits) {
        return lane.sort_by_key(|&bits| key(bits, dtype) ^ flip);
    }
    lane.iter_mut().for_each(|word| *word = key(*word, dtype) ^ flip);
    lane.sort_unstable();
    lane.iter_mut().for_each(|word| *word = number(*word ^ flip, dtype));
}

fn order_lane(lane: &mut [u64], dtype: DType, flip: u64) {
    let pair = |(index, &bits): (u128, &u64)| u128::from(key(bits, dtype) ^ flip) << 64 | index;
    let mut pairs: Vec<u128> = (0..).zip(&*lane).map(pair).collect();
    pairs.sort_unstable();
    lane.iter_mut().zip(pairs).for_each(|(word, pair)| *word = pair as u64);
}

/// The elements in order, or with `gives_order` the index that each came from. The source is not empty.
pub fn sort(source: Elements, split: Split, is_descending: bool, gives_order: bool) -> Result<Packed> {
    let wide = match source.dtype {
        DType::U64 => DType::U64,
        own if own.is_float() => DType::F64,
        _ => DType::I64,
    };
    let (mut spare, flip) = (None, if is_descending { u64::MAX } else { 0 });
    let mut bytes = source.pack(wide, &mut spare)?.bytes().expect("it is packed").to_vec();
    let mut lane = Vec::with_capacity(split.len);
    for slab in bytes.as_chunks_mut().0.chunks_mut(split.len * split.inner) {
        for first in 0..split.inner {
            lane.extend(slab[first..].iter().step_by(split.inner).map(|&word| u64::from_ne_bytes(word)));
            if gives_order {
                order_lane(&mut lane, wide, flip)
            } else {
                sort_lane(&mut lane, wide, flip)
            }
            let places = slab[first..].iter_mut().step_by(split.inner);
            places.zip(lane.drain(..)).for_each(|(place, word)| *place = word.to_ne_bytes());
        }
    }
    let shape: Shape = source.axes.iter().map(|axis| axis.extent).collect();
    let dtype = if gives_order { DType::I64 } else { wide };
    let sorted = Packed { memory: Memory::copy_of(&bytes)?, dtype, layout: Layout::packed(&shape) };
    if gives_order || wide == source.dtype { Ok(sorted) } else { sorted.elements().to_packed(source.dtype) }
}

/// The medians as `f64`, in `shape`. The source is not empty.
pub fn median(source: Elements, split: Split, shape: &[usize]) -> Result<Packed> {
    let mut spare = None;
    let words = source.pack(DType::F64, &mut spare)?.bytes().expect("it is packed").as_chunks().0;
    let (mut medians, mut lane) = (Vec::new(), Vec::with_capacity(split.len));
    for slab in words.chunks(split.len * split.inner) {
        for first in 0..split.inner {
            lane.clear();
            lane.extend(
                slab[first..]
                    .iter()
                    .step_by(split.inner)
                    .map(|&word| key(u64::from_ne_bytes(word), DType::F64)),
            );
            medians.extend(median_of_lane(&mut lane).to_ne_bytes());
        }
    }
    Ok(Packed { memory: Memory::copy_of(&medians)?, dtype: DType::F64, layout: Layout::packed(shape) })
}

fn median_of_lane(keys: &mut [u64]) -> f64 {
    if keys.contains(&u64::MAX) {
        return f64::NAN;
    }
    let is_even = keys.len().is_multiple_of(2);
    let (before, &mut high, _) = keys.select_nth_unstable(keys.len() / 2);
    let low = if is_even { before.iter().copied().fold(0, u64::max) } else { high };
    let [low, high] = [low, high].map(|key| f64::from_bits(number(key, DType::F64)));
    if low == high { low } else { (low + high) * 0.5 }
}
