//! The Python package, built in place with the rest of the workspace.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_EXTENSION};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{NO_DISK_CACHE, Result, binary, cargo, checkout, once, run, target_folder};

pub fn test(arguments: &[OsString]) -> Result {
    let (package, python) = (build("dev")?, environment()?);
    let mut pytest = Command::new(python);
    pytest.args(["-m", "pytest", "--quiet"]).args(arguments);
    pytest.env("FUSEWIRE_BENCH", binary("debug", "fusewire-bench")?);
    run(pytest.current_dir(&package).env("PYTHONPATH", &package).envs(NO_DISK_CACHE))
}

/// Puts the extension beside the package's Python files, and gives the folder to import it from.
/// Unlike maturin, this shares the workspace's build of wgpu and Cranelift.
pub fn build(profile: &str) -> Result<PathBuf> {
    run(&mut cargo(&["build", "--workspace", "--lib", "--bin=fusewire-bench", "--profile", profile]))?;
    let built = target_folder()?
        .join(if profile == "dev" { "debug" } else { profile })
        .join(format!("{DLL_PREFIX}fusewire_python{DLL_SUFFIX}"));
    let extension =
        package().join("fusewire").join(if cfg!(windows) { "_core.pyd" } else { "_core.abi3.so" });
    // Writing over the old file would crash a process that has it loaded.
    if extension.exists() {
        fs::remove_file(&extension)?;
    }
    fs::copy(built, extension)?;
    Ok(package())
}

pub fn package() -> PathBuf {
    checkout().join("frontend/python")
}

/// A Python with the tests' requirements, which are installed again only when they change.
pub fn environment() -> Result<PathBuf> {
    let wanted = package().join("tests/requirements.txt");
    let install = |folder: &Path| create_environment(folder, &[OsStr::new("-r"), wanted.as_os_str()]);
    Ok(program(&once("python", &fs::read_to_string(&wanted)?, install)?, "python"))
}

/// Makes a virtual environment, with what these arguments of pip's name.
pub fn create_environment(folder: &Path, wanted: &[impl AsRef<OsStr>]) -> Result {
    run(Command::new(if cfg!(windows) { "python" } else { "python3" }).args(["-m", "venv"]).arg(folder))?;
    let mut pip = Command::new(program(folder, "python"));
    run(pip.args(["-m", "pip", "install", "--quiet", "--no-compile"]).args(wanted))
}

pub fn program(environment: &Path, name: &str) -> PathBuf {
    environment.join(if cfg!(windows) { "Scripts" } else { "bin" }).join(name).with_extension(EXE_EXTENSION)
}
