//! Selection on a CPU. The threads share out the rows, and the pieces of a long one.

mod order;
mod pivots;
mod sides;

use bytemuck::{cast_slice, cast_slice_mut};
use fusewire_ir::DType;
use fusewire_ir::graph::Type;
use fusewire_runtime::Result;
use rayon::prelude::*;

use self::order::{Order, Word};
use self::pivots::Pivots;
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

impl Search {
    fn run<W: Word>(self, values: &[u8], ranks: &[i32], results: &mut [u8]) {
        let (values, bytes_per_row) =
            (cast_slice::<u8, W>(values), results.len() / (ranks.len() / self.count));
        (values.par_chunks(self.len), ranks.par_chunks(self.count), results.par_chunks_mut(bytes_per_row))
            .into_par_iter()
            .with_min_len(TASK.div_ceil(self.len))
            .for_each_init(Pivots::default, |pivots, (row, ranks, results)| {
                pivots.find(self.order, row, ranks);
                let sides = || Sides::new(self.order, &pivots.keys);
                match self.goal {
                    Goal::Select { nan_spreads } => {
                        let is_nan = nan_spreads && pivots.has_nan;
                        for (result, &key) in cast_slice_mut::<u8, W>(results).iter_mut().zip(&pivots.keys) {
                            *result = self.order.element(if is_nan { u64::MAX } else { key });
                        }
                    }
                    Goal::Partition => sides().arrange(row, cast_slice_mut(results), |_, element| element),
                    Goal::Indices => sides().arrange(row, cast_slice_mut(results), |index, _| index as i32),
                }
            });
    }
}
