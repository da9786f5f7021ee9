//! Work that would take hours stops when it is told to.

use std::time::{Duration, Instant};

use fusewire::ir::Family;
use fusewire::prelude::*;
use fusewire::{ErrorKind, interruptible};

use crate::{fresh_cpu_targets, fresh_targets, targets};

/// Evaluates until the question has been asked this often, and then checks that the target still works.
#[track_caller]
fn assert_stops(target: &Target, mut questions: u32, endless: &Array<f32>) {
    let should_stop = move || {
        questions = questions.saturating_sub(1);
        questions == 0
    };
    let outcome = interruptible(should_stop, || target.eval(endless)?.to_vec());
    assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::Interrupted), "on {target:?}");
    assert_eq!(target.eval(Array::from(vec![1, 2]) * 2).unwrap().to_vec(), Ok(vec![2, 4]));
}

#[test]
fn a_loop_that_launches_nothing_stops() {
    let pair = (Array::from(vec![1f32]), Array::from(vec![2f32]));
    let swapping = repeat(i32::MAX, pair, |_, (a, b)| (b.clone(), a.clone()));
    let nested =
        repeat(i32::MAX, swapping, |_, pair| repeat(i32::MAX, pair, |_, (a, b)| (b.clone(), a.clone())));
    targets().iter().for_each(|target| assert_stops(target, 100, &nested.0));
}

#[test]
fn one_long_kernel_stops_on_a_processor() {
    let x = Array::from((0..4_000_000).map(|k| k as f32).collect::<Vec<_>>());
    let gaps = (x.insert_axis(1) - &x).abs();
    let wander = |x: &Array<f32>| (x * 3.0).sin();
    let few = x.slice(0, 0..1000);
    let kernel = parallel_for_each(Extent::new([1000]), |item| {
        let results = item.output::<f32>([1000]);
        results.store(item.global(), item.repeat(i32::MAX, few.at(item.global()), |_, x| wander(x)));
        results
    });
    let endless = [
        gaps.sum(1),
        Array::full([10], 0f32).scatter_add(gaps.cast::<i32>(), &gaps),
        Array::full([5000, 1000], 0f32)
            .scatter_add(
                (Array::<i32>::full([1_000_000, 1], 0), Array::<i32>::positions([1000], 0)),
                (Array::<i32>::positions([1_000_000, 1], 0) + Array::<i32>::positions([1000], 0))
                    .cast::<f32>()
                    .sin()
                    .exp()
                    .cos(),
            )
            .reshape([5_000_000]),
        for_each(i32::MAX, &few, |_, x| wander(x)),
        for_each(few.cast::<i32>() + (1 << 30), &few, |_, x| wander(x)),
        for_each(10_000, &few, |_, x| for_each(10_000, x, |_, x| for_each(10_000, x, |_, x| wander(x)))),
        kernel,
    ];
    let mut targets = fresh_cpu_targets();
    targets.extend([1, 3].map(|threads| MulticoreTarget::with_threads(threads).unwrap().into()));
    for target in targets {
        endless.iter().for_each(|endless| assert_stops(&target, 3, endless));
    }
}

#[test]
fn a_loop_that_could_have_been_stopped_gives_the_same_results() {
    let starts = Array::from((1..100).collect::<Vec<i32>>());
    let collatz = |(n, steps): &(Array<i32>, Array<i32>)| (cond((n % 2).eq(0), n / 2, n * 3 + 1), steps + 1);
    let (_, steps) = while_each(i32::MAX, (starts, 0i32), |(n, _)| n.ne(1), collatz);
    for target in fresh_cpu_targets() {
        let watched = interruptible(|| false, || target.eval(&steps)?.to_vec()).unwrap();
        assert_eq!((watched[26], &watched), (111, &target.eval(&steps).unwrap().to_vec().unwrap()));
    }
}

#[test]
fn slow_launches_do_not_pile_up_in_a_queue() {
    let on_gpu = |target: &Target| target.device().capabilities.family == Family::Gpu;
    for target in fresh_targets().into_iter().filter(on_gpu) {
        let elements = if target.device().hardware { 1 << 28 } else { 1 << 22 };
        let slow = |x: &Array<f32>| (0..4).fold(x.clone(), |x, _| (x + 1.0).log().exp().tanh());
        let endless = repeat(i32::MAX, Array::full([elements], 0f32), |_, x| slow(x));
        target.eval(repeat(1, Array::full([elements], 0f32), |_, x| slow(x))).unwrap().to_vec().unwrap();
        // A host that did not wait for the device would have queued all that the driver takes by then.
        let (start, before) = (Instant::now(), target.stats().launches);
        let outcome =
            interruptible(move || start.elapsed() > Duration::from_millis(300), || target.eval(&endless));
        assert_eq!(outcome.map(drop).map_err(|error| error.kind()), Err(ErrorKind::Interrupted));
        let launches = target.stats().launches - before;
        assert!(launches < 1000, "{launches} launches on {target:?}");
    }
}
