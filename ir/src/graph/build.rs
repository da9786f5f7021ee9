//! Adds nodes to a graph through typed values with operators, so that a rewrite reads like mathematics.
//!
//! Types are inferred by the verifier's own rules. An ill-formed node is a fault in the rewrite, and panics.

use std::cell::RefCell;
use std::{mem, ops};

use itertools::Itertools;
use smallvec::SmallVec;

use super::infer::infer;
use super::{Combiner, Graph, Node, Operands, Operation, Origin, Type, Value, broadcast_position};
use crate::index::{Expr, axes};
use crate::{DType, Maths, Op, Scalar};

/// A graph that is being added to. See [`Graph::build`].
pub struct GraphBuilder(RefCell<Graph>);

/// A value of the graph that is being built.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    /// Its graph.
    pub builder: &'a GraphBuilder,
    /// Its name there.
    pub value: Value,
}

/// A typed value, or a number that takes the type of the value beside it.
pub trait Operand<'a> {
    /// The operand as a value.
    fn beside(self, other: Typed<'a>) -> Typed<'a>;
}

impl<'a> Operand<'a> for Typed<'a> {
    fn beside(self, _: Typed<'a>) -> Typed<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn beside(self, other: Typed<'a>) -> Typed<'a> {
        other.builder.constant(Scalar::from_float(other.dtype(), self))
    }
}

impl<'a> Operand<'a> for i64 {
    fn beside(self, other: Typed<'a>) -> Typed<'a> {
        other.builder.constant(Scalar::from_int(other.dtype(), self.into()))
    }
}

impl Graph {
    /// Lends the graph to a builder.
    pub fn build<R>(&mut self, add: impl FnOnce(&GraphBuilder) -> R) -> R {
        let builder = GraphBuilder(RefCell::new(mem::take(self)));
        let result = add(&builder);
        *self = builder.0.into_inner();
        result
    }
}

impl GraphBuilder {
    /// A value that is in the graph already.
    pub fn typed(&self, value: Value) -> Typed<'_> {
        Typed { builder: self, value }
    }

    /// Adds a node, and gives its results. Of the `stated` types, it takes only what the operands do not decide.
    pub fn node(
        &self,
        operation: Operation,
        operands: &[Typed],
        stated: &[Type],
    ) -> SmallVec<[Typed<'_>; 2]> {
        let mut graph = self.0.borrow_mut();
        let given: SmallVec<[&Type; 3]> = operands.iter().map(|it| graph.type_of(it.value)).collect();
        let types = infer(&operation, &given, stated).unwrap_or_else(|error| {
            panic!("a rewrite made {operation}({}): {error}", given.iter().format(", "))
        });
        drop(given);
        let (count, operands) = (types.len(), operands.iter().map(|it| it.value).collect::<Operands>());
        let first = graph.add_node(Node { operation, types: types.into() }, &operands);
        (0..count).map(|output| self.typed(first.sibling(output))).collect()
    }

    /// Adds a node with no operands.
    pub fn leaf(&self, operation: Operation, ty: Type) -> Typed<'_> {
        self.node(operation, &[], &[ty])[0]
    }

    /// A constant of rank 0.
    pub fn constant(&self, value: impl Into<Scalar>) -> Typed<'_> {
        let value: Scalar = value.into();
        self.leaf(Operation::Const(value), Type::scalar(value.dtype()))
    }

    /// An expression of each element's position.
    pub fn position(&self, expr: Expr, dtype: DType, shape: &[Expr]) -> Typed<'_> {
        self.leaf(Operation::Position(expr), Type { dtype, shape: shape.to_vec() })
    }

    /// A scalar operation, in the shape that the operands broadcast to.
    pub fn map(&self, op: Op, operands: &[Typed]) -> Typed<'_> {
        let mut reversed: Vec<Expr> = Vec::new();
        for operand in operands {
            let own = operand.shape();
            reversed.resize(reversed.len().max(own.len()), 1.into());
            let pairs = reversed.iter_mut().zip(own.into_iter().rev());
            pairs.filter(|(common, _)| **common == 1).for_each(|(common, own)| *common = own);
        }
        self.shaped(Operation::Map(op), operands, reversed.into_iter().rev().collect())
    }

    /// Adds a node whose one result has this shape.
    pub fn shaped(&self, operation: Operation, operands: &[Typed], shape: Vec<Expr>) -> Typed<'_> {
        self.node(operation, operands, &[Type { dtype: operands[0].dtype(), shape }])[0]
    }

    /// Applies an [element-wise](Combiner::is_elementwise) combiner to whole arrays: the earlier ones, the later ones,
    /// and then what it captured.
    pub fn combine<'a>(&'a self, combiner: &Combiner, inputs: &[Typed<'a>]) -> Vec<Typed<'a>> {
        let body = match combiner {
            Combiner::Op(op) => return vec![self.map(*op, inputs)],
            Combiner::Custom { body, .. } => body,
            Combiner::Products => unreachable!("a sum of products is not element-wise"),
        };
        let mut lifted: Vec<Typed> = Vec::with_capacity(body.len());
        for (value, node) in body.nodes() {
            let operands = body.operands(value).iter().map(|operand| lifted[operand.index()]).collect_vec();
            lifted.push(match node.operation {
                Operation::Input(slot) => inputs[slot as usize],
                Operation::Map(op) => self.map(op, &operands),
                _ => self.leaf(node.operation.clone(), node.types[0].clone()),
            });
        }
        body.outputs.iter().map(|output| lifted[output.index()]).collect()
    }

    /// Says where the nodes that follow come from.
    pub(crate) fn set_origin(&self, origin: Option<Origin>) {
        self.0.borrow_mut().set_origin(origin);
    }
}

impl<'a> Typed<'a> {
    /// The element type.
    pub fn dtype(self) -> DType {
        self.builder.0.borrow().type_of(self.value).dtype
    }

    /// The extents.
    pub fn shape(self) -> Vec<Expr> {
        self.builder.0.borrow().type_of(self.value).shape.clone()
    }

    /// What computes it.
    pub fn operation(self) -> Operation {
        self.builder.0.borrow().node(self.value).operation.clone()
    }

    /// A number of this value's type.
    pub fn like(self, number: impl Operand<'a>) -> Typed<'a> {
        number.beside(self)
    }

    /// An operation on this alone.
    pub fn apply(self, op: Op) -> Typed<'a> {
        self.builder.map(op, &[self])
    }

    /// An operation on this and another.
    pub fn with(self, op: Op, other: impl Operand<'a>) -> Typed<'a> {
        self.builder.map(op, &[self, other.beside(self)])
    }

    /// See [`Op::Cast`].
    pub fn cast(self, to: DType) -> Typed<'a> {
        if self.dtype() == to { self } else { self.apply(Op::Cast(to)) }
    }

    /// See [`Op::Bitcast`].
    pub fn bitcast(self, to: DType) -> Typed<'a> {
        self.apply(Op::Bitcast(to))
    }

    /// `self > other`.
    pub fn gt(self, other: impl Operand<'a>) -> Typed<'a> {
        other.beside(self).lt(self)
    }

    /// `self >= other`.
    pub fn ge(self, other: impl Operand<'a>) -> Typed<'a> {
        other.beside(self).le(self)
    }

    /// This value, or `other` where the condition holds.
    pub fn unless(self, condition: Typed<'a>, other: impl Operand<'a>) -> Typed<'a> {
        self.builder.map(Op::Select, &[condition, other.beside(self), self])
    }

    /// See [`Operation::View`].
    pub fn view(self, indices: Vec<Expr>, shape: &[Expr]) -> Typed<'a> {
        self.builder.shaped(Operation::View(indices), &[self], shape.to_vec())
    }

    /// This value in a shape that it broadcasts to.
    pub fn broadcast_to(self, shape: &[Expr]) -> Typed<'a> {
        let own = self.shape();
        if own == shape { self } else { self.view(broadcast_position(&axes(shape.len()), &own), shape) }
    }
}

macro_rules! methods {
    ($($name:ident($($other:ident)?) $op:expr;)+) => {
        #[allow(missing_docs)]
        impl<'a> Typed<'a> {$(
            pub fn $name(self $(, $other: impl Operand<'a>)?) -> Typed<'a> {
                self.builder.map($op, &[self $(, $other.beside(self))?])
            }
        )+}
    };
}
methods! {
    abs() Op::Abs; sqrt() Op::Sqrt; round() Op::Round;
    eq(other) Op::Eq; ne(other) Op::Ne; lt(other) Op::Lt; le(other) Op::Le; min(other) Op::Min; max(other) Op::Max;
    exp() Op::Maths(Maths::Exp); expm1() Op::Maths(Maths::Expm1); log() Op::Maths(Maths::Log);
    log1p() Op::Maths(Maths::Log1p); sin() Op::Maths(Maths::Sin); cos() Op::Maths(Maths::Cos);
    tan() Op::Maths(Maths::Tan); sinh() Op::Maths(Maths::Sinh); cosh() Op::Maths(Maths::Cosh);
    asinh() Op::Maths(Maths::Asinh); atan2(x) Op::Maths(Maths::Atan2);
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),+) => {$(
        impl<'a, Right: Operand<'a>> ops::$trait<Right> for Typed<'a> {
            type Output = Typed<'a>;
            fn $method(self, right: Right) -> Typed<'a> {
                self.with(Op::$op, right)
            }
        }
    )+};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
operators!(BitAnd bitand And, BitOr bitor Or, Shl shl Shl, Shr shr Shr);

impl ops::Neg for Typed<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.apply(Op::Neg)
    }
}

impl ops::Not for Typed<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.apply(Op::Not)
    }
}
