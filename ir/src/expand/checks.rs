//! Drops the check of an index whose range is within the size of its axis.

use crate::graph::{Graph, Operation};
use crate::index::Assumptions;
use crate::passes::{Ranges, tidy};
use crate::{Capabilities, Op, Scalar};

/// `None` if the graph has no such check.
pub(crate) fn drop_proved_checks(
    graph: &Graph,
    _: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    graph.checks.first()?;
    let (mut ranges, mut found) = (Ranges::default(), false);
    let proved = graph.rebuild(|new, node, operands| {
        let (Operation::Map(Op::Le), &[index, last]) = (&node.operation, operands) else { return None };
        let Operation::Position(limit) = &new.node(last).operation else { return None };
        let highest = Scalar::highest(new.type_of(last).dtype).to_int().min(1 << 60) as i64;
        let most = ranges.most(new, index).filter(|&most| most < highest && limit.is_size())?;
        assumptions.within(limit, &[], most, highest).then_some(())?;
        found = true;
        Some(new.add(Operation::Const(true.into()), &[], node.types[0].clone()))
    });
    found.then(|| tidy(&proved))
}
