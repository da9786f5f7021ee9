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

#[test]
fn a_loop_that_tracks_nothing_does_not_repeat_its_past() {
    let counts = |steps: usize| {
        let (target, mut u) = (cpu(), ramp([300]));
        for step in 0..steps {
            u = u.shift([1], Edge::Wrap) + 1.0;
            assert_eq!(target.eval(u.min(..)).unwrap().to_scalar().unwrap(), step as f32 + 1.0);
        }
        // What was stored unasked does not tie the array to this target.
        assert_eq!(
            Target::named("reference").unwrap().eval(u.min(..)).unwrap().to_scalar().unwrap(),
            steps as f32
        );
        target.stats()
    };
    let (short, long) = (counts(50), counts(500));
    assert_eq!(long.plans, short.plans);
    assert!(long.launches <= 11 * short.launches);
}

#[test]
fn untracked_work_is_stored_only_when_it_is_built_upon() {
    let (target, a) = (cpu(), ramp([300, 24]).floor_mod(3.0));
    let gram = a.matmul(&a.transpose());
    (0..3).for_each(|_| drop(target.eval(&gram).unwrap()));
    assert!(gram.is_lazy());
    drop(target.eval(gram.max(..)).unwrap());
    assert!(!gram.is_lazy());
}

#[test]
fn an_untracked_log_keeps_no_step_alive() {
    let peak = |steps: usize| {
        let (target, mut u, mut log) = (cpu(), ramp([1 << 20]), Vec::new());
        for _ in 0..steps {
            u = target.eval(u + 1.0).unwrap();
            log.push(u.min(..) * 2.0);
        }
        assert_eq!(log[steps / 2].to_scalar().unwrap(), (steps + 2) as f32);
        target.stats().bytes_peak
    };
    assert!(peak(400) < peak(40) * 5 / 2);
}
