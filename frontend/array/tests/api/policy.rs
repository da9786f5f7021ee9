//! What is computed and stored when, so that work and memory grow as the job does.

use fusewire::prelude::*;

use super::{fresh_cpu_targets, ramp};

fn cpu() -> Target {
    fresh_cpu_targets().pop().unwrap()
}

fn tracked<T: fusewire::Element>(target: &Target, array: Array<T>) -> Array<T> {
    target.track(&array).unwrap();
    array
}

#[test]
fn a_log_of_totals_keeps_no_step_alive() {
    let peak = |length: usize, steps: usize| {
        let (target, mut u, mut log) = (cpu(), ramp([length]), Vec::new());
        for _ in 0..steps {
            u = tracked(&target, u.shift([1], Edge::Wrap) + 1.0);
            target.compute(&u).unwrap();
            log.push(tracked(&target, u.max(..)));
        }
        assert_eq!(target.eval(&log[steps / 2]).unwrap().to_scalar().unwrap(), (length + steps / 2) as f32);
        target.stats().bytes_peak
    };
    for length in [10_000, 1_000_000, 1 << 20] {
        assert!(peak(length, 300) < peak(length, 30) * 3 / 2, "for {length} elements");
    }
}

#[test]
fn dear_work_that_is_used_again_is_stored() {
    let target = cpu();
    let a = ramp([2100, 24]).floor_mod(3.0);
    let gram = tracked(&target, a.matmul(&a.transpose()));
    for scale in 0..3 {
        target.compute(tracked(&target, (&gram * scale as f32).max(..))).unwrap();
    }
    assert!(!gram.is_lazy());
}

#[test]
fn a_second_run_of_a_plain_loop_compiles_nothing() {
    let target = cpu();
    let run = |steps: usize| {
        let (mut u, mut v) = (ramp([300]).cast::<i32>(), Array::full([300], 1));
        for _ in 0..steps {
            v = tracked(&target, tracked(&target, &v + &u) ^ 5);
            u = tracked(&target, tracked(&target, u.shift([1], Edge::Wrap)) - &v);
        }
        target.compute(&u).unwrap();
        target.stats().compiles
    };
    let first = run(300);
    assert_eq!(run(300), first);
    assert!(run(3000) <= first * 2);
}

#[test]
fn the_nearest_point_stores_no_pairs() {
    let target = cpu();
    let points = ramp([3000, 5]);
    let differences = points.reshape([3000, 1, 5]) - (&points + 1.0).reshape([1, 3000, 5]);
    let nearest = target.eval(&(&differences * &differences).sum(2).min(1)).unwrap();
    assert_eq!(nearest.to_vec().unwrap(), [5.0; 3000]);
    assert!(target.stats().bytes_peak < 1 << 20, "{:?}", target.stats());
}
