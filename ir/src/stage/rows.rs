//! Chains that go a row at a time, as a softmax can: each group needs only its own row of those before it.

use super::chain::{Block, Context};
use super::{Blocking, Group, Reason, Sink};
use crate::Family;
use crate::index::{axes, flatten};

/// A shorter row does not fill a CPU's vectors.
const MIN_CPU_ROW: i64 = 24;

#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// The bytes that are kept for each element of a row.
    kept_bytes: usize,
}

/// Whether all that the group does is to store elements, and to reduce rows by built-in operations.
fn goes_by_rows(group: &Group) -> bool {
    let by_rows = |sink: &Sink| match sink {
        Sink::Reduce(combiner, reduced) => {
            combiner.op.is_some() && !reduced[..reduced.len() - 1].contains(&true)
        }
        other => matches!(other, Sink::Store),
    };
    !group.domain().is_empty()
        && group.all_stages().all(|stage| by_rows(&stage.sink) && stage.merges() && !stage.has_loop())
}

impl Block for Rows {
    const MAY_ESCAPE: bool = true;

    fn ending_in(last: &Group, _: &Context) -> Option<Rows> {
        goes_by_rows(last).then_some(Rows { kept_bytes: 0 })
    }

    fn with(&self, producer: &Group, members: &[&Group], context: &Context) -> Result<Rows, Reason> {
        let domain = members[0].domain();
        if producer.domain() != domain || producer.reduced_axes().is_none() || !goes_by_rows(producer) {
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
        let stages = members.iter().copied().chain([producer]).flat_map(Group::all_stages);
        let cost = stages.map(|stage| i64::from(stage.cost)).sum();
        let least = if capabilities.family == Family::Cpu { capabilities.grain(MIN_CPU_ROW) } else { 0 };
        let fits = assumptions.at_most(least, length)
            && assumptions.at_most(length, (context.room.max_row)(capabilities, cost, kept_bytes));
        if fits { Ok(Rows { kept_bytes }) } else { Err(Reason::RowLength) }
    }

    fn finish(self) -> Blocking {
        Blocking::Rows
    }
}
