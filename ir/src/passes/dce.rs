//! Drops the nodes that no output or check needs, and the variables and operands that a loop has for nothing.
//!
//! A loop's variable is needed if its result is, or if the loop's test, a check or a needed variable reads it. A loop that
//! can fail is never dropped, since whether a program fails must not depend on the passes.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::DType;
use crate::graph::{Check, Graph, Node, Operation, Renaming, Type, Value};

/// A loop's bound, and whether to make its first trip, come before the operands that its body reads.
const CONTROLS: usize = 2;

pub(super) fn drop_dead_code(graph: &Graph) -> Graph {
    let graph = without_dead_nodes(graph);
    let slots = slots_of_wasteful_loops(&graph);
    if slots.is_empty() { graph } else { without_dead_nodes(&with_slots(&graph, &slots)) }
}

fn can_fail(node: &Node) -> bool {
    matches!(&node.operation, Operation::Repeat(body) if body.first_failure().is_some())
}

/// A loop that is needed only for its checks gets a variable that is always true, and a check of that keeps it.
pub(super) fn without_dead_nodes(graph: &Graph) -> Graph {
    let needed = graph.needed_by(graph.roots());
    if !graph.nodes().any(|(value, node)| !needed[value.index()] && can_fail(node)) {
        return graph.pruned();
    }
    let (mut needed, mut checks) = (needed.into_iter(), Vec::new());
    let mut anchored = graph.rebuild(|new, node, operands| {
        let is_needed = needed.next()?;
        let body = node.operation.body().filter(|_| !is_needed && can_fail(node))?;
        let (failure, variables) = (body.first_failure()?.clone(), node.types.len());
        let mut body = body.with_inputs(|slot| slot + u32::from(slot as usize >= variables));
        let (flag, mut operands) = (Type::scalar(DType::Bool), operands.to_vec());
        let stays_true = body.add(Operation::Const(true.into()), &[], flag.clone());
        body.outputs.push(stays_true);
        operands.insert(CONTROLS + variables, new.add(Operation::Const(true.into()), &[], flag.clone()));
        let types = node.types.iter().cloned().chain([flag]).collect();
        let first = new.add_node(Node { operation: Operation::Repeat(Arc::new(body)), types }, &operands);
        checks.push(Check { holds: first.sibling(variables), failure });
        Some(first)
    });
    anchored.checks.extend(checks);
    anchored.pruned()
}

/// The inputs that each loop's body needs, if those are not all.
fn slots_of_wasteful_loops(graph: &Graph) -> FxHashMap<Value, Vec<usize>> {
    let loops = graph.nodes().filter_map(|(first, node)| match &node.operation {
        Operation::Repeat(body) => Some((first, node, body)),
        _ => None,
    });
    let mut used = None;
    let wasteful = loops.filter_map(|(first, node, body)| {
        let used = used.get_or_insert_with(|| used_values(graph));
        let results = (0..node.types.len()).filter(|&output| used.contains(&first.sibling(output)));
        let slots = needed_slots(body, results);
        (CONTROLS + slots.len() < graph.operands(first).len()).then_some((first, slots))
    });
    wasteful.collect()
}

fn used_values(graph: &Graph) -> FxHashSet<Value> {
    graph.nodes().flat_map(|(value, _)| graph.operands(value)).chain(graph.roots()).collect()
}

/// In order. Those of variables are the first.
fn needed_slots(body: &Graph, results: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut slots: FxHashSet<usize> = results.collect();
    let (go_on, next) = (body.outputs[0], &body.outputs[1..]);
    let mut pending = slots.iter().map(|&slot| next[slot]).chain([go_on]).collect_vec();
    pending.extend(body.checks.iter().map(|check| check.holds));
    pending.extend(body.nodes().filter(|(_, node)| can_fail(node)).map(|(value, _)| value));
    let mut is_seen = vec![false; body.len()];
    while let Some(value) = pending.pop() {
        if std::mem::replace(&mut is_seen[value.index()], true) {
            continue;
        }
        pending.extend(body.operands(value));
        if let Operation::Input(slot) = body.node(value).operation
            && slots.insert(slot as usize)
        {
            pending.extend(next.get(slot as usize));
        }
    }
    slots.into_iter().sorted().collect()
}

fn with_slots(graph: &Graph, slots: &FxHashMap<Value, Vec<usize>>) -> Graph {
    let (mut new, mut renaming) = (Graph::default(), Renaming::default());
    for (first, node) in graph.nodes() {
        new.set_origin(graph.origin(first));
        let (operands, results) = (renaming.operands(graph, first), 0..node.types.len());
        let Some((slots, body)) = slots.get(&first).zip(node.operation.body()) else {
            let copy = new.add_node(node.clone(), &operands);
            renaming.push(results.map(|output| copy.sibling(output)));
            continue;
        };
        let variables = &slots[..slots.partition_point(|slot| results.contains(slot))];
        let operation = Operation::Repeat(Arc::new(trimmed(body, variables, slots)));
        let types = variables.iter().map(|&slot| node.types[slot].clone()).collect();
        let places = (0..CONTROLS).chain(slots.iter().map(|slot| CONTROLS + slot));
        let copy =
            new.add_node(Node { operation, types }, &places.map(|place| operands[place]).collect_vec());
        // Nothing reads a result that is dropped, so any value may stand for it.
        renaming.push(results.map(|output| copy.sibling(variables.binary_search(&output).unwrap_or(0))));
    }
    renaming.copy_roots(graph, &mut new);
    new
}

fn trimmed(body: &Graph, variables: &[usize], slots: &[usize]) -> Graph {
    let mut kept = body.clone();
    kept.outputs =
        [0].into_iter().chain(variables.iter().map(|slot| 1 + slot)).map(|it| body.outputs[it]).collect();
    without_dead_nodes(&kept).with_inputs(|old| slots.partition_point(|&slot| slot < old as usize) as u32)
}
