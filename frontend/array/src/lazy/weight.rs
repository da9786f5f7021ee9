//! What a history would cost to keep and to compute, as far as that decides when it is computed.

use std::sync::{Arc, Weak};

use fusewire_ir::graph::{Operation, Type};
use smallvec::SmallVec;

use super::{Node, Recipe};

/// Many stored arrays with this many elements matter to memory, and a few with the second number.
const NOTED_ELEMENTS: u64 = 1 << 12;
const LARGE_ELEMENTS: u64 = 1 << 20;

/// A history follows no more arrays than this. It is cut well before it has so many large ones.
const MAX_INPUTS: usize = 40;
const MAX_MODEST_INPUTS: usize = 4;

/// A guess at the additions behind an element of a loop's, a sort's or a kernel's result.
const OPAQUE_WORK: u32 = 64;

/// It is taken when the node is made, so it may count work that has since been stored.
#[derive(Clone, Default)]
pub(crate) struct Weight {
    /// The operations in the longest chain.
    pub depth: u32,
    /// The additions behind one element, along the dearest chain.
    pub work: u32,
    /// The most elements in an array that the history starts from.
    pub largest_input: u64,
    /// The large stored arrays that it keeps alive, and the first few modest ones.
    pub inputs: SmallVec<[Input; 2]>,
    /// Whether it holds a check on the data.
    pub may_fail: bool,
    /// Whether it holds a filter.
    pub is_filtered: bool,
}

#[derive(Clone)]
pub(crate) struct Input {
    pub node: Weak<Node>,
    pub is_large: bool,
}

/// `None` if that depends on data or on a function's argument.
pub(crate) fn known_elements(ty: &Type) -> Option<u64> {
    ty.shape.iter().try_fold(1u64, |count, extent| Some(count.saturating_mul(extent.as_constant()? as u64)))
}

impl Weight {
    pub fn new(recipe: &Recipe, ty: &Type, operands: &[Arc<Node>]) -> Weight {
        let mut weight = Weight::default();
        for operand in operands {
            operand.with_history(|history| match history.recipe {
                Recipe::Source(_) => weight.add_input(operand),
                _ => weight.add(&history.weight),
            });
        }
        weight.may_fail |= matches!(recipe, Recipe::Checked(_));
        let Some(operation) = recipe.operation() else { return weight };
        weight.depth += 1;
        weight.work = match operation {
            Operation::Map(op) => weight.work.saturating_add(op.cost(ty.dtype)),
            Operation::Reduce { .. } => {
                let [terms, results] = [&operands[0].ty, ty].map(|ty| known_elements(ty).unwrap_or(1).max(1));
                (weight.work + 1).saturating_mul((terms / results).min(1 << 16) as u32)
            }
            Operation::View(_) | Operation::Const(_) | Operation::Position(_) => weight.work,
            Operation::Gather(_) | Operation::Slice | Operation::Update { .. } => weight.work + 1,
            _ => weight.work + OPAQUE_WORK,
        }
        .min(1 << 24);
        weight.may_fail |= operation.body().is_some_and(|body| body.first_failure().is_some());
        weight
    }

    fn add_input(&mut self, stored: &Arc<Node>) {
        let elements = known_elements(&stored.ty).unwrap_or(0);
        self.largest_input = self.largest_input.max(elements);
        if elements >= NOTED_ELEMENTS {
            self.keep(&Input { node: Arc::downgrade(stored), is_large: elements >= LARGE_ELEMENTS });
        }
    }

    fn add(&mut self, other: &Weight) {
        self.depth = self.depth.max(other.depth);
        self.work = self.work.max(other.work);
        self.largest_input = self.largest_input.max(other.largest_input);
        self.may_fail |= other.may_fail;
        self.is_filtered |= other.is_filtered;
        other.inputs.iter().for_each(|input| self.keep(input));
    }

    fn keep(&mut self, input: &Input) {
        let room = if input.is_large { MAX_INPUTS } else { MAX_MODEST_INPUTS };
        if self.inputs.len() < room && !self.inputs.iter().any(|own| own.node.ptr_eq(&input.node)) {
            self.inputs.push(input.clone());
        }
    }
}
