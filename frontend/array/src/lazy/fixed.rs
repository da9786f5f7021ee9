//! The whole history of some arrays, as a graph and what to apply it to.

use std::sync::{Arc, OnceLock};

use fusewire_ir::graph::{Function, Graph, Operation, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Scalar, erase_parameters, erase_rules, has_marks, settle_marks};
use fusewire_runtime::{Arguments, Error, ErrorKind, Evaluator, Result};
use rustc_hash::FxHashMap;

use super::capture::{Boundary, Capture, escaped};
use super::{Node, Recipe, Scope, Source, Symbol};
use crate::routine::Expansion;
use crate::{Array, Target};

/// The arrays and scalars that a function is applied to.
#[derive(Clone, Default)]
pub(crate) struct Bindings {
    pub arrays: Vec<Arc<Source>>,
    pub scalars: Vec<Scalar>,
}

/// A function at known sizes, in the form that evaluators cache.
pub(crate) struct Fixed {
    pub graph: Graph,
    pub sizes: Vec<u64>,
    pub results: Vec<Type>,
    /// These are settled only once the evaluation has passed its checks.
    pub counts: Vec<(Arc<Symbol>, u64)>,
    needs_expansion: bool,
    /// If it has marks, what the default mode and the reproducible one make of them.
    settled: Option<[OnceLock<Graph>; 2]>,
}

type Counted = Vec<(Arc<Symbol>, usize)>;

impl Fixed {
    /// Checks the requirements at these sizes, and fixes the graph's shapes.
    pub fn new(function: Function, sizes: &[u64]) -> Result<Fixed> {
        let graph = function.at(sizes)?;
        let mut graph = erase_rules(&graph).unwrap_or(graph);
        let results = graph.outputs.iter().map(|&output| graph.type_of(output).clone()).collect();
        let sizes = graph.generalise();
        let (needs_expansion, settled) =
            (Expansion::is_needed(&graph), has_marks(&graph).then(Default::default));
        Ok(Fixed { graph, sizes, results, counts: Vec::new(), needs_expansion, settled })
    }

    /// What computes some arrays. Any counts that their shapes need are computed on `target`.
    pub fn of_histories(results: &[Arc<Node>], target: &Target) -> Result<(Fixed, Bindings)> {
        let (function, bindings, counted) = capture(results, Leaves::default(), &[])?;
        let sizes = with_counts(&function, Vec::new(), target, &bindings)?;
        let counts = counted.into_iter().map(|(symbol, number)| (symbol, sizes[number])).collect();
        Ok((Fixed { counts, ..Fixed::new(function, &sizes)? }, bindings))
    }

    /// What an evaluator is given.
    pub fn plain(&self, bindings: &Bindings, evaluator: &Arc<dyn Evaluator>) -> Result<(Graph, Arguments)> {
        let capabilities = &evaluator.device().capabilities;
        let expansion = self.needs_expansion.then(|| Expansion::of(&self.graph, &self.sizes, capabilities));
        self.bound(expansion.transpose()?.as_deref(), bindings, evaluator)
    }

    /// The same, with the program's lines, which a cached expansion may have from another caller.
    pub fn plain_with_origins(
        &self,
        bindings: &Bindings,
        evaluator: &Arc<dyn Evaluator>,
    ) -> Result<(Graph, Arguments)> {
        let capabilities = &evaluator.device().capabilities;
        let expansion = self.needs_expansion.then(|| Expansion::new(&self.graph, &self.sizes, capabilities));
        self.bound(expansion.transpose()?.as_ref(), bindings, evaluator)
    }

    fn settled(&self, reproducible: bool) -> &Graph {
        let Some(modes) = &self.settled else { return &self.graph };
        modes[usize::from(reproducible)].get_or_init(|| settle_marks(&self.graph, reproducible))
    }

    /// Whether it has calls, halves or complex numbers, which no evaluator is given.
    pub fn needs_expansion(&self) -> bool {
        self.needs_expansion
    }

    fn bound(
        &self,
        expansion: Option<&Expansion>,
        Bindings { arrays, scalars }: &Bindings,
        evaluator: &Arc<dyn Evaluator>,
    ) -> Result<(Graph, Arguments)> {
        let data = |sources: &[Arc<Source>]| {
            sources.iter().map(|it| it.data_for(evaluator)).collect::<Result<Vec<_>>>()
        };
        let Some(Expansion { graph, sizes, inputs, tables }) = expansion else {
            let arguments =
                Arguments { arrays: data(arrays)?, scalars: scalars.clone(), sizes: self.sizes.clone() };
            return Ok((self.settled(evaluator.device().capabilities.reproducible).clone(), arguments));
        };
        let arrays = [data(&arrays[..*inputs])?, data(tables)?].concat();
        Ok((graph.clone(), Arguments { arrays, scalars: erase_parameters(scalars), sizes: sizes.clone() }))
    }
}

/// The device that some array in a history lives on, if one does.
pub(crate) fn home(result: &Arc<Node>) -> Result<Option<Arc<dyn Evaluator>>> {
    let (_, bindings, _) = capture(std::slice::from_ref(result), Leaves::default(), &[])?;
    Ok(bindings.arrays.iter().find_map(|source| source.device.clone()))
}

/// A traced closure, with no signature yet. Its arguments become `inputs`, and its sizes are `symbols`.
/// The bindings hold the arrays that it captured, which are numbered after its own.
pub(crate) fn capture_function(
    results: &[Arc<Node>],
    scope: Scope,
    inputs: Vec<Operation>,
    symbols: &[Arc<Symbol>],
) -> Result<(Function, Bindings)> {
    let first_array = inputs.iter().filter(|input| matches!(input, Operation::Input(_))).count();
    let leaves = Leaves { function: Some((scope, inputs)), first_array, ..Leaves::default() };
    capture(results, leaves, symbols).map(|(function, bindings, _)| (function, bindings))
}

/// The function's sizes start with `given`. Also gives the symbols that are counts, each with its size's number.
fn capture(
    results: &[Arc<Node>],
    mut leaves: Leaves,
    given: &[Arc<Symbol>],
) -> Result<(Function, Bindings, Counted)> {
    let mut capture = Capture::default();
    capture.graph.outputs =
        results.iter().map(|result| capture.add(result, &mut leaves)).collect::<Result<_>>()?;
    let mut meanings: FxHashMap<u32, Expr> =
        given.iter().enumerate().map(|(number, symbol)| (symbol.id, Expr::size(number))).collect();
    let (symbols, mut counts) = (capture.symbols.clone(), Vec::new());
    for symbol in symbols.iter().filter(|symbol| !given.iter().any(|own| own.id == symbol.id)) {
        match symbol.pending_count() {
            Some(count) => counts.push((symbol.id, capture.add(&count, &mut leaves)?, Some(symbol))),
            None => _ = meanings.insert(symbol.id, (symbol.fixed().ok_or_else(escaped)? as i64).into()),
        }
    }
    let requirements = capture.requirements.into_iter().collect();
    let mut function = Function { graph: capture.graph, requirements, ..Function::default() };
    if symbols.iter().next().is_none() {
        return Ok((function, leaves.bindings, Vec::new()));
    }
    let mentioned = if symbols.has_formulas() { mentioned_sizes(&function) } else { Vec::new() };
    for (id, formula) in symbols.formulas_behind(mentioned) {
        let named = Operation::Position(formula.expr.clone());
        counts.push((id, function.graph.add(named, &[], Type::scalar(DType::I64)), None));
    }
    counts.sort_by_key(|&(id, ..)| id);
    let mut counted = Vec::new();
    for ((id, count, symbol), number) in counts.into_iter().zip(given.len()..) {
        function.counts.push(count);
        meanings.insert(id, Expr::size(number));
        counted.extend(symbol.map(|symbol| (symbol.clone(), number)));
    }
    function
        .requirements
        .iter_mut()
        .for_each(|rule| rule.substitute_sizes(&mut |id| meanings.get(&id).cloned()));
    function.graph.substitute_sizes(|id| meanings[&id].clone());
    Ok((function, leaves.bindings, counted))
}

fn mentioned_sizes(function: &Function) -> Vec<u32> {
    let mut ids = Vec::new();
    let mut note = |id| Expr::size(*ids.push_mut(id) as usize);
    function.graph.clone().substitute_sizes(&mut note);
    function.requirements.iter().for_each(|rule| rule.clone().substitute_sizes(&mut |id| Some(note(id))));
    ids
}

/// Computes each count in turn, and appends it to the sizes.
pub(crate) fn with_counts(
    function: &Function,
    mut sizes: Vec<u64>,
    target: &Target,
    bindings: &Bindings,
) -> Result<Vec<u64>> {
    for &count in &function.counts {
        if let Some(formula) = function.formula(count) {
            let value = formula.evaluate(&sizes);
            let too_large =
                || Error::new(ErrorKind::Invalid, format!("the size {value} is not from 0 to 2^60"));
            sizes.push(u64::try_from(value).ok().filter(|&size| size <= 1 << 60).ok_or_else(too_large)?);
            continue;
        }
        let part = function.counting(count, sizes.len());
        let value = Array::<i32>::from_node(Ok(target.run(&Fixed::new(part, &sizes)?, bindings)?.remove(0)))
            .to_scalar()?;
        let negative = |_| Error::new(ErrorKind::Invalid, format!("to_size: the size {value} is negative"));
        sizes.push(value.try_into().map_err(negative)?);
    }
    Ok(sizes)
}

#[derive(Default)]
struct Leaves {
    function: Option<(Scope, Vec<Operation>)>,
    first_array: usize,
    bindings: Bindings,
}

impl Boundary for Leaves {
    const PER_ELEMENT: bool = false;

    fn input(
        &mut self,
        graph: &mut Graph,
        node: &Arc<Node>,
        recipe: &Recipe,
        _: bool,
    ) -> Result<Option<Value>> {
        let operation = match (recipe, &self.function) {
            (Recipe::Source(source), _) => {
                self.bindings.arrays.push(source.clone());
                Operation::Input((self.first_array + self.bindings.arrays.len() - 1) as u32)
            }
            (Recipe::Literal(scalar) | Recipe::Parameter(scalar), Some(_)) => Operation::Const(*scalar),
            (Recipe::Literal(scalar) | Recipe::Parameter(scalar), None) => {
                self.bindings.scalars.push(*scalar);
                Operation::Parameter(self.bindings.scalars.len() as u32 - 1)
            }
            (Recipe::Placeholder(slot), Some((scope, inputs))) if node.scope == scope.id => {
                inputs[*slot as usize].clone()
            }
            (Recipe::Placeholder(_), _) => return Err(escaped()),
            _ => return Ok(None),
        };
        Ok(Some(graph.add(operation, &[], node.ty.clone())))
    }
}
