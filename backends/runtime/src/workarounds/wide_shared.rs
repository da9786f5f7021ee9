//! Shared arrays of 64-bit elements, which vkd3d lacks. It runs DX12 on Vulkan.

use smallvec::SmallVec;

use fusewire_ir::kernel::{Address, Builder, Kernel, Memory, Rewriter, Shared, Value};
use fusewire_ir::{DType, Op};

/// Gives a kernel with two `u32` for each 64-bit shared element.
pub(super) fn split_wide_shared(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Splitter)
}

struct Splitter;

fn is_split(at: Address, dtype: DType) -> bool {
    dtype.bytes() == 8 && matches!(at.memory, Memory::Shared(_))
}

/// The first word of the element `step` after an address.
fn words(b: &mut Builder, at: Address, step: usize) -> Address {
    let index = b.apply_int(Op::Mul, at.index, 2);
    Address { index, offset: 2 * (at.offset + step as i32), multiple: 2, ..at }
}

impl Rewriter for Splitter {
    fn shared(&mut self, b: &mut Builder, array: Shared) {
        match array.dtype.bytes() {
            8 => b.shared(DType::U32, 2 * array.len),
            _ => b.shared(array.dtype, array.len),
        };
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
