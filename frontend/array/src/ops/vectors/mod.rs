//! Per-element loops in which each element holds short vectors.
//!
//! The closures are traced on whole arrays, such as positions of shape `[rays, 3]`. Each component of the state then
//! becomes a variable of an ordinary per-element loop.

mod split;

use std::sync::Arc;

use fusewire_ir::graph::Type;
use fusewire_ir::index::{self, Expr};
use fusewire_runtime::Result;
use itertools::Itertools;
use split::Splitter;

use super::stack;
use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Node, Scope};
use crate::{Array, Arrays, DType, DynArray, Operand, Size, Sizes};

/// As [`while_each`](super::while_each), with a loop for each element of `shape`. An array of the state has that shape
/// or rank 0, or has further axes that hold a vector or a matrix of up to 64 components for each element.
///
/// The closures see whole arrays, and the condition broadcasts to `shape`. They may also rearrange the further axes at fixed indices,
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
