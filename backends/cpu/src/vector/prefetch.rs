//! Prefetches, for the patterns that a processor does not foresee. Plain streams need none.
//!
//! - A row is reduced and then read again. Memory would rest during the second reading, so that fetches rows to come.
//! - A run is copied to a scratch array and worked on there. For the same reason, the copy fetches the next run.
//! - A rotation gathers along a slanting line. It fetches what a later row will gather.
//! - A tile is read in short runs that lie far apart. Each run fetches a later one.
//! - Stores follow cursors that are kept in memory, and of which there may be hundreds. Each fetches its next line.

use fusewire_ir::kernel::{Address, Inst, Kernel, Lanes, Memory, Value, walk};
use fusewire_ir::{DType, Op};
use rustc_hash::FxHashSet;

use super::kinds::Kinds;
use super::vectorise::Vectoriser;
use super::{CACHE_LINE, Id, Ids, Node, Shape, VectorStep};

/// Rows up to this long are fetched wholly ahead, and it is little enough to stay in the second-level cache.
const ROWS_AHEAD: usize = 32 << 10;

const COPY_AHEAD: usize = 4 << 10;

/// How far below a slanting gather fetches, and the most operations that are repeated to find out what.
const SLANT_ROWS_AHEAD: i128 = 3;
const LONGEST_SLANT: usize = 64;

/// The bytes of a run that ends before the processor takes it for a stream, and how many runs ahead to fetch.
const SHORT_RUN: usize = 512;
const RUNS_AHEAD: usize = 8;
const TILES_AHEAD: usize = 2;

/// The most operations that are repeated to find a later run.
const LONGEST_INDEX: usize = 12;

#[derive(Default)]
pub(super) struct Prefetcher {
    /// The buffers that a loop with folds has read in order.
    reduced: FxHashSet<Memory>,
    /// The buffers for which the present trip of a loop over lanes has fetched the later row of a slanting gather.
    slanted: FxHashSet<Memory>,
    /// The values that come from a cursor.
    cursors: FxHashSet<Value>,
    /// The counter and the step of the innermost sequential loop.
    pub counter: Option<(Id, u32)>,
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
            self.b.push(VectorStep::Prefetch { base, index, scale, ahead: ahead + line });
        }
    }

    /// Fetches for one trip of a loop over lanes, if that reads a reduced row again or fills a scratch array.
    pub(super) fn fetch_rows(&mut self, lanes: &Lanes) {
        self.prefetcher.slanted.clear();
        let copies =
            |inst: &Inst| matches!(inst, Inst::Store { at: Address { memory: Memory::Shared(_), .. }, .. });
        for at in streams(self.kernel, &self.kinds, lanes) {
            if self.prefetcher.reduced.contains(&at.memory) {
                self.prefetch(at, ROWS_AHEAD);
            } else if lanes.body.iter().any(copies) {
                self.prefetch(at, COPY_AHEAD);
            }
        }
    }

    /// Fetches for a gather of `count` elements a lane, if its indices slant with the enclosing loop's counter.
    pub(super) fn fetch_along_slant(&mut self, at: &Address, count: usize) {
        let Some((counter, _)) = self.prefetcher.counter else { return };
        if !self.machine.prefetches
            || self.mask.is_some()
            || !self.differs(at.index)
            || self.kinds.slope(at.index).is_some()
            || !matches!(at.memory, Memory::Buffer(_))
            || self.prefetcher.slanted.contains(&at.memory)
        {
            return;
        }
        let (indices, mut slants) = (self.vector(at.index), false);
        let later = self.rows_later(indices, counter, &mut { LONGEST_SLANT }, &mut slants);
        let Some(later) = later.filter(|_| slants) else { return };
        self.prefetcher.slanted.insert(at.memory);
        let (base, scale) = (self.base(at.memory), self.kernel.element_type(at.memory).bytes());
        for lane in (0..self.lanes).step_by((CACHE_LINE / 2 / (count * scale)).clamp(2, 8)) {
            let index = self.b.node(Node::Slice(later, lane), Shape { lanes: 1, ..self.b.shape(later) });
            let index = self.b.cast(index, DType::I64);
            self.b.push(VectorStep::Prefetch { base, index, scale, ahead: 0 });
        }
    }

    /// What a value will be some rows on, if no lane's data decides it. The row is the counter, or a quotient of it.
    /// `slants` is set if the lanes do more than move together.
    fn rows_later(&mut self, id: Id, counter: Id, budget: &mut usize, slants: &mut bool) -> Option<Id> {
        let lanes = self.b.shape(id).lanes;
        let is_counter = |id| id == counter || self.b.function.node(id).operands() == [counter];
        match self.b.function.node(id).clone() {
            _ if id == counter => Some(self.b.apply_int(Op::Add, id, SLANT_ROWS_AHEAD)),
            Node::Apply(Op::Div, args) if lanes == 1 && is_counter(args[0]) => {
                Some(self.b.apply_int(Op::Add, id, SLANT_ROWS_AHEAD))
            }
            _ if self.b.is_outside(id, counter) => Some(id),
            // A second division would cost more than the fetch saves.
            Node::Apply(Op::Div, _) if self.b.shape(id).dtype.is_integer() => None,
            Node::Apply(op, args) => {
                *budget = budget.checked_sub(1)?;
                let later: Option<Ids> =
                    args.iter().map(|&arg| self.rows_later(arg, counter, budget, slants)).collect();
                let later = later?;
                *slants |= lanes > 1 && later != args && self.b.shape(args[0]).dtype.is_float();
                Some(if later == args { id } else { self.b.apply(op, &later) })
            }
            Node::Splat(scalar) => {
                let later = self.rows_later(scalar, counter, budget, slants)?;
                Some(self.b.splat(later, lanes))
            }
            _ => (lanes == 1).then_some(id),
        }
    }

    /// Ahead of a loop over lanes, fetches what it will read some trips of the enclosing loop later.
    pub(super) fn fetch_runs(&mut self, lanes: &Lanes, (start, end): (Id, Id)) {
        let Some((counter, step)) = self.prefetcher.counter.filter(|_| self.machine.prefetches) else {
            return;
        };
        for at in streams(self.kernel, &self.kinds, lanes) {
            let Some(&origin) = self.origins.get(&at.index) else { continue };
            let later = self
                .b
                .advanced(origin, counter, (RUNS_AHEAD * step as usize) as i128, &mut { LONGEST_INDEX });
            let Some(later) = later.filter(|&later| later != origin) else { continue };
            let scale = self.kernel.element_type(at.memory).bytes();
            let [length, distance] = [[end, start], [later, origin]].map(|ends| self.b.apply(Op::Sub, &ends));
            let short = self.b.apply_int(Op::Le, length, (SHORT_RUN / scale) as i128);
            let near = self.b.apply_int(Op::Lt, distance, (RUNS_AHEAD * 2 * SHORT_RUN / scale) as i128);
            let far = self.b.apply(Op::Not, &[near]);
            let strewn = self.b.apply(Op::And, &[short, far]);
            self.either(strewn, false, |this, strewn| {
                if strewn {
                    // A user's tile has few rows, and the tiles beside it come next.
                    let beside = this.kinds.count(lanes).map(|count| (TILES_AHEAD * count) as i128);
                    let first = beside.map_or(later, |beside| this.b.apply_int(Op::Add, origin, beside));
                    this.fetch_run(at, first, length);
                }
                Ids::new()
            });
        }
    }

    fn fetch_run(&mut self, at: &Address, first: Id, length: Id) {
        let (base, scale) = (self.base(at.memory), self.kernel.element_type(at.memory).bytes());
        let ([first, length], line) =
            ([first, length].map(|id| self.b.cast(id, DType::I64)), (CACHE_LINE / scale) as i128);
        let first = self.b.apply_int(Op::Add, first, at.offset.into());
        let end = self.b.apply(Op::Add, &[first, length]);
        // The run may start anywhere in its first line.
        let stop = self.b.apply_int(Op::Add, end, line - 1);
        let open = self.b.open_loop([first].into_iter().collect());
        let index = open.current[0];
        let more = self.b.apply(Op::Lt, &[index, stop]);
        self.b.push(VectorStep::ExitUnless(more));
        self.b.push(VectorStep::Prefetch { base, index, scale, ahead: 0 });
        let next = self.b.apply_int(Op::Add, index, line);
        self.b.close_loop(open, &[next], 0);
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
