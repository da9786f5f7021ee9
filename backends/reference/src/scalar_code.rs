//! Runs the body of a per-element loop, a combiner or a kernel, for one element at a time.

use fusewire_ir::Scalar;
use fusewire_ir::graph::{Graph, Node, Operands, Operation, Value};
use smallvec::{SmallVec, smallvec};

use crate::domain::{Domain, Tuple};
use crate::tensor::{Shared, Tensor};

/// A loop that may or may not have ended is followed for this many more trips.
pub(crate) const MAX_DOUBTFUL_TRIPS: usize = 1024;

/// What scalar code holds.
pub(crate) enum Item<'a, D: Domain> {
    Element(D::Element),
    Whole(&'a Tensor<D>),
}

impl<D: Domain> Clone for Item<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: Domain> Copy for Item<'_, D> {}

impl<D: Domain> Item<'_, D> {
    pub fn element(self) -> D::Element {
        match self {
            Item::Element(value) => value,
            Item::Whole(_) => unreachable!("a verified body only gathers from a whole array"),
        }
    }
}

/// A body, and room for its values.
pub(crate) struct ScalarCode<'a, D: Domain> {
    domain: &'a D,
    graph: &'a Graph,
    sizes: &'a [u64],
    nodes: Vec<(&'a Node, Operands, Option<ScalarCode<'a, D>>)>,
    values: Vec<SmallVec<[Item<'a, D>; 1]>>,
}

impl<'a, D: Domain> ScalarCode<'a, D> {
    pub fn new(domain: &'a D, graph: &'a Graph, sizes: &'a [u64]) -> ScalarCode<'a, D> {
        let inner = |node: &'a Node| node.operation.body().map(|body| ScalarCode::new(domain, body, sizes));
        let nodes = graph.nodes().map(|(value, node)| (node, graph.operands(value), inner(node))).collect();
        ScalarCode { domain, graph, sizes, nodes, values: vec![SmallVec::new(); graph.len()] }
    }

    /// The body's inputs: `own` elements, and then arrays that it reads whole or that hold one element.
    pub fn inputs(&self, own: Vec<D::Element>, captured: &'a [Shared<D>]) -> Vec<Item<'a, D>> {
        let whole = self.graph.whole_inputs(own.len() + captured.len());
        let captured = captured.iter().zip(&whole[own.len()..]).map(|(operand, &whole)| {
            match whole || !operand.shape.is_empty() {
                true => Item::Whole(operand),
                false => Item::Element(operand.get([])),
            }
        });
        own.into_iter().map(Item::Element).chain(captured).collect()
    }

    /// Runs the loop, and gives its final state.
    pub fn run_loop(&mut self, mut inputs: SmallVec<[Item<'a, D>; 4]>) -> Tuple<D::Element> {
        let (domain, states) = (self.domain, self.graph.outputs.len() - 1);
        let (least, most) = domain.span(inputs[0].element());
        let (mut ended, mut doubtful_trips) = (None, 0);
        let end_here = |ended: Option<Tuple<D::Element>>, inputs: &[Item<D>]| {
            let state = inputs[1..=states].iter().map(|item| item.element());
            match ended {
                Some(earlier) => state.zip(earlier).map(|(a, b)| domain.either(a, b)).collect(),
                None => state.collect(),
            }
        };
        for trip in 0..most as i32 {
            inputs[0] = Item::Element(Scalar::from(trip).into());
            let outputs = self.run(&inputs);
            match domain.span(outputs[0]) {
                (_, 0) => break,
                (1, _) if trip < least as i32 => {}
                _ => ended = Some(end_here(ended, &inputs)),
            }
            doubtful_trips += usize::from(ended.is_some());
            if doubtful_trips > MAX_DOUBTFUL_TRIPS {
                let types = self.graph.outputs[1..].iter().map(|&state| self.graph.type_of(state));
                return types.map(|ty| domain.anything(ty.dtype)).collect();
            }
            inputs[1..].iter_mut().zip(&outputs[1..]).for_each(|(state, &next)| *state = Item::Element(next));
        }
        end_here(ended, &inputs)
    }

    /// Gives every output.
    pub fn run(&mut self, inputs: &[Item<'a, D>]) -> SmallVec<[D::Element; 4]> {
        (0..self.nodes.len()).for_each(|node| self.run_node(node, inputs));
        self.graph.outputs.iter().map(|&output| self.item(output).element()).collect()
    }

    /// Gives one output, for which `nodes` are all that is needed.
    pub fn run_part(&mut self, output: usize, nodes: &[usize], inputs: &[Item<'a, D>]) -> D::Element {
        nodes.iter().for_each(|&node| self.run_node(node, inputs));
        self.item(self.graph.outputs[output]).element()
    }

    fn item(&self, value: Value) -> Item<'a, D> {
        self.values[value.index()][value.output as usize]
    }

    fn run_node(&mut self, index: usize, inputs: &[Item<'a, D>]) {
        let args: SmallVec<[Item<D>; 4]> = self.nodes[index].1.iter().map(|&arg| self.item(arg)).collect();
        let (node, _, inner) = &mut self.nodes[index];
        let element = match (&node.operation, &args[..], inner) {
            (Operation::While(_), _, Some(inner)) => {
                self.values[index] = inner.run_loop(args).into_iter().map(Item::Element).collect();
                return;
            }
            (Operation::Input(slot), ..) => {
                self.values[index] = smallvec![inputs[*slot as usize]];
                return;
            }
            (Operation::Const(constant), ..) => (*constant).into(),
            (Operation::Position(size), ..) => {
                Scalar::from_int(node.dtype(), size.evaluate(self.sizes)).into()
            }
            (Operation::Map(op), ..) => {
                self.domain.apply(*op, &args.iter().map(|arg| arg.element()).collect::<SmallVec<[_; 3]>>())
            }
            (Operation::Gather(rule), [Item::Whole(source), indices @ ..], _) => {
                source.gather(self.domain, *rule, indices.iter().map(|index| index.element()))
            }
            (other, ..) => unreachable!("a verified body has no {other}"),
        };
        self.values[index] = smallvec![Item::Element(element)];
    }
}
