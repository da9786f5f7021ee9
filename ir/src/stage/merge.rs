//! Joins stages into groups, largest saving first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::{Room, check_limits};
use super::{Array, ArrayId, Group, Placement, Product, Reason, Refusal, Sink, Stage, Stages, select_axes};
use crate::Capabilities;
use crate::index::{Expr, axes, flatten};

/// The search for a cycle gives up after this many groups, so that merging stays linear in the graph's size.
const MAX_SEARCH: usize = 512;

/// A group, as numbers of stages in the order that they were built.
#[derive(Clone, Default)]
struct Members {
    stages: Vec<usize>,
    epilogue: Vec<usize>,
}

impl Members {
    fn all(&self) -> impl Iterator<Item = usize> {
        self.stages.iter().chain(&self.epilogue).copied()
    }
}

struct Merger<'a> {
    arrays: &'a [Array],
    capabilities: &'a Capabilities,
    room: Room,
    stages: Vec<Stage>,
    producers: FxHashMap<ArrayId, usize>,
    readers: Vec<Vec<usize>>,
    roots: FxHashSet<ArrayId>,
    group_of: Vec<usize>,
    groups: Vec<Members>,
}

pub(super) fn merge(
    all: &mut Stages,
    stages: Vec<Stage>,
    capabilities: &Capabilities,
    room: Room,
) -> Vec<Group> {
    let mut merger = Merger {
        arrays: &all.arrays,
        capabilities,
        room,
        producers: FxHashMap::default(),
        readers: vec![Vec::new(); all.arrays.len()],
        roots: all.roots().collect(),
        group_of: (0..stages.len()).collect(),
        groups: (0..stages.len())
            .map(|stage| Members { stages: vec![stage], epilogue: Vec::new() })
            .collect(),
        stages,
    };
    for (number, stage) in merger.stages.iter().enumerate() {
        merger.producers.extend(stage.results.iter().map(|&(_, array)| (array, number)));
        stage.reads().map(|(array, _)| array).unique().for_each(|array| merger.readers[array].push(number));
    }
    let mut refused = Vec::new();
    for (first, second) in merger.candidates() {
        if let Err(reason) = merger.try_merge(merger.group_of[first], merger.group_of[second]) {
            refused.push((first, second, reason));
        }
    }
    let node = |stage: usize| all.arrays[merger.stages[stage].results[0].1].node;
    refused.retain(|&(first, second, _)| merger.group_of[first] != merger.group_of[second]);
    all.refusals.extend(
        refused.into_iter().map(|(first, second, reason)| Refusal::Merge(node(first), node(second), reason)),
    );

    let in_registers = merger.producers.iter().filter(|&(&array, &stage)| {
        !merger.escapes(array, |reader| merger.group_of[reader] == merger.group_of[stage])
    });
    let in_registers = in_registers.map(|(&array, _)| array).collect_vec();
    let groups = merger.into_groups();
    in_registers.iter().for_each(|&array| all.arrays[array].placement = Placement::Register);
    let fused: FxHashSet<u32> = in_registers.iter().map(|&array| all.arrays[array].node).collect();
    all.refusals.retain(|refusal| !matches!(refusal, Refusal::Inline(node, _) if fused.contains(node)));
    groups
}

impl Merger<'_> {
    /// Pairs of stages that touch the same array, which would then be moved once less.
    fn candidates(&self) -> Vec<(usize, usize)> {
        let mut pairs = Vec::new();
        for (array, readers) in self.readers.iter().enumerate() {
            // The order need not be exact, so it goes by nominal sizes and needs no guard.
            let ty = &self.arrays[array].ty;
            let bytes = (ty.elements() * ty.dtype.bytes() as i64).evaluate_with(&|_| 1000);
            if let Some(&producer) = self.producers.get(&array) {
                pairs.extend(readers.iter().map(|&reader| (bytes.saturating_mul(2), producer, reader)));
            }
            let mut latest = FxHashMap::default();
            for &reader in readers.iter().filter(|&&reader| self.stages[reader].merges()) {
                pairs.extend(
                    latest
                        .insert(&self.stages[reader].domain, reader)
                        .map(|earlier| (bytes, earlier, reader)),
                );
            }
        }
        pairs.sort_by_key(|&(bytes, first, second)| (Reverse(bytes), first, second));
        pairs.into_iter().map(|(_, first, second)| (first, second)).unique().collect()
    }

    fn try_merge(&mut self, first: usize, second: usize) -> Result<(), Reason> {
        if first == second {
            return Ok(());
        }
        let (a, b) = (&self.groups[first], &self.groups[second]);
        if ![a, b].iter().all(|group| self.stages[group.stages[0]].merges()) {
            return Err(Reason::Alone);
        }
        let joined =
            self.side_by_side(a, b).or_else(|| self.as_epilogue(a, b)).ok_or(Reason::DifferentDomains)?;
        self.check_reads(&joined)?;
        if joined.stages.len() > 1 && joined.stages.iter().any(|&stage| self.is_product(&self.stages[stage]))
        {
            return Err(Reason::Product);
        }
        let stages = joined.all().map(|stage| &self.stages[stage]).collect_vec();
        check_limits(
            &stages,
            |array| self.escapes(array, |reader| joined.all().contains(&reader)),
            self.capabilities,
            self.room,
        )?;
        if self.has_detour(first, second) || self.has_detour(second, first) {
            return Err(Reason::Cycle);
        }
        joined.all().for_each(|stage| self.group_of[stage] = first);
        (self.groups[first], self.groups[second]) = (joined, Members::default());
        Ok(())
    }

    fn domain(&self, group: &Members) -> &[Expr] {
        &self.stages[group.stages[0]].domain
    }

    fn reduced_axes(&self, group: &Members) -> Option<&[bool]> {
        group.stages.iter().find_map(|&stage| self.stages[stage].reduced_axes())
    }

    fn side_by_side(&self, a: &Members, b: &Members) -> Option<Members> {
        let same_axes = [a, b].into_iter().filter_map(|group| self.reduced_axes(group)).all_equal();
        (same_axes && self.domain(a) == self.domain(b)).then(|| Members {
            stages: in_order(&a.stages, &b.stages),
            epilogue: in_order(&a.epilogue, &b.epilogue),
        })
    }

    fn as_epilogue(&self, a: &Members, b: &Members) -> Option<Members> {
        let kept = select_axes(self.domain(a), self.reduced_axes(a)?, false);
        (self.reduced_axes(b).is_none() && self.domain(b) == kept)
            .then(|| Members { stages: a.stages.clone(), epilogue: in_order(&a.epilogue, &b.stages) })
    }

    /// Within a group, a stage may read only the element that was just computed at its own position.
    fn check_reads(&self, group: &Members) -> Result<(), Reason> {
        let once_per_result = |stage: usize| group.epilogue.contains(&stage);
        for reader in group.all() {
            let stage = &self.stages[reader];
            let here = flatten(&axes(stage.domain.len()), &stage.domain);
            for (array, indices) in stage.reads() {
                let Some(&producer) =
                    self.producers.get(&array).filter(|producer| group.all().contains(producer))
                else {
                    continue;
                };
                let ready_late =
                    once_per_result(producer) || matches!(self.stages[producer].sink, Sink::Reduce(..));
                if ready_late != once_per_result(reader)
                    || flatten(indices, &self.arrays[array].ty.shape) != here
                {
                    return Err(Reason::OtherElements);
                }
            }
        }
        Ok(())
    }

    fn escapes(&self, array: ArrayId, is_member: impl Fn(usize) -> bool) -> bool {
        self.roots.contains(&array) || !self.readers[array].iter().all(|&reader| is_member(reader))
    }

    fn is_product(&self, stage: &Stage) -> bool {
        let has_its_shape = |reduced| Product::find(stage, &stage.domain, reduced, self.arrays).is_some();
        stage.is_chained() || (!stage.is_ordered() && stage.reduced_axes().is_some_and(has_its_shape))
    }

    fn successors(&self, group: usize) -> impl Iterator<Item = usize> {
        let arrays = self.groups[group].all().flat_map(|stage| &self.stages[stage].results);
        let readers = arrays.flat_map(|&(_, array)| &self.readers[array]);
        readers.map(|&reader| self.group_of[reader]).filter(move |&next| next != group)
    }

    /// Whether `to` depends on `from` through a third group.
    fn has_detour(&self, from: usize, to: usize) -> bool {
        let mut pending = self.successors(from).filter(|&next| next != to).collect_vec();
        let mut seen = FxHashSet::default();
        while let Some(group) = pending.pop() {
            if group == to || seen.len() > MAX_SEARCH {
                return true;
            }
            if seen.insert(group) {
                pending.extend(self.successors(group));
            }
        }
        false
    }

    /// Orders the groups by their dependences, and otherwise as the graph was written.
    fn into_groups(self) -> Vec<Group> {
        let live = || (0..self.groups.len()).filter(|&group| !self.groups[group].stages.is_empty());
        let mut waiting_for = vec![0; self.groups.len()];
        live().flat_map(|group| self.successors(group)).for_each(|next| waiting_for[next] += 1);
        let mut ready: BinaryHeap<_> = live().filter(|&group| waiting_for[group] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(group)) = ready.pop() {
            order.push(group);
            for next in self.successors(group) {
                waiting_for[next] -= 1;
                ready.extend((waiting_for[next] == 0).then_some(Reverse(next)));
            }
        }
        let mut stages = self.stages.into_iter().map(Some).collect_vec();
        let mut take =
            |numbers: &[usize]| numbers.iter().filter_map(|&number| stages[number].take()).collect();
        let groups = order.into_iter().map(|group| &self.groups[group]);
        groups.map(|group| Group { stages: take(&group.stages), epilogue: take(&group.epilogue) }).collect()
    }
}

fn in_order(a: &[usize], b: &[usize]) -> Vec<usize> {
    a.iter().merge(b).copied().collect()
}
