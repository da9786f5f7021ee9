//! What a part of a node's result needs of each operand.

use fusewire_ir::Op;
use fusewire_ir::graph::{Operation, Value};
use itertools::Itertools;

use super::axes::{Axes, Role};
use super::reach::{InLoop, Span, reads_in_loop};
use super::shape_of;
use super::window::Part;

/// The use that is made of one operand.
#[derive(Clone, Copy, Debug)]
pub(super) enum Read {
    Unused,
    Part(Part),
    /// Gathers read this part, and must be told that it is not the whole.
    Gathered(Part, Span),
}

impl Read {
    pub fn part(self) -> Option<Part> {
        match self {
            Read::Unused => None,
            Read::Part(part) | Read::Gathered(part, _) => Some(part),
        }
    }
}

/// The axis of a broadcast operand that runs along an axis of the result, which has `rank` axes.
pub(super) fn broadcast_axis(axis: usize, rank: usize, operand: &[i64]) -> Option<usize> {
    (axis + operand.len()).checked_sub(rank).filter(|&own| operand[own] != 1)
}

impl Axes<'_> {
    /// For partial results, `part` is of the arrays that are combined.
    pub fn reads(&self, value: Value, part: Part) -> Vec<Read> {
        let (node, operands) = (self.graph.node(value), self.graph.operands(value));
        let partial = matches!(self.role(value), Role::Partials(_));
        let broadcast = |position: usize, over: Value| {
            let (rank, own) =
                (self.graph.type_of(over).shape.len(), shape_of(&self.graph, operands[position]));
            Read::Part(part.moved(|axis| broadcast_axis(axis, rank, &own)))
        };
        let in_loop = match &node.operation {
            Operation::While(body) => reads_in_loop(body, operands.len()),
            _ => Vec::new(),
        };
        let combined = super::combined_arrays(node);
        let read = |position: usize| match &node.operation {
            Operation::Gather(_) if partial => Read::Part(if position == 0 { part } else { Part::Whole }),
            update if update.is_update() && position == 0 => Read::Part(part),
            // This stands for any rank's rows of the values. `own_reads` has the real ones.
            Operation::Update { .. } if position == 1 => Read::Part(Part::probe(
                part.axis().filter(|&axis| self.written(value, axis).is_some()),
                &shape_of(&self.graph, operands[1]),
            )),
            Operation::View(_) | Operation::Gather(_) if position == 0 => self.indexed(value, 0, part),
            Operation::Map(_) | Operation::Gather(_) => broadcast(position, value),
            Operation::While(_) => match in_loop[position] {
                InLoop::Unused => Read::Unused,
                InLoop::Element => broadcast(position, value),
                InLoop::Gathered => self.indexed(value, position, part),
            },
            Operation::Reduce { axes, .. } if position < combined && !partial => {
                Read::Part(part.moved(|kept| (0..).filter(|axis| !axes.contains(axis)).nth(kept)))
            }
            Operation::Reduce { .. } | Operation::Scan { .. } | Operation::Sort if position < combined => {
                Read::Part(part)
            }
            // Partial results have an axis more than the scatter has indices.
            Operation::Scatter(_)
                if partial && (position == 0 || position + node.shape().len() > operands.len()) =>
            {
                broadcast(position, operands[0])
            }
            _ => Read::Part(Part::Whole),
        };
        (0..operands.len()).map(read).collect()
    }

    /// The same for one rank's own part, over which an update may need none of its values, and a select only one
    /// side. So the ranks in the middle of a concatenation do not fetch its ends.
    pub fn own_reads(&self, value: Value, part: Part) -> Vec<Read> {
        let mut reads = self.reads(value, part);
        if self.graph.node(value).operation.is_update() {
            reads[1] = self.values_read(value, part);
        }
        let is_select = self.graph.node(value).operation == Operation::Map(Op::Select) && part != Part::Whole;
        match is_select.then(|| self.reach().choice(value, part)).flatten() {
            Some(taken) => {
                (0..reads.len()).map(|at| if at == taken { reads[at] } else { Read::Unused }).collect()
            }
            None => reads,
        }
    }

    /// Whether a window on this axis of the node can be computed without the rest.
    pub fn can_cut(&self, value: Value, axis: usize) -> bool {
        let node = self.graph.node(value);
        match node.operation {
            Operation::Scan { axis: scanned, .. } => axis != scanned,
            Operation::Sort => axis + 1 != node.shape().len(),
            _ => self.natural(value).is_some(),
        }
    }

    fn indexed(&self, reader: Value, position: usize, part: Part) -> Read {
        let Some(axis) = self.axis_to_cut(reader, position, part.axis()) else {
            return Read::Part(Part::Whole);
        };
        let (window, span) = self.reach().window(reader, position, part, axis);
        match (Part::along(axis, window), span) {
            (part @ Part::Along(..), Some(span)) => Read::Gathered(part, span),
            (part, _) => Read::Part(part),
        }
    }

    /// The source's natural axis, if that moves with the reader's axis. Otherwise the one of which least is read,
    /// as in a transpose or a slice, if that is at most half.
    fn axis_to_cut(&self, reader: Value, position: usize, along: Option<usize>) -> Option<usize> {
        let source = self.graph.operands(reader)[position];
        let natural = self.natural(source)?.axis;
        let probe = Part::probe(along, &shape_of(&self.graph, reader));
        let window = |part, axis| self.reach().window(reader, position, part, axis).0;
        if window(probe, natural).len < window(Part::Whole, natural).len {
            return Some(natural);
        }
        let axes = [natural].into_iter().chain(0..self.graph.type_of(source).shape.len()).unique();
        let fractions = axes.map(|axis| (axis, window(probe, axis)));
        let fractions = fractions.map(|(axis, window)| (axis, window.len as f64 / window.extent as f64));
        fractions.filter(|&(_, read)| read <= 0.5).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(axis, _)| axis)
    }
}
