//! What the examples share: choosing a target, reading and writing pictures, and a window.

#![allow(dead_code, reason = "each example uses a part of this module")]

pub mod picture;
pub mod window;

use anyhow::Result;
use fusewire::Target;

#[derive(clap::Args)]
pub struct TargetOption {
    /// Where to run: reference, multicore, opencl, wgpu, auto... [default: $FUSEWIRE_TARGET, or cpu]
    #[arg(long)]
    target: Option<String>,
}

impl TargetOption {
    pub fn open(&self) -> Result<Target> {
        let target = self.target.as_deref().map_or_else(Target::from_env, Target::named)?;
        println!("on {} ({})", target.device().name, target.device().description);
        Ok(target)
    }
}

/// A default size. The interpreter is hundreds of times slower than compiled code, so it has its own.
pub fn default_size<S>(target: &Target, compiled: S, interpreted: S) -> S {
    if target.device().name == "reference" { interpreted } else { compiled }
}

/// Parses a size that is at least 1.
pub fn positive() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=i32::MAX as u64).into()
}

/// Runs a test on each kind of target. One that is absent is a reported skip, and a failure under CI.
#[cfg(test)]
pub fn on_every_target(test: impl Fn(&Target) -> Result<()>) -> Result<()> {
    use anyhow::Context;

    for name in ["reference", "multicore", "opencl", "wgpu"] {
        if let Some(target) = fusewire_skip::unless_absent(Target::open(name)) {
            test(&target).with_context(|| format!("on {name}"))?;
        }
    }
    Ok(())
}
