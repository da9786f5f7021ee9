//! Software drivers that lack what many real GPUs lack. Each is named by the environment, in place of the
//! system's drivers for its API, so no other process sees it.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

use crate::{Result, debian, run};

/// Vulkan with no 64-bit types, few buffers, and subgroups of 4.
pub fn swiftshader(arguments: &[OsString]) -> Result {
    let root = debian::unpacked("swiftshader", &["chromium-common"])?;
    let manifest = root.join("usr/lib/chromium/vk_swiftshader_icd.json");
    let mut task = task("wgpu", arguments)?;
    // Older loaders know only the second name.
    run(task.env("VK_DRIVER_FILES", &manifest).env("VK_ICD_FILENAMES", &manifest))
}

/// OpenCL's embedded profile, with no `f64`, subnormals or exact division.
pub fn rusticl(arguments: &[OsString]) -> Result {
    // rusticl reads its built-in functions and clang's headers from fixed paths. Neither is a driver.
    debian::install(&["libclc-15", "libclang-common-15-dev"])?;
    let root = debian::unpacked("rusticl", &["mesa-opencl-icd"])?;
    let vendors = root.join("vendors");
    fs::create_dir_all(&vendors)?;
    // The package also has Clover, which is left out.
    fs::copy(root.join("etc/OpenCL/vendors/rusticl.icd"), vendors.join("rusticl.icd"))?;
    let mut task = task("opencl", arguments)?;
    task.env("OCL_ICD_VENDORS", vendors).env_remove("OCL_ICD_FILENAMES");
    run(task.env("LD_LIBRARY_PATH", debian::library_path(&root)?).env("RUSTICL_ENABLE", "llvmpipe"))
}

/// The task or the program that the arguments name, or else the suite on `target`.
fn task(target: &str, arguments: &[OsString]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    match arguments {
        [first, program, rest @ ..] if first == "run" => {
            command = Command::new(program);
            command.args(rest)
        }
        [first, ..] if !first.as_encoded_bytes().starts_with(b"-") => command.args(arguments),
        _ => command.args(["conformance", "--target", target]).args(arguments),
    };
    Ok(command)
}
