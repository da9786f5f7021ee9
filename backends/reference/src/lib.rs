//! Fusewire's plain interpreter: the oracle, and the place to debug.
//!
//! It runs the graph as it was written, a node at a time, and shares no lowering with the other targets.

mod interpret;
mod scalar;
mod scalar_code;
mod tensor;

use std::sync::Arc;

use fusewire_ir::graph::Graph;
use fusewire_ir::passes::Passes;
use fusewire_ir::{Capabilities, Family};
use fusewire_runtime::{Arguments, Data, Device, Evaluator, Explanation, Result, Stats};

/// The interpreter. It ignores the passes.
pub struct Reference {
    device: Device,
}

impl Default for Reference {
    fn default() -> Reference {
        Reference {
            device: Device::new("reference", "plain interpreter", true, Capabilities::new(Family::Cpu)),
        }
    }
}

impl Evaluator for Reference {
    fn device(&self) -> &Device {
        &self.device
    }

    fn import(&self, data: &Data) -> Result<Data> {
        Ok(Arc::new(data.to_host()?))
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, _: &Passes) -> Result<Vec<Data>> {
        graph.verify()?;
        arguments.check(graph)?;
        let outputs = interpret::interpret(graph, arguments)?;
        Ok(outputs.into_iter().map(|tensor| Arc::new(tensor.into_data()) as Data).collect())
    }

    fn explain(&self, graph: &Graph, arguments: &Arguments, _: &Passes) -> Result<Explanation> {
        graph.verify()?;
        let mut explanation = Explanation::new(graph, arguments);
        let note = "none: `reference` interprets the graph as it was written, and runs no pass";
        explanation.sections.push(("kernels".into(), note.into()));
        Ok(explanation)
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }

    fn stats(&self) -> Stats {
        Stats::default()
    }
}
