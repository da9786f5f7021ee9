//! A loop over whole arrays is a program of its own, which the host runs again and again.

mod abreast;
mod crew;
mod light;
mod storage;

use crate::error::Result;
use crate::graph::{Graph, Operation};
use crate::lower::Lowering;
use crate::program::{self, Reading, Repeat};
use crate::stage::{ScalarStep, Stage};

pub(super) fn schedule(stage: &Stage, body: &Graph, lowering: &mut Lowering) -> Result<program::Step> {
    let reading = |step: &ScalarStep| match *step {
        ScalarStep::Host(slot, _) => Reading::Host(slot),
        ScalarStep::Read(array, _) => Reading::Buffer(array),
        _ => unreachable!("a loop's steps name its operands"),
    };
    // What the host knows becomes a parameter of the body.
    let (mut scalars, mut inputs) = (Vec::new(), Vec::new());
    let sources = stage.steps[2..].iter().map(|step| match reading(step) {
        Reading::Host(slot) => {
            scalars.push(slot);
            Operation::Parameter(scalars.len() as u32)
        }
        Reading::Buffer(array) => {
            inputs.push(array);
            Operation::Input(inputs.len() as u32 - 1)
        }
    });
    let sources: Vec<Operation> = sources.collect();
    let mut body = body.rebuild(|new, node, _| {
        let Operation::Input(slot) = node.operation else { return None };
        Some(new.add(sources[slot as usize].clone(), &[], node.types[0].clone()))
    });
    let go_on = body.outputs.remove(0);
    if body.as_constant(go_on) != Some(true.into()) {
        body.outputs.push(go_on);
    }
    let (bound, go) = (reading(&stage.steps[0]), reading(&stage.steps[1]));
    let results = stage.results.iter().map(|&(_, array)| array).collect();
    let trip = lowering.program(&body, " in a loop")?;
    let run = light::run_of_trips(&trip, stage.results.len(), 1 + scalars.len(), lowering);
    Ok(program::Step::Repeat(Box::new(Repeat {
        bound,
        go,
        in_runs: run.is_some(),
        body: run.unwrap_or_else(|| abreast::launch_abreast(trip, lowering)),
        scalars,
        inputs,
        results,
        last_uses: Vec::new(),
    })))
}
