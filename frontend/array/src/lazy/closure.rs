//! Traces a closure by calling it on placeholders. What depends on them becomes a graph, and whatever else it
//! uses is computed outside and passed in.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fusewire_ir::graph::{Graph, Operation, Type, Value};
use fusewire_runtime::Result;

use super::capture::{Boundary, Capture, escaped};
use super::node::History;
use super::{Build, Node, Recipe, Symbols};

/// A closure that is being traced.
pub(crate) struct Scope {
    pub(super) id: u64,
    arguments: u32,
}

/// A traced closure. Its graph's inputs are its arguments, and then `captured`.
pub(crate) struct Body {
    pub graph: Graph,
    pub captured: Vec<Captured>,
    /// For each result, how many of the graph's checks it and the earlier results need.
    pub checks_so_far: Vec<usize>,
}

pub(crate) struct Captured {
    pub node: Arc<Node>,
    /// Whether the body reads the whole array, rather than the element at its own position.
    pub whole: bool,
}

impl Scope {
    pub fn new() -> Scope {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Scope { id: NEXT.fetch_add(1, Relaxed), arguments: 0 }
    }

    /// The closure's next argument.
    pub fn argument(&mut self, ty: Type, symbols: &Symbols) -> Arc<Node> {
        self.arguments += 1;
        Node::new(ty, symbols.clone(), self.id, History::leaf(Recipe::Placeholder(self.arguments - 1)))
    }

    /// Makes scalar code of the closure's results.
    pub fn close_per_element(self, build: &mut Build, results: &[Arc<Node>]) -> Result<Body> {
        let mut capture = Capture::default();
        let mut boundary = PerElement { scope: self, build, captured: Vec::new() };
        let mut checks_so_far = Vec::new();
        for result in results {
            let output = capture.add(result, &mut boundary)?;
            capture.graph.outputs.push(output);
            checks_so_far.push(capture.graph.checks.len());
        }
        let captured = boundary.captured;
        build.inherit(&capture.symbols, capture.requirements);
        Ok(Body { graph: capture.graph, captured, checks_so_far })
    }
}

struct PerElement<'a> {
    scope: Scope,
    build: &'a Build,
    captured: Vec<Captured>,
}

impl Boundary for PerElement<'_> {
    const PER_ELEMENT: bool = true;

    fn input(
        &mut self,
        graph: &mut Graph,
        node: &Arc<Node>,
        recipe: &Recipe,
        whole: bool,
    ) -> Result<Option<Value>> {
        let inside = node.scope == self.scope.id;
        let element = Type::scalar(node.ty.dtype);
        let operation = match recipe {
            _ if node.scope > self.scope.id => return Err(escaped()),
            _ if inside && whole => {
                return Err(self.build.error("scalar code cannot gather from a value that it computes"));
            }
            Recipe::Placeholder(slot) if inside => Operation::Input(*slot),
            Recipe::Literal(constant) | Recipe::Operation(Operation::Const(constant))
                if node.ty == element =>
            {
                Operation::Const(*constant)
            }
            _ if !inside => {
                let slot = self.scope.arguments + self.captured.len() as u32;
                self.captured.push(Captured { node: node.clone(), whole });
                return Ok(Some(graph.add(
                    Operation::Input(slot),
                    &[],
                    if whole { node.ty.clone() } else { element },
                )));
            }
            Recipe::Operation(Operation::Map(_) | Operation::Gather(_))
            | Recipe::Result(_)
            | Recipe::Checked(_) => return Ok(None),
            Recipe::Several(several) if matches!(several.operation, Operation::While(_)) => return Ok(None),
            _ => {
                let rule = "scalar code sees one element, so it can use only element-wise operations, `gather` and per-element loops";
                return Err(self.build.error(rule));
            }
        };
        Ok(Some(graph.add(operation, &[], element)))
    }
}
