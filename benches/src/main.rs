//! Times Fusewire's targets and its peers on the same workloads and data, and checks their results.

mod case;
mod engine;
mod measure;
mod report;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use fusewire::Target;
use itertools::Itertools;

use crate::engine::{Compiled, Engine, Peer};
use crate::workloads::{Scale, WORKLOADS};

/// Times the workloads, and checks every timed result.
#[derive(Parser)]
#[command(name = "fusewire-bench", version)]
struct Options {
    /// A target to time [default: every compiled target found]
    #[arg(long = "target", value_name = "T")]
    targets: Vec<String>,
    /// Also time NumPy. If python3 lacks it, it is installed in the folder FUSEWIRE_PEERS_VENV, or in your cache
    #[arg(long)]
    peers: bool,
    /// Write an array of {workload, engine, median_ms, first_ms}
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// A workload to run [default: all]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|w| w.name)))]
    only: Vec<String>,
    /// How many samples each median is taken over
    #[arg(long, value_name = "N", default_value = "7")]
    samples: NonZeroUsize,
    /// Divide each side by N and each length by its square, for a quick check whose times mean little
    #[arg(long, value_name = "N", default_value = "1")]
    shrink: NonZeroUsize,
}

/// Switches off the disk caches of Fusewire and of the drivers, so that a first call really compiles.
const COLD_START: [(&str, &str); 5] = [
    ("FUSEWIRE_CACHE", "off"),
    ("CUDA_CACHE_DISABLE", "1"),
    ("MESA_SHADER_CACHE_DISABLE", "true"),
    ("POCL_KERNEL_CACHE", "0"),
    ("__GL_SHADER_DISK_CACHE", "0"),
];

fn main() -> Result<()> {
    for (name, value) in COLD_START {
        // SAFETY: no other thread exists yet.
        unsafe { env::set_var(name, value) };
    }
    let options = Options::parse();
    let engines = engines(&options)?;
    let (mut timings, mut failures) = (Vec::new(), 0);
    for on_gpu in [false, true] {
        let rivals = engines.iter().map(Box::as_ref).filter(|engine| engine.on_gpu() == on_gpu).collect_vec();
        if rivals.is_empty() {
            continue;
        }
        let scale = Scale::new(on_gpu, options.shrink);
        let chosen =
            WORKLOADS.iter().filter(|w| options.only.is_empty() || options.only.contains(&w.name.into()));
        let rows: Vec<_> = chosen.map(|w| measure::row(w, &scale, &rivals, options.samples)).try_collect()?;
        println!("{}", report::table(on_gpu, &rivals, &rows));
        failures += rows.iter().map(|row| row.failures.len()).sum::<usize>();
        timings.extend(rows.into_iter().flat_map(|row| row.timings));
    }
    if let Some(path) = &options.json {
        fs::write(path, serde_json::to_string_pretty(&timings)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(failures == 0, "{failures} of the runs failed");
    Ok(())
}

fn engines(options: &Options) -> Result<Vec<Box<dyn Engine>>> {
    let mut names = options.targets.clone();
    if names.is_empty() {
        names.extend(
            Target::available().into_iter().map(|device| device.name).filter(|name| name != "reference"),
        );
    }
    let mut engines: Vec<Box<dyn Engine>> = Vec::new();
    for name in names.iter().unique() {
        engines.push(Box::new(Compiled::new(name)?));
    }
    if options.peers {
        engines.extend(Peer::install_all()?.into_iter().map(|peer| Box::new(peer) as _));
    }
    Ok(engines)
}
