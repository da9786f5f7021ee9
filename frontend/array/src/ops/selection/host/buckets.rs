//! Narrows a long row down to the keys that matter, in two passes by all the threads.
//!
//! The first counts the keys in buckets that span a sample's range, and the second copies only the buckets that hold a wanted
//! rank. A poor sample makes those larger, and changes no result.

use itertools::Itertools;
use rayon::prelude::*;

use super::order::{Order, Word};
use super::pieces;

const SAMPLE: usize = 1 << 8;
const MAX_BUCKETS: usize = 1 << 16;
const KEYS_PER_BUCKET: usize = 32;

/// The keys that are near the ranks, which become ranks among them. The greatest are there too, to show a NaN.
pub(super) fn narrow<W: Word>(order: Order, row: &[W], ranks: &mut [usize]) -> Vec<u64> {
    let sample = row.iter().step_by((row.len() / SAMPLE) | 1).map(|&bits| order.key(bits.into()));
    let numbers = sample.filter(|&key| !order.is_float() || key != order.nan());
    let (low, high) = numbers.minmax().into_option().unwrap_or((0, 0));
    let last = (row.len() / KEYS_PER_BUCKET).next_power_of_two().min(MAX_BUCKETS);
    let shift = (u64::BITS - (high - low).leading_zeros()).saturating_sub(last.ilog2());
    let bucket = move |key: u64| (key.saturating_sub(low) >> shift).min(last as u64) as usize;

    let count = |piece: &[W]| {
        let mut counts = vec![0u32; last + 1];
        piece.iter().for_each(|&bits| counts[bucket(order.key(bits.into()))] += 1);
        counts
    };
    let tallies: Vec<Vec<u32>> = pieces(row).map(count).collect();
    let counts =
        (0..=last).map(|bucket| tallies.iter().map(|counts| counts[bucket] as usize).sum()).collect_vec();
    let ends = running_sums(counts.iter().copied());
    let holders = ranks.iter().map(|&rank| ends.partition_point(|&end| end <= rank)).collect_vec();
    let mut is_kept = vec![false; last + 1];
    holders.iter().for_each(|&holder| is_kept[holder] = true);
    is_kept[bucket(order.nan())] |= order.is_float();
    let dropped =
        running_sums(counts.iter().zip(&is_kept).map(|(&count, &is_kept)| if is_kept { 0 } else { count }));
    ranks.iter_mut().zip(holders).for_each(|(rank, holder)| *rank -= dropped[holder]);

    let keep = |(piece, counts): (&[W], &Vec<u32>)| {
        let len =
            counts.iter().zip(&is_kept).map(|(&count, &is_kept)| count as usize * usize::from(is_kept)).sum();
        // Each key is written, and only one that is kept is passed, so nothing branches.
        let (mut kept, mut end) = (vec![0; len + 1], 0);
        for &bits in piece {
            let key = order.key(bits.into());
            kept[end] = key;
            end += usize::from(is_kept[bucket(key)]);
        }
        kept.truncate(len);
        kept
    };
    pieces(row).zip(&tallies).map(keep).collect::<Vec<_>>().concat()
}

fn running_sums(terms: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut sum = 0;
    let add = |term| {
        sum += term;
        sum
    };
    terms.map(add).collect()
}
