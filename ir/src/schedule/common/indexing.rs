//! Emits index arithmetic. Here an expression's unknowns are sizes and values of the kernel.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use crate::index::{Atom, Expr, IndexOp, Var, flatten, gcd, unflatten};
use crate::kernel::{Address, Builder, Memory, Value};
use crate::program::Argument;
use crate::{DType, Op};

/// A larger constant stays in the index, so that an offset in bytes fits any instruction.
const MAX_OFFSET: u64 = 1 << 20;

/// A kernel's value, which is not negative, as an unknown in expressions.
pub fn unknown(value: Value) -> Expr {
    Var::Value(value.0).into()
}

/// Keeps the scalars that a kernel has asked the host for.
#[derive(Default)]
pub struct Indexer {
    arguments: IndexMap<Argument, Value, FxBuildHasher>,
}

impl Indexer {
    pub fn into_arguments(self) -> Vec<Argument> {
        self.arguments.into_keys().collect()
    }

    pub fn argument(&mut self, b: &mut Builder, argument: Argument, dtype: DType) -> Value {
        *self.arguments.entry(argument).or_insert_with(|| b.argument(dtype))
    }

    /// Computes an expression in the index type.
    pub fn value(&mut self, b: &mut Builder, expr: &Expr) -> Value {
        self.polynomial(b, expr, b.index_type())
    }

    /// Computes an expression now, so that later algebra treats it as one number.
    pub fn bind(&mut self, b: &mut Builder, expr: &Expr) -> Expr {
        if expr.as_constant().is_some() { expr.clone() } else { unknown(self.value(b, expr)) }
    }

    /// The indices of a row-major offset.
    pub fn unflatten(&mut self, b: &mut Builder, offset: &Expr, shape: &[Expr]) -> Vec<Expr> {
        let offset = self.bind(b, offset);
        let shape = shape.iter().map(|extent| self.size(b, extent)).collect_vec();
        unflatten(&offset, &shape).iter().map(|index| self.bind(b, index)).collect()
    }

    /// A size that the host works out in full.
    pub fn size(&mut self, b: &mut Builder, size: &Expr) -> Expr {
        if size.as_constant().is_some() {
            return size.clone();
        }
        unknown(self.argument(b, Argument::Size(size.clone(), b.index_type()), b.index_type()))
    }

    pub fn less(&mut self, b: &mut Builder, left: &Expr, right: &Expr) -> Value {
        let operands = [self.value(b, left), self.value(b, right)];
        b.apply(Op::Lt, &operands)
    }

    /// Whether `index` is in `0..extent`.
    pub fn inside(&mut self, b: &mut Builder, index: &Expr, extent: &Expr) -> Value {
        let operands = [self.value(b, index), self.value(b, extent)];
        apply_unsigned(b, Op::Lt, operands)
    }

    pub fn address(&mut self, b: &mut Builder, memory: Memory, offset: &Expr) -> Address {
        let constant =
            Some(offset.constant_term()).filter(|constant| constant.unsigned_abs() < MAX_OFFSET).unwrap_or(0);
        let rest = offset - constant;
        let multiple = gcd(rest.common_factor(), 12) as i64;
        let scaled = self.value(b, &rest.div_floor(multiple));
        Address {
            memory,
            index: b.apply_int(Op::Mul, scaled, multiple),
            offset: constant as i32,
            multiple: multiple as u32,
        }
    }

    /// Computes an expression in an integer type, which may wrap on the way. Outer values are combined first,
    /// so that the builder can move those steps out of loops.
    pub fn polynomial(&mut self, b: &mut Builder, expr: &Expr, dtype: DType) -> Value {
        let mut terms = SmallVec::<[_; 8]>::new();
        for term in expr.terms() {
            let mut factors: SmallVec<[_; 4]> = smallvec![b.int(dtype, term.coefficient().wrapping_abs())];
            factors.extend(term.factors().iter().map(|atom| self.atom(b, atom, dtype)));
            factors.sort_by_key(|&factor| b.depth_of(factor));
            let product = factors.into_iter().reduce(|product, factor| b.apply(Op::Mul, &[product, factor]));
            terms.extend(product.map(|product| (product, term.coefficient() < 0)));
        }
        terms.sort_by_key(|&(term, negative)| (b.depth_of(term), negative));
        let zero = b.int(dtype, 0);
        let sum = terms.into_iter().fold(zero, |sum, (term, negative)| {
            b.apply(if negative { Op::Sub } else { Op::Add }, &[sum, term])
        });
        b.apply_int(Op::Add, sum, expr.constant_term())
    }

    fn atom(&mut self, b: &mut Builder, atom: &Atom, dtype: DType) -> Value {
        if let Atom::Var(Var::Value(value)) = atom {
            return b.cast(Value(*value), dtype);
        }
        let itself = Expr::from(atom.clone());
        let value = match atom {
            _ if itself.is_size() => return self.argument(b, Argument::Size(itself, dtype), dtype),
            Atom::Var(var) => unreachable!("{var:?} has no value"),
            Atom::Call(function, left, right) => {
                let operands = [self.value(b, left), self.value(b, right)];
                match function {
                    IndexOp::Inside => apply_unsigned(b, Op::Lt, operands),
                    // Unsigned division is the cheaper.
                    IndexOp::Div if left.is_natural() => apply_unsigned(b, Op::Div, operands),
                    IndexOp::Mod if left.is_natural() => apply_unsigned(b, Op::Rem, operands),
                    IndexOp::Div => b.apply(Op::FloorDiv, &operands),
                    IndexOp::Min => b.apply(Op::Min, &operands),
                    IndexOp::Max => b.apply(Op::Max, &operands),
                    edge => apply_edge(b, *edge, operands),
                }
            }
        };
        b.cast(value, dtype)
    }

    /// Whether integers of any type index an element of `shape`, and its offset if they do.
    pub fn locate(&mut self, b: &mut Builder, indices: &[Value], shape: &[Expr]) -> (Value, Expr) {
        let mut inside = b.constant(true);
        for (&index, extent) in indices.iter().zip(shape) {
            let operands = self.with_extent(b, index, extent);
            let unsigned =
                operands.map(|operand| b.apply(Op::Bitcast(b.type_of(operand).unsigned()), &[operand]));
            let within = b.apply(Op::Lt, &unsigned);
            inside = b.apply(Op::And, &[inside, within]);
        }
        let indices = indices.iter().map(|&index| unknown(b.cast(index, b.index_type()))).collect_vec();
        (inside, flatten(&indices, shape))
    }

    /// An integer and an extent, in a type that holds both.
    fn with_extent(&mut self, b: &mut Builder, index: Value, extent: &Expr) -> [Value; 2] {
        let (own, index_type) = (b.type_of(index), b.index_type());
        let common = if own.bytes() < index_type.bytes() { index_type } else { own };
        [index, self.value(b, extent)].map(|value| b.cast(value, common))
    }

    /// Makes an integer of any type into an index in `0..extent`.
    pub fn gathered(&mut self, b: &mut Builder, index: Value, edge: IndexOp, extent: &Expr) -> Value {
        let operands = self.with_extent(b, index, extent);
        let inside = apply_edge(b, edge, operands);
        b.cast(inside, b.index_type())
    }
}

fn apply_unsigned(b: &mut Builder, op: Op, operands: [Value; 2]) -> Value {
    let unsigned = operands.map(|operand| b.apply(Op::Bitcast(b.index_type().unsigned()), &[operand]));
    let result = b.apply(op, &unsigned);
    if op == Op::Lt { result } else { b.apply(Op::Bitcast(b.index_type()), &[result]) }
}

fn apply_edge(b: &mut Builder, edge: IndexOp, [index, extent]: [Value; 2]) -> Value {
    match edge {
        IndexOp::Clamp => {
            let (natural, last) = (b.apply_int(Op::Max, index, 0), b.apply_int(Op::Sub, extent, 1));
            b.apply(Op::Min, &[natural, last])
        }
        IndexOp::Mirror => {
            let period = b.apply(Op::Add, &[extent, extent]);
            let (forward, last) = (b.apply(Op::FloorMod, &[index, period]), b.apply_int(Op::Sub, period, 1));
            let backward = b.apply(Op::Sub, &[last, forward]);
            b.apply(Op::Min, &[forward, backward])
        }
        _ => b.apply(Op::FloorMod, &[index, extent]),
    }
}
