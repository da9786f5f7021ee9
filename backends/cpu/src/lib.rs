//! Fusewire's SIMD multicore back end.
//!
//! ```text
//! Kernel -> vector form -> machine code -> groups on threads
//!           `vector`       `cranelift`     `launch`
//! ```

mod buffer;
mod cranelift;
mod launch;
#[cfg(test)]
mod tests;
mod vector;

use std::num::NonZeroUsize;

use fusewire_ir::kernel::Kernel;
use fusewire_ir::{Capabilities, Family, Scalar};
use fusewire_runtime::{Backend, Device, Error, ErrorKind, HostData, Result};
use smallvec::SmallVec;

use crate::buffer::Buffer;
use crate::cranelift::{Code, Compiler};
use crate::launch::Launcher;

/// Compiles kernels to vector code with Cranelift, and runs them on this machine's cores.
pub struct Multicore {
    device: Device,
    compiler: Compiler,
    launcher: Launcher,
}

impl Multicore {
    /// Opens the back end with this many threads, or with one for each core. The thread that launches a kernel
    /// is one of them, and the others start when a launch first needs them.
    pub fn new(threads: Option<NonZeroUsize>) -> Result<Multicore> {
        let compiler = Compiler::native()?;
        let threads =
            threads.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let mut capabilities = Capabilities::new(Family::Cpu);
        capabilities.compute_units = threads.get().try_into().unwrap_or(u32::MAX);
        let plural = if threads.get() == 1 { "" } else { "s" };
        let description = format!("{} processor, {threads} thread{plural}", compiler.architecture());
        let device = Device::new("multicore", description, true, capabilities);
        Ok(Multicore { device, compiler, launcher: Launcher::new(threads) })
    }

    /// Refuses a kernel that would give wrong results or overflow a thread's stack.
    fn admit(&self, kernel: &Kernel) -> Result<()> {
        let shared: usize = kernel.shared.iter().map(|array| array.len as usize * array.dtype.bytes()).sum();
        let (items, limit) = (kernel.group_size, self.device.capabilities.max_shared_bytes);
        if items == 1 && shared <= limit {
            return Ok(());
        }
        let message = format!(
            "multicore runs groups of 1 work-item and at most {limit} shared bytes, not {items} and {shared}"
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

impl Backend for Multicore {
    type Buffer = Buffer;
    type Code = Code;

    fn device(&self) -> &Device {
        &self.device
    }

    fn compile(&self, kernel: &Kernel) -> Result<Code> {
        self.admit(kernel)?;
        self.compiler.compile(kernel)
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        self.admit(kernel)?;
        self.compiler.listing(kernel)
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Buffer::allocate(bytes)
    }

    fn share(&self, data: &HostData) -> Option<Buffer> {
        Some(Buffer::share(data))
    }

    fn write(&self, buffer: &mut Buffer, bytes: &[u8]) -> Result<()> {
        buffer.write(bytes);
        Ok(())
    }

    fn read(&self, buffer: &Buffer, bytes: &mut [u8]) -> Result<()> {
        buffer.read(bytes);
        Ok(())
    }

    unsafe fn launch(&self, code: &Code, groups: u64, buffers: &[&Buffer], scalars: &[Scalar]) -> Result<()> {
        // This has room for all that the capabilities allow.
        let mut arguments = SmallVec::<[u64; 1024]>::new();
        arguments.extend(buffers.iter().map(|buffer| buffer.address()));
        arguments.extend(scalars.iter().map(|scalar| scalar.bits()));
        // SAFETY: the caller matched the arguments to the kernel, and `code` is borrowed throughout.
        unsafe { self.launcher.run(code.entry, &arguments, groups) }
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}
