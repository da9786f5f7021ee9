//! Puts each routine's definition in place of its `Call`, so that it fuses with the work around it.
//!
//! A definition may need tables, such as a transform's roots of unity. They become further inputs of the graph, and
//! further operands of each loop on the way to it.

use std::sync::Arc;

use itertools::Itertools;

use crate::graph::{Callee, Check, Graph, Node, Operation, Type, Value};

/// A graph with no calls, whose last inputs stand for tables.
pub struct Definition<Table> {
    /// The graph.
    pub graph: Graph,
    /// What follows its own inputs.
    pub tables: Vec<(Arc<Table>, Type)>,
}

type Define<'a, Table, E> = dyn FnMut(&Callee, &[Type], &[Type]) -> Result<Arc<Definition<Table>>, E> + 'a;

/// Expands a verified graph that has so many inputs and no symbols. `define` gets a callee, and the types of its
/// operands and of its results, which the definition must have.
pub fn expand_calls<Table, E>(
    graph: &Graph,
    inputs: usize,
    define: &mut Define<Table, E>,
) -> Result<Definition<Table>, E> {
    let mut inliner = Inliner { graph: Graph::default(), inputs, tables: Vec::new() };
    let mut renamed: Vec<Vec<Value>> = Vec::with_capacity(graph.len());
    for (value, node) in graph.nodes() {
        inliner.graph.set_origin(graph.origin(value));
        let mut operands = graph.operands(value).iter().map(|&old| find(&renamed, old)).collect_vec();
        renamed.push(match &node.operation {
            Operation::Call(callee) => {
                let types =
                    operands.iter().map(|&operand| inliner.graph.type_of(operand).clone()).collect_vec();
                inliner.inline(&*define(callee, &types, &node.types)?, operands)
            }
            Operation::Repeat(body) => {
                let Definition { graph: body, tables } = expand_calls(body, operands.len() - 2, define)?;
                operands.extend(tables.iter().map(|table| inliner.table(table)));
                inliner.copy(Node { operation: Operation::Repeat(Arc::new(body)), ..node.clone() }, &operands)
            }
            _ => inliner.copy(node.clone(), &operands),
        });
    }
    // A definition's own checks are about faults in its operands, which the caller's checks name better.
    let own = std::mem::take(&mut inliner.graph.checks);
    inliner.graph.outputs = inliner.finish(graph, &renamed);
    inliner.graph.checks.extend(own);
    Ok(Definition {
        graph: inliner.graph,
        tables: inliner.tables.into_iter().map(|(table, _)| table).collect(),
    })
}

fn find(renamed: &[Vec<Value>], old: Value) -> Value {
    renamed[old.index()][old.output as usize]
}

struct Inliner<Table> {
    graph: Graph,
    inputs: usize,
    tables: Vec<((Arc<Table>, Type), Value)>,
}

impl<Table> Inliner<Table> {
    fn copy(&mut self, node: Node, operands: &[Value]) -> Vec<Value> {
        let (results, first) = (node.types.len(), self.graph.add_node(node, operands));
        (0..results).map(|output| first.sibling(output)).collect()
    }

    fn table(&mut self, (table, ty): &(Arc<Table>, Type)) -> Value {
        let known = self.tables.iter().find(|((other, its), _)| Arc::ptr_eq(other, table) && its == ty);
        known.map(|&(_, input)| input).unwrap_or_else(|| {
            let input =
                self.graph.add(Operation::Input((self.inputs + self.tables.len()) as u32), &[], ty.clone());
            self.tables.push(((table.clone(), ty.clone()), input));
            input
        })
    }

    fn inline(&mut self, definition: &Definition<Table>, mut arguments: Vec<Value>) -> Vec<Value> {
        arguments.extend(definition.tables.iter().map(|table| self.table(table)));
        let mut renamed: Vec<Vec<Value>> = Vec::with_capacity(definition.graph.len());
        for (value, node) in definition.graph.nodes() {
            let operands =
                definition.graph.operands(value).iter().map(|&old| find(&renamed, old)).collect_vec();
            renamed.push(match node.operation {
                Operation::Input(slot) => vec![arguments[slot as usize]],
                _ => self.copy(node.clone(), &operands),
            });
        }
        self.finish(&definition.graph, &renamed)
    }

    /// Takes on the checks of a graph that has been copied, and gives its outputs.
    fn finish(&mut self, copied: &Graph, renamed: &[Vec<Value>]) -> Vec<Value> {
        let checks =
            copied.checks.iter().map(|check| Check { holds: find(renamed, check.holds), ..check.clone() });
        self.graph.checks.extend(checks);
        copied.outputs.iter().map(|&output| find(renamed, output)).collect()
    }
}
