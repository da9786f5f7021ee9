//! The suite's binary.

use std::fs;
use std::process::Command;

/// Eight work-items store to one element.
pub const RACY: &str = "%0: i32[1] = kernel[8] in tiles [8] {
    %0: i32[] = input 0
    %1: i32[] = input 1
    return %0, %1
    registers i32, i32
    output 0[#0] = #1
}
return %0";

/// Whether it succeeded, and all that it printed.
pub fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fusewire-conformance"));
    command.args(arguments.split(' ')).env("FUSEWIRE_CACHE", "off");
    command
}

#[track_caller]
fn says(command: &mut Command, succeeds: bool, words: &str) {
    let (succeeded, text) = outcome(command);
    assert!(succeeded == succeeds && text.contains(words), "{text}");
}

#[test]
fn it_reports_its_cases_and_refuses_an_absent_target() {
    says(&mut command("--target multicore --cases 3 --seed 5"), true, "3 cases ran from seed 5: 3 passed");
    says(&mut command("--target abacus"), false, "no target named `abacus`");
}

#[test]
fn with_no_time_it_runs_only_the_first_case() {
    says(&mut command("--target multicore --seconds 0 --seed 5"), true, "from seed 5: 1 passed");
}

#[test]
fn too_few_cases_fail_coverage() {
    says(&mut command("--target reference --cases 3 --seed 5 --coverage"), false, "the cases do not cover");
    says(
        &mut command("--target reference --transforms --cases 3 --seed 5 --coverage"),
        false,
        "reverse rule of",
    );
}

#[test]
fn the_matrix_has_a_column_for_each_target() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut both = command("--target reference --target checked:gpu --cases 30 --seed 5 --json");
    says(both.arg(file.path()), true, " reference    checked:gpu\n");
    let report: serde_json::Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
    let second = &report["targets"][1];
    assert_eq!((&second["name"], &second["cases"]["passed"]), (&"checked:gpu".into(), &30.into()));
    assert_eq!(second["matrix"]["add"]["f32"], "passed");
    assert_eq!(second["matrix"]["add"].get("bool"), None);
}

#[test]
fn a_file_is_replayed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let replay = |target: &str, succeeds, words| {
        says(command(&format!("--target {target} --replay")).arg(file.path()), succeeds, words);
    };
    fs::write(file.path(), RACY).unwrap();
    replay("reference", true, "on reference: passed");
    replay("checked:gpu", false, "races with");
    fs::write(file.path(), RACY.replace("tiles", "piles")).unwrap();
    replay("reference", false, "line 1, column 27: expected `tiles`");
    fs::write(file.path(), format!("without csee\n{RACY}")).unwrap();
    replay("reference", false, "csee");
    fs::write(file.path(), format!("sizes 1\nsizes 2\n{RACY}")).unwrap();
    replay("reference", false, "line 2: the sizes are given twice");
    fs::write(file.path(), RACY.replace("tiles [8]", "tiles [64]")).unwrap();
    replay("checked:tiny-gpu", false, "past the limits");
    let utf16 = "\u{feff}".encode_utf16().chain(RACY.encode_utf16()).flat_map(u16::to_le_bytes);
    fs::write(file.path(), utf16.collect::<Vec<_>>()).unwrap();
    replay("reference", true, "on reference: passed");
}

#[test]
fn accuracy_is_a_table() {
    says(&mut command("--target multicore --accuracy 300"), true, "| `sqrt` | 0.50 | 0.00 |");
}
