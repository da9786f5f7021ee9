//! Checks `vmap` against a loop over the lanes.

use fusewire::Target;

use super::TransformTally;
use super::numbers::{Numbers, require_close};
use super::program::Program;
use crate::Tally;
use crate::compare::{compare, guarded, read};
use crate::oracle::expect;

/// For programs with any types and values. The oracle says what the loop may give.
pub(super) fn check_by_oracle(
    batched: &Program,
    looped: &Program,
    tally: &mut TransformTally,
) -> Result<(), String> {
    let reference = Target::named("reference").map_err(|error| error.to_string())?;
    let expectation = expect(reference.device(), |oracle| oracle.eval(looped.outputs()))
        .map_err(|error| format!("the oracle cannot run the loop: {error}"))?;
    let mut compared = Tally::default();
    compare(&expectation, guarded(|| read(&reference.eval(batched.outputs())?)), &mut compared)
        .map_err(|fault| format!("vmap differs from a loop: {fault}"))?;
    tally.batched_checked += compared.exact + compared.bounded;
    tally.batched_in_doubt += compared.unchecked;
    Ok(())
}

/// For smooth programs in `f64`. A routine may take another method for a batch, which rounds otherwise.
pub(super) fn check_by_tolerance(
    batched: &Program,
    looped: &Program,
    tally: &mut TransformTally,
) -> Result<(), String> {
    match (batched.numbers(), looped.numbers()) {
        (Err(batched), Err(looped))
            if [batched.kind(), looped.kind()].iter().all(|kind| kind.is_failed_check()) => {}
        (Err(error), _) => return Err(format!("vmap fails: {error}")),
        (_, Err(error)) => return Err(format!("vmap gives results, and a loop fails: {error}")),
        (_, Ok(wanted)) if !wanted.iter().all(Numbers::is_moderate) => tally.immoderate += 1,
        (Ok(given), Ok(wanted)) => {
            require_close("output", &given, &wanted)
                .map_err(|fault| format!("vmap differs from a loop: {fault}"))?;
            tally.batched_checked += wanted.iter().map(|output| output.parts.len() as u64).sum::<u64>();
        }
    }
    Ok(())
}
