//! Finds the bounds checks of a block that follow from a few tests ahead of it.
//!
//! An `i32` is followed as a sum of values from outside the block, plus an interval that comes from the counters of
//! loops with constant ends. The sum is exact, and the value wraps, so each guess also asks that they be equal.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{Builder, Value};
use crate::{DType, Op};

/// Bounds that keep every sum well within an `i64`, and the search short.
const MAX_FACTOR: i64 = 1 << 16;
const MAX_OPERATIONS: u32 = 12;
const MAX_GROWTH: i64 = 1 << 40;

type Terms = Vec<(Value, i64)>;

#[derive(Clone)]
struct Span {
    terms: Terms,
    least: i64,
    most: i64,
}

impl Span {
    fn constant(value: i64) -> Span {
        Span { terms: Vec::new(), least: value, most: value }
    }

    fn varies(&self) -> bool {
        self.least < self.most
    }

    fn times(&self, factor: i64) -> Option<Span> {
        let scale =
            |number: i64, limit: i64| number.checked_mul(factor).filter(|scaled| scaled.abs() <= limit);
        let terms = self.terms.iter().map(|&(value, own)| Some((value, scale(own, MAX_FACTOR)?)));
        let ends = [scale(self.least, MAX_GROWTH)?, scale(self.most, MAX_GROWTH)?];
        Some(Span {
            terms: terms.collect::<Option<_>>()?,
            least: ends[0].min(ends[1]),
            most: ends[0].max(ends[1]),
        })
    }

    fn plus(mut self, other: Span) -> Span {
        self.terms.extend(other.terms);
        self.terms.sort_unstable();
        Span { terms: self.terms, least: self.least + other.least, most: self.most + other.most }
    }
}

/// What stands in for an operation.
pub(super) enum Guess {
    True,
    Operand(Value),
}

pub(super) struct Speculation {
    /// Values of a lesser depth are from outside the block.
    depth: usize,
    /// Without this, only what always holds is used.
    may_assume: bool,
    counters: FxHashMap<Value, (i64, i64)>,
    /// Each sum, plus its constant, must not be negative.
    assumed: IndexMap<Terms, i64, rustc_hash::FxBuildHasher>,
}

impl Speculation {
    pub fn new(depth: usize, may_assume: bool) -> Speculation {
        Speculation { depth, may_assume, counters: FxHashMap::default(), assumed: IndexMap::default() }
    }

    pub fn note_counter(&mut self, counter: Value, start: i64, end: i64) {
        if start < end {
            self.counters.insert(counter, (start, end - 1));
        }
    }

    /// Whether all that was assumed holds, unless nothing was.
    pub fn guard(self, b: &mut Builder) -> Option<Value> {
        let tests = self.assumed.into_iter().map(|(terms, constant)| {
            let sum = terms.into_iter().fold(b.constant(constant), |sum, (value, factor)| {
                let wide = b.cast(value, DType::I64);
                let term = b.apply_int(Op::Mul, wide, factor);
                b.apply(Op::Add, &[sum, term])
            });
            let zero = b.constant(0i64);
            b.apply(Op::Le, &[zero, sum])
        });
        tests.collect::<Vec<_>>().into_iter().reduce(|all, test| b.apply(Op::And, &[all, test]))
    }

    /// Guesses that an index is in range: not under a constant that is at most 0, and not over a size.
    pub fn guess(&mut self, b: &Builder, op: Op, args: &[Value]) -> Option<Guess> {
        let (Op::Lt | Op::Le | Op::Min | Op::Max, &[left, right]) = (op, args) else { return None };
        let is_unsigned = b.type_of(left) == DType::U32;
        if !is_unsigned && b.type_of(left) != DType::I32 {
            return None;
        }
        let spans =
            [self.span(b, left, &mut { MAX_OPERATIONS })?, self.span(b, right, &mut { MAX_OPERATIONS })?];
        let index = spans.iter().position(Span::varies).filter(|&index| !spans[1 - index].varies())?;
        let (bound, guess) = match op {
            Op::Lt | Op::Le => (index, Guess::True),
            _ => (usize::from(op == Op::Max), Guess::Operand(args[index])),
        };
        let (own, other) = (&spans[index], &spans[1 - index]);
        let ([lesser, greater], is_likely) = match bound {
            0 => ([own, other], !other.terms.is_empty()),
            _ => ([other, own], other.terms.is_empty() && other.most <= 0),
        };
        let [lowest, highest] =
            [if is_unsigned { 0 } else { i32::MIN }, i32::MAX].map(|end| Span::constant(end.into()));
        let gaps = [(&lowest, lesser, 0), (lesser, greater, i64::from(op == Op::Lt)), (greater, &highest, 0)];
        let mut needs = Vec::new();
        for (below, above, gap) in gaps {
            let difference = above.clone().plus(below.times(-1)?);
            match difference.terms.is_empty() {
                true if difference.least >= gap => {}
                false if is_likely && self.may_assume => {
                    needs.push((difference.terms, difference.least - gap))
                }
                _ => return None,
            }
        }
        for (terms, constant) in needs {
            self.assumed.entry(terms).and_modify(|known| *known = constant.min(*known)).or_insert(constant);
        }
        Some(guess)
    }

    /// A sum that equals a 32-bit integer, modulo 2^32.
    fn span(&self, b: &Builder, value: Value, budget: &mut u32) -> Option<Span> {
        *budget = budget.checked_sub(1)?;
        if let Some(constant) = b.as_constant(value) {
            return Some(Span::constant(constant.to_int() as i64));
        }
        if let Some(&(least, most)) = self.counters.get(&value) {
            return Some(Span { terms: Vec::new(), least, most });
        }
        match b.as_operation(value) {
            _ if b.depth_of(value) < self.depth => Some(Span { terms: vec![(value, 1)], least: 0, most: 0 }),
            Some((Op::Bitcast(_), &[bits])) if b.type_of(bits).is_integer() => self.span(b, bits, budget),
            Some((Op::Add, &[x, y])) => Some(self.span(b, x, budget)?.plus(self.span(b, y, budget)?)),
            Some((Op::Sub, &[x, y])) => {
                Some(self.span(b, x, budget)?.plus(self.span(b, y, budget)?.times(-1)?))
            }
            Some((Op::Mul, &[x, y])) => self.span(b, x, budget)?.times(b.as_constant(y)?.to_int() as i64),
            _ => None,
        }
    }
}
