use super::*;

fn edge_values(dtype: DType) -> Array {
    let near_powers = [0, 1, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63].map(|power| 1i128 << power);
    let whole = near_powers.into_iter().flat_map(|power| [power - 1, power, -power, -power - 1]);
    let mut values: Array =
        whole.chain([10, 100, 641, -7]).map(|value| Scalar::from_int(dtype, value)).collect();
    if dtype.is_float() {
        let special = [f64::NAN, f64::INFINITY, 0.0, 0.5, 1.5, 2.5, 0.1, 255.9, 1e-40, 5e-324, 2e19, 3e38];
        values.extend(special.into_iter().flat_map(|x| [x, -x]).map(|x| Scalar::from_float(dtype, x)));
    }
    values.sort_by_key(|value| value.bits());
    values.dedup();
    values
}

fn each_operation(mut test: impl FnMut(Op, DType)) {
    for op in Op::all() {
        DType::PLAIN.iter().filter(|&&dtype| op.accepts(dtype)).for_each(|&dtype| test(op, dtype));
    }
}

/// Checks with every pair of edge values in the first two buffers.
fn check_pairs(kernel: &Kernel, lengths: &[usize]) {
    check(kernel, lengths, |slot, length| {
        let values = edge_values(kernel.buffers[slot].dtype);
        let count = values.len();
        (0..length).map(|k| values[(k + slot * (k / count + length)) % count]).collect()
    });
}

#[test]
fn every_operation_is_right_on_edge_values() {
    each_operation(|op, dtype| {
        let kernel = over_lanes(DType::I32, |b, i| {
            let types = [if op == Op::Select { DType::Bool } else { dtype }, dtype, dtype];
            let operands: Vec<_> = types[..op.arity()].iter().map(|&dtype| input(b, dtype, i)).collect();
            let result = b.apply(op, &operands);
            output(b, i, result);
            Vec::new()
        });
        check_pairs(
            &kernel,
            &[&LENGTHS[..], &[edge_values(dtype).len().pow(op.arity().min(2) as u32)]].concat(),
        );
    });
}

#[test]
fn scalar_code_is_right_on_edge_values() {
    each_operation(|op, dtype| {
        if op.arity() <= 2 {
            let mut b = Builder::new(DType::I64, 1);
            let range = (b.constant(0i64), b.argument(DType::I64));
            b.lanes(range, true, |b, i| {
                let operands: Vec<_> = (0..op.arity()).map(|_| input(b, dtype, i)).collect();
                let result = b.apply(op, &operands);
                output(b, i, result);
                Vec::new()
            });
            check_pairs(&b.finish(), &[edge_values(dtype).len().pow(op.arity() as u32)]);
        }
    });
}

#[test]
fn constant_and_uniform_operands_give_the_same_results() {
    each_operation(|op, dtype| {
        let special = matches!(op, Op::Div | Op::Min | Op::Max | Op::Mul | Op::MulHigh | Op::Shl | Op::Shr);
        if !special || (op == Op::Mul && dtype.is_float()) {
            return;
        }
        let values = edge_values(dtype);
        for constants in values.chunks(8) {
            let kernel = over_lanes(DType::I32, |b, i| {
                let (x, zero) = (input(b, dtype, i), b.constant(0i32));
                let uniform = input(b, dtype, zero);
                for operand in constants
                    .iter()
                    .map(|&constant| b.constant(constant))
                    .chain([uniform])
                    .collect::<Vec<_>>()
                {
                    let result = b.apply(op, &[x, operand]);
                    output(b, i, result);
                }
                Vec::new()
            });
            check_pairs(&kernel, &[1, values.len().max(32)]);
        }
    });
}

#[test]
fn every_uniform_bound_gives_the_right_extreme() {
    for dtype in [DType::F32, DType::F64] {
        let kernel = over_lanes(DType::I32, |b, i| {
            let zero = b.constant(0i32);
            let operands = [input(b, dtype, zero), input(b, dtype, i)];
            for op in [Op::Min, Op::Max] {
                let result = b.apply(op, &operands);
                output(b, i, result);
            }
            Vec::new()
        });
        // The buffers start at a place in the edge values that moves with the length.
        let count = edge_values(dtype).len();
        check(&kernel, &Vec::from_iter(count..2 * count), |_, length| {
            edge_values(dtype).into_iter().cycle().skip(length).take(length).collect()
        });
    }
}

#[test]
fn a_fold_of_a_long_body_counts_overlapping_lanes_once() {
    for dtype in [DType::U8, DType::I32, DType::U64] {
        let kernel = over_lanes(DType::I64, |b, i| {
            let x = input(b, dtype, i);
            let mixed = (1..40).fold(x, |mixed, k| {
                let flipped = b.apply_int(Op::Xor, mixed, k);
                b.apply(Op::Add, &[flipped, x])
            });
            output(b, i, mixed);
            vec![(Op::Add, mixed), (Op::Min, mixed), (Op::Xor, b.apply_int(Op::Lt, x, 50))]
        });
        check_noise(&kernel, |_, length| length.max(1));
    }
}

#[test]
fn bytes_divide_exactly_by_every_constant() {
    for (dtype, first) in
        [DType::U8, DType::I8].into_iter().flat_map(|dtype| (0..16).map(move |k| (dtype, 16 * k)))
    {
        let kernel = over_lanes(DType::I32, |b, i| {
            let x = b.cast(i, dtype);
            for divisor in first..first + 16 {
                let quotient = b.apply_int(Op::Div, x, divisor);
                output(b, i, quotient);
            }
            Vec::new()
        });
        check(&kernel, &[256], |_, length| noise(dtype, length, 0));
    }
}

#[test]
fn a_uniform_divisor_is_exact_on_both_sides_of_each_multiple() {
    for dtype in [DType::U8, DType::I16, DType::U16, DType::I32, DType::U32] {
        let kernel = over_lanes(DType::I32, |b, i| {
            let zero = b.constant(0i32);
            let operands = [input(b, dtype, i), input(b, dtype, zero)];
            let quotient = b.apply(Op::Div, &operands);
            output(b, i, quotient);
            Vec::new()
        });
        let divisors: Vec<_> =
            edge_values(dtype).into_iter().map(Scalar::to_int).chain(3..120).filter(|&it| it != 0).collect();
        // The length picks the divisor. The dividends lie around its first and last multiples.
        check(&kernel, &Vec::from_iter(192..192 + divisors.len()), |slot, length| {
            let (divisor, highest) = (divisors[length - 192], Scalar::highest(dtype).to_int());
            let dividend =
                |k: i128| if k % 2 == 0 { k / 6 } else { highest / divisor - k / 6 } * divisor + k % 3 - 1;
            (0..length as i128)
                .map(|k| Scalar::from_int(dtype, if slot == 0 { dividend(k) } else { divisor }))
                .collect()
        });
    }
}

#[test]
fn masks_pass_between_every_two_widths() {
    for (&from, &to) in DType::PLAIN.iter().flat_map(|from| DType::PLAIN.iter().map(move |to| (from, to))) {
        let kernel = over_lanes(DType::I32, |b, i| {
            let (x, y) = (input(b, from, i), input(b, to, i));
            let [odd_x, odd_y] = [x, y].map(|value| {
                let byte = b.cast(value, DType::U8);
                let low = b.apply_int(Op::And, byte, 1);
                let low = b.cast(low, b.type_of(value));
                b.cast(low, DType::Bool)
            });
            let (either, zero) = (b.apply(Op::Xor, &[odd_x, odd_y]), b.int(to, 0));
            for chosen in [b.select(odd_x, y, zero), b.select(either, zero, y), b.cast(either, to)] {
                output(b, i, chosen);
            }
            Vec::new()
        });
        check_noise(&kernel, |_, length| length);
    }
}

#[test]
fn folds_take_every_lane_once() {
    each_operation(|op, dtype| {
        if op.identity(dtype).is_none() {
            return;
        }
        let kernel = over_lanes(DType::I32, |b, i| vec![(op, input(b, dtype, i))]);
        check(&kernel, &LENGTHS, |slot, length| {
            let factor = |x: Scalar| Scalar::from_float(dtype, [-1.0, 2.0, 0.5][x.to_int() as usize % 3]);
            let exact = |x| if op == Op::Mul && dtype.is_float() { factor(x) } else { x };
            noise(dtype, if slot == 0 { length } else { 1 }, length).into_iter().map(exact).collect()
        });
    });
}
