//! Takes the branches out of a subroutine.
//!
//! SwiftShader inlines every call, and then needs time and memory for each pair of a block and a value.

use fusewire_ir::Op;
use fusewire_ir::kernel::{Block, Inst, Kernel};
use itertools::izip;
use smallvec::smallvec;

/// Gives code that computes both sides of each branch that has no loop, and then selects. No side may have an effect.
pub(super) fn select_for_branches(mut code: Kernel) -> Kernel {
    code.body = flattened(code.body);
    code
}

/// The same for the branches that stand directly in a block.
pub(super) fn flattened(block: Block) -> Block {
    let is_plain =
        |side: &Block| side.iter().all(|inst| matches!(inst, Inst::Apply { .. } | Inst::Call { .. }));
    let mut flat = Block::new();
    for inst in block {
        match inst {
            Inst::If { condition, then, otherwise, results }
                if is_plain(&then.body) && is_plain(&otherwise.body) =>
            {
                flat.extend(then.body.into_iter().chain(otherwise.body));
                flat.extend(izip!(results, then.yields, otherwise.yields).map(
                    |(result, then, otherwise)| Inst::Apply {
                        result,
                        op: Op::Select,
                        args: smallvec![condition, then, otherwise],
                    },
                ));
            }
            other => flat.push(other),
        }
    }
    flat
}
