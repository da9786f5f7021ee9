//! Gives the suite's kernels to compilers whose devices are absent, for `cargo xtask shaders`, `intel` and `amd`.

mod idle;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use fusewire::ir::kernel::Kernel;
use fusewire::ir::legalise::Emulated;
use fusewire::ir::{Capabilities, Family};
use fusewire::runtime::Backend;
use fusewire::{Device, Error, ErrorKind, Result};
use fusewire_conformance::Suite;
use fusewire_opencl::OpenCl;
use fusewire_wgpu::{Api, Wgpu};
use idle::compile_all;

#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    task: Task,
    /// The seed of the cases
    #[arg(long, global = true, default_value_t = 1)]
    seed: u64,
    /// The number of the first case
    #[arg(long, global = true, default_value_t = 0)]
    first: u64,
    /// How many cases
    #[arg(long, global = true, default_value_t = 100)]
    cases: u64,
}

#[derive(Subcommand)]
enum Task {
    /// Writes WGSL as for DX12 and Metal, with no device
    Wgsl {
        folder: PathBuf,
        /// Without 64-bit integers, as for shader model 5.1
        #[arg(long = "32-bit")]
        is_narrow: bool,
    },
    /// Writes OpenCL C as for the first OpenCL device, within the limits of Intel's GPUs
    Opencl { folder: PathBuf },
    /// Makes pipelines on the first Vulkan device
    Vulkan,
}

fn main() -> ExitCode {
    let Options { task, seed, first, cases } = Options::parse();
    let suite = Suite::new(seed).cases(first..first.saturating_add(cases));
    let outcome = match task {
        Task::Wgsl { folder, is_narrow } => write_wgsl(suite, folder, is_narrow),
        Task::Opencl { folder } => write_opencl(suite, folder),
        Task::Vulkan => make_pipelines(suite),
    };
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn write_wgsl(suite: Suite, folder: PathBuf, is_narrow: bool) -> Result<()> {
    let mut capabilities = Capabilities::new(Family::Gpu);
    // Neither Metal nor DX12 has `f64`.
    capabilities.emulate(if is_narrow { Emulated::AllWide } else { Emulated::Doubles });
    (capabilities.max_buffers, capabilities.max_shared_bytes) = (30, 32 << 10);
    capabilities.stores_whole_words = true;
    let device = Device::new("recorder", "a recorder of WGSL", false, capabilities);
    let write = compile_all(suite, device.clone(), move |number, kernel: &Kernel| {
        save(&folder.join(format!("{number}.wgsl")), fusewire_wgpu::wgsl(kernel, &device)?)
    });
    write.map(drop)
}

fn write_opencl(suite: Suite, folder: PathBuf) -> Result<()> {
    let backend = OpenCl::open(None)?;
    let mut capabilities = backend.device().capabilities.clone();
    (capabilities.max_group_size, capabilities.max_shared_bytes) = (256, 64 << 10);
    capabilities.compute_units = 96;
    let device = Device::new("recorder", "a recorder of OpenCL C", false, capabilities);
    let write = compile_all(suite, device, move |number, kernel: &Kernel| {
        save(&folder.join(format!("{number}.cl")), backend.listing(kernel)?)
    });
    write.map(drop)
}

fn make_pipelines(suite: Suite) -> Result<()> {
    let backend = Wgpu::open(Api::Vulkan, None)?;
    let device = backend.device().clone();
    let count =
        compile_all(suite, device.clone(), move |_, kernel: &Kernel| backend.compile(kernel).map(drop))?;
    println!("{count} kernels were compiled for {}", device.description);
    Ok(())
}

fn save(path: &Path, source: String) -> Result<()> {
    fs::write(path, source).map_err(|error| Error::new(ErrorKind::File, error))
}
