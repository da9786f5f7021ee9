//! Software drivers that lack what many real GPUs lack. Each is named by the environment, in place of the
//! system's drivers for its API, so no other process sees it.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::{NO_DISK_CACHE, Result, binary, build, debian, run};

/// Vulkan with no 64-bit types, few buffers, and subgroups of 4.
pub fn swiftshader(arguments: &[OsString]) -> Result {
    let root = debian::unpacked("swiftshader", &["chromium-common"])?;
    let manifest = root.join("usr/lib/chromium/vk_swiftshader_icd.json");
    let mut task = task(arguments)?;
    // Older loaders know only the second name.
    run(task.env("VK_DRIVER_FILES", &manifest).env("VK_ICD_FILENAMES", &manifest))
}

/// OpenCL's embedded profile, with no `f64`, subnormals or exact division. It is Debian 13's, of Mesa 25.
pub fn rusticl(arguments: &[OsString]) -> Result {
    // rusticl reads its built-in functions from a fixed path. They are SPIR-V, which any release can use.
    if !Path::new("/usr/lib/clc/spirv64-mesa3d-.spv").exists() {
        debian::install(&["libclc-15"])?;
    }
    let root = debian::unpacked_from("trixie", "rusticl", &["mesa-opencl-icd"])?;
    // It looks for clang's headers in `../lib/clang` from clang's library, which Debian keeps one folder deeper.
    if !root.join("usr/lib/lib").exists() {
        run(Command::new("ln").args(["--symbolic", "."]).arg(root.join("usr/lib/lib")))?;
    }
    let mut command = match arguments {
        [first, program, rest @ ..] if first == "run" => {
            let mut command = debian::under_loader(&root, Path::new(program));
            command.args(rest);
            command
        }
        _ => {
            run(&mut build(&["fusewire-conformance"]))?;
            let mut suite = debian::under_loader(&root, &binary("debug", "fusewire-conformance")?);
            suite.args(["--target", "opencl"]).args(arguments).envs(NO_DISK_CACHE);
            suite
        }
    };
    // The package also has Clover, which is left out.
    command.env("OCL_ICD_VENDORS", root.join("etc/OpenCL/vendors/rusticl.icd"));
    run(command.env_remove("OCL_ICD_FILENAMES").env("RUSTICL_ENABLE", "llvmpipe"))
}

/// The task or the program that the arguments name, or else the suite on `wgpu`.
fn task(arguments: &[OsString]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    match arguments {
        [first, program, rest @ ..] if first == "run" => {
            command = Command::new(program);
            command.args(rest)
        }
        [first, ..] if !first.as_encoded_bytes().starts_with(b"-") => command.args(arguments),
        _ => command.args(["conformance", "--target", "wgpu"]).args(arguments),
    };
    Ok(command)
}
