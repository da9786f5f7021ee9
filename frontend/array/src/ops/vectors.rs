//! Per-element loops in which each element holds short vectors.
//!
//! The closures are traced on whole arrays, such as positions of shape `[rays, 3]`. Each component of the state then
//! becomes a variable of an ordinary per-element loop. Its next value is found by following that component's indices
//! back through the closure's operations, which must lead only to the state of the same element.

use std::sync::Arc;

use fusewire_ir::Op;
use fusewire_ir::graph::{self, Combiner, Operation, Type, broadcast_position};
use fusewire_ir::index::{self, Assumptions, Expr, Var};
use fusewire_runtime::{Error, Result};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::stack;
use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Node, Recipe, Scope};
use crate::{Array, Arrays, DType, DynArray, Operand, Size, Sizes};

/// The most components in one vector. Each gets code and a register of its own.
const MAX_COMPONENTS: i64 = 64;

/// As [`while_each`](super::while_each), with a loop for each element of `shape`. An array of the state has that shape
/// or rank 0, or has further axes that hold a vector or a matrix of up to 64 components for each element.
///
/// The closures see whole arrays, and the condition broadcasts to `shape`. They may also rearrange the further axes,
/// and take sums and the like along them. It is an error if an element reads the state of another.
///
/// ```
/// # use fusewire::prelude::*;
/// let points = Array::from_vec(vec![3.0f32, 4.0, 0.0, 2.0], [2, 2])?;
/// let (_, trips) = while_each_in([2], 100, (&points, 0i32), |(p, _)| p.dot(p).gt(1.0), |(p, n)| (p * 0.5, n + 1));
/// assert_eq!(trips.to_vec()?, [3, 1]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn while_each_in<S: Arrays>(
    shape: impl Into<Sizes>,
    max_trips: impl Operand<i32>,
    initial: S,
    condition: impl FnOnce(&S::Owned) -> Array<bool>,
    step: impl FnOnce(&S::Owned) -> S::Owned,
) -> S::Owned {
    let builds = [Build::new("while_each_in"), Build::new("while_each_in")];
    let body = |_: &Array<i32>, state: &S::Owned| (condition(state), step(state));
    from_nodes(&initial, each_in(builds, shape.into(), max_trips.into_array(), &initial, body))
}

/// As [`for_each`](super::for_each), with state and a closure as in [`while_each_in`].
#[track_caller]
pub fn for_each_in<S: Arrays>(
    shape: impl Into<Sizes>,
    trips: impl Operand<i32>,
    initial: S,
    step: impl FnOnce(&Array<i32>, &S::Owned) -> S::Owned,
) -> S::Owned {
    let builds = [Build::new("for_each_in"), Build::new("for_each_in")];
    let body = |trip: &Array<i32>, state: &S::Owned| (Array::constant(true), step(trip, state));
    from_nodes(&initial, each_in(builds, shape.into(), trips.into_array(), &initial, body))
}

/// The first `Build` makes the loop, and the second its body.
fn each_in<S: Arrays>(
    [mut b, inner]: [Build; 2],
    shape: Sizes,
    bound: Array<i32>,
    initial: &S,
    body: impl FnOnce(&Array<i32>, &S::Owned) -> (Array<bool>, S::Owned),
) -> Result<Vec<Arc<Node>>> {
    let shape = b.shape(shape)?;
    let state: Vec<_> = nodes(initial)?.iter().map(|array| b.with_loop_axes(array, &shape)).try_collect()?;
    let bound = b.operand(&bound)?;
    let bound = b.broadcast_to(&bound, shape.clone())?;

    let mut scope = Scope::new();
    let trip = scope.argument(Type::scalar(DType::I32), &bound.symbols);
    let stand_ins = state.iter().map(|array| scope.argument(array.ty.clone(), &array.symbols)).collect_vec();
    let mut results =
        nodes(&body(&Array::from_node(Ok(trip.clone())), &from_nodes(initial, Ok(stand_ins.clone()))))?;
    b.same_state(&state, &results[1..])?;
    results[0] = b.broadcast_to(&results[0], shape.clone())?;
    for (next, array) in results[1..].iter_mut().zip(&state) {
        *next = b.broadcast_to(next, array.ty.shape.clone())?;
    }
    drop(scope);

    let mut splitter = Splitter::new(inner, &shape, &trip);
    let components: Vec<Vec<_>> = state.iter().map(|array| splitter.components(array)).try_collect()?;
    let variables = components.iter().flatten().cloned().map(Ok).map(DynArray::from_node).collect_vec();
    let finals = b.each(Array::from_node(Ok(bound)), &variables, |own_trip, current| {
        let next = splitter.body((&trip, own_trip), (&stand_ins, current), &results);
        from_nodes(&(true, &variables), next)
    })?;

    let mut finals = finals.into_iter().map(Ok).map(DynArray::from_node);
    let joined = state.iter().zip(components).map(|(array, components)| {
        let sizes = DynArray::from_node(Ok(array.clone())).sizes()?;
        let parts = finals.by_ref().take(components.len()).collect_vec();
        b.operand(&join(&parts, sizes, shape.len()))
    });
    joined.collect()
}

/// The array of shape `sizes` that has these components after its first `loop_rank` axes.
fn join(parts: &[DynArray], sizes: Vec<Size>, loop_rank: usize) -> DynArray {
    match sizes.len() - loop_rank {
        0 => parts[0].clone(),
        1 => stack(parts, -1),
        _ => stack(parts, -1).reshape(sizes),
    }
}

impl Build {
    /// An array of the state, whose shape starts with exactly that of the loop.
    fn with_loop_axes(&mut self, array: &Arc<Node>, shape: &[Expr]) -> Result<Arc<Node>> {
        let own = &array.ty.shape;
        if own.is_empty() {
            return self.broadcast_to(array, shape.to_vec());
        }
        let (leading, vector) = own.split_at(shape.len().min(own.len()));
        self.require_same_shape(leading, shape, || {
            format!("the shape {own:?} does not start with the loop's, {shape:?}")
        })?;
        // Each component gets code of its own, so a traced function can take no other number of them.
        let fixed = vector.iter().map(|extent| array.symbols.read(extent).map(Expr::from));
        let fixed: Vec<_> = fixed.try_collect()?;
        self.ensure(!fixed.contains(&0.into()), || format!("the vectors of the shape {own:?} are empty"))?;
        self.view(array, index::axes(own.len()), [shape, &fixed].concat())
    }
}

/// An array, and the indices at which the element at the loop's own position reads it.
type Read = (Arc<Node>, Vec<Expr>);

/// Rewrites the traced operations on whole arrays as scalar code.
struct Splitter<'a> {
    b: Build,
    shape: &'a [Expr],
    /// The indices of the loop's own element.
    position: Vec<Expr>,
    /// That of the nodes which depend on the stand-ins.
    scope: u64,
    /// The scalar code for each read. An entry holds its node, so that its address is not reused.
    known: FxHashMap<(*const Node, Vec<Expr>), (Arc<Node>, Arc<Node>)>,
}

impl<'a> Splitter<'a> {
    fn new(b: Build, shape: &'a [Expr], stand_in: &Node) -> Splitter<'a> {
        let position = broadcast_position(&index::axes(shape.len()), shape);
        Splitter { b, shape, position, scope: stand_in.scope, known: FxHashMap::default() }
    }

    /// The condition, and then each component of the next state.
    fn body(
        &mut self,
        (trip, own_trip): (&Arc<Node>, &Array<i32>),
        (stand_ins, variables): (&[Arc<Node>], &[DynArray]),
        results: &[Arc<Node>],
    ) -> Result<Vec<Arc<Node>>> {
        let mut reads = vec![(trip.clone(), Vec::new())];
        for stand_in in stand_ins {
            reads.extend(self.reads_of_own(stand_in)?);
        }
        for (read, variable) in reads.into_iter().zip(nodes(&(own_trip, variables))?) {
            self.remember(read, variable);
        }
        let mut code: Vec<_> =
            results.iter().map(|result| self.components(result)).flatten_ok().try_collect()?;
        // This node carries the requirements that no other has taken.
        code[0] = self.b.map(Op::Cast(DType::Bool), &code[..1])?;
        Ok(code)
    }

    fn components(&mut self, array: &Arc<Node>) -> Result<Vec<Arc<Node>>> {
        self.reads_of_own(array)?.into_iter().map(|read| self.scalar(read)).collect()
    }

    /// The reads of all that belongs to the loop's own element, in an array that starts with the loop's axes or lacks them.
    fn reads_of_own(&self, array: &Arc<Node>) -> Result<Vec<Read>> {
        let own = &array.ty.shape;
        let leading = if own.len() < self.shape.len() { &[][..] } else { &self.position };
        let vectors = self.all_indices(array, &(leading.len()..own.len()).collect_vec())?;
        Ok(vectors.into_iter().map(|vector| (array.clone(), [leading, &vector].concat())).collect())
    }

    /// Each index along some short axes, in row-major order.
    fn all_indices(&self, array: &Node, axes: &[usize]) -> Result<Vec<Vec<Expr>>> {
        let extents: Vec<i64> =
            axes.iter().map(|&axis| array.symbols.read(&array.ty.shape[axis])).try_collect()?;
        let count = extents.iter().fold(1, |count: i64, &extent| count.saturating_mul(extent));
        self.b.ensure(count <= MAX_COMPONENTS, || {
            let shape = &array.ty.shape;
            format!("a vector has at most {MAX_COMPONENTS} components, and the axes {axes:?} of the shape {shape:?} have {count}")
        })?;
        let extents = extents.into_iter().map(Expr::from).collect_vec();
        Ok((0..count).map(|offset| index::unflatten(&offset.into(), &extents)).collect())
    }

    fn remember(&mut self, (node, at): Read, scalar: Arc<Node>) {
        self.known.insert((Arc::as_ptr(&node), at), (scalar, node));
    }

    fn recall(&self, (node, at): &Read) -> Option<Arc<Node>> {
        self.known.get(&(Arc::as_ptr(node), at.clone())).map(|(scalar, _)| scalar.clone())
    }

    /// The scalar code for a read. It does not recurse, since a body may be long.
    fn scalar(&mut self, wanted: Read) -> Result<Arc<Node>> {
        let mut pending = vec![wanted.clone()];
        while let Some(read) = pending.pop() {
            if self.recall(&read).is_some() {
                continue;
            }
            if read.0.scope != self.scope {
                let captured = self.captured(&read)?;
                self.remember(read, captured);
                continue;
            }
            let sources = self.sources(&read)?;
            match sources.iter().map(|source| self.recall(source)).collect() {
                Some(operands) => {
                    let scalar = self.combine(&read.0, operands)?;
                    self.remember(read, scalar);
                }
                None => pending.extend([read].into_iter().chain(sources.into_iter().rev())),
            }
        }
        Ok(self.recall(&wanted).expect("it was pending"))
    }

    /// What each element reads of an array from outside the loop. With no indices, it is the array as it is.
    fn captured(&mut self, (node, at): &Read) -> Result<Arc<Node>> {
        if at.is_empty() {
            return Ok(node.clone());
        }
        let shape = if at.iter().all(Expr::is_size) { Vec::new() } else { self.shape.to_vec() };
        self.b.view(node, at.clone(), shape)
    }

    /// The reads that an operation makes for one element of its result.
    fn sources(&mut self, (node, at): &Read) -> Result<Vec<Read>> {
        let history = node.history();
        let operands = &history.operands;
        let element = |operand: &Arc<Node>| (operand.clone(), broadcast_position(at, &operand.ty.shape));
        let whole = match &history.recipe {
            Recipe::Placeholder(_) => {
                return Err(self.b.error("an element cannot read the state of another"));
            }
            Recipe::Result(_) => return Ok(vec![(operands[0].clone(), at.clone())]),
            Recipe::Operation(Operation::View(indices)) => {
                let indices = indices.iter().map(|index| self.simplified(node, index.at(at)));
                return Ok(vec![(operands[0].clone(), indices.collect())]);
            }
            Recipe::Operation(Operation::Reduce { combiner: Combiner::Op(_), axes }) => {
                let terms = self.all_indices(&operands[0], axes)?.into_iter().map(|reduced| {
                    let mut indices = at.clone();
                    axes.iter().zip(reduced).for_each(|(&axis, index)| indices.insert(axis, index));
                    (operands[0].clone(), indices)
                });
                return Ok(terms.collect());
            }
            Recipe::Operation(Operation::Update { steps }) => {
                return updated_read(operands, steps, at)
                    .map(|read| vec![read])
                    .ok_or_else(|| self.unsupported());
            }
            Recipe::Checked(_) => {
                let conditions = match operands[1].scope == self.scope {
                    true => self.reads_of_own(&operands[1])?,
                    false => Vec::new(),
                };
                return Ok([vec![(operands[0].clone(), at.clone())], conditions].concat());
            }
            Recipe::Operation(Operation::Map(_)) => vec![false; operands.len()],
            Recipe::Operation(Operation::Gather(_)) => {
                (0..operands.len()).map(|position| position == 0).collect()
            }
            Recipe::Several(several) if let Operation::While(body) = &several.operation => {
                body.whole_inputs(operands.len())
            }
            _ => return Err(self.unsupported()),
        };
        let reads = operands.iter().zip(whole).map(|(operand, whole)| match whole {
            true if operand.scope == self.scope => {
                Err(self.b.error("it cannot gather from a value that it computes"))
            }
            true => Ok((operand.clone(), Vec::new())),
            false => Ok(element(operand)),
        });
        reads.collect()
    }

    /// One element of an operation's result, from the scalar code for its [`Splitter::sources`].
    fn combine(&mut self, node: &Node, mut operands: Vec<Arc<Node>>) -> Result<Arc<Node>> {
        let history = node.history();
        let b = &mut self.b;
        b.inherit(&node.symbols, history.requirements);
        // A node of scalar code stands for one element, whatever its shape.
        let element = Type::scalar(node.ty.dtype);
        match history.recipe {
            Recipe::Operation(Operation::View(_) | Operation::Update { .. }) => Ok(operands.remove(0)),
            Recipe::Operation(Operation::Reduce { combiner: Combiner::Op(op), .. }) => {
                let identity = b.constant(b.identity(op, element.dtype)?)?;
                operands.into_iter().try_fold(identity, |total, term| {
                    b.node(Recipe::Operation(Operation::Map(op)), &[total, term], element.clone())
                })
            }
            check @ Recipe::Checked(_) => {
                let (value, given) = (operands.remove(0), &history.operands[1]);
                let outside = if given.scope == self.scope {
                    b.constant(true.into())?
                } else {
                    b.reduce(Op::And, given, ..)?
                };
                let holds =
                    operands.into_iter().try_fold(outside, |all, part| b.map(Op::And, &[all, part]))?;
                b.node(check, &[value, holds], element)
            }
            Recipe::Several(several) => {
                let types = several.types.iter().map(|ty| Type::scalar(ty.dtype)).collect();
                let several = graph::Node { operation: several.operation.clone(), types };
                b.node(Recipe::Several(Arc::new(several)), &operands, element)
            }
            recipe => b.node(recipe, &operands, element),
        }
    }

    /// Without the sizes that can be only one number, and the divisions that a reshape leaves.
    fn simplified(&self, node: &Node, index: Expr) -> Expr {
        let has_sizes = |expr: &Expr| expr.mentions(|var| matches!(var, Var::Size(_)));
        if index.is_size() {
            return Size::new(Ok((index.clone(), node.symbols.clone()))).known().map_or(index, Expr::from);
        }
        if has_sizes(&index) || self.shape.iter().any(has_sizes) {
            return index;
        }
        Assumptions::new(&[]).simplify(&index, self.shape)
    }

    fn unsupported(&self) -> Error {
        self.b.error("its closures can use element-wise operations, `gather`, per-element loops, and views, assignments and plain reductions of vectors")
    }
}

/// Where an update's element comes from, if that is the same for every element of the loop.
fn updated_read(operands: &[Arc<Node>], steps: &[u64], at: &[Expr]) -> Option<Read> {
    let [base, values, starts @ ..] = operands else { return None };
    let mut indices = Vec::new();
    for (axis, (start, index)) in starts.iter().zip(at).enumerate() {
        let (count, step) = (&values.ty.shape[axis], steps[axis] as i64);
        let start = match start.history().recipe {
            Recipe::Operation(Operation::Position(start)) => start.as_constant()?,
            _ => start.literal()?.to_int() as i64,
        };
        let Some(offset) = index.as_constant().map(|index| index - start) else {
            let is_whole = start == 0 && step == 1 && *count == base.ty.shape[axis];
            indices.push(is_whole.then(|| index.clone())?);
            continue;
        };
        if offset < 0 || offset % step != 0 || offset / step >= values.symbols.read(count).ok()? {
            return Some((base.clone(), at.to_vec()));
        }
        indices.push((offset / step).into());
    }
    Some((values.clone(), indices))
}
