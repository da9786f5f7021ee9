//! The work-items of a tile, which transform its lines together by Stockham's method.
//!
//! In each stage a work-item takes a few evenly spaced elements of a line, and does their butterfly in registers. The
//! results reach the next stage through a shared array, in an order that leaves the last stage's sorted. The first
//! stage reads wherever its caller likes, and the last keeps its results in registers.

use std::cell::OnceCell;

use fusewire_runtime::Result;
use itertools::Itertools;

use super::butterfly::butterfly;
use super::pair::{Pair, Part, table};
use super::tiling::Tiling;
use crate::fft::roots::root;
use crate::{Array, Shared, WorkItem};

/// Some elements of one line, which one work-item deals with.
#[derive(Clone)]
pub struct Share {
    /// The line's indices in the tile.
    pub line: [Array<i32>; 3],
    pub positions: Vec<Array<i32>>,
    /// Where shares run out, the work-items that are left repeat the last one, and must store nothing.
    is_own: Option<Array<bool>>,
}

/// What a work-item has in its registers: a value for each position of each share.
pub type Held<T> = Vec<(Share, Vec<Pair<T>>)>;

/// Neighbouring work-items take elements that are neighbours in memory. The input is `[outer, position, group, inner]`,
/// and the output `[outer, group, position, inner]`.
#[derive(Clone, Copy)]
pub enum Order {
    Input,
    Output,
}

/// The quotient and the remainder of an index that is not negative.
pub fn divide(index: &Array<i32>, divisor: usize) -> [Array<i32>; 2] {
    // Rounding down is a shift for a power of two, and is dearer than truncating for any other divisor.
    match divisor.is_power_of_two() {
        true => [index.floor_div(divisor as i32), index.floor_mod(divisor as i32)],
        false => [index / divisor as i32, index % divisor as i32],
    }
}

/// For each stage, its radix, the stride of its results, and the number of distinct sets of twiddle factors.
fn stages(tiling: &Tiling) -> impl Iterator<Item = [usize; 3]> {
    tiling.radices.iter().scan(1, |stride, &radix| {
        let own = std::mem::replace(stride, *stride * radix);
        Some([radix, own, tiling.len / *stride])
    })
}

/// The twiddle factors of every stage, each laid out as `[result of the butterfly, set]`.
pub fn twiddles<T: Part>(tiling: &Tiling) -> Result<Array<T>> {
    let of_stage = |[radix, _, sets]: [usize; 3]| {
        (0..radix * sets).map(move |at| root(at / sets * (at % sets), radix * sets))
    };
    let factors = stages(tiling).flat_map(of_stage).collect_vec();
    table(factors.len(), |at| factors[at])
}

pub struct Tile<'a, T: Part> {
    item: &'a WorkItem<3>,
    tiling: &'a Tiling,
    twiddles: &'a Array<T>,
    shared: OnceCell<Shared<T>>,
}

impl<'a, T: Part> Tile<'a, T> {
    pub fn new(item: &'a WorkItem<3>, tiling: &'a Tiling, twiddles: &'a Array<T>) -> Tile<'a, T> {
        Tile { item, tiling, twiddles, shared: OnceCell::new() }
    }

    /// A line's indices in the whole array. In a tile at the edge they may be out of range.
    pub fn in_array(&self, share: &Share) -> [Array<i32>; 3] {
        let tile = self.item.tile();
        std::array::from_fn(|axis| &tile[axis] * self.tiling.sides[axis] as i32 + &share.line[axis])
    }

    /// This work-item's shares, if each line has `span` of them. Share `j` has the `count` positions `j`, `j + span`...
    pub fn shares(&self, order: Order, span: usize, count: usize) -> Vec<Share> {
        let Tiling { sides: [_, groups, inner], items, .. } = *self.tiling;
        let (total, [.., local]) = (self.tiling.lines() * span, self.item.local());
        let share = |start: usize| {
            let (number, is_ragged) = (&local + start as i32, start + items > total);
            let is_own = is_ragged.then(|| number.lt(total as i32));
            let [rest, inner] =
                divide(&if is_ragged { number.minimum(total as i32 - 1) } else { number }, inner);
            let [outer, group, first] = match order {
                Order::Input => {
                    let [rest, group] = divide(&rest, groups);
                    let [outer, first] = divide(&rest, span);
                    [outer, group, first]
                }
                Order::Output => {
                    let [rest, first] = divide(&rest, span);
                    let [outer, group] = divide(&rest, groups);
                    [outer, group, first]
                }
            };
            Share { line: [outer, group, inner], positions: spaced(&first, span, count), is_own }
        };
        (0..total).step_by(items).map(share).collect()
    }

    /// Records the stores that are made for a share.
    pub fn storing(&self, share: &Share, stores: impl Fn()) {
        match &share.is_own {
            Some(is_own) => self.item.when(is_own, stores),
            None => stores(),
        }
    }

    /// The forward transform of every line. `read` gives the elements of the first stage's shares.
    pub fn transform(&self, read: impl FnOnce(Vec<Share>) -> Held<T>) -> Held<T> {
        let shares = |[radix, _, sets]: [usize; 3]| {
            self.shares(if sets == 1 { Order::Output } else { Order::Input }, self.tiling.len / radix, radix)
        };
        let stages = stages(self.tiling).collect_vec();
        let (mut held, mut first_twiddle) = (read(shares(stages[0])), 0);
        for (number, &stage) in stages.iter().enumerate() {
            if number > 0 {
                held = self.exchange(&held, shares(stage));
            }
            held = held
                .into_iter()
                .map(|(share, values)| self.step(share, &values, stage, first_twiddle))
                .collect();
            first_twiddle += stage[0] * stage[2];
        }
        held
    }

    /// One butterfly, and the places of its results.
    fn step(
        &self,
        share: Share,
        values: &[Pair<T>],
        stage: [usize; 3],
        first_twiddle: usize,
    ) -> (Share, Vec<Pair<T>>) {
        let ([radix, stride, sets], mut results) = (stage, butterfly(values));
        if sets == 1 {
            return (share, results);
        }
        let [set, offset] = divide(&share.positions[0], stride);
        for (k, result) in results.iter_mut().enumerate().skip(1) {
            *result =
                result.times(&Pair::read(self.twiddles, &[&(&set + (first_twiddle + k * sets) as i32)]));
        }
        let first = set * (radix * stride) as i32 + offset;
        (Share { positions: spaced(&first, stride, radix), ..share }, results)
    }

    /// Hands round what the tile holds, so that each work-item gets the elements of other shares.
    ///
    /// The real parts go first and then the imaginary ones, which halves the shared memory. On an H100 that decides
    /// how many groups run at once under Vulkan, and costs OpenCL nothing.
    pub fn exchange(&self, held: &Held<T>, wanted: Vec<Share>) -> Held<T> {
        let re = self.exchange_part(held, &wanted, |value| &value.re);
        let im = self.exchange_part(held, &wanted, |value| &value.im);
        let mut values = re.into_iter().zip(im).map(|(re, im)| Pair { re, im });
        let with_values = |share: Share| {
            let own = values.by_ref().take(share.positions.len()).collect();
            (share, own)
        };
        wanted.into_iter().map(with_values).collect()
    }

    /// One part's value at every wanted position.
    fn exchange_part(
        &self,
        held: &Held<T>,
        wanted: &[Share],
        part: fn(&Pair<T>) -> &Array<T>,
    ) -> Vec<Array<T>> {
        if self.shared.get().is_some() {
            // Others may still be loading what this overwrites.
            self.item.barrier();
        }
        let last = self.tiling.lines() * self.tiling.len - 1;
        let shared = self.shared.get_or_init(|| self.item.shared([last + last / self.tiling.period + 1]));
        for (share, values) in held {
            self.storing(share, || {
                for (position, value) in share.positions.iter().zip(values) {
                    shared.store(self.slot(share, position), part(value));
                }
            });
        }
        self.item.barrier();
        let slots =
            wanted.iter().flat_map(|share| share.positions.iter().map(|position| self.slot(share, position)));
        slots.map(|slot| shared.load(slot)).collect()
    }

    /// An element's place in the shared array, which has the input's order.
    fn slot(&self, share: &Share, position: &Array<i32>) -> Array<i32> {
        let ([outer, group, inner], [_, groups, width]) =
            (&share.line, self.tiling.sides.map(|side| side as i32));
        let start = (outer * (self.tiling.len as i32 * groups) + group) * width + inner;
        let offset = start + position * (groups * width);
        offset.floor_div(self.tiling.period as i32) + offset
    }
}

fn spaced(first: &Array<i32>, step: usize, count: usize) -> Vec<Array<i32>> {
    (0..count).map(|number| first + (number * step) as i32).collect()
}
