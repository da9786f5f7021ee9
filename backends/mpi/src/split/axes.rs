//! Finds the axis along which each node's work divides, and rewrites what combines along that axis.
//!
//! A reduction or a scatter across the ranks becomes an array of partial results, with a row for each rank, and
//! an ordinary reduction of those rows. So it keeps the ranks' order, and the rest of the pass sees only windows.

use fusewire_ir::Capabilities;
use fusewire_ir::graph::{Combiner, Graph, MAX_RANK, Node, Operation, Renaming, Type, Value};
use fusewire_ir::index::{self, Expr};
use itertools::Itertools;

use super::reach::{Given, InLoop, Reach, reads_in_loop};
use super::reads::broadcast_axis;
use super::window::Part;
use super::{Splitter, bytes_of, combined_arrays, shape_of};

/// The axis that can be divided with the least traffic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Natural {
    pub axis: usize,
    /// The size of the split data that it comes from. It is 0 for what is generated, which any axis suits.
    pub source_bytes: u128,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// Each rank computes the parts that it needs.
    Plain,
    Input,
    /// The results have a new first axis, and rank `r` computes row `r` from its share of this axis of the operands.
    Partials(usize),
    /// The results have a new first axis of one row, which the first rank computes from whole operands.
    OnFirstRank,
    /// A scan along the natural axis. Its last operands are each rank's totals.
    Carried,
    /// A scatter or an update, of whose values each rank keeps those for its share.
    Filtered,
    /// A loop over whole arrays, whose body is split in turn.
    Loop,
}

struct Facts {
    origin: Value,
    role: Role,
    natural: Option<Natural>,
    /// Whether it is a reduction that gives a rank's total for a scan.
    ends_scan: bool,
    /// Whether a rank that needs others' elements must be sent them, since it would need far more to compute them.
    is_sent: bool,
}

/// A graph in which only the nodes with a role need ranks to work together. It is not valid IR.
pub(super) struct Axes<'a> {
    pub splitter: Splitter,
    pub capabilities: &'a Capabilities,
    pub graph: Graph,
    given: Given<'a>,
    facts: Vec<Facts>,
    origin: Value,
}

impl<'a> Axes<'a> {
    pub fn new(
        splitter: Splitter,
        capabilities: &'a Capabilities,
        graph: &Graph,
        given: Given<'a>,
    ) -> Axes<'a> {
        let origin = Value { node: 0, output: 0 };
        let mut axes =
            Axes { splitter, capabilities, graph: Graph::default(), given, facts: Vec::new(), origin };
        let mut renaming = Renaming::default();
        for (value, node) in graph.nodes() {
            axes.origin = value;
            renaming.push(axes.rewrite(node, &renaming.operands(graph, value)));
        }
        renaming.copy_roots(graph, &mut axes.graph);
        axes
    }

    pub fn reach(&self) -> Reach<'_> {
        Reach { graph: &self.graph, given: self.given }
    }

    /// The value in the graph as it was written that this one is, or is a step towards.
    pub fn origin(&self, value: Value) -> Value {
        self.facts[value.index()].origin
    }

    pub fn role(&self, value: Value) -> Role {
        self.facts[value.index()].role
    }

    pub fn ends_scan(&self, value: Value) -> bool {
        self.facts[value.index()].ends_scan
    }

    pub fn is_sent(&self, value: Value) -> bool {
        self.facts[value.index()].is_sent
    }

    pub fn send(&mut self, value: Value) {
        self.facts[value.index()].is_sent = true;
    }

    /// `None` for what every rank that needs it computes whole.
    pub fn natural(&self, value: Value) -> Option<Natural> {
        let ty = self.graph.type_of(value);
        let axis = match self.role(value) {
            Role::Input | Role::Loop => self.splitter.home(ty).axis?,
            Role::Partials(_) | Role::OnFirstRank => 0,
            _ => return self.facts[value.index()].natural,
        };
        Some(Natural { axis, source_bytes: bytes_of(ty) })
    }

    pub fn is_large(&self, value: Value) -> bool {
        self.splitter.is_large(self.graph.type_of(value))
    }

    pub fn add(&mut self, node: Node, operands: &[Value], role: Role) -> Vec<Value> {
        let (results, first) = (node.types.len(), self.graph.add_node(node, operands));
        self.facts.push(Facts { origin: self.origin, role, natural: None, ends_scan: false, is_sent: false });
        if self.splitter.ranks > 1 && bytes_of(self.graph.type_of(first)) > 0 {
            self.facts[first.index()].natural = self.find_natural(first, operands);
        }
        (0..results).map(|output| first.sibling(output)).collect()
    }

    /// Adds a node whose results are stacked in `rows` rows.
    fn add_stacked(&mut self, node: &Node, operands: &[Value], role: Role, rows: i64) -> Vec<Value> {
        let mut node = node.clone();
        node.types.iter_mut().for_each(|ty| ty.shape.insert(0, rows.into()));
        self.add(node, operands, role)
    }

    pub fn add_partials(&mut self, node: &Node, operands: &[Value], axis: usize) -> Vec<Value> {
        let rows = shape_of(&self.graph, operands[0])[axis].min(self.splitter.ranks as i64);
        self.add_stacked(node, operands, Role::Partials(axis), rows)
    }

    /// `rest` are what the combiner needs besides the arrays.
    fn add_combined(&mut self, node: &Node, partials: Vec<Value>, rest: &[Value]) -> Vec<Value> {
        let combiner = node.operation.combiner().expect("it combines").clone();
        let operation = Operation::Reduce { combiner, axes: vec![0] };
        self.add(Node { operation, ..node.clone() }, &[&partials, rest].concat(), Role::Plain)
    }

    fn add_on_first_rank(&mut self, node: &Node, operands: &[Value]) -> Vec<Value> {
        let stacked = self.add_stacked(node, operands, Role::OnFirstRank, 1);
        let unstacked = stacked.into_iter().zip(&node.types).flat_map(|(stacked, ty)| {
            let row = Operation::View([vec![0.into()], index::axes(ty.shape.len())].concat());
            self.add(Node { operation: row, types: [ty.clone()].into() }, &[stacked], Role::Plain)
        });
        unstacked.collect()
    }

    pub fn rewrite(&mut self, node: &Node, operands: &[Value]) -> Vec<Value> {
        let (count, bytes) = (node.types.len(), node.types.iter().map(bytes_of).max().unwrap_or(0));
        let is_small = !node.types.iter().any(|ty| self.splitter.is_large(ty));
        let can_stack = node.types.iter().all(|ty| ty.shape.len() < MAX_RANK);
        let role = match &node.operation {
            Operation::Input(_) => Role::Input,
            _ if self.splitter.ranks == 1 => Role::Plain,
            Operation::Repeat(body) if self.needs_ranks(body, operands) => Role::Loop,
            Operation::Slice => return vec![self.add_slice(node, operands)],
            update if update.is_update() => return vec![self.add_update(node, operands)],
            _ if bytes == 0 || !can_stack => Role::Plain,
            // Its atomics may come in any order, so two ranks that each ran it might not agree.
            // A library's result may differ between processors.
            Operation::Kernel { .. } | Operation::Library(_) => {
                return self.add_on_first_rank(node, operands);
            }
            Operation::Sort
                if !is_small
                    && self.free_axis(node.shape().split_last().map_or(&[], |it| it.1)).is_none() =>
            {
                return self.add_on_first_rank(node, operands);
            }
            _ if self.keeps_order(node) => return self.add_in_order(node, operands),
            Operation::Reduce { combiner, axes } => match self.among(&operands[..count], operands[0]) {
                Some(Natural { axis, source_bytes })
                    if axes.contains(&axis) && (is_small || bytes <= source_bytes) =>
                {
                    // Only shares of the outermost axis are stretches of the elements' order.
                    let shape = shape_of(&self.graph, operands[0]);
                    let outermost = axes.iter().copied().find(|&axis| shape[axis] > 1);
                    let ordered = matches!(combiner, Combiner::Custom { commutes: false, .. });
                    let partials =
                        self.add_partials(node, operands, outermost.filter(|_| ordered).unwrap_or(axis));
                    return self.add_combined(node, partials, &operands[count..]);
                }
                _ => Role::Plain,
            },
            Operation::Scan { combiner, axis } => match self.among(&operands[..count], operands[0]) {
                Some(natural) if natural.axis == *axis => {
                    let operation = Operation::Reduce { combiner: combiner.clone(), axes: vec![*axis] };
                    let mut totals = Node { operation, ..node.clone() };
                    totals.types.iter_mut().for_each(|ty| _ = ty.shape.remove(*axis));
                    let totals = self.add_partials(&totals, operands, *axis);
                    self.facts[totals[0].index()].ends_scan = true;
                    return self.add(node.clone(), &[operands, &totals].concat(), Role::Carried);
                }
                _ => Role::Plain,
            },
            Operation::Scatter(_) => {
                let (combined, indices) = operands.split_at(operands.len() - node.shape().len());
                match self.among(&[&operands[..1], indices].concat(), operands[0]) {
                    Some(natural) if is_small || bytes <= bytes_of(self.graph.type_of(operands[0])) => {
                        let partials = self.add_partials(node, operands, natural.axis);
                        return self.add_combined(node, partials, &combined[1..]);
                    }
                    _ if is_small => Role::Plain,
                    _ => Role::Filtered,
                }
            }
            _ => Role::Plain,
        };
        self.add(node.clone(), operands, role)
    }

    fn needs_ranks(&self, body: &Graph, operands: &[Value]) -> bool {
        let mut needs = operands.iter().any(|&operand| self.is_large(operand));
        body.for_each_node(&mut |node| {
            needs |= node.types.iter().any(|ty| self.splitter.is_large(ty))
                || matches!(node.operation, Operation::Kernel { .. } | Operation::Library(_));
        });
        needs
    }

    /// The first axis that gives every rank some work, or else the longest that can be divided at all.
    fn free_axis(&self, shape: &[Expr]) -> Option<usize> {
        let extents = shape.iter().map(|extent| extent.constant_term().min(self.splitter.ranks as i64));
        extents
            .enumerate()
            .filter(|&(_, extent)| extent > 1)
            .min_by_key(|&(_, extent)| -extent)
            .map(|it| it.0)
    }

    /// The natural axis of some operands that broadcast to the shape of `over`. Data comes before what is generated,
    /// a full array before one that is stretched, and then the left before the right, as in a matrix product.
    pub fn among(&self, operands: &[Value], over: Value) -> Option<Natural> {
        let shape = shape_of(&self.graph, over);
        let offers = operands.iter().filter_map(|&operand| {
            let (natural, own) = (self.natural(operand)?, shape_of(&self.graph, operand));
            let axis = natural.axis + shape.len() - own.len();
            broadcast_axis(axis, shape.len(), &own).map(|_| (Natural { axis, ..natural }, own != shape))
        });
        let offers = offers.collect_vec();
        let axis =
            offers.iter().min_by_key(|(natural, stretched)| (natural.source_bytes == 0, *stretched))?.0.axis;
        let agreeing = offers.into_iter().map(|(natural, _)| natural).filter(|natural| natural.axis == axis);
        agreeing.max_by_key(|natural| natural.source_bytes)
    }

    /// The axis of a view, a gather or a per-element loop that moves most closely with a source's natural axis.
    fn following(&self, reader: Value, position: usize) -> Option<Natural> {
        let (source, shape) =
            (self.natural(self.graph.operands(reader)[position])?, shape_of(&self.graph, reader));
        let read =
            |along| self.reach().window(reader, position, Part::probe(along, &shape), source.axis).0.len;
        let (least, axis) = (0..shape.len()).map(|axis| (read(Some(axis)), axis)).min()?;
        (least < read(None)).then_some(Natural { axis, ..source })
    }

    fn find_natural(&self, value: Value, operands: &[Value]) -> Option<Natural> {
        let (node, role) = (self.graph.node(value), self.role(value));
        let arrays = &operands[..combined_arrays(node).min(operands.len())];
        // Partial results are data, however they are then divided.
        let stacked =
            arrays.first().filter(|&&it| matches!(self.role(it), Role::Partials(_) | Role::OnFirstRank));
        let source_bytes = stacked.map_or(0, |&stacked| bytes_of(self.graph.type_of(stacked)));
        let free = |shape: &[Expr], is_large: bool| {
            self.free_axis(shape).filter(|_| is_large).map(|axis| Natural { axis, source_bytes })
        };
        let is_large = |results: &[Type]| results.iter().any(|ty| self.splitter.is_large(ty));
        let inherited = match &node.operation {
            _ if role == Role::Filtered => {
                let ty = &node.types[0];
                return self.splitter.home(ty).axis.map(|axis| Natural { axis, source_bytes: bytes_of(ty) });
            }
            _ if !matches!(role, Role::Plain | Role::Carried) => return None,
            Operation::Const(_) | Operation::Position(_) => None,
            Operation::Map(_) => self.among(operands, value),
            Operation::View(_) => self.following(value, 0),
            Operation::Gather(_) => self.following(value, 0).or_else(|| self.among(&operands[1..], value)),
            Operation::While(body) => {
                let roles = reads_in_loop(body, operands.len());
                let with = |wanted| roles.iter().positions(move |&role| role == wanted);
                let elements = with(InLoop::Element).map(|position| operands[position]).collect_vec();
                with(InLoop::Gathered)
                    .find_map(|at| self.following(value, at))
                    .or_else(|| self.among(&elements, value))
            }
            Operation::Reduce { axes, .. } => match self.among(arrays, arrays[0]) {
                Some(natural) if !axes.contains(&natural.axis) => {
                    let axis = natural.axis - axes.iter().filter(|&&axis| axis < natural.axis).count();
                    Some(Natural { axis, ..natural })
                }
                _ => free(node.shape(), self.is_large(arrays[0])),
            },
            Operation::Scan { axis, .. } => {
                return self
                    .among(arrays, value)
                    .filter(|natural| role == Role::Carried || natural.axis != *axis);
            }
            Operation::Sort => {
                let (natural, rows) = (self.among(arrays, value)?, &node.shape()[..node.shape().len() - 1]);
                let axis = if natural.axis < rows.len() { natural.axis } else { self.free_axis(rows)? };
                return Some(Natural { axis, ..natural });
            }
            _ => return None,
        };
        inherited.or_else(|| free(node.shape(), is_large(&node.types)))
    }
}
