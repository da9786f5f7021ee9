//! Estimates of a graph's work, for deciding what to store.

use itertools::Itertools;

use super::host::HostScalars;
use super::reader::Reader;
use super::{MAX_KERNEL_COST, MAX_SHORT_AXIS};
use crate::graph::{Combiner, Graph, Node, Operation, Value};
use crate::index::{Expr, Var};
use crate::{Capabilities, Family, Op};

/// A product's schedule needs this many rows, columns and terms. One of its blocks covers about this many.
const MIN_PRODUCT_EXTENT: i64 = 8;
const PRODUCT_BLOCK: i64 = 64;

/// The additions that the further loads and the shuffles of a strided read are worth.
const SKIPPING_COST: f32 = 4.0;

/// How many times longer the arithmetic of an emulated `f64` counts. That keeps kernels short, since a driver that
/// inlines every call may take time that grows as the square of their length.
const EMULATION_COST: u32 = 64;
const TEAM_LEVELS: u32 = 8;

/// The same for arithmetic that a reproducible program tests, and rarely does again.
const MENDING_COST: u32 = 4;

/// The size of a node's own code, in additions.
pub(super) fn own_cost(node: &Node, capabilities: &Capabilities) -> u32 {
    let scale = match capabilities.has_long_arithmetic(node.dtype()) {
        true => EMULATION_COST,
        false if capabilities.flaws.of(node.dtype()).flushes_subnormals => MENDING_COST,
        false => 1,
    };
    match &node.operation {
        Operation::Map(Op::Select | Op::Neg | Op::Abs | Op::Bitcast(_)) => 1,
        Operation::Map(op) => scale * op.cost(node.dtype()),
        // A team repeats the combiner at each of its levels.
        Operation::Reduce { .. } | Operation::Scan { .. } if scale > 1 => scale * TEAM_LEVELS,
        operation if let Some(body) = operation.body() => {
            body.nodes().map(|(_, inner)| own_cost(inner, capabilities)).sum()
        }
        Operation::Gather(_) => 3,
        Operation::Const(_) | Operation::Parameter(_) => 0,
        _ => 1,
    }
}

/// Whether a GPU's kernel would be too long with a copy of a combiner for each level of the reproducible order.
pub(crate) fn is_too_long_to_repeat(combiner: &Combiner, capabilities: &Capabilities) -> bool {
    let Combiner::Custom { body, .. } = combiner else { return false };
    let cost = || body.nodes().map(|(_, node)| own_cost(node, capabilities)).sum::<u32>();
    capabilities.reproducible && capabilities.family == Family::Gpu && cost() > MAX_KERNEL_COST / TEAM_LEVELS
}

/// Estimates of the additions behind one element of a node.
#[derive(Clone, Copy)]
pub(super) struct Work {
    /// Users share an operand's work between them, so that a value used twice is not counted twice.
    pub shared: f32,
    /// Along the longest chain, of which sharing hides all but the end if each link has another user.
    pub longest: f32,
}

/// How many neighbouring elements of a user's unrolled last axis share one element of an operand.
fn sharers(graph: &Graph, operand: Value, user: &Node) -> f32 {
    let is_stretched =
        matches!(user.operation, Operation::Map(_)) && graph.type_of(operand).shape.last() == Some(&1.into());
    let extent = user.shape().last().and_then(Expr::as_constant);
    extent
        .filter(|&extent| is_stretched && (1..=MAX_SHORT_AXIS).contains(&extent))
        .map_or(1.0, |extent| extent as f32)
}

fn is_long(extent: &Expr) -> bool {
    extent.as_constant().is_none_or(|extent| extent > MAX_SHORT_AXIS)
}

/// Whether an operand is repeated along a long axis. It is then stored if it is dear, and its user only reads it.
fn is_stretched_far(graph: &Graph, operand: Value, user: &Node) -> bool {
    let own =
        graph.type_of(operand).shape.iter().rev().map(|extent| *extent == 1).chain(std::iter::repeat(true));
    matches!(user.operation, Operation::Map(_))
        && user.shape().iter().rev().zip(own).any(|(extent, is_repeated)| is_repeated && is_long(extent))
}

/// Whether a view takes one element from each row of an array in memory, whose rows are too long to be loaded together.
fn reads_wide_column(graph: &Graph, view: Value) -> bool {
    let (Operation::View(indices), source) =
        (&graph.node(view).operation, graph.node(graph.operands(view)[0]))
    else {
        return false;
    };
    let is_in_memory = matches!(source.operation, Operation::Input(_)) || !source.is_elementwise();
    is_in_memory
        && matches!(&indices[..], [.., row, column] if !row.is_size() && column.is_size())
        && source.shape().last().is_some_and(is_long)
}

/// Whether neighbours along a view's long last axis are not neighbours in its operand's.
fn skips_elements(indices: &[Expr], view: &Node) -> bool {
    let Some((index, extent)) = indices.last().zip(view.shape().last()) else { return false };
    let along = Var::Axis(view.shape().len() as u32 - 1);
    is_long(extent) && index.as_affine(along).is_some_and(|(slope, _)| slope.abs() > 1)
}

pub(super) fn work_per_element(graph: &Graph, host: &HostScalars, capabilities: &Capabilities) -> Vec<Work> {
    let mut work: Vec<Work> = Vec::with_capacity(graph.len());
    let users = graph.nodes().map(|(value, _)| graph.use_count(value) as f32).collect_vec();
    for (value, node) in graph.nodes() {
        let operands = graph.operands(value);
        let behind = operands.iter().map(|&used| {
            let Work { shared, longest } = work[used.index()];
            let most = if is_stretched_far(graph, used, node) { 1.0 } else { f32::INFINITY };
            ((shared / users[used.index()] / sharers(graph, used, node)).min(most), longest)
        });
        let (shared, longest) =
            behind.fold((0.0, 0.0f32), |(sum, most), (own, chain)| (sum + own, most.max(chain)));
        let [shared, longest] = [shared, longest].map(|behind| match node.operation {
            _ if host.slot(value).is_some() => 0.0,
            _ if !node.is_elementwise() => 1.0,
            Operation::View(_) if reads_wide_column(graph, value) => {
                behind + 2.0 * node.dtype().bytes() as f32
            }
            Operation::View(ref indices) if skips_elements(indices, node) => behind.max(1.0) + SKIPPING_COST,
            Operation::View(_) | Operation::Slice => behind.max(1.0),
            _ => own_cost(node, capabilities) as f32 + behind,
        });
        work.push(Work { shared, longest });
    }
    work
}

/// For each node, the most reductions, scans and the like on a path to it.
pub(super) fn depths(graph: &Graph) -> Vec<u32> {
    let mut depths: Vec<u32> = Vec::with_capacity(graph.len());
    for (value, node) in graph.nodes() {
        let behind = graph.operands(value).iter().map(|operand| depths[operand.index()]).max().unwrap_or(0);
        depths.push(behind + u32::from(!node.is_elementwise()));
    }
    depths
}

/// If a node is a matrix product, those of its rows and its columns that fit in one block, as axes of its stage's domain.
pub(super) fn covered_axes(Reader { graph, assumptions, .. }: Reader, value: Value) -> Vec<usize> {
    let Operation::Reduce { combiner, axes } = &graph.node(value).operation else { return Vec::new() };
    let terms = graph.operands(value)[0];
    let factors = match (combiner, &graph.node(terms).operation) {
        (Combiner::Products, _) => graph.operands(value),
        (Combiner::Op(Op::Add), Operation::Map(Op::Mul)) => graph.operands(terms),
        _ => return Vec::new(),
    };
    let shape = graph.node(terms).shape();
    let mut kept = (0..shape.len()).filter(|axis| shape[*axis] != 1 && !axes.contains(axis)).rev();
    let (&[depth], Some((columns, rows))) = (&axes[..], kept.next_tuple()) else { return Vec::new() };
    let ignores = |factor: Value, axis: usize| {
        let node = graph.node(factor);
        let Some(own) = (axis + node.shape().len()).checked_sub(shape.len()) else { return true };
        let is_unread =
            |indices: &[Expr]| !indices.iter().any(|it| it.mentions(|var| var == Var::Axis(own as u32)));
        graph.type_of(factor).shape[own] == 1
            || matches!(&node.operation, Operation::View(indices) if is_unread(indices))
    };
    let is_product = [[0, 1], [1, 0]]
        .iter()
        .any(|&[left, right]| ignores(factors[left], columns) && ignores(factors[right], rows))
        && [rows, columns, depth].iter().all(|&axis| assumptions.at_most(MIN_PRODUCT_EXTENT, &shape[axis]));
    let covered = [rows, columns]
        .into_iter()
        .filter(|&axis| is_product && assumptions.at_most(&shape[axis], PRODUCT_BLOCK));
    covered.map(|axis| shape[..axis].iter().filter(|&extent| *extent != 1).count()).collect_vec()
}
