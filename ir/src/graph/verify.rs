//! The rules that hold whatever the sizes are. Those that depend on the sizes are in `sizes`.

use itertools::Itertools;

use super::infer::{infer, verify_index};
use super::{Graph, MAX_NESTING, MAX_RANK, Node, Type};
use crate::DType;
use crate::error::{Result, ensure};

impl Graph {
    /// Checks the types and shapes of every node.
    pub fn verify(&self) -> Result<()> {
        self.verify_at(0)
    }

    fn verify_at(&self, nesting: usize) -> Result<()> {
        ensure!(nesting <= MAX_NESTING, "loops are nested more than {MAX_NESTING} deep");
        for (value, node) in self.nodes() {
            let operands = self.operands(value).iter().map(|&operand| self.type_of(operand)).collect_vec();
            let place = || format!("{value} = {}({})", node.operation, operands.iter().format(", "));
            let inside = node.operation.body().map_or(Ok(()), |body| body.verify_at(nesting + 1));
            inside.and_then(|()| verify_node(node, &operands)).map_err(|error| error.within(place()))?;
        }
        ensure!(self.roots().all(|root| self.contains(root)), "an output is not in the graph");
        let condition = Type::scalar(DType::Bool);
        ensure!(
            self.checks.iter().all(|check| *self.type_of(check.holds) == condition),
            "a check is not one bool"
        );
        Ok(())
    }
}

pub(super) fn verify_node(node: &Node, operands: &[&Type]) -> Result<()> {
    ensure!(!node.types.is_empty(), "it has no result");
    for result in &node.types {
        ensure!(result.shape.len() <= MAX_RANK, "an array has at most {MAX_RANK} axes");
        result.shape.iter().try_for_each(|extent| verify_index(extent, 0))?;
    }
    let inferred = infer(&node.operation, operands, &node.types)?;
    ensure!(
        inferred[..] == node.types[..],
        "it gives {}, not {}",
        inferred.iter().format(", "),
        node.types.iter().format(", ")
    );
    Ok(())
}
