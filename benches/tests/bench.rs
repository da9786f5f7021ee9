//! Runs the benchmark at small sizes, for its checks and its output rather than its times.

use std::process::{Command, Output};

use fusewire::Target;
use serde_json::Value;

fn bench(arguments: &[&str]) -> (Output, Vec<Value>) {
    let json = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fusewire-bench"));
    command.args(["--shrink", "30", "--samples", "1", "--json"]).arg(json.path()).args(arguments);
    (command.output().unwrap(), serde_json::from_reader(json).unwrap_or_default())
}

fn column<'a>(timings: &'a [Value], key: &str) -> Vec<&'a str> {
    timings.iter().map(|timing| timing[key].as_str().unwrap()).collect()
}

#[test]
fn every_workload_is_right_on_every_target() {
    let (output, timings) = bench(&[
        "--table", "limits", "--table", "first", "--table", "second", "--table", "other", "--only", "upload",
    ]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    let engines = column(&timings, "engine");
    for device in Target::available().iter().filter(|device| device.name != "reference") {
        assert_eq!(engines.iter().filter(|&&engine| engine == device.name).count(), 28, "{}", device.name);
    }
}

#[test]
fn an_engine_has_the_name_that_it_was_given() {
    let (output, timings) = bench(&["--target", "cpu+fast", "--only", "pi", "--only", "gradient"]);
    assert_eq!(column(&timings, "workload"), ["pi", "gradient", "gradient"]);
    assert_eq!(column(&timings, "engine"), ["cpu+fast", "cpu+fast", "reference"]);
    assert!(timings.iter().all(|timing| timing["median_ms"].is_f64() && timing["first_ms"].is_f64()));
    assert!(String::from_utf8_lossy(&output.stdout).contains(" x reference"));
}

#[test]
fn hand_written_kernels_are_right() {
    if fusewire_skip::unless_absent(Target::open("opencl")).is_none() {
        return;
    }
    let (output, timings) =
        bench(&["--target", "cpu", "--peer", "hand", "--table", "first", "--shrink", "4"]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    assert_eq!(column(&timings, "engine").iter().filter(|&&engine| engine == "hand").count(), 11);
}

#[test]
fn a_new_process_is_timed_and_memory_is_reported() {
    let (_, timings) = bench(&["--target", "cpu", "--only", "process/softmax", "--only", "axpy"]);
    assert_eq!(column(&timings, "workload"), ["axpy", "process/softmax"]);
    assert!(timings[0]["peak_bytes"].as_u64().unwrap() >= 137 * 137 * 4);
}

#[test]
fn an_unknown_name_is_refused() {
    for option in ["--target", "--only"] {
        let (output, _) = bench(&[option, "abacus"]);
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("abacus"));
    }
}

#[test]
fn a_chart_with_nothing_to_compare_is_refused() {
    let (output, _) = bench(&["--peer", "hand", "--chart", "unwritten.svg"]);
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("needs a peer"));
}

#[test]
fn first_results_are_timed_for_each_number_of_threads() {
    let (output, timings) = bench(&["--target", "multicore", "--threads", "1,2", "--only", "cold/scan"]);
    assert!(output.status.success());
    assert_eq!(column(&timings, "workload"), ["cold/scan"; 2]);
    assert_eq!(column(&timings, "engine"), ["multicore/1", "multicore/2"]);
}
