//! A choice between two pieces of work on whole arrays. Each side is a loop that makes one trip or none.

use std::sync::Arc;

use fusewire_ir::graph::{Graph, Operation, Type};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Result;
use itertools::Itertools;

use crate::arrays::{from_nodes, nodes};
use crate::lazy::{Build, Node, Scope, Symbols};
use crate::{Array, Arrays, Operand};

/// What `then` gives if `condition`, of rank 0, is true, and otherwise what `otherwise` gives.
///
/// Both closures are called once, and must give the same types and shapes. Unlike in [`cond`](super::cond), only the
/// side that is taken is computed and checked. The host waits for the condition.
///
/// ```
/// # use fusewire::prelude::*;
/// let (table, place) = (Array::from(vec![10, 20]), Array::scalar(7));
/// let found = branch(place.lt(2), || table.gather(&place, Edge::Error), || table.sum(..));
/// assert_eq!(found.to_scalar()?, 30);
/// # fusewire::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn branch<R: Arrays>(
    condition: impl Operand<bool>,
    then: impl FnOnce() -> R,
    otherwise: impl FnOnce() -> R,
) -> R::Owned {
    let mut b = Build::new("branch");
    let (scope, results) = (Scope::side(), then());
    let chosen = b.side(scope, &results).and_then(|first| {
        let (scope, results) = (Scope::side(), otherwise());
        let second = b.side(scope, &results)?;
        b.choose(&condition.into_array(), first, second)
    });
    from_nodes(&results, chosen)
}

/// The body of a loop that ignores its state.
struct Side {
    body: Arc<Graph>,
    captured: Vec<Arc<Node>>,
    types: Vec<Type>,
}

impl Build {
    fn side(&mut self, mut scope: Scope, results: &impl Arrays) -> Result<Side> {
        let results = nodes(results)?;
        let types = results.iter().map(|result| result.ty.clone()).collect_vec();
        for ty in [Type::scalar(DType::I32)].iter().chain(&types) {
            scope.argument(ty.clone(), &Symbols::default());
        }
        let go_on = Array::constant(true).node()?.clone();
        let size_rule = "a size cannot depend on data that a side computes; compute it before the branch";
        let (body, captured) = scope.close_over_arrays(self, &[vec![go_on], results].concat(), size_rule)?;
        Ok(Side { body, captured, types })
    }

    fn choose(&mut self, condition: &Array<bool>, first: Side, second: Side) -> Result<Vec<Arc<Node>>> {
        let holds = self.single("the condition", condition)?;
        let [types, others] = [&first, &second].map(|side| side.types.clone());
        let rule = || {
            format!(
                "one side gives ({}), and the other ({})",
                types.iter().format(", "),
                others.iter().format(", ")
            )
        };
        self.ensure(types.iter().map(|ty| ty.dtype).eq(others.iter().map(|ty| ty.dtype)), rule)?;
        types.iter().zip(&others).try_for_each(|(a, b)| self.require_same_shape(&a.shape, &b.shape, rule))?;
        if types.is_empty() {
            return Ok(Vec::new());
        }
        let zeros =
            types.iter().map(|ty| self.operation(Operation::Const(Scalar::zero(ty.dtype)), &[], ty.clone()));
        let mut state: Vec<_> = zeros.try_collect()?;
        let (one, fails) = (self.constant(1i32.into())?, self.map(Op::Not, std::slice::from_ref(&holds))?);
        for (go, Side { body, captured, .. }) in [(holds, first), (fails, second)] {
            let operands = [vec![one.clone(), go], state, captured].concat();
            state = self.several(Operation::Repeat(body), &operands, types.clone())?;
        }
        Ok(state)
    }
}
