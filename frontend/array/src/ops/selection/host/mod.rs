//! Selection on a CPU. A short row is copied and partitioned in the cache, and a long one is narrowed down first.

mod buckets;
mod order;
mod sides;

use bytemuck::{cast_slice, cast_slice_mut};
use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_runtime::Result;
use itertools::Itertools;
use rayon::prelude::*;

use self::order::{Order, Word};
use self::sides::Sides;
use crate::routine::Site;
use crate::{Array, DynArray};

const LONG_ROW: usize = 1 << 16;

/// Less work is not worth another thread.
const TASK: usize = 1 << 14;

/// What is made of each row.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// The elements at the ranks.
    Select { nan_spreads: bool },
    /// All the elements, on their sides of those.
    Partition,
    /// The indices that they came from.
    Indices,
}

/// The values and the ranks, which are in range, have a row each for each row of the result.
pub(super) fn step(site: &Site, values: &DynArray, ranks: &Array<i32>, goal: Goal) -> Result<DynArray> {
    let Type { dtype, shape } = values.node()?.ty.clone();
    let search = Search { order: Order::of(dtype), len: values.shape()?[1], count: ranks.shape()?[1], goal };
    let work = move |operands: &[&[u8]], results: &mut [&mut [u8]]| {
        let run = match dtype.bytes() {
            1 => Search::run::<u8>,
            2 => Search::run::<u16>,
            4 => Search::run::<u32>,
            _ => Search::run::<u64>,
        };
        run(search, operands[0], cast_slice(operands[1]), results[0]);
        Ok(())
    };
    let result = match goal {
        Goal::Select { .. } => Type { dtype, shape: ranks.node()?.ty.shape.clone() },
        Goal::Partition => Type { dtype, shape },
        Goal::Indices => Type { dtype: DType::I32, shape },
    };
    Ok(site.on_host("select", &[values.clone(), ranks.to_dyn()], &[result], work).remove(0))
}

fn piece_len<W>(row: &[W]) -> usize {
    row.len().div_ceil(rayon::current_num_threads()).max(LONG_ROW)
}

/// Each thread's share of a long row.
fn pieces<W: Word>(row: &[W]) -> rayon::slice::Chunks<'_, W> {
    row.par_chunks(piece_len(row))
}

#[derive(Clone, Copy)]
struct Search {
    order: Order,
    len: usize,
    /// The ranks for each row.
    count: usize,
    goal: Goal,
}

/// A thread's memory, which serves one row after another.
#[derive(Default)]
struct Scratch {
    /// All of a row's keys, or those that matter.
    keys: Vec<u64>,
    /// The wanted ranks among them.
    ranks: Vec<usize>,
    /// The keys at those.
    pivots: Vec<u64>,
}

impl Search {
    fn run<W: Word>(self, values: &[u8], ranks: &[i32], results: &mut [u8]) {
        let (values, bytes_per_row) =
            (cast_slice::<u8, W>(values), results.len() / (ranks.len() / self.count));
        (values.par_chunks(self.len), ranks.par_chunks(self.count), results.par_chunks_mut(bytes_per_row))
            .into_par_iter()
            .with_min_len(TASK.div_ceil(self.len))
            .for_each_init(Scratch::default, |scratch, (row, ranks, results)| {
                self.find_pivots(scratch, row, ranks);
                let sides = Sides { order: self.order, pivots: &scratch.pivots };
                match self.goal {
                    Goal::Select { nan_spreads } => {
                        self.write::<W>(scratch, nan_spreads, cast_slice_mut(results))
                    }
                    Goal::Partition => sides.arrange(row, cast_slice_mut(results), |_, bits| bits),
                    Goal::Indices => sides.arrange(row, cast_slice_mut(results), |index, _| index as i32),
                }
            });
    }

    fn find_pivots<W: Word>(self, Scratch { keys, ranks, pivots }: &mut Scratch, row: &[W], wanted: &[i32]) {
        ranks.clear();
        ranks.extend(wanted.iter().map(|&rank| rank as usize));
        if self.len < LONG_ROW {
            keys.clear();
            keys.extend(row.iter().map(|&bits| self.order.key(bits.into())));
        } else {
            *keys = buckets::narrow(self.order, row, ranks);
        }
        if ranks.is_sorted() {
            place(keys, ranks, 0);
        } else {
            place(keys, &ranks.iter().copied().sorted().collect_vec(), 0);
        }
        pivots.clear();
        pivots.extend(ranks.iter().map(|&rank| keys[rank]));
    }

    fn write<W: Word>(self, scratch: &Scratch, nan_spreads: bool, results: &mut [W]) {
        let has_nan = nan_spreads && scratch.keys.contains(&self.order.nan());
        for (result, &pivot) in results.iter_mut().zip(&scratch.pivots) {
            let bits = self.order.bits(if has_nan { self.order.nan() } else { pivot });
            *result = W::try_from(bits).unwrap_or_else(|_| unreachable!("a key is as wide as its element"));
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
