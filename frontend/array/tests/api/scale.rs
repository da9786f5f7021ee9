//! Graphs that are deep, wide or heavily shared.

use fusewire::prelude::*;

use crate::{assert_everywhere, ramp};

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let work = || {
        let one = Array::from(vec![1i32; 3]);
        let chain = (0..30_000).fold(one.clone(), |total, _| total + &one);
        for name in ["reference", "multicore"] {
            assert_eq!(Target::named(name).unwrap().eval(&chain).unwrap().to_vec().unwrap(), [30_001; 3]);
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap();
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
fn threads_share_a_target_and_a_lazy_array() {
    let shared = ramp([10_000]).cast::<i32>().cumsum(0);
    for target in crate::targets() {
        let shared = shared.to_dyn().typed::<i32>() + 0;
        std::thread::scope(|scope| {
            for offset in 0..8 {
                let (target, shared) = (&target, &shared);
                scope.spawn(move || {
                    if offset == 3 {
                        target.force(shared).unwrap();
                    }
                    assert_eq!(
                        target.eval(shared.max(0) + offset).unwrap().to_scalar().unwrap(),
                        49_995_000 + offset
                    );
                });
            }
        });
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
