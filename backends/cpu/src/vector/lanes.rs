//! Turns a loop over lanes into a vector loop, and whatever deals with the ends of its range.

use fusewire_ir::kernel::{Inst, Lanes, Memory};
use fusewire_ir::{DType, Op, Scalar};
use rustc_hash::FxHashSet;

use super::kinds::Kind;
use super::vectorise::{Form, Vectoriser};
use super::width::{Ends, is_repeatable, plan};
use super::{CACHE_LINE, Id, Ids, Masking, Node, Shape, VectorStep};
use crate::code::STREAM;

/// A range is worth aligning if it takes this many trips of the main loop.
const TRIPS_WORTH_ALIGNING: usize = 6;

/// Which of a trip's lanes count.
#[derive(Clone, Copy)]
enum Trips {
    /// All. The loop stops when too few iterations are left.
    Whole,
    /// Likewise, but those before this index are not folded.
    FoldedFrom(Id),
    /// Those in the range, by a mask that suits lanes of this type.
    Masked(DType),
    /// Likewise, but a vector may repeat any iterations between these ends, so it is whole unless they are too close.
    Filled(DType, (Id, Id)),
}

impl Vectoriser<'_> {
    pub(super) fn lanes(&mut self, lanes: &Lanes) {
        let plan = plan(self.kernel, &self.kinds, lanes, self.machine);
        (self.spare_registers, self.prefetcher.hints) = (plan.spare_registers, lanes.hints);
        let (mut start, end) = (self.get(lanes.start), self.get(lanes.end));
        if plan.lanes[0] > 1 {
            self.find_origins(lanes, start);
            self.fetch_runs(lanes, (start, end));
        }
        let totals = match plan.ends {
            Ends::Overlapping => self.overlapping(lanes, &plan.lanes, start, end),
            Ends::Masked(dtype) if let (&[most, least], []) = (&plan.lanes[..], &lanes.folds[..]) => {
                self.aligned(lanes, [most, least], dtype, (start, end));
                Ids::new()
            }
            _ => {
                let mut totals = self.identities(lanes, plan.lanes[0]);
                for (k, &width) in plan.lanes.iter().enumerate() {
                    let trips = match plan.ends {
                        Ends::Masked(dtype) if k + 1 == plan.lanes.len() => Trips::Masked(dtype),
                        _ => Trips::Whole,
                    };
                    totals = self.fold_down(lanes, totals, width);
                    (start, totals) = self.vectors(lanes, width, (start, end), &totals, trips);
                }
                self.fold_down(lanes, totals, 1)
            }
        };
        self.set(lanes.folds.iter().map(|fold| fold.result), &totals);
        self.spare_registers = 0;
        self.origins.clear();
    }

    /// Works out the linear indices for the first iteration, ahead of the loop.
    fn find_origins(&mut self, lanes: &Lanes, start: Id) {
        let stride = self.b.int(self.b.shape(start), 1);
        self.forms[lanes.index.index()] = Form::Linear { first: start, stride };
        (self.range_start, self.lanes) = (Some((lanes.index, start)), 2);
        let mut unknown = FxHashSet::default();
        for inst in &lanes.body {
            match inst {
                Inst::Apply { result, op, args }
                    if self.kinds.of(*result) == Kind::Linear
                        && !args.iter().any(|arg| unknown.contains(arg)) =>
                {
                    self.forms[result.index()] = self.apply(*result, *op, args);
                }
                Inst::Load { at, .. } | Inst::Store { at, .. }
                    if self.kinds.of(at.index) == Kind::Linear && !unknown.contains(&at.index) =>
                {
                    let (first, _) = self.line(at.index);
                    self.origins.insert(at.index, first);
                    unknown.extend(inst.results());
                }
                _ => unknown.extend(inst.results()),
            }
        }
        self.lanes = 1;
    }

    /// How many iterations come before the loop's first consecutive store starts a cache line.
    fn misaligned_lanes(&mut self, lanes: &Lanes) -> Option<Id> {
        let at = lanes.body.iter().find_map(|inst| match inst {
            Inst::Store { at, .. } if matches!(at.memory, Memory::Buffer(_)) => Some(at),
            _ => None,
        })?;
        let &first = self.origins.get(&at.index).filter(|_| self.kinds.slope(at.index) == Some(1))?;
        let (base, bytes) = (self.base(at.memory), self.kernel.element_type(at.memory).bytes());
        let elements = self.b.apply_int(Op::Shr, base, bytes.ilog2().into());
        let elements = self.b.cast(elements, self.b.shape(first).dtype);
        let position = self.b.apply(Op::Add, &[elements, first]);
        let position = self.b.apply_int(Op::Add, position, at.offset.into());
        let short = self.b.apply(Op::Neg, &[position]);
        let short = self.b.apply_int(Op::And, short, (CACHE_LINE / bytes - 1) as i128);
        Some(self.b.cast(short, self.kernel.type_of(lanes.index)))
    }

    /// Whether the launch has this loop write around the cache. The argument after the kernel's own tells.
    fn streams(&mut self, lanes: &Lanes) -> Id {
        let writes_buffer =
            |inst: &Inst| matches!(inst, Inst::Store { at, .. } if matches!(at.memory, Memory::Buffer(_)));
        if !lanes.body.iter().any(writes_buffer) {
            return self.b.constant(false.into(), 1);
        }
        let rule = self
            .b
            .node(Node::Argument(self.kernel.scalars.len() as u32), Shape { dtype: DType::U64, lanes: 1 });
        self.b.apply_int(Op::Eq, rule, STREAM.into())
    }

    /// Runs masked vectors up to a cache line's start, then whole ones, then the rest masked. A short range is not
    /// aligned, and may end with whole vectors that overlap. There is no fold, whose order cannot depend on addresses.
    fn aligned(&mut self, lanes: &Lanes, [most, least]: [usize; 2], dtype: DType, (start, end): (Id, Id)) {
        let length = self.b.apply(Op::Sub, &[end, start]);
        let short = self.b.apply_int(Op::Lt, length, (TRIPS_WORTH_ALIGNING * most).max(CACHE_LINE) as i128);
        let boundary = self.misaligned_lanes(lanes).map_or(start, |head| {
            let boundary = self.b.apply(Op::Add, &[start, head]);
            self.b.apply(Op::Select, &[short, start, boundary])
        });
        // A line that is written around the cache must not be written in it too, which takes hundreds of cycles. So such a
        // launch repeats no iteration of a whole vector, and leaves all of a short range to the masked ones.
        let streams =
            (self.machine.masking == Masking::WideLanes && is_repeatable(lanes)).then(|| self.streams(lanes));
        let boundary = streams.map_or(boundary, |streams| {
            let is_all_masked = self.b.apply(Op::And, &[streams, short]);
            self.b.apply(Op::Select, &[is_all_masked, end, boundary])
        });
        // The few trips of this outer loop share one copy of each body.
        let open = self.b.open_loop([start, boundary].into_iter().collect());
        let (from, stop) = (open.current[0], open.current[1]);
        let trips = streams.map_or(Trips::Masked(dtype), |streams| {
            let [low, high] =
                [(from, start), (stop, end)].map(|(own, all)| self.b.apply(Op::Select, &[streams, own, all]));
            Trips::Filled(dtype, (low, high))
        });
        self.vectors(lanes, least, (from, stop), &[], trips);
        let unfinished = self.b.apply(Op::Lt, &[stop, end]);
        self.b.push(VectorStep::ExitUnless(unfinished));
        let mut next = [self.vectors(lanes, most, (stop, end), &[], Trips::Whole).0, end];
        if most > least && is_repeatable(lanes) {
            let [last, nearly] = [most, least].map(|back| self.b.apply_int(Op::Sub, end, back as i128));
            let tests = [self.b.apply(Op::Le, &[start, last]), self.b.apply(Op::Lt, &[next[0], nearly])];
            let overlaps = tests.into_iter().fold(short, |all, test| self.b.apply(Op::And, &[all, test]));
            next = next.map(|usual| self.b.apply(Op::Select, &[overlaps, last, usual]));
        }
        self.b.close_loop(open, &next, 0);
    }

    fn identities(&mut self, lanes: &Lanes, width: usize) -> Ids {
        let identities = lanes.folds.iter().map(|fold| fold.op.identity(self.kernel.type_of(fold.value)));
        identities.map(|identity| self.b.constant(identity.expect("verified"), width)).collect()
    }

    /// Combines the halves of each total until it has `width` lanes.
    fn fold_down(&mut self, lanes: &Lanes, mut totals: Ids, width: usize) -> Ids {
        for (total, fold) in totals.iter_mut().zip(&lanes.folds) {
            while self.b.shape(*total).lanes > width {
                let mut half = self.b.shape(*total);
                half.lanes /= 2;
                let halves = [0, half.lanes].map(|first| self.b.node(Node::Slice(*total, first), half));
                *total = self.b.apply(fold.op, &halves);
            }
        }
        totals
    }

    /// Runs the widest loop that the range fills once. Its last vector is moved back to end with the range.
    fn overlapping(&mut self, lanes: &Lanes, widths: &[usize], start: Id, end: Id) -> Ids {
        let (width, identities) = (widths[0], self.identities(lanes, widths[0]));
        if width == 1 {
            return self.vectors(lanes, 1, (start, end), &identities, Trips::Whole).1;
        }
        let last = self.b.apply_int(Op::Sub, end, width as i128);
        let fills = self.b.apply(Op::Le, &[start, last]);
        self.either(fills, false, |this, fills| {
            if !fills {
                return this.overlapping(lanes, &widths[1..], start, end);
            }
            // This outer loop has at most two trips, which share one copy of the body.
            let open = this.b.open_loop([start].iter().chain(&identities).copied().collect());
            let fresh = open.current[0];
            let unfinished = this.b.apply(Op::Lt, &[fresh, end]);
            this.b.push(VectorStep::ExitUnless(unfinished));
            let from = this.b.apply(Op::Min, &[fresh, last]);
            let (reached, totals) =
                this.vectors(lanes, width, (from, end), &open.current[1..], Trips::FoldedFrom(fresh));
            let finals = this.b.close_loop(open, &[&[reached], &totals[..]].concat(), 0);
            this.fold_down(lanes, finals[1..].into(), 1)
        })
    }

    /// Runs `width` iterations at a time, and gives the next index and the totals.
    fn vectors(
        &mut self,
        lanes: &Lanes,
        width: usize,
        (start, mut end): (Id, Id),
        totals: &[Id],
        trips: Trips,
    ) -> (Id, Ids) {
        let masked = matches!(trips, Trips::Masked(_) | Trips::Filled(..));
        let limit = if masked { end } else { self.b.apply_int(Op::Sub, end, width as i128 - 1) };
        let open = self.b.open_loop([start].iter().chain(totals).copied().collect());
        let mut first = open.current[0];
        let enough = self.b.apply(Op::Lt, &[first, limit]);
        self.b.push(VectorStep::ExitUnless(enough));
        if let Trips::Filled(_, (low, high)) = trips {
            let last = self.b.apply_int(Op::Sub, high, width as i128);
            let moved = self.b.apply(Op::Min, &[first, last]);
            (first, end) = (self.b.apply(Op::Max, &[moved, low]), high);
        }
        let stride = self.b.int(self.b.shape(first), 1);
        self.forms[lanes.index.index()] =
            if width == 1 { Form::Whole(first) } else { Form::Linear { first, stride } };
        self.lanes = width;
        if let Trips::Masked(dtype) | Trips::Filled(dtype, _) = trips {
            let left = self.b.apply(Op::Sub, &[end, first]);
            let left = self.b.apply_int(Op::Min, left, width as i128);
            let left = self.b.cast(left, dtype);
            let numbers = self.b.node(Node::Ramp(Scalar::from_int(dtype, 1)), Shape { dtype, lanes: width });
            self.mask = Some(self.b.apply(Op::Lt, &[numbers, left]));
        }
        self.block(&lanes.body);
        if width > 1 && !masked {
            self.fetch_ahead(lanes);
        }
        let mut next = Ids::new();
        for ((fold, &total), identity) in
            lanes.folds.iter().zip(&open.current[1..]).zip(self.identities(lanes, width))
        {
            let mut value = self.get(fold.value);
            if let Some(mask) = self.mask {
                value = self.b.apply(Op::Select, &[mask, value, identity]);
            }
            if let Trips::FoldedFrom(fresh) = trips {
                let index = self.get(lanes.index);
                let repeated = self.b.apply(Op::Lt, &[index, fresh]);
                value = self.b.apply(Op::Select, &[repeated, identity, value]);
            }
            next.push(self.b.apply(fold.op, &[total, value]));
        }
        next.insert(0, self.b.apply_int(Op::Add, first, width as i128));
        (self.lanes, self.mask) = (1, None);
        let mut finals = self.b.close_loop(open, &next, self.spare_registers);
        (finals.remove(0), finals)
    }
}
