//! The CPU, posing as another device. Routines then choose that device's methods, which compile far sooner here.

use fusewire::ir::graph::Graph;
use fusewire::ir::{Capabilities, Family};
use fusewire::runtime::{Arguments, Data, Evaluator};
use fusewire::{Device, Explanation, Passes, Result, Stats, Target};

struct Disguised(Target, Device);

/// It has the usual limits of its family, which for a GPU are WebGPU's, and no libraries.
pub fn posing_as(family: Family) -> Target {
    let mut device = crate::cpu().device().clone();
    device.capabilities = Capabilities::new(family);
    device.name = format!("a {family:?} without libraries");
    Target::new(Disguised(crate::cpu(), device))
}

impl Evaluator for Disguised {
    fn device(&self) -> &Device {
        &self.1
    }

    fn import(&self, data: &Data) -> Result<Data> {
        self.0.evaluator().import(data)
    }

    fn evaluate(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Vec<Data>> {
        self.0.evaluator().evaluate(graph, arguments, passes)
    }

    fn explain(&self, graph: &Graph, arguments: &Arguments, passes: &Passes) -> Result<Explanation> {
        self.0.evaluator().explain(graph, arguments, passes)
    }

    fn finish(&self) -> Result<()> {
        self.0.finish()
    }

    fn stats(&self) -> Stats {
        self.0.stats()
    }
}
