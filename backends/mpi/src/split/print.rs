//! A plan in words, for `explain`.

use std::fmt::{self, Write};

use itertools::Itertools;

use super::plan::{RankStep, Region, Slot, SplitPlan};
use super::{Part, Splitter, type_with};

impl SplitPlan {
    /// Its notes, and those of its loops.
    pub fn all_notes(&self) -> Vec<String> {
        let loops = self.steps.iter().flat_map(|step| &step.loops);
        let inside = loops.flat_map(|inner| {
            inner.body.all_notes().into_iter().map(|note| format!("in the loop {}, {note}", inner.origin))
        });
        self.notes.iter().cloned().chain(inside).collect()
    }

    /// A note for each array that this rank fetches all of.
    pub(super) fn whole_fetches(&self, splitter: Splitter) -> Vec<String> {
        let regions = self.steps.iter().flat_map(|step| &step.regions);
        let notes = regions.filter_map(|region| {
            let (value, layout) = &self.arrays[region.slot];
            let ty = type_with(layout.dtype, &layout.shape);
            // Partial results have a row for each rank, and are no news.
            let is_whole = region.rows.end > splitter.ranks as i64 && region.shape(layout) == layout.shape;
            is_whole.then(|| format!("this rank gathers all of {value}: {ty}"))
        });
        notes.unique().collect()
    }

    /// Each step with its title, those in loops too.
    pub fn titled_steps(&self, place: &str) -> Vec<(String, &RankStep)> {
        let mut titled = Vec::new();
        for (number, step) in self.steps.iter().enumerate() {
            titled.push((format!("step {number}{place}"), step));
            for inner in &step.loops {
                titled.extend(inner.body.titled_steps(&format!(" of the loop {}{place}", inner.origin)));
            }
        }
        titled
    }

    pub fn describe(&self, splitter: Splitter) -> String {
        let mut text = self.all_notes().into_iter().map(|note| note + "\n").collect();
        self.print(&mut text, splitter, "").expect("a string takes any text");
        text
    }

    fn print(&self, text: &mut String, splitter: Splitter, indent: &str) -> fmt::Result {
        for &(number, slot) in &self.inputs {
            writeln!(text, "{indent}input {number} is {}", self.held(slot, splitter))?;
        }
        for (number, step) in self.steps.iter().enumerate() {
            writeln!(text, "{indent}step {number}")?;
            for region in &step.regions {
                writeln!(text, "{indent}  fetch {}", self.fetched(region))?;
            }
            for &slot in &step.results {
                writeln!(text, "{indent}  compute {}", self.held(slot, splitter))?;
            }
            for inner in &step.loops {
                writeln!(text, "{indent}  on each trip of the loop {}", inner.origin)?;
                inner.body.print(text, splitter, &format!("{indent}    "))?;
            }
        }
        Ok(())
    }

    fn held(&self, slot: Slot, splitter: Splitter) -> String {
        let (value, layout) = &self.arrays[slot];
        let part = layout.axis.map_or("whole".into(), |axis| {
            format!("{:?} of axis {axis}", splitter.share(layout.shape[axis], splitter.rank))
        });
        format!("{value}: {}, {part}", type_with(layout.dtype, &layout.shape))
    }

    fn fetched(&self, region: &Region) -> String {
        let (value, layout) = &self.arrays[region.slot];
        let rows = layout.axis.filter(|&axis| region.rows != (0..layout.shape[axis]));
        let rows = rows.map(|axis| format!("{:?} of axis {axis}", region.rows));
        let across = match region.across {
            Part::Along(axis, window) => Some(format!("{window} of axis {axis}")),
            Part::Whole => None,
        };
        let part = rows.into_iter().chain(across).pad_using(1, |_| "whole".into()).join(", ");
        format!(
            "{value}: {}, {part} ({} bytes)",
            type_with(layout.dtype, &layout.shape),
            region.bytes(layout)
        )
    }
}
