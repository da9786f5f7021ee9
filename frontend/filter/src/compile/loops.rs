//! `sum` and `loop`.
//!
//! A short sum is written out, so that its weights fold and its reads become plain offsets. Its size is found by
//! trying: when a nest of sums outgrows its allowance, the outermost becomes a loop and those inside try again.
//! Both ways add the same terms in the same order.

use std::cell::RefCell;

use fusewire::ir::Op;
use fusewire::{Array, DType, DynArray, Scalar, for_each, while_each};

use super::value::{Value, Varies};
use super::{Compiled, Compiler, Stop};
use crate::limits;
use crate::syntax::{Loop, Sum};

/// The most terms in a sum that is written out, and the most operations in a nest of such sums.
const MAX_UNROLLED_TERMS: u64 = 64;
const MAX_NEST_OPERATIONS: usize = 800;

/// No sum is written out once the filter has this many operations.
const MAX_FILTER_OPERATIONS: usize = limits::OPERATIONS / 2;

/// The expressions that one attempt may visit, and that all of them together may.
const MAX_NEST_STEPS: usize = 20_000;
const MAX_FILTER_STEPS: usize = 200_000;

/// The work that writing out sums has taken, and may still take.
#[derive(Default)]
pub(super) struct Unrolling {
    steps: usize,
    /// The counts of steps and of operations at which the present attempt fails.
    allowance: Option<(usize, usize)>,
}

impl Unrolling {
    pub fn is_under_way(&self) -> bool {
        self.allowance.is_some()
    }

    pub fn step(&mut self, operations: usize) -> Compiled<()> {
        let Some((max_steps, max_operations)) = self.allowance else { return Ok(()) };
        self.steps += 1;
        if self.steps > max_steps || operations > max_operations {
            Err(Stop::TooLongToUnroll)
        } else {
            Ok(())
        }
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn sum(&mut self, sum: &'a Sum, dtype: DType) -> Compiled {
        let (first, last) = (self.value(&sum.first)?, self.value(&sum.last)?);
        let known = first.as_known().zip(last.as_known()).map(|(first, last)| {
            (first.to_int() as i32..=last.to_int() as i32, (last.to_int() - first.to_int() + 1).max(0) as u64)
        });
        // A sum that the settings rule out makes no trips, so its length is no error.
        let known =
            known.filter(|(_, count)| self.terms * count <= limits::SUM_TERMS || !self.is_ruled_out());
        let outer_terms = self.terms;
        self.terms *= known.as_ref().map_or(1, |(_, count)| *count);
        if self.terms > limits::SUM_TERMS {
            let message = format!("this sum is past the limit of {} terms for a pixel", limits::SUM_TERMS);
            return Err(Stop::Error(sum.first.span.to(sum.last.span).error(message)));
        }
        let written_out = match known {
            Some((range, ..=MAX_UNROLLED_TERMS)) => self.attempt(|this| this.add_terms(sum, range, dtype))?,
            _ => None,
        };
        let total = written_out.map_or_else(|| self.sum_in_loop(sum, first, last, dtype), Ok);
        self.terms = outer_terms;
        total
    }

    /// Writes something out, or gives `None` and leaves no trace if it grows too long.
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Compiled) -> Compiled<Option<Value>> {
        if self.unrolling.is_under_way() {
            return write(self).map(Some);
        }
        let (mark, operations, terms) = (self.scope.mark(), self.operations, self.terms);
        let depth = self.paths.len();
        self.unrolling.allowance = Some((
            MAX_FILTER_STEPS.min(self.unrolling.steps + MAX_NEST_STEPS),
            MAX_FILTER_OPERATIONS.min(operations + MAX_NEST_OPERATIONS),
        ));
        let written = write(self);
        self.unrolling.allowance = None;
        if let Err(Stop::TooLongToUnroll) = written {
            self.scope.unwind(mark);
            self.paths.truncate(depth);
            (self.operations, self.terms) = (operations, terms);
            return Ok(None);
        }
        written.map(Some)
    }

    fn add_terms(&mut self, sum: &'a Sum, counters: impl Iterator<Item = i32>, dtype: DType) -> Compiled {
        let mut total = Value::constant(Scalar::zero(dtype));
        for counter in counters {
            total = self.add_term(sum, Value::constant(counter), total)?;
        }
        Ok(total)
    }

    fn add_term(&mut self, sum: &'a Sum, counter: Value, total: Value) -> Compiled {
        self.scope.bind(&sum.counter.text, counter);
        let term = self.value(&sum.term)?;
        // A total starts at +0, so it is never -0, and adding a zero changes nothing.
        Ok(if term.is_zero() { total } else { self.apply(Op::Add, [total, term]) })
    }

    fn sum_in_loop(&mut self, sum: &'a Sum, first: Value, last: Value, dtype: DType) -> Compiled {
        let (count, varies) = (self.count(&first, &last), self.sum_varies(sum));
        let trips = self.enter_loop(count, varies);
        let mut outcome = Ok(());
        let total = for_each(trips, DynArray::constant(Scalar::zero(dtype)), |trip, total| {
            let counter = self.apply(Op::Add, [first, Value::varying(trip.to_dyn(), DType::I32, varies)]);
            let next = self.add_term(sum, counter, Value::varying(total.clone(), dtype, varies));
            next.map(|next| next.array).map_err(|stop| outcome = Err(stop)).unwrap_or_else(|()| total.clone())
        });
        outcome.map(|()| Value::varying(total, dtype, varies))
    }

    /// The number of ints from `first` to `last`, up to the greatest int.
    fn count(&mut self, first: &Value, last: &Value) -> Value {
        let [zero, one, most] = [0, 1, i32::MAX].map(Value::constant);
        let gap = self.apply(Op::Sub, [last.clone(), first.clone()]);
        let count = self.apply(Op::Add, [gap, one]);
        let fits = self.apply(Op::Lt, [zero.clone(), count.clone()]);
        let count = self.apply(Op::Select, [fits, count, most]);
        let empty = self.apply(Op::Lt, [last.clone(), first.clone()]);
        self.apply(Op::Select, [empty, zero, count])
    }

    pub(super) fn bounded_loop(&mut self, repeated: &'a Loop) -> Compiled {
        let initial = repeated.state.iter().map(|(_, value)| Ok(self.value(value)?.array));
        let initial: Vec<DynArray> = initial.collect::<Compiled<_>>()?;
        let (depth, varies) = (self.paths.len(), self.state_varies(repeated));
        let max_trips = self.value(&repeated.max_trips)?;
        let max_trips = self.enter_loop(max_trips, varies);
        // The two closures are called one after the other, and neither can return an error.
        let shared = RefCell::new((&mut *self, Ok(())));
        let last = while_each(
            max_trips,
            initial,
            |state| {
                let (this, outcome) = &mut *shared.borrow_mut();
                this.bind_state(repeated, state, varies);
                let holds = this.value(&repeated.condition).map_err(|stop| *outcome = Err(stop));
                holds.map_or(Array::constant(false), |holds| {
                    this.assume(&holds, true);
                    holds.array.typed()
                })
            },
            |state| {
                let (this, outcome) = &mut *shared.borrow_mut();
                let next = std::mem::replace(outcome, Ok(())).and_then(|()| this.next_state(repeated, state));
                next.map_err(|stop| *outcome = Err(stop)).unwrap_or_else(|()| state.clone())
            },
        );
        shared.into_inner().1?;
        self.paths.truncate(depth);
        self.bind_state(repeated, &last, varies);
        self.value(&repeated.result)
    }

    fn bind_state(&mut self, repeated: &'a Loop, state: &[DynArray], varies: Varies) {
        for ((name, initial), array) in repeated.state.iter().zip(state) {
            self.operations += 1;
            self.scope.bind(
                &name.text,
                Value::varying(array.clone(), self.checked.type_of(initial).dtype(), varies),
            );
        }
    }

    fn next_state(&mut self, repeated: &'a Loop, state: &[DynArray]) -> Compiled<Vec<DynArray>> {
        let mut next = state.to_vec();
        for (((_, initial), update), next) in repeated.state.iter().zip(&repeated.updates).zip(&mut next) {
            if let Some(update) = update {
                *next = self.widened(update, self.checked.type_of(initial))?.array;
            }
        }
        Ok(next)
    }
}
