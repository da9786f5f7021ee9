//! Picks each kernel's index type.
//!
//! A graph may need 64 bits for an array that is never stored, such as all the products of a matrix product. A kernel
//! uses 32 if its own arrays, counts and indices fit.

use crate::DType;
use crate::error::{Error, Result};
use crate::index::{Atom, Expr};
use crate::lower::Lowering;
use crate::schedule::Scheduler;
use crate::stage::{Array, Chain, Group, Placement, ScalarStep, Sink, Stage, Standalone, select_axes};

/// Under this, a sum of two magnitudes still fits an `i32`.
const LIMIT: i64 = (1 << 30) - 1;

pub fn schedule(scheduler: &mut Scheduler, chain: Chain, lowering: &mut Lowering) -> Result<()> {
    let is_loop = matches!(chain.groups[0].stages[0].sink, Sink::Standalone(Standalone::Repeat(_)));
    scheduler.index_type = lowering.index_type;
    if lowering.index_type == DType::I32 || is_loop {
        return scheduler.chain(chain, lowering);
    }
    if chain.groups.iter().all(|group| group_fits(scheduler, group)) {
        let (arrays, kernels, steps) =
            (scheduler.arrays.len(), scheduler.kernels.len(), scheduler.steps.len());
        let choices = scheduler.choices.len();
        scheduler.index_type = DType::I32;
        scheduler.chain(chain.clone(), lowering)?;
        if scheduler.arrays[arrays..].iter().all(|temporary| array_fits(scheduler, temporary)) {
            return Ok(());
        }
        scheduler.arrays.truncate(arrays);
        scheduler.kernels.truncate(kernels);
        scheduler.steps.truncate(steps);
        scheduler.choices.truncate(choices);
    }
    widen(scheduler)?;
    scheduler.chain(chain, lowering)
}

/// For a schedule that is about to make an array that may be longer than any in the graph.
pub fn widen_for(scheduler: &mut Scheduler, elements: Expr) -> Result<()> {
    if scheduler.assumptions.at_most(elements, LIMIT) { Ok(()) } else { widen(scheduler) }
}

fn widen(scheduler: &mut Scheduler) -> Result<()> {
    if !scheduler.capabilities.types.contains(&DType::I64) {
        return Err(Error::Unsupported(
            "2^30 elements or more need i64 indices, which the device lacks".into(),
        ));
    }
    scheduler.index_type = DType::I64;
    Ok(())
}

fn array_fits(scheduler: &Scheduler, array: &Array) -> bool {
    array.placement == Placement::Register || scheduler.assumptions.at_most(array.ty.elements(), LIMIT)
}

fn group_fits(scheduler: &Scheduler, group: &Group) -> bool {
    let counts = match group.reduced_axes() {
        Some(reduced) => [false, true].map(|wanted| select_axes(group.domain(), reduced, wanted)).into(),
        None => vec![group.domain().to_vec()],
    };
    let mut arrays = group.reads().map(|(array, _)| array).chain(group.results());
    counts.iter().all(|shape| scheduler.assumptions.at_most(shape.iter().product::<Expr>(), LIMIT))
        && group.all_stages().all(|stage| stage_fits(scheduler, stage))
        && arrays.all(|array| array_fits(scheduler, &scheduler.arrays[array]))
}

/// A polynomial may wrap on the way to its result, but the operands of a function may not.
fn stage_fits(scheduler: &Scheduler, stage: &Stage) -> bool {
    let in_range = |index: &Expr| scheduler.assumptions.within(index, &stage.domain, -LIMIT, LIMIT);
    let mut fits = !matches!(stage.sink, Sink::Standalone(Standalone::Kernel(_)));
    for step in stage.all_steps() {
        fits &= !matches!(step, ScalarStep::Index(_, _, extent) if !in_range(extent));
        for index in step.indices() {
            index.for_each_atom(&mut |atom| {
                fits &= !matches!(atom, Atom::Call(_, a, b) if !(in_range(a) && in_range(b)))
            });
        }
    }
    fits
}
