//! The suite in the mode `+reproducible`, where no element has an interval.

use fusewire::prelude::*;
use fusewire_conformance::Suite;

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
