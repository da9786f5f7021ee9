//! First results in new processes, whose disk caches an earlier process has filled.

use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::{Engine, Loaded, Sample};
use crate::case::Case;

/// Switches off the disk caches of Fusewire and of the drivers, so that a first call really compiles.
pub const COLD_START: [(&str, &str); 5] = [
    ("FUSEWIRE_CACHE", "off"),
    ("CUDA_CACHE_DISABLE", "1"),
    ("MESA_SHADER_CACHE_DISABLE", "true"),
    ("POCL_KERNEL_CACHE", "0"),
    ("__GL_SHADER_DISK_CACHE", "0"),
];

pub struct Caches {
    folder: TempDir,
    pub are_warm: bool,
}

impl Caches {
    /// Switches every disk cache on for a process.
    pub fn give_to(&self, command: &mut Command) {
        for (name, _) in COLD_START {
            command.env_remove(name);
        }
        for name in ["FUSEWIRE_CACHE", "JAX_COMPILATION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"] {
            command.env(name, self.folder.path().join(name));
        }
        command.env("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0");
    }
}

/// Each sample is a process.
pub struct Processes<'a> {
    engine: &'a dyn Engine,
    workload: &'a str,
    case: &'a Case,
    caches: Caches,
}

impl<'a> Processes<'a> {
    /// Also gives the sample of the process that filled the caches.
    pub fn start(
        engine: &'a dyn Engine,
        workload: &'a str,
        case: &'a Case,
    ) -> Result<Option<(Processes<'a>, Sample)>> {
        let mut caches = Caches { folder: TempDir::new()?, are_warm: false };
        let first = engine.first_result(workload, case, &caches)?;
        caches.are_warm = true;
        Ok(first.map(|first| (Processes { engine, workload, case, caches }, first)))
    }
}

impl Loaded for Processes<'_> {
    fn sample(&mut self, _warm_ups: u32, _calls: u32) -> Result<Sample> {
        Ok(self
            .engine
            .first_result(self.workload, self.case, &self.caches)?
            .expect("the first process had the workload"))
    }
}
