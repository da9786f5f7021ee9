//! Selection on a CPU. A short row is copied and partitioned in the cache.
//!
//! A long row is read twice, by all the threads. The first pass counts its keys in buckets that span a sample's range, and the
//! second copies only the buckets that hold a wanted rank. A poor sample makes those larger, and changes no result.

use bytemuck::Pod;
use fusewire_ir::graph::Type;
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::Result;
use itertools::Itertools;
use rayon::prelude::*;

use crate::routine::Site;
use crate::{Array, DynArray};

const LONG_ROW: usize = 1 << 16;
const SAMPLE: usize = 1 << 8;
const MAX_BUCKETS: usize = 1 << 16;
const KEYS_PER_BUCKET: usize = 32;

/// Less work is not worth another thread.
const TASK: usize = 1 << 14;

/// The values and the ranks, which are in range, have a row each for each row of the result.
pub(super) fn select(
    site: &Site,
    values: &DynArray,
    ranks: &Array<i32>,
    nan_spreads: bool,
) -> Result<DynArray> {
    let (dtype, len, count) = (values.dtype()?, values.shape()?[1], ranks.shape()?[1]);
    let search = Search { order: Order::of(dtype), len, count, nan_spreads };
    let work = move |operands: &[&[u8]], results: &mut [&mut [u8]]| {
        let run = match dtype.bytes() {
            1 => Search::run::<u8>,
            2 => Search::run::<u16>,
            4 => Search::run::<u32>,
            _ => Search::run::<u64>,
        };
        run(search, operands[0], bytemuck::cast_slice(operands[1]), results[0]);
        Ok(())
    };
    let result = Type { dtype, shape: ranks.node()?.ty.shape.clone() };
    Ok(site.on_host("select", &[values.clone(), ranks.to_dyn()], &[result], work).remove(0))
}

/// An element's bits.
trait Word: Pod + Send + Sync + Into<u64> + TryFrom<u64> {}

impl<W: Pod + Send + Sync + Into<u64> + TryFrom<u64>> Word for W {}

/// Turns the bits of a type's elements into unsigned keys that are in their order.
#[derive(Clone, Copy)]
struct Order {
    /// The sign bit, or 0 if there is none.
    sign: u64,
    /// The bits of a float's magnitude, or 0 for an integer.
    magnitude: u64,
    infinity: u64,
}

impl Order {
    fn of(dtype: DType) -> Order {
        let sign = if dtype.is_unsigned() { 0 } else { 1 << (dtype.bits() - 1) };
        Order {
            sign,
            magnitude: if dtype.is_float() { sign - 1 } else { 0 },
            infinity: Scalar::highest(dtype).bits(),
        }
    }

    fn nan(self) -> u64 {
        self.sign | self.magnitude
    }

    #[inline(always)]
    fn key(self, bits: u64) -> u64 {
        // The signs of real data are a coin toss, so this must not branch on them.
        let reversal = u64::from(bits & self.sign != 0).wrapping_neg() & self.magnitude;
        if bits & self.magnitude > self.infinity { self.nan() } else { bits ^ self.sign ^ reversal }
    }

    fn bits(self, key: u64) -> u64 {
        key ^ self.sign ^ if key & self.sign == 0 { self.magnitude } else { 0 }
    }
}

#[derive(Clone, Copy)]
struct Search {
    order: Order,
    len: usize,
    /// The ranks for each row.
    count: usize,
    nan_spreads: bool,
}

/// Some keys of a row, and the wanted ranks among them.
#[derive(Default)]
struct Candidates {
    keys: Vec<u64>,
    ranks: Vec<usize>,
}

impl Search {
    fn run<W: Word>(self, values: &[u8], ranks: &[i32], results: &mut [u8]) {
        let (values, results): (&[W], &mut [W]) =
            (bytemuck::cast_slice(values), bytemuck::cast_slice_mut(results));
        (values.par_chunks(self.len), ranks.par_chunks(self.count), results.par_chunks_mut(self.count))
            .into_par_iter()
            .with_min_len(TASK.div_ceil(self.len))
            .for_each_init(Candidates::default, |candidates, (row, ranks, results)| {
                self.in_row(candidates, row, ranks, results);
            });
    }

    fn in_row<W: Word>(self, candidates: &mut Candidates, row: &[W], ranks: &[i32], results: &mut [W]) {
        let Candidates { keys, ranks: wanted } = candidates;
        keys.clear();
        wanted.clear();
        wanted.extend(ranks.iter().map(|&rank| rank as usize));
        if self.len < LONG_ROW {
            keys.extend(row.iter().map(|&bits| self.order.key(bits.into())));
        } else {
            *keys = narrow(self.order, row, wanted);
        }
        let has_nan = self.nan_spreads && keys.contains(&self.order.nan());
        if wanted.is_sorted() {
            place(keys, wanted, 0);
        } else {
            place(keys, &wanted.iter().copied().sorted().collect_vec(), 0);
        }
        for (result, &rank) in results.iter_mut().zip(&*wanted) {
            let bits = self.order.bits(if has_nan { self.order.nan() } else { keys[rank] });
            *result = W::try_from(bits).unwrap_or_else(|_| unreachable!("a key is as wide as its element"));
        }
    }
}

/// Puts the right key at each of some rising ranks. The first of `keys` has the rank `start`.
fn place(keys: &mut [u64], ranks: &[usize], start: usize) {
    let Some(&middle) = ranks.get(ranks.len() / 2) else { return };
    let (before, _, after) = keys.select_nth_unstable(middle - start);
    place(before, &ranks[..ranks.partition_point(|&rank| rank < middle)], start);
    place(after, &ranks[ranks.partition_point(|&rank| rank <= middle)..], middle + 1);
}

/// The keys that are near the ranks, which become ranks among them. The greatest are there too, to show a NaN.
fn narrow<W: Word>(order: Order, row: &[W], ranks: &mut [usize]) -> Vec<u64> {
    let sample = row.iter().step_by((row.len() / SAMPLE) | 1).map(|&bits| order.key(bits.into()));
    let numbers = sample.filter(|&key| order.magnitude == 0 || key != order.nan());
    let (low, high) = numbers.minmax().into_option().unwrap_or((0, 0));
    let last = (row.len() / KEYS_PER_BUCKET).next_power_of_two().min(MAX_BUCKETS);
    let shift = (u64::BITS - (high - low).leading_zeros()).saturating_sub(last.ilog2());
    let bucket = move |key: u64| (key.saturating_sub(low) >> shift).min(last as u64) as usize;
    let pieces = || row.par_chunks(row.len().div_ceil(rayon::current_num_threads()).max(LONG_ROW));

    let count = |piece: &[W]| {
        let mut counts = vec![0u32; last + 1];
        piece.iter().for_each(|&bits| counts[bucket(order.key(bits.into()))] += 1);
        counts
    };
    let tallies: Vec<Vec<u32>> = pieces().map(count).collect();
    let counts =
        (0..=last).map(|bucket| tallies.iter().map(|counts| counts[bucket] as usize).sum()).collect_vec();
    let ends = running_sums(counts.iter().copied());
    let holders = ranks.iter().map(|&rank| ends.partition_point(|&end| end <= rank)).collect_vec();
    let mut is_kept = vec![false; last + 1];
    holders.iter().for_each(|&holder| is_kept[holder] = true);
    is_kept[bucket(order.nan())] |= order.magnitude != 0;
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
    pieces().zip(&tallies).map(keep).collect::<Vec<_>>().concat()
}

fn running_sums(terms: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut sum = 0;
    let add = |term| {
        sum += term;
        sum
    };
    terms.map(add).collect()
}
