//! The suite on DX12, under Wine.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::{NO_DISK_CACHE, Result, cargo, run, target_folder};

const TRIPLE: &str = "x86_64-pc-windows-gnu";
const RUSTFLAGS: &str = "CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS";

pub fn dx12(arguments: &[OsString]) -> Result {
    let folder = target_folder()?.join("dx12");
    let script = |name| {
        let mut command = Command::new("bash");
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("dx12").join(name)).arg(&folder);
        command
    };
    run(&mut script("setup.sh"))?;
    // The drivers take nearly all the time, so neither Cranelift nor optimised dependencies would repay their build.
    let mut build =
        cargo(&["build", "--package=fusewire-conformance", "--no-default-features", "--features=wgpu"]);
    build.args(["--config=profile.dev.package.'*'.opt-level=0", "--target", TRIPLE, "--target-dir"]);
    let sysroot = format!("--sysroot={}", folder.join("sysroot").display());
    run(build.arg(folder.join("build")).env(RUSTFLAGS, sysroot))?;
    let suite = folder.join("build").join(TRIPLE).join("debug/fusewire-conformance.exe");
    run(script("run.sh").arg(suite).arg("--target=dx12").args(arguments).envs(NO_DISK_CACHE))
}
