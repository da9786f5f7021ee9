//! Windows programs, built with MinGW and run under Wine.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{NO_DISK_CACHE, Result, checkout, cross, debian, once, run, target_folder};

const TRIPLE: &str = "x86_64-pc-windows-gnu";

pub fn task(arguments: &[OsString]) -> Result {
    match arguments {
        [first, rest @ ..] if first == "test" => test(rest),
        [first, rest @ ..] if first == "command" => run(program("fusewire")?.args(rest)),
        _ => run(program("fusewire-conformance")?.args(arguments)),
    }
}

pub fn dx12(arguments: &[OsString]) -> Result {
    run(program("fusewire-conformance")?.env("FUSEWIRE_TEST_VKD3D", "1").arg("--target=dx12").args(arguments))
}

/// The command's tests, and the selected libraries' own.
fn test(arguments: &[OsString]) -> Result {
    let wine = set_up()?;
    let mut tests = cargo_for_windows("test")?;
    tests.env(cross::setting(TRIPLE, "RUNNER"), script("run.sh")).env("WINE_FOLDER", wine);
    run(tests.args(["--no-fail-fast", "--lib", "--test=cli", "--"]).args(arguments).envs(NO_DISK_CACHE))
}

fn program(name: &str) -> Result<Command> {
    let wine = set_up()?;
    // With an example, cargo gives the dependencies the features that they have in tests.
    run(cargo_for_windows("build")?.args(["--bin", name, "--example=new_target"]))?;
    let mut command = Command::new(script("run.sh"));
    command.arg(target_folder()?.join(TRIPLE).join(format!("debug/{name}.exe")));
    command.env("WINE_FOLDER", wine).envs(NO_DISK_CACHE).current_dir(checkout());
    Ok(command)
}

fn set_up() -> Result<PathBuf> {
    debian::install(&["gcc-mingw-w64-x86-64-win32", "xvfb", "xauth", "unzip"])?;
    let recipe = fs::read_to_string(script("setup.sh"))? + &fs::read_to_string(script("bridge.c"))?;
    once("wine", &recipe, |folder| run(Command::new("bash").arg(script("setup.sh")).arg(folder)))
}

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("wine").join(name)
}

fn cargo_for_windows(verb: &str) -> Result<Command> {
    let mut command = cross::build(verb, TRIPLE, "x86_64-w64-mingw32-gcc")?;
    command.args(
        ["cli", "conformance", "cpu", "reference", "runtime"]
            .map(|name| format!("--package=fusewire-{name}")),
    );
    // It holds the image formats' generic code, which is slow to optimise.
    command.arg("--config=profile.dev.package.fusewire-cli.opt-level=0");
    Ok(command)
}
