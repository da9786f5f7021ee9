//! Counts of integers, and look-ups in rising tables. No operand is empty.

use fusewire::{DType, Result};

use super::{Elements, Memory, Packed, SMALL};
use crate::layout::{Layout, Shape};

/// The elements in row-major order, in a type of 64 bits.
fn numbers<T>(source: Elements, dtype: DType, read: fn([u8; 8]) -> T) -> Result<Vec<T>> {
    let mut spare = None;
    let words = source.pack(dtype, &mut spare)?.bytes().expect("it is packed").as_chunks().0;
    Ok(words.iter().map(|&word| read(word)).collect())
}

fn floats(source: Elements) -> Result<Vec<f64>> {
    numbers(source, DType::F64, f64::from_ne_bytes)
}

fn packed(words: impl Iterator<Item = [u8; 8]>, dtype: DType, shape: &[usize]) -> Result<Packed> {
    let words: Vec<_> = words.collect();
    assert_eq!(words.len(), shape.iter().product::<usize>());
    Ok(Packed { memory: Memory::copy_of(words.as_flattened())?, dtype, layout: Layout::packed(shape) })
}

/// How often each integer occurs, or the sum of its weights. `None` if one is negative, or the result is not small.
pub fn bincount(source: Elements, weights: Option<Elements>, least_len: usize) -> Result<Option<Packed>> {
    let bins = numbers(source, DType::U64, u64::from_ne_bytes)?;
    let greatest = bins.iter().copied().fold(0, u64::max);
    if greatest >= SMALL as u64 || least_len > SMALL {
        return Ok(None);
    }
    let len = least_len.max(greatest as usize + 1);
    if let Some(weights) = weights {
        let mut sums = vec![0.0; len];
        bins.into_iter().zip(floats(weights)?).for_each(|(bin, weight)| sums[bin as usize] += weight);
        return packed(sums.into_iter().map(f64::to_ne_bytes), DType::F64, &[len]).map(Some);
    }
    let mut counts = vec![0i64; len];
    bins.into_iter().for_each(|bin| counts[bin as usize] += 1);
    packed(counts.into_iter().map(i64::to_ne_bytes), DType::I64, &[len]).map(Some)
}

/// As [`fusewire::Array::interpolate`] in `f64`, with the same roundings. The points and the values are equally many.
pub fn interpolate(at: Elements, points: Elements, values: Elements) -> Result<Packed> {
    let (points, values) = (floats(points)?, floats(values)?);
    let line = |x: f64| {
        let passed = points.partition_point(|&point| point <= x);
        let ends = [passed.saturating_sub(1), passed.min(points.len() - 1)];
        let ([x0, x1], [y0, y1]) = (ends.map(|end| points[end]), ends.map(|end| values[end]));
        if (x0 == x1 || x == x0 || y0 == y1) && !x.is_nan() {
            return y0;
        }
        let slope = (y1 - y0) / (x1 - x0);
        Some(slope * (x - x0) + y0).filter(|y| !y.is_nan()).unwrap_or(slope * (x - x1) + y1)
    };
    let shape: Shape = at.axes.iter().map(|axis| axis.extent).collect();
    packed(floats(at)?.into_iter().map(|x| line(x).to_ne_bytes()), DType::F64, &shape)
}
