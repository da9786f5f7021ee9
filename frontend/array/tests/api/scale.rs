//! Graphs that are deep, wide or heavily shared.

use fusewire::prelude::*;

use crate::{assert_everywhere, fresh_cpu_targets, fresh_targets, ramp};

fn check_chain(len: i32, stack_bytes: usize) {
    let work = move || {
        let one = Array::from(vec![1i32; 3]);
        let chain = (0..len).fold(one.clone(), |total, _| total + &one);
        for target in fresh_cpu_targets().into_iter().chain(Target::open("reference")) {
            assert_eq!(target.eval(&chain).unwrap().to_vec().unwrap(), [len + 1; 3]);
        }
        let graph = Target::open("reference").unwrap().explain(&chain).unwrap().to_string();
        assert!(graph.lines().count() > len as usize);
        assert_eq!(chain.to_string(), format!("[{0} {0} {0}]", len + 1));
    };
    std::thread::Builder::new().stack_size(stack_bytes).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    check_chain(30_000, 1 << 20);
}

#[test]
#[ignore = "slow: cargo xtask faults"]
fn a_million_operations_build_run_print_and_drop_on_a_small_stack() {
    check_chain(1_000_000, 2 << 20);
}

/// Each kind of link that one array can have to an earlier one.
#[test]
fn a_chain_of_any_kind_drops_on_a_small_stack() {
    let links: [fn(Array<i32>) -> Array<i32>; 7] = [
        |x| x.reverse(0),
        |x| x.gather(&x, Edge::Error),
        |x| x.filter(&x.gt(0)),
        |x| Array::full([x.sum(0).to_size()], 1),
        |x| for_each(2, Array::from(vec![0]), |_, sum| sum + x.sum(0)),
        |x| repeat(2, &x, |_, x| x + 1),
        |x| x.section(0, 0, x.size(0) / 2 + 1, 1),
    ];
    for link in links {
        let work = move || assert_eq!((0..3000).fold(Array::from(vec![1; 9]), |x, _| link(x)).error(), None);
        std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
    }
}

#[test]
fn sharing_does_not_multiply_work() {
    let squared = (0..100).fold(Array::from(vec![3u32; 9]), |x, _| &x * &x + 1);
    assert_everywhere(&squared, &[(0..100).fold(3u32, |x, _| x.wrapping_mul(x).wrapping_add(1)); 9]);
    let smoothed = (0..30)
        .fold(Array::from(vec![1u32; 99]), |x, _| x.shift([-1], Edge::Clamp) + x.shift([1], Edge::Mirror));
    assert_everywhere(&smoothed, &[1 << 30; 99]);
}

#[test]
fn more_inputs_and_scalars_than_a_kernel_can_take() {
    let total = (0..300).map(|k| ramp([5]) * (k % 3) as f32).reduce(|a, b| a + b).unwrap();
    assert_everywhere(&total, &[0.0, 300.0, 600.0, 900.0, 1200.0]);
}

#[test]
fn sixteen_threads_share_a_cold_target_a_lazy_array_and_a_function() {
    for target in fresh_targets().into_iter().chain(Target::open("reference")) {
        let shared = ramp([10_000]).cast::<i32>().cumsum(0);
        let counted = shared.filter(&shared.lt(100));
        let function =
            Function::trace((&shared, 0), |(a, offset)| a.max(0) + counted.sum(0) + offset).unwrap();
        let start = std::sync::Barrier::new(16);
        let work = |thread: i32| {
            start.wait();
            for round in 0..8 {
                if round == thread {
                    target.force((&shared, &counted)).unwrap();
                }
                let len = 10_000 - thread * round;
                let result = function.call(&target, (shared.slice(0, ..len as isize), thread)).unwrap();
                assert_eq!(result.to_scalar(), Ok(len * (len - 1) / 2 + 455 + thread), "{target:?}");
                assert_eq!(target.eval(counted.max(0) + thread).unwrap().to_scalar(), Ok(91 + thread));
            }
        };
        std::thread::scope(|scope| (0..16).for_each(|thread| drop(scope.spawn(move || work(thread)))));
    }
}

#[test]
fn chains_of_views_keep_their_indices_small() {
    let chain = |step: fn(Array<f32>) -> Array<f32>| (0..100).fold(ramp([20]), |x, _| step(x));
    let moved: Vec<f32> = (0..20).map(|k| ((k + 100 * 3 + 7) % 20) as f32).collect();
    assert_everywhere(&chain(|x| x.shift([3], Edge::Wrap)).rotate([7]), &moved);
    assert_everywhere(&chain(|x| x.replicate([2]).slice(0, 3..23)).rotate([7]), &moved);
    // Each step reads one further on, and the last element reflects onto itself.
    assert_everywhere(&chain(|x| x.shift([1], Edge::Mirror)), &[19.0; 20]);
}
