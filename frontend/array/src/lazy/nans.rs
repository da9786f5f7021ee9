//! Finds where a NaN comes from, by giving each operation that could make one a check.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;

use fusewire_ir::graph::{Combiner, Operation};
use fusewire_ir::{DType, Op};
use fusewire_runtime::Result;

use super::{Build, Node, Recipe, Scope};

thread_local! {
    static TRAPS: Cell<usize> = const { Cell::new(0) };
}

/// See [`trap_nans`]. It belongs to its thread.
#[must_use = "the trap ends when this is dropped"]
pub struct NanTrap(PhantomData<*const ()>);

/// Until the trap is dropped, each operation that this thread applies gets a check: evaluation fails, and names the
/// operation's line, if it makes a NaN from operands that had none. The checks cost time and memory.
///
/// Combiners and users' kernels cannot fail, so they are not checked.
///
/// ```
/// # use fusewire::prelude::*;
/// let _trap = fusewire::trap_nans();
/// let roots = Array::from(vec![4.0f32, -1.0]).sqrt();
/// assert!((roots + 1.0).to_vec().unwrap_err().to_string().starts_with("sqrt: it made a NaN"));
/// ```
pub fn trap_nans() -> NanTrap {
    TRAPS.set(TRAPS.get() + 1);
    NanTrap(PhantomData)
}

impl Drop for NanTrap {
    fn drop(&mut self) {
        TRAPS.set(TRAPS.get() - 1);
    }
}

/// For the steps of a function, which may make NaNs that it does not use.
pub(crate) fn without_trap<R>(work: impl FnOnce() -> R) -> R {
    let traps = TRAPS.replace(0);
    let result = work();
    TRAPS.set(traps);
    result
}

fn is_set() -> bool {
    TRAPS.get() > 0 && super::caller::has_caller()
}

/// Whether a trap is set, and the operation can make a NaN.
pub(super) fn is_suspect(operation: &Operation, result: DType) -> bool {
    use Op::{Add, Div, FloorDiv, FloorMod, Maths, Mul, MulAdd, Rem, Sqrt, Sub};
    let op = match (operation, operation.combiner()) {
        (Operation::Map(op), _) | (_, Some(Combiner::Op(op))) => op,
        _ => return false,
    };
    is_set()
        && result.is_inexact()
        && matches!(op, Add | Sub | Mul | Div | Rem | FloorDiv | FloorMod | MulAdd | Sqrt | Maths(_))
}

impl Build {
    pub(super) fn trap_nan(&mut self, node: Arc<Node>) -> Result<Arc<Node>> {
        let history = node.history();
        let is_elementwise = matches!(history.recipe, Recipe::Operation(Operation::Map(_)));
        self.blamed_for_nans(node, &history.operands, is_elementwise)
    }

    /// A routine's result, with a check if a trap is set.
    pub(crate) fn trap_nan_of_call(
        &mut self,
        result: Arc<Node>,
        operands: &[Arc<Node>],
    ) -> Result<Arc<Node>> {
        if is_set() && result.ty.dtype.is_inexact() {
            self.blamed_for_nans(result, operands, false)
        } else {
            Ok(result)
        }
    }

    /// The result of an element-wise function that was made [`without_trap`], with a check if a trap is set.
    pub(crate) fn trap_nan_of_function(
        &mut self,
        result: Arc<Node>,
        operands: &[Arc<Node>],
    ) -> Result<Arc<Node>> {
        if is_set() { self.blamed_for_nans(result, operands, true) } else { Ok(result) }
    }

    fn blamed_for_nans(
        &mut self,
        node: Arc<Node>,
        operands: &[Arc<Node>],
        is_elementwise: bool,
    ) -> Result<Arc<Node>> {
        if !Scope::allows_check_on(&node) {
            return Ok(node);
        }
        let mut is_blameless = self.map(Op::Eq, &[node.clone(), node.clone()])?;
        for operand in operands.iter().filter(|operand| operand.ty.dtype.is_inexact()) {
            let is_nan = self.map(Op::Ne, &[operand.clone(), operand.clone()])?;
            let was_given = if is_elementwise { is_nan } else { self.reduce(Op::Or, &is_nan, ..)? };
            is_blameless = self.map(Op::Or, &[is_blameless, was_given])?;
        }
        let (message, ty) = (self.message("it made a NaN"), node.ty.clone());
        self.node(Recipe::Checked(message.into()), &[node, is_blameless], ty)
    }
}
