//! Interval arithmetic at known sizes, on indices and on the integers that gathers read at.

use std::ops::Range;

use fusewire_ir::index::{Atom, Expr, IndexOp, Var};
use fusewire_ir::{DType, Op, Scalar};

/// The least and the greatest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    const ANY: Interval = Interval { low: -i128::MAX, high: i128::MAX };

    pub fn new(low: impl Into<i128>, high: impl Into<i128>) -> Interval {
        Interval { low: low.into(), high: high.into() }
    }

    pub fn of_range(range: Range<i64>) -> Interval {
        Interval::new(range.start, range.end - 1)
    }

    /// Any value of a type.
    pub fn of_type(dtype: DType) -> Interval {
        match dtype.is_float() {
            true => Interval::ANY,
            false => Interval::new(Scalar::lowest(dtype).to_int(), Scalar::highest(dtype).to_int()),
        }
    }

    pub fn of_scalar(value: Scalar) -> Interval {
        Interval::new(value.to_int(), value.to_int()).wrapped_into(value.dtype())
    }

    pub fn or(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn is_within(self, outer: Interval) -> bool {
        self.or(outer) == outer
    }

    pub fn single(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    /// What is left of it in a type, where values that do not fit wrap. Nothing is known of a float.
    pub fn wrapped_into(self, dtype: DType) -> Interval {
        let all = Interval::of_type(dtype);
        if !dtype.is_float() && self.is_within(all) { self } else { all }
    }

    fn map(self, rising: impl Fn(i128) -> i128) -> Interval {
        Interval::new(rising(self.low), rising(self.high))
    }

    fn zip(self, other: Interval, rising: impl Fn(i128, i128) -> i128) -> Interval {
        Interval::new(rising(self.low, other.low), rising(self.high, other.high))
    }

    fn times(self, other: Interval) -> Interval {
        let by = |factor: i128| {
            let [a, b] = [self.low, self.high].map(|end| end.saturating_mul(factor));
            Interval::new(a.min(b), a.max(b))
        };
        by(other.low).or(by(other.high))
    }

    /// The values of a function of these and of `b`.
    fn call(self, function: IndexOp, b: Interval) -> Interval {
        let apply = |a, b| function.evaluate(a, b);
        let extent = match (function, b.single()) {
            (IndexOp::Min | IndexOp::Max, _) => return self.zip(b, apply),
            (_, Some(extent @ 1..)) => extent,
            _ => return Interval::ANY,
        };
        let (periods, all) = (self.map(|a| a.div_euclid(extent)), Interval::new(0, extent - 1));
        let ends = self.map(|a| apply(a, extent));
        let ends = ends.or(Interval::new(ends.high, ends.low));
        match (function, periods.high.saturating_sub(periods.low)) {
            (IndexOp::Div | IndexOp::Clamp, _) | (_, 0) => ends,
            (IndexOp::Inside, _) => Interval::new(0, i128::from(self.low < extent && self.high >= 0)),
            // It turns once, at one end of the axis.
            (IndexOp::Mirror, 1) if periods.high % 2 == 0 => Interval::new(0, ends.high),
            (IndexOp::Mirror, 1) => Interval::new(ends.low, all.high),
            _ => all,
        }
    }

    /// The values of an index, given those of each axis.
    pub fn of_index(index: &Expr, axes: &[Interval]) -> Interval {
        let constant = |value: i64| Interval::new(value, value);
        index.terms().iter().fold(constant(index.constant_term()), |sum, term| {
            let factors = term.factors().iter().map(|atom| match atom {
                Atom::Var(Var::Axis(axis)) => axes[*axis as usize],
                Atom::Var(_) => Interval::ANY,
                Atom::Call(function, a, b) => {
                    Interval::of_index(a, axes).call(*function, Interval::of_index(b, axes))
                }
            });
            sum.zip(factors.fold(constant(term.coefficient()), Interval::times), i128::saturating_add)
        })
    }

    /// The values of an operation that gives `dtype`. `operand` is asked only for those that matter.
    pub fn of_op(op: Op, dtype: DType, mut operand: impl FnMut(usize) -> Interval) -> Interval {
        let minus = |a: Interval| a.times(Interval::new(-1, -1));
        let less = |a: Interval, b: Interval, by: i128| {
            let below = |a: i128, b: i128| i128::from(a.saturating_add(by) <= b);
            Interval::new(below(a.high, b.low), below(a.low, b.high))
        };
        let exact = match op {
            _ if dtype.is_float() => Interval::ANY,
            Op::Cast(DType::Bool) => {
                let a = operand(0);
                Interval::new(a.low > 0 || a.high < 0, a.single() != Some(0))
            }
            Op::Cast(_) => operand(0),
            Op::Neg => minus(operand(0)),
            Op::Abs => {
                let a = operand(0);
                Interval::new(a.low.max(-a.high).max(0), a.high.max(-a.low))
            }
            Op::Add => operand(0).zip(operand(1), i128::saturating_add),
            Op::Sub => operand(0).zip(minus(operand(1)), i128::saturating_add),
            Op::Mul => operand(0).times(operand(1)),
            Op::Min => operand(0).zip(operand(1), i128::min),
            Op::Max => operand(0).zip(operand(1), i128::max),
            Op::FloorDiv => operand(0).call(IndexOp::Div, operand(1)),
            Op::FloorMod => operand(0).call(IndexOp::Mod, operand(1)),
            Op::Div | Op::Rem => match (operand(0), operand(1).single()) {
                (a, Some(divisor @ 1..)) if op == Op::Div => a.map(|a| a / divisor),
                (a @ Interval { low: 0.., .. }, Some(b @ 1..)) => a.call(IndexOp::Mod, Interval::new(b, b)),
                (_, Some(divisor @ 1..)) => Interval::new(1 - divisor, divisor - 1),
                _ => Interval::ANY,
            },
            Op::Lt => less(operand(0), operand(1), 1),
            Op::Le => less(operand(0), operand(1), 0),
            Op::Select => match operand(0).single() {
                Some(0) => operand(2),
                Some(_) => operand(1),
                None => operand(1).or(operand(2)),
            },
            _ => Interval::ANY,
        };
        exact.wrapped_into(dtype)
    }
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    fn intervals(values: &[i128]) -> impl Iterator<Item = Interval> + Clone {
        iproduct!(values, values).filter(|(a, b)| a <= b).map(|(&a, &b)| Interval::new(a, b))
    }

    #[test]
    fn an_edge_rule_gives_exactly_the_hull_of_its_values() {
        use IndexOp::*;
        let ends: Vec<i128> = (-11..12).collect();
        for (function, a, extent) in
            iproduct!([Div, Mod, Clamp, Wrap, Mirror, Inside], intervals(&ends), 1..5)
        {
            let values = (a.low..=a.high).map(|a| function.evaluate(a, extent));
            let hull = values.map(|value| Interval::new(value, value)).reduce(Interval::or);
            assert_eq!(
                Some(a.call(function, Interval::new(extent, extent))),
                hull,
                "{function:?} {a:?} {extent}"
            );
        }
    }

    #[test]
    fn an_operation_stays_within_its_interval() {
        let ends = [-128, -127, -5, -1, 0, 1, 2, 7, 126, 127];
        for (op, a, b) in iproduct!(Op::all().collect::<Vec<_>>(), intervals(&ends), intervals(&ends)) {
            let Ok(dtype) = op.result_type(&[DType::I8; 3][..op.arity()]) else { continue };
            let allowed = Interval::of_op(op, dtype, |position| [a, b][position]);
            let inside = |of: Interval| ends.into_iter().filter(move |end| (of.low..=of.high).contains(end));
            for (x, y) in iproduct!(inside(a), inside(b)) {
                let value = op.evaluate(&[x, y].map(|it| Scalar::from_int(DType::I8, it))[..op.arity()]);
                assert!(
                    Interval::of_scalar(value).is_within(allowed),
                    "{op}({x}, {y}) is not in {allowed:?}"
                );
            }
        }
    }
}
