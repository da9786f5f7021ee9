//! Copies the history of some arrays into a graph, with no recursion.

use std::sync::Arc;

use fusewire_ir::graph::{self, Graph, Operands, Operation, Type, Value};
use fusewire_ir::{DType, Op};
use fusewire_runtime::{Error, ErrorKind, Result};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::node::History;
use super::{Node, Recipe, Requirement, Symbols};

/// Decides where a graph ends, and what it takes as inputs.
pub(super) trait Boundary {
    /// Whether the graph is scalar code, in which each array stands for one element.
    const PER_ELEMENT: bool;

    /// What a node is copied from.
    fn history(&self, node: &Node) -> History {
        node.history()
    }

    /// The value that stands for a node, unless the node is to be copied in from its operands.
    /// `whole` tells that scalar code reads it as a whole array.
    fn input(
        &mut self,
        graph: &mut Graph,
        node: &Arc<Node>,
        recipe: &Recipe,
        whole: bool,
    ) -> Result<Option<Value>>;
}

#[derive(Default)]
pub(super) struct Capture {
    pub graph: Graph,
    pub requirements: IndexSet<Requirement, FxBuildHasher>,
    pub symbols: Symbols,
    /// Each entry holds its node, since another thread's `force` could free it and let its address be reused.
    values: FxHashMap<(*const Node, bool), (Value, Arc<Node>)>,
}

pub(crate) fn escaped() -> Error {
    Error::new(ErrorKind::StandIn, "a value from inside a traced closure was used outside it")
}

/// For each operand, whether scalar code reads it as a whole array.
fn read_whole(history: &History) -> Vec<bool> {
    let count = history.operands.len();
    match &history.recipe {
        Recipe::Several(node) if let Operation::While(body) = &node.operation => body.whole_inputs(count),
        recipe => (0..count)
            .map(|position| position == 0 && matches!(recipe, Recipe::Operation(Operation::Gather(_))))
            .collect(),
    }
}

impl Capture {
    pub fn add<B: Boundary>(&mut self, root: &Arc<Node>, boundary: &mut B) -> Result<Value> {
        let key = |node: &Arc<Node>, whole: bool| (Arc::as_ptr(node), whole);
        let operands_of = |history: &History| {
            let whole = if B::PER_ELEMENT { read_whole(history) } else { Vec::new() };
            let roles =
                history.operands.iter().cloned().zip(whole.into_iter().chain(std::iter::repeat(false)));
            roles.collect::<smallvec::SmallVec<[_; 3]>>()
        };
        self.symbols.extend(&root.symbols);
        let mut pending: Vec<(Arc<Node>, bool, Option<History>)> = vec![(root.clone(), false, None)];
        while let Some((node, whole, opened)) = pending.pop() {
            let value = match opened {
                Some(history) => {
                    let operands = operands_of(&history)
                        .into_iter()
                        .map(|(node, whole)| self.values[&key(&node, whole)].0);
                    self.copy(&node, history, &operands.collect::<Operands>(), B::PER_ELEMENT)
                }
                None if self.values.contains_key(&key(&node, whole)) => continue,
                None => {
                    let history = boundary.history(&node);
                    self.graph.set_origin(None);
                    let Some(input) = boundary.input(&mut self.graph, &node, &history.recipe, whole)? else {
                        let operands = operands_of(&history);
                        pending.push((node, whole, Some(history)));
                        pending.extend(operands.into_iter().rev().map(|(node, whole)| (node, whole, None)));
                        continue;
                    };
                    if history.operands.is_empty() {
                        self.requirements.extend(history.requirements);
                    }
                    input
                }
            };
            self.values.insert(key(&node, whole), (value, node));
        }
        Ok(self.values[&key(root, false)].0)
    }

    fn copy(&mut self, node: &Node, history: History, operands: &[Value], per_element: bool) -> Value {
        self.requirements.extend(history.requirements);
        self.graph.set_origin(history.origin);
        let place = |ty: &Type| if per_element { Type::scalar(ty.dtype) } else { ty.clone() };
        match history.recipe {
            Recipe::Operation(operation) => self.graph.add(operation, operands, place(&node.ty)),
            Recipe::Several(several) => {
                let types = several.types.iter().map(place).collect();
                self.graph.add_node(graph::Node { operation: several.operation.clone(), types }, operands)
            }
            Recipe::Result(output) => operands[0].sibling(output),
            Recipe::Checked(failure) => {
                let mut holds = operands[1];
                if let rank @ 1.. = self.graph.type_of(holds).shape.len() {
                    let all = Operation::Reduce {
                        combiner: graph::Combiner::Op(Op::And),
                        axes: (0..rank).collect(),
                    };
                    holds = self.graph.add(all, &[holds], Type::scalar(DType::Bool));
                }
                let check = graph::Check { holds, failure };
                if self.graph.checks.last() != Some(&check) {
                    self.graph.checks.push(check);
                }
                operands[0]
            }
            Recipe::Source(_) | Recipe::Literal(_) | Recipe::Parameter(_) | Recipe::Placeholder(_) => {
                unreachable!("a boundary takes every leaf")
            }
        }
    }
}
