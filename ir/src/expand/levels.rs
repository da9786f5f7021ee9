//! Writes a reduction or a scan as element-wise steps, one for each level of [the tree](crate::tree).
//!
//! A schedule binds each array twice, so a device with few bindings cannot take the derivative of a product. A
//! reproducible schedule also repeats the combiner at every level, which makes a long one more than a driver can compile.
//! Fusion can part element-wise steps as it must.

use itertools::Itertools;

use crate::graph::{Combiner, Graph, Node, Operation, Renaming, Typed, Value};
use crate::index::{self, Assumptions, Expr};
use crate::stage::is_too_long_to_repeat;
use crate::{Capabilities, DType};

/// `None` if every such node fits the device.
pub(crate) fn combine_by_levels(
    graph: &Graph,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Graph> {
    let is_too_large = |value: Value, node: &Node| {
        let (Operation::Reduce { combiner, .. } | Operation::Scan { combiner, .. }) = &node.operation else {
            return false;
        };
        let operands = graph.operands(value);
        (operands.len() > capabilities.max_buffers || is_too_long_to_repeat(combiner, capabilities))
            && combiner.is_elementwise()
            && !assumptions.at_most(graph.type_of(operands[0]).elements(), 0)
    };
    graph.nodes().find(|&(value, node)| is_too_large(value, node))?;

    let (mut new, mut renaming) = (Graph::default(), Renaming::default());
    for (value, node) in graph.nodes() {
        let operands = renaming.operands(graph, value);
        new.set_origin(graph.origin(value));
        new.build(|b| {
            let operands = operands.iter().map(|&operand| b.typed(operand)).collect_vec();
            let results = match is_too_large(value, node) {
                true => expand(node, &operands, assumptions),
                false => b.node(node.operation.clone(), &operands, &node.types).to_vec(),
            };
            renaming.push(results.iter().map(|result| result.value));
        });
    }
    renaming.copy_roots(graph, &mut new);
    Some(new)
}

fn expand<'a>(node: &Node, operands: &[Typed<'a>], assumptions: &Assumptions) -> Vec<Typed<'a>> {
    let (arrays, captured) = (&operands[..node.types.len()], &operands[2 * node.types.len()..]);
    let combiner = node.operation.combiner().expect("it combines");
    let levels = Levels { combiner, captured, assumptions };
    match &node.operation {
        Operation::Scan { axis, .. } => levels.scan(arrays.to_vec(), *axis),
        Operation::Reduce { axes, .. } => levels.reduce(arrays, axes, node.shape()),
        _ => unreachable!("nothing else is too large"),
    }
}

struct Levels<'a, 'b> {
    combiner: &'b Combiner,
    captured: &'b [Typed<'a>],
    assumptions: &'b Assumptions,
}

impl<'a> Levels<'a, '_> {
    fn spans(&self, count: &Expr) -> Vec<i64> {
        (0..).map(|level| 1 << level).take_while(|&span| !self.assumptions.at_most(count, span)).collect()
    }

    /// Each element takes the subtree before it, which is the prefix that ends the block before its own.
    fn scan(&self, prefixes: Vec<Typed<'a>>, axis: usize) -> Vec<Typed<'a>> {
        let shape = prefixes[0].shape();
        self.spans(&shape[axis]).into_iter().fold(prefixes, |prefixes, span| {
            let block = Expr::axis(axis).div_floor(span);
            let earlier = along(&prefixes, axis, (&block * span - 1).at_least(0), &shape);
            self.combine_where(block.modulo(2), [&earlier, &prefixes], &prefixes)
        })
    }

    /// The terms are laid along a last axis, which each level halves.
    fn reduce(&self, arrays: &[Typed<'a>], axes: &[usize], kept: &[Expr]) -> Vec<Typed<'a>> {
        let (old, last) = (arrays[0].shape(), kept.len());
        let extents = axes.iter().map(|&axis| old[axis].clone()).collect_vec();
        let count: Expr = extents.iter().product();
        let shape_for = |span: i64| [kept, &[count.div_ceil(span)]].concat();
        let mut indices = index::axes(last);
        for (&axis, index) in axes.iter().zip(index::unflatten(&Expr::axis(last), &extents)) {
            indices.insert(axis, index);
        }
        let terms = arrays.iter().map(|array| array.view(indices.clone(), &shape_for(1))).collect_vec();
        let totals = self.spans(&count).into_iter().fold(terms, |totals, span| {
            let (first, end, shape) = (Expr::axis(last) * 2, count.div_ceil(span) - 1, shape_for(2 * span));
            let [earlier, later] =
                [first.clone(), (&first + 1).at_most(&end)].map(|at| along(&totals, last, at, &shape));
            self.combine_where((end - first).at_most(1), [&earlier, &later], &earlier)
        });
        totals.iter().map(|total| total.view([index::axes(last), vec![0.into()]].concat(), kept)).collect()
    }

    /// The combination of the two sides where `is_due`, an expression of the position, is 1.
    fn combine_where(
        &self,
        is_due: Expr,
        sides: [&[Typed<'a>]; 2],
        otherwise: &[Typed<'a>],
    ) -> Vec<Typed<'a>> {
        let (b, inputs) = (otherwise[0].builder, [sides[0], sides[1], self.captured].concat());
        let combined = b.combine(self.combiner, &inputs);
        let is_due = b.position(is_due, DType::I32, &otherwise[0].shape()).ne(0);
        otherwise.iter().zip(combined).map(|(own, combined)| own.unless(is_due, combined)).collect()
    }
}

/// Views of some arrays with another index along one axis.
fn along<'a>(arrays: &[Typed<'a>], axis: usize, at: Expr, shape: &[Expr]) -> Vec<Typed<'a>> {
    let mut indices = index::axes(shape.len());
    indices[axis] = at;
    arrays.iter().map(|array| array.view(indices.clone(), shape)).collect()
}
