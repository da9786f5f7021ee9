//! Wide and packed accesses, shared arrays, atomics and arguments.

use fusewire_ir::kernel::{Address, AtomicOp, Builder, Source};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::Backend;
use itertools::{Itertools, iproduct};

use super::{Mismatches, assert_same, backend, global_id, ints, noise, run, strided, types};

const GROUP: u32 = 64;

/// Each work-item copies runs of these widths to these offsets in its own 12 elements, and leaves the rest.
const RUNS: [&[(usize, usize)]; 3] =
    [&[(4, 0), (4, 8)], &[(2, 2), (4, 4), (2, 10)], &[(3, 0), (1, 3), (4, 4), (1, 10)]];

#[test]
fn accesses_of_every_width_touch_only_their_elements() {
    let Some(backend) = backend() else { return };
    let mut mismatches = Mismatches::default();
    for (dtype, runs) in iproduct!(types(backend), RUNS) {
        let mut b = Builder::new(DType::I32, GROUP);
        let (from, to, id) = (b.buffer(dtype, false), b.buffer(dtype, true), global_id(&mut b, GROUP));
        for &(width, offset) in runs {
            // The index alone is negative for the first work-item.
            let before = b.apply_int(Op::Sub, id, 1);
            let at = strided(&mut b, from, before, 12, 12 + offset);
            let values = b.load_several(at, width);
            b.store(Address { memory: to, ..at }, &values);
        }
        let len = 2 * GROUP as usize * 12;
        let all = noise(dtype, 2 * len);
        let (source, old) = all.split_at(len);
        let copied =
            |k: usize| runs.iter().any(|&(width, offset)| (offset..offset + width).contains(&(k % 12)));
        let wanted = (0..len).map(|k| if copied(k) { source[k] } else { old[k] }).collect_vec();
        mismatches.compare(
            format!("{dtype} {runs:?}"),
            run(backend, &b.finish(), 2, &[source, old], &[]),
            &wanted,
        );
    }
    mismatches.assert_none();
}

#[test]
fn a_group_reverses_its_elements_through_a_shared_array() {
    let Some(backend) = backend() else { return };
    let mut mismatches = Mismatches::default();
    for (dtype, width) in iproduct!(types(backend), [1, 4]) {
        let mut b = Builder::new(DType::I32, GROUP);
        let (data, shared) = (b.buffer(dtype, true), b.shared(dtype, GROUP * width as u32));
        let (id, local, last) =
            (global_id(&mut b, GROUP), b.define(Source::LocalId), b.constant(GROUP as i32 - 1));
        let opposite = b.apply(Op::Sub, &[last, local]);
        let [mine, near, far] = [(data, id), (shared, local), (shared, opposite)]
            .map(|(memory, index)| strided(&mut b, memory, index, width, 0));
        let values = b.load_several(mine, width);
        b.store(near, &values);
        b.barrier();
        let values = b.load_several(far, width).into_iter().rev().collect_vec();
        b.store(mine, &values);
        let elements = noise(dtype, 5 * GROUP as usize * width);
        let wanted = elements
            .chunks(GROUP as usize * width)
            .flat_map(|group| group.iter().rev().copied())
            .collect_vec();
        mismatches.compare(
            format!("{dtype} x {width}"),
            run(backend, &b.finish(), 5, &[&elements], &[]),
            &wanted,
        );
    }
    mismatches.assert_none();
}

#[test]
fn atomics_combine_within_a_group_and_across_groups() {
    let Some(backend) = backend() else { return };
    let mut mismatches = Mismatches::default();
    let atomics = [AtomicOp::Add, AtomicOp::Min, AtomicOp::Max, AtomicOp::And, AtomicOp::Or, AtomicOp::Xor];
    let ops = [Op::Add, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor];
    for dtype in [DType::I32, DType::U32] {
        let identities = ops.map(|op| op.identity(dtype).unwrap());
        let mut b = Builder::new(DType::I32, GROUP);
        let (from, totals, shared) = (b.buffer(dtype, false), b.buffer(dtype, true), b.shared(dtype, 6));
        let (id, local, zero) = (global_id(&mut b, GROUP), b.define(Source::LocalId), b.constant(0));
        let slot = |memory, k: usize| Address { offset: k as i32, ..Address::new(memory, zero) };
        let (value, leader) = (b.load(Address::new(from, id)), b.apply_int(Op::Eq, local, 0));
        let starts = identities.map(|identity| b.constant(identity));
        b.when(leader, |b| (0..6).for_each(|k| b.store(slot(shared, k), &starts[k..=k])));
        b.barrier();
        for (k, atomic) in atomics.into_iter().enumerate() {
            b.atomic(atomic, slot(shared, k), value);
        }
        b.barrier();
        b.when(leader, |b| {
            for (k, atomic) in atomics.into_iter().enumerate() {
                let total = b.load(slot(shared, k));
                b.atomic(atomic, slot(totals, k), total);
            }
        });
        let values = noise(dtype, 40 * GROUP as usize).into_iter();
        let values = values.map(|x| Scalar::from_bits(dtype, x.bits() & !0xf0 | 5)).collect_vec();
        let wanted = ops.map(|op| values.iter().copied().reduce(|x, y| op.evaluate(&[x, y])).unwrap());
        mismatches.compare(dtype, run(backend, &b.finish(), 40, &[&values, &identities], &[]), &wanted);
    }
    mismatches.assert_none();
}

#[test]
fn atomic_sums_of_other_types_are_exact() {
    let Some(backend) = backend() else { return };
    let (capabilities, mut mismatches) = (&backend.device().capabilities, Mismatches::default());
    // A unit whose bits are 1 is a subnormal, and 3 << 31 carries into the upper half of an integer.
    let cases = capabilities.atomic_sum_types.iter().flat_map(|&dtype| {
        let smallest = !(dtype.is_float() && capabilities.rounding.flushes_subnormals);
        [Scalar::from_int(dtype, 3 << 31)].into_iter().chain(smallest.then(|| Scalar::from_bits(dtype, 1)))
    });
    for unit in cases {
        let (dtype, mut b) = (unit.dtype(), Builder::new(DType::I32, GROUP));
        let (from, total) = (b.buffer(dtype, false), b.buffer(dtype, true));
        let (id, zero) = (global_id(&mut b, GROUP), b.constant(0));
        let value = b.load(Address::new(from, id));
        b.atomic(AtomicOp::Add, Address::new(total, zero), value);
        let values = vec![unit; 20 * GROUP as usize];
        let wanted = values.iter().fold(unit, |sum, &value| Op::Add.evaluate(&[sum, value]));
        mismatches.compare(unit, run(backend, &b.finish(), 20, &[&values, &[unit]], &[]), &[wanted]);
    }
    mismatches.assert_none();
}

#[test]
fn exchanges_give_the_old_value_and_have_one_winner() {
    let Some(backend) = backend() else { return };
    let len = 20 * GROUP as usize;
    for compares in [false, true] {
        let mut b = Builder::new(DType::I32, GROUP);
        let (data, id, zero) = (b.buffer(DType::I32, true), global_id(&mut b, GROUP), b.constant(0));
        let op = if compares { AtomicOp::CompareExchange { expected: zero } } else { AtomicOp::Exchange };
        let ticket = b.apply_int(Op::Add, id, 1);
        let old = b.atomic(op, Address::new(data, zero), ticket);
        b.store(Address::new(data, ticket), &[old]);
        let found = run(backend, &b.finish(), 20, &[&vec![0.into(); len + 1]], &[]).unwrap();
        if compares {
            let winner = found[0].to_int() as i64;
            assert_ne!(winner, 0);
            assert_same(
                Ok(found),
                &ints(DType::I32, (0..=len as i64).map(|k| if k == winner { 0 } else { winner })),
            );
        } else {
            assert_same(
                Ok(found.into_iter().sorted_by_key(|x| x.bits()).collect()),
                &ints(DType::I32, 0..=len as i64),
            );
        }
    }
}

#[test]
fn arguments_of_every_type_arrive_from_the_fewest_to_the_most() {
    let Some(backend) = backend() else { return };
    let mut mismatches = Mismatches::default();
    let (types, most) = (types(backend), backend.device().capabilities.max_scalars);
    for (&dtype, count) in types.iter().zip([3, 4].into_iter().cycle()).chain([(&DType::I16, most)]) {
        let mut b = Builder::new(DType::I32, 1);
        let (out, zero) = (b.buffer(DType::I32, true), b.constant(0));
        let mixed = noise(dtype, count).into_iter().zip(types.iter().rev().cycle()).enumerate();
        let scalars = mixed.map(|(k, (x, &other))| if k % 2 == 0 { x } else { x.cast(other) }).collect_vec();
        for (k, &scalar) in scalars.iter().enumerate() {
            let (argument, constant) = (b.argument(scalar.dtype()), b.constant(scalar));
            let same = b.apply(Op::Eq, &[argument, constant]);
            let same = b.cast(same, DType::I32);
            b.store(Address { offset: k as i32, ..Address::new(out, zero) }, &[same]);
        }
        let found = run(backend, &b.finish(), 1, &[&vec![0.into(); count]], &scalars);
        mismatches.compare(format!("{count} from {dtype}"), found, &vec![1.into(); count]);
    }
    mismatches.assert_none();
}

#[test]
fn a_kernel_may_use_the_most_buffers_and_shared_memory() {
    let Some(backend) = backend() else { return };
    let capabilities = &backend.device().capabilities;
    let (inputs, words) = (capabilities.max_buffers - 1, capabilities.max_shared_bytes.min(1 << 16) / 4);
    let mut b = Builder::new(DType::I32, 1);
    let (zero, shared) = (b.constant(0), b.shared(DType::I32, words as u32));
    let mut sum = zero;
    for _ in 0..inputs {
        let buffer = b.buffer(DType::I32, false);
        let value = b.load(Address::new(buffer, zero));
        sum = b.apply(Op::Add, &[sum, value]);
    }
    let (out, last) = (b.buffer(DType::I32, true), b.argument(DType::I32));
    b.repeat((zero, sum, 1), &[], |b, trip, _| {
        let place = b.apply(Op::Sub, &[last, trip]);
        b.store(Address::new(shared, place), &[sum]);
        Vec::new()
    });
    let sum = b.load(Address::new(shared, last));
    b.store(Address::new(out, zero), &[sum]);
    let found =
        run(backend, &b.finish(), 1, &vec![&[2.into()][..]; inputs + 1], &[(words as i32 - 1).into()]);
    assert_same(found, &[(2 * inputs as i32).into()]);
}
