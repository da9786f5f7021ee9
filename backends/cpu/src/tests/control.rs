use fusewire_ir::kernel::Source;

use super::*;

/// Counts the trips until `z * z + c` escapes.
pub fn mandelbrot(dtype: DType) -> Kernel {
    over_lanes(DType::I32, |b, i| {
        let [real, imaginary] = [(); 2].map(|()| {
            let position = input(b, dtype, i);
            let scaled = b.apply_int(Op::Div, position, 50);
            b.apply_int(Op::Sub, scaled, 1)
        });
        let (zero, none, most) = (b.int(dtype, 0), b.constant(0i32), b.constant(40i32));
        let finals = b.repeat((none, most, 1), &[zero, zero, none], |b, _, current| {
            let [xx, yy, xy] =
                [[0, 0], [1, 1], [0, 1]].map(|[p, q]| b.apply(Op::Mul, &[current[p], current[q]]));
            let radius = b.apply(Op::Add, &[xx, yy]);
            let bounded = b.apply_int(Op::Le, radius, 4);
            b.exit_unless(bounded);
            let (x, y) = (b.apply(Op::Sub, &[xx, yy]), b.apply(Op::Add, &[xy, xy]));
            vec![
                b.apply(Op::Add, &[x, real]),
                b.apply(Op::Add, &[y, imaginary]),
                b.apply_int(Op::Add, current[2], 1),
            ]
        });
        output(b, i, finals[2]);
        Vec::new()
    })
}

#[test]
fn lanes_leave_a_loop_on_their_own_trips() {
    for dtype in [DType::F32, DType::F64] {
        check_noise(&mandelbrot(dtype), |_, length| length);
    }
}

#[test]
fn idle_lanes_touch_no_memory() {
    for (dtype, shift) in [(DType::U8, 3), (DType::F32, 3), (DType::F64, -3), (DType::I16, -40)] {
        let kernel = over_lanes(DType::I32, |b, i| {
            let [source, target] = [false, true].map(|writable| b.buffer(dtype, writable));
            let (moved, count) = (b.apply_int(Op::Add, i, shift), b.define(Source::Argument(0)));
            let unsigned = [moved, count].map(|value| b.cast(value, DType::U32));
            let inside = b.apply(Op::Lt, &unsigned);
            b.when(inside, |b| {
                let mut at = group(b, source, moved, 3);
                let values = b.load_several(at, 3);
                at.memory = target;
                b.store(at, &values);
            });
            Vec::new()
        });
        check_noise(&kernel, |_, length| 3 * length);
    }
}

#[test]
fn a_branch_that_no_lane_takes_does_not_run() {
    let kernel = over_lanes(DType::I32, |b, i| {
        let (target, zero) = (b.buffer(DType::I32, true), b.constant(0i32));
        let chosen = b.apply_int(Op::Eq, i, 16);
        b.when(chosen, |b| {
            let uniform = input(b, DType::I32, zero);
            let sum = b.apply(Op::Add, &[uniform, i]);
            b.store(Address::new(target, zero), &[sum]);
        });
        Vec::new()
    });
    check_noise(&kernel, |_, length| usize::from(length > 16));
}

#[test]
fn branches_and_loops_nest() {
    for &dtype in &DType::PLAIN[1..] {
        let kernel = over_lanes(DType::I32, |b, i| {
            let (x, start, end) = (input(b, dtype, i), input(b, DType::I32, i), input(b, DType::I32, i));
            let (table, count) = (b.buffer(dtype, false), b.define(Source::Argument(0)));
            let (small, long) = (b.apply_int(Op::Lt, x, 70), b.apply_int(Op::Lt, count, 20));
            let (zero, three, no) = (b.constant(0i32), b.constant(3i32), b.constant(false));
            let results = b.branch(small, |b, taken| {
                if !taken {
                    return b.branch(long, |b, taken| vec![if taken { x } else { b.int(dtype, 9) }, long, i]);
                }
                b.repeat((start, end, 3), &[x, no, zero], |b, k, outer| {
                    let entry = b.load(Address::new(table, k));
                    let goes_on = b.apply_int(Op::Lt, entry, 90);
                    b.exit_unless(goes_on);
                    let sum = b.repeat((zero, three, 1), &outer[..1], |b, _, inner| {
                        vec![b.apply(Op::Add, &[inner[0], entry])]
                    });
                    vec![sum[0], b.apply(Op::Not, &[outer[1]]), k]
                })
            });
            results.iter().for_each(|&result| output(b, i, result));
            vec![(Op::Add, results[2])]
        });
        check_noise(&kernel, |slot, length| if slot == 3 { 100 } else { length.max(1) });
    }
}

#[test]
fn variables_of_a_loop_change_at_once() {
    let kernel = over_lanes(DType::I32, |b, i| {
        let (zero, one, count) = (b.constant(0i32), b.constant(1i32), b.define(Source::Argument(0)));
        let finals = b.repeat((zero, count, 1), &[zero, one, i], |_, _, now| vec![now[1], now[2], now[0]]);
        finals.into_iter().for_each(|value| output(b, i, value));
        Vec::new()
    });
    check_noise(&kernel, |_, length| length);
}
