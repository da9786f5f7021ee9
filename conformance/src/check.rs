//! Runs one case on a target, and compares what it gives with what the oracle allows.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fusewire::ir::graph::{Graph, Operation};
use fusewire::runtime::Arguments;
use fusewire::{DynArray, ErrorKind, Passes, Scalar, Target};
use fusewire_reference::unpack;
use itertools::Itertools;

use crate::Tally;
use crate::generate::{Case, Program, elements_of};
use crate::oracle::{Expectation, Interval, Sharpness, expect};

/// A failure shows this many elements of each input.
const SHOWN_ELEMENTS: usize = 40;

/// Gives what was checked, or describes the mismatch and the program.
pub(crate) fn check(target: &Target, case: &Case, explain: bool) -> Result<Tally, String> {
    let program = Program::new(case, &target.device().capabilities);
    let mut tally = Tally { cases: 1, ..Tally::default() };
    program.operations.iter().for_each(|name| *tally.operations.entry(name).or_default() += 1);
    let expectation = expect(target.device(), &program.outputs)
        .map_err(|error| format!("the oracle cannot run the program: {error}"))?;

    let all = Passes::default();
    let off =
        all.names().enumerate().filter(|(bit, _)| case.passes_off >> bit & 1 == 1).map(|(_, name)| name);
    let off = off.collect_vec();
    let passes =
        off.iter().try_fold(all.clone(), |passes, name| passes.without(name)).expect("they are passes");
    let target = if off.is_empty() { target.clone() } else { target.with_passes(passes) };

    let outcome = catch_unwind(AssertUnwindSafe(|| evaluate(&target, case, &mut tally)));
    let verdict = match outcome {
        Ok(outputs) => compare(&expectation, outputs, &mut tally),
        Err(panic) => {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(format!("the target panicked: {}", message.unwrap_or("with no message")))
        }
    };
    let Err(mismatch) = verdict else { return Ok(tally) };
    let (graph, arguments) = &expectation.program;
    let explanation = explain.then(|| match target.explain(&program.outputs) {
        Ok(explanation) => explanation.to_string(),
        Err(error) => format!("it cannot be explained: {error}"),
    });
    let traced = (tally.traced > 0).then(|| "it was traced at other sizes, and then called".into());
    let off = (!off.is_empty()).then(|| format!("passes off: {}", off.join(", ")));
    Err([explanation, Some(describe(graph, arguments)), traced, off, Some(mismatch)]
        .iter()
        .flatten()
        .join("\n"))
}

type Outputs = Vec<(Vec<usize>, Vec<Scalar>)>;

fn evaluate(target: &Target, case: &Case, tally: &mut Tally) -> fusewire::Result<Outputs> {
    let capabilities = &target.device().capabilities;
    // Arrays remember the sizes that the oracle computed for them, so the target gets its own.
    let program = Program::new(case, capabilities);
    let called = case.traced.then(|| program.trace(case, capabilities)?.call(target, &program.inputs[..]));
    let outputs = match called {
        // A function refuses sizes at which a computed extent would have to broadcast.
        Some(called) if !called.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid) => {
            tally.traced = 1;
            called?
        }
        _ => target.eval(&program.outputs)?,
    };
    outputs.iter().map(|output: &DynArray| Ok((output.shape()?, elements_of(output)?))).collect()
}

fn compare(
    expectation: &Expectation,
    outcome: fusewire::Result<Outputs>,
    tally: &mut Tally,
) -> Result<(), String> {
    let may_fail = expectation.may_fail || expectation.sizes_in_doubt || expectation.outputs.is_none();
    let (outputs, wanted) = match (outcome, &expectation.outputs) {
        (Err(error), _) if error.kind() == ErrorKind::Check && may_fail => {
            tally.failed_alike = 1;
            return Ok(());
        }
        (Err(error), _) => return Err(format!("the target failed: {error:?}")),
        (Ok(outputs), _) if expectation.sizes_in_doubt => {
            tally.unchecked = outputs.iter().map(|(_, elements)| elements.len() as u64).sum();
            return Ok(());
        }
        (Ok(_), None) => return Err("a check should have failed, but the target gave results".into()),
        (Ok(outputs), Some(wanted)) => (outputs, wanted),
    };
    for (output, ((shape, elements), (wanted_shape, wanted))) in outputs.iter().zip_eq(wanted).enumerate() {
        if (shape, elements.len()) != (wanted_shape, wanted.len()) {
            return Err(format!("output {output} has the shape {shape:?}, not {wanted_shape:?}"));
        }
        let differs = |(&element, wanted): (&Scalar, &Interval)| !wanted.contains(element);
        if let Some(offset) = elements.iter().zip(wanted).position(differs) {
            return Err(format!(
                "output {output} at {:?} is {}, and should be {} ({} of {} elements differ)",
                position(offset, shape),
                elements[offset],
                wanted[offset],
                elements.iter().zip(wanted).filter(|&pair| differs(pair)).count(),
                elements.len(),
            ));
        }
        for element in wanted {
            *match element.sharpness() {
                Sharpness::Exact => &mut tally.exact,
                Sharpness::Bounded => &mut tally.bounded,
                Sharpness::Unchecked => &mut tally.unchecked,
            } += 1;
        }
    }
    Ok(())
}

fn position(offset: usize, shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| offset / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect()
}

/// The program as IR text, and its arguments.
fn describe(graph: &Graph, arguments: &Arguments) -> String {
    let mut text = graph.to_string();
    let sizes = arguments.sizes.iter().enumerate().map(|(symbol, size)| format!("n{symbol} = {size}"));
    let _ = writeln!(text, "\nsizes: {}", sizes.format(", "));
    for (_, node) in graph.nodes() {
        let value = match node.operation {
            Operation::Parameter(slot) => arguments.scalars[slot as usize].to_string(),
            Operation::Input(slot) => {
                let host = arguments.arrays[slot as usize].to_host().expect("inputs are on the host");
                let len = host.bytes().len() / node.dtype().bytes();
                let shown = (0..len.min(SHOWN_ELEMENTS)).map(|at| unpack(node.dtype(), host.bytes(), at));
                format!("[{}{}]", shown.format(", "), if len > SHOWN_ELEMENTS { ", ..." } else { "" })
            }
            _ => continue,
        };
        let _ = writeln!(text, "{} = {value}", node.operation);
    }
    text
}
