//! Graph IR: immutable whole-array values, with no buffers, strides or threads.
//!
//! Nodes are kept in an order where operands come first, so nothing here recurses on a graph's depth.

mod build;
mod call;
mod check;
mod cut;
mod function;
mod generalise;
mod infer;
mod joins;
mod operation;
mod origin;
mod parse;
mod print;
mod renaming;
mod sizes;
pub mod tiled;
mod updates;
mod verify;

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

#[doc(hidden)]
pub use build::{GraphBuilder, Operand, Typed};
pub use call::{Callee, Library, LibraryError, Rule};
pub use check::{Check, Failure, FailureKind};
#[doc(hidden)]
pub use function::{Function, Parameter, Requirement};
pub use operation::{CHAIN_TERMS, Combiner, Operation};
#[doc(hidden)]
pub use origin::Origin;
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
#[doc(hidden)]
pub use renaming::Renaming;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::index::Expr;
use crate::{DType, Scalar};

/// The most axes that an array may have.
pub const MAX_RANK: usize = 32;

/// How deeply loops may be nested.
pub const MAX_NESTING: usize = 16;

/// The element type and the shape of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Type {
    /// The element type.
    pub dtype: DType,
    /// The extents, as expressions over the sizes.
    pub shape: Vec<Expr>,
}

impl Type {
    /// The type of a single value.
    pub fn scalar(dtype: DType) -> Type {
        Type { dtype, shape: Vec::new() }
    }

    /// The number of elements.
    pub fn elements(&self) -> Expr {
        self.shape.iter().product()
    }
}

/// One result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Value {
    /// The node's place in its graph.
    pub node: u32,
    /// Which of the node's results.
    pub output: u32,
}

impl Value {
    /// The node's place in its graph.
    pub fn index(self) -> usize {
        self.node as usize
    }

    /// Another result of the same node.
    pub fn sibling(self, output: usize) -> Value {
        Value { output: output as u32, ..self }
    }
}

/// A node's operands, in order.
pub type Operands = SmallVec<[Value; 3]>;

/// An operation and the types of its results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// What it computes.
    pub operation: Operation,
    /// The type of each result.
    pub types: SmallVec<[Type; 1]>,
}

impl Node {
    /// The shape of the first result.
    pub fn shape(&self) -> &[Expr] {
        &self.types[0].shape
    }

    /// The element type of the first result.
    pub fn dtype(&self) -> DType {
        self.types[0].dtype
    }

    /// Whether it takes its operands whole, from memory.
    pub(crate) fn stands_alone(&self) -> bool {
        use Operation::{Call, Kernel, Library, Pack, Repeat, Sort};
        matches!(self.operation, Sort | Pack | Repeat(_) | Kernel { .. } | Call(_) | Library(_))
    }

    /// Whether it computes each element on its own, so that its users could compute it instead.
    pub(crate) fn is_elementwise(&self) -> bool {
        !self.stands_alone() && !self.operation.is_update() && self.operation.combiner().is_none()
    }
}

/// An edge. It states its position, since petgraph lists a node's edges newest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Port {
    position: u32,
    output: u32,
}

/// Clones of a graph share this, so that a cache finds a graph that it has seen without walking it.
#[derive(Clone, Debug, Default)]
struct Nodes {
    wired: DiGraph<Node, Port>,
    /// It ends at the last node that has one.
    origins: Vec<Option<Origin>>,
    hash: OnceLock<u64>,
}

/// A function from arrays, scalars and sizes to arrays.
///
/// It prints as text that [`str::parse`] reads back as an equal graph.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Arc<Nodes>,
    /// What the next nodes get.
    origin: Option<Origin>,
    /// The results.
    pub outputs: Vec<Value>,
    /// The conditions that evaluation must confirm.
    pub checks: Vec<Check>,
}

impl Graph {
    /// Adds a node with one result. [`Graph::verify`] tells whether it makes sense.
    pub fn add(&mut self, operation: Operation, operands: &[Value], result: Type) -> Value {
        self.add_node(Node { operation, types: smallvec![result] }, operands)
    }

    /// Adds a node, and gives its first result.
    ///
    /// # Panics
    /// If an operand is not in this graph.
    pub fn add_node(&mut self, node: Node, operands: &[Value]) -> Value {
        assert!(operands.iter().all(|&operand| self.contains(operand)), "an operand is not in the graph");
        let origin = self.origin.clone();
        let Nodes { wired, origins, .. } = self.nodes_mut();
        let added = wired.add_node(node);
        if origin.is_some() {
            origins.resize(added.index(), None);
            origins.push(origin);
        }
        for (position, operand) in operands.iter().enumerate() {
            let port = Port { position: position as u32, output: operand.output };
            wired.add_edge(NodeIndex::new(operand.index()), added, port);
        }
        Value { node: added.index() as u32, output: 0 }
    }

    fn nodes_mut(&mut self) -> &mut Nodes {
        let nodes = Arc::make_mut(&mut self.nodes);
        nodes.hash.take();
        nodes
    }

    /// Says where the nodes that follow come from.
    #[doc(hidden)]
    pub fn set_origin(&mut self, origin: Option<Origin>) {
        self.origin = origin;
    }

    /// Where a node came from, if that was said.
    #[doc(hidden)]
    pub fn origin(&self, value: Value) -> Option<Origin> {
        self.nodes.origins.get(value.index()).cloned().flatten()
    }

    /// Whether a value is a result of one of the nodes.
    pub fn contains(&self, value: Value) -> bool {
        value.index() < self.len() && (value.output as usize) < self.node(value).types.len()
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.nodes.wired.node_count()
    }

    /// Whether there are no nodes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each node with its first result, operands before their users.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (Value, &Node)> {
        let numbered = self.nodes.wired.raw_nodes().iter().enumerate();
        numbered.map(|(index, node)| (Value { node: index as u32, output: 0 }, &node.weight))
    }

    /// The node that computes a value.
    pub fn node(&self, value: Value) -> &Node {
        &self.nodes.wired[NodeIndex::new(value.index())]
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> &Type {
        &self.node(value).types[value.output as usize]
    }

    /// The operands of the node that computes a value.
    pub fn operands(&self, value: Value) -> Operands {
        let edges = || self.nodes.wired.edges_directed(NodeIndex::new(value.index()), Direction::Incoming);
        let mut operands: Operands = smallvec![value; edges().count()];
        for edge in edges() {
            let Port { position, output } = *edge.weight();
            operands[position as usize] = Value { node: edge.source().index() as u32, output };
        }
        operands
    }

    /// How many times the node that computes a value is an operand.
    pub fn use_count(&self, value: Value) -> usize {
        self.nodes.wired.edges(NodeIndex::new(value.index())).count()
    }

    /// The value of every element, if the node is a constant.
    pub fn as_constant(&self, value: Value) -> Option<Scalar> {
        match self.node(value).operation {
            Operation::Const(constant) => Some(constant),
            _ => None,
        }
    }

    /// For each of the first `count` inputs of scalar code, whether it stands for a whole array.
    pub fn whole_inputs(&self, count: usize) -> Vec<bool> {
        let mut whole = vec![false; count];
        for (_, node) in self.nodes().filter(|(_, node)| !node.shape().is_empty()) {
            if let Operation::Input(slot) = node.operation
                && (slot as usize) < count
            {
                whole[slot as usize] = true;
            }
        }
        whole
    }

    /// The operands of a `While` with this body, each with whether it is read as a whole array.
    ///
    /// One that the body no longer reads need not broadcast to the loop's shape, so the bound takes its place.
    pub(crate) fn loop_operands(&self, operands: &[Value]) -> Vec<(Value, bool)> {
        let mut read = vec![false; operands.len()];
        read[..self.outputs.len()].fill(true);
        for (_, node) in self.nodes() {
            if let Operation::Input(slot) = node.operation {
                read[slot as usize] = true;
            }
        }
        let kept = operands.iter().zip(read).map(|(&operand, read)| if read { operand } else { operands[0] });
        kept.zip(self.whole_inputs(operands.len())).collect()
    }

    /// The same graph without the nodes that no output or check needs.
    #[must_use]
    pub fn pruned(&self) -> Graph {
        let needed = self.needed_by(self.roots());
        self.rebuild_where(
            |value| needed[value.index()],
            |new, node, operands| new.add_node(node.clone(), operands),
        )
    }

    /// The outputs, then the checks.
    pub fn roots(&self) -> impl Iterator<Item = Value> {
        self.outputs.iter().copied().chain(self.checks.iter().map(|check| check.holds))
    }

    /// What one of its checks would report, or else one in a loop. `None` if it cannot fail.
    pub fn first_failure(&self) -> Option<&Failure> {
        let own = self.checks.first().map(|check| &check.failure);
        own.or_else(|| self.nodes().find_map(|(_, node)| node.operation.body()?.first_failure()))
    }

    /// For each node, whether one of `roots` depends on it.
    pub fn needed_by(&self, roots: impl IntoIterator<Item = Value>) -> Vec<bool> {
        let mut needed = vec![false; self.len()];
        roots.into_iter().for_each(|root| needed[root.index()] = true);
        for (value, _) in self.nodes().rev() {
            if needed[value.index()] {
                self.operands(value).iter().for_each(|operand| needed[operand.index()] = true);
            }
        }
        needed
    }

    /// Builds a new graph node by node, which is how a pass is written.
    ///
    /// `replace` gets the new graph, a node of this one, and that node's operands in the new graph. It
    /// returns a value of the same type to stand for the node, or `None` to have the node copied. For a
    /// node with several results, the siblings of that value stand for the others.
    pub fn rebuild(&self, mut replace: impl FnMut(&mut Graph, &Node, &[Value]) -> Option<Value>) -> Graph {
        self.rebuild_where(
            |_| true,
            |graph, node, operands| {
                replace(graph, node, operands).unwrap_or_else(|| graph.add_node(node.clone(), operands))
            },
        )
    }

    fn rebuild_where(
        &self,
        keep: impl Fn(Value) -> bool,
        mut build: impl FnMut(&mut Graph, &Node, &[Value]) -> Value,
    ) -> Graph {
        let wired = DiGraph::with_capacity(self.len(), self.nodes.wired.edge_count());
        let mut graph = Graph { nodes: Arc::new(Nodes { wired, ..Nodes::default() }), ..Graph::default() };
        let mut renaming = Renaming::default();
        for (value, node) in self.nodes() {
            let first = keep(value).then(|| {
                graph.origin = self.origin(value);
                build(&mut graph, node, &renaming.operands(self, value))
            });
            let first = first.unwrap_or(value);
            renaming.push(
                (0..node.types.len() as u32).map(|later| Value { output: first.output + later, ..first }),
            );
        }
        renaming.copy_roots(self, &mut graph);
        graph
    }

    /// The same graph, with other numbers for its inputs.
    pub(crate) fn with_inputs(&self, renumber: impl Fn(u32) -> u32) -> Graph {
        self.rebuild(|new, node, _| {
            let Operation::Input(slot) = node.operation else { return None };
            Some(new.add(Operation::Input(renumber(slot)), &[], node.types[0].clone()))
        })
    }

    /// Replaces each graph that is directly inside a node.
    pub(crate) fn map_bodies(&mut self, change: impl Fn(&Graph) -> Graph) {
        for body in self.nodes_mut().wired.node_weights_mut().filter_map(|node| node.operation.body_mut()) {
            *body = Arc::new(change(body));
        }
    }

    /// Calls `visit` on every node, those inside others too.
    pub fn for_each_node(&self, visit: &mut impl FnMut(&Node)) {
        for (_, node) in self.nodes() {
            visit(node);
            if let Some(body) = node.operation.body() {
                body.for_each_node(visit);
            }
        }
    }

    fn wiring(&self) -> impl Iterator<Item = (NodeIndex, NodeIndex, Port)> {
        self.nodes.wired.raw_edges().iter().map(|edge| (edge.source(), edge.target(), edge.weight))
    }
}

impl PartialEq for Graph {
    fn eq(&self, other: &Graph) -> bool {
        (&self.outputs, &self.checks) == (&other.outputs, &other.checks)
            && (Arc::ptr_eq(&self.nodes, &other.nodes)
                || (self.wiring().eq(other.wiring()) && self.nodes().eq(other.nodes())))
    }
}

impl Eq for Graph {}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let nodes = self.nodes.hash.get_or_init(|| {
            let mut hasher = FxBuildHasher.build_hasher();
            self.wiring().for_each(|edge| edge.hash(&mut hasher));
            self.nodes().for_each(|(_, node)| node.hash(&mut hasher));
            hasher.finish()
        });
        (&self.outputs, &self.checks, nodes).hash(state);
    }
}

/// Where an operand of `shape` is read for the element at `position` of an array that it broadcasts to.
pub fn broadcast_position(position: &[Expr], shape: &[Expr]) -> Vec<Expr> {
    let aligned = position[position.len() - shape.len()..].iter().zip(shape);
    aligned.map(|(index, extent)| if *extent == 1 { 0.into() } else { index.clone() }).collect()
}
