//! The wheel for this system, as a release publishes it.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{NO_DISK_CACHE, Result, checkout, emptied, once, python, run, target_folder};

/// On Linux, zig links against an older glibc than the system's.
const TOOLS: [&str; 2] = ["maturin==1.17.3", "ziglang==0.15.2; sys_platform == 'linux'"];

/// glibc 2.17, the oldest that Rust supports. maturin refuses a wheel that needs a newer one, or another library.
const PORTABLE: [&str; 2] = ["--zig", "--compatibility=manylinux2014"];

const PROGRAM: &str = "import fusewire as fw; assert fw.sum(fw.arange(10**6) ** 2 % 7).item() == 1999998";

pub fn task(arguments: &[OsString]) -> Result {
    let tools = once("maturin", &TOOLS.join(" "), |folder| python::create_environment(folder, &TOOLS))?;
    let wheels = emptied(&target_folder()?.join("wheels"))?;
    let mut build = Command::new(python::program(&tools, "maturin"));
    build.args(["build", "--locked", "--out"]).arg(&wheels).current_dir(python::package());
    if cfg!(target_os = "linux") {
        build.args(PORTABLE).env("CARGO_ZIGBUILD_PYTHON_PATH", python::program(&tools, "python"));
    }
    if !arguments.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"--profile")) {
        build.arg("--release");
    }
    run(build.args(arguments))?;
    let wheel = fs::read_dir(wheels)?.next().ok_or("maturin made no wheel")??.path();
    try_out(&wheel)?;
    println!("{} installs and runs", wheel.display());
    Ok(())
}

/// Installs it in a new environment, and runs the package and the command there.
fn try_out(wheel: &Path) -> Result {
    let folder = emptied(&target_folder()?.join("tmp/wheel"))?;
    python::create_environment(&folder, &[wheel])?;
    let installed = |name| {
        let mut command = Command::new(python::program(&folder, name));
        command.current_dir(&folder).env_remove("PYTHONPATH").envs(NO_DISK_CACHE);
        command
    };
    run(installed("python").args(["-c", PROGRAM]))?;
    let photo = checkout().join("frontend/cli/sample/rocket.jpg");
    run(installed("fusewire").args(["filter", "-f", "gradient", "-o", "gradient.png"]).arg(photo))?;
    fs::metadata(folder.join("gradient.png"))
        .map_err(|error| format!("the command wrote nothing: {error}"))?;
    Ok(fs::remove_dir_all(folder)?)
}
