//! A group as a loop nest: reads are flat offsets, and axes that can be walked as one are one.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::index::{Assumptions, Atom, Expr, IndexOp, Var, axes, flatten};
use crate::schedule::Split;
use crate::stage::{
    Array, ArrayId, Code, Combiner, Group, MAX_KERNEL_COST, MAX_LIGHT_COST, MAX_SHORT_AXIS, ScalarStep, Sink,
    Stage, select_axes,
};

/// A guess at the trips of a per-element loop, for sharing out work.
const TYPICAL_TRIPS: i64 = 32;

/// The [layout](super::emit::Window::layout) of each array that is read through a window.
pub type Layouts = FxHashMap<ArrayId, Expr>;

/// The indices of all stages, the epilogue's too, are over `domain`, which has at least one axis.
#[derive(Clone)]
pub struct Nest {
    pub domain: Vec<Expr>,
    /// The axes that are reduced or scanned.
    pub reduced: Vec<bool>,
    pub stages: Vec<Stage>,
    pub epilogue: Vec<Stage>,
}

/// A nest without its edge rules, which is valid where each index is in `0..extent`.
pub struct Interior {
    pub nest: Nest,
    pub conditions: Vec<(Expr, Expr)>,
}

impl Nest {
    pub fn new(group: Group, arrays: &[Array]) -> Nest {
        Nest::with_layouts(group, arrays, &Layouts::default()).collapsed()
    }

    /// Joins the axes that can be walked as one.
    pub fn collapsed(mut self) -> Nest {
        (1..self.domain.len()).rev().for_each(|inner| self.try_collapse(inner));
        self
    }

    /// A nest over the group's own axes.
    pub fn with_layouts(group: Group, arrays: &[Array], layouts: &Layouts) -> Nest {
        let domain = if group.domain().is_empty() { vec![1.into()] } else { group.domain().to_vec() };
        let scanned = if let Sink::Scan(_, axis) = &group.stages[0].sink { Some(&axis[..]) } else { None };
        let reduced =
            group.reduced_axes().or(scanned).map_or_else(|| vec![false; domain.len()], <[bool]>::to_vec);
        let mut nest = Nest { domain, reduced, stages: group.stages, epilogue: group.epilogue };
        for step in nest.stages.iter_mut().chain(&mut nest.epilogue).flat_map(|stage| &mut stage.steps) {
            if let ScalarStep::Read(array, indices) = step {
                let shape = &arrays[*array].ty.shape;
                let position = indices
                    .iter()
                    .zip(shape)
                    .filter(|(_, extent)| **extent != 1)
                    .map(|(index, _)| index.clone());
                *indices = vec![match layouts.get(array) {
                    Some(layout) => layout.at(&position.collect_vec()),
                    None => flatten(indices, shape),
                }];
            }
        }
        let kept = nest.kept(&axes(nest.domain.len()));
        nest.epilogue.iter_mut().flat_map(Stage::indices_mut).for_each(|index| *index = index.at(&kept));
        nest
    }

    /// Joins an axis with the one before it, if every index uses them only as one flat position.
    fn try_collapse(&mut self, inner: usize) {
        let outer = inner - 1;
        let mut flat = axes(self.domain.len());
        (flat[outer], flat[inner]) = (0.into(), Expr::axis(outer) * &self.domain[inner] + Expr::axis(inner));
        let unchanged = self.all_stages().flat_map(Stage::indices).all(|index| index.at(&flat) == *index);
        if unchanged && self.reduced[outer] == self.reduced[inner] {
            let mut renamed = axes(self.domain.len() - 1);
            renamed.insert(outer, 0.into());
            self.map_indices(|index| index.at(&renamed));
            self.domain[outer] = self.domain.remove(inner) * &self.domain[outer];
            self.reduced.remove(inner);
        }
    }

    fn all_stages(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().chain(&self.epilogue)
    }

    pub fn map_indices(&mut self, change: impl Fn(&Expr) -> Expr) {
        let stages = self.stages.iter_mut().chain(&mut self.epilogue);
        stages.flat_map(Stage::indices_mut).for_each(|index| *index = change(index));
    }

    /// The entries for axes that are not reduced.
    pub fn kept(&self, items: &[Expr]) -> Vec<Expr> {
        select_axes(items, &self.reduced, false)
    }

    /// The entries for axes that are reduced.
    pub fn folded(&self, items: &[Expr]) -> Vec<Expr> {
        select_axes(items, &self.reduced, true)
    }

    /// The position whose kept and reduced parts are given.
    pub fn position(&self, kept: &[Expr], folded: &[Expr]) -> Vec<Expr> {
        let mut parts = [kept.iter(), folded.iter()];
        self.reduced
            .iter()
            .map(|&reduced| parts[usize::from(reduced)].next().cloned().unwrap_or_default())
            .collect()
    }

    /// The number of results of each reduction.
    pub fn outputs(&self) -> Expr {
        self.kept(&self.domain).iter().product()
    }

    pub fn combiners(&self) -> impl Iterator<Item = &Combiner> {
        self.stages.iter().filter_map(|stage| stage.sink.combiner())
    }

    /// The results of the combiners, in order.
    pub fn accumulated(&self) -> impl Iterator<Item = ArrayId> {
        let combining = self.stages.iter().filter(|stage| stage.sink.combiner().is_some());
        combining.flat_map(|stage| &stage.results).map(|&(_, array)| array)
    }

    pub fn commutes(&self) -> bool {
        self.combiners().all(|combiner| combiner.commutes)
    }

    /// Whether its totals must keep the [reproducible order](crate::tree).
    pub fn is_ordered(&self) -> bool {
        self.stages.iter().any(Stage::is_ordered)
    }

    /// See [`Stage::is_chained`]. Such a stage is alone in its nest.
    pub fn is_chained(&self) -> bool {
        self.stages[0].is_chained()
    }

    /// The terms in each result.
    pub fn terms(&self) -> Expr {
        self.folded(&self.domain).iter().product()
    }

    /// Whether it is work on all pairs, which reads nothing by both a result and a term.
    pub fn is_of_pairs(&self) -> bool {
        let moves = |index: &Expr, reduced: bool| {
            index.mentions(|var| {
                matches!(var, Var::Value(_))
                    || matches!(var, Var::Axis(axis) if self.reduced[axis as usize] == reduced)
            })
        };
        self.reads().all(|(_, index)| !(moves(index, true) && moves(index, false)))
    }

    /// Whether every stage combines, so that a point may be computed twice.
    pub fn stores_nothing(&self) -> bool {
        self.combiners().count() == self.stages.len()
    }

    /// Whether copies of a point's code are worth their length. A heavier point hides its own memory latency.
    pub fn is_light(&self) -> bool {
        !self.has_loop() && self.cost() <= MAX_LIGHT_COST.into()
    }

    pub fn has_loop(&self) -> bool {
        self.stages.iter().any(Stage::has_loop)
    }

    /// The size of the code for one point, in additions.
    pub fn cost(&self) -> i64 {
        self.stages.iter().map(|stage| i64::from(stage.cost)).sum()
    }

    /// The time for one point, in additions.
    pub fn work(&self) -> i64 {
        self.cost() * if self.has_loop() { TYPICAL_TRIPS } else { 1 }
    }

    pub fn stacks(&self) -> bool {
        self.stages[0].stacks
    }

    /// Constant strides let neighbouring components be read and written together.
    pub fn with_pinned_sizes(mut self, assumptions: &Assumptions) -> Nest {
        self.map_indices(|index| assumptions.with_pinned(index));
        self.domain.iter_mut().for_each(|extent| *extent = assumptions.with_pinned(extent));
        self
    }

    /// The extent of a last axis, such as a pixel's channels, that is worth unrolling.
    pub fn short_axis(&self) -> Option<i64> {
        let [_, .., last] = &self.domain[..] else { return None };
        let small = |&extent: &i64| {
            self.stacks()
                || (extent <= MAX_SHORT_AXIS && extent * self.cost() <= 2 * i64::from(MAX_KERNEL_COST))
        };
        last.as_constant().filter(small)
    }

    /// Splits off the points where no edge rule whose index passes `eligible` has any effect.
    pub fn interior(&self, eligible: impl Fn(&Expr) -> bool) -> Option<Interior> {
        let mut conditions = IndexSet::new();
        let mut nest = self.clone();
        for index in nest.stages.iter_mut().flat_map(Stage::indices_mut) {
            *index = index.rewrite(&mut |atom| {
                let Atom::Call(edge, inner, extent) = atom else { return None };
                let known_early = !inner.is_size() && !inner.mentions(|var| matches!(var, Var::Value(_)));
                let inside = edge.when_inside(inner).filter(|_| known_early && eligible(inner))?;
                conditions.insert((inner.clone(), extent.clone()));
                Some(inside)
            });
        }
        (!conditions.is_empty()).then(|| Interior { nest, conditions: conditions.into_iter().collect() })
    }

    /// Takes the division out of wraps and reflections that stray less than one extent.
    pub fn with_cheap_edges(mut self, assumptions: &Assumptions) -> Nest {
        let domain = self.domain.clone();
        self.map_indices(|index| {
            index.rewrite(&mut |atom| {
                let Atom::Call(edge @ (IndexOp::Wrap | IndexOp::Mirror), index, extent) = atom else {
                    return None;
                };
                let near = !index.is_size()
                    && index.is_cheap_to_repeat()
                    && assumptions.within(index, &domain, extent * -1, extent * 2 - 1);
                let inside = |index: Expr| index.call(IndexOp::Inside, extent);
                near.then(|| match edge {
                    IndexOp::Wrap => index + (inside(index + extent) - inside(index - extent)) * extent,
                    _ => index.at_least(index * -1 - 1).at_most(extent * 2 - 1 - index),
                })
            })
        });
        self
    }

    /// Shows, in the form of each size that is a multiple of `factor`, that it is one.
    pub fn with_multiples(mut self, factor: i64, assumptions: &Assumptions) -> Nest {
        let show = |size: Expr| assumptions.divides(factor, &size).then(|| size.div_floor(factor) * factor);
        self.map_indices(|index| {
            index.rewrite(&mut |atom| {
                matches!(atom, Atom::Var(Var::Size(_))).then(|| show(atom.clone().into()))?
            })
        });
        let is_long = |axis: &usize| !self.reduced[*axis] && self.domain[*axis].as_constant().is_none();
        let last_kept = (1..self.domain.len()).rfind(is_long);
        for axis in last_kept.into_iter().chain([self.domain.len() - 1]).dedup() {
            self.domain[axis] = show(self.domain[axis].clone()).unwrap_or_else(|| self.domain[axis].clone());
        }
        self
    }

    /// A nest that stores the results of some code, whose indices are over `domain`.
    pub fn storing(code: Code, arrays: &[ArrayId], domain: Vec<Expr>) -> Nest {
        let cost = code.steps.iter().filter(|step| !matches!(step, ScalarStep::Const(_))).count() as u32 + 1;
        let results = code.results.into_iter().zip(arrays.iter().copied()).collect();
        let stages = vec![Stage {
            domain: domain.clone(),
            steps: code.steps,
            sink: Sink::Store,
            results,
            cost,
            stacks: false,
        }];
        Nest { stages, reduced: vec![false; domain.len()], domain, epilogue: Vec::new() }
    }

    pub fn results(&self) -> impl Iterator<Item = ArrayId> {
        self.stages.iter().flat_map(|stage| &stage.results).map(|&(_, array)| array)
    }

    /// The flat reads of all the stages.
    pub fn reads(&self) -> impl Iterator<Item = (ArrayId, &Expr)> {
        self.stages.iter().flat_map(|stage| &stage.steps).filter_map(|step| match step {
            ScalarStep::Read(array, indices) => Some((*array, &indices[0])),
            _ => None,
        })
    }

    /// Whether a point reads what the next one along an axis reads too.
    pub fn shares_reads(&self, axis: usize) -> bool {
        let mut next = axes(self.domain.len());
        next[axis] = &next[axis] + 1;
        let reads: FxHashSet<_> = self.reads().collect();
        reads.iter().any(|&(array, index)| {
            Some(index.at(&next)).is_some_and(|moved| moved != *index && reads.contains(&(array, &moved)))
        })
    }

    /// A nest whose stages each read whole arrays and pass them to a sink, as pairs of operand and result.
    pub fn reading(
        stages: &[(Sink, Vec<(ArrayId, ArrayId)>)],
        domain: Vec<Expr>,
        reduced: Vec<bool>,
    ) -> Nest {
        let offset = flatten(&axes(domain.len()), &domain);
        let stages = stages.iter().map(|(sink, arrays)| Stage {
            domain: domain.clone(),
            steps: arrays.iter().map(|&(from, _)| ScalarStep::Read(from, vec![offset.clone()])).collect(),
            sink: sink.clone(),
            results: arrays.iter().map(|&(_, to)| to).enumerate().collect(),
            cost: 1 + sink.combiner().map_or(0, |combiner| combiner.combine.steps.len() as u32),
            stacks: false,
        });
        Nest { stages: stages.collect(), domain, reduced, epilogue: Vec::new() }
    }

    /// A nest that applies this one's combiners to other arrays. A scan stays a scan, and the rest reduce.
    pub fn over_arrays(
        &self,
        from: &[ArrayId],
        to: &[ArrayId],
        domain: Vec<Expr>,
        reduced: Vec<bool>,
    ) -> Nest {
        let mut arrays = from.iter().copied().zip(to.iter().copied());
        let stages = self.stages.iter().filter_map(|stage| {
            let sink = if matches!(stage.sink, Sink::Scan(..)) { Sink::Scan } else { Sink::Reduce };
            Some((
                sink(stage.sink.combiner()?.clone(), reduced.clone()),
                arrays.by_ref().take(stage.results.len()).collect(),
            ))
        });
        Nest::reading(&stages.collect_vec(), domain, reduced)
    }

    /// The nest that reduces the partial results of this one, and then runs its epilogue.
    pub fn second_pass(&self, split: &Split) -> Option<Nest> {
        if split.is_whole() {
            return None;
        }
        let kept = self.kept(&self.domain);
        let reduced = split.arrange(true, vec![false; kept.len()]);
        let domain = split.arrange(split.parts.clone(), kept);
        let mut nest = self.over_arrays(&split.partials, &self.accumulated().collect_vec(), domain, reduced);
        let renamed = self.position(&nest.kept(&axes(nest.domain.len())), &[]);
        nest.epilogue = self.epilogue.clone();
        nest.epilogue.iter_mut().flat_map(Stage::indices_mut).for_each(|index| *index = index.at(&renamed));
        Some(nest)
    }
}
