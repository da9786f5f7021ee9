//! Removes the instructions of a kernel that no store depends on.

use super::{Block, Inst, Kernel, Value};

pub(super) fn prune(kernel: &mut Kernel) {
    prune_block(&mut kernel.body, &mut vec![false; kernel.types.len()]);
}

fn has_effect(inst: &Inst) -> bool {
    matches!(inst, Inst::Store { .. } | Inst::Atomic { .. } | Inst::Prefetch(_) | Inst::Barrier)
        || inst.blocks().into_iter().flatten().any(has_effect)
}

fn prune_block(block: &mut Block, live: &mut [bool]) {
    block.reverse();
    block.retain_mut(|inst| {
        let needed = matches!(inst, Inst::ExitUnless(_))
            || inst.results().iter().any(|result| live[result.index()])
            || has_effect(inst);
        if needed {
            if let Inst::If { then, otherwise, results, .. } = inst {
                for list in [&mut then.yields, &mut otherwise.yields] {
                    let mut results = results.iter();
                    list.retain(|_| results.next().is_some_and(|result| live[result.index()]));
                }
                results.retain(|result| live[result.index()]);
            }
            let yielded: Vec<Value> = match inst {
                Inst::If { then, otherwise, .. } => [&then.yields[..], &otherwise.yields].concat(),
                Inst::Loop(repeat) => repeat.carried.iter().map(|variable| variable.next).collect(),
                Inst::Lanes(lanes) => lanes.folds.iter().map(|fold| fold.value).collect(),
                _ => Vec::new(),
            };
            for value in yielded.into_iter().chain(inst.operands()) {
                live[value.index()] = true;
            }
            for inner in inst.blocks_mut() {
                prune_block(inner, live);
            }
        }
        needed
    });
    block.reverse();
}
