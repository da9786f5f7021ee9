//! Narrow types, for machines whose registers and memory come only in words of 32 bits or more.
//!
//! A narrow integer is held extended by its sign or by zeros, and is cut back after any operation that can
//! leave its range. Buffers keep their bytes, read as little-endian words.

use smallvec::{SmallVec, smallvec};

use crate::kernel::{Address, AtomicOp, Binding, Builder, Kernel, Memory, Rewriter, Shared, Source, Value};
use crate::{DType, Op, Scalar};

/// Gives a kernel with no 8- or 16-bit integer, and no `bool` in memory or among its arguments.
///
/// Such an argument is passed as its cast to `i32` if signed, and otherwise to `u32`. Such a buffer becomes
/// one of `u32`, so its size must be a whole number of words. Each element of a shared array takes a word.
/// The kernel must have been through [`serialise_lanes`](super::serialise_lanes) and
/// [`expand_arithmetic`](super::expand_arithmetic).
pub fn widen_narrow_types(kernel: &Kernel) -> Kernel {
    kernel.rewrite(&mut Widener)
}

struct Widener;

fn is_narrow(dtype: DType) -> bool {
    dtype.bytes() < 4
}

/// The type of a shared element or an argument.
fn stored(dtype: DType) -> DType {
    match dtype {
        _ if !is_narrow(dtype) => dtype,
        _ if dtype.is_signed() => DType::I32,
        _ => DType::U32,
    }
}

/// The type of a value.
fn held(dtype: DType) -> DType {
    if dtype == DType::Bool { dtype } else { stored(dtype) }
}

fn mask(dtype: DType) -> i64 {
    (1 << dtype.bits()) - 1
}

/// The value of type `dtype` whose bits are the lowest of an integer.
fn wrap(b: &mut Builder, value: Value, dtype: DType) -> Value {
    let value = b.cast(value, stored(dtype));
    if dtype.is_signed() {
        let spare = 32 - i64::from(dtype.bits());
        let raised = b.apply_int(Op::Shl, value, spare);
        return b.apply_int(Op::Shr, raised, spare);
    }
    let low = b.apply_int(Op::And, value, mask(dtype));
    b.cast(low, held(dtype))
}

fn saturate(b: &mut Builder, float: Value, dtype: DType) -> Value {
    let whole = b.cast(float, DType::I32);
    let raised = b.apply_int(Op::Max, whole, Scalar::lowest(dtype).to_int() as i64);
    let clamped = b.apply_int(Op::Min, raised, Scalar::highest(dtype).to_int() as i64);
    b.cast(clamped, held(dtype))
}

fn per_word(dtype: DType) -> usize {
    4 / dtype.bytes()
}

/// The word that holds an element, and the number of bits below the element there.
fn locate(b: &mut Builder, at: Address, dtype: DType) -> (Address, Value) {
    let (per_word, bits) = (per_word(dtype) as i32, i64::from(dtype.bits()));
    if at.multiple.is_multiple_of(per_word as u32) {
        let index = b.apply_int(Op::FloorDiv, at.index, per_word.into());
        let (offset, multiple) = (at.offset.div_euclid(per_word), at.multiple / per_word as u32);
        let shift = b.int(DType::U32, i64::from(at.offset.rem_euclid(per_word)) * bits);
        return (Address { index, offset, multiple, ..at }, shift);
    }
    let element = b.apply_int(Op::Add, at.index, at.offset.into());
    let index = b.apply_int(Op::FloorDiv, element, per_word.into());
    let place = b.apply_int(Op::FloorMod, element, per_word.into());
    let place = b.cast(place, DType::U32);
    (Address::new(at.memory, index), b.apply_int(Op::Mul, place, bits))
}

fn step(at: Address, elements: usize) -> Address {
    Address { offset: at.offset + elements as i32, ..at }
}

/// The elements side by side, from the low end of a word.
fn pack(b: &mut Builder, values: &[Value], dtype: DType) -> Value {
    let empty = b.int(DType::U32, 0);
    values.iter().zip(0..).fold(empty, |word, (&value, place)| {
        let value = b.cast(value, DType::U32);
        let value = if dtype.is_signed() { b.apply_int(Op::And, value, mask(dtype)) } else { value };
        let placed = b.apply_int(Op::Shl, value, place * i64::from(dtype.bits()));
        b.apply(Op::Or, &[word, placed])
    })
}

impl Rewriter for Widener {
    fn buffer(&mut self, b: &mut Builder, binding: Binding) {
        b.buffer(if is_narrow(binding.dtype) { DType::U32 } else { binding.dtype }, binding.writable);
    }

    fn shared(&mut self, b: &mut Builder, array: Shared) {
        b.shared(stored(array.dtype), array.len);
    }

    fn argument_type(&mut self, dtype: DType) -> DType {
        stored(dtype)
    }

    fn define(&mut self, b: &mut Builder, source: Source, dtype: DType) -> Value {
        let value = b.define(source);
        b.cast(value, held(dtype))
    }

    fn apply(&mut self, b: &mut Builder, op: Op, dtype: DType, args: &[Value]) -> Value {
        let result = op.returns(dtype);
        if !(is_narrow(result) && result.is_integer()) {
            return b.apply(op, args);
        }
        match op {
            Op::Cast(_) if dtype.is_float() => saturate(b, args[0], result),
            Op::Cast(_) if dtype == DType::Bool => b.cast(args[0], held(result)),
            Op::Cast(_) | Op::Bitcast(_) => wrap(b, args[0], result),
            Op::Neg | Op::Abs | Op::Not | Op::Add | Op::Sub | Op::Mul | Op::Shl => {
                let wide = b.apply(op, args);
                wrap(b, wide, result)
            }
            _ => b.apply(op, args),
        }
    }

    fn load(&mut self, b: &mut Builder, at: Address, dtype: DType, count: usize) -> SmallVec<[Value; 4]> {
        if !is_narrow(dtype) || matches!(at.memory, Memory::Shared(_)) {
            return b.load_several(at, count).into_iter().map(|value| b.cast(value, held(dtype))).collect();
        }
        if !count.is_power_of_two() {
            return (0..count).flat_map(|k| self.load(b, step(at, k), dtype, 1)).collect();
        }
        let (first, shift) = locate(b, at, dtype);
        let words = b.load_several(first, count.div_ceil(per_word(dtype)));
        let mut values = smallvec![];
        for k in 0..count {
            let shift = b.apply_int(Op::Add, shift, (k % per_word(dtype)) as i64 * i64::from(dtype.bits()));
            let lowered = b.apply(Op::Shr, &[words[k / per_word(dtype)], shift]);
            values.push(wrap(b, lowered, dtype));
        }
        values
    }

    fn store(&mut self, b: &mut Builder, at: Address, dtype: DType, values: &[Value]) {
        if !is_narrow(dtype) || matches!(at.memory, Memory::Shared(_)) {
            let values: Vec<Value> = values.iter().map(|&value| b.cast(value, stored(dtype))).collect();
            return b.store(at, &values);
        }
        if !values.len().is_power_of_two() {
            return (0..values.len()).for_each(|k| self.store(b, step(at, k), dtype, &values[k..=k]));
        }
        let (first, shift) = locate(b, at, dtype);
        let words: Vec<Value> = values.chunks(per_word(dtype)).map(|chunk| pack(b, chunk, dtype)).collect();
        if values.len() >= per_word(dtype) {
            return b.store(first, &words);
        }
        // Other work-items own the rest of the word. Neither step disturbs an equal store that races with it.
        let field = b.int(DType::U32, (1 << (values.len() as u32 * dtype.bits())) - 1);
        let [field, ones] = [field, words[0]].map(|bits| b.apply(Op::Shl, &[bits, shift]));
        let others = b.apply(Op::Not, &[field]);
        let kept = b.apply(Op::Or, &[others, ones]);
        b.atomic(AtomicOp::And, first, kept);
        b.atomic(AtomicOp::Or, first, ones);
    }
}
