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

/// Runs a program, and then twice one of ten times the size. Gives the most bytes that were held.
#[track_caller]
fn grows_with_the_job(size: usize, program: impl Fn(&Target, usize)) -> u64 {
    let target = cpu();
    let [small, large, again] = [size, 10 * size, 10 * size].map(|size| {
        program(&target, size);
        target.stats()
    });
    let counts = format!("{small:?}, and then {large:?}");
    assert!(large.launches <= 20 * small.launches && large.bytes_made <= 20 * small.bytes_made, "{counts}");
    assert_eq!(again.compiles, large.compiles, "{counts}");
    large.bytes_peak
}

#[test]
fn a_clock_that_a_reduction_advances_keeps_each_time() {
    let peak = grows_with_the_job(40, |target, steps| {
        let (mut u, mut times) = (ramp([100_000]).cast::<i64>(), vec![Array::full([0usize; 0], 0i64)]);
        for step in 0..steps {
            u = tracked(target, u.shift([1], Edge::Wrap) + 1);
            target.compute(&u).unwrap();
            times.push(tracked(target, &times[step] + u.min(..)));
        }
        target.compute(&times[steps]).unwrap();
        assert_eq!(target.eval(&times[9]).unwrap().to_scalar().unwrap(), 45);
    });
    assert!(peak < 30 * 800_000, "{peak} bytes");
}

#[test]
fn assignments_of_changing_length_share_their_kernels() {
    grows_with_the_job(20, |target, steps| {
        let mut array = target.eval(&(ramp([1 << 16]) * 0.0)).unwrap();
        for step in 0..steps {
            let updated = array.update_at([step], &[1], &(ramp([1000 - step]) + 1.0));
            target.assign(&mut array, updated).unwrap();
        }
        assert_eq!(target.eval(&array).unwrap().to_vec().unwrap()[999], (1001 - steps) as f32);
        assert!(target.stats().compiles < 20, "{:?}", target.stats());
    });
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
    grows_with_the_job(3, |target, uses| {
        let a = ramp([2100, 24]).floor_mod(3.0);
        let gram = tracked(target, a.matmul(&a.transpose()));
        for scale in 0..uses {
            target.compute(tracked(target, (&gram * scale as f32).max(..))).unwrap();
        }
        assert!(!gram.is_lazy());
    });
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
    let peak = grows_with_the_job(300, |target, count| {
        let points = ramp([count, 5]);
        let differences = points.reshape([count, 1, 5]) - (&points + 1.0).reshape([1, count, 5]);
        let nearest = target.eval(&(&differences * &differences).sum(2).min(1)).unwrap();
        assert_eq!(nearest.to_vec().unwrap(), vec![5.0; count]);
    });
    assert!(peak < 1 << 20, "{peak} bytes");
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

#[test]
fn a_held_array_that_would_fail_does_not_stop_the_others() {
    let peak = grows_with_the_job(40, |target, steps| {
        let (mut u, mut log) = (ramp([100_000]), Vec::new());
        let doomed =
            tracked(target, u.gather(Array::<i32>::positions([100_000], 0) + 1, Edge::Error).sum(..));
        for _ in 0..steps {
            u = tracked(target, u + 1.0);
            target.compute(&u).unwrap();
            log.push(tracked(target, u.max(..)));
        }
        assert!(target.eval(&doomed).is_err());
    });
    assert!(peak < 30 * 400_000, "{peak} bytes");
}
