//! How serde writes and reads the types that have invariants. Reading one establishes them again.
//!
//! Files hold enum variants by name and fields in order. A variant may be added anywhere, but none may be
//! renamed, and a new field goes last with `#[serde(default)]`. The format's own reader must bound nesting.

use itertools::Itertools;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Result, ensure};
use crate::graph::{Check, Graph, Node, Operation, Type, Value};
use crate::index::{Atom, Expr};
use crate::{DType, Scalar};

/// The most that an expression may weigh. Rewriting multiplies products out, and this bounds that work.
const MAX_WEIGHT: u64 = 1 << 20;
const POSITION_WEIGHT: u64 = 16;

/// Implements both traits through a plain form, with a function each way.
macro_rules! through {
    ($type:ty, $form:ty, $write:ident, $read:ident) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                $write(self).serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<$type, D::Error> {
                $read(<$form>::deserialize(deserializer)?).map_err(D::Error::custom)
            }
        }
    };
}

through!(Scalar, Bits, write_scalar, read_scalar);
through!(Expr, Polynomial, write_expr, read_expr);
through!(Graph, Listing, write_graph, read_graph);

/// A type, and the bits of the real and of the imaginary part.
#[derive(Serialize, Deserialize)]
struct Bits(DType, u64, #[serde(default, skip_serializing_if = "Option::is_none")] Option<u64>);

fn write_scalar(scalar: &Scalar) -> Bits {
    Bits(scalar.dtype(), scalar.bits(), scalar.dtype().is_complex().then(|| scalar.parts()[1].bits()))
}

fn read_scalar(Bits(dtype, real, imaginary): Bits) -> Result<Scalar> {
    ensure!(imaginary.is_some() == dtype.is_complex(), "a value of {dtype} has the wrong number of parts");
    let part = |bits| {
        let part = Scalar::from_bits(dtype.real(), bits);
        ensure!(part.bits() == bits, "{bits:#x} has too many bits for {dtype}");
        Ok(part)
    };
    imaginary.map_or(part(real), |imaginary| Ok(Scalar::from_parts([part(real)?, part(imaginary)?])))
}

/// The constant, and each term's coefficient and factors.
type Polynomial = (i64, Vec<(i64, Vec<Atom>)>);

fn write_expr(expr: &Expr) -> Polynomial {
    let terms = expr.terms().iter().map(|term| (term.coefficient(), term.factors().to_vec()));
    (expr.constant_term(), terms.collect())
}

pub(crate) fn read_expr((constant, terms): Polynomial) -> Result<Expr> {
    let expr = Expr::from_products(terms.into_iter().chain([(constant, Vec::new())]));
    ensure!(weight(&expr) <= MAX_WEIGHT, "an index expression is past the limit of its complexity");
    Ok(expr)
}

/// What depends on the sizes alone becomes a number before anything is multiplied out.
fn weight(expr: &Expr) -> u64 {
    let of_atom = |atom: &Atom| match atom {
        _ if Expr::from(atom.clone()).is_size() => 1,
        Atom::Var(_) => POSITION_WEIGHT,
        Atom::Call(_, a, b) => weight(a).saturating_add(weight(b)),
    };
    let terms =
        expr.terms().iter().map(|term| term.factors().iter().map(of_atom).fold(1, u64::saturating_mul));
    terms.fold(1, u64::saturating_add)
}

/// The nodes with their result types and operands, the outputs, and the checks.
type Listing = (Vec<(Operation, Vec<Type>, Vec<Value>)>, Vec<Value>, Vec<Check>);

fn write_graph(graph: &Graph) -> Listing {
    let nodes = graph
        .nodes()
        .map(|(value, node)| (node.operation.clone(), node.types.to_vec(), graph.operands(value).to_vec()));
    (nodes.collect_vec(), graph.outputs.clone(), graph.checks.clone())
}

fn read_graph((nodes, outputs, checks): Listing) -> Result<Graph> {
    let mut graph = Graph::default();
    for (number, (operation, types, operands)) in nodes.into_iter().enumerate() {
        let known = operands.iter().all(|&operand| graph.contains(operand));
        ensure!(known, "an operand of node {number} is not a result of an earlier node");
        graph.add_node(Node { operation, types: types.into() }, &operands);
    }
    (graph.outputs, graph.checks) = (outputs, checks);
    // Extents with different formulas may be required to be equal, so each evaluation verifies those, as numbers.
    graph.outline().verify().map(|()| graph)
}
