//! Computes a dear function of a byte for the 256 bytes, and looks it up. The operations, and so the bits, are the same.

use rustc_hash::FxHashMap;

use crate::graph::{Graph, Node, Operation, Type, Value};
use crate::index::{Assumptions, Expr, IndexOp};
use crate::{Capabilities, DType, Op};

/// Fewer elements do not repay the table's own launch.
const MIN_ELEMENTS: i64 = 1 << 16;

/// A lookup takes about as long as this many additions.
const LOOKUP_COST: u32 = 24;

/// An array whose elements each depend on one byte alone.
#[derive(Clone, Copy)]
struct Tabulated {
    /// As `u8`, in the array's shape.
    bytes: Value,
    table: Value,
    /// Along its longest chain of operations.
    cost: u32,
}

/// `None` if the graph has no such function.
pub(crate) fn tabulate_bytes(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let is_byte = |ty: &Type| matches!(ty.dtype, DType::U8 | DType::I8) && !ty.shape.is_empty();
    graph.nodes().find(|(_, node)| is_byte(&node.types[0]))?;
    let (mut known, mut found) = (FxHashMap::<Value, Tabulated>::default(), false);
    let tabulated = graph.rebuild(|new, node, operands| {
        for &operand in operands {
            if is_byte(new.type_of(operand)) && !known.contains_key(&operand) {
                known.insert(operand, identity(new, operand));
            }
        }
        let (own, ty) = (tabulate(new, node, operands, &known)?, node.types[0].clone());
        let pays = own.cost > LOOKUP_COST
            && matches!(node.operation, Operation::Map(_))
            && assumptions.at_most(capabilities.grain(MIN_ELEMENTS), ty.elements());
        found |= pays;
        let value = match pays {
            true => new.add(Operation::Gather(IndexOp::Clamp), &[own.table, own.bytes], ty),
            false => new.add_node(node.clone(), operands),
        };
        known.insert(value, own);
        Some(value)
    });
    found.then(|| tabulated.pruned())
}

fn table_type(dtype: DType) -> Type {
    Type { dtype, shape: vec![256.into()] }
}

fn identity(graph: &mut Graph, array: Value) -> Tabulated {
    let ty = graph.type_of(array).clone();
    let table = graph.add(Operation::Position(Expr::axis(0)), &[], table_type(ty.dtype));
    let bytes = graph.add(Operation::Map(Op::Bitcast(DType::U8)), &[array], Type { dtype: DType::U8, ..ty });
    Tabulated { bytes, table, cost: 0 }
}

fn tabulate(
    graph: &mut Graph,
    node: &Node,
    operands: &[Value],
    known: &FxHashMap<Value, Tabulated>,
) -> Option<Tabulated> {
    let first = *operands.iter().find_map(|operand| known.get(operand))?;
    let op = match node.operation {
        Operation::View(_) => {
            let ty = Type { dtype: DType::U8, shape: node.shape().to_vec() };
            return Some(Tabulated { bytes: graph.add(node.operation.clone(), &[first.bytes], ty), ..first });
        }
        Operation::Map(op) if graph.type_of(first.bytes).shape == node.shape() => op,
        _ => return None,
    };
    let tables = operands.iter().map(|operand| match known.get(operand) {
        Some(other) => (other.bytes == first.bytes).then_some(other.table),
        None => graph.type_of(*operand).shape.is_empty().then_some(*operand),
    });
    let tables: Vec<Value> = tables.collect::<Option<_>>()?;
    let behind = operands.iter().filter_map(|operand| known.get(operand)).map(|other| other.cost).max()?;
    let table = graph.add(Operation::Map(op), &tables, table_type(node.dtype()));
    Some(Tabulated { table, cost: behind + op.cost(node.dtype()), ..first })
}
