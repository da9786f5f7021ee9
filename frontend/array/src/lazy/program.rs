//! The whole history of some arrays, as a graph and what to apply it to.

use std::sync::Arc;

use fusewire_ir::graph::{Graph, Operation, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_ir::{DType, Scalar};
use fusewire_runtime::{Arguments, Error, ErrorKind, Evaluator, Result};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::capture::{Boundary, Capture, escaped};
use super::{Node, Recipe, Requirement, Scope, Source, Symbol};
use crate::{Array, Target};

/// A graph whose sizes are those of a function's parameters, if it is a function's, and then its counts.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Program {
    pub graph: Graph,
    /// The values that are sizes: an `i32` that is computed, or an `i64` position that names a formula. Each depends
    /// only on earlier sizes.
    pub counts: Vec<Value>,
    pub requirements: Vec<Requirement>,
}

/// The arrays and scalars that a program is applied to.
#[derive(Clone, Default)]
pub(crate) struct Bindings {
    pub arrays: Vec<Arc<Source>>,
    pub scalars: Vec<Scalar>,
}

/// A program at known sizes, in the form that evaluators cache.
pub(crate) struct Fixed {
    pub graph: Graph,
    pub sizes: Vec<u64>,
    pub results: Vec<Type>,
    /// These are settled only once the evaluation has passed its checks.
    pub counts: Vec<(Arc<Symbol>, u64)>,
}

type Counted = Vec<(Arc<Symbol>, usize)>;

impl Program {
    /// The program that computes some arrays. Any counts that their shapes need are computed on `target`.
    pub fn fix(results: &[Arc<Node>], target: &Target) -> Result<(Fixed, Bindings)> {
        let (program, bindings, counted) = Program::capture(results, Leaves::default(), &[])?;
        let sizes = program.with_counts(Vec::new(), target, &bindings)?;
        let counts = counted.into_iter().map(|(symbol, number)| (symbol, sizes[number])).collect();
        Ok((Fixed { counts, ..program.at(&sizes)? }, bindings))
    }

    /// The device that some array in a history lives on, if one does.
    pub fn home(result: &Arc<Node>) -> Result<Option<Arc<dyn Evaluator>>> {
        let (_, bindings, _) = Program::capture(std::slice::from_ref(result), Leaves::default(), &[])?;
        Ok(bindings.arrays.iter().find_map(|source| source.device.clone()))
    }

    /// The program of a traced function, whose arguments become `inputs` and whose sizes are `symbols`.
    /// The bindings hold the arrays that it captured, which are numbered after its own.
    pub fn of_function(
        results: &[Arc<Node>],
        scope: Scope,
        inputs: Vec<Operation>,
        symbols: &[Arc<Symbol>],
    ) -> Result<(Program, Bindings)> {
        let first_array = inputs.iter().filter(|input| matches!(input, Operation::Input(_))).count();
        let leaves = Leaves { function: Some((scope, inputs)), first_array, ..Leaves::default() };
        Program::capture(results, leaves, symbols).map(|(program, bindings, _)| (program, bindings))
    }

    /// The program's sizes start with `given`. Also gives the symbols that are counts, each with its size's number.
    fn capture(
        results: &[Arc<Node>],
        mut leaves: Leaves,
        given: &[Arc<Symbol>],
    ) -> Result<(Program, Bindings, Counted)> {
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
        let mut program = Program { graph: capture.graph, counts: Vec::new(), requirements };
        if symbols.iter().next().is_none() {
            return Ok((program, leaves.bindings, Vec::new()));
        }
        for (id, formula) in symbols.formulas_behind(program.mentioned_sizes()) {
            let named = Operation::Position(formula.expr.clone());
            counts.push((id, program.graph.add(named, &[], Type::scalar(DType::I64)), None));
        }
        counts.sort_by_key(|&(id, ..)| id);
        let mut counted = Vec::new();
        for ((id, count, symbol), number) in counts.into_iter().zip(given.len()..) {
            program.counts.push(count);
            meanings.insert(id, Expr::size(number));
            counted.extend(symbol.map(|symbol| (symbol.clone(), number)));
        }
        program
            .requirements
            .iter_mut()
            .for_each(|rule| rule.substitute_sizes(&mut |id| meanings.get(&id).cloned()));
        program.graph.substitute_sizes(|id| meanings[&id].clone());
        Ok((program, leaves.bindings, counted))
    }

    fn mentioned_sizes(&self) -> Vec<u32> {
        let mut ids = Vec::new();
        let mut note = |id| Expr::size(*ids.push_mut(id) as usize);
        self.graph.clone().substitute_sizes(&mut note);
        self.requirements.iter().for_each(|rule| rule.clone().substitute_sizes(&mut |id| Some(note(id))));
        ids
    }

    /// The formula that a count names, if it is one.
    pub fn formula(&self, count: Value) -> Option<&Expr> {
        let node = self.graph.node(count);
        match &node.operation {
            Operation::Position(formula) if node.types[0] == Type::scalar(DType::I64) => Some(formula),
            _ => None,
        }
    }

    /// The first requirement that these sizes break, among those that need no data.
    pub fn broken_without_data(&self, mut sizes: Vec<u64>) -> Option<String> {
        for formula in self.counts.iter().map_while(|&count| self.formula(count)) {
            sizes.push(formula.evaluate(&sizes).try_into().ok()?);
        }
        let mut decided = self.requirements.iter().filter(|rule| rule.is_decided_by(sizes.len()));
        decided.find(|rule| rule.slack.evaluate(&sizes) < 0).map(|rule| rule.explain(&sizes))
    }

    /// Computes each count in turn, and appends it to the sizes.
    pub fn with_counts(&self, mut sizes: Vec<u64>, target: &Target, bindings: &Bindings) -> Result<Vec<u64>> {
        for &count in &self.counts {
            if let Some(formula) = self.formula(count) {
                let value = formula.evaluate(&sizes);
                let too_large =
                    || Error::new(ErrorKind::Invalid, format!("the size {value} is not from 0 to 2^60"));
                sizes.push(u64::try_from(value).ok().filter(|&size| size <= 1 << 60).ok_or_else(too_large)?);
                continue;
            }
            let part = self.counting(count, sizes.len());
            let value = Array::<i32>::from_node(Ok(target.run(&part.at(&sizes)?, bindings)?.remove(0)))
                .to_scalar()?;
            let negative =
                |_| Error::new(ErrorKind::Invalid, format!("to_size: the size {value} is negative"));
            sizes.push(value.try_into().map_err(negative)?);
        }
        Ok(sizes)
    }

    /// The part that computes a count, from the first `known` sizes.
    pub fn counting(&self, count: Value, known: usize) -> Program {
        let mut graph = self.graph.clone();
        (graph.outputs, graph.checks) = (vec![count], Vec::new());
        let requirements =
            self.requirements.iter().filter(|rule| rule.is_decided_by(known)).cloned().collect();
        Program { graph: graph.pruned(), counts: Vec::new(), requirements }
    }

    /// Checks the requirements at these sizes, and fixes the graph's shapes.
    pub fn at(mut self, sizes: &[u64]) -> Result<Fixed> {
        if !self.counts.is_empty() {
            self.graph = self.graph.pruned();
        }
        if let Some(broken) = self.requirements.iter().find(|rule| rule.slack.evaluate(sizes) < 0) {
            return Err(Error::new(ErrorKind::Invalid, broken.explain(sizes)));
        }
        if !sizes.is_empty() {
            self.graph.substitute_sizes(|symbol| (sizes[symbol as usize] as i64).into());
        }
        let results = self.graph.outputs.iter().map(|&output| self.graph.type_of(output).clone()).collect();
        let sizes = self.graph.generalise();
        Ok(Fixed { graph: self.graph, sizes, results, counts: Vec::new() })
    }
}

impl Fixed {
    pub fn arguments(&self, bindings: &Bindings, evaluator: &Arc<dyn Evaluator>) -> Result<Arguments> {
        let arrays =
            bindings.arrays.iter().map(|source| source.data_for(evaluator)).collect::<Result<_>>()?;
        Ok(Arguments { arrays, scalars: bindings.scalars.clone(), sizes: self.sizes.clone() })
    }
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
