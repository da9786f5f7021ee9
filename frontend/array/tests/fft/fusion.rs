//! Element-wise work moves into a kernel where that is right, and nowhere else.

use fusewire::prelude::*;
use fusewire::{Passes, fft};

use crate::{assert_near, launches, open, targets, whole_numbers};

/// Each tile of 8 is reversed through a shared array.
fn reversed_in_tiles(input: &Array<i32>) -> Array<i32> {
    parallel_for_each(Extent::new([input.size(0)]).tiled([8]), |item| {
        let (output, tile) = (item.output::<i32>([input.size(0)]), item.shared::<i32>([8]));
        tile.store(item.local(), input.at(item.global()));
        item.barrier();
        output.store(&item.tile_origin()[0] + 7 - &item.local()[0], tile.load(item.local()));
        output
    })
}

/// Checks the results against the interpreter's, and gives the launches.
#[track_caller]
fn checked_launches(target: &Target, arrays: &[Array<i32>]) -> u64 {
    // A target would otherwise store what an earlier evaluation has computed.
    let target = Target::open(&target.device().name).unwrap().with_passes(target.passes().clone());
    let [got, wanted] =
        [&target, &Target::open("reference").unwrap()].map(|target| target.eval(arrays).unwrap());
    for (got, wanted) in got.iter().zip(wanted) {
        assert_eq!(got.to_vec().unwrap(), wanted.to_vec().unwrap());
    }
    target.stats().launches
}

#[test]
fn a_transform_with_its_producer_and_consumer_is_one_kernel() {
    let [x, window, gain] = [&[6, 64][..], &[64], &[6, 1]].map(|shape| whole_numbers(shape).cast::<f32>());
    let filtered = fft::fft(&(&x * &window), 1) * gain.to_complex();
    let power = fft::rfft(&(&x * &window), 1).norm_sqr();
    for target in targets(["opencl", "wgpu"]) {
        assert_eq!((launches(&target, &filtered), launches(&target, &power)), (1, 1), "on {target:?}");
        assert_near(&target.eval(&filtered).unwrap().im().cast(), &filtered.im().cast(), 0.01);
        assert_near(&target.eval(&power).unwrap().sqrt().cast(), &power.sqrt().cast(), 0.001);
    }
}

#[test]
fn maps_and_reshapes_join_a_kernel() {
    let (a, b) = (whole_numbers(&[5, 8]), whole_numbers(&[8]));
    let turned = reversed_in_tiles(&(&a * &b).reshape([40]));
    let scaled = turned.reshape([5, 8]) * &b + Array::positions([5, 8], 0);
    for target in targets(["cpu", "wgpu"]) {
        assert_eq!(checked_launches(&target, std::slice::from_ref(&scaled)), 1);
        assert_eq!(checked_launches(&target, &[scaled.clone(), turned.clone(), &turned + 1]), 1);
        assert_eq!(checked_launches(&target, &[reversed_in_tiles(&scaled.reshape([40])) - &turned]), 2);
        assert_eq!(
            checked_launches(&target, &[reversed_in_tiles(&(b.slice(0, 1..) + 1)) * 2]),
            1,
            "a ragged tile"
        );
    }
    let unfused = open("cpu").unwrap().with_passes(Passes::default().without("fuse").unwrap());
    assert!(checked_launches(&unfused, &[scaled]) > 3);
}

#[test]
fn work_that_needs_other_elements_stays_outside() {
    let (target, a) = (open("cpu").unwrap(), whole_numbers(&[40]));
    let turned = reversed_in_tiles(&a);
    assert_eq!(checked_launches(&target, &[turned.rotate([1]) + &turned]), 2);
    assert_eq!(checked_launches(&target, &[turned.reshape([5, 8]).transpose()]), 2);
    assert_eq!(checked_launches(&target, &[&turned - turned.sort(0)]) - launches(&target, turned.sort(0)), 1);

    let squares = &a * &a;
    let sums = parallel_for_each([40], |item| {
        let sums = item.output::<i32>([40]);
        sums.store(item.global(), item.repeat(40, 0i32, |k, sum| sum + squares.at(k)));
        sums
    });
    assert_eq!(checked_launches(&target, &[sums]), 2, "each square would be computed 40 times");
}

#[test]
fn what_a_kernel_may_leave_out_is_still_zero() {
    type Index = fn(&Array<i32>, &Array<i32>) -> Array<i32>;
    let gaps: [Index; 6] = [
        |tile, local| tile * 8 + local.minimum(6),
        |tile, local| tile * 9 + local,
        |tile, local| tile * 8 + local + 1,
        |tile, local| tile * 7 + local.minimum(6),
        |_, local| local.clone(),
        |tile, local| (tile * 8 + local) * 2,
    ];
    for target in targets(["cpu", "wgpu"]) {
        for index in gaps {
            // This leaves the pool with a buffer of the same size that holds no zeros.
            drop(target.eval(whole_numbers(&[40]) + 100).unwrap());
            let marks = parallel_for_each(Extent::new([40]).tiled([8]), |item| {
                let (marks, shared) = (item.output::<i32>([40]), item.shared::<i32>([9]));
                shared.store(item.local(), 3);
                item.barrier();
                marks.store(index(&item.tile()[0], &item.local()[0]), shared.load(8) + shared.load(0));
                marks
            });
            assert_eq!(checked_launches(&target, &[marks + 1]), 3, "the zeros, the kernel and the sum");
        }
    }
}
