//! Branches and loops. Where lanes disagree, they become masks.

use fusewire_ir::Op;
use fusewire_ir::kernel::{Branch, Inst, Loop, Value, walk};

use super::vectorise::Vectoriser;
use super::{Id, Ids, Shape, VectorStep};

impl Vectoriser<'_> {
    /// A real branch on a scalar: `side` builds the code for true, which may be `rare`, then for false.
    pub(super) fn either(
        &mut self,
        condition: Id,
        rare: bool,
        mut side: impl FnMut(&mut Self, bool) -> Ids,
    ) -> Ids {
        let sides = [true, false].map(|taken| {
            self.b.open_side();
            let yields = side(self, taken);
            self.b.close_side(yields)
        });
        self.b.branch(condition, rare, sides)
    }

    /// Turns off the lanes in which the condition is false, and tells whether any is left.
    fn restrict(&mut self, condition: Id) -> Id {
        let mask = self.mask.map_or(condition, |mask| self.b.apply(Op::And, &[mask, condition]));
        self.mask = Some(mask);
        self.b.any(mask)
    }

    fn side(&mut self, side: &Branch, results: &[Value]) -> Ids {
        self.block(&side.body);
        side.yields.iter().zip(results).map(|(&value, &result)| self.get_like(value, result)).collect()
    }

    pub(super) fn branch(&mut self, condition: Value, sides: [&Branch; 2], results: &[Value]) {
        let chosen = self.get(condition);
        let ids = if self.differs(condition) {
            let mut masked = [(chosen, sides[0]), (self.b.apply(Op::Not, &[chosen]), sides[1])];
            masked.sort_by_key(|(_, side)| !side.body.is_empty());
            let first = self.masked_side(masked[0], None, results);
            self.masked_side(masked[1], Some(first), results)
        } else {
            self.either(chosen, false, |this, taken| this.side(sides[usize::from(!taken)], results))
        };
        self.set(results.iter().copied(), &ids);
    }

    /// Runs a side if any lane takes it, and blends its values into those of the `other` side, if that has run.
    fn masked_side(
        &mut self,
        (condition, side): (Id, &Branch),
        other: Option<Ids>,
        results: &[Value],
    ) -> Ids {
        let run = |this: &mut Self| {
            let mut ids = this.side(side, results);
            for (id, &other) in ids.iter_mut().zip(other.iter().flatten()) {
                *id = this.b.apply(Op::Select, &[condition, *id, other]);
            }
            ids
        };
        if side.body.is_empty() {
            return run(self);
        }
        let outer = self.mask;
        let needed = self.restrict(condition);
        // A branch that only computes mostly guards a slow path. One that writes is the work itself.
        let mut rare = true;
        walk(&side.body, &mut |inst| rare &= !matches!(inst, Inst::Store { .. } | Inst::Atomic { .. }));
        let ids = self.either(needed, rare, |this, taken| {
            if taken {
                return run(this);
            }
            let shape = |&result| Shape { dtype: this.kernel.type_of(result), lanes: this.lanes };
            other
                .clone()
                .unwrap_or_else(|| results.iter().map(shape).map(|shape| this.b.int(shape, 0)).collect())
        });
        self.mask = outer;
        ids
    }

    pub(super) fn exit_unless(&mut self, condition: Id) {
        let goes_on = if self.b.shape(condition).lanes == 1 { condition } else { self.restrict(condition) };
        self.b.push(VectorStep::ExitUnless(goes_on));
    }

    /// The variables are the kernel's, then the counter, then the mask if lanes diverge.
    pub(super) fn repeat(&mut self, repeat: &Loop) {
        let (outer, diverges) = (self.mask, self.lanes > 1 && self.kinds.diverges(repeat));
        let carried = || repeat.carried.iter();
        let mut initial: Ids =
            carried().map(|variable| self.get_like(variable.initial, variable.current)).collect();
        let start = self.get(repeat.start);
        initial.push(start);
        if diverges {
            initial.push(outer.unwrap_or_else(|| self.b.constant(true.into(), self.lanes)));
        }
        let end = self.get(repeat.end);
        let open = self.b.open_loop(initial);
        self.set(carried().map(|variable| variable.current).chain([repeat.index]), &open.current);
        let counter = open.current[repeat.carried.len()];
        if self.b.function.constant(start).is_some_and(|start| start.to_int() >= 0) {
            self.b.counters.insert(counter);
        }
        if diverges {
            self.mask = open.current.last().copied();
        }
        let in_range = self.b.apply(Op::Lt, &[counter, end]);
        self.exit_unless(in_range);
        let outer_counter = self.prefetcher.counter.replace((counter, repeat.step));
        self.block(&repeat.body);
        self.prefetcher.counter = outer_counter;
        let live = self.mask.filter(|_| diverges);
        let mut next = Ids::new();
        for (variable, &current) in carried().zip(&open.current) {
            let value = self.get_like(variable.next, variable.current);
            // A lane that has left may run on with any variable that nothing reads afterwards.
            let held = live.filter(|_| self.kinds.is_used(variable.result));
            next.push(held.map_or(value, |live| self.b.apply(Op::Select, &[live, value, current])));
        }
        next.push(self.b.apply_int(Op::Add, counter, repeat.step.into()));
        next.extend(live);
        let finals = self.b.close_loop(open, &next, self.spare_registers);
        self.set(carried().map(|variable| variable.result), &finals);
        self.mask = outer;
    }
}
