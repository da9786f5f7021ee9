//! Derivatives and batches of the suite's programs, on every target found.

use fusewire_conformance::Suite;

use crate::open;

fn passes(name: &str, cases: u64) {
    let Some(target) = open(name) else { return };
    let report = Suite::new(1).transforms().cases(0..cases).run(&target);
    assert!(report.failures.is_empty() && report.passed.unsupported <= cases / 20, "{report}");
    let tally = report.passed.transforms.as_ref().expect("it ran transforms");
    assert!(tally.tangents_checked > 0 && tally.inner_products > 0 && tally.batched_checked > 0, "{report}");
}

#[test]
fn cpu_passes() {
    passes("cpu", 60);
}

#[test]
fn the_kernel_interpreter_passes() {
    passes("checked:tiny-gpu", 20);
}

#[cfg(feature = "opencl")]
#[test]
fn opencl_passes() {
    passes("opencl", 4);
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu_passes() {
    passes("wgpu", 8);
}

/// These batch an applied function that counts beside a loop.
#[test]
fn cases_that_once_failed_pass() {
    for case in [5138, 6756] {
        let report = Suite::new(31).transforms().cases(case..case + 1).run(&open("cpu").unwrap());
        assert!(report.failures.is_empty() && report.passed.cases == 1, "{report}");
    }
}
