//! Traces a closure by calling it on placeholders. What depends on them becomes a graph, and whatever else it
//! uses is computed outside and passed in.

use std::cell::RefCell;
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
    pub(super) arguments: u32,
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

/// What a closure is traced for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// A function, or a loop over whole arrays.
    Arrays,
    /// A side of a branch. All that it does stays inside it, since it may not be run.
    Side,
    /// A loop that each element runs for itself.
    Element,
    /// A combiner or a kernel: scalar code that cannot hold a check.
    Infallible,
}

thread_local! {
    /// The closures that are being traced, from the outermost.
    static OPEN: RefCell<Vec<(u64, Role)>> = const { RefCell::new(Vec::new()) };
}

impl Drop for Scope {
    fn drop(&mut self) {
        OPEN.with_borrow_mut(|open| open.retain(|&(id, _)| id != self.id));
    }
}

impl Scope {
    fn open(role: Role) -> Scope {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Relaxed);
        OPEN.with_borrow_mut(|open| open.push((id, role)));
        Scope { id, arguments: 0 }
    }

    pub fn new() -> Scope {
        Scope::open(Role::Arrays)
    }

    pub fn side() -> Scope {
        Scope::open(Role::Side)
    }

    pub fn per_element() -> Scope {
        Scope::open(Role::Element)
    }

    pub fn infallible() -> Scope {
        Scope::open(Role::Infallible)
    }

    /// The closure that a new node belongs to: the innermost among its operands' and the open sides.
    pub fn of_node_from(operands: &[Arc<Node>]) -> u64 {
        let Some(innermost) = operands.iter().map(|operand| operand.scope).max() else { return 0 };
        let side = OPEN.with_borrow(|open| open.iter().rfind(|&&(_, role)| role == Role::Side).copied());
        side.map_or(innermost, |(id, _)| innermost.max(id))
    }

    /// Whether a node is computed outside all closures that cannot fail.
    pub fn allows_check_on(node: &Node) -> bool {
        OPEN.with_borrow(|open| open.iter().all(|&(id, role)| role != Role::Infallible || node.scope < id))
    }

    /// Whether a node is computed in scalar code, where it stands for one element whatever its shape.
    pub fn is_element(node: &Node) -> bool {
        let is_scalar = |role| matches!(role, Role::Element | Role::Infallible);
        OPEN.with_borrow(|open| open.iter().any(|&(id, role)| id == node.scope && is_scalar(role)))
    }

    /// Whether no other closure is being traced inside this one.
    pub fn is_innermost(&self) -> bool {
        OPEN.with_borrow(|open| open.last().is_some_and(|&(id, _)| id == self.id))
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

    /// Makes scalar code that runs at no position of any array, and gives what it captures.
    pub fn close_without_position(
        self,
        build: &mut Build,
        results: &[Arc<Node>],
    ) -> Result<(Arc<Graph>, Vec<Arc<Node>>)> {
        let Body { graph, captured, .. } = self.close_per_element(build, results)?;
        build.ensure(graph.checks.is_empty(), || "its closure cannot use `Edge::Error`".into())?;
        if let Some(Captured { node, .. }) =
            captured.iter().find(|captured| !captured.whole && !captured.node.ty.shape.is_empty())
        {
            return Err(build.error(format!(
                "its closure works on single values, not on {}; read an element with `at`",
                node.ty
            )));
        }
        Ok((Arc::new(graph), captured.into_iter().map(|captured| captured.node).collect()))
    }

    /// Makes the body of a loop over whole arrays, whose first argument counts the trips, and gives what it captures.
    /// `size_rule` is the error if the body has a size that it computes itself.
    pub fn close_over_arrays(
        self,
        build: &mut Build,
        results: &[Arc<Node>],
        size_rule: &str,
    ) -> Result<(Arc<Graph>, Vec<Arc<Node>>)> {
        let (mut capture, mut boundary) =
            (Capture::default(), OverArrays { scope: self, captured: Vec::new() });
        capture.graph.outputs =
            results.iter().map(|result| capture.add(result, &mut boundary)).collect::<Result<_>>()?;
        let varies = capture
            .symbols
            .iter()
            .filter_map(|symbol| symbol.pending_count())
            .any(|count| count.scope >= boundary.scope.id);
        build.ensure(!varies, || size_rule.into())?;
        build.inherit(&capture.symbols, capture.requirements);
        Ok((Arc::new(capture.graph), boundary.captured))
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
            Recipe::Several(several)
                if matches!(several.operation, Operation::While(_) | Operation::Rule(_)) =>
            {
                return Ok(None);
            }
            _ => {
                let rule = "scalar code sees one element, so it can use only element-wise operations, `gather` and per-element loops";
                return Err(self.build.error(rule));
            }
        };
        Ok(Some(graph.add(operation, &[], element)))
    }
}

struct OverArrays {
    scope: Scope,
    captured: Vec<Arc<Node>>,
}

impl Boundary for OverArrays {
    const PER_ELEMENT: bool = false;

    fn input(
        &mut self,
        graph: &mut Graph,
        node: &Arc<Node>,
        recipe: &Recipe,
        _: bool,
    ) -> Result<Option<Value>> {
        let inside = node.scope == self.scope.id;
        let operation = match recipe {
            _ if node.scope > self.scope.id => return Err(escaped()),
            Recipe::Placeholder(0) if inside => Operation::Parameter(0),
            Recipe::Placeholder(slot) if inside => Operation::Input(slot - 1),
            Recipe::Literal(constant) => Operation::Const(*constant),
            // These cost less to repeat on each trip than to read from memory.
            Recipe::Operation(Operation::Const(_) | Operation::Position(_) | Operation::View(_)) => {
                return Ok(None);
            }
            // A side may have forced some of its own work.
            Recipe::Source(_) if inside => self.capture(Node::new(
                node.ty.clone(),
                node.symbols.clone(),
                0,
                History::leaf(recipe.clone()),
            )),
            _ if inside || is_cheaply_generated(node) => return Ok(None),
            _ => self.capture(node.clone()),
        };
        Ok(Some(graph.add(operation, &[], node.ty.clone())))
    }
}

impl OverArrays {
    fn capture(&mut self, node: Arc<Node>) -> Operation {
        self.captured.push(node);
        Operation::Input(self.scope.arguments + self.captured.len() as u32 - 2)
    }
}

/// Whether an array comes from positions and scalars in a few steps, as the mask of an edge does.
fn is_cheaply_generated(array: &Arc<Node>) -> bool {
    const MAX_ADDITIONS: u32 = 4;
    let (mut pending, mut additions) = (vec![array.clone()], 0);
    while let Some(node) = pending.pop() {
        let history = node.history();
        additions += match history.recipe {
            _ if node.ty.shape.is_empty() => continue,
            Recipe::Operation(Operation::Const(_) | Operation::Position(_)) => continue,
            Recipe::Operation(Operation::View(_)) => 1,
            Recipe::Operation(Operation::Map(op)) => op.cost(node.ty.dtype),
            _ => return false,
        };
        if additions > MAX_ADDITIONS {
            return false;
        }
        pending.extend(history.operands);
    }
    !array.ty.shape.is_empty()
}
