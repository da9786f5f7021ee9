//! Differentiates and batches a case's program.
//!
//! The reference interpreter shows that the transformation gave the right program. The target then runs that program,
//! and is held to the oracle as for any other.

mod batches;
mod case;
mod derivatives;
mod differences;
mod numbers;
mod program;
mod subject;
mod tally;
mod transformations;

use case::Transform;
pub(crate) use case::{Plan, cases};
use fusewire::ir::Capabilities;
use fusewire::{DType, Target};
use program::Program;
use subject::Subject;
pub use tally::TransformTally;
pub use transformations::{ArrayFunction, Transformations};

use crate::check::Mismatch;
use crate::compare::{compare, guarded, is_past_limits, read};
use crate::generate::Case;
use crate::matrix::{Verdict, cells};
use crate::oracle::{Expectation, expect};
use crate::{Tally, Trial};

/// The plain types of a program that is checked by arithmetic. Its complex type is then `c128`.
const WIDE_TYPES: [DType; 5] = [DType::Bool, DType::U8, DType::I32, DType::I64, DType::F64];

/// Makes a fault of a panic.
fn caught<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    guarded(|| Ok(work())).unwrap_or_else(|panic| Err(panic.to_string()))
}

/// Generates a case's program for a device, applies the inner transformations, and then does some work on it.
fn with_subject<'a, T>(
    case: &'a Case,
    plan: &Plan,
    capabilities: &'a Capabilities,
    with: Transformations,
    work: impl FnOnce(&mut Subject<'a>) -> Result<T, String>,
) -> Result<(Subject<'a>, T), Box<Mismatch>> {
    let fail = |description| Box::new(Mismatch { description, trial: None });
    let mut subject = caught(|| Ok(Subject::new(case, plan, capabilities, with))).map_err(fail)?;
    let outcome = caught(|| {
        plan.inner.iter().try_for_each(|&transform| subject.apply(transform))?;
        work(&mut subject)
    });
    match outcome {
        Ok(result) => Ok((subject, result)),
        Err(fault) => Err(fail(subject.describe(&fault))),
    }
}

pub(crate) fn check(
    target: &Target,
    with: Transformations,
    case: &Case,
    plan: &Plan,
) -> Result<Tally, Box<Mismatch>> {
    let case = &Case { operation: with.operation, ..case.clone() };
    let own = &target.device().capabilities;
    let mut wide = own.clone();
    wide.types = WIDE_TYPES.to_vec();
    let for_checks = if case.smooth { &wide } else { own };
    let has_wide_types = WIDE_TYPES.iter().all(|dtype| own.types.contains(dtype));
    let for_target = if has_wide_types && !plan.has_narrow_floats { for_checks } else { own };

    let (checked, transforms) =
        with_subject(case, plan, for_checks, with, |subject| subject.check(plan.outer))?;
    let mut tally = Tally { cases: 1, transforms: Some(transforms), ..Tally::default() };
    checked.recipes.iter().for_each(|name| *tally.operations.entry(name).or_default() += 1);

    let (transformed, expectation) = with_subject(case, plan, for_target, with, |subject| {
        subject.apply(plan.outer)?;
        if case.traced {
            subject.apply(Transform::Trace)?;
        }
        let expectation = expect(target.device(), |oracle| oracle.eval(subject.program.outputs()));
        expectation.map_err(|error| format!("the oracle cannot run it: {error}"))
    })?;
    tally.traced = transformed.is_traced().into();
    let verdict = run(target, &transformed.program, &expectation, &mut tally)?;
    tally.unsupported = (verdict == Verdict::Unsupported).into();
    tally.matrix.record(cells(&expectation.program.0), verdict);
    Ok(tally)
}

fn run(
    target: &Target,
    program: &Program,
    expectation: &Expectation,
    tally: &mut Tally,
) -> Result<Verdict, Box<Mismatch>> {
    let outcome = guarded(|| read(&target.eval(program.outputs())?));
    if is_past_limits(&outcome, target, target.passes(), || expectation.program.clone()) {
        return Ok(Verdict::Unsupported);
    }
    compare(expectation, outcome, tally).map(|()| Verdict::Passed).map_err(|description| {
        Box::new(Mismatch { description, trial: Some(Trial::new(&expectation.program, &[], false)) })
    })
}
