//! The generated OpenCL is clean under Oclgrind, which simulates a device and reports on its standard error.

use std::process::Command;

use fusewire::{Error, ErrorKind};

use super::command::{RACY, outcome};

/// All that the suite's binary and Oclgrind print. `None` is a reported skip.
fn simulate(arguments: &[&str]) -> Option<(bool, String)> {
    let absent = |error| Error::new(ErrorKind::Unavailable, format!("oclgrind: {error}"));
    fusewire_skip::unless_absent(Command::new("oclgrind").arg("--version").output().map_err(absent))?;
    let mut command = Command::new("oclgrind");
    command.args(["--data-races", "--uninitialized", "--check-api", "--max-errors", "5"]);
    // Oclgrind cannot run some of the intrinsics that its own optimiser makes.
    command.args(["--build-options", "-cl-opt-disable"]);
    command.args([env!("CARGO_BIN_EXE_fusewire-conformance"), "--target", "oclgrind", "--threads", "1"]);
    // The OpenCL library is loaded by name as the program runs, which Oclgrind's preloading does not reach.
    Some(outcome(
        command.args(arguments).env("OPENCL_DYLIB_PATH", "liboclgrind-rt.so").env("FUSEWIRE_CACHE", "off"),
    ))
}

#[test]
fn generated_kernels_are_clean() {
    let Some((passed, text)) = simulate(&["--small", "--seed", "1", "--cases", "25"]) else { return };
    assert!(passed && text.contains("(Oclgrind Simulator)"), "{text}");
    assert!(!text.contains("Kernel:") && !text.contains("runtime error"), "{text}");
}

#[test]
fn a_race_would_show() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), RACY).unwrap();
    let Some((_, text)) = simulate(&["--replay", file.path().to_str().unwrap()]) else { return };
    assert!(text.contains("data race") && text.contains("Kernel:"), "{text}");
}
