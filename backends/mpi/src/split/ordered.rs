//! Reductions and scans along the split axis, in the reproducible order.
//!
//! A rank's share may end anywhere, but only an aligned power of two of the terms is a part of that order. So the terms
//! are viewed as such blocks. The ranks share the blocks out, as they would any axis, and the blocks' totals go to all.

use fusewire_ir::graph::{
    CHAIN_TERMS, Combiner, Graph, MAX_RANK, Node, Operation, Renaming, Type, Typed, Value,
};
use fusewire_ir::index::{self, Expr};
use fusewire_ir::{DType, Op};
use itertools::Itertools;

use super::axes::{Axes, Role};
use super::scan::combine;
use super::{combined_arrays, shape_of};

/// The fewest blocks for each rank. More even out the work, but each adds its totals to the traffic.
const BLOCKS_FOR_FEW_RESULTS: i64 = 16;
const BLOCKS_FOR_MANY_RESULTS: i64 = 2;

impl Axes<'_> {
    /// Whether a node is a reduction or a scan whose terms the ranks may not group as they like.
    pub fn keeps_order(&self, node: &Node) -> bool {
        let (Operation::Reduce { combiner, .. } | Operation::Scan { combiner, .. }) = &node.operation else {
            return false;
        };
        *combiner == Combiner::Products || (self.capabilities.reproducible && combiner.rounds(node.dtype()))
    }

    pub fn add_in_order(&mut self, node: &Node, operands: &[Value]) -> Vec<Value> {
        let Some(blocks) = self.blocks(node, operands) else {
            return self.add(node.clone(), operands, Role::Plain);
        };
        let mut graph = Graph::default();
        let types = (0..).zip(operands).map(|(slot, &operand)| (slot, self.graph.type_of(operand).clone()));
        let inputs = types.map(|(slot, ty)| graph.add(Operation::Input(slot), &[], ty)).collect_vec();
        let results = match node.operation {
            Operation::Reduce { .. } => blocks.reduce(&mut graph, &inputs),
            _ => blocks.scan(&mut graph, &inputs),
        };

        let mut renaming = Renaming::default();
        operands.iter().for_each(|&operand| renaming.push([operand]));
        for (value, node) in graph.nodes().skip(inputs.len()) {
            renaming.push(self.add(node.clone(), &renaming.operands(&graph, value), Role::Plain));
        }
        let totals = graph.nodes().find(|(_, node)| matches!(node.operation, Operation::Reduce { .. }));
        self.send(renaming.get(totals.expect("each block is totalled first").0));
        results.into_iter().map(|result| renaming.get(result)).collect()
    }

    /// `None` if the ranks have whole rows anyway, or cannot share one.
    fn blocks<'a>(&self, node: &'a Node, operands: &[Value]) -> Option<Blocks<'a>> {
        let (combiner, axes) = match &node.operation {
            Operation::Reduce { combiner, axes } => (combiner, &axes[..]),
            Operation::Scan { combiner, axis } if combiner.is_elementwise() => {
                (combiner, std::slice::from_ref(axis))
            }
            _ => return None,
        };
        let shape = shape_of(&self.graph, operands[0]);
        let natural = self.among(&operands[..combined_arrays(node)], operands[0])?;
        let terms: i64 = axes.iter().map(|&axis| shape[axis]).product();
        if !axes.contains(&natural.axis) || terms == 0 || shape.len() == MAX_RANK {
            return None;
        }
        let rows = Type { dtype: node.dtype(), shape: vec![(shape.iter().product::<i64>() / terms).into()] };
        let each =
            if self.splitter.is_large(&rows) { BLOCKS_FOR_MANY_RESULTS } else { BLOCKS_FOR_FEW_RESULTS };
        let least = if *combiner == Combiner::Products { CHAIN_TERMS } else { 2 };
        let length = 1 << (terms / (each * self.splitter.ranks as i64)).max(least).ilog2();
        let blocks = Blocks { node, combiner, axes, terms, length, count: (terms + length - 1) / length };
        // The blocks' totals of a large product would take more memory than its factors.
        let bytes = super::bytes_of(&rows) * blocks.count as u128;
        (blocks.count > 1 && (!self.splitter.is_large(&rows) || bytes <= natural.source_bytes))
            .then_some(blocks)
    }
}

/// The terms as `count` blocks of `length`. Those two axes take the place of the first that is combined.
struct Blocks<'a> {
    node: &'a Node,
    combiner: &'a Combiner,
    axes: &'a [usize],
    terms: i64,
    length: i64,
    count: i64,
}

impl Blocks<'_> {
    /// A value that leaves every total as it is, for one of the arrays.
    fn padding<'b>(&self, array: usize, operands: &[Typed<'b>]) -> Typed<'b> {
        match self.combiner {
            Combiner::Custom { .. } => operands[self.node.types.len() + array],
            Combiner::Products if array == 1 => operands[1].like(0.0),
            _ => operands[0].like(-0.0),
        }
    }

    /// The operands, with the arrays in blocks.
    fn cut<'b>(&self, operands: &[Typed<'b>]) -> Vec<Typed<'b>> {
        let (old, place) = (operands[0].shape(), self.axes[0]);
        let kept = (0..old.len()).filter(|axis| !self.axes.contains(axis));
        let mut shape = kept.map(|axis| old[axis].clone()).collect_vec();
        shape.splice(place..place, [self.count.into(), self.length.into()]);
        let mut indices = index::axes(shape.len());
        let term = indices.remove(place) * self.length + indices.remove(place);
        let extents = self.axes.iter().map(|&axis| old[axis].clone()).collect_vec();
        for (&axis, index) in self.axes.iter().zip(index::unflatten(&term.at_most(self.terms - 1), &extents))
        {
            indices.insert(axis, index);
        }
        let is_past = operands[0]
            .builder
            .position((term - (self.terms - 1)).at_least(0).at_most(1), DType::I32, &shape)
            .ne(0);
        let cut =
            operands.iter().enumerate().map(|(place, &operand)| match place < combined_arrays(self.node) {
                true => operand.view(indices.clone(), &shape).unless(is_past, self.padding(place, operands)),
                false => operand,
            });
        cut.collect()
    }

    /// `operation` on some arrays, with whatever else the combiner takes of `operands`.
    fn apply<'b>(
        &self,
        operation: Operation,
        arrays: &[Typed<'b>],
        operands: &[Typed<'b>],
    ) -> Vec<Typed<'b>> {
        let all = [arrays, &operands[combined_arrays(self.node)..]].concat();
        arrays[0].builder.node(operation, &all, &self.node.types).to_vec()
    }

    fn along_blocks(&self) -> Operation {
        Operation::Reduce { combiner: self.combiner.clone(), axes: vec![self.axes[0] + 1] }
    }

    fn reduce(&self, graph: &mut Graph, inputs: &[Value]) -> Vec<Value> {
        graph.build(|b| {
            let (operands, place) =
                (self.cut(&inputs.iter().map(|&it| b.typed(it)).collect_vec()), self.axes[0]);
            let totals = self.apply(self.along_blocks(), &operands[..combined_arrays(self.node)], &operands);
            let combiner = if *self.combiner == Combiner::Products {
                Combiner::Op(Op::Add)
            } else {
                self.combiner.clone()
            };
            let across = self.apply(Operation::Reduce { combiner, axes: vec![place] }, &totals, &operands);
            across.into_iter().map(|result| result.value).collect()
        })
    }

    /// Each block is scanned, and then takes the subtree before it at each level in turn.
    fn scan(&self, graph: &mut Graph, inputs: &[Value]) -> Vec<Value> {
        let (place, arrays) = (self.axes[0], self.node.types.len());
        let values = |typed: Vec<Typed>| typed.into_iter().map(|it| it.value).collect_vec();
        let (mut prefixes, carries) = graph.build(|b| {
            let operands = self.cut(&inputs.iter().map(|&it| b.typed(it)).collect_vec());
            let within = Operation::Scan { combiner: self.combiner.clone(), axis: place + 1 };
            let totals = self.apply(self.along_blocks(), &operands[..arrays], &operands);
            let carries = (0..=(self.count - 1).ilog2())
                .map(|level| values(self.carries(&operands, &totals, 1 << level)));
            (values(self.apply(within, &operands[..arrays], &operands)), carries.collect_vec())
        });
        let shape = shape_of(graph, prefixes[0]);
        for carry in carries {
            let captured = inputs.get(2 * arrays..).unwrap_or_default();
            prefixes = combine(graph, self.combiner, &[&carry, &prefixes, captured].concat());
        }
        let mut indices = index::axes(shape.len() - 1);
        indices.splice(
            place..=place,
            [Expr::axis(place).div_floor(self.length), Expr::axis(place).modulo(self.length)],
        );
        let blocked = shape.into_iter().map(Expr::from).collect_vec();
        graph.build(|b| {
            let flat = |prefix| {
                b.typed(prefix).broadcast_to(&blocked).view(indices.clone(), self.node.shape()).value
            };
            prefixes.into_iter().map(flat).collect()
        })
    }

    /// For each block, the total of the subtree of `span` blocks before it, if the order has one there.
    fn carries<'b>(&self, operands: &[Typed<'b>], totals: &[Typed<'b>], span: i64) -> Vec<Typed<'b>> {
        let (place, mut shape) = (self.axes[0], operands[0].shape());
        shape[place + 1] = span.into();
        let (block, mut indices) = (Expr::axis(place), index::axes(shape.len()));
        indices[place] = ((block.div_floor(span) - 1) * span + indices.remove(place + 1)).at_least(0);
        let spans = totals.iter().map(|total| total.view(indices.clone(), &shape)).collect_vec();
        let subtrees = self.apply(self.along_blocks(), &spans, operands);

        shape[place + 1] = 1.into();
        indices[place] = block.clone();
        let has_none =
            operands[0].builder.position(block.div_floor(span).modulo(2), DType::I32, &shape).eq(0);
        let carry = |(array, subtree): (usize, &Typed<'b>)| {
            subtree.view(indices.clone(), &shape).unless(has_none, self.padding(array, operands))
        };
        subtrees.iter().enumerate().map(carry).collect()
    }
}
