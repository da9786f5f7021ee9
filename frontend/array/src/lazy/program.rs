//! The whole history of some arrays, as a graph and what to apply it to.

use std::sync::Arc;

use fusewire_ir::Scalar;
use fusewire_ir::graph::{Graph, Operation, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_runtime::{Arguments, Error, ErrorKind, Evaluator, Result};

use super::capture::{Boundary, Capture, escaped};
use super::{Node, Recipe, Requirement, Scope, Source, Symbol};

/// A graph whose sizes are those of a function's parameters. It has none if it is not a function's.
#[derive(Clone)]
pub(crate) struct Program {
    pub graph: Graph,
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
}

impl Program {
    /// The program that computes some arrays.
    pub fn of(results: &[Arc<Node>]) -> Result<(Program, Bindings)> {
        Program::capture(results, Leaves::default(), &[])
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
        Program::capture(
            results,
            Leaves { function: Some((scope, inputs)), first_array, ..Leaves::default() },
            symbols,
        )
    }

    fn capture(
        results: &[Arc<Node>],
        mut leaves: Leaves,
        symbols: &[Arc<Symbol>],
    ) -> Result<(Program, Bindings)> {
        let mut capture = Capture::default();
        capture.graph.outputs =
            results.iter().map(|result| capture.add(result, &mut leaves)).collect::<Result<_>>()?;
        let number = |id: u32| symbols.iter().position(|symbol| symbol.id == id);
        if capture.symbols.iter().any(|symbol| number(symbol.id).is_none()) {
            return Err(escaped());
        }
        let mut program =
            Program { graph: capture.graph, requirements: capture.requirements.into_iter().collect() };
        if !symbols.is_empty() {
            program.substitute_sizes(|id| Expr::size(number(id).expect("checked above")));
        }
        Ok((program, leaves.bindings))
    }

    fn substitute_sizes(&mut self, mut size: impl FnMut(u32) -> Expr) {
        self.requirements.iter_mut().for_each(|rule| rule.slack = rule.slack.substitute_sizes(&mut size));
        self.graph.substitute_sizes(size);
    }

    /// Checks the requirements at these sizes, and fixes the graph's shapes.
    pub fn at(mut self, sizes: &[u64]) -> Result<Fixed> {
        if let Some(broken) = self.requirements.iter().find(|rule| rule.slack.evaluate(sizes) < 0) {
            return Err(Error::new(ErrorKind::Invalid, &broken.message));
        }
        if !sizes.is_empty() {
            self.substitute_sizes(|symbol| (sizes[symbol as usize] as i64).into());
        }
        let results = self.graph.outputs.iter().map(|&output| self.graph.type_of(output).clone()).collect();
        let sizes = self.graph.generalise();
        Ok(Fixed { graph: self.graph, sizes, results })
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
