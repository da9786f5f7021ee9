//! Finds the scalar code for one component of a vector, by following its indices back through the operations on whole
//! arrays. They must lead only to the state of the same element.

use std::sync::Arc;

use fusewire_ir::Op;
use fusewire_ir::graph::{self, Combiner, Operation, Type, broadcast_position};
use fusewire_ir::index::{self, Assumptions, Expr, Var};
use fusewire_runtime::{Error, Result};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::arrays::nodes;
use crate::lazy::{Build, Node, Recipe};
use crate::ops::Gate;
use crate::{Array, DType, DynArray, Scalar, Size};

/// The most components in one vector. Each gets code and a register of its own.
const MAX_COMPONENTS: i64 = 64;

/// An array, and the indices at which the element at the loop's own position reads it.
type Read = (Arc<Node>, Vec<Expr>);
type ReadKey = (*const Node, Vec<Expr>);

/// Rewrites the traced operations on whole arrays as scalar code.
pub(super) struct Splitter<'a> {
    b: Build,
    shape: &'a [Expr],
    /// The indices of the loop's own element.
    position: Vec<Expr>,
    /// That of the nodes which depend on the stand-ins.
    scope: u64,
    /// The scalar code for each read. An entry holds its node, so that its address is not reused.
    known: FxHashMap<ReadKey, (Arc<Node>, Arc<Node>)>,
}

impl<'a> Splitter<'a> {
    pub fn new(b: Build, shape: &'a [Expr], stand_in: &Node) -> Splitter<'a> {
        let position = broadcast_position(&index::axes(shape.len()), shape);
        Splitter { b, shape, position, scope: stand_in.scope, known: FxHashMap::default() }
    }

    /// The condition, and then each component of the next state.
    pub fn body(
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

    pub fn components(&mut self, array: &Arc<Node>) -> Result<Vec<Arc<Node>>> {
        self.reads_of_own(array)?.into_iter().map(|read| self.scalar(read)).collect()
    }

    /// The reads of all that belongs to the loop's own element, in an array that starts with the loop's axes or lacks them.
    fn reads_of_own(&self, array: &Arc<Node>) -> Result<Vec<Read>> {
        let own = &array.ty.shape;
        let differs = |(own, wanted): (&Expr, &Expr)| {
            own.as_constant().is_some_and(|own| own == 1 || wanted.as_constant().is_some()) && own != wanted
        };
        let lacks_them = own.len() < self.shape.len() || own.iter().zip(self.shape).any(differs);
        let leading = if lacks_them { &[][..] } else { &self.position };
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
            _ if let Some(is_open) = is_open_gate(node) => {
                return Ok(operands.iter().filter(|_| is_open).map(element).collect());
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
        // Its operands may all be from outside the loop, and it is then computed there.
        let element = Type { dtype: node.ty.dtype, shape: self.shape.to_vec() };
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
                b.node(check, &[value.clone(), holds], value.ty.clone())
            }
            Recipe::Result(_) if is_open_gate(&history.operands[0]).is_some() => Ok(operands.remove(0)),
            _ if is_open_gate(node).is_some() => {
                operands.pop().map_or_else(|| b.constant(Scalar::from_float(element.dtype, -0.0)), Ok)
            }
            Recipe::Several(several) => {
                let types =
                    several.types.iter().map(|ty| Type { dtype: ty.dtype, ..element.clone() }).collect();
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

/// `None` unless it is one of `einsum`'s gates. Scalar code holds no calls, so it has the reproducible order everywhere.
fn is_open_gate(node: &Node) -> Option<bool> {
    let Recipe::Several(several) = node.history().recipe else { return None };
    Gate::of(&several.operation).map(|gate| gate.is_open(true))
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
