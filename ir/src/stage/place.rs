//! Decides which nodes are stored, and which are recomputed by their users.
//!
//! It goes from the outputs back to the inputs. By the time it reaches a node, it knows every stage that needs
//! the node and at which indices, so it can count how often the node would be evaluated.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::hazards::Hazards;
use super::host::HostScalars;
use super::joins::{self, Choice};
use super::limits::scalar_budget;
use super::reader::{Domain, Reader, needs_memory, split_operands};
use super::tiles::reaches;
use super::work::{Work, covered_axes, depths, own_cost, work_per_element};
use super::{MAX_KERNEL_COST, MAX_SHORT_AXIS, Reason, Refusal};
use crate::graph::{Graph, Node, Operation, Value};
use crate::index::{Assumptions, Atom, Expr, Var};
use crate::{Capabilities, Family, Op};

/// Work up to this many additions is no dearer than reading its result from memory.
const READ_COST: f32 = 4.0;

/// The additions that a GPU makes in the time of a launch, which one stored number would have to itself.
const GPU_LAUNCH_COST: i64 = 1 << 25;

/// A dearer operand of a product holds up the reads that should overlap its multiplications.
const MAX_FUSED_OPERAND_COST: f32 = 16.0;

/// More stages than this cannot be counted on to merge, and so to share what they all need.
const MAX_SHARING_STAGES: usize = 7;

/// An array of more bytes than this, with so many times the elements of any input, is computed twice and not stored.
const VAST_BYTES: u64 = 1 << 30;
const VAST_GROWTH: i64 = 16;

const MAX_INDEX_COMPLEXITY: usize = 64;

pub(super) struct Placing {
    /// For each node, whether it has a stage of its own.
    pub stored: Vec<bool>,
    /// The graph's roots, with reshapes at the very end left out, since they move nothing.
    pub roots: Vec<Value>,
    pub choices: Vec<Choice>,
    pub refusals: Vec<Refusal>,
}

/// What a stage has taken on so far.
#[derive(Default)]
struct Draft {
    node: u32,
    domain: Vec<Expr>,
    walk: Walk,
    stacks: bool,
    /// A reduction's axes, and how many stored steps lead to it. Reductions that agree in both will share a kernel.
    siblings: Option<(Vec<usize>, u32)>,
    /// If it is a product, the axes along which one block covers it. Such a block computes each operand once.
    covered_axes: Vec<usize>,
    cost: u32,
    /// Its results, and the nodes that it reads or has yet to decide on.
    buffers: FxHashSet<Value>,
    scalars: FxHashSet<HostValue>,
}

/// What a stage does with its domain, as far as that decides which chains it can be in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Walk {
    Stores,
    FoldsRows,
    #[default]
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum HostValue {
    Scalar(usize),
    Size(u32),
}

/// The stages that need a node, and where.
type Demands = IndexMap<(usize, Vec<Expr>), Share, FxBuildHasher>;

/// How much of a stage's domain needs a node.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    All,
    /// The part for which a join takes this side.
    Side(Value),
    /// The part that comes from this piece of a join.
    Piece(Value),
}

struct Placer<'a> {
    reader: Reader<'a>,
    host: &'a HostScalars,
    capabilities: &'a Capabilities,
    drafts: Vec<Draft>,
    demands: Vec<Demands>,
    read_whole: Vec<bool>,
    choices: Vec<Choice>,
    depths: Vec<u32>,
    gathered: u32,
}

pub(super) fn place(
    graph: &Graph,
    host: &HostScalars,
    fuse: bool,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Placing {
    let reader = Reader { graph, assumptions, capabilities };
    let by_cost = place_with(reader, host, fuse, None);
    if !graph.nodes().any(|(_, node)| node.operation.is_update()) {
        return by_cost;
    }
    let hazards = Hazards::new(graph, assumptions, &by_cost.stored);
    if hazards.is_empty() {
        return by_cost;
    }
    place_with(reader, host, fuse, Some(&hazards))
}

fn place_with(
    Reader { graph, assumptions, capabilities }: Reader,
    host: &HostScalars,
    fuse: bool,
    hazards: Option<&Hazards>,
) -> Placing {
    let roots = graph.roots().map(|root| if fuse { graph.without_reshapes(root, assumptions) } else { root });
    let stored = vec![false; graph.len()];
    let choices = if fuse {
        joins::choices(graph, capabilities, assumptions)
    } else {
        vec![Choice::Plain; graph.len()]
    };
    let mut placing = Placing { stored, roots: roots.collect(), choices, refusals: Vec::new() };
    for (number, root) in placing.roots.iter().enumerate() {
        // The host makes a check on its own scalars itself.
        placing.stored[root.index()] |= number < graph.outputs.len() || host.slot(*root).is_none();
    }
    let work = work_per_element(graph, host, capabilities);
    let mut placer = Placer {
        reader: Reader { graph, assumptions, capabilities },
        host,
        capabilities,
        drafts: Vec::new(),
        demands: vec![Demands::default(); graph.len()],
        read_whole: vec![false; graph.len()],
        choices: placing.choices.clone(),
        depths: depths(graph),
        gathered: 0,
    };
    for (value, node) in graph.nodes().rev() {
        let demands = std::mem::take(&mut placer.demands[value.index()]);
        if matches!(node.operation, Operation::Input(_) | Operation::Blank) {
            placing.stored[value.index()] = false;
            continue;
        }
        let refusal = if placing.stored[value.index()] {
            None
        } else if placer.read_whole[value.index()] {
            Some(Reason::ReadWhole)
        } else if demands.is_empty() {
            continue;
        } else if !fuse {
            Some(Reason::SwitchedOff)
        } else if !node.is_elementwise() {
            Some(Reason::NotElementwise)
        } else if placing.choices[value.index()] == Choice::Stack
            && demands.values().any(|&share| share != Share::Side(value))
        {
            Some(Reason::Stacked)
        } else if hazards.is_some_and(|hazards| {
            hazards.must_store(value, demands.keys().map(|(stage, _)| placer.drafts[*stage].node))
        }) {
            Some(Reason::Overwritten)
        } else if placer.relieves(value, &demands) {
            None
        } else {
            let Work { shared, longest } = work[value.index()];
            let stages = demands.keys().map(|(stage, _)| stage).unique().count();
            let work = if stages > MAX_SHARING_STAGES { shared.max(longest) } else { shared };
            placer.too_dear(node, &demands, work).or_else(|| placer.too_large(value, &demands))
        };
        placing.refusals.extend(refusal.map(|reason| Refusal::Inline(value.node, reason)));
        placing.stored[value.index()] |= refusal.is_some();
        if placing.stored[value.index()] {
            placer.start_stage(value);
        } else {
            for ((stage, at), &share) in &demands {
                placer.absorb(value, *stage, at, share);
            }
        }
    }
    placing.refusals.reverse();
    placing
}

impl Placer<'_> {
    fn start_stage(&mut self, value: Value) {
        let graph = self.reader.graph;
        let node = graph.node(value);
        let operands = graph.operands(value);
        let base = node
            .operation
            .is_update()
            .then(|| [graph.without_reshapes(operands[0], self.reader.assumptions)]);
        let [combined, extra, indices] = match node.operation.combiner() {
            None if let Some(base) = &base => [&operands[1..2], base, &operands[2..]],
            Some(_) => split_operands(node, &operands),
            None if node.stands_alone() => [&[][..], &operands, &[]],
            None => [&[][..]; 3],
        };
        // A sort's operands have rank 1 or more. Other scalars come from the host.
        let in_memory = extra.iter().enumerate().filter(|&(position, &operand)| {
            base.is_some() || needs_memory(node, position) || self.host.slot(operand).is_none()
        });
        let in_memory = in_memory.map(|(_, &operand)| self.reader.in_memory(node, operand)).collect_vec();
        in_memory.iter().for_each(|operand| self.read_whole[operand.index()] = true);
        let shape = &graph.type_of(*combined.first().unwrap_or(&value)).shape;
        if node.stands_alone() || self.reader.is_empty(shape) {
            return;
        }
        let Domain { extents, position } = Domain::of(shape);
        let stage = self.drafts.len();
        let walk = match &node.operation {
            Operation::Reduce { axes, .. } if shape.len() > 1 && *axes == [shape.len() - 1] => {
                Walk::FoldsRows
            }
            _ if combined.is_empty() => Walk::Stores,
            _ => Walk::Other,
        };
        self.drafts.push(Draft {
            node: value.node,
            domain: extents,
            walk,
            stacks: self.choices[value.index()] == Choice::Stack,
            siblings: match &node.operation {
                Operation::Reduce { axes, .. } => Some((axes.clone(), self.depths[value.index()])),
                _ => None,
            },
            covered_axes: covered_axes(self.reader, value),
            buffers: in_memory.into_iter().collect(),
            ..Draft::default()
        });
        for &operand in combined.iter().chain(indices) {
            self.demand(stage, self.reader.element(operand, &position), Share::All);
        }
        if combined.is_empty() && self.host.slot(value).is_none() {
            self.absorb(value, stage, &position, Share::All);
        }
        self.drafts[stage].buffers.extend((0..node.types.len()).map(|output| value.sibling(output)));
    }

    /// Makes a stage compute a node at a position, and so need the node's operands.
    fn absorb(&mut self, value: Value, stage: usize, at: &[Expr], share: Share) {
        let graph = self.reader.graph;
        let (node, operands) = (graph.node(value), graph.operands(value));
        let draft = &mut self.drafts[stage];
        draft.cost += own_cost(node, self.capabilities);
        draft.scalars.extend(sizes_in(graph, value));
        for output in 0..node.types.len() {
            draft.buffers.remove(&value.sibling(output));
        }
        let mut needs = Vec::new();
        match &node.operation {
            Operation::View(indices) => {
                needs.push((operands[0], self.reader.view(indices, at, &draft.domain)))
            }
            Operation::Gather(_) | Operation::Slice => {
                let known = self.reader.known_indices(value, at, &draft.domain);
                let indices = known.into_iter().zip(&operands[1..]).map(|(known, &operand)| {
                    known.unwrap_or_else(|| {
                        needs.push(self.reader.element(operand, at));
                        self.gathered += 1;
                        Var::Value(self.gathered).into()
                    })
                });
                let indices = indices.collect();
                needs.push((operands[0], self.reader.element_at(value, at, indices)));
            }
            Operation::While(body) => {
                for (operand, whole) in body.loop_operands(&operands) {
                    if whole {
                        self.read_whole[operand.index()] = true;
                        draft.buffers.insert(operand);
                    } else {
                        needs.push(self.reader.element(operand, at));
                    }
                }
            }
            _ => needs.extend(operands.iter().map(|&operand| self.reader.element(operand, at))),
        }
        for (place, need) in needs.into_iter().enumerate() {
            let share = match (share, &node.operation) {
                (Share::Piece(_), _) => share,
                _ if self.choices[value.index()] != Choice::Plain && place > 0 => Share::Side(need.0),
                (Share::Side(side), Operation::View(_)) if side == value => Share::Piece(value),
                _ => share,
            };
            self.demand(stage, need, share);
        }
    }

    fn demand(&mut self, stage: usize, (value, at): (Value, Vec<Expr>), share: Share) {
        let (graph, draft) = (self.reader.graph, &mut self.drafts[stage]);
        match (&graph.node(value).operation, self.host.slot(value)) {
            (Operation::Const(_), _) => {}
            (_, Some(slot)) => draft.scalars.extend([HostValue::Scalar(slot)]),
            (Operation::Position(_), _) => draft.scalars.extend(sizes_in(graph, value)),
            _ => {
                draft.buffers.insert(value);
                let own = self.demands[value.index()].entry((stage, at)).or_insert(share);
                *own = if *own == share { share } else { Share::All };
            }
        }
    }

    /// Weighs the repeated work of recomputing against the traffic of storing.
    fn too_dear(&self, node: &Node, demands: &Demands, work: f32) -> Option<Reason> {
        let is_loop = matches!(node.operation, Operation::While(_));
        // If one of these is too dear, its operand is the better to store.
        let only_reads =
            matches!(node.operation, Operation::View(_) | Operation::Slice | Operation::Map(Op::Widen(_)));
        if only_reads || (work <= READ_COST && !is_loop) {
            return None;
        }
        let elements = node.types[0].elements();
        let may_share =
            !is_loop && demands.keys().map(|(stage, _)| stage).unique().count() <= MAX_SHARING_STAGES;
        let apart = demands.iter().unique_by(|((stage, at), _)| {
            let Draft { domain, siblings, .. } = &self.drafts[*stage];
            (siblings.as_ref().filter(|_| may_share).ok_or(*stage), domain, at)
        });
        let evaluations = apart.fold(Expr::default(), |sum, ((stage, at), &share)| {
            let draft = &self.drafts[*stage];
            sum + match share {
                _ if is_loop => draft.domain.iter().product(),
                Share::Piece(view) => self.points_in_piece(&draft.domain, view),
                _ => draft.evaluations(at, work <= MAX_FUSED_OPERAND_COST),
            }
        });
        if is_loop {
            let once = demands.len() == 1 && self.reader.assumptions.at_most(evaluations, elements);
            return (!once).then_some(Reason::RepeatedLoop);
        }
        let additions_per_byte = match self.capabilities.family {
            Family::Cpu if self.would_stay_in_cache(node, demands) => 1,
            Family::Cpu => 4,
            Family::Gpu => 10,
        };
        let store_cost = 2 * node.dtype().bytes().max(4) as i64 * additions_per_byte;
        let repeated_cost = (&evaluations - &elements) * (work - READ_COST).ceil() as i64;
        let needs_launch = self.capabilities.family == Family::Gpu && elements == 1;
        let launch_cost = if needs_launch { self.capabilities.grain(GPU_LAUNCH_COST) } else { 0 };
        let is_cheap = self.reader.assumptions.at_most(repeated_cost, &elements * store_cost + launch_cost);
        let saves_memory =
            || self.is_vast(node) && self.reader.assumptions.at_most(&evaluations, &elements * 2);
        (!is_cheap && !saves_memory()).then_some(Reason::CheaperStored)
    }

    /// Whether a node would take much memory, and far more than any input, as all the pairs of many points do.
    fn is_vast(&self, node: &Node) -> bool {
        let (assumptions, elements) = (self.reader.assumptions, node.types[0].elements());
        let most = VAST_BYTES.min(self.capabilities.max_buffer_bytes) as i64;
        let nodes = self.reader.graph.nodes();
        let mut inputs = nodes.filter(|(_, node)| matches!(node.operation, Operation::Input(_)));
        !assumptions.at_most(&elements * node.dtype().bytes() as i64, most)
            && inputs
                .all(|(_, input)| assumptions.at_most(input.types[0].elements() * VAST_GROWTH, &elements))
    }

    /// The points of a domain that take a piece of a join, which this view stretches over the whole.
    fn points_in_piece(&self, domain: &[Expr], view: Value) -> Expr {
        let graph = self.reader.graph;
        let [whole, piece] = [view, graph.operands(view)[0]].map(|array| graph.type_of(array).elements());
        domain.iter().product::<Expr>().div_ceil(whole) * piece
    }

    /// Whether a stored node is likely to be passed on in a row or a tile.
    fn would_stay_in_cache(&self, node: &Node, demands: &Demands) -> bool {
        let mut by = (false, false);
        let near = demands.keys().all(|(stage, at)| {
            let Draft { domain, walk, .. } = &self.drafts[*stage];
            let Some(reaches) = reaches(at, node.shape(), domain, self.reader.assumptions) else {
                return false;
            };
            by = (by.0 || *walk == Walk::FoldsRows, by.1 || reaches.iter().any(|&reach| reach != (0, 0)));
            *walk != Walk::Other
        });
        let (rows, tiles) = by;
        near && rows != tiles
    }

    /// Whether a loop uses more arrays than a kernel can bind, and absorbing the node adds to no stage's. It must then be
    /// computed again, whatever that costs, since several of those arrays may come from one.
    fn relieves(&self, value: Value, demands: &Demands) -> bool {
        let drafts = || demands.keys().map(|(stage, _)| &self.drafts[*stage]);
        matches!(self.reader.graph.node(value).operation, Operation::Map(_) | Operation::View(_))
            && drafts().any(|draft| draft.buffers.len() > self.capabilities.max_buffers)
            && drafts()
                .all(|draft| self.new_buffers(value, draft) <= 1 && self.has_room_for_scalars(value, draft))
    }

    fn is_array(&self, value: Value) -> bool {
        let generated =
            matches!(self.reader.graph.node(value).operation, Operation::Const(_) | Operation::Position(_));
        !generated && self.host.slot(value).is_none()
    }

    /// The operands of a node that a stage does not read yet.
    fn new_buffers(&self, value: Value, draft: &Draft) -> usize {
        let operands = self.reader.graph.operands(value);
        operands
            .iter()
            .filter(|&&operand| self.is_array(operand) && !draft.buffers.contains(&operand))
            .count()
    }

    fn has_room_for_scalars(&self, value: Value, draft: &Draft) -> bool {
        let graph = self.reader.graph;
        let numbers = graph.operands(value).iter().filter(|&&operand| !self.is_array(operand)).count();
        let scalars = sizes_in(graph, value).len() + numbers;
        scalars == 0 || draft.scalars.len() + scalars <= scalar_budget(self.capabilities)
    }

    /// Whether some stage would outgrow a limit by absorbing the node.
    fn too_large(&self, value: Value, demands: &Demands) -> Option<Reason> {
        let node = self.reader.graph.node(value);
        // A view replaces one read with another, so storing it would not shorten anything.
        let mut max_cost = MAX_KERNEL_COST;
        if let Operation::View(indices) = &node.operation {
            max_cost *= 2;
            let too_complex =
                |at: &[Expr]| indices.iter().any(|index| index.at(at).complexity() > MAX_INDEX_COMPLEXITY);
            if demands.keys().any(|(_, at)| too_complex(at)) {
                return Some(Reason::ComplexIndex);
            }
        }
        demands.keys().map(|(stage, _)| *stage).sorted().dedup_with_count().find_map(|(copies, stage)| {
            let draft = &self.drafts[stage];
            let buffers = self.new_buffers(value, draft);
            if draft.cost + own_cost(node, self.capabilities) * copies as u32 > max_cost {
                Some(Reason::TooLong)
            } else if draft.buffers.len() + buffers - 1 > self.capabilities.max_buffers {
                Some(Reason::TooManyBuffers)
            } else if !self.has_room_for_scalars(value, draft) {
                Some(Reason::TooManyScalars)
            } else {
                None
            }
        })
    }
}

impl Draft {
    /// How often it computes a node at a position. The copies of an unrolled last axis share whatever does not depend on it.
    fn evaluations(&self, at: &[Expr], suits_product: bool) -> Expr {
        let is_unrolled = |axis: usize| {
            let is_short = self.domain[axis].as_constant().is_some_and(|extent| extent <= MAX_SHORT_AXIS);
            axis + 1 == self.domain.len() && (self.stacks || is_short)
        };
        let is_shared = |&axis: &usize| {
            let varies = |var| matches!(var, Var::Value(_)) || var == Var::Axis(axis as u32);
            (is_unrolled(axis) || (suits_product && self.covered_axes.contains(&axis)))
                && !at.iter().any(|index| index.mentions(varies))
        };
        (0..self.domain.len()).filter(|axis| !is_shared(axis)).map(|axis| &self.domain[axis]).product()
    }
}

/// The sizes that a node's indexing needs.
fn sizes_in(graph: &Graph, value: Value) -> Vec<HostValue> {
    let source = || graph.type_of(graph.operands(value)[0]).shape.iter();
    let exprs: Vec<&Expr> = match &graph.node(value).operation {
        Operation::View(indices) => indices.iter().chain(source()).collect(),
        Operation::Gather(_) | Operation::Slice => source().collect(),
        Operation::Position(expr) => vec![expr],
        _ => return Vec::new(),
    };
    let mut sizes = Vec::new();
    for expr in exprs {
        expr.for_each_atom(&mut |atom| {
            if let Atom::Var(Var::Size(symbol)) = atom {
                sizes.push(HostValue::Size(*symbol));
            }
        });
    }
    sizes
}
