//! Moves a row's elements to their sides of some pivots, and keeps their order within each.

use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};

use super::order::{Order, Word};
use super::{LONG_ROW, piece_len, pieces};

/// Something for each side: below a pivot, at it, and so on.
type PerSide<T> = SmallVec<[T; 5]>;

#[derive(Clone, Copy)]
pub(super) struct Sides<'a> {
    pub order: Order,
    pub pivots: &'a [u64],
}

impl Sides<'_> {
    #[inline(always)]
    fn of<W: Word>(self, bits: W) -> usize {
        let key = self.order.key(bits.into());
        let passed = |&pivot: &u64| usize::from(key >= pivot) + usize::from(key > pivot);
        if let [pivot] = self.pivots { passed(pivot) } else { self.pivots.iter().map(passed).sum() }
    }

    fn counts<W: Word>(self, piece: &[W]) -> PerSide<usize> {
        let mut counts: PerSide<usize> = smallvec![0; 2 * self.pivots.len() + 1];
        let tally = &mut counts[..];
        piece.iter().for_each(|&bits| tally[self.of(bits)] += 1);
        counts
    }

    /// `item` gives what is moved for an element, from its index and its bits.
    pub fn arrange<W: Word, T: Send>(
        self,
        row: &[W],
        mut results: &mut [T],
        item: impl Fn(usize, W) -> T + Sync,
    ) {
        let mut take =
            |count: &usize| results.split_off_mut(..*count).expect("the counts fill the row").iter_mut();
        let fill = |start: usize, piece: &[W], places: &mut [std::slice::IterMut<T>]| {
            for (index, &bits) in piece.iter().enumerate() {
                *places[self.of(bits)].next().expect("it was counted") = item(start + index, bits);
            }
        };
        if row.len() < LONG_ROW {
            return fill(0, row, &mut self.counts(row).iter().map(take).collect::<PerSide<_>>());
        }
        let counts: Vec<_> = pieces(row).map(|piece| self.counts(piece)).collect();
        let mut places: Vec<Vec<_>> = counts.iter().map(|_| Vec::new()).collect();
        for side in 0..counts[0].len() {
            places.iter_mut().zip(&counts).for_each(|(places, counts)| places.push(take(&counts[side])));
        }
        pieces(row).zip(places).enumerate().for_each(|(number, (piece, places))| {
            // A copy on this thread's stack shares no cache line with another's.
            fill(number * piece_len(row), piece, &mut places.into_iter().collect::<PerSide<_>>());
        });
    }
}
