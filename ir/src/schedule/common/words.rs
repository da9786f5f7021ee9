//! Stores narrow elements in whole words, wherever a row starts, for devices on which part of a word needs atomics.

use crate::index::{Expr, flatten};
use crate::kernel::Builder;
use crate::schedule::Scheduler;
use crate::schedule::common::emit::Emitter;
use crate::schedule::common::item::{Copies, Item, RUN, stores_part_of_a_word};
use crate::schedule::common::nest::Nest;
use crate::stage::long_axes;

/// A nest that only stores, cut into runs of pixels that are aligned in its results. The runs at the ends of a row
/// may overhang it, and go a pixel at a time.
pub struct Words {
    pixel: Item,
    /// Whether each row starts a run.
    pub has_aligned_rows: bool,
}

impl Words {
    /// `None` if that would gain nothing.
    pub fn new(scheduler: &Scheduler, nest: &Nest) -> Option<Words> {
        let (channels, shape) = (nest.short_axis(), long_axes(&nest.domain));
        let is_wanted = scheduler.capabilities.stores_whole_words
            && nest.is_light()
            && shape.len() + usize::from(channels.is_some()) == nest.domain.len()
            && stores_part_of_a_word(scheduler, nest, channels.unwrap_or(1));
        is_wanted.then(|| Words {
            pixel: Item::with_run(scheduler, nest, channels.unwrap_or(1)),
            has_aligned_rows: scheduler.assumptions.divides(RUN, &shape[shape.len() - 1]),
        })
    }

    /// The runs that cover a block, which starts at a multiple of its own width.
    pub fn runs(&self, block: &[Expr]) -> Vec<Expr> {
        let (width, rows) = block.split_last().expect("there is an axis");
        let is_aligned = self.has_aligned_rows && width.modulo(RUN) == 0;
        [rows, &[(width + if is_aligned { 0 } else { RUN - 1 }).div_ceil(RUN)]].concat()
    }

    /// Does run number `run` of those that cover some columns of a row. One that is past them does nothing.
    pub fn emit(
        &self,
        emitter: &mut Emitter,
        b: &mut Builder,
        (row, run): (&[Expr], &Expr),
        columns: &[Expr; 2],
    ) {
        let shape = long_axes(&self.pixel.nest.domain);
        let row_start = flatten(&[row, &[0.into()]].concat(), shape);
        let first = emitter.index.bind(b, &(&row_start + &columns[0]));
        let run = emitter.index.bind(b, &(first.div_floor(RUN) + run));
        // The row's start cancels in a result's offset, which shows that it is aligned.
        let mut at = [row, &[run * RUN - row_start]].concat();
        at.resize(self.pixel.domain.len(), 0.into());
        let copies = Copies { axis: row.len(), step: 1, count: RUN };
        self.pixel.emit_copies(emitter, b, &at, copies, (Some(&columns[0]), &columns[1]));
    }
}
