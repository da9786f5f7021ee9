//! The uses of 64-bit types that shader compilers get wrong.
//!
//! NVIDIA's Vulkan compiler corrupts other values around its routine for 64-bit division. vkd3d, which runs DX12
//! on Vulkan, has no shared arrays of 64-bit elements.

use smallvec::SmallVec;

use crate::kernel::{Address, Builder, Kernel, Memory, Rewriter, Shared, Value};
use crate::{DType, Op};

/// Gives a kernel with no division of 64-bit integers, and with two `u32` for each 64-bit shared element.
///
/// The kernel must have been through [`expand_arithmetic`](super::expand_arithmetic).
pub fn split_wide_operations(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Splitter)
}

struct Splitter;

/// Two conversions, a division within 2.5 ULP and a product err by under 2^-20 in all. So an estimate that is
/// scaled by this is never too large, and is short by under 2^-19 of the quotient and then one.
const MARGIN: f32 = 1.0 - 1.0 / (1 << 20) as f32;

/// This many estimates leave less than twice the divisor.
const ESTIMATES: usize = 4;

fn unsigned_quotient(b: &mut Builder, dividend: Value, divisor: Value) -> Value {
    let terms = [b.constant(MARGIN), b.cast(divisor, DType::F32)];
    let reciprocal = b.apply(Op::Div, &terms);
    let (mut quotient, mut rest) = (b.constant(0u64), dividend);
    for _ in 0..ESTIMATES {
        let rough = b.cast(rest, DType::F32);
        let estimate = b.apply(Op::Mul, &[rough, reciprocal]);
        let estimate = b.cast(estimate, DType::U64);
        let taken = b.apply(Op::Mul, &[estimate, divisor]);
        (quotient, rest) = (b.apply(Op::Add, &[quotient, estimate]), b.apply(Op::Sub, &[rest, taken]));
    }
    let short = b.apply(Op::Le, &[divisor, rest]);
    let short = b.cast(short, DType::U64);
    b.apply(Op::Add, &[quotient, short])
}

fn signed_quotient(b: &mut Builder, args: &[Value]) -> Value {
    let [dividend, divisor] = [args[0], args[1]].map(|operand| {
        let magnitude = b.apply(Op::Abs, &[operand]);
        b.apply(Op::Bitcast(DType::U64), &[magnitude])
    });
    let magnitude = unsigned_quotient(b, dividend, divisor);
    let magnitude = b.apply(Op::Bitcast(DType::I64), &[magnitude]);
    let signs = b.apply(Op::Xor, args);
    let (differ, negated) = (b.apply_int(Op::Lt, signs, 0), b.apply(Op::Neg, &[magnitude]));
    b.select(differ, negated, magnitude)
}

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

    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        match (op, dtype) {
            (Op::Div, DType::U64) => unsigned_quotient(b, args[0], args[1]),
            (Op::Div, DType::I64) => signed_quotient(b, args),
            _ => b.apply(op, args),
        }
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
