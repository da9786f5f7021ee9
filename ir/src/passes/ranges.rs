//! The range of each array's elements, as far as constants and types decide it.
//!
//! An index that was clipped or wrapped then needs no check, which on a GPU would make the host wait for the device.

use crate::graph::{Graph, Operation, Value};
use crate::{DType, Op, Scalar};

/// Up to this magnitude, the sum of two integers is exact in `f64`.
const EXACT: f64 = (1u64 << 52) as f64;

/// No element is outside these limits, unless it is NaN.
#[derive(Clone, Copy)]
struct Range {
    least: f64,
    most: f64,
}

/// The range of each node of a graph that is being built.
#[derive(Default)]
pub(crate) struct Ranges(Vec<Range>);

impl Range {
    fn of_type(dtype: DType) -> Range {
        if !dtype.is_integer() {
            let (least, most) =
                if dtype == DType::Bool { (0.0, 1.0) } else { (f64::NEG_INFINITY, f64::INFINITY) };
            return Range { least, most };
        }
        Range { least: Scalar::lowest(dtype).to_int() as f64, most: Scalar::highest(dtype).to_int() as f64 }
    }

    fn between(limits: &[f64]) -> Range {
        let (least, most) =
            (limits.iter().copied().reduce(f64::min), limits.iter().copied().reduce(f64::max));
        Range { least: least.unwrap_or_default(), most: most.unwrap_or_default() }
    }

    /// This range of exact results, unless some would wrap in an integer type.
    fn unless_wrapped(self, dtype: DType) -> Option<Range> {
        let all = Range::of_type(dtype);
        (self.least >= all.least.max(-EXACT) && self.most <= all.most.min(EXACT)).then_some(self)
    }
}

impl Ranges {
    /// The result of a comparison of integers, if it is the same for every element.
    pub fn compare(&mut self, graph: &Graph, op: Op, operands: &[Value]) -> Option<bool> {
        (matches!(op, Op::Lt | Op::Le) && graph.type_of(operands[0]).dtype.is_integer()).then_some(())?;
        self.catch_up(graph);
        let [left, right] = [0, 1].map(|side| self.of(graph, operands[side]));
        let is_less =
            |left: f64, right: f64| left < right || (op == Op::Le && left == right && left.abs() < EXACT);
        let is_not_less =
            |left: f64, right: f64| left > right || (op == Op::Lt && left == right && left.abs() < EXACT);
        is_less(left.most, right.least)
            .then_some(true)
            .or(is_not_less(left.least, right.most).then_some(false))
    }

    /// The greatest that an integer may be, if that is known.
    pub fn most(&mut self, graph: &Graph, value: Value) -> Option<i64> {
        self.catch_up(graph);
        let most = self.of(graph, value).most;
        (most.abs() < EXACT).then_some(most as i64)
    }

    fn of(&self, graph: &Graph, value: Value) -> Range {
        if value.output == 0 { self.0[value.index()] } else { Range::of_type(graph.type_of(value).dtype) }
    }

    fn catch_up(&mut self, graph: &Graph) {
        for node in self.0.len()..graph.len() {
            let value = Value { node: node as u32, output: 0 };
            let range = self.find(graph, value);
            self.0.push(range.unwrap_or_else(|| Range::of_type(graph.type_of(value).dtype)));
        }
    }

    fn find(&self, graph: &Graph, value: Value) -> Option<Range> {
        let (node, operands) = (graph.node(value), graph.operands(value));
        let (dtype, operand) = (node.dtype(), |place: usize| self.of(graph, operands[place]));
        match node.operation {
            _ if !dtype.is_plain() || dtype == DType::Bool => None,
            Operation::Const(number) if dtype.is_integer() => {
                Range::between(&[number.to_int() as f64]).unless_wrapped(dtype)
            }
            Operation::Const(number) => {
                (!number.to_float().is_nan()).then(|| Range::between(&[number.to_float()]))
            }
            Operation::View(_) | Operation::Slice | Operation::Gather(_) => Some(operand(0)),
            Operation::Map(Op::Select) => {
                Some(Range::between(&[operand(1).least, operand(1).most, operand(2).least, operand(2).most]))
            }
            Operation::Map(Op::Cast(_)) if dtype.is_integer() => {
                cast(operand(0), graph.type_of(operands[0]).dtype, dtype)
            }
            Operation::Map(op) => apply(op, dtype, operand(0), operand(operands.len() - 1)),
            _ => None,
        }
    }
}

fn cast(range: Range, from: DType, to: DType) -> Option<Range> {
    // NaN becomes 0.
    let whole =
        if from.is_float() { Range::between(&[range.least.trunc(), range.most.trunc(), 0.0]) } else { range };
    whole.unless_wrapped(to)
}

/// Of floats, only what no device rounds is followed.
fn apply(op: Op, dtype: DType, a: Range, b: Range) -> Option<Range> {
    let exact = match op {
        Op::Min => return Some(Range { least: a.least.min(b.least), most: a.most.min(b.most) }),
        Op::Max => return Some(Range { least: a.least.max(b.least), most: a.most.max(b.most) }),
        Op::Floor | Op::Ceil | Op::Trunc | Op::Round => {
            return Some(Range::between(&[a.least.floor(), a.most.ceil()]));
        }
        _ if !dtype.is_integer() => return None,
        Op::FloorMod if b.least >= 1.0 => Range { least: 0.0, most: b.most - 1.0 },
        Op::And if b.least >= 0.0 => Range { least: 0.0, most: b.most },
        Op::And | Op::Shr if a.least >= 0.0 => Range { least: 0.0, most: a.most },
        _ if [a, b].iter().any(|range| range.unless_wrapped(dtype).is_none()) => return None,
        Op::Add => Range { least: a.least + b.least, most: a.most + b.most },
        Op::Sub => Range { least: a.least - b.most, most: a.most - b.least },
        Op::Mul => Range::between(&[a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most]),
        _ => return None,
    };
    exact.unless_wrapped(dtype)
}
