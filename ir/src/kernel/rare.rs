//! Lets neighbouring branches for rare operands share one test.
//!
//! A GPU's compiler turns a short branch into predicated instructions, which take their time whether they apply or not.
//! For `exp` that is half of all. Behind one test for several, they are too long for that, and the usual code stands side
//! by side.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{Block, Branch, Inst, Kernel, Value, walk};
use crate::{DType, Op};

/// Each branch keeps a few values alive until the shared test.
const MAX_SHARING: usize = 4;

/// The search for more branches passes over at most this many instructions that must wait for those found.
const MAX_WAITING: usize = 256;

/// Gives a kernel in which independent branches, whose usual side has no code, stand behind one test that all are usual.
pub fn share_rare_branches(kernel: &Kernel) -> Kernel {
    let mut kernel = kernel.clone();
    share_in(&mut kernel.body, &mut kernel.types);
    kernel
}

fn share_in(block: &mut Block, types: &mut Vec<DType>) {
    let mut rest = VecDeque::from(std::mem::take(block));
    while let Some(mut inst) = rest.pop_front() {
        if is_rare(&inst) {
            let branches = gather(inst, &mut rest, block);
            inst = join(branches, block, types);
        } else {
            inst.blocks_mut().into_iter().for_each(|inner| share_in(inner, types));
        }
        block.push(inst);
    }
}

fn is_rare(inst: &Inst) -> bool {
    let Inst::If { then, otherwise, .. } = inst else { return false };
    let mut only_computes = true;
    walk(&otherwise.body, &mut |inner| {
        only_computes &=
            matches!(inner, Inst::Apply { .. } | Inst::If { .. } | Inst::Loop(_) | Inst::ExitUnless(_));
    });
    then.body.is_empty() && only_computes
}

/// Takes more branches from `rest` that do not depend on `first`, or on one another. What they need goes to `done`.
/// Nothing passes an instruction that has an effect.
fn gather(first: Inst, rest: &mut VecDeque<Inst>, done: &mut Block) -> Vec<Inst> {
    let mut unknown: FxHashSet<Value> = first.results().into_iter().collect();
    let (mut branches, mut waiting) = (vec![first], Vec::new());
    let may_move = |inst: &mut Inst| matches!(inst, Inst::Apply { .. } | Inst::Load { .. }) || is_rare(inst);
    while branches.len() < MAX_SHARING
        && waiting.len() < MAX_WAITING
        && let Some(inst) = rest.pop_front_if(may_move)
    {
        let place = if uses_any(&inst, &unknown) {
            &mut waiting
        } else if is_rare(&inst) {
            &mut branches
        } else {
            done.push(inst);
            continue;
        };
        unknown.extend(inst.results());
        place.push(inst);
    }
    waiting.into_iter().rev().for_each(|inst| rest.push_front(inst));
    branches
}

fn uses_any(inst: &Inst, values: &FxHashSet<Value>) -> bool {
    let passes_one_on = match inst {
        Inst::If { then, otherwise, .. } => {
            then.yields.iter().chain(&otherwise.yields).any(|it| values.contains(it))
        }
        Inst::Loop(repeat) => repeat.carried.iter().any(|variable| values.contains(&variable.next)),
        _ => false,
    };
    passes_one_on
        || inst.operands().iter().any(|operand| values.contains(operand))
        || inst.blocks().into_iter().flatten().any(|inner| uses_any(inner, values))
}

/// One branch that does the work of all. Its test goes to `done`.
fn join(mut branches: Vec<Inst>, done: &mut Block, types: &mut Vec<DType>) -> Inst {
    if branches.len() == 1 {
        return branches.remove(0);
    }
    let (mut usual, mut rare, mut all_results) = (Branch::default(), Branch::default(), Vec::new());
    let mut all_hold = None;
    for branch in &mut branches {
        let Inst::If { condition, then, results, .. } = branch else {
            unreachable!("only branches were gathered")
        };
        all_hold = Some(all_hold.map_or(*condition, |earlier| {
            let result = new_value(types, DType::Bool);
            done.push(Inst::Apply { result, op: Op::And, args: smallvec::smallvec![earlier, *condition] });
            result
        }));
        usual.yields.extend(&then.yields);
        for result in results {
            all_results.push(*result);
            let dtype = types[result.index()];
            *result = new_value(types, dtype);
            rare.yields.push(*result);
        }
    }
    rare.body = branches;
    Inst::If {
        condition: all_hold.expect("there are several"),
        then: usual,
        otherwise: rare,
        results: all_results,
    }
}

fn new_value(types: &mut Vec<DType>, dtype: DType) -> Value {
    types.push(dtype);
    Value(types.len() as u32 - 1)
}
