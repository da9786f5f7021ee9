use fusewire_ir::kernel::AtomicOp;

use super::*;

const ONE_OF_EACH_SIZE: [DType; 5] = [DType::Bool, DType::U8, DType::I16, DType::F32, DType::U64];

/// `stride * i`, moved so that the least is 0.
fn strided(b: &mut Builder, i: Value, stride: i64) -> Value {
    let count = b.define(fusewire_ir::kernel::Source::Argument(0));
    let last = b.apply_int(Op::Sub, count, 1);
    let position = if stride < 0 { b.apply(Op::Sub, &[last, i]) } else { i };
    b.apply_int(Op::Mul, position, stride.abs())
}

/// Copies groups of `width` elements with their order turned round.
fn copy(b: &mut Builder, dtype: DType, width: usize, [from, to]: [Value; 2]) {
    let [source, target] = [false, true].map(|writable| b.buffer(dtype, writable));
    let (from, to) = (group(b, source, from, width), group(b, target, to, width));
    let mut values = b.load_several(from, width);
    values.reverse();
    b.store(to, &values);
}

#[test]
fn strided_and_wide_accesses_stay_within_their_elements() {
    for (dtype, width) in
        ONE_OF_EACH_SIZE.into_iter().flat_map(|dtype| (1..=4).map(move |width| (dtype, width)))
    {
        for strides in [[1, 1], [-1, 1], [1, -1], [2, 3], [3, 1], [4, -2], [-2, 1], [-3, 1], [7, 1]] {
            let kernel = over_lanes(DType::I32, |b, i| {
                let numbers = strides.map(|stride| strided(b, i, stride));
                copy(b, dtype, width, numbers);
                Vec::new()
            });
            let groups = |stride: i64, length: usize| {
                length.checked_sub(1).map_or(0, |last| last * stride.unsigned_abs() as usize + 1)
            };
            check_noise(&kernel, |slot, length| groups(strides[slot], length) * width);
        }
    }
}

#[test]
fn gathers_and_scatters_follow_their_indices() {
    for (dtype, width) in
        ONE_OF_EACH_SIZE.into_iter().flat_map(|dtype| (1..=4).map(move |width| (dtype, width)))
    {
        for index_type in [DType::I32, DType::I64] {
            let kernel = over_lanes(index_type, |b, i| {
                let (from, to) = (input(b, index_type, i), b.apply_int(Op::Xor, i, 21));
                copy(b, dtype, width, [from, to]);
                Vec::new()
            });
            check_noise(&kernel, |slot, length| [length, 101 * width, 1024 * width][slot]);
        }
    }
}

#[test]
fn a_stride_may_be_known_only_at_run_time() {
    let kernel = over_lanes(DType::I32, |b, i| {
        let count = b.define(fusewire_ir::kernel::Source::Argument(0));
        let column = b.apply(Op::Mul, &[i, count]);
        copy(b, DType::F32, 1, [column, i]);
        output(b, column, column);
        Vec::new()
    });
    check(&kernel, &LENGTHS[..22], |slot, length| noise(kernel.buffers[slot].dtype, length * length, slot));
}

#[test]
fn an_index_that_wraps_is_not_taken_for_a_line() {
    let kernel = over_lanes(DType::I64, |b, i| {
        let moved = b.apply_int(Op::Add, i, 250);
        let byte = b.cast(moved, DType::U8);
        let wrapped = b.cast(byte, DType::I64);
        copy(b, DType::F32, 1, [wrapped, i]);
        Vec::new()
    });
    check_noise(&kernel, |slot, length| [256, length][slot]);
}

#[test]
fn interleaved_channels_convert_and_return() {
    for width in 2..=4 {
        let kernel = over_lanes(DType::I32, |b, i| {
            let [from, to] = [false, true].map(|writable| {
                let memory = b.buffer(DType::U8, writable);
                group(b, memory, i, width)
            });
            let mut channels = b.load_several(from, width);
            for channel in &mut channels {
                let float = b.cast(*channel, DType::F32);
                let tripled = b.apply_int(Op::Mul, float, 3);
                *channel = b.cast(tripled, DType::U8);
            }
            b.store(to, &channels);
            Vec::new()
        });
        check_noise(&kernel, |_, length| length * width);
    }
}

#[test]
fn an_update_in_place_happens_once() {
    let kernel = over_lanes(DType::I32, |b, i| {
        let at = Address::new(b.buffer(DType::F32, true), i);
        let old = b.load(at);
        let new = b.apply_int(Op::Add, old, 1);
        b.store(at, &[new]);
        Vec::new()
    });
    check_noise(&kernel, |_, length| length);
}

#[test]
fn a_large_shared_array_carries_values_between_loops() {
    let mut b = Builder::new(DType::I32, 1);
    let range = (b.constant(0i32), b.argument(DType::I32));
    let scratch = b.shared(DType::F64, 16_000);
    b.lanes(range, false, |b, i| {
        let (value, far) = (input(b, DType::F64, i), strided(b, i, 150));
        b.store(Address::new(scratch, far), &[value]);
        Vec::new()
    });
    b.lanes(range, false, |b, i| {
        let far = strided(b, i, -150);
        let value = b.load(Address::new(scratch, far));
        output(b, i, value);
        Vec::new()
    });
    check(&b.finish(), &LENGTHS[..21], |slot, length| noise(DType::F64, length, slot));
}

#[test]
fn atomics_apply_once_for_each_active_lane() {
    use AtomicOp::*;
    for dtype in [DType::I32, DType::U32] {
        for op in [Add, Min, Max, And, Or, Xor, Exchange].map(Some).into_iter().chain([None]) {
            let kernel = over_lanes(DType::I32, |b, i| {
                let (wanted, x, bins) = (input(b, DType::Bool, i), input(b, dtype, i), b.buffer(dtype, true));
                let (value, bin) = (b.apply_int(Op::Sub, x, 50), b.apply_int(Op::Rem, i, 7));
                let expected = b.constant(noise(dtype, 1, 2)[0]);
                let update = |b: &mut Builder| {
                    b.atomic(op.unwrap_or(CompareExchange { expected }), Address::new(bins, bin), value)
                };
                let old = b.branch(wanted, |b, taken| vec![if taken { update(b) } else { x }]);
                output(b, i, old[0]);
                Vec::new()
            });
            check_noise(&kernel, |slot, length| if slot == 2 { 7 } else { length });
        }
    }
}

#[test]
fn a_clamped_or_wrapped_index_is_right_on_and_off_its_line() {
    for dtype in ONE_OF_EACH_SIZE {
        for (width, wraps, guarded) in
            [(1, false, false), (1, true, true), (3, false, true), (4, true, false)]
        {
            let kernel = over_lanes(DType::I32, |b, i| {
                let count = b.define(fusewire_ir::kernel::Source::Argument(0));
                let (moved, last) = (b.apply_int(Op::Sub, i, 70), b.apply_int(Op::Sub, count, 1));
                let natural = b.apply_int(Op::Max, moved, 0);
                let from = if wraps {
                    b.apply(Op::FloorMod, &[moved, count])
                } else {
                    b.apply(Op::Min, &[natural, last])
                };
                let wanted = if guarded { b.apply_int(Op::Ne, i, 200) } else { b.constant(true) };
                b.when(wanted, |b| copy(b, dtype, width, [from, i]));
                Vec::new()
            });
            check_noise(&kernel, |_, length| length * width);
        }
    }
}

#[test]
fn a_range_may_start_anywhere_and_have_a_constant_length() {
    for dtype in ONE_OF_EACH_SIZE {
        for (start, end) in [(0, 3), (0, 16), (5, 37), (-64, 0), (0, 48), (7, 1031), (1, 1000)] {
            let mut b = Builder::new(DType::I32, 1);
            let (range, _) = ((b.constant(start), b.constant(end)), b.argument(DType::I32));
            b.for_each_lane(range, |b, i| {
                let place = b.apply_int(Op::Sub, i, start.into());
                copy(b, dtype, 1, [place, place]);
            });
            check(&b.finish(), &[0, 1, 3], |slot, _| noise(dtype, (end - start) as usize, slot));
        }
    }
}
