//! No buffer is written while anything can still read what it held.

use fusewire::Passes;
use fusewire::prelude::*;
use itertools::Itertools;

use crate::targets;

const SIDE: usize = 70;

fn start() -> Array<i32> {
    Array::from_vec((0..(SIDE * SIDE) as i32).map(|k| k.wrapping_mul(k * 31 + 7)).collect(), [SIDE, SIDE])
        .unwrap()
}

/// Each keeps the shape, so any buffer fits any result, and most read elements other than the one they write.
fn step(choice: usize, x: &Array<i32>, y: &Array<i32>) -> Array<i32> {
    match choice {
        0 => x + y.transpose(),
        1 => x.reverse(..) - y,
        2 => x.rotate([33, 1]) ^ y,
        3 => x.cumsum(0) + y.sum(1),
        4 => x.clone(),
        _ => repeat(3, (x, y), |_, (x, y)| (y.transpose() + x, x.clone())).0,
    }
}

const CHOICES: usize = 6;

/// Results are kept, overwritten and dropped at random, and are read only at the end.
#[test]
fn kept_results_outlast_any_amount_of_reuse() {
    let history = |target: &Target| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut kept = vec![start(); 6];
        for _ in 0..150 {
            let [x, y, replaced] = [(); 3].map(|()| random.usize(..kept.len()));
            kept[replaced] = target.eval(step(random.usize(..CHOICES), &kept[x], &kept[y])).unwrap();
        }
        kept.iter().map(|array| array.to_vec().unwrap()).collect_vec()
    };
    let all = targets();
    let wanted = history(&all[0]);
    all[1..].iter().for_each(|target| assert!(history(target) == wanted, "{target:?}"));
}

/// Without fusion each value has a buffer, which the program releases after its last use.
#[test]
fn one_program_reuses_only_dead_buffers() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut values = vec![start()];
    for _ in 0..40 {
        let (recent, any) =
            (random.usize(values.len().saturating_sub(3)..values.len()), random.usize(..values.len()));
        values.push(step(random.usize(..CHOICES), &values[recent], &values[any]));
    }
    let outputs = values.into_iter().rev().step_by(5).collect_vec();
    let run =
        |target: &Target| target.eval(&outputs).unwrap().iter().map(|x| x.to_vec().unwrap()).collect_vec();
    let all = targets();
    let wanted = run(&all[0]);
    for target in &all[1..] {
        assert!(run(&target.with_passes(Passes::default().without("fuse").unwrap())) == wanted, "{target:?}");
        assert!(run(target) == wanted, "{target:?}");
    }
}

#[test]
fn a_buffer_may_be_assigned_any_rearrangement_of_itself() {
    for target in targets() {
        let mut buffer = target.allocate::<i32>([SIDE, SIDE]).unwrap();
        buffer.assign(&start()).unwrap();
        for choice in 0..CHOICES {
            let before = Array::from_vec(buffer.array().to_vec().unwrap(), [SIDE, SIDE]).unwrap();
            let own = step(choice, &buffer.array(), &buffer.array());
            buffer.assign(&own).unwrap();
            let wanted = Target::named("reference").unwrap().eval(step(choice, &before, &before)).unwrap();
            assert!(buffer.array().to_vec() == wanted.to_vec(), "step {choice} on {target:?}");
        }
    }
}
