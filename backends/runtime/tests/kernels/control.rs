//! Branches, loops and the shape of a launch.

use fusewire_ir::kernel::{Address, Builder, Kernel, Source};
use fusewire_ir::{DType, Op, Scalar};
use fusewire_runtime::{Backend, ErrorKind};

use super::{assert_same, backend, global_id, ints, run, strided, types};

#[test]
fn carried_variables_change_at_once_and_an_exit_keeps_them() {
    let Some(backend) = backend() else { return };
    let mut b = Builder::new(DType::I32, 32);
    let (out, id) = (b.buffer(DType::I32, true), global_id(&mut b, 32));
    let [zero, one] = [0, 1].map(|value| b.constant(value));
    let state = b.repeat((one, id, 2), &[zero, one, zero, zero], |b, trip, state| {
        let small = b.apply_int(Op::Lt, state[1], 1000);
        b.exit_unless(small);
        let odd = b.apply_int(Op::And, state[0], 1);
        let odd = b.cast(odd, DType::Bool);
        let count =
            b.branch(odd, |b, odd| vec![if odd { b.apply_int(Op::Add, state[3], 1) } else { state[3] }]);
        vec![b.apply(Op::Add, &[state[0], state[1]]), state[0], trip, count[0]]
    });
    let at = strided(&mut b, out, id, 4, 0);
    b.store(at, &state);
    let wanted = (0..64).flat_map(|id| {
        let trip = |[x, y, last, count]: [i64; 4], k| {
            if y < 1000 { [x + y, x, k, count + x % 2] } else { [x, y, last, count] }
        };
        (1..id).step_by(2).fold([0, 1, 0, 0], trip)
    });
    assert_same(run(backend, &b.finish(), 2, &[&[0.into(); 256]], &[]), &ints(DType::I32, wanted));
}

#[test]
fn lanes_fold_at_their_own_width() {
    let Some(backend) = backend() else { return };
    let mut b = Builder::new(DType::I32, 1);
    let (out, zero, end) = (b.buffer(DType::I8, true), b.constant(0), b.argument(DType::I32));
    let totals = b.lanes((zero, end), false, |b, lane| {
        let value = b.cast(lane, DType::I8);
        vec![(Op::Add, value), (Op::Min, value)]
    });
    b.store(Address { multiple: 2, ..Address::new(out, zero) }, &totals);
    let found = run(backend, &b.finish(), 1, &[&ints(DType::I8, [0, 0])], &[200.into()]);
    assert_same(found, &ints(DType::I8, [199 * 200 / 2, -128]));
}

#[test]
fn every_group_of_a_large_launch_runs_once() {
    let Some(backend) = backend() else { return };
    for index_type in types(backend).into_iter().filter(|dtype| matches!(dtype, DType::I32 | DType::I64)) {
        let mut b = Builder::new(index_type, 1);
        let (data, group) = (b.buffer(DType::I32, true), b.define(Source::GroupId));
        let (old, number) = (b.load(Address::new(data, group)), b.cast(group, DType::I32));
        let new = b.apply(Op::Add, &[old, number]);
        b.store(Address::new(data, group), &[new]);
        let kernel = b.finish();
        for groups in [65_535, 65_536, 2 * 65_535, 2 * 65_535 + 7] {
            let wanted = ints(DType::I32, (1..=groups).chain([1; 9]));
            assert_same(
                run(backend, &kernel, groups as usize, &[&vec![1.into(); wanted.len()]], &[]),
                &wanted,
            );
        }
    }
}

/// Work-item `k` of 4 adds 1.0 in loop `k`, as often as the argument says. Together they make four times the trips.
fn counting_in_turn() -> Kernel {
    let mut b = Builder::new(DType::I32, 4);
    let (out, id, trips) = (b.buffer(DType::F32, true), b.define(Source::LocalId), b.argument(DType::I32));
    let (zero, mut total) = (b.constant(0), b.constant(0f32));
    for turn in 0..4 {
        let mine = b.apply_int(Op::Eq, id, turn);
        let end = b.select(mine, trips, zero);
        total = b.repeat((zero, end, 1), &[total], |b, _, total| vec![b.apply_int(Op::Add, total[0], 1)])[0];
    }
    b.store(Address::new(out, id), &[total]);
    b.finish()
}

#[test]
fn long_loops_are_right_or_an_error_for_their_own_thread() {
    let Some(backend) = backend() else { return };
    let count = |trips: i32| {
        let found = run(backend, &counting_in_turn(), 1, &[&[0f32.into(); 4]], &[trips.into()]);
        match found {
            Err(error) if trips > 16_000 && !backend.device().hardware => {
                assert_eq!(error.kind(), ErrorKind::Unsupported);
                assert!(error.to_string().contains("65,535 trips"), "{error}");
            }
            _ => assert_same(found, &[Scalar::from(trips as f32); 4]),
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| [100_000, 10, 16_382, 16_383, 16_384, 30_000, 16_000].map(count));
        scope.spawn(|| [1, 2, 3, 4, 5, 6, 7].map(count));
    });
}
