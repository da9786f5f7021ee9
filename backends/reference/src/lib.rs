//! Fusewire's plain interpreter: the oracle, and the place to debug.
//!
//! It runs the graph as it was written, a node at a time, and shares no lowering with the other targets.
//! [`interpret`] runs it over any [`Domain`], which is how the conformance suite carries error bounds.

mod combine;
mod domain;
mod interpret;
mod kernel;
mod library;
mod product;
mod reproducible;
mod scalar;
mod scalar_code;
mod sort;
mod tensor;
mod update;

use std::sync::Arc;

pub use domain::{Domain, Store, Total, Tuple, rank, unpack};
use fusewire_ir::graph::Graph;
use fusewire_ir::passes::Passes;
use fusewire_ir::{Capabilities, Family};
use fusewire_runtime::{Arguments, Data, Device, Evaluator, Explanation, HostData, Result, Stats};
pub use interpret::{Outcome, interpret};
pub use product::WideFloat;
pub use scalar::{apply, apply_reproducibly};

/// The interpreter. It runs no pass.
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

    fn can_reproduce(&self) -> bool {
        true
    }

    fn import(&self, data: &Data) -> Result<Data> {
        Ok(Arc::new(data.to_host()?))
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        let domain = domain::Concrete { is_reproducible: passes.are_reproducible() };
        let outputs = interpret(&domain, graph, arguments)?.outputs;
        Ok(outputs.into_iter().map(|packed| Arc::new(HostData::new(packed.bytes)) as Data).collect())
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
