//! Makes code for one item into code for a batch of them, which are its lanes.
//!
//! A value that differs between lanes gets the batch as its first axis. The others stay as they are, and are computed once.

mod loops;
mod operations;

use fusewire_ir::Op;
use fusewire_ir::graph::{Graph, Node, Operation, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_runtime::Result;
use itertools::{Itertools, izip};
use rustc_hash::FxHashSet;

use super::code::{Code, Level, Traced, checked, unsupported};
use super::flow::{spread, spread_over_trips};
use super::shapes::{emit, prefixed};
use super::{coverage, custom};
use crate::lazy::{Scope, ambient};
use crate::{Array, DynArray, Size};

/// An array for each lane of a batch.
#[doc(hidden)]
#[derive(Clone)]
pub struct Lanes {
    /// All of them along its first axis, or the one that they share.
    pub array: DynArray,
    /// Which of those it is.
    pub is_batched: bool,
}

impl Lanes {
    /// With the batch as its first axis, even if they share one.
    pub fn spread(&self, size: &Size) -> DynArray {
        match self.array.sizes() {
            Ok(shape) if !self.is_batched => self.array.broadcast_to([vec![size.clone()], shape].concat()),
            _ => self.array.clone(),
        }
    }

    fn batched(array: DynArray) -> Lanes {
        Lanes { array, is_batched: true }
    }

    /// So that it broadcasts to a batch of arrays of this rank, as one lane's would to one of them.
    pub(crate) fn aligned(&self, rank: usize) -> DynArray {
        let own = self.array.rank().unwrap_or(0);
        if self.is_batched {
            self.array.with_new_axes(1..(rank + 2).saturating_sub(own))
        } else {
            self.array.clone()
        }
    }
}

/// Calls a closure on stand-ins for one lane of each array, whose first axis has `size` of them, and gives its results.
#[doc(hidden)]
pub fn over_batch(
    size: &Size,
    arrays: &[DynArray],
    closure: impl FnOnce(Vec<DynArray>) -> Result<Vec<DynArray>>,
) -> Result<Vec<Lanes>> {
    let ((size, symbols), mut scope) = (size.clone().into_parts()?, Scope::new());
    let stand_in = |array: &DynArray| {
        let node = array.node()?;
        let lane = Type { dtype: node.ty.dtype, shape: node.ty.shape[1..].to_vec() };
        Ok(Array::from_node(Ok(scope.argument(lane, &node.symbols))))
    };
    let stand_ins = arrays.iter().map(stand_in).collect::<Result<_>>()?;
    let results = crate::arrays::nodes(&closure(stand_ins)?)?;
    let traced = Traced::from(scope.excerpt(&results)?.for_every_lane().ok_or_else(|| {
        unsupported(
            "`vmap` needs one shape for the whole batch, and here a shape depends on each item's data",
        )
    })?);
    let work = || {
        let fitted =
            |array: &DynArray| Ok(Lanes::batched(array.spread(&prefixed(&size, &array.extents()?[1..]))));
        let mut inputs = arrays.iter().map(fitted).collect::<Result<Vec<_>>>()?;
        inputs.extend(traced.captured.iter().map(|array| Lanes { array: array.clone(), is_batched: false }));
        let results = run(&traced.code, &inputs, (&size, None), &FxHashSet::default())?;
        let arrays = traced.guarded(results.iter().map(|result| result.array.clone()).collect());
        Ok(izip!(arrays, results).map(|(array, result)| Lanes { array, ..result }).collect())
    };
    ambient::with_symbols(&symbols, || ambient::with_symbols(&traced.symbols, work))
}

/// One operation that is to be done for a batch.
pub(crate) struct Batch<'a> {
    pub size: &'a Expr,
    /// It has the types of one lane's results.
    pub node: &'a Node,
    /// At least one is batched.
    pub operands: Vec<Lanes>,
    /// In a loop whose trips differ, the lanes that are still running. The others must not fail or take long.
    live: Option<&'a DynArray>,
    /// For each result, whether it is an array that is written to, and that the other lanes must keep as it was.
    spared: Vec<bool>,
}

impl Batch<'_> {
    /// An operand with the batch as its first axis.
    pub fn spread(&self, place: usize) -> DynArray {
        self.operands[place].spread(&super::shapes::size(self.size))
    }

    /// An operation whose results are those of this one, for each lane.
    pub fn emit(&self, operation: Operation, operands: &[DynArray]) -> Result<Vec<DynArray>> {
        let types =
            self.node.types.iter().map(|ty| Type { dtype: ty.dtype, shape: prefixed(self.size, &ty.shape) });
        emit(operation, operands, types.collect())
    }
}

fn batched_results(graph: &Graph, first: Value, operands: &[bool]) -> Vec<bool> {
    let node = graph.node(first);
    match &node.operation {
        Operation::Repeat(body) if !operands[0] && !operands[1] => {
            let inputs = spread_over_trips(&Code::new(body, Level::Trip), &operands[1..], batched_results);
            inputs[1..=node.types.len()].iter().map(|&is_batched| is_batched || inputs[0]).collect()
        }
        _ => vec![true; node.types.len()],
    }
}

/// The outputs of some code, with its checks. Only the live lanes make the writes that are in `sparing`.
fn run(
    code: &Code,
    inputs: &[Lanes],
    (size, live): (&Expr, Option<&DynArray>),
    sparing: &FxHashSet<Value>,
) -> Result<Vec<Lanes>> {
    let (arrays, marks): (Vec<_>, Vec<_>) = inputs.iter().map(|it| (it.array.clone(), it.is_batched)).unzip();
    let (graph, marks) = (&code.graph, spread(code, &marks, batched_results));
    let values = code.sweep(&arrays, (&code.outputs_and_conditions(), &[]), |first, arrays| {
        let operands = izip!(arrays.iter().cloned(), graph.operands(first));
        let operands =
            operands.map(|(array, operand)| Lanes { array, is_batched: marks[operand] }).collect_vec();
        if !operands.iter().any(|operand| operand.is_batched) {
            return code.copy(first, &arrays);
        }
        let node = graph.node(first);
        let spared = (0..node.types.len()).map(|output| sparing.contains(&first.sibling(output))).collect();
        rule(&Batch { size, node, operands, live, spared })
    })?;
    let conditions = code.conditions().map(|(failure, holds)| {
        let mask = values.of(&[holds]).remove(0);
        let rank = graph.type_of(holds).shape.len();
        let dead = live.filter(|_| marks[holds]).map(|live| !Lanes::batched(live.clone()).aligned(rank));
        (
            failure,
            dead.map_or_else(|| mask.clone(), |dead| super::shapes::apply(Op::Or, &[mask.clone(), dead])),
        )
    });
    let outputs = checked(conditions, values.of(&graph.outputs));
    Ok(izip!(outputs, &graph.outputs)
        .map(|(array, &output)| Lanes { array, is_batched: marks[output] })
        .collect())
}

fn rule(batch: &Batch) -> Result<Vec<DynArray>> {
    coverage::note("batch", &batch.node.operation);
    let direct = match &batch.node.operation {
        Operation::Repeat(body) => Some(loops::over_arrays(batch, body)),
        Operation::While(body) => Some(loops::per_element(batch, body)),
        Operation::Rule(rule) => Some(custom::batched(rule, batch)),
        Operation::Call(callee) => (crate::routine::named(&callee.name)?.rules.batch)(batch, callee),
        _ => operations::rule(batch),
    };
    direct.unwrap_or_else(|| loops::in_turn(batch))
}
