//! Puts dependent groups into one kernel, which works through them a row or a tile at a time.
//!
//! A chain grows backwards from its last group, and runs where that group would have.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::limits::{Room, check_limits};
use super::rows::Rows;
use super::tiles::Tiling;
use super::{Array, ArrayId, Blocking, Chain, Group, Placement, Reason, Refusal, Stage, Stages};
use crate::Capabilities;
use crate::index::Assumptions;

/// What a way of blocking may look at.
pub(super) struct Context<'a> {
    pub arrays: &'a [Array],
    pub capabilities: &'a Capabilities,
    pub room: Room,
    pub assumptions: &'a Assumptions,
}

/// A way to cut the groups of a chain into blocks that depend on no other block.
pub(super) trait Block: Sized {
    /// Whether the arrays of a group that joins may be needed after the kernel too.
    const MAY_ESCAPE: bool;

    /// `None` if no chain of this kind can end in the group.
    fn ending_in(last: &Group, context: &Context) -> Option<Self>;

    /// Puts a group before the members, of which the last to run is the first listed.
    fn with(&self, producer: &Group, members: &[&Group], context: &Context) -> Result<Self, Reason>;

    fn finish(self) -> Blocking;
}

struct Chainer<'a> {
    context: Context<'a>,
    groups: &'a [Group],
    producers: FxHashMap<ArrayId, usize>,
    readers: Vec<Vec<usize>>,
    roots: FxHashSet<ArrayId>,
    /// For each group, the last of its chain.
    ends: Vec<usize>,
    refusals: Vec<(usize, usize, Reason)>,
}

pub(super) fn chain(
    all: &mut Stages,
    groups: Vec<Group>,
    capabilities: &Capabilities,
    room: Room,
    assumptions: &Assumptions,
) {
    let mut chainer = Chainer {
        context: Context { arrays: &all.arrays, capabilities, room, assumptions },
        groups: &groups,
        producers: FxHashMap::default(),
        readers: vec![Vec::new(); all.arrays.len()],
        roots: all.roots().collect(),
        ends: (0..groups.len()).collect(),
        refusals: Vec::new(),
    };
    for (number, group) in groups.iter().enumerate() {
        chainer.producers.extend(group.results().map(|array| (array, number)));
        group.reads().map(|(array, _)| array).unique().for_each(|array| chainer.readers[array].push(number));
    }
    let mut blockings = FxHashMap::default();
    for last in (0..groups.len()).rev() {
        if chainer.ends[last] == last {
            let blocking = chainer.grow::<Rows>(last).or_else(|| chainer.grow::<Tiling>(last));
            blockings.extend(blocking.map(|blocking| (last, blocking)));
        }
    }

    let inside = chainer.producers.iter().filter(|&(&array, &group)| {
        all.arrays[array].placement == Placement::Memory && !chainer.escapes(array, chainer.ends[group])
    });
    let inside = inside.map(|(&array, _)| array).collect_vec();
    let Chainer { ends, producers, refusals, .. } = chainer;
    let end_of: FxHashMap<_, _> =
        producers.iter().map(|(&array, &group)| (all.arrays[array].node, ends[group])).collect();
    let node = |group: usize| all.arrays[groups[group].stages[0].results[0].1].node;
    all.refusals.extend(
        refusals.into_iter().map(|(first, second, reason)| Refusal::Merge(node(first), node(second), reason)),
    );
    all.refusals.retain(
        |refusal| !matches!(refusal, Refusal::Merge(first, second, _) if end_of[first] == end_of[second]),
    );
    inside.into_iter().for_each(|array| all.arrays[array].placement = Placement::Block);

    let ordered = groups.into_iter().zip(ends).sorted_by_key(|&(_, end)| end).chunk_by(|&(_, end)| end);
    let chains = ordered.into_iter().map(|(end, groups)| Chain {
        groups: groups.map(|(group, _)| group).collect(),
        blocking: blockings.remove(&end).unwrap_or(Blocking::Whole),
    });
    all.chains = chains.collect();
}

impl Chainer<'_> {
    fn escapes(&self, array: ArrayId, end: usize) -> bool {
        self.roots.contains(&array) || self.readers[array].iter().any(|&reader| self.ends[reader] != end)
    }

    fn producers_of(&self, group: usize) -> impl Iterator<Item = usize> {
        let producers =
            self.groups[group].reads().filter_map(|(array, _)| self.producers.get(&array).copied());
        producers.filter(move |&producer| producer != group)
    }

    /// Later producers are tried first, so that all of a group's readers are settled before it is.
    fn grow<B: Block>(&mut self, last: usize) -> Option<Blocking> {
        let mut waiting: BTreeSet<usize> =
            self.producers_of(last).filter(|&group| self.ends[group] == group).collect();
        waiting.first()?;
        let (mut block, mut members) =
            (B::ending_in(&self.groups[last], &self.context)?, vec![&self.groups[last]]);
        while let Some(next) = waiting.pop_last() {
            let producer = &self.groups[next];
            let readers = || {
                producer.results().flat_map(|array| &self.readers[array]).filter(|&&reader| reader != next)
            };
            if readers().any(|&reader| self.ends[reader] < last) {
                continue;
            }
            self.ends[next] = last;
            match self.join(&block, producer, &members, last) {
                Ok(longer) => {
                    block = longer;
                    members.push(producer);
                    waiting.extend(self.producers_of(next).filter(|&group| self.ends[group] == group));
                }
                Err(reason) => {
                    self.ends[next] = next;
                    self.refusals.extend((reason != Reason::OtherElements).then_some((next, last, reason)));
                }
            }
        }
        (members.len() > 1).then(|| block.finish())
    }

    fn join<B: Block>(
        &self,
        block: &B,
        producer: &Group,
        members: &[&Group],
        last: usize,
    ) -> Result<B, Reason> {
        if !B::MAY_ESCAPE && producer.results().any(|array| self.escapes(array, last)) {
            return Err(Reason::OtherElements);
        }
        let longer = block.with(producer, members, &self.context)?;
        let stages: Vec<&Stage> =
            members.iter().copied().chain([producer]).flat_map(Group::all_stages).collect();
        check_limits(
            &stages,
            |array| self.escapes(array, last),
            self.context.capabilities,
            self.context.room,
        )?;
        Ok(longer)
    }
}
