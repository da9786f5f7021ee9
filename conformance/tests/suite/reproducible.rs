//! The suite in the mode `+reproducible`, where no element has an interval.

use fusewire::DType;
use fusewire::ir::{Capabilities, Family};
use fusewire::prelude::*;
use fusewire::runtime::Pipeline;
use fusewire_conformance::{Checked, Suite};
use itertools::Itertools;

use crate::{open, passes};

fn is_exact(name: &str, cases: u64) {
    let Some(report) = passes(&format!("{name}+reproducible"), cases) else { return };
    // Only what is made from the bits of a NaN is in doubt.
    assert!(report.passed.exact > 100 * (report.passed.bounded + report.passed.unchecked), "{report}");
}

#[test]
fn the_cpu_is_exact() {
    is_exact("cpu", 250);
}

#[test]
fn made_up_devices_are_exact() {
    ["checked:tiny-cpu", "checked:tiny-gpu", "checked:tiny-subgroups"]
        .into_iter()
        .for_each(|name| is_exact(name, 120));
}

#[cfg(feature = "wgpu")]
#[test]
fn a_device_that_flushes_subnormals_is_exact() {
    is_exact("wgpu", 12);
}

/// lavapipe has no fused multiply-add, and once took the bits of -1 in its stand-in for a float.
#[cfg(feature = "wgpu")]
#[test]
fn a_square_less_one_keeps_its_sign() {
    let (Some(target), x) = (open("wgpu+reproducible"), Array::from(vec![36f32, 0.5])) else { return };
    assert_eq!(target.eval(x.mul_add(&x, Array::constant(-1.0))).unwrap().to_vec().unwrap(), [1295.0, -0.75]);
}

fn flushing_in_multiply_adds(has_doubles: bool) -> Target {
    let mut device = Capabilities::new(Family::Gpu);
    device.types.retain(|&dtype| has_doubles || dtype != DType::F64);
    (device.max_group_size, device.grain_shift) = (16, 8);
    (device.rounding.flushes_subnormals, device.rounding.divide_half_ulps) = (true, 5);
    Target::new(Pipeline::new(Checked::new("flushing", device)))
}

#[test]
fn a_device_that_flushes_in_multiply_adds_alone_is_exact() {
    let report = Suite::new(3).cases(0..100).run(&flushing_in_multiply_adds(true).reproducible().unwrap());
    assert!(report.failures.is_empty(), "{report}");

    // Addends all but cancel their products, at every scale down to the subnormals.
    let mut random = fastrand::Rng::with_seed(1);
    let mut factors =
        || (0..6000).map(|_| (random.f32() - 0.5) * 2f32.powi(random.i32(-90..20))).collect_vec();
    let [x, y, z] = [factors(), factors(), factors()].map(Array::from);
    let tiny = |exponent| Array::constant(1.3 * 2f32.powi(exponent));
    let programs = [
        x.mul_add(&y, -(&x * &y)),
        x.mul_add(&y, z.mul_add(&x, -(&z * &x))),
        x.mul_add(tiny(-30), -(&x * tiny(-30))),
        (&x * &y).mul_add(tiny(120), tiny(-20)),
        (&x * &z).mul_add(&y, tiny(-120)) / &x,
    ];
    let bits = |target: &Target, program: &Array<f32>| {
        target.eval(program).unwrap().to_vec().unwrap().into_iter().map(f32::to_bits).collect_vec()
    };
    for (program, has_doubles) in programs.iter().cartesian_product([true, false]) {
        let (flushing, wanted) =
            (flushing_in_multiply_adds(has_doubles), bits(&open("reference").unwrap(), program));
        assert!(bits(&flushing, program) != wanted, "the device must get some wrong by itself");
        assert!(bits(&flushing.reproducible().unwrap(), program) == wanted);
    }
}

#[test]
fn a_team_takes_turns_along_rows_that_cannot_be_joined() {
    let [reference, gpu] =
        ["reference", "checked:tiny-subgroups"].map(|name| open(&format!("{name}+reproducible")).unwrap());
    let x = reference.eval(Random::new(2).normal::<f32>([203])).unwrap();
    let energy = (x.reshape([203, 1]) - &x).powi(3).abs().sum(..);
    assert!(gpu.explain(&energy).unwrap().to_string().contains("has_long_rows: true"));
    assert_eq!(gpu.eval(&energy).unwrap().to_vec(), reference.eval(&energy).unwrap().to_vec());
}

#[test]
fn a_long_combiner_is_not_repeated_in_a_gpus_kernel() {
    let [reference, gpu] =
        ["reference", "checked:gpu"].map(|name| open(&format!("{name}+reproducible")).unwrap());
    let x = reference.eval(Random::new(4).uniform::<f32>([301])).unwrap();
    let total =
        fusewire::reduce(&x, 0, Array::constant(0f32), |a, b| (0..40).fold(a + b * 0.5, |x, _| x.sin()));
    assert!(gpu.explain(&total).unwrap().to_string().contains("after combining by levels"));
    assert_eq!(gpu.eval(&total).unwrap().to_vec(), reference.eval(&total).unwrap().to_vec());
}

#[test]
fn the_pairs_of_many_points_are_not_stored() {
    let points = open("cpu").unwrap().eval(Random::new(3).normal::<f32>([20_000])).unwrap();
    let pulls = (points.reshape([20_000, 1]) - &points).sin().exp();
    let explained =
        open("cpu+reproducible").unwrap().explain((pulls.sum(1), pulls.sum(..))).unwrap().to_string();
    assert!(explained.contains("f32[20000]") && !explained.contains("f32[400000000]"), "{explained}");
}

#[test]
fn derivatives_and_batches_are_exact() {
    let report = Suite::new(2).cases(0..40).transforms().run(&open("cpu+reproducible").unwrap());
    assert!(report.failures.is_empty(), "{report}");
}

#[test]
fn a_team_keeps_the_order_of_rows_that_it_holds() {
    let reference = open("reference+reproducible").unwrap();
    let gpu = Target::open("checked:gpu+reproducible").unwrap();
    for length in [52, 301, 2000] {
        let x = Random::new(1).normal::<f32>([3, length]);
        let x = reference.eval(x).unwrap();
        let shares = x.exp() / x.exp().sum_keepdims(1) - (x.cumsum(1) * &x).sum_keepdims(1);
        let launches = gpu.stats().launches;
        assert_eq!(gpu.eval(&shares).unwrap().to_vec(), reference.eval(&shares).unwrap().to_vec());
        assert!(length > 1000 || gpu.stats().launches == launches + 1);
    }
}

#[test]
fn the_idle_work_items_of_a_long_sum_of_columns_make_no_trips() {
    let cpu = open("cpu+reproducible").unwrap();
    let gpu = Target::open("checked:gpu+reproducible").unwrap();
    let sums = Array::<i32>::positions([42_001, 50], 0).cast::<f32>().sqrt().sum(0);
    let explained = gpu.explain(&sums).unwrap().to_string();
    assert!(explained.contains("trips: 32"), "it must be a loop of loops: {explained}");
    assert_eq!(gpu.eval(&sums).unwrap().to_vec(), cpu.eval(&sums).unwrap().to_vec());
}
