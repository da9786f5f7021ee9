//! A user's kernel as a stage, and the element-wise work around it that it takes over.
//!
//! In `kernel(x * w) * k`, the first product becomes a *producer*, which the kernel computes wherever it would have read
//! it. The second becomes a *consumer*, which it computes wherever it stores an element. Both rest on what `facts` and
//! `effects` prove about the kernel's indices: a kernel can promise nothing.

mod consumers;
mod effects;
mod facts;
mod producers;

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use self::effects::cell_width;
pub(crate) use self::effects::{has_atomics, writes};
pub(crate) use self::facts::Facts;
use super::limits::scalar_budget;
use super::{Array, ArrayId, Code, MAX_KERNEL_COST, Refusal, ScalarStep, Sink, Stage, Stages, Standalone};
use crate::Capabilities;
use crate::graph::tiled::Statements;
use crate::index::{Assumptions, Atom, Expr, IndexOp, Var, axes, flatten, unflatten};

/// Fused work is copied for every read or store. This limits all those copies together.
const MAX_FUSED_COST: u32 = 4 * MAX_KERNEL_COST;

#[derive(Clone, Debug)]
pub(crate) struct UserKernel {
    pub extent: Vec<Expr>,
    pub statements: Arc<Statements>,
    pub formulas: Vec<Code>,
    /// For each array that is computed where it is read, its code over the axes whose extent is not the constant 1.
    pub producers: FxHashMap<ArrayId, Arc<Code>>,
    /// Their arrays follow the kernel's own outputs among the stage's results.
    pub consumers: Vec<Consumer>,
}

/// An array that is computed from one of a kernel's outputs, a cell at a time. A cell is one element, or all of a short
/// last axis, such as the parts of a complex number. Both arrays have the same number of cells, in the same order.
#[derive(Clone, Debug)]
pub(crate) struct Consumer {
    pub array: ArrayId,
    /// The number of the output.
    pub output: usize,
    /// The elements in a cell of the output.
    pub width: usize,
    /// The code for each element of its own cell. It runs at a position in the output, whose cell is its operands.
    pub elements: Vec<Code>,
}

impl UserKernel {
    pub fn new(extent: Vec<Expr>, statements: Arc<Statements>, formulas: Vec<Code>) -> UserKernel {
        UserKernel { extent, statements, formulas, producers: FxHashMap::default(), consumers: Vec::new() }
    }

    /// The number of tiles along each axis.
    pub fn tiles(&self) -> Vec<Expr> {
        let sides = self.extent.iter().zip(&self.statements.tile);
        sides.map(|(extent, &side)| extent.div_ceil(i64::from(side))).collect()
    }

    /// The work-items in a tile.
    pub fn items(&self) -> usize {
        self.statements.tile.iter().product::<u32>() as usize
    }

    fn fused_steps(&self) -> impl Iterator<Item = &ScalarStep> {
        let consumed = self.consumers.iter().flat_map(|consumer| &consumer.elements);
        self.producers.values().map(|code| &**code).chain(consumed).flat_map(|code| &code.steps)
    }
}

impl Stage {
    fn user_kernel(&self) -> Option<&UserKernel> {
        if let Sink::Standalone(Standalone::Kernel(kernel)) = &self.sink { Some(kernel) } else { None }
    }

    /// Whether it only computes each element of one array, with no loop.
    fn is_plain_map(&self) -> bool {
        matches!(self.sink, Sink::Store) && self.results.len() == 1 && !self.has_loop()
    }
}

/// Gives the stages that are left. A kernel that has taken a consumer may read the results of later ones.
pub(super) fn fuse(
    all: &mut Stages,
    stages: Vec<Stage>,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Vec<Stage> {
    let kernels = stages.iter().positions(|stage| stage.user_kernel().is_some()).collect_vec();
    if kernels.is_empty() {
        return stages;
    }
    let mut fuser = Fuser { all, capabilities, assumptions, stages: stages.into_iter().map(Some).collect() };
    fuser.fuse_producers(&kernels);
    fuser.fuse_consumers(&kernels);
    fuser.stages.into_iter().flatten().collect()
}

struct Fuser<'a> {
    all: &'a mut Stages,
    capabilities: &'a Capabilities,
    assumptions: &'a Assumptions,
    /// `None` for one that a kernel has taken over.
    stages: Vec<Option<Stage>>,
}

impl Fuser<'_> {
    fn stage(&self, number: usize) -> &Stage {
        self.stages[number].as_ref().expect("it has not been taken over")
    }

    fn kernel(&self, number: usize) -> &UserKernel {
        self.stage(number).user_kernel().expect("it is a kernel's stage")
    }

    fn numbered(&self) -> impl Iterator<Item = (usize, &Stage)> {
        self.stages.iter().enumerate().filter_map(|(number, stage)| Some((number, stage.as_ref()?)))
    }

    /// The stage that computes each array.
    fn sources(&self) -> FxHashMap<ArrayId, usize> {
        let results =
            self.numbered().map(|(number, stage)| stage.results.iter().map(move |&(_, it)| (it, number)));
        results.flatten().collect()
    }

    /// The stages that read each array.
    fn readers(&self) -> Vec<Vec<usize>> {
        let mut readers = vec![Vec::new(); self.all.arrays.len()];
        for (number, stage) in self.numbered() {
            stage.reads().map(|(array, _)| array).unique().for_each(|array| readers[array].push(number));
        }
        readers
    }

    /// Plain indices for a read that keeps in step with the offset `from`, as cells or as elements. They follow the
    /// offset `to`, with none of the divisions that reshapes leave, and show which reads can be joined.
    fn in_step(&self, array: ArrayId, indices: &[Expr], [from, to]: [&Expr; 2]) -> Option<Vec<Expr>> {
        let shape = &self.all.arrays[array].ty.shape;
        [1, cell_width(shape) as i64].into_iter().dedup().find_map(|width| {
            let distance = constant_value(&(flatten(indices, shape) - from * width), self.assumptions)?;
            Some(unflatten(&(to * width + distance), shape))
        })
    }

    /// Makes a kernel do another stage's work at some cost, if it can hold that. `link` is the array that joins the
    /// two, and `attach` gives the kernel the code.
    fn take_over(
        &mut self,
        (number, other): (usize, usize),
        (link, cost): (ArrayId, u32),
        attach: impl FnOnce(&mut UserKernel, &mut Vec<(usize, ArrayId)>),
    ) -> bool {
        let mut joined = self.stage(number).clone();
        let Sink::Standalone(Standalone::Kernel(kernel)) = &mut joined.sink else { return false };
        attach(kernel, &mut joined.results);
        joined.cost = joined.cost.saturating_add(cost);
        joined.steps.extend(self.stage(other).steps.iter().filter_map(|step| match step {
            ScalarStep::Read(array, _) => Some(ScalarStep::Read(*array, Vec::new())),
            ScalarStep::Host(..) => Some(step.clone()),
            _ => None,
        }));
        joined.steps.retain(|step| !matches!(step, ScalarStep::Read(array, _) if *array == link));
        if !fits(&joined, &self.all.arrays, self.capabilities) {
            return false;
        }
        let [own, taken] = [number, other].map(|number| self.stage(number).results[0].1);
        let lines = [own, taken].into_iter().filter_map(|array| self.all.origins.get(&array));
        let lines = lines.flatten().cloned().unique().collect();
        self.all.origins.insert(own, lines);
        self.stages[number] = Some(joined);
        true
    }

    /// Drops a stage that kernels have taken over.
    fn remove(&mut self, number: usize) {
        let node = self.all.arrays[self.stage(number).results[0].1].node;
        self.all.refusals.retain(|refusal| !matches!(refusal, Refusal::Inline(own, _) if *own == node));
        self.stages[number] = None;
    }
}

/// Whether a kernel's stage is within the limits on code, buffers and scalars.
fn fits(stage: &Stage, arrays: &[Array], capabilities: &Capabilities) -> bool {
    let kernel = stage.user_kernel().expect("it is a kernel's stage");
    let results = stage.results.iter().map(|&(_, array)| array);
    let buffers = stage.reads().map(|(array, _)| array).chain(results).unique().collect_vec();
    let shapes = buffers.iter().chain(kernel.producers.keys()).flat_map(|&array| &arrays[array].ty.shape);
    let mut sizes = FxHashSet::default();
    for expr in shapes.chain(&kernel.extent).chain(kernel.fused_steps().flat_map(ScalarStep::indices)) {
        expr.for_each_atom(&mut |atom| {
            sizes.extend(matches!(atom, Atom::Var(Var::Size(_))).then(|| atom.clone()))
        });
    }
    let scalars = stage.steps.iter().filter(|step| matches!(step, ScalarStep::Host(..))).unique().count();
    stage.cost <= MAX_FUSED_COST
        && buffers.len() <= capabilities.max_buffers
        && scalars + sizes.len() <= scalar_budget(capabilities)
}

/// The extents that count a shape's cells.
fn cells_of(shape: &[Expr], width: usize) -> &[Expr] {
    &shape[..shape.len() - usize::from(width > 1)]
}

/// Each element's row-major offset in a shape.
fn offsets(shape: &[Expr]) -> Expr {
    flatten(&axes(shape.len()), shape)
}

/// The value of an expression, if that is the same at every position. Reshapes leave divisions that cancel, and strides
/// that are equal only at these sizes.
fn constant_value(expr: &Expr, assumptions: &Assumptions) -> Option<i64> {
    let expr = expr.rewrite(&mut |atom| match atom {
        Atom::Call(IndexOp::Mod, a, b) if !a.is_size() && a.is_cheap_to_repeat() => {
            Some(a - a.div_floor(b) * b)
        }
        _ => None,
    });
    let mut strides: BTreeMap<Vec<Expr>, Expr> = BTreeMap::new();
    for term in expr.terms() {
        let (sizes, varying): (Vec<_>, Vec<_>) =
            term.factors().iter().cloned().map(Expr::from).partition(Expr::is_size);
        let stride = strides.entry(varying).or_default();
        *stride = &*stride + sizes.iter().product::<Expr>() * term.coefficient();
    }
    strides.values().all(|stride| assumptions.equal(stride, &0.into())).then(|| expr.constant_term())
}
