//! Tests of the array API.

mod aliasing;
mod apply;
mod cache_keys;
mod complex;
mod components;
mod control;
mod drivers;
mod errors;
mod exact;
mod failures;
mod functions;
mod fusion;
mod growth;
mod halves;
mod indexing;
mod interrupts;
mod kernels;
mod masks;
mod modules;
mod numpy;
mod passes;
mod policy;
#[cfg(target_os = "linux")]
mod processes;
mod reproducible;
mod scale;
mod thresholds;
mod totals;
mod updates;
mod values;
mod watchdog;

use fusewire::prelude::*;
use itertools::Itertools;

/// Every target here. One that is absent is a reported skip, and a failure in CI.
fn targets() -> Vec<Target> {
    let open = |name| fusewire_skip::unless_absent(Target::named(name));
    let targets = ["reference", "multicore", "cpu", "opencl", "wgpu"].into_iter().filter_map(open);
    targets.unique_by(|target| target.device().name.clone()).collect()
}

/// Every compiling target here, with counts that start at zero.
fn fresh_targets() -> Vec<Target> {
    targets()[1..].iter().map(|target| Target::open(&target.device().name).unwrap()).collect()
}

/// The compiling targets that need no driver.
fn fresh_cpu_targets() -> Vec<Target> {
    let names = ["multicore", "cpu"].map(|name| Target::named(name).unwrap().device().name.clone());
    names.iter().dedup().map(|name| Target::open(name).unwrap()).collect()
}

/// Whether this is a process that runs only the calling test. If not, it runs the test in one, which must pass.
fn in_own_process() -> bool {
    const MARK: &str = "FUSEWIRE_TEST_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
    alone.args([&test, "--exact", "--include-ignored", "--nocapture"]).env(MARK, "1");
    let output = alone.stderr(std::process::Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{}\n{report}", output.status);
    false
}

#[track_caller]
fn assert_everywhere<T: fusewire::Element + PartialEq>(array: &Array<T>, expected: &[T]) {
    for target in targets() {
        assert_eq!(target.eval(array).unwrap().to_vec().unwrap(), expected, "on {target:?}");
    }
}

/// 0, 1, 2 and so on, as data.
fn ramp<const N: usize>(shape: [usize; N]) -> Array<f32> {
    Array::from_vec((0..shape.iter().product()).map(|k: usize| k as f32).collect(), shape).unwrap()
}
