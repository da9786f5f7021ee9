//! Has a kernel compute an array from each cell that it stores, if the kernel stores every cell.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Consumer, Facts, Fuser, cell_width, cells_of, constant_value, offsets};
use crate::graph::tiled::Store;
use crate::index::{Expr, axes, flatten, unflatten};
use crate::stage::{ArrayId, Code, ScalarStep, Stage};

/// The search for a cycle gives up after this many stages, so that fusion stays linear in the graph's size.
const MAX_SEARCH: usize = 512;

impl Fuser<'_> {
    pub(super) fn fuse_consumers(&mut self, kernels: &[usize]) {
        let (mut sources, readers) = (self.sources(), self.readers());
        for &number in kernels {
            for (reader, consumer, cost) in self.candidates(number, &readers) {
                let (array, output) = (consumer.array, self.stage(number).results[consumer.output].1);
                let is_taken = !self.must_wait(reader, (number, output), &sources)
                    && self.take_over((number, reader), (output, cost), |kernel, results| {
                        kernel.consumers.push(consumer);
                        results.push((0, array));
                    });
                if is_taken {
                    sources.insert(array, number);
                    self.stages[reader] = None;
                }
            }
        }
    }

    /// The stages that could be a kernel's consumers, each with the cost of its copies.
    fn candidates(&self, number: usize, readers: &[Vec<usize>]) -> Vec<(usize, Consumer, u32)> {
        let outputs = self.stage(number).results.iter().enumerate();
        let pairs = outputs
            .flat_map(|(output, &(_, array))| readers[array].iter().map(move |&it| (output, array, it)));
        let pairs =
            pairs.filter(|&(.., reader)| self.stages[reader].as_ref().is_some_and(Stage::is_plain_map));
        let facts = std::cell::LazyCell::new(|| Facts::new(self.kernel(number), self.assumptions));
        let candidates = pairs.filter_map(|(output, array, reader)| {
            let (stage, shape) = (self.stage(reader), &self.all.arrays[array].ty.shape);
            let widths = [1, cell_width(shape)].into_iter().cartesian_product([1, cell_width(&stage.domain)]);
            let (width, elements) =
                widths.unique().find_map(|widths| Some((widths.0, self.by_cells(stage, array, widths)?)))?;
            let block = &facts.kernel.statements.block;
            let stores = facts.stores_in_cells(block, (Store::Output(output), shape), width)?;
            let cost = stage.cost.saturating_mul((stores / width * elements.len()) as u32);
            let consumer = Consumer { array: stage.results[0].1, output, width, elements };
            facts.fills(output, shape).then_some((reader, consumer, cost))
        });
        // One that reads two outputs waits for the other, so only its first place matters.
        candidates.unique_by(|&(reader, ..)| reader).collect()
    }

    /// A stage's code for each element of its cell, if that needs only the matching cell of the output.
    fn by_cells(
        &self,
        stage: &Stage,
        output: ArrayId,
        (width, own_width): (usize, usize),
    ) -> Option<Vec<Code>> {
        let ty = &self.all.arrays[output].ty;
        let (cells, own_cells) = (cells_of(&ty.shape, width), cells_of(&stage.domain, own_width));
        let (own_cell, cell) = (offsets(own_cells), offsets(cells));
        let (here, there) = (axes(own_cells.len()), unflatten(&cell, own_cells));
        let start = &own_cell * width as i64;
        let code = |element: i64| {
            let [here, there] = [&here, &there].map(|position| [&position[..], &[element.into()]].concat());
            let moved = |index: &Expr| self.assumptions.simplify(&index.at(&there), cells);
            let steps = stage.steps.iter().map(|step| match step {
                ScalarStep::Read(array, indices) if *array == output => {
                    let operand =
                        constant_value(&(flatten(indices, &ty.shape).at(&here) - &start), self.assumptions)?;
                    (0..width as i64)
                        .contains(&operand)
                        .then_some(ScalarStep::Operand(operand as usize, ty.dtype))
                }
                ScalarStep::Read(array, indices) => {
                    let own = indices.iter().map(|index| index.at(&here)).collect_vec();
                    let plain = self.in_step(*array, &own, [&own_cell, &cell]);
                    Some(ScalarStep::Read(
                        *array,
                        plain.unwrap_or_else(|| indices.iter().map(moved).collect()),
                    ))
                }
                ScalarStep::Position(expr, dtype) => Some(ScalarStep::Position(moved(expr), *dtype)),
                _ => Some(step.clone()),
            });
            Some(Code { steps: steps.collect::<Option<_>>()?, results: vec![stage.results[0].0] })
        };
        let [count, own_count] = [cells, own_cells].map(|shape| shape.iter().product::<Expr>());
        self.assumptions.equal(&count, &own_count).then(|| (0..own_width as i64).map(code).collect())?
    }

    /// Whether a stage needs anything from a kernel besides one output, directly or through other stages.
    fn must_wait(
        &self,
        reader: usize,
        (kernel, output): (usize, ArrayId),
        sources: &FxHashMap<ArrayId, usize>,
    ) -> bool {
        let operands = |number: usize| self.stage(number).reads().map(|(array, _)| array);
        let (mut pending, mut seen) =
            (operands(reader).filter(|&array| array != output).collect_vec(), FxHashSet::default());
        while let Some(array) = pending.pop() {
            let Some(&source) = sources.get(&array) else { continue };
            if source == kernel || seen.len() > MAX_SEARCH {
                return true;
            }
            if seen.insert(source) {
                pending.extend(operands(source));
            }
        }
        false
    }
}
