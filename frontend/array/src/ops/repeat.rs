//! Loops over whole arrays. They are not unrolled: the body is compiled once, and the state stays on the device.

use std::sync::Arc;

use fusewire_ir::DType;
use fusewire_ir::graph::{Operation, Type};
use fusewire_ir::index::Expr;
use fusewire_runtime::Result;
use itertools::Itertools;

use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Node, Scope};
use crate::{Array, Arrays, Kind, Operand};

/// Applies `step` to the trip's number and the state, `trips` times.
///
/// The closure is called once, on stand-ins for whole arrays, and must keep their types and shapes.
///
/// ```
/// # use fusewire::prelude::*;
/// let spread = repeat(2, Array::from(vec![0, 0, 1, 0, 0]), |_, a| a.shift([-1], Edge::Wrap) + a.shift([1], Edge::Wrap));
/// assert_eq!(spread.to_vec()?, [1, 0, 2, 0, 1]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn repeat<S: Arrays>(
    trips: impl Operand<i32>,
    initial: S,
    step: impl FnOnce(&Array<i32>, &S::Owned) -> S::Owned,
) -> S::Owned {
    from_nodes(
        &initial,
        Build::new("repeat").repeat(trips.into_array(), &initial, |_| Array::constant(true), step),
    )
}

/// Applies `step` to the state while `condition` gives true, at most `max_trips` times, as in [`repeat`].
///
/// The condition has rank 0. The host waits for it after each trip.
///
/// ```
/// # use fusewire::prelude::*;
/// let small = repeat_while(100, Array::from(vec![40, 9]), |a| a.max(..).gt(10), |a| a / 2);
/// assert_eq!(small.to_vec()?, [10, 2]);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn repeat_while<S: Arrays>(
    max_trips: impl Operand<i32>,
    initial: S,
    condition: impl Fn(&S::Owned) -> Array<bool>,
    step: impl FnOnce(&S::Owned) -> S::Owned,
) -> S::Owned {
    from_nodes(
        &initial,
        Build::new("repeat_while")
            .repeat(max_trips.into_array(), &initial, condition, |_, state| step(state)),
    )
}

impl Build {
    /// An operand that must have rank 0.
    pub(crate) fn single<T: Kind>(&mut self, what: &str, array: &Array<T>) -> Result<Arc<Node>> {
        let node = self.operand(array)?;
        self.ensure(node.ty.shape.is_empty(), || {
            format!("{what} must have rank 0, not the shape {:?}", node.ty.shape)
        })?;
        Ok(node)
    }

    pub(crate) fn require_same_shape(
        &mut self,
        a: &[Expr],
        b: &[Expr],
        rule: impl Fn() -> String,
    ) -> Result<()> {
        self.ensure(a.len() == b.len(), &rule)?;
        a.iter().zip(b).try_for_each(|(a, b)| self.require_equal(a, b, &rule))
    }

    fn repeat<S: Arrays>(
        &mut self,
        bound: Array<i32>,
        initial: &S,
        condition: impl Fn(&S::Owned) -> Array<bool>,
        step: impl FnOnce(&Array<i32>, &S::Owned) -> S::Owned,
    ) -> Result<Vec<Arc<Node>>> {
        let (bound, state) = (self.single("the number of trips", &bound)?, nodes(initial)?);
        if state.is_empty() {
            return Ok(state);
        }
        let go = self.single("the condition", &condition(&from_nodes(initial, Ok(state.clone()))))?;
        self.repeat_from(Scope::new(), [vec![bound, go], state].concat(), |trip, current| {
            let next = step(&trip, &from_nodes(initial, Ok(current)));
            nodes(&(condition(&next), next))
        })
    }

    /// The operands are the bound, whether to make the first trip, and the state. `step` gives whether to make another, and
    /// then the next state.
    pub(crate) fn repeat_from(
        &mut self,
        mut scope: Scope,
        mut operands: Vec<Arc<Node>>,
        step: impl FnOnce(Array<i32>, Vec<Arc<Node>>) -> Result<Vec<Arc<Node>>>,
    ) -> Result<Vec<Arc<Node>>> {
        let state = &operands[2..];
        if state.is_empty() {
            return Ok(Vec::new());
        }
        let trip = Array::from_node(Ok(scope.argument(Type::scalar(DType::I32), &operands[0].symbols)));
        let results =
            step(trip, state.iter().map(|array| scope.argument(array.ty.clone(), &array.symbols)).collect())?;
        self.single("the condition", &Array::<bool>::from_node(Ok(results[0].clone())))?;
        self.same_state(state, &results[1..])?;
        for (before, after) in state.iter().zip(&results[1..]) {
            let rule = || format!("the closure takes {} but gives {}", before.ty, after.ty);
            self.require_same_shape(&before.ty.shape, &after.ty.shape, rule)?;
        }
        let size_rule = "a size inside the loop cannot depend on its state";
        let (body, captured) = scope.close_over_arrays(self, &results, size_rule)?;
        let types = state.iter().map(|array| array.ty.clone()).collect_vec();
        operands.extend(captured);
        self.several(Operation::Repeat(body), &operands, types)
    }
}
