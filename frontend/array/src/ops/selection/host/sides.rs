//! Moves a row's elements to their sides of some pivots, and keeps their order within each.

use std::hint::select_unpredictable;

use rayon::prelude::*;
use smallvec::{SmallVec, smallvec};

use super::order::{Order, Word};
use super::{LONG_ROW, piece_len, pieces};

/// Something for each side: below a pivot, at it, and so on.
type PerSide<T> = SmallVec<[T; 5]>;

pub(super) struct Sides {
    order: Order,
    /// The least key of each pivot's side and the greatest. An element's side is how many of these it has reached or passed.
    pivots: SmallVec<[[u64; 2]; 2]>,
}

impl Sides {
    pub fn new(order: Order, pivots: &[u64]) -> Sides {
        Sides { order, pivots: pivots.iter().map(|&pivot| order.equals(pivot)).collect() }
    }

    /// `item` gives what is moved for an element, from its index and itself.
    pub fn arrange<W: Word, T: Send>(
        &self,
        row: &[W],
        mut results: &mut [T],
        item: impl Fn(usize, W) -> T + Sync,
    ) {
        let mut take = |count: &usize| results.split_off_mut(..*count).expect("the counts fill the row");
        if row.len() < LONG_ROW {
            return self.fill(row, &mut self.counts(row).iter().map(take).collect::<PerSide<_>>(), item);
        }
        let counts: Vec<_> = pieces(row).map(|piece| self.counts(piece)).collect();
        let mut places: Vec<Vec<_>> = counts.iter().map(|_| Vec::new()).collect();
        for side in 0..counts[0].len() {
            places.iter_mut().zip(&counts).for_each(|(places, counts)| places.push(take(&counts[side])));
        }
        let len = piece_len(row);
        pieces(row).zip(places).enumerate().for_each(|(number, (piece, mut places))| {
            self.fill(piece, &mut places, |index, element| item(number * len + index, element));
        });
    }

    fn side(&self, key: u64) -> usize {
        self.pivots
            .iter()
            .map(|&[least, greatest]| usize::from(key >= least) + usize::from(key > greatest))
            .sum()
    }

    fn counts<W: Word>(&self, piece: &[W]) -> PerSide<usize> {
        let keys = piece.iter().map(|&element| self.order.key(element));
        if let [[least, greatest]] = self.pivots[..] {
            let count =
                |(below, above), key| (below + usize::from(key < least), above + usize::from(key > greatest));
            let (below, above) = keys.fold((0, 0), count);
            return smallvec![below, piece.len() - below - above, above];
        }
        let mut counts: PerSide<usize> = smallvec![0; 2 * self.pivots.len() + 1];
        keys.for_each(|key| counts[self.side(key)] += 1);
        counts
    }

    /// Each side has exactly the places that it needs.
    fn fill<W: Word, T>(&self, piece: &[W], places: &mut [&mut [T]], item: impl Fn(usize, W) -> T) {
        let (order, elements) = (self.order, piece.iter().copied().enumerate());
        // With one pivot the counts stay in registers, where an element need not wait for the one before it.
        if let (&[[least, greatest]], [lower, equal, upper]) = (&self.pivots[..], &mut *places) {
            let (lower, equal, upper, mut below, mut above) =
                (&mut **lower, &mut **equal, &mut **upper, 0, 0);
            for (index, element) in elements {
                let key = order.key(element);
                let place = match key.wrapping_sub(least) <= greatest - least {
                    true => equal.get_mut(index - below - above),
                    false => select_unpredictable(key < least, lower.get_mut(below), upper.get_mut(above)),
                };
                *place.expect("it was counted") = item(index, element);
                (below, above) = (below + usize::from(key < least), above + usize::from(key > greatest));
            }
            return;
        }
        let mut filled: PerSide<usize> = smallvec![0; places.len()];
        for (index, element) in elements {
            let side = self.side(order.key(element));
            places[side][filled[side]] = item(index, element);
            filled[side] += 1;
        }
    }
}
