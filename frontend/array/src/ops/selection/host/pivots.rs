//! Finds the keys at some ranks of a row. A short row is copied, and partitioned in the cache.
//!
//! In a long row, a sample gives two keys that almost surely bracket a rank, as in Floyd and Rivest's method. One pass by all
//! the threads counts the keys below them, and copies the few between. If that misses the rank, all are copied.

use itertools::Itertools;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::order::{Order, Word};
use super::{LONG_ROW, pieces};

/// Ranks that are nearer than this part of the row share a bracket.
const NEAR: usize = 16;

/// The fractional parts of its multiples are evenly spread, and keep in step with no pattern in a row.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

const BLOCK: usize = 256;

/// What was found in a row. Its memory serves one row after another.
#[derive(Default)]
pub(super) struct Pivots {
    /// For each rank, in the order given.
    pub keys: Vec<u64>,
    pub has_nan: bool,
    candidates: Vec<u64>,
}

impl Pivots {
    pub fn find<W: Word>(&mut self, order: Order, row: &[W], ranks: &[i32]) {
        self.keys.resize(ranks.len(), 0);
        let mut rising: SmallVec<[usize; 8]> = ranks.iter().map(|&rank| rank as usize).collect();
        rising.sort_unstable();
        if row.len() < LONG_ROW {
            self.copy(order, row);
            return self.settle(&rising, 0, ranks);
        }
        let sample = sample(order, row);
        for group in rising.chunk_by(|low, high| high - low < row.len() / NEAR) {
            let ends = [group[0], group[group.len() - 1]];
            let bounds = bracket(&sample, ends, row.len());
            let parts: Vec<_> = pieces(row).map(|piece| Between::new(order, piece, bounds)).collect();
            let below = parts.iter().map(|part| part.below).sum();
            self.has_nan = parts.iter().any(|part| part.greatest > order.highest);
            self.candidates.clear();
            parts.iter().for_each(|part| self.candidates.extend(&part.keys));
            if ends[0] < below || ends[1] >= below + self.candidates.len() {
                self.copy(order, row);
                return self.settle(&rising, 0, ranks);
            }
            self.settle(group, below, ranks);
        }
    }

    fn copy<W: Word>(&mut self, order: Order, row: &[W]) {
        self.candidates.clear();
        self.candidates.extend(row.iter().map(|&element| order.key(element)));
        self.has_nan = self.candidates.iter().any(|&key| key > order.highest);
    }

    /// Takes the keys of those of `ranks` that are in the group from the candidates, whose least has the rank `start`.
    fn settle(&mut self, group: &[usize], start: usize, ranks: &[i32]) {
        place(&mut self.candidates, group, start);
        for (key, rank) in self.keys.iter_mut().zip(ranks.iter().map(|&rank| rank as usize)) {
            if (group[0]..=group[group.len() - 1]).contains(&rank) {
                *key = self.candidates[rank - start];
            }
        }
    }
}

/// Puts the right key at each of some rising ranks. The first of `keys` has the rank `start`.
fn place(keys: &mut [u64], ranks: &[usize], start: usize) {
    let Some(&middle) = ranks.get(ranks.len().saturating_sub(1) / 2) else { return };
    let (before, _, after) = keys.select_nth_unstable(middle - start);
    place(before, &ranks[..ranks.partition_point(|&rank| rank < middle)], start);
    place(after, &ranks[ranks.partition_point(|&rank| rank <= middle)..], middle + 1);
}

/// It is sorted.
fn sample<W: Word>(order: Order, row: &[W]) -> Vec<u64> {
    let place =
        |number: u64| ((u128::from(number.wrapping_mul(GOLDEN_RATIO)) * row.len() as u128) >> 64) as usize;
    (0..4 * row.len().isqrt() as u64).map(|number| order.key(row[place(number)])).sorted_unstable().collect()
}

/// A rank's place in the sample has a deviation of at most half the root of its size. The margin is four of those.
fn bracket(sample: &[u64], ranks: [usize; 2], len: usize) -> [u64; 2] {
    let [first, last] = ranks.map(|rank| (rank as u64 * sample.len() as u64 / len as u64) as usize);
    let margin = 2 * sample.len().isqrt();
    [first.checked_sub(margin).map_or(0, |low| sample[low]), *sample.get(last + margin).unwrap_or(&u64::MAX)]
}

/// The keys of a piece of a row that are within some bounds.
struct Between {
    keys: Vec<u64>,
    /// How many of the others are less.
    below: usize,
    greatest: u64,
}

impl Between {
    fn new<W: Word>(order: Order, piece: &[W], [low, high]: [u64; 2]) -> Between {
        let (mut keys, mut below, mut greatest, mut kept) = (Vec::new(), 0, 0, [0; BLOCK]);
        for block in piece.chunks(BLOCK) {
            let mut end = 0;
            // Each key is written, and only one that is kept is passed, so nothing branches.
            for &element in block {
                let key = order.key(element);
                kept[end % BLOCK] = key;
                end += usize::from(key.wrapping_sub(low) <= high - low);
                below += usize::from(key < low);
                greatest = greatest.max(key);
            }
            keys.extend_from_slice(&kept[..end]);
        }
        Between { keys, below, greatest }
    }
}
