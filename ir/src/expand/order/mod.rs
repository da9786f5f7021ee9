//! Rewrites that leave a reproducible graph with only what the schedules can keep [in order](crate::tree).

mod fixed_point;
mod in_turn;
mod presence;
mod short_products;

use itertools::Itertools;

pub(crate) use self::short_products::unroll_short_products;
use crate::error::{Error, Result};
use crate::graph::{Combiner, Graph, Node, Operation, Value};
use crate::index::Assumptions;
use crate::{Family, Op};

/// Leaves no scatter that rounds, and no such combiner whose identity might change a bit.
///
/// The compiler does this itself. An evaluator that cuts a total into parts must do it first.
pub fn prepare_orders(graph: &Graph, family: Family, assumptions: &Assumptions) -> Result<Graph> {
    let failure = std::cell::RefCell::new(None);
    let prepared = prepare_throughout(graph, family, assumptions, &|error| _ = failure.replace(Some(error)));
    failure.into_inner().map_or(Ok(prepared), Err)
}

fn prepare_throughout(
    graph: &Graph,
    family: Family,
    assumptions: &Assumptions,
    fail: &dyn Fn(Error),
) -> Graph {
    let mut prepared = graph.rebuild(|new, node, operands| {
        let combiner = node.operation.combiner().filter(|combiner| combiner.rounds(node.dtype()))?;
        match (&node.operation, combiner) {
            (Operation::Scatter(_), _) => {
                scatter(new, node, operands, family, assumptions).map_err(fail).ok()?
            }
            (_, Combiner::Custom { .. }) => Some(presence::with_presence(new, node, operands)),
            _ => None,
        }
    });
    prepared.map_bodies(|body| prepare_throughout(body, family, assumptions, fail));
    prepared
}

fn scatter(
    graph: &mut Graph,
    node: &Node,
    operands: &[Value],
    family: Family,
    assumptions: &Assumptions,
) -> Result<Option<Value>> {
    let updates = graph.type_of(operands[0]).elements();
    if assumptions.at_most(&updates, 0) || assumptions.at_most(node.types[0].elements(), 0) {
        return Ok(None);
    }
    let adds = node.operation.combiner().and_then(Combiner::lone_op) == Some(Op::Add);
    if !adds && !assumptions.at_most(updates, i64::from(i32::MAX)) {
        let rule = "a reproducible scatter of floats that is no sum is limited to 2^31 updates";
        return Err(Error::Unsupported(rule.into()));
    }
    Ok(Some(graph.build(|b| {
        let operands = operands.iter().map(|&operand| b.typed(operand)).collect_vec();
        match adds {
            true => fixed_point::sum(node, &operands, family, assumptions).value,
            false => in_turn::combine(node, &operands, assumptions).value,
        }
    })))
}
