//! Prefetches, as a kernel's hints ask.

use fusewire_ir::kernel::{Address, Hints, Inst, Kernel, Lanes, Memory};
use fusewire_ir::{DType, Op};
use rustc_hash::FxHashSet;

use super::kinds::Kinds;
use super::vectorise::Vectoriser;
use super::{CACHE_LINE, Id, Ids, Node, Shape, VectorStep};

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
    /// Those of the present loop over lanes.
    pub hints: Hints,
    /// The buffers for which the present trip of a loop over lanes has fetched the later row of a slanting gather.
    slanted: FxHashSet<Memory>,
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

impl Vectoriser<'_> {
    /// Fetches what the lanes would access from `at` on, were that `ahead` bytes further.
    fn prefetch(&mut self, at: &Address, ahead: usize) {
        let (base, first) = (self.base(at.memory), self.line(at.index).0);
        let (index, scale) = (self.b.cast(first, DType::I64), self.kernel.element_type(at.memory).bytes());
        let ahead = ahead + at.offset.max(0) as usize * scale;
        for line in (0..self.lanes * scale).step_by(CACHE_LINE) {
            self.b.push(VectorStep::Prefetch { base, index, scale, ahead: ahead + line });
        }
    }

    /// Fetches one element, or consecutive ones.
    pub(super) fn fetch(&mut self, at: &Address) {
        if self.lanes == 1 || self.kinds.is_consecutive(at.index) {
            self.prefetch(at, 0);
        }
    }

    /// Fetches ahead for one trip of a loop over lanes.
    pub(super) fn fetch_ahead(&mut self, lanes: &Lanes) {
        self.prefetcher.slanted.clear();
        if lanes.hints.ahead > 0 {
            for at in streams(self.kernel, &self.kinds, lanes) {
                self.prefetch(at, lanes.hints.ahead as usize);
            }
        }
    }

    /// Fetches for a gather of `count` elements a lane, if its indices slant with the enclosing loop's counter.
    pub(super) fn fetch_along_slant(&mut self, at: &Address, count: usize) {
        let Some((counter, _)) = self.prefetcher.counter else { return };
        if !(self.machine.prefetches && self.prefetcher.hints.slanting)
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
        let Some((counter, step)) =
            self.prefetcher.counter.filter(|_| self.machine.prefetches && lanes.hints.strewn)
        else {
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
}
