//! Forward mode: each value gets a tangent, from those of its operands.

use fusewire_ir::Op;
use fusewire_ir::graph::{Combiner, Operation};
use fusewire_runtime::Result;
use itertools::{Itertools, izip};

use super::code::{Code, Step, Table, Traced, unsupported};
use super::flow::{Flow, Need};
use super::rules::{self, elementwise, extremes, scans};
use super::{Change, coverage, custom, loops};
use crate::DynArray;

/// The outputs of some code, with its checks, and the tangents of those that are wanted.
pub(super) fn push(
    code: &Code,
    inputs: &[DynArray],
    tangents: &[Change],
    wanted: &[bool],
) -> Result<(Vec<DynArray>, Vec<Change>)> {
    let (graph, varying) = (&code.graph, tangents.iter().map(Option::is_some).collect_vec());
    let flow = Flow::new(code, &varying, &wanted.iter().map(|&is| Need::when(is)).collect_vec());
    let mut changes = Table::<Change>::new(graph);
    for (first, node) in graph.nodes() {
        changes[first] = code.slot(node).and_then(|slot| tangents[slot].clone());
    }
    let values = code.sweep(inputs, (&code.outputs_and_conditions(), &[]), |first, operands| {
        let (operation, results) = (graph.node(first).operation.clone(), code.copy(first, &operands)?);
        if !flow.of_node(first).is_some() {
            return Ok(results);
        }
        let given = izip!(graph.operands(first), flow.passes_through(graph, first));
        let given = given.map(|(operand, passes)| changes[operand].clone().filter(|_| passes)).collect_vec();
        let (mut step, needs) = (Step { operation, operands, results }, flow.values.results(first));
        coverage::note("forward", &step.operation);
        let found = match step.operation {
            Operation::Repeat(_) | Operation::While(_) => {
                loops::push(&mut step, &given, &flow.of_loop(graph, first))?
            }
            _ => rule(&step, &given, &needs.iter().map(|need| need.is_some()).collect_vec())?,
        };
        for (output, (tangent, need)) in izip!(found, needs).enumerate() {
            changes[first.sibling(output)] = tangent.filter(|_| need.is_some());
        }
        Ok(step.results)
    })?;
    let tangents = izip!(&graph.outputs, wanted).map(|(&output, &is_wanted)| {
        let tangent = changes[output].clone().filter(|_| is_wanted);
        tangent.map(|tangent| code.checked(&values, vec![tangent]).remove(0))
    });
    Ok((code.checked(&values, values.of(&graph.outputs)), tangents.collect()))
}

/// The tangents of any operation but a loop. Those of results that are not wanted may be left out.
pub(super) fn rule(step: &Step, tangents: &[Change], wanted: &[bool]) -> Result<Vec<Change>> {
    if let Operation::Map(op) = step.operation {
        return Ok(vec![elementwise::tangent(op, step, tangents)?]);
    }
    if tangents.iter().all(Option::is_none) {
        return Ok(vec![None; step.results.len()]);
    }
    if let Some(equivalent) = rules::equivalent(step) {
        let traced = rules::traced(step, equivalent)?;
        let (inputs, tangents) = (traced.inputs(&step.operands), traced.padded(tangents.iter().cloned()));
        return Ok(push(&traced.code, &inputs, &tangents, wanted)?.1);
    }
    match (&step.operation, step.operation.combiner().and_then(Combiner::lone_op)) {
        (Operation::View(_) | Operation::Slice | Operation::Gather(_), _) | (_, Some(Op::Add)) => {
            linear(step, tangents, 1)
        }
        (Operation::Update { .. } | Operation::Put, _) => linear(step, tangents, 2),
        (Operation::Reduce { .. } | Operation::Scatter(_), Some(Op::Min | Op::Max)) => {
            extremes::tangents(step, tangents)
        }
        (Operation::Scan { combiner, axis }, _) => scans::tangents(step, (combiner, *axis), tangents),
        (Operation::Rule(rule), _) => custom::tangents(rule, step, tangents),
        (Operation::Call(callee), _) => {
            (crate::routine::named(&callee.name)?.rules.tangents)(step, tangents, wanted)
        }
        (Operation::Kernel { .. }, _) => Err(unsupported(
            "the kernel of `parallel_for_each` has no derivative of its own; give it one with `custom_vjp` or `custom_jvp`",
        )),
        (other, _) => Err(unsupported(format!("`{other}` has no derivative"))),
    }
}

/// For an operation that is linear in its first operands together.
fn linear(step: &Step, tangents: &[Change], arrays: usize) -> Result<Vec<Change>> {
    let mut operands = step.operands.clone();
    for (operand, tangent) in izip!(&mut operands[..arrays], tangents) {
        *operand = or_zeros(tangent, operand);
    }
    Ok(step.again(&operands)?.into_iter().map(Some).collect())
}

/// A change in the shape of its value.
pub(crate) fn or_zeros(change: &Change, value: &DynArray) -> DynArray {
    change.as_ref().map_or_else(|| value.zeros_like(), |change| change.spread_like(value))
}

/// The same for the results of a traced closure, with its requirements.
pub(super) fn finished(traced: &Traced, changes: &[Change], values: &[DynArray]) -> Vec<DynArray> {
    traced.guarded(izip!(changes, values).map(|(change, value)| or_zeros(change, value)).collect())
}
