//! The suite on every target found, the faults that it has found, and proof that it bites.

mod checked;
mod regressions;
mod wrong_targets;

use std::io::Write;
use std::process::Command;

use fusewire::Target;
use fusewire_conformance::{Checked, Report, Suite};

/// A missing device is a reported skip, and a failure when `CI` is set.
fn open(name: &str) -> Option<Target> {
    let report = |error: &fusewire::Error| {
        assert!(std::env::var_os("CI").is_none(), "{error}");
        let _ = writeln!(std::io::stderr(), "skipped: {error}");
    };
    Checked::register();
    Target::named(name).inspect_err(report).ok()
}

fn passes(name: &str, cases: u64) -> Option<Report> {
    let report = Suite::new(1).cases(0..cases).run(&open(name)?);
    assert!(report.failures.is_empty(), "{report}");
    assert_eq!(report.passed.cases, cases);
    Some(report)
}

#[test]
fn multicore_passes_a_run_that_is_broad_and_sharp() {
    let report = passes("multicore", 1000).expect("it needs no device");
    let tally = &report.passed;
    assert_eq!(tally.unused_operations(), [""; 0]);
    assert!(tally.traced > 50 && (1..100).contains(&tally.failed_alike), "{report}");
    assert!(tally.exact > 3 * tally.bounded && tally.exact > 50 * tally.unchecked, "{report}");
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
fn the_command_reports_its_cases_and_refuses_an_absent_target() {
    let run = |target| {
        let arguments = ["--target", target, "--cases", "3", "--seed", "5"];
        Command::new(env!("CARGO_BIN_EXE_fusewire-conformance")).args(arguments).output().unwrap()
    };
    let (present, absent) = (run("multicore"), run("abacus"));
    assert!(present.status.success());
    assert!(String::from_utf8_lossy(&present.stdout).contains("3 cases ran from seed 5: 3 passed"));
    assert!(!absent.status.success());
    assert!(String::from_utf8_lossy(&absent.stderr).contains("no target named `abacus`"));
}
