//! A case's program, as far as it has been transformed.

use fastrand::Rng;
use fusewire::Target;
use fusewire::ir::Capabilities;
use itertools::Itertools;

use super::case::{Plan, Transform};
use super::derivatives::Derivatives;
use super::program::{Chosen, Program, cotangents};
use super::{TransformTally, Transformations, batches};
use crate::compare::guarded;
use crate::generate::{Case, Generated, Input};

const LANES: [usize; 6] = [1, 2, 2, 3, 3, 5];

/// A failure shows the program's graph if that has no more lines than this.
const MAX_SHOWN_LINES: usize = 150;

pub(super) struct Subject<'a> {
    pub program: Program<'a>,
    pub recipes: Vec<&'static str>,
    original: Program<'a>,
    is_smooth: bool,
    with: Transformations,
    rng: Rng,
    /// Each transformation so far, and the inputs that it took.
    applied: Vec<(Transform, Chosen)>,
}

impl<'a> Subject<'a> {
    pub fn new(
        case: &'a Case,
        plan: &Plan,
        capabilities: &'a Capabilities,
        with: Transformations,
    ) -> Subject<'a> {
        let generated = Generated::new(case, capabilities);
        let recipes = generated.operations.clone();
        let program = Program::new(generated, case, capabilities);
        let (original, rng) = (program.clone(), Rng::with_seed(plan.seed));
        Subject { program, recipes, original, is_smooth: case.smooth, with, rng, applied: Vec::new() }
    }

    pub fn is_traced(&self) -> bool {
        self.applied.iter().any(|(transform, _)| *transform == Transform::Trace)
    }

    fn choose(&mut self, transform: Transform) -> Option<Chosen> {
        let chosen = match transform {
            Transform::Batch => Chosen::to_batch(&self.program, &mut self.rng)?,
            _ => Chosen::to_differentiate(&self.program, &mut self.rng)?,
        };
        self.applied.push((transform, chosen.clone()));
        Some(chosen)
    }

    /// The program with a first axis on the chosen inputs, and how long that is.
    fn with_lanes(&mut self, chosen: &Chosen) -> (Program<'a>, usize) {
        let lanes = LANES[self.rng.usize(..LANES.len())];
        (self.program.with_lanes(chosen, lanes, &mut self.rng), lanes)
    }

    /// A program that does not suit the transformation stays as it is.
    pub fn apply(&mut self, transform: Transform) -> Result<(), String> {
        if transform == Transform::Trace {
            if let Some(traced) =
                self.program.traced().map_err(|error| format!("it cannot be traced: {error}"))?
            {
                self.applied.push((transform, Chosen::all(&traced)));
                self.program = traced;
            }
            return Ok(());
        }
        let Some(chosen) = self.choose(transform) else { return Ok(()) };
        self.program = match transform {
            Transform::Forward => {
                self.program.forward(self.with, &chosen, &self.program.tangents(&chosen, &mut self.rng))
            }
            Transform::Reverse => {
                let types =
                    self.program.output_types().map_err(|error| format!("the program fails: {error}"))?;
                self.program.reverse(self.with, &chosen, &cotangents(types, &mut self.rng))
            }
            _ => self.with_lanes(&chosen).0.batched(self.with, &chosen),
        };
        Ok(())
    }

    /// Checks a transformation of the program on the reference interpreter. Either derivative checks both.
    pub fn check(&mut self, transform: Transform) -> Result<TransformTally, String> {
        let mut tally = TransformTally::default();
        let is_composed = self.applied.iter().any(|(inner, _)| *inner != Transform::Trace);
        let Some(chosen) = self.choose(transform) else { return Ok(tally) };
        let is_batch = transform == Transform::Batch;
        let (checked, rules) = fusewire::rules_used(|| match is_batch {
            true => self.check_batch(&chosen, &mut tally),
            false => {
                let derivatives = Derivatives { program: &self.program, chosen: &chosen, with: self.with };
                derivatives.check(&mut self.rng, &mut tally)
            }
        });
        checked?;
        // An inner transformation of the other kind is on both sides of the comparison, so its rules are not judged.
        if tally.tangents_checked + tally.batched_checked > 0 {
            tally.rules.extend(rules.into_iter().filter(|(mode, _)| (*mode == "batch") == is_batch));
        }
        let (batched, differentiated) = (is_batch.into(), (!is_batch).into());
        Ok(TransformTally { batched, differentiated, composed: is_composed.into(), ..tally })
    }

    fn check_batch(&mut self, chosen: &Chosen, tally: &mut TransformTally) -> Result<(), String> {
        let (program, lanes) = self.with_lanes(chosen);
        let check = if self.is_smooth { batches::check_by_tolerance } else { batches::check_by_oracle };
        check(&program.batched(self.with, chosen), &program.looped(chosen, lanes), tally)?;
        if tally.batched_checked > 0 {
            let steered = |input: Input| input.steers.filter(|_| input.lanes_differ());
            let differing = chosen.of(&program.inputs).into_iter().filter_map(steered);
            tally.rules.extend(differing.map(|what| ("batch", what.name().to_owned())));
        }
        Ok(())
    }

    /// The program as it was generated, what has been done to it, and then the fault.
    pub fn describe(&self, fault: &str) -> String {
        let explained = guarded(|| Target::named("reference")?.explain(self.original.outputs()));
        let graph = explained.map(|explained| explained.graph.to_string()).ok();
        let graph = graph.filter(|graph| graph.lines().count() <= MAX_SHOWN_LINES).unwrap_or_default();
        let inputs = self.original.inputs.iter().map(|input| format!("{}{:?}", input.dtype, input.shape));
        let applied = self.applied.iter().map(|(transform, chosen)| format!("{transform:?} of {chosen}"));
        format!(
            "{graph}inputs: {}\nrecipes: {}\ntransformations: {}\n{fault}",
            inputs.format(", "),
            self.recipes.join(", "),
            applied.format(", then ")
        )
    }
}
