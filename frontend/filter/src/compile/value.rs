//! The values that a filter is evaluated on: arrays, with what is known of them before they are computed.

use std::rc::Rc;

use fusewire::ir::{Maths, Op};
use fusewire::{Array, DType, DynArray, Scalar, cond};

use super::guard::Necessary;

#[derive(Clone)]
pub(super) struct Value {
    pub array: DynArray,
    pub dtype: DType,
    pub known: Known,
    pub varies: Varies,
    /// For a result of `and`, `or` or `not`, what its being false implies, and what its being true does.
    pub implied: Option<Rc<[Necessary; 2]>>,
}

/// The most that a value can vary over the output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Varies {
    Never,
    ByPixel,
    ByChannel,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Known {
    /// It follows from the source alone, so code may depend on it.
    Constant(Scalar),
    /// It follows from the source and the settings. Only the length of a short sum may depend on it.
    Set(Scalar),
    /// It is from 0 to 1.
    Fraction,
    Nothing,
}

impl Value {
    pub fn constant(value: impl Into<Scalar>) -> Value {
        let value = value.into();
        Value {
            known: Known::Constant(value),
            ..Value::varying(Array::constant(value), value.dtype(), Varies::Never)
        }
    }

    pub fn setting(value: Scalar) -> Value {
        Value {
            known: Known::Set(value),
            ..Value::varying(Array::scalar(value), value.dtype(), Varies::Never)
        }
    }

    pub fn varying(array: DynArray, dtype: DType, varies: Varies) -> Value {
        Value { array, dtype, known: Known::Nothing, varies, implied: None }
    }

    pub fn as_constant(&self) -> Option<Scalar> {
        if let Known::Constant(value) = self.known { Some(value) } else { None }
    }

    /// The value under these settings.
    pub fn as_known(&self) -> Option<Scalar> {
        if let Known::Constant(value) | Known::Set(value) = self.known { Some(value) } else { None }
    }

    pub fn is_zero(&self) -> bool {
        self.as_constant().is_some_and(|value| !value.is_true())
    }

    /// The result of an operation, if that needs no code.
    pub fn fold(op: Op, operands: &[Value]) -> Option<Value> {
        if let Some(constants) = operands.iter().map(Value::as_constant).collect::<Option<Vec<_>>>() {
            return Some(Value::constant(op.evaluate(&constants)));
        }
        match (op, operands) {
            (Op::Cast(to), [same]) if same.dtype == to => Some(same),
            (Op::Select, [test, then, otherwise]) => {
                test.as_constant().map(|test| if test.is_true() { then } else { otherwise })
            }
            // A convolution's zero weights cost no read. The optimiser cannot tell that a sample is finite.
            (Op::Mul, [zero, other] | [other, zero]) if zero.is_zero() && other.known == Known::Fraction => {
                Some(zero)
            }
            _ => None,
        }
        .cloned()
    }

    /// Adds an operation to the graph. The operands have the types that it takes.
    pub fn emit(op: Op, operands: &[Value]) -> Value {
        let last = &operands[operands.len() - 1];
        let (a, b) = (&operands[0].array, &last.array);
        let array = match op {
            Op::Neg => -a,
            Op::Not => !a,
            Op::Abs => a.abs(),
            Op::Sqrt => a.sqrt(),
            Op::Floor => a.floor(),
            Op::Cast(to) => a.cast_to(to),
            Op::Maths(Maths::Exp) => a.exp(),
            Op::Maths(Maths::Log) => a.log(),
            Op::Maths(Maths::Sin) => a.sin(),
            Op::Maths(Maths::Cos) => a.cos(),
            Op::Maths(Maths::Pow) => a.pow(b),
            Op::Maths(Maths::Atan2) => a.atan2(b),
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a * b,
            Op::Div => a / b,
            Op::Rem => a % b,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Min => a.minimum(b),
            Op::Max => a.maximum(b),
            Op::Eq => a.eq(b).to_dyn(),
            Op::Ne => a.ne(b).to_dyn(),
            Op::Lt => a.lt(b).to_dyn(),
            Op::Le => a.le(b).to_dyn(),
            Op::Select => cond(a.typed::<bool>(), &operands[1].array, b),
            _ => unreachable!("the language has no {op}"),
        };
        let known: Option<Vec<Scalar>> = operands.iter().map(Value::as_known).collect();
        let known = known.map_or(Known::Nothing, |operands| Known::Set(op.evaluate(&operands)));
        let varies = operands.iter().fold(Varies::Never, |most, operand| most.max(operand.varies));
        let implied = Necessary::for_result(op, &operands[0], last).map(Rc::new);
        Value { array, dtype: op.returns(last.dtype), known, varies, implied }
    }
}
