//! Builds for other systems, whether or not the toolchain has their standard libraries.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, cargo, conda, once, output, run, target_folder};

/// The suite spends its time in drivers, Cranelift and libm, so no other dependency would repay being optimised.
const OPTIMISED: [(&str, u8); 5] =
    [("'*'", 0), ("fusewire-libraries", 0), ("cranelift-codegen", 1), ("regalloc2", 1), ("libm", 1)];

/// A cargo command that makes programs for another system.
pub fn build(verb: &str, triple: &str, linker: &str) -> Result<Command> {
    let mut command = cargo(&[verb, "--locked"]);
    command.args(
        OPTIMISED.map(|(name, level)| format!("--config=profile.dev.package.{name}.opt-level={level}")),
    );
    add_target(command.env(setting(triple, "LINKER"), linker), triple, Some(linker))?;
    Ok(command)
}

/// Adds a system to those that a cargo command compiles for. Without a linker, it can only check types.
pub fn add_target(command: &mut Command, triple: &str, linker: Option<&str>) -> Result {
    command.args(["--target", triple]);
    if !Path::new(&rustc(&["--print", "target-libdir", "--target", triple])?).is_dir() {
        command
            .env(setting(triple, "RUSTFLAGS"), format!("--sysroot={}", sysroot(triple, linker)?.display()));
    }
    Ok(())
}

/// The variable that holds one of cargo's settings for a system.
pub fn setting(triple: &str, key: &str) -> String {
    format!("CARGO_TARGET_{}_{key}", triple.to_uppercase().replace('-', "_"))
}

fn rustc(arguments: &[&str]) -> Result<String> {
    output(Command::new("rustc").args(arguments))
}

/// Compiles the standard library from conda-forge's copy of its source.
fn sysroot(triple: &str, linker: Option<&str>) -> Result<PathBuf> {
    let version = rustc(&["--version"])?;
    let release = version.split(' ').nth(1).ok_or("rustc gave no version")?;
    let source = conda::unpacked("rust-src", &[&format!("rust-src={release}")])?;
    let source = source.join("lib/rustlib/src/rust/library");
    let verb = if linker.is_some() { "build" } else { "check" };
    once(&format!("std/{verb}-{triple}"), &version, |sysroot| {
        let work = target_folder()?.join("std/work");
        let mut build = cargo(&[verb, "--quiet", "--locked", "--release", "--target", triple]);
        build.arg("--features=backtrace,panic-unwind").arg("--target-dir").arg(&work);
        build.arg("--manifest-path").arg(source.join("sysroot/Cargo.toml")).env("RUSTC_BOOTSTRAP", "1");
        build.envs(linker.map(|linker| (setting(triple, "LINKER"), linker)));
        run(build.env("RUSTFLAGS", "-Zforce-unstable-if-unmarked -Copt-level=1 -Cdebuginfo=0 -Awarnings"))?;

        let libraries = sysroot.join("lib/rustlib").join(triple).join("lib");
        fs::create_dir_all(&libraries)?;
        for entry in fs::read_dir(work.join(triple).join("release/deps"))? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|extension| extension == "rmeta" || extension == "rlib") {
                fs::rename(entry.path(), libraries.join(entry.file_name()))?;
            }
        }
        if triple.ends_with("windows-gnu") {
            compile_startup_objects(&source, triple, &libraries)?;
        }
        Ok(fs::remove_dir_all(work.join(triple))?)
    })
}

/// MinGW's programs link these two, which cargo does not build.
fn compile_startup_objects(source: &Path, triple: &str, libraries: &Path) -> Result {
    ["rsbegin", "rsend"].into_iter().try_for_each(|name| {
        let mut rustc = Command::new("rustc");
        rustc.args(["-Awarnings", "--emit=obj", "--target", triple]).env("RUSTC_BOOTSTRAP", "1");
        run(rustc.arg(source.join(format!("rtstartup/{name}.rs"))).arg("--out-dir").arg(libraries))
    })
}
