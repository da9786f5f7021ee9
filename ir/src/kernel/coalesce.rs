//! Joins accesses to neighbouring elements into one wide, aligned access.
//!
//! It suits generated kernels, which write each element of a buffer once and never read what they write.

use rustc_hash::FxHashMap;

use super::{Address, Block, Inst, Kernel, Memory};

/// Joins accesses into any of `widths`, trying them in order.
pub(crate) fn coalesce(kernel: &mut Kernel, widths: &[u32]) {
    coalesce_block(&mut kernel.body, widths);
}

fn coalesce_block(block: &mut Block, widths: &[u32]) {
    for inner in block.iter_mut().flat_map(Inst::blocks_mut) {
        coalesce_block(inner, widths);
    }
    let single = |inst: &Inst| match inst {
        Inst::Load { results: values, at } | Inst::Store { values, at } => {
            (values.len() == 1 && at.multiple > 1 && matches!(at.memory, Memory::Buffer(_)))
                .then(|| (*at, values[0]))
        }
        _ => None,
    };
    let accesses: Vec<_> =
        block.iter().enumerate().filter_map(|(position, inst)| Some((position, single(inst)?))).collect();
    let mut unjoined: FxHashMap<Address, _> =
        accesses.iter().map(|&(position, (at, value))| (at, (position, value))).collect();
    let mut removed = vec![false; block.len()];
    for &width in widths {
        for &(_, (at, _)) in &accesses {
            if at.multiple % width != 0 || at.offset % width as i32 != 0 {
                continue;
            }
            let window = (0..width as i32).map(|k| Address { offset: at.offset + k, ..at });
            if !window.clone().all(|element| unjoined.contains_key(&element)) {
                continue;
            }
            let (mut positions, values): (Vec<usize>, _) =
                window.filter_map(|at| unjoined.remove(&at)).unzip();
            positions.sort_unstable();
            // A load must come before every use, and a store after every value.
            let (kept, joined) = match block[positions[0]] {
                Inst::Load { .. } => (positions[0], Inst::Load { results: values, at }),
                _ => (positions[positions.len() - 1], Inst::Store { at, values }),
            };
            block[kept] = joined;
            positions.iter().for_each(|&position| removed[position] = position != kept);
        }
    }
    let mut removed = removed.into_iter();
    block.retain(|_| removed.next() == Some(false));
}
