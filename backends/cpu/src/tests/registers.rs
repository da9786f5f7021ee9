//! More live values than any machine has registers for.

use fusewire_ir::kernel::Source;

use super::*;

/// Each value meets its neighbour, and some meet a constant of their own or a value from outside.
fn stir(b: &mut Builder, values: &[Value], outside: &[Value]) -> Vec<Value> {
    let stirred = |k: usize| {
        let (own, next) = (values[k], values[(k + 1) % values.len()]);
        match (b.type_of(own), k % 4) {
            (_, 0) => next,
            (DType::Bool, _) => b.apply(Op::Xor, &[own, outside[k]]),
            (_, 1) => b.apply(Op::Sub, &[next, own]),
            (_, 2) => b.apply(Op::Max, &[own, outside[k]]),
            _ => b.apply_int(Op::Div, next, k as i64),
        }
    };
    (0..values.len()).map(stirred).collect()
}

#[test]
fn spilled_values_survive_loops_and_branches() {
    for dtype in [DType::Bool, DType::U8, DType::I32, DType::F32, DType::I64] {
        for (count, uniform) in [(5, false), (13, true), (18, false), (40, false), (40, true)] {
            let kernel = over_lanes(DType::I32, |b, i| {
                let (zero, length) = (b.constant(0i32), b.define(Source::Argument(0)));
                let place = if uniform { zero } else { i };
                let outside: Vec<_> = (0..count).map(|_| input(b, dtype, place)).collect();
                let (limit, three) = (input(b, DType::I32, place), b.constant(3i32));
                let finals = b.repeat((zero, three, 1), &outside, |b, trip, values| {
                    let (sum, rotated) =
                        (b.apply(Op::Add, &[trip, limit]), [&values[1..], &values[..1]].concat());
                    let (trips, few) = (b.apply_int(Op::And, sum, 3), b.apply_int(Op::Lt, sum, 30));
                    let values =
                        b.branch(
                            few,
                            |b, taken| if taken { stir(b, values, &outside) } else { rotated.clone() },
                        );
                    b.repeat((zero, trips, 1), &values, |b, step, values| {
                        let stirred = stir(b, values, &outside);
                        let goes_on = b.apply(Op::Lt, &[step, length]);
                        b.exit_unless(goes_on);
                        stirred
                    })
                });
                finals.into_iter().for_each(|value| output(b, i, value));
                Vec::new()
            });
            check(&kernel, &[1, 2, 37, 150], |slot, length| {
                noise(kernel.buffers[slot].dtype, length, slot + length)
            });
        }
    }
}
