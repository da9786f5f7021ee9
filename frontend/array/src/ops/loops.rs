//! Loops that each element runs for itself.

use std::sync::Arc;

use fusewire_ir::graph::{Graph, Operation, Type, Value};
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;
use itertools::Itertools;

use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Node, Recipe, Scope, Symbols};
use crate::{Array, Arrays, Operand};

/// For each element, applies `step` to the state while `condition` holds, at most `max_trips` times.
///
/// The closures are called once, on values that stand for one element. They may use element-wise operations,
/// [`Array::gather`] and further loops. An array that they capture stands for its element at the same position,
/// and the result has the shape that all of those, the state and `max_trips` broadcast to.
///
/// ```
/// # use fusewire::prelude::*;
/// let start = Array::from(vec![1, 6, 27]);
/// let (_, steps) = while_each(
///     1000,
///     (start, 0i32),
///     |(n, _)| n.ne(1),
///     |(n, steps)| (cond((n % 2).eq(0), n / 2, n * 3 + 1), steps + 1),
/// );
/// assert_eq!(steps.to_vec()?, [0, 8, 111]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn while_each<S: Arrays>(
    max_trips: impl Operand<i32>,
    initial: S,
    condition: impl FnOnce(&S::Owned) -> Array<bool>,
    step: impl FnOnce(&S::Owned) -> S::Owned,
) -> S::Owned {
    let results = Build::new("while_each")
        .each(max_trips.into_array(), &initial, |_, state| (condition(state), step(state)));
    from_nodes(&initial, results)
}

/// For each element, applies `step` to the trip's number and the state `trips` times, as in [`while_each`].
///
/// ```
/// # use fusewire::prelude::*;
/// let table = Array::from(vec![10, 20, 30]);
/// let counts = Array::from(vec![0, 2, 3]);
/// let totals = for_each(&counts, 0i32, |k, total| total + table.gather(k, Edge::Clamp));
/// assert_eq!(totals.to_vec()?, [0, 30, 60]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn for_each<S: Arrays>(
    trips: impl Operand<i32>,
    initial: S,
    step: impl FnOnce(&Array<i32>, &S::Owned) -> S::Owned,
) -> S::Owned {
    let results = Build::new("for_each")
        .each(trips.into_array(), &initial, |trip, state| (Array::constant(true), step(trip, state)));
    from_nodes(&initial, results)
}

impl Build {
    /// Checks that a closure gave the element types that it was given.
    pub(crate) fn same_state(&self, before: &[Arc<Node>], after: &[Arc<Node>]) -> Result<()> {
        let [before, after] =
            [before, after].map(|state| state.iter().map(|node| node.ty.dtype).collect_vec());
        self.ensure(before == after, || {
            format!(
                "the closure takes ({}) but gives ({})",
                before.iter().format(", "),
                after.iter().format(", ")
            )
        })
    }

    pub(crate) fn each<S: Arrays>(
        &mut self,
        bound: Array<i32>,
        initial: &S,
        body: impl FnOnce(&Array<i32>, &S::Owned) -> (Array<bool>, S::Owned),
    ) -> Result<Vec<Arc<Node>>> {
        let mut operands = [vec![self.operand(&bound)?], nodes(initial)?].concat();
        let states = operands.len() - 1;
        if states == 0 {
            return Ok(Vec::new());
        }
        let mut scope = Scope::per_element();
        let mut arguments = operands
            .iter()
            .map(|node| scope.argument(Type::scalar(node.ty.dtype), &Symbols::default()))
            .collect_vec();
        let trip = Array::from_node(Ok(arguments.remove(0)));
        let results = nodes(&body(&trip, &from_nodes(initial, Ok(arguments))))?;
        self.same_state(&operands[1..], &results[1..])?;
        let mut body = scope.close_per_element(self, &results)?;

        let elements =
            body.captured.iter().filter(|captured| !captured.whole).map(|captured| captured.node.clone());
        let shape = self.broadcast(&operands.iter().cloned().chain(elements).collect_vec())?;
        // The checks share one flag, so a failure could be that of any of them.
        let messages = body.graph.checks.iter().map(|check| check.failure.message.clone()).unique();
        let message = messages.reduce(|earlier, later| format!("{earlier}, or {later}").into());
        if message.is_some() {
            body.graph = with_checks_as_state(&body.graph, states, body.checks_so_far[0]);
            operands.push(self.constant(true.into())?);
        }
        let types =
            operands[1..].iter().map(|state| Type { dtype: state.ty.dtype, shape: shape.clone() }).collect();
        operands.extend(body.captured.into_iter().map(|captured| captured.node));
        let mut results = self.several(Operation::While(Arc::new(body.graph)), &operands, types)?;
        let Some(message) = message else { return Ok(results) };
        let passed = results.remove(states);
        let checked = |result: Arc<Node>| {
            self.node(
                Recipe::Checked(message.clone().into()),
                &[result.clone(), passed.clone()],
                result.ty.clone(),
            )
        };
        results.into_iter().map(checked).collect()
    }
}

/// A body cannot fail, so it gets one more variable, which tells whether its checks have all held.
/// The first `in_condition` checks belong to the condition, and count even on the trip that is not made.
fn with_checks_as_state(body: &Graph, states: usize, in_condition: usize) -> Graph {
    let slot = states as u32 + 1;
    let mut body = body.rebuild(|new, node, _| match node.operation {
        Operation::Input(old) if old >= slot => {
            Some(new.add(Operation::Input(old + 1), &[], node.types[0].clone()))
        }
        _ => None,
    });
    let (condition, checks) = (body.outputs[0], std::mem::take(&mut body.checks));
    let (early, late) = checks.split_at(in_condition);
    let mut add = |operation, operands: &[Value]| body.add(operation, operands, Type::scalar(DType::Bool));
    let before = add(Operation::Input(slot), &[]);
    let tested = early.iter().fold(before, |all, check| add(Operation::Map(Op::And), &[all, check.holds]));
    let stepped = late.iter().fold(tested, |all, check| add(Operation::Map(Op::And), &[all, check.holds]));
    // A failure in the condition must reach the state, so it buys one more trip.
    let newly_failed = add(Operation::Map(Op::Ne), &[before, tested]);
    let go_on = add(Operation::Map(Op::Or), &[condition, newly_failed]);
    body.outputs[0] = go_on;
    body.outputs.push(stepped);
    body
}
