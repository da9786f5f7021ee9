//! A graph that a transformation sweeps over, and how its nodes become arrays again.

use std::ops::{Index, IndexMut};

use fusewire_ir::Op;
use fusewire_ir::graph::{Combiner, Failure, Graph, Node, Operation, Type, Value};
use fusewire_ir::index::Expr;
use fusewire_runtime::{Error, ErrorKind, Result};
use itertools::{Itertools, izip};

use super::shapes::{NAME, emit};
use crate::arrays::nodes;
use crate::lazy::{Build, Excerpt, Recipe, Requirement, Scope, Symbols, ambient, build};
use crate::{Array, DynArray};

/// Something for each value of a graph.
#[derive(Clone)]
pub(super) struct Table<T> {
    starts: Vec<usize>,
    items: Vec<T>,
}

impl<T: Default> Table<T> {
    pub fn new(graph: &Graph) -> Table<T> {
        let ends = graph
            .nodes()
            .scan(0, |end, (_, node)| Some(*end + node.types.len()).inspect(|next| *end = *next));
        let starts = [0].into_iter().chain(ends).collect_vec();
        Table { items: std::iter::repeat_with(T::default).take(starts[graph.len()]).collect(), starts }
    }

    /// Those of all the results of a value's node.
    pub fn results(&self, value: Value) -> &[T] {
        &self.items[self.starts[value.index()]..self.starts[value.index() + 1]]
    }

    pub fn set(&mut self, first: Value, results: impl IntoIterator<Item = T>) {
        results.into_iter().enumerate().for_each(|(output, item)| self[first.sibling(output)] = item);
    }
}

impl<T> Index<Value> for Table<T> {
    type Output = T;

    fn index(&self, value: Value) -> &T {
        &self.items[self.starts[value.index()] + value.output as usize]
    }
}

impl<T> IndexMut<Value> for Table<T> {
    fn index_mut(&mut self, value: Value) -> &mut T {
        &mut self.items[self.starts[value.index()] + value.output as usize]
    }
}

/// The arrays that stand for the values which a sweep has needed.
pub(super) type Values = Table<Option<DynArray>>;

impl Values {
    pub fn of(&self, values: &[Value]) -> Vec<DynArray> {
        values.iter().map(|&value| self[value].clone().expect("what is needed is copied first")).collect()
    }
}

/// One operation, with its operands and its results, as a rule sees it.
#[derive(Clone)]
pub(crate) struct Step {
    pub operation: Operation,
    pub operands: Vec<DynArray>,
    pub results: Vec<DynArray>,
}

impl Step {
    /// The same operation on other operands, of the same types.
    pub fn again(&self, operands: &[DynArray]) -> Result<Vec<DynArray>> {
        emit(self.operation.clone(), operands, self.results.iter().map(|it| it.ty().cloned()).try_collect()?)
    }

    /// Those of a routine.
    pub fn options(&self) -> &[i64] {
        if let Operation::Call(callee) = &self.operation { &callee.options } else { &[] }
    }
}

/// An error that names the line of the operation which a sweep has come to.
pub(crate) fn unsupported(rule: impl std::fmt::Display) -> Error {
    let place = ambient::origin().flatten().map(|origin| format!(" (at {origin})")).unwrap_or_default();
    Error::new(ErrorKind::Unsupported, format!("{rule}{place}"))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Arrays,
    /// The body of a loop over arrays. Its first input is the trip's number.
    Trip,
    /// Scalar code. It may be given arrays, and is then done for each element.
    Scalars,
}

#[derive(Clone)]
pub(super) struct Code {
    pub graph: Graph,
    pub level: Level,
}

impl Code {
    pub fn new(graph: &Graph, level: Level) -> Code {
        Code { graph: graph.clone(), level }
    }

    /// A combiner takes the earlier elements, the later ones, and whatever else it uses.
    pub fn of_combiner(combiner: &Combiner, ty: &Type) -> Code {
        Code { graph: combiner.code(ty.dtype), level: Level::Scalars }
    }

    /// The number of the input that a node is.
    pub fn slot(&self, node: &Node) -> Option<usize> {
        match node.operation {
            Operation::Parameter(_) => Some(0),
            Operation::Input(slot) => Some(slot as usize + usize::from(self.level == Level::Trip)),
            _ => None,
        }
    }

    /// Each check's failure, with the mask that it wants to be true throughout.
    pub fn conditions(&self) -> impl Iterator<Item = (&Failure, Value)> {
        self.graph.checks.iter().map(|check| match self.graph.node(check.holds).operation {
            Operation::Reduce { combiner: Combiner::Op(Op::And), .. } => {
                (&check.failure, self.graph.operands(check.holds)[0])
            }
            _ => (&check.failure, check.holds),
        })
    }

    pub fn outputs_and_conditions(&self) -> Vec<Value> {
        self.graph.outputs.iter().copied().chain(self.conditions().map(|(_, holds)| holds)).collect()
    }

    /// For each node, whether some roots depend on it other than through values that are `known`.
    pub fn needed(&self, roots: &[Value], known: &[Value]) -> Table<bool> {
        let mut needed = Table::<bool>::new(&self.graph);
        roots.iter().for_each(|&root| needed[root] = true);
        for (first, node) in self.graph.nodes().rev() {
            let is_computed =
                |output| needed[first.sibling(output)] && !known.contains(&first.sibling(output));
            if (0..node.types.len()).any(is_computed) {
                self.graph.operands(first).iter().for_each(|&operand| needed[operand] = true);
            }
        }
        needed
    }

    /// Visits the nodes that some roots need, in order. `visit` gets a node's first value and its operands, and gives its
    /// results.
    pub fn sweep(
        &self,
        inputs: &[DynArray],
        (roots, known): (&[Value], &[(Value, DynArray)]),
        mut visit: impl FnMut(Value, Vec<DynArray>) -> Result<Vec<DynArray>>,
    ) -> Result<Values> {
        let (mut values, cut) =
            (Values::new(&self.graph), known.iter().map(|&(value, _)| value).collect_vec());
        let needed = self.needed(roots, &cut);
        known.iter().for_each(|(value, array)| values[*value] = Some(array.clone()));
        for (first, node) in self.graph.nodes() {
            if !izip!(needed.results(first), values.results(first))
                .any(|(&needed, value)| needed && value.is_none())
            {
                continue;
            }
            let results = match self.slot(node) {
                Some(slot) => vec![inputs[slot].clone()],
                None => ambient::with_origin(self.graph.origin(first), || {
                    visit(first, values.of(&self.graph.operands(first)))
                })?,
            };
            for (output, result) in results.into_iter().enumerate() {
                result.node()?;
                values[first.sibling(output)].get_or_insert(result);
            }
        }
        Ok(values)
    }

    /// Copies what some roots need. `known` has arrays that take the place of some values.
    pub fn copy_from(
        &self,
        inputs: &[DynArray],
        roots: &[Value],
        known: &[(Value, DynArray)],
    ) -> Result<Values> {
        self.sweep(inputs, (roots, known), |first, operands| self.copy(first, &operands))
    }

    /// The outputs, with the checks.
    pub fn run(&self, inputs: &[DynArray]) -> Result<Vec<DynArray>> {
        let values = self.copy_from(inputs, &self.outputs_and_conditions(), &[])?;
        Ok(self.checked(&values, values.of(&self.graph.outputs)))
    }

    /// One node, on other operands.
    pub fn copy(&self, first: Value, operands: &[DynArray]) -> Result<Vec<DynArray>> {
        let Node { operation, types } = self.graph.node(first);
        if self.level != Level::Scalars {
            return emit(operation.clone(), operands, types.to_vec());
        }
        let whole = match operation {
            Operation::While(body) => body.whole_inputs(operands.len()),
            _ => (0..operands.len())
                .map(|place| place == 0 && matches!(operation, Operation::Gather(_)))
                .collect(),
        };
        let elements =
            izip!(operands, whole).filter(|(_, whole)| !whole).map(|(operand, _)| operand).collect_vec();
        let shape = common_shape(&elements)?;
        let types = types.iter().map(|ty| Type { dtype: ty.dtype, shape: shape.clone() }).collect();
        // A user's rule was written for single elements, so it must see one shape.
        let spread = matches!(operation, Operation::Rule(_))
            .then(|| operands.iter().map(|operand| operand.spread(&shape)).collect_vec());
        emit(operation.clone(), spread.as_deref().unwrap_or(operands), types)
    }

    /// Arrays that fail unless all of the graph's checks hold.
    pub fn checked(&self, values: &Values, arrays: Vec<DynArray>) -> Vec<DynArray> {
        checked(self.conditions().map(|(failure, holds)| (failure, values.of(&[holds]).remove(0))), arrays)
    }
}

pub(super) fn common_shape(arrays: &[&DynArray]) -> Result<Vec<Expr>> {
    Build::new(NAME).broadcast(&nodes(&arrays)?)
}

pub(super) fn checked<'a>(
    conditions: impl Iterator<Item = (&'a Failure, DynArray)>,
    arrays: Vec<DynArray>,
) -> Vec<DynArray> {
    let check = |array: &DynArray, (failure, holds): &(&Failure, DynArray)| {
        build(NAME, |b| {
            b.node(Recipe::Checked((*failure).clone()), &nodes(&(array, holds))?, array.ty()?.clone())
        })
    };
    // Each condition carries the check before it, so an array needs only the last.
    let last = conditions.reduce(|earlier, (failure, holds)| (failure, check(&holds, &earlier)));
    arrays
        .into_iter()
        .map(|array| last.as_ref().map_or_else(|| array.clone(), |last| check(&array, last)))
        .collect()
}

/// A closure as code. Its inputs are its arguments, and then `captured`.
pub(super) struct Traced {
    pub code: Code,
    pub captured: Vec<DynArray>,
    pub symbols: Symbols,
    pub requirements: Vec<Requirement>,
}

impl From<Excerpt> for Traced {
    fn from(Excerpt { graph, captured, symbols, requirements, .. }: Excerpt) -> Traced {
        let captured = captured.into_iter().map(|node| Array::from_node(Ok(node))).collect();
        Traced { code: Code { graph, level: Level::Arrays }, captured, symbols, requirements }
    }
}

impl Traced {
    /// Calls a closure on stand-ins for arrays like these.
    pub fn like(
        arrays: &[DynArray],
        closure: impl FnOnce(&[DynArray]) -> Result<Vec<DynArray>>,
    ) -> Result<Traced> {
        Traced::within(Scope::new(), arrays, closure)
    }

    pub fn within(
        mut scope: Scope,
        arrays: &[DynArray],
        closure: impl FnOnce(&[DynArray]) -> Result<Vec<DynArray>>,
    ) -> Result<Traced> {
        nodes(&arrays)?;
        let stand_in = |like: &DynArray| {
            Array::from_node(like.node().map(|like| scope.argument(like.ty.clone(), &like.symbols)))
        };
        let stand_ins = arrays.iter().map(stand_in).collect_vec();
        Ok(scope.excerpt(&nodes(&closure(&stand_ins)?)?)?.into())
    }

    pub fn inputs(&self, arguments: &[DynArray]) -> Vec<DynArray> {
        [arguments, &self.captured].concat()
    }

    /// Something for each input: these for the arguments, and the default for the rest.
    pub fn padded<T: Clone + Default>(&self, arguments: impl IntoIterator<Item = T>) -> Vec<T> {
        arguments.into_iter().chain(std::iter::repeat_n(T::default(), self.captured.len())).collect()
    }

    /// Arrays that fail unless the sizes meet the closure's requirements.
    pub fn guarded(&self, arrays: Vec<DynArray>) -> Vec<DynArray> {
        if self.requirements.is_empty() {
            return arrays;
        }
        let guard = |array: DynArray| {
            build(NAME, |b| {
                b.inherit(&self.symbols, self.requirements.iter().cloned());
                b.map(Op::Cast(array.dtype()?), &nodes(&array)?)
            })
        };
        arrays.into_iter().map(guard).collect()
    }
}
