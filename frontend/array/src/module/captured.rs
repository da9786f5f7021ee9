//! Cuts what a function captures down to what it needs, so that a module of `x - mean(data)` holds the mean alone.

use std::sync::Arc;

use fusewire_ir::DType;
use fusewire_ir::graph::{Function, Graph, Operation, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_runtime::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::Target;
use crate::function::Traced;
use crate::lazy::{Bindings, Fixed, Source};

/// The function with the smallest results of its captured arrays in their place. `None` if those are smallest.
pub(super) fn reduced(traced: &Traced) -> Result<Option<Traced>> {
    if traced.captured.is_empty() {
        return Ok(None);
    }
    let Function { signature, graph, counts, requirements } = &with_settled_counts(traced)?;
    let roots = graph.roots().chain(counts.iter().copied()).collect_vec();
    let is_stored = graph.smallest_cut(traced.array_parameters() as u32, &roots);
    let is_input = |value: Value| matches!(graph.node(value).operation, Operation::Input(_));
    if graph.nodes().all(|(value, _)| !is_stored[value.index()] || is_input(value)) {
        return Ok(None);
    }
    let (renamed, stored) = Default::default();
    let mut rest =
        Rest { old: graph, graph: Graph::default(), renamed, stored, first: traced.array_parameters() };
    rest.copy_needed(&roots, &is_stored);
    let counts = counts.iter().map(|count| rest.renamed[count]).collect();
    rest.graph.outputs = graph.outputs.iter().map(|output| rest.renamed[output]).collect();
    rest.graph.checks = graph.checks.clone();
    rest.graph.checks.iter_mut().for_each(|check| check.holds = rest.renamed[&check.holds]);

    let captured = compute(traced, graph, &rest.stored)?;
    let rest = Function {
        signature: signature.clone(),
        graph: rest.graph,
        counts,
        requirements: requirements.clone(),
    };
    Ok(Some(Traced::new(rest, traced.examples.clone(), captured)))
}

/// The function with a number for each size that the captured arrays alone decide, as a mask of one does.
fn with_settled_counts(traced: &Traced) -> Result<Function> {
    let mut function = traced.function.clone();
    if function.counts.iter().all(|&count| function.formula(count).is_some()) {
        return Ok(function);
    }
    for (place, id) in (0..function.counts.len()).zip(traced.examples.sizes.len() as u32..) {
        let count = function.counts[place];
        if depends_on_arguments(function.counting(count, 0).graph, traced.array_parameters()) {
            continue;
        }
        let value = match function.formula(count) {
            Some(formula) => formula.evaluate(&[]),
            None => compute(traced, &function.graph, &[count])?[0].data.to_vec::<i32>()?[0].into(),
        };
        let Ok(value) = u32::try_from(value).map(|value| Expr::from(i64::from(value))) else { continue };
        let mut settled = |other: u32| if other == id { value.clone() } else { Expr::size(other as usize) };
        function.graph.substitute_sizes(&mut settled);
        function
            .requirements
            .iter_mut()
            .for_each(|rule| rule.substitute_sizes(&mut |other| (other == id).then(|| value.clone())));
        function.counts[place] =
            function.graph.add(Operation::Position(value), &[], Type::scalar(DType::I64));
    }
    Ok(function)
}

fn depends_on_arguments(mut graph: Graph, array_parameters: usize) -> bool {
    let mut depends = graph.nodes().any(|(_, node)| match node.operation {
        Operation::Input(slot) => (slot as usize) < array_parameters,
        ref other => matches!(other, Operation::Parameter(_)),
    });
    graph.substitute_sizes(|id| {
        depends = true;
        Expr::size(id as usize)
    });
    depends
}

/// The part of a graph that is left to compute at each call.
struct Rest<'a> {
    old: &'a Graph,
    graph: Graph,
    renamed: FxHashMap<Value, Value>,
    /// The values of the old graph that are its inputs from `first` on.
    stored: Vec<Value>,
    first: usize,
}

impl Rest<'_> {
    fn copy_needed(&mut self, roots: &[Value], is_stored: &[bool]) {
        let mut needed = vec![Vec::new(); self.old.len()];
        roots.iter().for_each(|&root| needed[root.index()].push(root));
        for (value, _) in self.old.nodes().rev() {
            if !needed[value.index()].is_empty() && !is_stored[value.index()] {
                self.old
                    .operands(value)
                    .into_iter()
                    .for_each(|operand| needed[operand.index()].push(operand));
            }
        }
        for ((value, node), results) in self.old.nodes().zip(needed) {
            if is_stored[value.index()] {
                results.into_iter().unique().for_each(|result| self.store(result));
            } else if !results.is_empty() {
                let operands =
                    self.old.operands(value).iter().map(|operand| self.renamed[operand]).collect_vec();
                let copy = self.graph.add_node(node.clone(), &operands);
                self.renamed.extend(results.into_iter().map(|old| (old, copy.sibling(old.output as usize))));
            }
        }
    }

    fn store(&mut self, value: Value) {
        let input = Operation::Input((self.first + self.stored.len()) as u32);
        self.renamed.insert(value, self.graph.add(input, &[], self.old.type_of(value).clone()));
        self.stored.push(value);
    }
}

/// Values that depend only on the captured arrays. Those that are such arrays stay shared with other functions.
fn compute(traced: &Traced, whole: &Graph, values: &[Value]) -> Result<Vec<Arc<Source>>> {
    let (mut graph, first) = (whole.clone(), traced.array_parameters());
    let captured = |value: Value| match whole.node(value).operation {
        Operation::Input(slot) => Some(traced.captured[slot as usize - first].clone()),
        _ => None,
    };
    graph.outputs = values.iter().copied().filter(|&value| captured(value).is_none()).collect();
    graph.checks.clear();
    let graph = graph.pruned().rebuild(|new, node, _| match node.operation {
        Operation::Input(slot) => {
            Some(new.add(Operation::Input(slot - first as u32), &[], node.types[0].clone()))
        }
        _ => None,
    });
    let fixed = Fixed::new(Function { graph, ..Function::default() }, &[])?;
    // A reproducible target then gives the same bits before the function is saved and after.
    let target = Target::named(if cfg!(feature = "cpu") { "cpu" } else { "reference" })?.reproducible()?;
    let results = target.run(&fixed, &Bindings { arrays: traced.captured.clone(), scalars: Vec::new() })?;
    let mut results = results.iter().filter_map(|result| result.source());
    Ok(values.iter().filter_map(|&value| captured(value).or_else(|| results.next())).collect())
}
