//! Derivatives that users give.

use std::panic::Location;
use std::sync::Arc;

use fusewire_ir::graph::{Combiner, Operation, Rule};
use fusewire_ir::{DType, Op};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::{Itertools, izip};

use super::code::{Code, Step, unsupported};
use super::flow::{Need, loop_body, spread, spread_over_trips, varying_results};
use super::forward::or_zeros;
use super::reverse::Linear;
use super::shapes::emit;
use super::{Batch, Change, over_batch};
use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Scope, build, place};
use crate::{Array, Arrays, DynArray, Inexact, Operand};

/// Which way a derivative goes.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From the arguments' tangents to the results'.
    Forward,
    /// From the results' cotangents to the arguments'.
    Reverse,
}

/// It gets the arguments, the results, and the changes of one of those, and gives the changes of the other.
type RuleCode = dyn Fn([&[DynArray]; 3]) -> Result<Vec<DynArray>> + Send + Sync;

struct Given {
    direction: Direction,
    /// How many of the last arguments are only there for the rule to read.
    residuals: usize,
    code: Box<RuleCode>,
}

/// The same arrays, as constants for any derivative.
///
/// ```
/// # use fusewire::prelude::*;
/// assert_eq!(grad(3.0f32, |x| x * stop_gradient(x)).to_scalar()?, 3.0);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn stop_gradient<A: Arrays>(arrays: A) -> A::Owned {
    let mut b = Build::new("stop_gradient");
    let stop = |node: Arc<crate::lazy::Node>| match node.ty.dtype.is_inexact() {
        true => b.like(&node, 0).and_then(|zero| b.map(Op::Surrogate, &[node, zero])),
        false => Ok(node),
    };
    from_nodes(&arrays, nodes(&arrays).and_then(|nodes| nodes.into_iter().map(stop).collect()))
}

impl<T: Inexact> Array<T> {
    /// This array's values, with the derivatives of another, whose own values are not computed for it.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let (rounded, slope) = value_and_grad(2.4f32, |x| x.round().with_derivative_of(x));
    /// assert_eq!((rounded.to_scalar()?, slope.to_scalar()?), (2.0, 1.0));
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn with_derivative_of(&self, other: impl Operand<T>) -> Array<T> {
        build("with_derivative_of", |b| {
            let operands = [b.inexact_operand(self)?, b.operand(&other.into_array())?];
            b.map(Op::Surrogate, &operands)
        })
    }
}

/// What `function` gives, with a derivative of your own. `rule` gets the arguments, the results and the arguments'
/// tangents, and gives the results' tangents. It must be linear in the tangents, and then serves [`grad`](super::grad) too.
///
/// The rule is called when a derivative is taken. Whatever is differentiated must be among the arguments.
///
/// ```
/// # use fusewire::prelude::*;
/// let softplus = |x: &Array<f32>| custom_jvp(x, |x| x.exp().log1p(), |x, _, change| change / (1.0 + (-x).exp()));
/// assert_eq!(grad(1000.0f32, softplus).to_scalar()?, 1.0);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn custom_jvp<A: Arrays, R: Arrays>(
    arguments: A,
    function: impl FnOnce(&A::Owned) -> R,
    rule: impl Fn(&A::Owned, &R::Owned, &A::Owned) -> R::Owned + Send + Sync + 'static,
) -> R::Owned
where
    A::Owned: Send + Sync + 'static,
    R::Owned: Send + Sync + 'static,
{
    let results = function(&stop_gradient(&arguments));
    let (given, made) = (structure(&arguments), structure(&results));
    ruled("custom_jvp", (&arguments, &results), Direction::Forward, move |[arguments, results, changes]| {
        flat(&rule(&around(&given, arguments), &around(&made, results), &around(&given, changes)))
    })
}

/// As [`custom_jvp`], but the rule's last argument is the results' cotangents, and it gives those of the arguments. If it
/// is linear in them, it serves [`jvp`](super::jvp) too.
///
/// ```
/// # use fusewire::prelude::*;
/// let clipped = |x: &Array<f32>| custom_vjp(x, Array::clone, |_, _, change| change.clamp(-1.0, 1.0));
/// assert_eq!(grad(5.0f32, |x| clipped(x).powi(2)).to_scalar()?, 1.0);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn custom_vjp<A: Arrays, R: Arrays>(
    arguments: A,
    function: impl FnOnce(&A::Owned) -> R,
    rule: impl Fn(&A::Owned, &R::Owned, &R::Owned) -> A::Owned + Send + Sync + 'static,
) -> R::Owned
where
    A::Owned: Send + Sync + 'static,
    R::Owned: Send + Sync + 'static,
{
    let results = function(&stop_gradient(&arguments));
    let (given, made) = (structure(&arguments), structure(&results));
    ruled("custom_vjp", (&arguments, &results), Direction::Reverse, move |[arguments, results, changes]| {
        flat(&rule(&around(&given, arguments), &around(&made, results), &around(&made, changes)))
    })
}

/// The structure of some arrays, which keeps none of them alive.
pub(super) fn structure<A: Arrays>(arrays: &A) -> A::Owned {
    from_nodes(arrays, Err(Error::new(ErrorKind::Internal, "only a structure")))
}

pub(super) fn around<A: Arrays>(structure: &A, arrays: &[DynArray]) -> A::Owned {
    from_nodes(structure, nodes(&arrays))
}

pub(super) fn flat(arrays: &impl Arrays) -> Result<Vec<DynArray>> {
    Ok(nodes(arrays)?.into_iter().map(|node| Array::from_node(Ok(node))).collect())
}

#[track_caller]
fn ruled<R: Arrays>(
    name: &str,
    (arguments, results): (&impl Arrays, &R),
    direction: Direction,
    code: impl Fn([&[DynArray]; 3]) -> Result<Vec<DynArray>> + Send + Sync + 'static,
) -> R::Owned {
    let name = format!("the `{name}` at {}", place(Location::caller()));
    let marked = flat(arguments)
        .and_then(|arguments| with_rule(&name, [&arguments, &flat(results)?, &[]], direction, code));
    from_nodes(results, marked.and_then(|marked| nodes(&marked)))
}

/// Gives a rule to results that were made from [`stop_gradient`] of the arguments. `code` gets the arguments, the results
/// and the changes. Its arguments end with the residuals, through which only a later derivative of the rule itself passes.
#[doc(hidden)]
pub fn with_rule(
    name: &str,
    [arguments, results, residuals]: [&[DynArray]; 3],
    direction: Direction,
    code: impl Fn([&[DynArray]; 3]) -> Result<Vec<DynArray>> + Send + Sync + 'static,
) -> Result<Vec<DynArray>> {
    if results.is_empty() {
        return Ok(Vec::new());
    }
    let given = Given { direction, residuals: residuals.len(), code: Box::new(code) };
    let rule = Rule { name: name.into(), code: Some(Arc::new(given)) };
    emit(
        Operation::Rule(rule),
        &[results, arguments, residuals].concat(),
        results.iter().map(|it| it.ty().cloned()).try_collect()?,
    )
}

fn given(rule: &Rule) -> Option<Arc<Given>> {
    rule.code.clone()?.downcast().ok()
}

pub(super) fn residuals(rule: &Rule) -> usize {
    given(rule).map_or(0, |given| given.residuals)
}

pub(super) fn tangents(rule: &Rule, step: &Step, tangents: &[Change]) -> Result<Vec<Change>> {
    let varying = tangents.iter().map(Option::is_some).collect_vec();
    Ruled::new(rule, step, &varying)?.apply(Direction::Forward, &tangents[step.results.len()..], Need::Plain)
}

pub(super) fn cotangents(
    rule: &Rule,
    step: &Step,
    cotangents: &[Change],
    (wanted, need): (&[bool], Need),
) -> Result<Vec<Change>> {
    let found = Ruled::new(rule, step, wanted)?.apply(Direction::Reverse, cotangents, need)?;
    Ok([vec![None; step.results.len()], found].concat())
}

/// A rule where it is applied.
struct Ruled<'a> {
    name: &'a str,
    given: Arc<Given>,
    arguments: &'a [DynArray],
    results: &'a [DynArray],
    varying: &'a [bool],
}

impl<'a> Ruled<'a> {
    fn new(rule: &'a Rule, step: &'a Step, varying: &'a [bool]) -> Result<Ruled<'a>> {
        let (name, results) = (&*rule.name, &step.results[..]);
        if varying[..results.len()].contains(&true) {
            return Err(unsupported(format!(
                "{name} captures an array that is being differentiated; pass it as an argument, so that the rule covers it"
            )));
        }
        let lost = || {
            unsupported(format!(
                "a module does not keep the rule of {name}; differentiate it before it is saved"
            ))
        };
        let (arguments, varying) = (&step.operands[results.len()..], &varying[results.len()..]);
        Ok(Ruled { name, given: given(rule).ok_or_else(lost)?, arguments, results, varying })
    }

    fn apply(&self, direction: Direction, changes: &[Change], need: Need) -> Result<Vec<Change>> {
        if direction == self.given.direction {
            return self.directly(changes);
        }
        let is_inexact = self.results.iter().map(|it| it.dtype().is_ok_and(DType::is_inexact)).collect_vec();
        let (from, varying, to) = match self.given.direction {
            Direction::Forward => (self.arguments, self.varying, self.results),
            Direction::Reverse => (self.results, &is_inexact[..], self.arguments),
        };
        let linear = Linear::trace(from, varying, to, |changes| self.directly(changes))?;
        let varying = linear.traced.padded(linear.varying.iter().copied());
        if let Some(op) = nonlinear_operation(&linear.traced.code, &varying) {
            let (name, changes) =
                (self.name, if direction == Direction::Forward { "cotangents" } else { "tangents" });
            return Err(unsupported(format!(
                "the rule of {name} cannot be run in the other direction, since it applies `{op}` to its {changes}"
            )));
        }
        linear.transposed(changes, need)
    }

    fn directly(&self, changes: &[Change]) -> Result<Vec<Change>> {
        let (from, to) = match self.given.direction {
            Direction::Forward => (self.arguments, self.results),
            Direction::Reverse => (self.results, self.arguments),
        };
        let changes = izip!(changes, from).map(|(change, value)| or_zeros(change, value)).collect_vec();
        let found = (self.given.code)([self.arguments, self.results, &changes])?;
        let invalid =
            |rule: String| Error::new(ErrorKind::Invalid, format!("the rule of {} gives {rule}", self.name));
        if found.len() != to.len() {
            return Err(invalid(format!("{} arrays, not {}", found.len(), to.len())));
        }
        let fitted = izip!(found, to).map(|(change, value)| {
            let (own, wanted) = (change.ty()?, value.ty()?);
            let fits = Scope::is_element(value.node()?)
                || Scope::is_element(change.node()?)
                || may_be_equal(own, wanted);
            match wanted.dtype.is_inexact() {
                true if own.dtype != wanted.dtype || !fits => {
                    Err(invalid(format!("{own} for an array of {wanted}")))
                }
                is_inexact => Ok(is_inexact.then(|| change.spread_like(value))),
            }
        });
        fitted.collect()
    }
}

fn may_be_equal(a: &fusewire_ir::graph::Type, b: &fusewire_ir::graph::Type) -> bool {
    a.shape.len() == b.shape.len()
        && izip!(&a.shape, &b.shape).all(|(a, b)| (a - b).as_constant().is_none_or(|excess| excess == 0))
}

/// A transposed rule would silently be its slope at zero.
fn nonlinear_operation(code: &Code, varying: &[bool]) -> Option<Operation> {
    let (graph, marks) = (&code.graph, spread(code, varying, varying_results));
    graph.nodes().find_map(|(first, node)| {
        let varies = graph.operands(first).iter().map(|&operand| marks[operand]).collect_vec();
        let is_linear = match &node.operation {
            _ if !varies.contains(&true) => true,
            operation if let Some((body, offset)) = loop_body(operation) => {
                let mut inputs = spread_over_trips(&body, &varies[offset..], varying_results);
                inputs[0] = false;
                return nonlinear_operation(&body, &inputs);
            }
            Operation::Map(Op::Mul | Op::Term | Op::MulAdd) => !(varies[0] && varies[1]),
            Operation::Map(Op::Div) => !varies[1],
            Operation::Map(Op::Cast(to)) => to.is_inexact(),
            Operation::Map(Op::Add | Op::Sub | Op::Neg | Op::Complex | Op::Real | Op::Imaginary) => true,
            // A derivative that the rule takes itself tests its changes for zero and NaN.
            Operation::Map(op) => matches!(op, Op::Select | Op::Surrogate | Op::Eq | Op::Ne),
            Operation::Sort => !varies[0],
            other => other.combiner().and_then(Combiner::lone_op).is_none_or(|op| op == Op::Add),
        };
        (!is_linear).then(|| node.operation.clone())
    })
}

/// The batch's rule is the batch of the rule.
pub(super) fn batched(rule: &Rule, batch: &Batch) -> Result<Vec<DynArray>> {
    let batched = given(rule).map(|given| {
        let Given { direction, residuals, .. } = *given;
        let code = move |lists: [&[DynArray]; 3]| {
            let size = lists[1][0].size(0);
            let lanes = over_batch(&size, &lists.concat(), |all| {
                let (arguments, rest) = all.split_at(lists[0].len());
                let (results, changes) = rest.split_at(lists[1].len());
                (given.code)([arguments, results, changes])
            })?;
            Ok(lanes.iter().map(|lanes| lanes.spread(&size)).collect())
        };
        Arc::new(Given { direction, residuals, code: Box::new(code) }) as _
    });
    let operands = (0..batch.operands.len()).map(|place| batch.spread(place)).collect_vec();
    batch.emit(Operation::Rule(Rule { name: rule.name.clone(), code: batched }), &operands)
}
