//! The uses of 64-bit types that shader compilers get wrong.
//!
//! NVIDIA's Vulkan compiler turns `(x & 1) * y` into a choice. If `x` has 64 bits, or was narrowed from them, it tests
//! the bit with constants whose upper halves are garbage. So the result of each operation that can discard bits of such
//! an integer is hidden from it. vkd3d, which runs DX12 on Vulkan, has no shared arrays of 64-bit elements.

use smallvec::SmallVec;

use super::negation::Hider;
use fusewire_ir::kernel::{Address, Builder, Kernel, Memory, Rewriter, Shared, Value};
use fusewire_ir::{DType, Op};

/// Gives a kernel with two `u32` for each 64-bit shared element, and no visible part of a 64-bit integer.
///
/// It may take one more argument, a `u32` that must be 0. The kernel must have been through
/// [`expand_arithmetic`](fusewire_ir::legalise::expand_arithmetic).
pub(super) fn guard_wide_types(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Guard::default())
}

#[derive(Default)]
struct Guard {
    hider: Hider,
}

fn is_split(at: Address, dtype: DType) -> bool {
    dtype.bytes() == 8 && matches!(at.memory, Memory::Shared(_))
}

/// The first word of the element `step` after an address.
fn words(b: &mut Builder, at: Address, step: usize) -> Address {
    let index = b.apply_int(Op::Mul, at.index, 2);
    Address { index, offset: 2 * (at.offset + step as i32), multiple: 2, ..at }
}

impl Rewriter for Guard {
    fn shared(&mut self, b: &mut Builder, array: Shared) {
        match array.dtype.bytes() {
            8 => b.shared(DType::U32, 2 * array.len),
            _ => b.shared(array.dtype, array.len),
        };
    }

    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let result = b.apply(op, args);
        let discards_bits = match op {
            Op::Cast(to) => to.is_integer() && to.bytes() < 8,
            _ => matches!(op, Op::And | Op::Or | Op::Shl | Op::Shr | Op::Div | Op::Min | Op::Max),
        };
        let is_wide = dtype.is_integer() && dtype.bytes() == 8;
        if is_wide && discards_bits { self.hider.hide_apart(b, result) } else { result }
    }

    fn load(&mut self, b: &mut Builder, at: Address, dtype: DType, count: usize) -> SmallVec<[Value; 4]> {
        if !is_split(at, dtype) {
            return b.load_several(at, count);
        }
        let element = |step| {
            let at = words(b, at, step);
            let halves = b.load_several(at, 2);
            let [low, high] = [halves[0], halves[1]].map(|half| b.cast(half, DType::U64));
            let high = b.apply_int(Op::Shl, high, 32);
            let bits = b.apply(Op::Or, &[low, high]);
            b.apply(Op::Bitcast(dtype), &[bits])
        };
        (0..count).map(element).collect()
    }

    fn store(&mut self, b: &mut Builder, at: Address, dtype: DType, values: &[Value]) {
        if !is_split(at, dtype) {
            return b.store(at, values);
        }
        for (step, &value) in values.iter().enumerate() {
            let bits = b.apply(Op::Bitcast(DType::U64), &[value]);
            let halves = [bits, b.apply_int(Op::Shr, bits, 32)].map(|half| b.cast(half, DType::U32));
            let at = words(b, at, step);
            b.store(at, &halves);
        }
    }
}
