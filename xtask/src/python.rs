//! The Python package, built in place with the rest of the workspace.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{NO_DISK_CACHE, Result, binary, cargo, run, target_folder};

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

fn package() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../frontend/python")
}

/// A Python with the tests' requirements, which are installed again only when they change.
pub fn environment() -> Result<PathBuf> {
    let folder = target_folder()?.join("python");
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    let (wanted, installed) = (package().join("tests/requirements.txt"), folder.join("requirements.txt"));
    if !python.exists() || fs::read(&installed).ok() != Some(fs::read(&wanted)?) {
        run(Command::new(if cfg!(windows) { "python" } else { "python3" })
            .args(["-m", "venv"])
            .arg(&folder))?;
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "--no-compile", "-r"])
            .arg(&wanted))?;
        fs::copy(wanted, installed)?;
    }
    Ok(python)
}
