//! Prefetches, for the two patterns that a processor does not foresee. Plain streams need none.
//!
//! - A row is reduced and then read again. Memory would rest during the second reading, so that fetches rows to come.
//! - Stores follow cursors that are kept in memory, and of which there may be hundreds. Each fetches its next line.

use fusewire_ir::kernel::{Address, Inst, Kernel, Lanes, Memory, Value, walk};
use fusewire_ir::{DType, Op};
use rustc_hash::FxHashSet;

use super::kinds::Kinds;
use super::vectorise::Vectoriser;
use super::{CACHE_LINE, Step};

/// Rows up to this long are fetched wholly ahead, and it is little enough to stay in the second-level cache.
const ROWS_AHEAD: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Prefetcher {
    /// The buffers that a loop with folds has read in order.
    reduced: FxHashSet<Memory>,
    /// The values that come from a cursor.
    cursors: FxHashSet<Value>,
}

/// The loads of consecutive elements from inputs that every iteration makes, one for each input.
fn streams<'a>(kernel: &Kernel, kinds: &Kinds, lanes: &'a Lanes) -> Vec<&'a Address> {
    let mut seen = FxHashSet::default();
    let stream = |inst: &'a Inst| match inst {
        Inst::Load { at: at @ Address { memory: Memory::Buffer(slot), .. }, .. }
            if !kernel.buffers[*slot as usize].writable
                && kinds.is_consecutive(at.index)
                && seen.insert(slot) =>
        {
            Some(at)
        }
        _ => None,
    };
    lanes.body.iter().filter_map(stream).collect()
}

impl Prefetcher {
    pub fn new(kernel: &Kernel, kinds: &Kinds) -> Prefetcher {
        let (mut loaded, mut cursors) = (FxHashSet::<Value>::default(), FxHashSet::default());
        walk(&kernel.body, &mut |inst| match inst {
            Inst::Load { results, at: Address { memory: Memory::Shared(_), .. } } => loaded.extend(results),
            Inst::Apply { op: Op::Add, args, .. }
                if kinds.constant(args[1]) == Some(1) && loaded.contains(&args[0]) =>
            {
                cursors.insert(args[0]);
            }
            Inst::Apply { op: Op::Add | Op::Cast(_), args, result }
                if args.iter().any(|arg| cursors.contains(arg)) =>
            {
                cursors.insert(*result);
            }
            _ => {}
        });
        Prefetcher { cursors, ..Prefetcher::default() }
    }
}

impl Vectoriser<'_> {
    /// Fetches what the lanes would access from `at` on, were that `ahead` bytes further.
    fn prefetch(&mut self, at: &Address, ahead: usize) {
        let (base, first) = (self.base(at.memory), self.line(at.index).0);
        let (index, scale) = (self.b.cast(first, DType::I64), self.kernel.element_type(at.memory).bytes());
        for line in (0..self.lanes * scale).step_by(CACHE_LINE) {
            self.b.push(Step::Prefetch { base, index, scale, ahead: ahead + line });
        }
    }

    /// Fetches for one trip of a loop over lanes, if that reads a reduced row again.
    pub(super) fn fetch_rows(&mut self, lanes: &Lanes) {
        for at in streams(self.kernel, &self.kinds, lanes) {
            if self.prefetcher.reduced.contains(&at.memory) {
                self.prefetch(at, ROWS_AHEAD);
            }
        }
    }

    /// Notes what a loop over lanes, which has just ended, has reduced.
    pub(super) fn note_rows(&mut self, lanes: &Lanes) {
        if !lanes.folds.is_empty() && !lanes.rare {
            self.prefetcher
                .reduced
                .extend(streams(self.kernel, &self.kinds, lanes).into_iter().map(|at| at.memory));
        }
    }

    /// Fetches the line after a scalar store's, if the store follows a cursor.
    pub(super) fn fetch_for_cursor(&mut self, at: &Address) {
        if self.lanes == 1
            && matches!(at.memory, Memory::Buffer(_))
            && self.prefetcher.cursors.contains(&at.index)
        {
            self.prefetch(at, CACHE_LINE);
        }
    }
}
