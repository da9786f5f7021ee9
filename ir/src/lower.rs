use std::fmt::Display;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::index::Assumptions;
use crate::passes::Passes;
use crate::program::Program;
use crate::schedule::schedule;
use crate::stage::Stages;
use crate::{Capabilities, DType};

/// Fuses and schedules a verified graph, for sizes like these. `observe` sees each step's title and text.
pub fn lower(
    graph: &Graph,
    passes: &Passes,
    capabilities: &Capabilities,
    sizes: &[u64],
    mut observe: impl FnMut(&str, &dyn Display),
) -> Result<Program> {
    let index_type = graph.check_sizes(sizes)?;
    if !capabilities.types.contains(&index_type) {
        return Err(Error::Unsupported(format!(
            "2^30 elements or more need {index_type} indices, which the device lacks"
        )));
    }
    let assumptions = Assumptions::new(sizes);
    let stages = Stages::new(graph, passes.fuses(), capabilities, &assumptions);
    stages.verify()?;
    observe(if passes.fuses() { "after fuse" } else { "stages" }, &stages);
    if stages.refusals.is_empty() {
        observe("refused fusions", &"none");
    } else {
        observe("refused fusions", &stages.refusals.iter().format("\n"));
    }
    let program = schedule(stages, capabilities, assumptions, index_type)?;
    program.verify()?;
    observe("program", &program);
    Ok(program)
}

impl Capabilities {
    /// Checks that the device has every element type in a graph.
    pub fn check_types(&self, graph: &Graph) -> Result<()> {
        let mut missing: Option<DType> = None;
        graph.for_each_node(&mut |node| {
            missing =
                missing.or(node.types.iter().map(|ty| ty.dtype).find(|dtype| !self.types.contains(dtype)));
        });
        missing.map_or(Ok(()), |dtype| {
            Err(Error::Unsupported(format!(
                "the device has no {dtype}; it has {}",
                self.types.iter().format(", ")
            )))
        })
    }
}
