//! The suite's kernels, through the compilers of systems and GPUs that are absent. Nothing is run.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, binary, cargo, checkout, debian, emptied, run, target_folder};

/// Iris Xe and Arc, as `ocloc` names them. Neither has `f64`.
const INTEL_GPUS: [&str; 2] = ["tgllp", "dg2"];

/// The translator is outside the workspace, where its features of naga would go into every build of wgpu.
pub fn shaders() -> Result {
    let folder = target_folder()?.join("shaders");
    for (model, options) in [("6.0", &[][..]), ("5.1", &["--32-bit"])] {
        let sources = emptied(&folder.join(format!("wgsl-{model}")))?;
        run(suite_kernels("wgsl")?.arg(&sources).arg("--cases=150").args(options))?;
        let mut translate = cargo(&["run", "--locked", "--manifest-path=xtask/translate/Cargo.toml"]);
        run(translate.arg("--target-dir").arg(&folder).args(["--", model]).arg(sources))?;
    }
    Ok(())
}

/// Intel's driver lists no device without a GPU, so the source is that for PoCL with `f64` emulated.
pub fn intel(arguments: &[OsString]) -> Result {
    debian::install(&["pocl-opencl-icd", "ocl-icd-libopencl1"])?;
    let root = debian::unpacked("intel", &["intel-opencl-icd"])?;
    let folder = emptied(&target_folder()?.join("tmp/intel"))?;
    let mut write = suite_kernels("opencl")?;
    write.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd").env_remove("OCL_ICD_FILENAMES");
    run(write.env("FUSEWIRE_EMULATE", "f64").arg(&folder).args(arguments))?;

    let sources: Vec<PathBuf> =
        fs::read_dir(&folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    let mut failures = 0;
    for source in &sources {
        for gpu in INTEL_GPUS {
            if let Err(error) = ocloc(&root, gpu, source) {
                eprintln!("{} for {gpu}: {error}", source.display());
                failures += 1;
            }
        }
    }
    if failures > 0 {
        return Err(format!("{failures} compiles of {} kernels failed", sources.len()).into());
    }
    println!("{} kernels were compiled for each of {}", sources.len(), INTEL_GPUS.join(" and "));
    Ok(())
}

fn ocloc(root: &Path, gpu: &str, source: &Path) -> Result {
    let mut ocloc = Command::new(root.join("usr/bin/ocloc"));
    ocloc.args(["compile", "-device", gpu, "-options", "-w", "-output", "binary", "-file"]).arg(source);
    ocloc.current_dir(source.parent().ok_or("the source is in no folder")?);
    let ended = ocloc.env("LD_LIBRARY_PATH", debian::library_path(root)?).output()?;
    if ended.status.success() {
        return Ok(());
    }
    Err(format!("{}\n{}", ended.status, String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()))
        .into())
}

/// Told a family, RADV makes up a device that compiles and does nothing else.
pub fn amd(arguments: &[OsString]) -> Result {
    debian::install(&["mesa-vulkan-drivers", "libvulkan1"])?;
    let folder = emptied(&target_folder()?.join("tmp/amd"))?;
    let mut gcc = Command::new("gcc");
    gcc.args(["-shared", "-fPIC", "-o"]).arg(folder.join("driver.so"));
    run(gcc.arg(checkout().join("xtask/amd/driver.c")))?;
    let manifest = folder.join("driver.json");
    let driver = r#"{"library_path": "./driver.so", "api_version": "1.3.0"}"#;
    fs::write(&manifest, format!(r#"{{"file_format_version": "1.0.0", "ICD": {driver}}}"#))?;
    let mut compile = suite_kernels("vulkan")?;
    // Older loaders know only the second name.
    compile.env("VK_DRIVER_FILES", &manifest).env("VK_ICD_FILENAMES", &manifest);
    compile.env("RADV_FORCE_FAMILY", "navi21").env("MESA_SHADER_CACHE_DISABLE", "true");
    // The compiler then checks its own work.
    run(compile.env("ACO_DEBUG", "validateir,validatera").args(arguments))
}

fn suite_kernels(task: &str) -> Result<Command> {
    run(&mut cargo(&["build", "--workspace", "--example=suite_kernels"]))?;
    let mut command = Command::new(binary("debug/examples", "suite_kernels")?);
    command.arg(task);
    Ok(command)
}
