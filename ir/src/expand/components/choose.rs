//! Chooses the arrays to split. It starts from the nodes that tell components apart, and spreads to the element-wise work
//! before and after them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::MAX_COMPONENTS;
use super::split::columns;
use crate::graph::{Combiner, Graph, Node, Operation, Value};
use crate::index::{Assumptions, Expr, Var};
use crate::{Capabilities, Family, Op};

/// Fewer rows do not repay the longer code.
const MIN_ROWS: i64 = 1 << 12;

/// An axis of up to this constant extent is always worth splitting.
const FEW_COMPONENTS: i64 = 4;

/// Up to these extents a reduction along the axis is reason enough, on a CPU and on a GPU.
const MAX_CPU_TERMS: i64 = 16;
const MAX_GPU_TERMS: i64 = 8;

/// The most nodes in all the copies of a user's combiner.
const MAX_COMBINER_NODES: i64 = 1000;

/// The most nodes that splitting may make.
const MAX_NODES: i64 = 20_000;

/// Work up to this many additions is done again for a user of the whole array, which is cheaper than a join.
const CHEAP: u32 = 4;

/// What becomes of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Whole,
    /// It has components, and stays as it is for users of the whole.
    Both,
    /// It has components, which are joined for those.
    Parts,
    /// A reduction that combines its operands' components one by one.
    Terms,
}

/// How a node tells the components of an array apart.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Distinction {
    /// It reads or writes at this index.
    Column(Expr),
    /// It selects by this function of the position along the last axis.
    Mask(Value),
    Reduction,
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// It depends on no array.
    is_generated: bool,
    /// It depends on the position along the last axis alone.
    is_by_column: bool,
    /// It reads some array's elements once each, as a product does not.
    streams: bool,
}

struct Chooser<'a> {
    graph: &'a Graph,
    capabilities: &'a Capabilities,
    assumptions: &'a Assumptions,
    facts: Vec<Facts>,
    /// The greatest extent that is split.
    widest: i64,
    forms: Vec<Form>,
}

/// `None` if nothing would change. Only the last round writes out reductions of arrays that stay whole, since another would
/// take their terms for a reason to split those.
pub(super) fn forms(
    graph: &Graph,
    is_last_round: bool,
    capabilities: &Capabilities,
    assumptions: &Assumptions,
) -> Option<Vec<Form>> {
    let forms = vec![Form::Whole; graph.len()];
    let mut chooser =
        Chooser { graph, capabilities, assumptions, facts: facts(graph), widest: FEW_COMPONENTS, forms };
    chooser.start(is_last_round)?;
    chooser.spread_back();
    chooser.spread_forward();
    chooser.spread_back();
    chooser.spread_forward();
    let changes = chooser.forms.iter().filter(|&&form| form != Form::Whole).count() as i64;
    let gains = chooser.forms.iter().any(|form| matches!(form, Form::Parts | Form::Terms));
    (gains && changes * chooser.widest <= MAX_NODES).then_some(chooser.forms)
}

fn facts(graph: &Graph) -> Vec<Facts> {
    let mut all: Vec<Facts> = Vec::with_capacity(graph.len());
    for (value, node) in graph.nodes() {
        let (operands, rank) = (graph.operands(value), node.shape().len());
        let each = |test: fn(Facts) -> bool| operands.iter().all(|operand| test(all[operand.index()]));
        let is_as_large = |operand: Value| graph.type_of(operand).shape == node.shape();
        let facts = match &node.operation {
            Operation::Const(_) => Facts { is_generated: true, is_by_column: true, streams: false },
            Operation::Position(expr) => Facts {
                is_generated: true,
                is_by_column: !expr
                    .mentions(|var| matches!(var, Var::Axis(axis) if axis as usize + 1 < rank)),
                streams: false,
            },
            Operation::Map(_) => Facts {
                is_generated: each(|facts| facts.is_generated),
                is_by_column: each(|facts| facts.is_by_column),
                streams: operands.iter().any(|&operand| all[operand.index()].streams && is_as_large(operand)),
            },
            Operation::View(indices) => {
                let is_used = |axis: usize| {
                    node.shape()[axis] == 1
                        || indices.iter().any(|it| it.mentions(|var| var == Var::Axis(axis as u32)))
                };
                let streams = each(|facts| facts.streams) && (0..rank).all(is_used);
                Facts { is_generated: each(|facts| facts.is_generated), is_by_column: false, streams }
            }
            _ => Facts { streams: true, ..Facts::default() },
        };
        all.push(facts);
    }
    all
}

/// Whether a view's component reads one component of its source, in the rows where that lies.
fn keeps_rows(indices: &[Expr], rank: usize) -> bool {
    let Some((column, rows)) = indices.split_last() else { return false };
    !column.mentions(|var| matches!(var, Var::Axis(axis) if axis as usize + 1 < rank))
        && rows.iter().all(|index| index.is_size() || (0..rank).any(|axis| *index == Expr::axis(axis)))
}

impl Chooser<'_> {
    fn shape(&self, value: Value) -> &[Expr] {
        &self.graph.type_of(value).shape
    }

    fn has_many_rows(&self, value: Value) -> bool {
        let [rows @ .., _] = self.shape(value) else { return false };
        !rows.is_empty()
            && self.assumptions.at_most(self.capabilities.grain(MIN_ROWS), rows.iter().product::<Expr>())
    }

    fn width(&self, value: Value, most: i64) -> Option<i64> {
        self.assumptions.pin(self.shape(value).last()?, 1..=most)
    }

    /// Whether a reduction can take its operands' components one by one.
    fn can_write_out(&self, reduction: Value) -> bool {
        let node = self.graph.node(reduction);
        let Operation::Reduce { combiner, axes } = &node.operation else { return false };
        let is_last =
            axes.last().map(|axis| axis + 1) == Some(self.shape(self.graph.operands(reduction)[0]).len());
        let is_plain = |node: &Node| {
            node.shape().is_empty()
                && matches!(node.operation, Operation::Input(_) | Operation::Const(_) | Operation::Map(_))
        };
        is_last
            && match combiner {
                Combiner::Op(Op::Mul) if node.dtype().is_float() => false,
                // The other axes would be reduced afterwards, which is another order.
                Combiner::Op(_) => {
                    axes.len() == 1 || !(self.capabilities.reproducible && combiner.rounds(node.dtype()))
                }
                Combiner::Products => false,
                Combiner::Custom { body, .. } => {
                    axes.len() == 1
                        && body.len() as i64 * MAX_COMPONENTS <= MAX_COMBINER_NODES
                        && body.nodes().all(|(_, node)| is_plain(node))
                }
            }
    }

    /// The array whose components a node tells apart, and how.
    fn distinction(&self, value: Value) -> Option<(Value, Distinction)> {
        let operands = self.graph.operands(value);
        match &self.graph.node(value).operation {
            Operation::View(indices) => Some((
                operands[0],
                Distinction::Column(indices.last().filter(|index| index.is_size())?.clone()),
            )),
            Operation::Update { .. } if self.shape(operands[1]).last() == Some(&1.into()) => {
                let start = match &self.graph.node(*operands.last()?).operation {
                    Operation::Const(start) => {
                        Expr::from(start.to_int().clamp(0, MAX_COMPONENTS.into()) as i64)
                    }
                    Operation::Position(start) => start.clone(),
                    _ => return None,
                };
                Some((value, Distinction::Column(start)))
            }
            Operation::Map(Op::Select) => {
                let is_mask = self.facts[operands[0].index()].is_by_column
                    && self.shape(operands[0]).last() == self.shape(value).last();
                is_mask.then_some((value, Distinction::Mask(operands[0])))
            }
            Operation::Reduce { axes, .. } if axes.len() == 1 && self.can_write_out(value) => {
                self.facts[operands[0].index()].streams.then_some((operands[0], Distinction::Reduction))
            }
            _ => None,
        }
    }

    /// Whether these address enough of an axis's components. A stencil's edges, for one, do not.
    fn is_worth_splitting(&self, extent: &Expr, distinctions: &FxHashSet<Distinction>) -> bool {
        let count = |test: fn(&&Distinction) -> bool| distinctions.iter().filter(test).count() as i64;
        let addressed = count(|it| matches!(it, Distinction::Column(_)))
            .max(count(|it| matches!(it, Distinction::Mask(_))));
        let terms = if self.capabilities.family == Family::Cpu { MAX_CPU_TERMS } else { MAX_GPU_TERMS };
        let most = if distinctions.contains(&Distinction::Reduction) { terms } else { FEW_COMPONENTS };
        let most = most.max(2 * addressed).min(MAX_COMPONENTS);
        (extent.as_constant().is_some() || most > FEW_COMPONENTS) && self.assumptions.at_most(extent, most)
    }

    /// Marks what the distinctions ask for. `None` if there is none that counts.
    fn start(&mut self, is_last_round: bool) -> Option<()> {
        let graph = self.graph;
        let found = graph.nodes().filter_map(|(value, _)| Some((value, self.distinction(value)?)));
        let found: Vec<_> = found
            .filter(|(_, (array, _))| matches!(self.shape(*array), [_, .., last] if *last != 1))
            .collect();
        let extent_of = |array: Value| graph.type_of(array).shape.last().expect("it has axes");
        let mut by_extent: FxHashMap<&Expr, FxHashSet<Distinction>> = FxHashMap::default();
        for (_, (array, distinction)) in &found {
            by_extent.entry(extent_of(*array)).or_default().insert(distinction.clone());
        }
        let mut any = false;
        for (value, (array, distinction)) in found {
            let is_split = self.is_worth_splitting(extent_of(array), &by_extent[extent_of(array)]);
            // Lanes along such a row would spend most of their time on being folded.
            let is_written_out = distinction == Distinction::Reduction
                && (is_split || (is_last_round && self.capabilities.family == Family::Cpu));
            let is_narrow =
                (is_split || is_written_out) && self.assumptions.at_most(extent_of(array), MAX_COMPONENTS);
            let Some(width) =
                (is_narrow && self.has_many_rows(array)).then(|| self.width(array, MAX_COMPONENTS)).flatten()
            else {
                continue;
            };
            any = true;
            if is_written_out {
                self.forms[value.index()] = Form::Terms;
            }
            if is_split {
                self.widest = self.widest.max(width);
                self.ask_for(array);
            }
            if matches!(distinction, Distinction::Mask(_)) && self.forms[value.index()] == Form::Both {
                self.forms[value.index()] = Form::Parts;
            }
        }
        any.then_some(())
    }

    /// Gives a node components, if it can have them.
    fn ask_for(&mut self, value: Value) {
        let node = self.graph.node(value);
        let Some(extent) = node.shape().last().filter(|_| self.forms[value.index()] == Form::Whole) else {
            return;
        };
        let (is_suited, form) = match &node.operation {
            Operation::Const(_) | Operation::Position(_) | Operation::View(_) => (true, Form::Both),
            Operation::Map(_) if self.facts[value.index()].is_generated => (true, Form::Both),
            Operation::Map(_) | Operation::Gather(_) => {
                (*extent != 1 && self.has_many_rows(value), Form::Both)
            }
            Operation::Update { .. } => (
                self.has_many_rows(value) && columns(self.graph, value, self.assumptions).is_some(),
                Form::Parts,
            ),
            Operation::Reduce { axes, .. } if self.keeps_components(value) => {
                let source = self.shape(self.graph.operands(value)[0]);
                let terms: Expr = axes.iter().map(|&axis| &source[axis]).product();
                let is_small = extent.as_constant().is_some_and(|extent| extent <= FEW_COMPONENTS);
                (
                    is_small && self.has_many_rows(value) && self.assumptions.at_most(terms, MAX_COMPONENTS),
                    Form::Parts,
                )
            }
            _ => return,
        };
        if is_suited && self.width(value, self.widest).is_some() {
            self.forms[value.index()] = form;
        }
    }

    /// Whether a node reduces by a built-in operation, and keeps the last axis.
    fn keeps_components(&self, value: Value) -> bool {
        matches!(&self.graph.node(value).operation, Operation::Reduce { combiner: Combiner::Op(_), axes }
            if !axes.is_empty() && !axes.contains(&(self.shape(self.graph.operands(value)[0]).len() - 1)))
    }

    fn spread_back(&mut self) {
        let graph = self.graph;
        for (value, node) in graph.nodes().rev() {
            let operands = graph.operands(value);
            let needed = match (&node.operation, self.forms[value.index()]) {
                (_, Form::Whole) => &[][..],
                (_, Form::Terms) if self.forms[operands[0].index()] == Form::Whole => &[],
                (Operation::View(indices), _) if !keeps_rows(indices, node.shape().len()) => &[],
                (Operation::Gather(_), _) => &operands[1..],
                _ => &operands,
            };
            needed.iter().for_each(|&operand| self.ask_for(operand));
        }
    }

    /// Whether the users of a node should have components too.
    fn leads_on(&self, value: Value) -> bool {
        let is_few = |extent: &Expr| extent.as_constant().is_some_and(|extent| extent <= FEW_COMPONENTS);
        let is_computed = matches!(self.graph.node(value).operation, Operation::Map(_))
            && !self.facts[value.index()].is_generated;
        match self.forms[value.index()] {
            Form::Parts => true,
            Form::Both => is_computed && self.shape(value).last().is_some_and(is_few),
            Form::Whole | Form::Terms => false,
        }
    }

    /// Also settles which nodes are too dear to compute twice.
    fn spread_forward(&mut self) {
        let graph = self.graph;
        let mut costs = vec![0; graph.len()];
        for (value, node) in graph.nodes() {
            let operands = graph.operands(value);
            let is_parted = |&operand: &Value| self.leads_on(operand);
            let is_alike =
                |operand: &Value| is_parted(operand) && self.shape(*operand).last() == node.shape().last();
            match node.operation {
                Operation::Map(_) | Operation::Update { .. } if operands.iter().any(is_alike) => {
                    self.ask_for(value)
                }
                Operation::Reduce { .. } if is_parted(&operands[0]) => {
                    if self.keeps_components(value) {
                        self.forms[value.index()] = Form::Parts;
                    } else if self.can_write_out(value) {
                        self.forms[value.index()] = Form::Terms;
                    }
                }
                _ => {}
            }
            let behind = operands.iter().map(|operand| costs[operand.index()]).max().unwrap_or(0);
            let form = &mut self.forms[value.index()];
            costs[value.index()] = match (&node.operation, *form) {
                (_, Form::Parts) => CHEAP + 1,
                (_, Form::Whole | Form::Terms) => 0,
                _ if self.facts[value.index()].is_generated => 0,
                (Operation::Map(op), _) => (behind + op.cost(node.dtype())).min(CHEAP + 1),
                _ => behind,
            };
            if costs[value.index()] > CHEAP && matches!(node.operation, Operation::Map(_)) {
                *form = Form::Parts;
            }
        }
    }
}
