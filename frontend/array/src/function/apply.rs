//! Applies a function lazily, by copying its graph into the history of its arguments.
//!
//! The copy has the arguments' sizes, which may be formulas of an outer trace. In scalar code an argument stands for
//! one element and has no extents, so whatever depends on it must be element-wise, and gets its shape by broadcasting.

use std::sync::Arc;

use fusewire_ir::Op;
use fusewire_ir::graph::{self, Combiner, Graph, Operation, Parameter, Type, Value, broadcast_position};
use fusewire_ir::index::{self, Expr};
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::Itertools;

use super::{Argument, Function, Inputs, Traced, flat};
use crate::arrays::from_nodes;
use crate::lazy::{Build, Node, Recipe, Requirement, Scope, Symbols};
use crate::{Array, Arrays, Operand};

impl<R: Arrays<Owned = R>> Function<R> {
    /// The function's results as lazy arrays, as if its code had been written here. They fuse with what is around
    /// them, so this works inside a loop or another trace. An array of rank 0 may be given for a number.
    ///
    /// In a per-element loop, a combiner or a kernel, the function must be element-wise in the arguments that stand
    /// for elements.
    ///
    /// ```
    /// # use fusewire::prelude::*;
    /// let a = Array::from(vec![1.0f32, 2.0]);
    /// let scale = Function::trace((&a, 1.0f32), |(a, factor)| a * factor)?;
    /// let result = repeat(3, &a, |trip, a| scale.apply((a, trip.cast::<f32>() + 1.0)));
    /// assert_eq!(result.to_vec()?, [6.0, 12.0]);
    /// # fusewire::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn apply(&self, arguments: impl Inputs) -> R {
        let mut instance = Instance::new(Build::new("apply"), &self.traced);
        from_nodes(&self.results, instance.bind(&flat(&arguments)).and_then(|()| instance.results()))
    }
}

/// What stands for a node of the function's graph.
#[derive(Clone)]
struct Copied {
    results: Vec<Arc<Node>>,
    /// Whether they stand for single elements, so that their shapes are not those in the graph.
    is_element: bool,
}

/// One application of a function.
struct Instance<'a> {
    b: Build,
    traced: &'a Traced,
    graph: &'a Graph,
    arrays: Vec<Copied>,
    scalars: Vec<Copied>,
    /// An argument that stands for an element has `None` for its extents.
    sizes: Vec<Option<Expr>>,
    /// Those that cannot be checked yet.
    requirements: Vec<Requirement>,
    copies: Vec<Option<Copied>>,
}

impl<'a> Instance<'a> {
    fn new(b: Build, traced: &'a Traced) -> Instance<'a> {
        let (graph, (arrays, scalars, sizes, requirements)) = (&traced.function.graph, Default::default());
        Instance { b, traced, graph, arrays, scalars, sizes, requirements, copies: vec![None; graph.len()] }
    }

    fn bind(&mut self, arguments: &[Argument]) -> Result<()> {
        let traced = self.traced;
        let (wanted, given) = (traced.function.signature.len(), arguments.len());
        self.b.ensure(wanted == given, || format!("{traced:?} takes {wanted} arguments, not {given}"))?;
        let in_scalar_code = arguments.iter().any(|argument| {
            matches!(argument, Argument::Array(array) if array.node().is_ok_and(|node| Scope::is_element(node)))
        });
        for (number, (parameter, argument)) in (1..).zip(traced.function.signature.iter().zip(arguments)) {
            let rule = || format!("argument {number} must be {parameter}, not {argument}");
            let (dtype, extents) = match (parameter, argument) {
                (Parameter::Size(fixed), Argument::Size(size)) => {
                    let size = self.b.size(size)?;
                    self.require(size.clone(), || format!("the size {size} is negative"))?;
                    self.bind_size(size, *fixed, rule)?;
                    continue;
                }
                (Parameter::Size(_), _) => return Err(self.b.error(rule())),
                (Parameter::Array(dtype, extents), _) => (*dtype, &extents[..]),
                (Parameter::Scalar(dtype), _) => (*dtype, &[][..]),
            };
            let node = match argument {
                Argument::Array(array) => self.b.operand(array)?,
                Argument::Scalar(scalar) => self.b.operand(&scalar.into_array())?,
                Argument::Size(_) => return Err(self.b.error(rule())),
            };
            let has_rank = node.ty.shape.len() == extents.len();
            let is_element = Scope::is_element(&node) || (in_scalar_code && !has_rank);
            // A function that has read an extent as a number may have built it in.
            let fits = if is_element { extents.iter().flatten().all(|&fixed| fixed == 1) } else { has_rank };
            self.b.ensure(fits && node.ty.dtype == dtype, rule)?;
            for (axis, &fixed) in extents.iter().enumerate() {
                match is_element {
                    true => self.sizes.push(None),
                    false => self.bind_size(node.ty.shape[axis].clone(), fixed, rule)?,
                }
            }
            let is_array = matches!(parameter, Parameter::Array(..));
            let list = if is_array { &mut self.arrays } else { &mut self.scalars };
            list.push(Copied { results: vec![node], is_element });
        }
        Ok(())
    }

    fn bind_size(&mut self, size: Expr, fixed: Option<u64>, rule: impl Fn() -> String) -> Result<()> {
        if let Some(fixed) = fixed {
            let excess = &size - fixed as i64;
            self.require(excess.clone(), &rule)?;
            self.require(-excess, rule)?;
        }
        self.sizes.push(Some(size));
        Ok(())
    }

    /// Unlike those of a `Build`, which go to its next node, these go to every result.
    fn require(&mut self, slack: Expr, rule: impl FnOnce() -> String) -> Result<()> {
        if let Some(slack) = slack.as_constant() {
            return self.b.ensure(slack >= 0, rule);
        }
        self.requirements.push(Requirement { slack, message: self.b.message(rule()).into() });
        Ok(())
    }

    fn results(&mut self) -> Result<Vec<Arc<Node>>> {
        self.count()?;
        self.take_on_requirements()?;
        let graph = self.graph;
        let conditions: Vec<_> =
            graph.checks.iter().map(|check| self.condition_behind(check.holds)).collect();
        self.copy_needed(graph.outputs.iter().chain(&conditions).copied())?;
        let mut checks = Vec::new();
        for (check, condition) in graph.checks.iter().zip(conditions) {
            let holds = if self.copied(condition).is_element { condition } else { check.holds };
            checks.push((Recipe::Checked(check.failure.clone()), holds));
        }
        self.copy_needed(checks.iter().map(|&(_, holds)| holds))?;
        graph.outputs.iter().map(|&output| self.guarded(self.node(output), &checks)).collect()
    }

    /// A result that fails unless all the function's requirements and checks hold.
    fn guarded(&mut self, mut result: Arc<Node>, checks: &[(Recipe, Value)]) -> Result<Arc<Node>> {
        if !self.requirements.is_empty() {
            self.b.inherit(&Symbols::default(), self.requirements.clone());
            result = self.b.map(Op::Cast(result.ty.dtype), &[result])?;
        }
        for (check, holds) in checks {
            let (ty, holds) = (result.ty.clone(), self.node(*holds));
            result = self.b.node(check.clone(), &[result, holds], ty)?;
        }
        Ok(result)
    }

    /// The mask that a check wants to be true throughout. Scalar code checks its own element of that.
    fn condition_behind(&self, holds: Value) -> Value {
        match self.graph.node(holds).operation {
            Operation::Reduce { combiner: Combiner::Op(Op::And), .. } => self.graph.operands(holds)[0],
            _ => holds,
        }
    }

    /// Appends the sizes that the function works out for itself.
    fn count(&mut self) -> Result<()> {
        let function = &self.traced.function;
        for &count in &function.counts {
            let size = match function.formula(count) {
                Some(formula) => self.sized(formula).map(|formula| self.b.shortened(formula)),
                None => {
                    self.copy_needed([count])?;
                    Some(self.b.size(Array::<i32>::from_node(Ok(self.node(count))).to_size())?)
                }
            };
            self.sizes.push(size);
        }
        Ok(())
    }

    fn take_on_requirements(&mut self) -> Result<()> {
        for requirement in &self.traced.function.requirements {
            // Broadcasting makes its own rules for elements.
            if self.sized(&requirement.slack).is_none() {
                continue;
            }
            let mut requirement = requirement.clone();
            requirement.substitute_sizes(&mut |size| self.sizes.get(size as usize).cloned().flatten());
            match requirement.slack.as_constant() {
                Some(0..) => {}
                Some(_) => return Err(Error::new(ErrorKind::Invalid, requirement.message)),
                None => self.requirements.push(requirement),
            }
        }
        Ok(())
    }

    /// Calls `substitute` with the value of each size. It gives `None` if that asks for an element's extent.
    fn with_sizes<T>(&self, substitute: impl FnOnce(&mut dyn FnMut(u32) -> Expr) -> T) -> Option<T> {
        let mut is_known = true;
        let result = substitute(&mut |size| {
            let value = self.sizes.get(size as usize).cloned().flatten();
            is_known &= value.is_some();
            value.unwrap_or_default()
        });
        is_known.then_some(result)
    }

    fn sized(&self, formula: &Expr) -> Option<Expr> {
        self.with_sizes(|mut size| formula.substitute_sizes(&mut size))
    }

    fn sized_node(&self, node: graph::Node) -> Option<graph::Node> {
        let mut alone = Graph::default();
        let value = alone.add_node(node, &[]);
        self.with_sizes(|size| alone.substitute_sizes(size))?;
        Some(alone.node(value).clone())
    }

    fn copied(&self, value: Value) -> &Copied {
        self.copies[value.index()].as_ref().expect("operands are copied first")
    }

    fn node(&self, value: Value) -> Arc<Node> {
        self.copied(value).results[value.output as usize].clone()
    }

    fn copy_needed(&mut self, roots: impl IntoIterator<Item = Value>) -> Result<()> {
        let graph = self.graph;
        let needed = graph.needed_by(roots);
        for (value, _) in graph.nodes() {
            if needed[value.index()] && self.copies[value.index()].is_none() {
                self.copies[value.index()] = Some(self.copy(value)?);
            }
        }
        Ok(())
    }

    fn copy(&mut self, value: Value) -> Result<Copied> {
        let (node, sources) = (self.graph.node(value), self.graph.operands(value));
        match node.operation {
            Operation::Input(slot) if (slot as usize) < self.arrays.len() => {
                return Ok(self.arrays[slot as usize].clone());
            }
            Operation::Parameter(slot) => return Ok(self.scalars[slot as usize].clone()),
            _ => {}
        }
        self.b.origin = self.graph.origin(value);
        let operands = sources.iter().map(|&source| self.node(source)).collect_vec();
        let reads_element = sources.iter().any(|&source| self.copied(source).is_element);
        match self.sized_node(node.clone()).filter(|_| !reads_element) {
            Some(node) => Ok(Copied { results: self.copy_whole(node, &operands)?, is_element: false }),
            None => Ok(Copied { results: self.copy_for_element(value, &operands)?, is_element: true }),
        }
    }

    fn copy_whole(&mut self, node: graph::Node, operands: &[Arc<Node>]) -> Result<Vec<Arc<Node>>> {
        let graph::Node { operation, mut types } = node;
        if let Operation::Input(slot) = operation {
            let source = self.traced.captured[slot as usize - self.arrays.len()].clone();
            return Ok(vec![self.b.node(Recipe::Source(source), &[], types.remove(0))?]);
        }
        if types.len() > 1 || matches!(operation, Operation::While(_) | Operation::Rule(_)) {
            return self.b.several(operation, operands, types.into_vec());
        }
        Ok(vec![self.b.operation(operation, operands, types.remove(0))?])
    }

    fn copy_for_element(&mut self, value: Value, operands: &[Arc<Node>]) -> Result<Vec<Arc<Node>>> {
        let (graph, node) = (self.graph, self.graph.node(value));
        let sources = graph.operands(value);
        let whole = match &node.operation {
            Operation::View(indices) if only_broadcasts(indices, graph.type_of(sources[0]), node.shape()) => {
                return Ok(operands.to_vec());
            }
            Operation::Const(_) | Operation::Map(_) | Operation::Rule(_) => vec![false; operands.len()],
            Operation::Gather(_) => (0..operands.len()).map(|position| position == 0).collect(),
            Operation::While(body) => body.whole_inputs(operands.len()),
            _ => return Err(self.not_elementwise(node)),
        };
        if sources.iter().zip(&whole).any(|(&source, &whole)| whole && self.copied(source).is_element) {
            return Err(self.not_elementwise(node));
        }
        let elements =
            operands.iter().zip(whole).filter(|(_, whole)| !whole).map(|(operand, _)| operand.clone());
        let shape = self.b.broadcast(&elements.collect_vec())?;
        let types = node.types.iter().map(|ty| Type::scalar(ty.dtype)).collect();
        let shapeless = graph::Node { operation: node.operation.clone(), types };
        let mut copy = self.sized_node(shapeless).ok_or_else(|| self.not_elementwise(node))?;
        copy.types.iter_mut().for_each(|ty| ty.shape.clone_from(&shape));
        self.copy_whole(copy, operands)
    }

    fn not_elementwise(&self, node: &graph::Node) -> Error {
        let (traced, kind) = (self.traced, node.operation.kind());
        self.b.error(format!(
            "scalar code sees one element, and {traced:?} is not element-wise: it has a `{kind}` of its argument"
        ))
    }
}

fn only_broadcasts(indices: &[Expr], source: &Type, shape: &[Expr]) -> bool {
    let keeps = |(own, wanted): (&Expr, &Expr)| own == wanted || *own == 1;
    source.shape.len() <= shape.len()
        && source.shape.iter().rev().zip(shape.iter().rev()).all(keeps)
        && indices == broadcast_position(&index::axes(shape.len()), &source.shape)
}
