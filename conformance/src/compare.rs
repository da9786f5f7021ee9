//! Compares what a target gives with what the oracle allows.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fusewire::ir::graph::Graph;
use fusewire::runtime::Arguments;
use fusewire::{DynArray, Error, ErrorKind, Passes, Result, Scalar, Target};

use crate::Tally;
use crate::generate::{stored_elements, stored_shape};
use crate::oracle::{Expectation, Interval, Sharpness};
use crate::trial::without;

/// The shape and the elements of each output.
pub(crate) type Outputs = Vec<(Vec<usize>, Vec<Scalar>)>;

pub(crate) fn read(outputs: &[DynArray]) -> Result<Outputs> {
    outputs.iter().map(|output| Ok((stored_shape(output)?, stored_elements(output)?))).collect()
}

/// Makes an error of a panic.
pub(crate) fn guarded<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::new(ErrorKind::Internal, format!("it panicked: {}", message.unwrap_or("with no message"))))
    })
}

/// Whether a target has rightly refused a program: one node alone needs more than its capabilities state.
pub(crate) fn is_past_limits(
    outcome: &Result<Outputs>,
    target: &Target,
    passes: &Passes,
    program: impl FnOnce() -> (Graph, Arguments),
) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported) && {
        let ((graph, arguments), unfused) = (program(), without(passes, &["fuse"]));
        let lowered = unfused.run(&graph, |_, _| {}).and_then(|graph| {
            fusewire::ir::lower(&graph, &unfused, &target.device().capabilities, &arguments.sizes, |_, _| {})
        });
        matches!(lowered, Err(fusewire::ir::Error::Unsupported(_)))
    }
}

pub(crate) fn compare(
    expectation: &Expectation,
    outcome: Result<Outputs>,
    tally: &mut Tally,
) -> Result<(), String> {
    let may_fail = expectation.may_fail || expectation.sizes_in_doubt || expectation.outputs.is_none();
    let (outputs, wanted) = match (outcome, &expectation.outputs) {
        (Err(error), _) if error.kind().is_failed_check() && may_fail => {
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
    if outputs.len() != wanted.len() {
        return Err(format!("the target gave {} outputs, not {}", outputs.len(), wanted.len()));
    }
    for (output, ((shape, elements), (wanted_shape, wanted))) in outputs.iter().zip(wanted).enumerate() {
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
