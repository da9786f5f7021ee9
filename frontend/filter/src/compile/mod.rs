//! Compiles a checked filter by evaluating it on lazy arrays. Whatever is constant is computed on the way.

mod blend;
mod canvas;
mod guard;
mod loops;
mod value;

use std::collections::BTreeMap;

use blend::Reading;
pub(crate) use canvas::Canvas;
use fusewire::ir::Op;
use fusewire::{Array, DType, DynArray, Edge, Scalar};
use guard::Necessary;
use loops::Unrolling;
use value::Value;

use crate::check::{Checked, GEOMETRY, Type};
use crate::error::{Error, Result};
use crate::limits;
use crate::scope::Scope;
use crate::syntax::{BuiltIn, Expr, Form, Tree};

pub(crate) fn compile(
    tree: &Tree,
    checked: &Checked,
    settings: &BTreeMap<String, Scalar>,
    canvas: &Canvas,
) -> Result<DynArray> {
    let mut scope = Scope::new();
    scope.bind("pi", Value::constant(std::f32::consts::PI));
    settings.iter().for_each(|(name, &value)| scope.bind(name, Value::setting(value)));
    GEOMETRY.into_iter().zip(canvas.geometry()).for_each(|(name, value)| scope.bind(name, value));
    for (name, default) in &tree.parameters {
        let set = settings.get(&name.text).map(|value| Value::setting(value.cast(default.dtype())));
        scope.bind(&name.text, set.unwrap_or_else(|| Value::constant(*default)));
    }
    let mut compiler = Compiler {
        checked,
        canvas,
        entries: &tree.entries,
        table: Array::from(tree.entries.clone()),
        scope,
        operations: 0,
        unrolling: Unrolling::default(),
        terms: 1,
        paths: Vec::new(),
        reading: Reading::Colour,
    };
    match compiler.widened(&tree.body, Type::Rgba) {
        Ok(samples) => canvas.finish(&samples),
        Err(Stop::Error(error)) => Err(error),
        Err(Stop::TooLongToUnroll) => unreachable!("the outermost unrolled sum catches it"),
    }
}

/// Why an expression was not compiled.
enum Stop {
    Error(Error),
    /// The sum that is being written out must be a loop instead.
    TooLongToUnroll,
}

type Compiled<T = Value> = Result<T, Stop>;

struct Compiler<'a> {
    checked: &'a Checked,
    canvas: &'a Canvas<'a>,
    /// The entries of every matrix, and the same as an array.
    entries: &'a [f32],
    table: Array<f32>,
    scope: Scope<'a, Value>,
    operations: usize,
    unrolling: Unrolling,
    /// How often the enclosing sums are known to evaluate the present expression.
    terms: u64,
    /// What it takes to reach each enclosing branch or loop body, outermost first.
    paths: Vec<Necessary>,
    reading: Reading,
}

impl<'a> Compiler<'a> {
    fn value(&mut self, expr: &'a Expr) -> Compiled {
        self.unrolling.step(self.operations)?;
        let (mark, depth, result) = (self.scope.mark(), self.paths.len(), self.checked.type_of(expr));
        let value = match &*expr.form {
            Form::Constant(value) => Ok(Value::constant(*value)),
            Form::Name(name) => Ok(self.scope.get(name).expect("names are checked").clone()),
            Form::Matrix { first, .. } => Ok(Value::constant(*first)),
            Form::Index { matrix, row, column } => self.entry(matrix, [row, column]),
            Form::Negate(operand) => self.value(operand).map(|operand| self.apply(Op::Neg, [operand])),
            Form::Not(operand) => self.value(operand).map(|operand| self.apply(Op::Not, [operand])),
            Form::Chain(first, rest) => {
                rest.iter().try_fold(self.value(first)?, |left, (operator, right)| {
                    if matches!(operator.op, Op::And | Op::Or) {
                        self.assume(&left, operator.op == Op::And);
                    }
                    let right = self.value(right)?;
                    self.paths.truncate(depth);
                    Ok(self.apply(operator.op, if operator.swapped { [right, left] } else { [left, right] }))
                })
            }
            Form::Call(BuiltIn::Blend, arguments) => self.blend(&arguments[0]),
            Form::Call(BuiltIn::Read(channel), arguments) => self.read(*channel, arguments),
            Form::Call(function, arguments) => self.call(*function, arguments, result),
            Form::If(cases, otherwise) => self.conditional(cases, otherwise, result),
            Form::Let(bindings, body) => {
                for (name, value) in bindings {
                    let value = self.value(value)?;
                    self.scope.bind(&name.text, value);
                }
                self.value(body)
            }
            Form::Sum(sum) => self.sum(sum, result.dtype()),
            Form::Loop(repeated) => self.bounded_loop(repeated),
        }?;
        self.scope.unwind(mark);
        self.paths.truncate(depth);
        if self.operations > limits::OPERATIONS && !self.unrolling.is_under_way() {
            let message = format!("here the filter passes the limit of {} operations", limits::OPERATIONS);
            return Err(Stop::Error(expr.span.error(message)));
        }
        Ok(value)
    }

    /// An expression's value as a type that its own widens to.
    fn widened(&mut self, expr: &'a Expr, wanted: Type) -> Compiled {
        let value = self.value(expr)?;
        let value = self.apply(Op::Cast(wanted.dtype()), [value]);
        let lacks_alpha = wanted == Type::Rgba && self.checked.type_of(expr) != Type::Rgba;
        Ok(if lacks_alpha { self.canvas.with_input_alpha(value) } else { value })
    }

    /// Applies an operation, with ints widened if any operand is a float.
    fn apply(&mut self, op: Op, operands: impl Into<Vec<Value>>) -> Value {
        let mut operands: Vec<Value> = operands.into();
        if operands.iter().any(|operand| operand.dtype == DType::F32) {
            for operand in operands.iter_mut().filter(|operand| operand.dtype == DType::I32) {
                *operand = self.apply(Op::Cast(DType::F32), [operand.clone()]);
            }
        }
        Value::fold(op, &operands).unwrap_or_else(|| {
            self.operations += 1;
            Value::emit(op, &operands)
        })
    }

    fn call(&mut self, function: BuiltIn, arguments: &'a [Expr], result: Type) -> Compiled {
        let mut values = Vec::new();
        for argument in arguments {
            values.push(match function {
                BuiltIn::Real(_) | BuiltIn::Rgba => self.widened(argument, Type::Float),
                BuiltIn::Rgb => self.widened(argument, result),
                _ => self.value(argument),
            }?);
        }
        Ok(match function {
            BuiltIn::Numeric(op) | BuiltIn::Real(op) => self.apply(op, values),
            BuiltIn::Floor if values[0].dtype == DType::I32 => values.remove(0),
            BuiltIn::Floor => {
                let floored = self.apply(Op::Floor, values);
                self.apply(Op::Cast(DType::I32), [floored])
            }
            BuiltIn::Read(_) | BuiltIn::Blend => unreachable!("they choose how their arguments read"),
            BuiltIn::Rgb | BuiltIn::Rgba => {
                let last = values.pop().expect("the arity is checked");
                values.into_iter().enumerate().rfold(last, |later, (channel, value)| {
                    self.apply(Op::Select, [self.canvas.is_channel(channel as i32), value, later])
                })
            }
        })
    }

    /// A branch that a constant rules out is not compiled.
    fn conditional(&mut self, cases: &'a [(Expr, Expr)], mut otherwise: &'a Expr, result: Type) -> Compiled {
        let mut open = Vec::new();
        for (condition, value) in cases {
            let condition = self.value(condition)?;
            match condition.as_constant().map(Scalar::is_true) {
                Some(true) => {
                    otherwise = value;
                    break;
                }
                Some(false) => {}
                None => {
                    self.assume(&condition, true);
                    let value = self.widened(value, result)?;
                    self.paths.pop();
                    self.assume(&condition, false);
                    open.push((condition, value));
                }
            }
        }
        let last = self.widened(otherwise, result)?;
        Ok(open.into_iter().rfold(last, |later, (test, value)| self.apply(Op::Select, [test, value, later])))
    }

    /// An entry of a matrix, or 0 outside it.
    fn entry(&mut self, matrix: &'a Expr, [row, column]: [&'a Expr; 2]) -> Compiled {
        let Type::Matrix { rows, columns } = self.checked.type_of(matrix) else {
            unreachable!("it is checked")
        };
        let (mut place, mut inside) = (self.value(matrix)?, Value::constant(true));
        for (index, extent, stride) in [(row, rows, columns), (column, columns, 1)] {
            let index = self.value(index)?;
            for ordered in [[Value::constant(-1), index.clone()], [index.clone(), Value::constant(extent)]] {
                let holds = self.apply(Op::Lt, ordered);
                inside = self.apply(Op::And, [inside, holds]);
            }
            let offset = self.apply(Op::Mul, [index, Value::constant(stride)]);
            place = self.apply(Op::Add, [place, offset]);
        }
        let entry = match place.as_constant() {
            Some(place) => Value::constant(self.entries.get(place.bits() as usize).copied().unwrap_or(0.0)),
            None => Value::varying(
                self.table.gather(&place.array, Edge::Clamp).to_dyn(),
                DType::F32,
                place.varies,
            ),
        };
        Ok(self.apply(Op::Select, [inside, entry, Value::constant(0f32)]))
    }
}
