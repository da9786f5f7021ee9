//! A graph with its arguments: what a failure shrinks to, and what a saved one holds.

mod shrink;
mod text;

use std::collections::BTreeMap;
use std::sync::Arc;

use fusewire::ir::graph::{Graph, Operation, Type};
use fusewire::runtime::{Arguments, Data};
use fusewire::{Error, ErrorKind, Passes, Result, Scalar, Target};
use fusewire_reference::unpack;
use itertools::Itertools;

use crate::Tally;
use crate::compare::{Outputs, compare, guarded, is_past_limits};
use crate::oracle::{expect_graph, pack};

/// The oracle holds each array whole, at 24 bytes an element.
const MAX_ELEMENTS: i128 = 1 << 24;

/// Inputs and parameters have numbers under this.
const MAX_SLOTS: u32 = 1 << 16;

/// One program and its inputs. It prints as text that [`str::parse`] reads back.
///
/// ```
/// let text = "
///     sizes 5
///     input 0 = 1.5, NaN   // repeated to fill the array
///     %0: f32[n0] = input 0
///     %1: f32[n0] = floor %0
///     return %1";
/// let trial: fusewire_conformance::Trial = text.parse()?;
/// assert_eq!(trial.mismatch(&fusewire::Target::named("cpu")?)?, None);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trial {
    graph: Graph,
    sizes: Vec<u64>,
    /// Each input's first elements, which are repeated or cut short to fill it.
    inputs: BTreeMap<u32, Vec<Scalar>>,
    parameters: BTreeMap<u32, Scalar>,
    passes_off: Vec<String>,
    /// Whether the graph's twin runs after it, which a cache must not take for the same.
    twinned: bool,
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// The same passes, less those of these that are among them.
pub(crate) fn without(passes: &Passes, names: &[impl AsRef<str>]) -> Passes {
    names.iter().fold(passes.clone(), |passes, name| passes.clone().without(name.as_ref()).unwrap_or(passes))
}

/// The same graph, with the operands of one operation swapped.
fn twin(graph: &Graph) -> Option<Graph> {
    // A combiner's identity must stay one. It is among the scalars that follow the arrays.
    let combining = graph.nodes().filter(|(_, node)| node.operation.combiner().is_some());
    let scalars =
        combining.flat_map(|(value, node)| graph.operands(value).into_iter().skip(node.types.len()));
    let is_fixed = graph.needed_by(scalars.filter(|&operand| graph.type_of(operand).shape.is_empty()));
    let (swapped, _) = graph.nodes().rfind(|(value, node)| {
        matches!(node.operation, Operation::Map(op) if op.arity() == 2 && !op.commutes())
            && !is_fixed[value.index()]
    })?;
    // Other indices might give a user's kernel a race.
    let has_kernel = crate::matrix::cells(graph).iter().any(|(operation, _)| operation == "kernel");
    let mut places = 0..;
    (!has_kernel).then(|| {
        graph.rebuild(|graph, node, operands| {
            (places.next() == Some(swapped.index()))
                .then(|| graph.add_node(node.clone(), &[operands[1], operands[0]]))
        })
    })
}

fn elements(ty: &Type, data: &Data) -> Result<Vec<Scalar>> {
    let host = data.to_host()?;
    Ok((0..data.size() / ty.dtype.bytes()).map(|at| unpack(ty.dtype, host.bytes(), at)).collect())
}

impl Trial {
    pub(crate) fn new(
        (graph, arguments): &(Graph, Arguments),
        passes_off: &[String],
        twinned: bool,
    ) -> Trial {
        let (sizes, passes_off) = (arguments.sizes.clone(), passes_off.to_vec());
        let mut trial = Trial { graph: graph.clone(), sizes, passes_off, twinned, ..Trial::default() };
        for (_, node) in graph.nodes() {
            match node.operation {
                Operation::Input(slot) => {
                    let elements = elements(&node.types[0], &arguments.arrays[slot as usize]);
                    trial.inputs.insert(slot, elements.expect("inputs are on the host"));
                }
                Operation::Parameter(slot) => {
                    _ = trial.parameters.insert(slot, arguments.scalars[slot as usize])
                }
                _ => {}
            }
        }
        trial
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Runs it, and describes the first way in which the target departs from the oracle, if it does.
    ///
    /// # Errors
    /// If the oracle cannot run it either, or it names an unknown pass. [`ErrorKind::Unsupported`] if it has a type
    /// that the device lacks, or is past the device's limits.
    pub fn mismatch(&self, target: &Target) -> Result<Option<String>> {
        target.device().capabilities.check_types(&self.graph)?;
        for name in &self.passes_off {
            target.passes().clone().without(name).or_else(|_| Passes::fast().without(name))?;
        }
        let (arguments, passes) = (self.arguments()?, without(target.passes(), &self.passes_off));
        let twin = self.twinned.then(|| twin(&self.graph)).flatten();
        for (graph, context) in
            [(&self.graph, "")].into_iter().chain(twin.iter().map(|twin| (twin, "in its twin, ")))
        {
            let expectation = expect_graph(target.device(), graph, &arguments)?;
            let outcome = guarded(|| self.evaluate(target, graph, &arguments, &passes));
            if is_past_limits(&outcome, target, &passes, || expectation.program.clone()) {
                let message = format!("it is past the limits of `{}`, and did not run", target.device().name);
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            if let Err(mismatch) = compare(&expectation, outcome, &mut Tally::default()) {
                return Ok(Some(format!("{context}{mismatch}")));
            }
        }
        Ok(None)
    }

    /// The passes, kernels and generated code that a target makes of it.
    pub fn explain(&self, target: &Target) -> Result<fusewire::Explanation> {
        target.evaluator().explain(
            &self.graph,
            &self.arguments()?,
            &without(target.passes(), &self.passes_off),
        )
    }

    fn evaluate(
        &self,
        target: &Target,
        graph: &Graph,
        arguments: &Arguments,
        passes: &Passes,
    ) -> Result<Outputs> {
        let evaluator = target.evaluator();
        let arrays = arguments.arrays.iter().map(|data| evaluator.import(data)).try_collect()?;
        let results = evaluator.evaluate(graph, &Arguments { arrays, ..arguments.clone() }, passes)?;
        let outputs = graph.outputs.iter().zip(results).map(|(&output, data)| {
            let ty = graph.type_of(output);
            Ok((
                ty.shape.iter().map(|extent| extent.evaluate(&self.sizes) as usize).collect(),
                elements(ty, &data)?,
            ))
        });
        outputs.collect()
    }

    fn arguments(&self) -> Result<Arguments> {
        self.graph.check_sizes(&self.sizes)?;
        let mut arguments = Arguments { sizes: self.sizes.clone(), ..Arguments::default() };
        for (value, node) in self.graph.nodes() {
            let len = node.types.iter().map(|ty| ty.elements().evaluate(&self.sizes)).max().unwrap_or(0);
            if len > MAX_ELEMENTS {
                return Err(invalid(format!(
                    "{value} has {len} elements, and a trial's limit is {MAX_ELEMENTS}"
                )));
            }
            let missing = || invalid(format!("no value is given for {}", node.operation));
            match node.operation {
                Operation::Input(slot) => {
                    let first = self
                        .inputs
                        .get(&slot)
                        .filter(|first| len == 0 || !first.is_empty())
                        .ok_or_else(missing)?;
                    let data = Arc::new(pack(node.dtype(), first.iter().copied().cycle().take(len as usize)));
                    put(&mut arguments.arrays, slot, data, Arc::new(pack(node.dtype(), [].into_iter())));
                }
                Operation::Parameter(slot) => {
                    put(
                        &mut arguments.scalars,
                        slot,
                        *self.parameters.get(&slot).ok_or_else(missing)?,
                        false.into(),
                    );
                }
                _ => {}
            }
        }
        Ok(arguments)
    }
}

fn put<T: Clone>(slots: &mut Vec<T>, slot: u32, value: T, unused: T) {
    slots.resize(slots.len().max(slot as usize + 1), unused);
    slots[slot as usize] = value;
}
