//! Linux on 64-bit Arm, under qemu.

use std::ffi::OsString;
use std::process::Command;

use crate::{NO_DISK_CACHE, Result, cross, debian, run, target_folder};

const TRIPLE: &str = "aarch64-unknown-linux-gnu";
const QEMU: &str = "qemu-aarch64";

/// A common server's core. qemu's default has pointer authentication, which is very slow to emulate.
const MACHINE: [(&str, &str); 2] =
    [("QEMU_CPU", "neoverse-n1"), ("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")];

/// The code that depends on the processor, and its tests. Both tasks select the same, so they share one build.
const SELECTION: [&str; 6] = [
    "--package=fusewire",
    "--package=fusewire-conformance",
    "--package=fusewire-cpu",
    "--package=fusewire-libraries",
    "--no-default-features",
    "--features=fusewire-conformance/cpu,fusewire/libraries",
];

pub fn task(arguments: &[OsString]) -> Result {
    debian::install(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-user"])?;
    match arguments {
        [first, rest @ ..] if first == "test" => test(rest),
        _ => conformance(arguments),
    }
}

fn test(arguments: &[OsString]) -> Result {
    let mut tests = cargo_for_arm("test")?;
    tests.env(cross::setting(TRIPLE, "RUNNER"), QEMU).envs(MACHINE).envs(NO_DISK_CACHE);
    if arguments.first().is_none_or(|first| first == "--") {
        tests.arg("--tests");
    }
    run(tests.arg("--no-fail-fast").args(arguments))
}

fn conformance(arguments: &[OsString]) -> Result {
    // With an example, cargo gives the dependencies the features that they have in tests.
    run(cargo_for_arm("build")?.args(["--bin=fusewire-conformance", "--example=new_target"]))?;
    let suite = target_folder()?.join(TRIPLE).join("debug/fusewire-conformance");
    run(Command::new(QEMU)
        .envs(MACHINE)
        .envs(NO_DISK_CACHE)
        .arg(suite)
        .arg("--target=multicore")
        .args(arguments))
}

fn cargo_for_arm(verb: &str) -> Result<Command> {
    let mut command = cross::build(verb, TRIPLE, "aarch64-linux-gnu-gcc")?;
    command.args(SELECTION);
    Ok(command)
}
