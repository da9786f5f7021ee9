//! The part of a history that depends on a closure's arguments, as a graph for a transformation to work on.

use std::sync::Arc;

use fusewire_ir::Op;
use fusewire_ir::graph::{Graph, Operation, Value};
use fusewire_ir::index::Var;
use fusewire_runtime::Result;

use super::capture::{Boundary, Capture, escaped};
use super::{History, Node, Recipe, Requirement, Scope, Symbols, Watch};

/// Its graph's inputs are the closure's arguments, and then `captured`.
pub(crate) struct Excerpt {
    pub graph: Graph,
    pub captured: Vec<Arc<Node>>,
    pub symbols: Symbols,
    pub requirements: Vec<Requirement>,
    /// That of the stand-ins, or 0.
    scope: u64,
}

impl Excerpt {
    /// Without the counts that depend on the stand-ins, as that of a mask which only went into a sum. `None` if its graph
    /// needs one.
    pub fn for_every_lane(mut self) -> Option<Excerpt> {
        let (own, shared): (Vec<_>, Vec<_>) = self
            .symbols
            .iter()
            .cloned()
            .partition(|symbol| symbol.pending_count().is_some_and(|count| count.scope >= self.scope));
        if own.is_empty() {
            return Some(self);
        }
        let is_own =
            |id: u32| self.symbols.behind(id).iter().any(|id| own.iter().any(|symbol| symbol.id == *id));
        let mut needs_one = false;
        self.graph.clone().substitute_sizes(|id| {
            needs_one |= is_own(id);
            1.into()
        });
        self.requirements
            .retain(|rule| !rule.slack.mentions(|var| matches!(var, Var::Size(id) if is_own(id))));
        (!needs_one).then_some(Excerpt { symbols: Symbols::new(&shared), ..self })
    }
}

impl Watch {
    pub fn excerpt(self, results: &[Arc<Node>]) -> Result<Excerpt> {
        excerpt(Arguments::Watched(&self), results)
    }
}

impl Scope {
    pub fn excerpt(self, results: &[Arc<Node>]) -> Result<Excerpt> {
        excerpt(Arguments::StandIns(&self), results)
    }
}

fn excerpt(arguments: Arguments, results: &[Arc<Node>]) -> Result<Excerpt> {
    let (mut capture, mut edge) = (Capture::default(), Edge { arguments, captured: Vec::new() });
    capture.graph.outputs =
        results.iter().map(|result| capture.add(result, &mut edge)).collect::<Result<_>>()?;
    let Capture { graph, requirements, symbols, .. } = capture;
    let scope = if let Arguments::StandIns(scope) = arguments { scope.id } else { 0 };
    Ok(Excerpt {
        graph,
        captured: edge.captured,
        symbols,
        requirements: requirements.into_iter().collect(),
        scope,
    })
}

#[derive(Clone, Copy)]
enum Arguments<'a> {
    Watched(&'a Watch),
    StandIns(&'a Scope),
}

struct Edge<'a> {
    arguments: Arguments<'a>,
    captured: Vec<Arc<Node>>,
}

/// Whether it is a position, or one operation on positions. A rule looks into such a mask.
fn is_positional(node: &Node) -> bool {
    let is_position = |history: &History| matches!(history.recipe, Recipe::Operation(Operation::Position(_)));
    node.with_history(|history| match history.recipe {
        Recipe::Operation(Operation::Map(_)) => {
            history.operands.iter().all(|it| it.with_history(is_position))
        }
        _ => is_position(history),
    })
}

impl Boundary for Edge<'_> {
    const PER_ELEMENT: bool = false;

    fn history(&self, node: &Node) -> History {
        if let Arguments::Watched(watch) = self.arguments { watch.history(node) } else { node.history() }
    }

    fn input(
        &mut self,
        graph: &mut Graph,
        node: &Arc<Node>,
        recipe: &Recipe,
        _: bool,
    ) -> Result<Option<Value>> {
        let (slot, is_inside, count) = match (self.arguments, recipe) {
            (Arguments::Watched(Watch { id, arguments }), _) => {
                let may_be_one = node.watchers.of_value == *id
                    && matches!(recipe, Recipe::Operation(Operation::Map(Op::Cast(_))));
                let slot =
                    may_be_one.then(|| arguments.iter().position(|own| Arc::ptr_eq(own, node))).flatten();
                (slot, node.watchers.of_value >= *id, arguments.len())
            }
            (Arguments::StandIns(scope), _) if node.scope > scope.id => return Err(escaped()),
            (Arguments::StandIns(scope), Recipe::Placeholder(slot)) if node.scope == scope.id => {
                (Some(*slot as usize), true, scope.arguments as usize)
            }
            (Arguments::StandIns(scope), _) => (None, node.scope == scope.id, scope.arguments as usize),
        };
        // What carries a count of the stand-ins must not leave with it, even if it has no use for it.
        let is_counted_inside = matches!(self.arguments, Arguments::StandIns(scope)
            if node.symbols.iter().any(|symbol| symbol.pending_count().is_some_and(|count| count.scope >= scope.id)));
        match recipe {
            Recipe::Literal(value) if is_counted_inside => {
                return Ok(Some(graph.add(Operation::Const(*value), &[], node.ty.clone())));
            }
            Recipe::Operation(_) | Recipe::Several(_) | Recipe::Result(_) | Recipe::Checked(_)
                if is_counted_inside =>
            {
                return Ok(None);
            }
            _ => {}
        }
        let is_copied = (is_inside && !matches!(recipe, Recipe::Source(_))) || is_positional(node);
        if slot.is_none() && is_copied {
            return Ok(None);
        }
        let slot = slot.unwrap_or_else(|| {
            self.captured.push(node.clone());
            count + self.captured.len() - 1
        });
        Ok(Some(graph.add(Operation::Input(slot as u32), &[], node.ty.clone())))
    }
}
