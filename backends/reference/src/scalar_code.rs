//! Runs the body of a per-element loop, for one element at a time.

use fusewire_ir::Scalar;
use fusewire_ir::graph::{Graph, Node, Operands, Operation};
use smallvec::SmallVec;

use crate::scalar;
use crate::tensor::Tensor;

/// What scalar code holds.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Element(Scalar),
    Whole(&'a Tensor),
}

impl Item<'_> {
    pub fn element(self) -> Scalar {
        match self {
            Item::Element(value) => value,
            Item::Whole(_) => unreachable!("a verified body only gathers from a whole array"),
        }
    }
}

/// A body, and room for its values.
pub(crate) struct ScalarCode<'a> {
    graph: &'a Graph,
    sizes: &'a [u64],
    nodes: Vec<(&'a Node, Operands, Option<ScalarCode<'a>>)>,
    values: Vec<SmallVec<[Item<'a>; 1]>>,
}

impl<'a> ScalarCode<'a> {
    pub fn new(graph: &'a Graph, sizes: &'a [u64]) -> ScalarCode<'a> {
        let inner = |node: &'a Node| node.operation.body().map(|body| ScalarCode::new(body, sizes));
        let nodes = graph.nodes().map(|(value, node)| (node, graph.operands(value), inner(node))).collect();
        ScalarCode { graph, sizes, nodes, values: Vec::new() }
    }

    /// Whether the body reads this input as a whole array.
    pub fn reads_whole(&self, slot: usize) -> bool {
        self.nodes
            .iter()
            .any(|(node, ..)| node.operation == Operation::Input(slot as u32) && !node.shape().is_empty())
    }

    /// Runs the loop, and gives its final state.
    pub fn run_loop(&mut self, mut inputs: SmallVec<[Item<'a>; 4]>) -> SmallVec<[Item<'a>; 1]> {
        let states = self.graph.outputs.len() - 1;
        for trip in 0..inputs[0].element().to_int() as i32 {
            inputs[0] = Item::Element(trip.into());
            let mut outputs = self.run(&inputs);
            if !outputs.next().is_some_and(|condition| condition.element().is_true()) {
                break;
            }
            inputs[1..].iter_mut().zip(outputs).for_each(|(state, next)| *state = next);
        }
        inputs[1..=states].into()
    }

    fn run<'s>(&'s mut self, inputs: &[Item<'a>]) -> impl Iterator<Item = Item<'a>> + use<'a, 's> {
        self.values.clear();
        for (node, operands, inner) in &mut self.nodes {
            let args = operands.iter().map(|operand| self.values[operand.index()][operand.output as usize]);
            let args: SmallVec<[Item; 4]> = args.collect();
            let value =
                match (&node.operation, &args[..], inner) {
                    (Operation::While(_), _, Some(inner)) => {
                        self.values.push(inner.run_loop(args));
                        continue;
                    }
                    (Operation::Input(slot), ..) => inputs[*slot as usize],
                    (Operation::Const(constant), ..) => Item::Element(*constant),
                    (Operation::Position(size), ..) => {
                        Item::Element(Scalar::from_int(node.dtype(), size.evaluate(self.sizes)))
                    }
                    (Operation::Map(op), ..) => Item::Element(scalar::apply(
                        *op,
                        &args.iter().map(|arg| arg.element()).collect::<SmallVec<[_; 3]>>(),
                    )),
                    (Operation::Gather(rule), [Item::Whole(source), indices @ ..], _) => {
                        let indices = indices.iter().zip(&source.shape);
                        Item::Element(source.get(
                            indices.map(|(index, &extent)| scalar::edge(*rule, index.element(), extent)),
                        ))
                    }
                    (other, ..) => unreachable!("a verified body has no {other}"),
                };
            self.values.push(smallvec::smallvec![value]);
        }
        self.graph.outputs.iter().map(|output| self.values[output.index()][output.output as usize])
    }
}
