//! Fusewire's SIMD multicore back end.
//!
//! ```text
//! Kernel -> vector form -> machine code        -> groups on threads
//!           `vector`       `cranelift` or `x64`   `launch`
//! ```

mod abandon;
mod buffer;
mod code;
mod cranelift;
mod direct;
mod launch;
#[cfg(test)]
mod tests;
mod vector;
mod x64;

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fusewire_ir::kernel::Kernel;
use fusewire_ir::{Capabilities, Family, Scalar};
use fusewire_runtime::{
    Backend, Device, Error, ErrorKind, HostData, Result, check_interrupt, is_interruptible,
};
use smallvec::SmallVec;

use crate::abandon::{Loops, watch, without_polls};
use crate::buffer::Buffer;
use crate::code::{CACHE, Code, STREAM};
use crate::cranelift::Compiler;
pub use crate::direct::Direct;
use crate::launch::Launcher;
use crate::x64::Level;

/// A launch that touches this many bytes pushes its own output out of the caches, so a large output is written
/// around them.
const CACHE_BYTES: usize = 24 << 20;
const LARGE_OUTPUT: usize = 4 << 20;

/// Compiles kernels to vector code, and runs them on this machine's cores.
pub struct Multicore {
    device: Device,
    emitter: Emitter,
    launcher: Launcher,
}

/// An x86 instruction set with vectors wider than Cranelift's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum X64 {
    /// AVX2, with FMA and BMI2.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
}

impl X64 {
    /// The widest that this processor has.
    pub fn widest() -> Option<X64> {
        Level::native().map(|level| if level.is_avx512() { X64::Avx512 } else { X64::Avx2 })
    }
}

enum Emitter {
    Cranelift(Compiler),
    X64(Level),
}

impl Emitter {
    fn compile(&self, kernel: &Kernel) -> Result<Code> {
        match self {
            Emitter::Cranelift(compiler) => compiler.compile(kernel),
            Emitter::X64(level) => level.compile(kernel),
        }
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        match self {
            Emitter::Cranelift(compiler) => compiler.listing(kernel),
            Emitter::X64(level) => Ok(level.listing(kernel)),
        }
    }
}

impl Multicore {
    /// Opens the back end with Cranelift, and this many threads or one for each core. The thread that launches a
    /// kernel is one of them, and the others start when a launch first needs them.
    pub fn new(threads: Option<NonZeroUsize>) -> Result<Multicore> {
        let compiler = Compiler::native()?;
        let processor = format!("{} processor", compiler.architecture());
        Ok(Multicore::with("multicore", &processor, Emitter::Cranelift(compiler), threads))
    }

    /// Opens the back end as [`Multicore::new`] does, but with one of x86's wide instruction sets.
    pub fn x64(set: X64, threads: Option<NonZeroUsize>) -> Result<Multicore> {
        let (name, features, level) = match set {
            X64::Avx2 => ("x64:avx2", "AVX2, FMA and BMI2", Level::native().map(|_| Level::Avx2)),
            X64::Avx512 => {
                ("x64:avx512", "AVX-512 F, BW, DQ and VL", Level::native().filter(|it| it.is_avx512()))
            }
        };
        let lacking = || {
            let message =
                format!("it needs an x86-64 processor with {features}; `cpu` runs on any processor");
            Error::new(ErrorKind::Unavailable, message)
        };
        let processor =
            format!("x86_64 processor with {}", if set == X64::Avx2 { "AVX2" } else { "AVX-512" });
        Ok(Multicore::with(name, &processor, Emitter::X64(level.ok_or_else(lacking)?), threads))
    }

    fn with(name: &str, processor: &str, emitter: Emitter, threads: Option<NonZeroUsize>) -> Multicore {
        let threads =
            threads.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let machine = match &emitter {
            Emitter::Cranelift(compiler) => compiler.machine(),
            Emitter::X64(level) => level.machine(),
        };
        let mut capabilities = Capabilities::new(Family::Cpu);
        capabilities.compute_units = threads.get().try_into().unwrap_or(u32::MAX);
        capabilities.vector_bytes = capabilities.vector_bytes.max(machine.register_bytes as u32);
        capabilities.vector_registers = machine.registers as u32;
        (capabilities.polls_loops, capabilities.prefetches) = (true, true);
        capabilities.calls_libraries = true;
        let plural = if threads.get() == 1 { "" } else { "s" };
        let device = Device::new(name, format!("{processor}, {threads} thread{plural}"), true, capabilities);
        Multicore { device, emitter, launcher: Launcher::new(threads) }
    }

    /// Refuses a kernel that would give wrong results or overflow a thread's stack.
    fn admit(&self, kernel: &Kernel) -> Result<()> {
        let shared: usize = kernel.shared.iter().map(|array| array.len as usize * array.dtype.bytes()).sum();
        let (items, limit) = (kernel.group_size, self.device.capabilities.max_shared_bytes);
        if items == 1 && shared <= limit {
            return Ok(());
        }
        let message = format!(
            "a processor runs groups of 1 work-item and at most {limit} shared bytes, not {items} and {shared}"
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
        let Some(loops) = Loops::of(kernel) else { return self.emitter.compile(kernel) };
        let mut code = self.emitter.compile(&without_polls(kernel))?;
        code.loops = Some(Box::new(loops));
        Ok(code)
    }

    fn listing(&self, kernel: &Kernel) -> Result<String> {
        self.admit(kernel)?;
        self.emitter.listing(Loops::of(kernel).map(|_| without_polls(kernel)).as_ref().unwrap_or(kernel))
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Buffer::allocate(bytes)
    }

    fn share(&self, data: &HostData) -> Option<Buffer> {
        Some(Buffer::share(data))
    }

    fn on_host<'a>(&self, buffer: &'a Buffer, len: usize) -> Option<&'a [u8]> {
        Some(buffer.bytes(len))
    }

    fn on_host_mut<'a>(&self, buffer: &'a mut Buffer, len: usize) -> Option<&'a mut [u8]> {
        Some(buffer.bytes_mut(len))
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
        let large = code.streamed.iter().any(|&slot| buffers[slot].len() >= LARGE_OUTPUT)
            && buffers.iter().map(|buffer| buffer.len()).sum::<usize>() >= CACHE_BYTES;
        arguments.push(if large { STREAM } else { CACHE });
        // SAFETY: the caller matched the arguments to the kernel, and `code` is borrowed throughout.
        let run = || unsafe { self.launcher.run(code, &arguments, groups, check_interrupt) };
        let Some(loops) =
            code.loops.as_ref().filter(|loops| is_interruptible() && loops.may_run_long(scalars))
        else {
            return run();
        };
        let (code, flag) = (loops.polling(|kernel| self.emitter.compile(kernel))?, AtomicU32::new(0));
        arguments.insert(buffers.len(), flag.as_ptr().expose_provenance() as u64);
        let check = || match flag.load(Relaxed) {
            0 => Ok(()),
            _ => Err(Error::new(ErrorKind::Interrupted, "the launch was abandoned")),
        };
        // SAFETY: as above. This code also reads the flag, which outlives the launch.
        watch(&flag, || unsafe { self.launcher.run(code, &arguments, groups, check) })
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}
