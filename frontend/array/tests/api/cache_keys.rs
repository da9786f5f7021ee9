//! Programs that differ in one respect never share a plan or a kernel, and folding changes no answer.

use fusewire::Passes;
use fusewire::prelude::*;
use itertools::{Itertools, iproduct};

use crate::{fresh_cpu_targets, fresh_targets, targets};

fn square(seed: u64) -> Array<i32> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_vec((0..144).map(|_| random.i32(-99..99)).collect(), [12, 12]).unwrap()
}

/// All run on one target, forwards and then backwards, so that each finds every other in the caches.
fn assert_told_apart(targets: Vec<Target>, programs: &[Array<i32>]) {
    let run = |target: &Target, program: &Array<i32>| {
        let result = target.eval(program).unwrap();
        (result.shape().unwrap(), result.to_vec().unwrap())
    };
    let reference = Target::named("reference").unwrap();
    let wanted = programs.iter().map(|program| run(&reference, program)).collect_vec();
    assert!(wanted.iter().unique().count() > programs.len() / 3, "the programs are too alike");
    for (target, k) in iproduct!(&targets, (0..programs.len()).chain((0..programs.len()).rev())) {
        assert_eq!(run(target, &programs[k]), wanted[k], "program {k} on {target:?}");
    }
}

#[test]
fn every_wiring_of_the_same_nodes_is_its_own_program() {
    let [a, b, c] = [0, 1, 2].map(square);
    let wirings = (0..4).map(|_| 0..3).multi_cartesian_product().map(|picks| {
        let first = [&a, &b, &c][picks[0]] - [&a, &b, &c][picks[1]];
        let earlier = [&a, &b, &first];
        earlier[picks[2]] / earlier[picks[3]] - (&a * &c - &b) * &first
    });
    assert_told_apart(fresh_cpu_targets(), &wirings.collect_vec());
}

#[test]
fn every_attribute_of_an_operation_is_part_of_the_key() {
    let (a, b) = (square(3), square(4));
    let edges = [Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Constant(0), Edge::Constant(1)];
    let mut programs = Vec::new();
    // Offsets up to 8 are compiled in, and larger ones are arguments, where equal numbers share a symbol.
    for (offset, edge) in iproduct!([[0, 1], [1, 0], [0, -1], [9, 10], [10, 9], [9, 9], [12, 9]], edges) {
        programs.push(a.shift(offset, edge));
    }
    for (axis, start, stride) in iproduct!(0..2, [5, 6], [1, -1]) {
        programs.push(a.section(axis, start, 5, stride));
    }
    for axis in 0..2 {
        programs.extend([
            a.sum(axis),
            a.max(axis),
            a.argmin(axis),
            a.cumsum(axis),
            a.sort(axis),
            a.argsort(axis),
        ]);
        programs.extend([a.reverse(axis), concatenate([&a, &b], axis), concatenate([&b, &a], axis)]);
        programs.push(scan(&a, axis, Array::<i32>::constant(0), |x, y| x ^ y));
    }
    programs.extend([[8, 18], [18, 8]].map(|shape| a.reshape(shape).sum(0)));
    programs.extend([
        a.cast::<u8>().cast(),
        a.cast::<i8>().cast(),
        a.transpose(),
        a.matmul(&b),
        b.matmul(&a),
    ]);
    programs.extend([2, 3].map(|trips| for_each(trips, &a, |_, x| x * 2 + trips)));
    // Constants that compare as equal floats.
    programs.extend([0.0f32, -0.0].map(|zero| (a.cast::<f32>() * Array::constant(zero)).bitcast()));
    programs.extend([0x7fc0_0000, 0x7fc0_0001].map(|nan| {
        cond(a.gt(0), Array::<f32>::constant(f32::from_bits(nan)), b.bitcast::<u32>().cast::<f32>()).bitcast()
    }));
    assert_told_apart(fresh_cpu_targets(), &programs);
    assert_told_apart(fresh_targets(), &programs[..10]);
}

#[test]
fn the_passes_are_part_of_the_key() {
    let program = (square(5) + 1) * square(6);
    for target in fresh_cpu_targets() {
        let unfused = target.with_passes(Passes::default().without("fuse").unwrap());
        let launches = [&target, &unfused, &target].map(|variant| {
            let before = target.stats().launches;
            drop(variant.eval(&program).unwrap());
            target.stats().launches - before
        });
        assert_eq!(launches, [1, 2, 1]);
    }
}

fn shifted(row: &[i32], offset: isize, edge: Edge<i32>) -> Vec<i32> {
    let len = row.len() as isize;
    let read = |at: isize| match edge {
        Edge::Constant(fill) => usize::try_from(at).ok().and_then(|at| row.get(at).copied()).unwrap_or(fill),
        Edge::Clamp => row[at.clamp(0, len - 1) as usize],
        Edge::Wrap => row[at.rem_euclid(len) as usize],
        _ => row[at.rem_euclid(2 * len).min(2 * len - 1 - at.rem_euclid(2 * len)) as usize],
    };
    (0..len).map(|at| read(at + offset)).collect()
}

#[test]
fn no_edge_rule_moves_across_another_or_across_arithmetic() {
    let row = (0..7).map(|k| k * k + 3).collect_vec();
    let shifts =
        iproduct!([-9, -2, 2], [Edge::Clamp, Edge::Wrap, Edge::Mirror, Edge::Constant(0)]).collect_vec();
    let (mut programs, mut wanted, array) = (Vec::new(), Vec::new(), Array::from(row.clone()));
    for (&(first, inner), &(second, outer), added) in iproduct!(&shifts, &shifts, [0, 5]) {
        let between = array.shift([first], inner);
        programs.push(if added == 0 { between } else { between + added }.shift([second], outer));
        wanted.push(shifted(
            &shifted(&row, first, inner).iter().map(|x| x + added).collect_vec(),
            second,
            outer,
        ));
    }
    for target in targets() {
        let found = target.eval(&programs).unwrap().iter().map(|array| array.to_vec().unwrap()).collect_vec();
        assert_eq!(found, wanted, "{target:?}");
    }
}

#[test]
fn a_folded_result_has_the_bits_of_a_compiled_one() {
    type Binary = fn(&Array<f32>, &Array<f32>) -> Array<f32>;
    let operations: [Binary; 12] = [
        |x, y| x + y,
        |x, y| x * y - x,
        |x, y| x / y,
        |x, y| x % y,
        |x, y| x.floor_div(y),
        |x, y| x.floor_mod(y),
        |x, y| x.minimum(y),
        |x, y| x.pow(y),
        |x, y| x.sin() + y.exp(),
        |x, y| x.round() * y.log(),
        |x, y| (x.cast::<i32>() / y.cast::<i32>()).cast(),
        |x, y| (x.cast::<i8>() << y.cast::<i8>()).cast(),
    ];
    let values = [0.0, -0.0, 1e-40, -1.0, 2.5, 9.0, -3e9, 1e30, f32::INFINITY, f32::NAN];
    let (left, right): (Vec<f32>, Vec<f32>) = iproduct!(values, values).unzip();
    let bits = |x: f32| if x.is_nan() { f32::NAN } else { x }.to_bits();
    for (target, (number, operation)) in iproduct!(&fresh_cpu_targets(), operations.iter().enumerate()) {
        let compiled = target.eval(operation(&left.clone().into(), &right.clone().into())).unwrap();
        for ((&x, &y), compiled) in left.iter().zip(&right).zip(compiled.to_vec().unwrap()) {
            let folded = target.eval(operation(&Array::constant(x), &Array::constant(y))).unwrap();
            assert_eq!(
                bits(folded.to_scalar().unwrap()),
                bits(compiled),
                "operation {number} of {x} and {y}"
            );
        }
    }
}
