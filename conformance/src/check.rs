//! Runs one case on a target, in each of the ways that the case asks for.

use fusewire::{DynArray, ErrorKind, Result, Target};
use itertools::Itertools;

use crate::compare::{compare, guarded, is_past_limits, read};
use crate::generate::{Case, Generated, trace_at_other_sizes};
use crate::matrix::{Verdict, cells};
use crate::oracle::expect;
use crate::trial::without;
use crate::{Tally, Trial};

/// Opens a target like the one that is being checked, with nothing in its caches.
pub(crate) type Reopen<'a> = &'a (dyn Fn() -> Result<Target> + Sync);

pub(crate) struct Mismatch {
    pub description: String,
    /// `None` if the fault is in the graph that a transformation gave, and not in how the target ran it.
    pub trial: Option<Trial>,
}

pub(crate) fn check(target: &Target, reopen: Reopen, case: &Case) -> Result<Tally, Box<Mismatch>> {
    let (device, mut tally) = (target.device(), Tally { cases: 1, ..Tally::default() });
    let program = Generated::new(case, &device.capabilities);
    program.operations.iter().for_each(|name| *tally.operations.entry(name).or_default() += 1);
    let fail = |description, trial| Box::new(Mismatch { description, trial: Some(trial) });
    let expectation = expect(device, |oracle| oracle.eval(&program.outputs))
        .map_err(|error| fail(format!("the oracle cannot run the program: {error}"), Trial::default()))?;
    // A traced program has a graph of its own.
    let as_run = || {
        let traced =
            case.traced.then(|| expect(device, |oracle| evaluate(oracle, case, &mut 0)).ok()).flatten();
        traced.map_or_else(|| expectation.program.clone(), |traced| traced.program)
    };
    let run = |target: Result<Target>, passes_off: &[String], tally: &mut Tally| {
        let failed = |description| fail(description, Trial::new(&as_run(), passes_off, false));
        let target = target.map_err(|error| failed(format!("the target does not open again: {error}")))?;
        let target = target.with_passes(without(target.passes(), passes_off));
        let outcome = guarded(|| read(&evaluate(&target, case, &mut tally.traced)?));
        if is_past_limits(&outcome, &target, target.passes(), as_run) {
            return Ok(Verdict::Unsupported);
        }
        compare(&expectation, outcome, tally).map(|()| Verdict::Passed).map_err(failed)
    };

    let verdict = run(Ok(target.clone()), &[], &mut tally)?;
    tally.unsupported = (verdict == Verdict::Unsupported).into();
    tally.matrix.record(cells(&expectation.program.0), verdict);
    if case.passes_off != 0 {
        let names = target.passes().names().enumerate();
        let off =
            names.filter(|(place, _)| case.passes_off >> (place % 8) & 1 == 1).map(|(_, name)| name.into());
        run(reopen(), &off.collect_vec(), &mut Tally::default())?;
        tally.rerun = 1;
    }
    if case.twinned {
        let trial = Trial::new(&expectation.program, &[], true);
        if let Some(description) = trial.mismatch(target).unwrap_or_else(|error| {
            (error.kind() != fusewire::ErrorKind::Unsupported).then(|| error.to_string())
        }) {
            return Err(fail(description, trial));
        }
    }
    Ok(tally)
}

fn evaluate(target: &Target, case: &Case, traced: &mut u64) -> Result<Vec<DynArray>> {
    let capabilities = &target.device().capabilities;
    // Arrays remember the sizes that the oracle computed for them, so the target gets its own.
    let program = Generated::new(case, capabilities);
    let inputs = program.inputs.iter().map(|input| input.array.clone()).collect_vec();
    let function = || trace_at_other_sizes(&inputs, |inputs| program.replay(case, capabilities, inputs));
    match case.traced.then(|| function()?.call(target, &inputs[..])) {
        // A function refuses sizes at which a computed extent would have to broadcast.
        Some(called) if !called.as_ref().is_err_and(|error| error.kind() == ErrorKind::Invalid) => {
            *traced = 1;
            called
        }
        _ => target.eval(&program.outputs),
    }
}
