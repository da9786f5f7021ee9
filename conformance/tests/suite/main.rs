//! The suite on every target found, the faults that it has found, and proof that it bites.

mod checked;
mod command;
mod derivatives;
mod linalg;
mod mutations;
#[path = "../../examples/new_target/main.rs"]
mod new_target;
#[cfg(feature = "opencl")]
mod oclgrind;
mod regressions;
mod reproducible;
mod rewrites;
mod schedules;
mod small_groups;
mod text;
mod transforms;
mod wrong_backends;
mod wrong_rules;
mod wrong_targets;

use fusewire::{Array, Target};
use fusewire_conformance::{Checked, Report, Suite};

/// A missing device is a reported skip, and a failure when `CI` is set.
fn open(name: &str) -> Option<Target> {
    Checked::register();
    fusewire_skip::unless_absent(Target::named(name))
}

fn passes(name: &str, cases: u64) -> Option<Report> {
    open(name)?;
    let report = Suite::new(1).cases(0..cases).run_named(name).unwrap();
    assert!(report.failures.is_empty(), "{report}");
    assert!(report.passed.cases == cases && report.passed.unsupported <= cases / 20, "{report}");
    Some(report)
}

#[test]
fn multicore_passes_a_run_that_is_broad_and_sharp() {
    let report = passes("multicore", 1000).expect("it needs no device");
    let tally = &report.passed;
    assert_eq!(report.never_generated(), [""; 0]);
    assert!((70..130).contains(&tally.rerun) && tally.unsupported == 0, "{report}");
    assert!(tally.traced > 50 && (1..100).contains(&tally.failed_alike), "{report}");
    assert!(tally.exact > 3 * tally.bounded && tally.exact > 50 * tally.unchecked, "{report}");
}

#[test]
fn x64_passes_at_each_width_here() {
    for device in Target::available().into_iter().filter(|device| device.name.starts_with("x64")) {
        passes(&device.name, 400);
    }
}

#[test]
fn reference_passes() {
    passes("reference", 200);
}

#[cfg(feature = "opencl")]
#[test]
fn opencl_passes() {
    passes("opencl", 25);
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu_passes() {
    passes("wgpu", 50);
}

#[test]
fn the_example_adds_a_target_and_a_pass() {
    new_target::register().unwrap();
    let quarters = Array::from(vec![1.0f32, 2.0]) / Array::constant(4.0);
    let explanation = Target::named("closures").unwrap().explain(&quarters).unwrap();
    assert!(explanation.graph.to_string().contains("const 0.25"), "{explanation}");
    passes("closures", 200);
}
