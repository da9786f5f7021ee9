//! Finds reductions that are shaped like a matrix product, whatever their operations.
//!
//! Such a stage joins values that do not depend on the result's column with values that do not depend on its row,
//! so a block of results can share them.

use itertools::Itertools;

use super::{Array, Code, MAX_SHORT_AXIS, ScalarStep, Stage, StepId};
use crate::DType;
use crate::index::{Expr, Var};

/// Each of these is repeated for every result of a block.
const MAX_INNER_STEPS: usize = 16;
const MAX_OPERANDS: usize = 4;
const MAX_ACCUMULATORS: usize = 2;

/// A reduction, cut into three pieces of code.
pub(crate) struct Product {
    /// The axes of the result's rows and of its columns. Other axes that are kept count whole products.
    pub axes: [usize; 2],
    /// What depends on the row but not the column, and the reverse. This code does depend on the position.
    pub sides: [Code; 2],
    /// The types of the sides' results.
    pub types: [Vec<DType>; 2],
    /// Its operands are the results of both sides, and it gives the values to reduce.
    pub inner: Code,
}

/// Keeps the steps that `results` need, at their own numbers.
fn slice(steps: &[ScalarStep], results: Vec<StepId>) -> Code {
    let mut needed = vec![false; steps.len()];
    results.iter().for_each(|&step| needed[step] = true);
    for (id, step) in steps.iter().enumerate().rev() {
        if needed[id] {
            step.uses().into_iter().for_each(|used| needed[used] = true);
        }
    }
    let steps = steps
        .iter()
        .zip(needed)
        .map(|(step, needed)| if needed { step.clone() } else { ScalarStep::Const(0.into()) });
    Code { steps: steps.collect(), results }
}

fn types_of(steps: &[ScalarStep], arrays: &[Array]) -> Vec<DType> {
    let mut types: Vec<DType> = Vec::new();
    for step in steps {
        types.push(match step {
            ScalarStep::Const(constant) => constant.dtype(),
            ScalarStep::Host(_, dtype) | ScalarStep::Position(_, dtype) => *dtype,
            ScalarStep::Apply(op, args) => op.returns(types[args[args.len() - 1]]),
            ScalarStep::Read(array, _) => arrays[*array].ty.dtype,
            ScalarStep::Index(index, ..) | ScalarStep::Branch(index) => types[*index],
            other => unreachable!("{other} is not in a stage without loops"),
        });
    }
    types
}

impl Code {
    /// The part of a side's code that reads arrays.
    pub fn reads_alone(&self) -> Code {
        slice(&self.steps, self.steps.iter().positions(|step| matches!(step, ScalarStep::Read(..))).collect())
    }
}

impl Stage {
    /// For each step, whether it depends on the position along an axis. The stage has no loop.
    pub fn varies_along(&self, axis: usize) -> Vec<bool> {
        let mut varies: Vec<bool> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let mentions =
                step.indices().iter().any(|index| index.mentions(|var| var == Var::Axis(axis as u32)));
            varies.push(mentions || step.uses().iter().any(|&used| varies[used]));
        }
        varies
    }
}

impl Product {
    pub fn find(stage: &Stage, domain: &[Expr], reduced: &[bool], arrays: &[Array]) -> Option<Product> {
        let (columns, rows) = reduced.iter().positions(|&is| !is).rev().next_tuple()?;
        let axes = [rows, columns];
        let is_short =
            |&axis: &usize| domain[axis].as_constant().is_some_and(|extent| extent <= MAX_SHORT_AXIS);
        if stage.reduced_axes().is_none()
            || stage.has_loop()
            || axes.iter().any(is_short)
            || stage.results.len() > MAX_ACCUMULATORS
        {
            return None;
        }
        let [by_row, by_column] = axes.map(|axis| stage.varies_along(axis));
        let varies = by_row.into_iter().zip(by_column).map(<[bool; 2]>::from).collect_vec();
        let joint = varies.iter().positions(|&varies| varies == [true; 2]).collect_vec();
        let results = stage.results.iter().map(|&(step, _)| step).collect_vec();
        if joint.len() > MAX_INNER_STEPS
            || !joint.iter().all(|&step| matches!(stage.steps[step], ScalarStep::Apply(..)))
        {
            return None;
        }
        let operands =
            joint.iter().flat_map(|&step| stage.steps[step].uses()).chain(results.iter().copied()).unique();
        let operands = operands.filter(|step| {
            !joint.contains(step)
                && !matches!(stage.steps[*step], ScalarStep::Const(_) | ScalarStep::Host(..))
        });
        let (right, left): (Vec<_>, Vec<_>) = operands.partition(|&step| varies[step][1]);
        if joint.is_empty() || left.len() + right.len() > MAX_OPERANDS {
            return None;
        }
        let (mut steps, types) = (stage.steps.clone(), types_of(&stage.steps, arrays));
        for (number, &step) in left.iter().chain(&right).enumerate() {
            steps[step] = ScalarStep::Operand(number, types[step]);
        }
        Some(Product {
            axes,
            types: [&left, &right].map(|side| side.iter().map(|&step| types[step]).collect()),
            sides: [left, right].map(|side| slice(&stage.steps, side)),
            inner: slice(&steps, results),
        })
    }
}
