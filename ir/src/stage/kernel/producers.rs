//! Has a kernel compute an operand where it reads it, if that repeats little work.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Facts, Fuser, UserKernel, cell_width, cells_of, constant_value, offsets};
use crate::graph::tiled::{Formula, Statement};
use crate::index::{Expr, flatten};
use crate::stage::{ArrayId, Code, Placement, ScalarStep, Stage};

/// The reads of each element that count as one: halos and ragged tiles add some.
const MAX_READS: i64 = 2;

impl Fuser<'_> {
    pub(super) fn fuse_producers(&mut self, kernels: &[usize]) {
        let (sources, readers) = (self.sources(), self.readers());
        let mut needed: FxHashSet<ArrayId> = self.all.roots().collect();
        let mut fused = FxHashSet::default();
        for &number in kernels {
            let operands = self.stage(number).reads().map(|(array, _)| array).unique();
            let maps = operands.filter_map(|array| Some((array, *sources.get(&array)?)));
            let maps = maps.filter(|&(_, source)| self.stage(source).is_plain_map()).collect_vec();
            if maps.is_empty() {
                continue;
            }
            let facts = Facts::new(self.kernel(number), self.assumptions);
            let costs = maps.into_iter().filter_map(|(array, source)| {
                let is_private = readers[array] == [number] && !needed.contains(&array);
                let cost = match self.only_reshapes(self.stage(source)) {
                    true => 0,
                    false => self
                        .copies(&facts, array)
                        .filter(|_| is_private)?
                        .saturating_mul(self.stage(source).cost),
                };
                Some((array, source, cost))
            });
            for (array, source, cost) in costs.collect_vec() {
                let code = Arc::new(self.producer(self.stage(source)));
                if self.take_over((number, source), (array, cost), |kernel, _| {
                    _ = kernel.producers.insert(array, code)
                }) {
                    fused.insert(source);
                }
            }
        }
        for number in (0..self.stages.len()).rev() {
            let array = self.stage(number).results[0].1;
            if fused.contains(&number) && !needed.contains(&array) {
                self.all.arrays[array].placement = Placement::Register;
                self.remove(number);
            } else {
                needed.extend(self.stage(number).reads().map(|(array, _)| array));
            }
        }
    }

    fn producer(&self, Stage { domain, steps, results, .. }: &Stage) -> Code {
        let own = [1, cell_width(domain)]
            .into_iter()
            .dedup()
            .map(|width| offsets(cells_of(domain, width)))
            .collect_vec();
        let mut steps = steps.clone();
        for step in &mut steps {
            if let ScalarStep::Read(array, indices) = step
                && let Some(plain) = own.iter().find_map(|offset| self.in_step(*array, indices, [offset; 2]))
            {
                *indices = plain;
            }
        }
        Code { steps, results: vec![results[0].0] }
    }

    /// Whether a stage copies each element to the same offset, so that any number of reads can do without it.
    fn only_reshapes(&self, stage: &Stage) -> bool {
        let [ScalarStep::Read(source, indices)] = &stage.steps[..] else { return false };
        let distance = flatten(indices, &self.all.arrays[*source].ty.shape) - offsets(&stage.domain);
        constant_value(&distance, self.assumptions) == Some(0)
    }

    /// The places at which a kernel reads an array, if it reads each element about once.
    fn copies(&self, facts: &Facts, array: ArrayId) -> Option<u32> {
        let (kernel, reads) = (facts.kernel, facts.reads_of(array) as i64);
        let tiles = facts.tiles.iter().product::<Expr>();
        let allowed = self.all.arrays[array].ty.elements() * MAX_READS;
        // One tile is free, or a small array would never qualify.
        let is_once = !reads_in_loop(kernel, array)
            && self.assumptions.at_most((tiles - 1) * reads * kernel.items() as i64, allowed);
        is_once.then_some(reads as u32)
    }
}

fn reads_in_loop(kernel: &UserKernel, array: ArrayId) -> bool {
    let mut repeated = FxHashSet::default();
    note_repeated(&kernel.statements.block, false, &mut repeated);
    kernel.formulas.iter().enumerate().any(|(formula, Code { steps, .. })| {
        let loops =
            repeated.contains(&formula) || steps.iter().any(|step| matches!(step, ScalarStep::Enter { .. }));
        loops && steps.iter().any(|step| matches!(step, ScalarStep::Read(own, _) if *own == array))
    })
}

/// Collects the formulas that are used in loops.
fn note_repeated(block: &[Statement], is_in_loop: bool, repeated: &mut FxHashSet<Formula>) {
    for statement in block {
        if is_in_loop {
            repeated.extend(statement.formulas());
        }
        if let Statement::For { variables, .. } = statement {
            repeated.extend(variables.iter().map(|variable| variable.next));
        }
        note_repeated(statement.block(), is_in_loop || matches!(statement, Statement::For { .. }), repeated);
    }
}
