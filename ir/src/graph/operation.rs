use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::tiled::Statements;
use super::{Callee, Graph, Library, Rule, Type};
use crate::index::{Expr, IndexOp};
use crate::{DType, Op, Scalar};

/// What a node computes.
///
/// Element-wise operands broadcast to the node's shape as in NumPy, where only the constant 1 stretches.
///
/// Some operations have a body of *scalar code*: a graph in which every node has rank 0, but for inputs that
/// stand for a whole array, which only gathers may read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operation {
    /// The array argument with this number.
    Input(u32),
    /// The scalar argument with this number.
    Parameter(u32),
    /// The same value everywhere.
    Const(Scalar),
    /// An expression of each element's position and the sizes, wrapped into an integer type.
    Position(Expr),
    /// A scalar operation on each element.
    Map(Op),
    /// A bounded loop that each element runs for itself.
    ///
    /// The operands are the `i32` bound on the trips, the initial state, and whatever else the scalar code uses.
    /// Its input 0 counts the trips, and its input `k` stands for operand `k`. Its outputs are whether to make
    /// this trip, then the next state. The node's results are the final state.
    While(Arc<Graph>),
    /// The operand read at one index expression per axis. The indices must stay in range.
    View(Vec<Expr>),
    /// The first operand read at one integer operand per axis, brought into range by this edge rule:
    /// `Clamp`, `Wrap` or `Mirror`.
    Gather(IndexOp),
    /// A window of the first operand, which starts at one integer of rank 0 for each axis. A start is moved as little
    /// as lets the window fit.
    Slice,
    /// The first operand, with the second written over a window of it: element `i` goes to `start + i * step` along
    /// each axis. The starts follow, as for `Slice`.
    Update {
        /// One for each axis. None is 0.
        steps: Vec<u64>,
    },
    /// The first operand, with the elements of the second written at one integer operand per axis, which broadcast to
    /// the second. Those that are out of range are dropped, and the last for an element wins. There are under 2^31.
    Put,
    /// Arrays of one shape combined in row-major order along some axes, which the results lack.
    Reduce {
        /// How.
        combiner: Combiner,
        /// The axes, in rising order.
        axes: Vec<usize>,
    },
    /// For each element of arrays of one shape, its combination with all before it along an axis.
    Scan {
        /// How.
        combiner: Combiner,
        /// The axis.
        axis: usize,
    },
    /// For each element of the result, the combination in any order of the elements of the first operand that
    /// are sent there. The last operands are an integer index for each axis of the result, and broadcast to the
    /// first. Elements that are sent out of range are dropped.
    Scatter(Combiner),
    /// Arrays of one shape, each reordered along the last axis so that the first is sorted. The sort is stable,
    /// NaN comes last, and -0 equals +0. Complex numbers go by their real parts first.
    Sort,
    /// A bounded loop over whole arrays.
    ///
    /// The operands are the `i32` bound on the trips, whether to make the first trip, the initial state, and
    /// whatever else the body uses. Its parameter 0 counts the trips, and its input `k` stands for operand
    /// `k + 2`. Its outputs are whether to make another trip, then the next state.
    Repeat(Arc<Graph>),
    /// A user's kernel, which runs for each tile that it takes to cover an extent.
    Kernel {
        /// The work-items along each axis.
        extent: Vec<Expr>,
        /// Its effects.
        statements: Arc<Statements>,
        /// Its scalar code.
        body: Arc<Graph>,
    },
    /// A routine that is yet to be spelled out. No evaluator sees one.
    Call(Callee),
    /// Its first operands as they are, one for each result. The others are the arguments that those were made from, and
    /// the derivative by them is the user's own. No evaluator sees one.
    Rule(Rule),
    /// Code that the host runs. It is never stored, and an evaluator sees one only if its capabilities ask for
    /// libraries, or where there is no other way.
    #[serde(skip)]
    Library(Library),
    /// An array whose elements are all about to be written by updates. Only lowering makes one.
    #[doc(hidden)]
    #[serde(skip)]
    Blank,
    /// The row-major positions of an array's true elements, as `i32`, and then the least `i32` to fill the result. That
    /// has one axis, and is no longer than the operand. Only lowering makes one.
    #[doc(hidden)]
    #[serde(skip)]
    Pack,
}

/// An associative way to make one element of two. A node has a result for each array that it combines, and
/// those arrays are its first operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Combiner {
    /// An operation that has an [identity](Op::identity), on one array.
    Op(Op),
    /// Scalar code. The arrays are followed among the operands by an identity for each, and then by whatever
    /// else the code uses. Input `k` has the type of operand `k`: first come the earlier elements, then the later.
    Custom {
        /// The code.
        body: Arc<Graph>,
        /// Whether the order of the elements is of no account.
        commutes: bool,
    },
    /// The one sum of the products of two arrays, by fused multiply-adds in chains of [`CHAIN_TERMS`]. Only a reduction
    /// has it, and only a reproducible target is given one.
    #[serde(skip)]
    Products,
}

/// The terms in each chain of a reproducible matrix product. Results depend on it.
pub const CHAIN_TERMS: i64 = 4096;

impl Combiner {
    /// The arrays that a node with so many results combines.
    pub fn arrays(&self, results: usize) -> usize {
        if *self == Combiner::Products { 2 } else { results }
    }

    /// Whether it can be applied to whole arrays, element by element.
    pub fn is_elementwise(&self) -> bool {
        match self {
            Combiner::Op(_) => true,
            Combiner::Products => false,
            Combiner::Custom { body, .. } => body.nodes().all(|(_, node)| {
                matches!(node.operation, Operation::Input(_) | Operation::Const(_) | Operation::Map(_))
            }),
        }
    }

    /// Whether the grouping of the elements may show in a result, where the first array has this type.
    pub fn rounds(&self, dtype: DType) -> bool {
        let body = match self {
            Combiner::Op(op) => return dtype.is_float() && matches!(op, Op::Add | Op::Mul),
            Combiner::Products => return true,
            Combiner::Custom { body, .. } => body,
        };
        let is_exact = |op| matches!(op, Op::Select | Op::Min | Op::Max | Op::Neg | Op::Abs | Op::Bitcast(_));
        let mut rounds = false;
        body.for_each_node(&mut |node| {
            rounds |= node.dtype().is_float() && matches!(node.operation, Operation::Map(op) if !is_exact(op))
        });
        rounds
    }

    /// Its scalar code, where it combines one array of this type or has code of its own.
    #[doc(hidden)]
    pub fn code(&self, dtype: DType) -> Graph {
        if let Combiner::Custom { body, .. } = self {
            return Graph::clone(body);
        }
        let (mut body, op) = (Graph::default(), self.lone_op().expect("products have no code"));
        let sides = [0, 1].map(|slot| body.add(Operation::Input(slot), &[], Type::scalar(dtype)));
        body.outputs = vec![body.add(Operation::Map(op), &sides, Type::scalar(dtype))];
        body
    }

    /// The commuting operation that it amounts to, however it was written.
    pub fn lone_op(&self) -> Option<Op> {
        let body = match self {
            Combiner::Op(op) => return Some(*op),
            Combiner::Products => return None,
            Combiner::Custom { body, .. } => body,
        };
        let &[output] = &body.outputs[..] else { return None };
        let Operation::Map(op) = body.node(output).operation else { return None };
        let operands = body.operands(output);
        let takes = |slot| operands.iter().any(|&value| body.node(value).operation == Operation::Input(slot));
        (op.identity(body.type_of(output).dtype).is_some() && takes(0) && takes(1)).then_some(op)
    }
}

/// One list gives both items, so the compiler sees to it that no kind is left out.
macro_rules! kinds {
    ($($variant:ident $name:literal),+) => {
        /// What [`Operation::kind`] gives for the operations that every evaluator must run.
        pub const KINDS: &[&str] = &[$($name),+];

        /// The variant's name, in lower case.
        pub fn kind(&self) -> &'static str {
            match self {
                $(Operation::$variant { .. } => $name,)+
                Operation::Call(_) => "call",
                Operation::Rule(_) => "rule",
                Operation::Library(_) => "library",
                Operation::Blank => "blank",
                Operation::Pack => "pack",
            }
        }
    };
}

impl Operation {
    kinds!(
        Input "input", Parameter "parameter", Const "const", Position "position", Map "map", While "while",
        View "view", Gather "gather", Reduce "reduce", Scan "scan", Scatter "scatter", Sort "sort",
        Repeat "repeat", Kernel "kernel", Slice "slice", Update "update", Put "put"
    );

    /// Whether its result is its first operand with some elements changed.
    pub fn is_update(&self) -> bool {
        matches!(self, Operation::Update { .. } | Operation::Put)
    }

    /// The combiner, if it has one.
    pub fn combiner(&self) -> Option<&Combiner> {
        match self {
            Operation::Reduce { combiner, .. }
            | Operation::Scan { combiner, .. }
            | Operation::Scatter(combiner) => Some(combiner),
            _ => None,
        }
    }

    /// The graph inside, if there is one.
    pub fn body(&self) -> Option<&Graph> {
        match (self, self.combiner()) {
            (Operation::While(body) | Operation::Repeat(body) | Operation::Kernel { body, .. }, _)
            | (_, Some(Combiner::Custom { body, .. })) => Some(body),
            _ => None,
        }
    }

    pub(crate) fn body_mut(&mut self) -> Option<&mut Arc<Graph>> {
        match self {
            Operation::While(body)
            | Operation::Repeat(body)
            | Operation::Kernel { body, .. }
            | Operation::Reduce { combiner: Combiner::Custom { body, .. }, .. }
            | Operation::Scan { combiner: Combiner::Custom { body, .. }, .. }
            | Operation::Scatter(Combiner::Custom { body, .. }) => Some(body),
            _ => None,
        }
    }
}
