//! Writes the WGSL of the conformance suite's kernels into a folder, for `cargo xtask shaders`. It needs no device.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fusewire::Target;
use fusewire_conformance::Suite;
use fusewire_ir::kernel::Kernel;
use fusewire_ir::legalise::Emulated;
use fusewire_ir::{Capabilities, Family, Scalar};
use fusewire_runtime::{Backend, Device, Error, ErrorKind, Pipeline, Result};

const CASES: u64 = 150;

/// Saves each kernel, and runs none.
struct Recorder {
    device: Device,
    folder: PathBuf,
    written: AtomicUsize,
}

impl Backend for Recorder {
    type Buffer = ();
    type Code = ();

    fn device(&self) -> &Device {
        &self.device
    }

    fn compile(&self, kernel: &Kernel) -> Result<()> {
        let path = self.folder.join(format!("{}.wgsl", self.written.fetch_add(1, Relaxed)));
        // A file that is not WGSL fails the translation.
        let text = self.listing(kernel).unwrap_or_else(|error| error.to_string());
        std::fs::write(path, text).map_err(|error| Error::new(ErrorKind::File, error))
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        fusewire_wgpu::wgsl(kernel, &self.device)
    }

    fn allocate(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn write(&self, (): &mut (), _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read(&self, (): &(), bytes: &mut [u8]) -> Result<()> {
        bytes.fill(0);
        Ok(())
    }

    unsafe fn launch(&self, (): &(), _: u64, _: &[&()], _: &[Scalar]) -> Result<()> {
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

fn main() {
    let folder = std::env::args_os().nth(1).expect("usage: suite_shaders FOLDER [--32-bit]").into();
    let mut capabilities = Capabilities::new(Family::Gpu);
    // Neither Metal nor DX12 has `f64`, and shader model 5.1 has no 64-bit integers either.
    let is_narrow = std::env::args_os().any(|argument| argument == "--32-bit");
    capabilities.emulate(if is_narrow { Emulated::AllWide } else { Emulated::Doubles });
    (capabilities.max_buffers, capabilities.max_shared_bytes) = (30, 32 << 10);
    capabilities.stores_whole_words = true;
    let device = Device::new("recorder", "a recorder of WGSL", false, capabilities);
    let target = Target::new(Pipeline::new(Recorder { device, folder, written: AtomicUsize::new(0) }));
    // Nothing is computed, so the verdicts mean nothing.
    Suite::new(1).cases(0..CASES).max_failures(usize::MAX).shrink_steps(0).run(&target);
}
