//! Builds one step's local graph: first the windows from the results back, then the nodes from the sources on.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use fusewire_ir::graph::{Graph, Operation, Value};
use fusewire_ir::{DType, Scalar};
use indexmap::IndexSet;
use itertools::Itertools;

use super::axes::{Axes, Role};
use super::build::Builder;
use super::plan::{RankStep, Region, Slot, Source};
use super::reads::Read;
use super::steps::Steps;
use super::window::{Part, Window, coalesce, overlap};
use super::{Layout, bytes_of, shape_of, type_with};

/// A graph that one rank evaluates by itself, in the form that evaluators cache.
pub(crate) struct Local {
    pub graph: Graph,
    pub sizes: Vec<u64>,
    /// For each input, where it comes from and its bytes.
    pub inputs: Vec<(Source, usize)>,
}

impl Local {
    fn new(builder: Builder, outputs: Vec<Value>) -> Local {
        let Builder { mut graph, inputs } = builder;
        let inputs =
            inputs.into_iter().map(|(source, value)| (source, bytes_of(graph.type_of(value)) as usize));
        let inputs = inputs.collect();
        graph.outputs = outputs;
        Local { sizes: graph.generalise(), graph, inputs }
    }

    /// Cuts regions out of a rank's shares. Each comes with its array's layout and the rank's rows of it.
    pub fn cutting<'a>(pieces: impl Iterator<Item = (&'a Region, &'a Layout, Range<i64>)>) -> Local {
        let mut builder = Builder::default();
        let outputs = pieces.map(|(piece, layout, rows)| {
            let own = Region { slot: piece.slot, rows, across: Part::Whole };
            let share = builder.input(Source::Own(piece.slot), layout.dtype, &own.shape(layout));
            let mut indices = piece.across.position(layout.shape.len());
            let axis = layout.axis.expect("only a split array is cut");
            indices[axis] = &indices[axis] + (piece.rows.start - own.rows.start);
            builder.view(share, indices, &piece.shape(layout))
        });
        let outputs = outputs.collect();
        Local::new(builder, outputs)
    }
}

pub(super) struct StepBuilder<'a> {
    axes: &'a Axes<'a>,
    steps: &'a Steps,
    arrays: &'a [(Value, Layout)],
    stored: &'a HashMap<Value, Slot>,
    number: usize,
    builder: Builder,
    /// The parts that are wanted of each node that this step computes, and of each array that it is given.
    wanted: BTreeMap<Value, Vec<Part>>,
    wanted_stored: BTreeMap<Slot, Vec<Part>>,
    regions: IndexSet<Region>,
    /// The parts that have been built of each value.
    built: HashMap<Value, Vec<(Part, Value)>>,
}

impl<'a> StepBuilder<'a> {
    pub fn new(
        axes: &'a Axes<'a>,
        steps: &'a Steps,
        (arrays, stored): (&'a [(Value, Layout)], &'a HashMap<Value, Slot>),
        number: usize,
    ) -> StepBuilder<'a> {
        let (builder, wanted, wanted_stored, regions, built) = Default::default();
        StepBuilder { axes, steps, arrays, stored, number, builder, wanted, wanted_stored, regions, built }
    }

    /// The step that fills this rank's share of some slots.
    pub fn build(mut self, slots: &[Slot]) -> RankStep {
        let shares = slots.iter().filter_map(|&slot| Some((slot, self.share_of(slot)?))).collect_vec();
        let overwritten = shares.iter().find_map(|&(slot, _)| self.take_base(self.arrays[slot].0));
        for &(slot, part) in &shares {
            let value = self.arrays[slot].0;
            if self.is_joint(value) {
                self.wanted.insert(value.sibling(0), vec![part]);
            } else {
                self.want(value, part);
            }
        }
        let mut work = Vec::new();
        while let Some((value, parts)) = self.wanted.pop_last() {
            for part in Part::merged(&parts) {
                let reads = self.axes.own_reads(value, part);
                for (operand, read) in self.axes.graph.operands(value).into_iter().zip(&reads) {
                    read.part().into_iter().for_each(|part| self.want(operand, part));
                }
                work.push((value, part, reads));
            }
        }
        for (slot, parts) in std::mem::take(&mut self.wanted_stored) {
            self.fetch(slot, &parts);
        }
        for (value, part, reads) in work.into_iter().rev() {
            self.compute(value, part, &reads);
        }
        let outputs = shares.iter().map(|&(slot, part)| self.get(self.arrays[slot].0, part)).collect();
        RankStep {
            regions: self.regions.into_iter().collect(),
            local: Local::new(self.builder, outputs),
            results: shares.into_iter().map(|(slot, _)| slot).collect(),
            overwritten,
            loops: Vec::new(),
        }
    }

    /// If this step makes an update of a stored array, the share of that becomes the first input.
    fn take_base(&mut self, update: Value) -> Option<Slot> {
        let slot = self.slot_of(self.axes.overwritten(update).filter(|_| self.is_joint(update))?)?;
        let layout = &self.arrays[slot].1;
        let own = self.axes.splitter.own_part(layout.axis, &layout.shape)?;
        self.builder.input(Source::Own(slot), layout.dtype, &own.shape(&layout.shape));
        Some(slot)
    }

    /// Whether this is the step in which the ranks each do their share of a node with a role.
    fn is_joint(&self, value: Value) -> bool {
        self.steps.timings[value.index()].is_barrier && self.slot_of(value).is_none()
    }

    /// The slot that an earlier step has put a value in.
    fn slot_of(&self, value: Value) -> Option<Slot> {
        let is_earlier = self.steps.timings[value.index()].ready < self.number;
        self.stored.get(&value).copied().filter(|_| is_earlier || self.axes.role(value) == Role::Input)
    }

    fn share_of(&self, slot: Slot) -> Option<Part> {
        let ((value, layout), splitter) = (&self.arrays[slot], self.axes.splitter);
        let own = splitter.own_part(layout.axis, &layout.shape)?;
        if !self.is_joint(*value) {
            return Some(own);
        }
        let (axis, shape) = self.axes.divided(*value);
        splitter.own_part(axis, &shape)
    }

    fn want(&mut self, value: Value, part: Part) {
        if bytes_of(self.axes.graph.type_of(value)) == 0 {
            return;
        }
        match self.slot_of(value) {
            Some(slot) => self.wanted_stored.entry(slot).or_default().push(part),
            None => {
                let part = part.moved(|axis| self.axes.can_cut(value, axis).then_some(axis));
                self.wanted.entry(value.sibling(0)).or_default().push(part);
            }
        }
    }

    /// Asks for what this rank lacks of some parts of an array.
    fn fetch(&mut self, slot: Slot, parts: &[Part]) {
        let ((value, layout), splitter) = (&self.arrays[slot], self.axes.splitter);
        let Some((axis, extent)) = layout.axis.map(|axis| (axis, layout.shape[axis])) else { return };
        let own = splitter.share(extent, splitter.rank);
        if own == (0..extent) {
            return;
        }
        let (along, across): (Vec<Part>, Vec<Part>) =
            parts.iter().partition(|part| part.axis() == Some(axis));
        for across in Part::merged(&across) {
            let region = Region { slot, rows: 0..extent, across };
            let whole = self.fetched(region);
            self.built.entry(*value).or_default().push((across, whole));
            if across == Part::Whole {
                return;
            }
        }
        let runs = along.into_iter().flat_map(|part| match part {
            Part::Along(_, window) => window.runs().collect(),
            Part::Whole => Vec::new(),
        });
        let foreign = runs.flat_map(|run| [0..own.start, own.end..extent].map(|side| overlap(&run, &side)));
        self.regions.extend(coalesce(foreign).into_iter().map(|rows| Region {
            slot,
            rows,
            across: Part::Whole,
        }));
    }

    fn fetched(&mut self, region: Region) -> Value {
        let layout = &self.arrays[region.slot].1;
        let shape = region.shape(layout);
        self.builder.input(Source::Fetched(self.regions.insert_full(region).0), layout.dtype, &shape)
    }

    /// A local value that is exactly a part that was wanted.
    fn get(&mut self, value: Value, part: Part) -> Value {
        let (ty, slot) = (self.axes.graph.type_of(value), self.slot_of(value));
        if bytes_of(ty) == 0 {
            let zeros = Operation::Const(Scalar::zero(ty.dtype));
            return self.builder.graph.add(
                zeros,
                &[],
                type_with(ty.dtype, &part.shape(&shape_of(&self.axes.graph, value))),
            );
        }
        let value = slot.map_or(value, |slot| self.arrays[slot].0);
        let built = self.built.get(&value).into_iter().flatten();
        if let Some(&(held, local)) = built.into_iter().find(|(held, _)| held.contains(part)) {
            return self.builder.slice(local, held, part);
        }
        let slot = slot.expect("each part that is wanted of a node is built before its users");
        let (layout, splitter) = (&self.arrays[slot].1, self.axes.splitter);
        match (splitter.own_part(layout.axis, &layout.shape), part) {
            (Some(own), _) if own.contains(part) => {
                let share = self.builder.input(Source::Own(slot), layout.dtype, &own.shape(&layout.shape));
                self.builder.slice(share, own, part)
            }
            (_, Part::Along(axis, window)) => self.with_halos(slot, axis, window),
            _ => unreachable!("a whole array that is wanted is fetched"),
        }
    }

    /// A window on the split axis, from the rank's share and the regions that it fetches. Nothing is copied.
    fn with_halos(&mut self, slot: Slot, axis: usize, window: Window) -> Value {
        let (layout, splitter) = (&self.arrays[slot].1, self.axes.splitter);
        let own = Region { slot, rows: splitter.share(window.extent, splitter.rank), across: Part::Whole };
        let halos = self.regions.iter().filter(|region| region.slot == slot && region.across == Part::Whole);
        let holders = halos.cloned().chain([own.clone()]).collect_vec();
        let mut pieces = Vec::new();
        for (run, holder) in window.runs().cartesian_product(&holders) {
            let rows = overlap(&run, &holder.rows);
            if !rows.is_empty() {
                let source = match *holder == own {
                    true => self.builder.input(Source::Own(slot), layout.dtype, &own.shape(layout)),
                    false => self.fetched(holder.clone()),
                };
                let place = window.place_of(rows.start);
                pieces.push((place..place + rows.end - rows.start, source, rows.start - holder.rows.start));
            }
        }
        self.builder.join(pieces, axis)
    }

    fn compute(&mut self, value: Value, part: Part, reads: &[Read]) {
        let axes = self.axes;
        let sources = axes.graph.operands(value);
        let operands = sources.iter().zip(reads).map(|(&source, read)| match read.part() {
            Some(part) => self.get(source, part),
            None => self.builder.constant(Scalar::zero(DType::Bool)),
        });
        let operands = operands.collect_vec();
        let results = self.builder.node(axes, value, part, reads, operands);
        for (output, local) in results.into_iter().enumerate() {
            self.built.entry(value.sibling(output)).or_default().push((part, local));
        }
    }
}
