//! Chains that go a row at a time, as a softmax can: each group needs only its own row of those before it.

use super::chain::{Block, Context};
use super::{Blocking, Combiner, Group, Reason, Sink, Stage};
use crate::Family;
use crate::index::{Expr, Var, axes, flatten};

/// A shorter row does not fill a CPU's vectors.
const MIN_CPU_ROW: i64 = 24;

/// A smaller matrix stays in the cache, whichever way it is read.
const MIN_TURNED_ELEMENTS: i64 = 1 << 16;

const MIN_ORDERED_SUBGROUP: u32 = 32;

#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// The bytes that are kept for each element of a row.
    kept_bytes: usize,
}

/// Whether all that the group does is to store elements, and to reduce or scan rows by built-in operations.
fn goes_by_rows(group: &Group, context: &Context) -> bool {
    let Some(length) = group.domain().last() else { return false };
    let along_rows = |combiner: &Combiner, marked: &[bool]| {
        combiner.op.is_some() && !marked[..marked.len() - 1].contains(&true)
    };
    let Context { capabilities, assumptions, .. } = context;
    let is_scannable =
        || capabilities.subgroup_size > 1 && assumptions.at_most(length, capabilities.max_team_scan());
    let by_rows = |stage: &Stage| match &stage.sink {
        Sink::Reduce(combiner, reduced) => along_rows(combiner, reduced),
        Sink::Scan(combiner, scanned) => along_rows(combiner, scanned) && is_scannable(),
        other => matches!(other, Sink::Store),
    };
    // Each of a work-item's runs goes through the team apart, which takes too much shared memory without shuffles.
    let keeps_order = |stage: &Stage| {
        !stage.is_chained()
            && (capabilities.family == Family::Cpu || capabilities.subgroup_size >= MIN_ORDERED_SUBGROUP)
    };
    let suits =
        |stage: &Stage| !stage.stacks && !stage.has_loop() && (!stage.is_ordered() || keeps_order(stage));
    group.all_stages().all(|stage| suits(stage) && by_rows(stage)) && !goes_down_columns(group, context)
}

/// Whether the group's rows are the columns of a large matrix, which is better read in its own order.
fn goes_down_columns(group: &Group, context: &Context) -> bool {
    let domain = group.domain();
    let last = Var::Axis(domain.len() as u32 - 1);
    let is_turned = |indices: &[Expr]| {
        let Some((column, rows)) = indices.split_last() else { return false };
        rows.iter().any(|row| row.mentions(|var| var == last))
            && column.mentions(|var| matches!(var, Var::Axis(_)))
            && !column.mentions(|var| var == last)
    };
    group.stages.iter().flat_map(Stage::reads).any(|(_, indices)| is_turned(indices))
        && context
            .assumptions
            .at_most(context.capabilities.grain(MIN_TURNED_ELEMENTS), domain.iter().product::<Expr>())
}

impl Block for Rows {
    const MAY_ESCAPE: bool = true;

    fn ending_in(last: &Group, context: &Context) -> Option<Rows> {
        goes_by_rows(last, context).then_some(Rows { kept_bytes: 0 })
    }

    fn with(&self, producer: &Group, members: &[&Group], context: &Context) -> Result<Rows, Reason> {
        let domain = members[0].domain();
        if producer.domain() != domain
            || (producer.reduced_axes().is_none() && !producer.scans())
            || !goes_by_rows(producer, context)
        {
            return Err(Reason::OtherElements);
        }
        let (length, rows) = domain.split_last().expect("it has rows");
        let mut kept_bytes = self.kept_bytes;
        for array in producer.results() {
            let per_element = producer.elements().any(|own| own == array);
            let (ty, shape) = (&context.arrays[array].ty, if per_element { domain } else { rows });
            let mut reads =
                members.iter().flat_map(|member| member.reads()).filter(|read| read.0 == array).peekable();
            kept_bytes += if per_element && reads.peek().is_some() { ty.dtype.bytes() } else { 0 };
            if !reads.all(|(_, indices)| flatten(indices, &ty.shape) == flatten(&axes(shape.len()), shape)) {
                return Err(Reason::OtherElements);
            }
        }
        let Context { capabilities, assumptions, .. } = context;
        let stages = || members.iter().copied().chain([producer]).flat_map(Group::all_stages);
        let cost = stages().map(|stage| i64::from(stage.cost)).sum();
        let least = if capabilities.family == Family::Cpu { capabilities.grain(MIN_CPU_ROW) } else { 0 };
        let is_reread = || {
            let [many, longest] = (context.room.reread_rows)(capabilities);
            kept_bytes == 0
                && (capabilities.family == Family::Cpu || !stages().any(Stage::is_ordered))
                && !members.iter().chain([&producer]).any(|group| group.scans())
                && assumptions.at_most(length, longest)
                && assumptions.at_most(many, rows.iter().product::<Expr>())
        };
        let fits = assumptions.at_most(least, length)
            && (assumptions.at_most(length, (context.room.max_row)(capabilities, cost, kept_bytes))
                || is_reread());
        if fits { Ok(Rows { kept_bytes }) } else { Err(Reason::RowLength) }
    }

    fn finish(self) -> Blocking {
        Blocking::Rows
    }
}
