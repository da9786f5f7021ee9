//! The emitter for AVX2 and AVX-512.
//!
//! ```text
//! vector form -> machine form -> live values -> registers, bytes
//!                `select`        `lives`        `allocate`, `edges`, `encode`
//! ```
//!
//! Each step is a pass or two over a list. The allocator relies on control flow being structured, which is what
//! lets it work in the same pass as the encoder, and keep constants and spilled values as operands in memory.

mod allocate;
mod edges;
mod encode;
mod form;
mod listing;
mod lives;
mod opcodes;
mod select;

use fusewire_ir::kernel::Kernel;
use fusewire_ir::legalise::expand_faithful_arithmetic;
use fusewire_runtime::{Error, ErrorKind, Result};
use region::Protection;

use self::encode::Image;
use crate::code::{Code, Entry};
use crate::vector::{Machine, Masking, vectorise};

/// An instruction set. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// With FMA and BMI2.
    Avx2,
    /// F, BW, DQ and VL.
    Avx512,
    /// With VBMI's permutations of bytes.
    Avx512WithBytes,
}

impl Level {
    /// The best that this processor and its operating system support.
    #[cfg(target_arch = "x86_64")]
    pub fn native() -> Option<Level> {
        macro_rules! has {
            ($($feature:tt),+) => { $(std::is_x86_feature_detected!($feature))&&+ };
        }
        let levels = [
            (Level::Avx2, has!("avx2", "fma", "bmi2")),
            (Level::Avx512, has!("avx512f", "avx512bw", "avx512dq", "avx512vl")),
            (Level::Avx512WithBytes, has!("avx512vbmi")),
        ];
        levels.into_iter().take_while(|&(_, present)| present).last().map(|(level, _)| level)
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn native() -> Option<Level> {
        None
    }

    pub fn is_avx512(self) -> bool {
        self >= Level::Avx512
    }

    pub fn register_bytes(self) -> usize {
        if self.is_avx512() { 64 } else { 32 }
    }

    fn vector_registers(self) -> usize {
        if self.is_avx512() { 32 } else { 16 }
    }

    pub fn machine(self) -> Machine {
        let masking = if self.is_avx512() { Masking::Registers } else { Masking::WideLanes };
        Machine {
            register_bytes: self.register_bytes(),
            registers: self.vector_registers(),
            masking,
            prefetches: true,
        }
    }

    /// A kernel's bytes, and the buffers that it can write around the cache.
    fn assemble(self, kernel: &Kernel) -> (Image, Vec<usize>) {
        let kernel = expand_faithful_arithmetic(kernel);
        let mut form = select::select(&kernel, &vectorise(&kernel, self.machine()), self);
        lives::prune(&mut form);
        (allocate::assemble(&form, self), form.streamed)
    }

    pub fn listing(self, kernel: &Kernel) -> String {
        listing::listing(&self.assemble(kernel).0)
    }

    /// The code may run only where [`Level::native`] is at least this level.
    pub fn compile(self, kernel: &Kernel) -> Result<Code> {
        let refused =
            |error| Error::new(ErrorKind::OutOfMemory, format!("no memory for a kernel's code: {error}"));
        let (Image { bytes, entry }, streamed) = self.assemble(kernel);
        let mut pages = Pages(region::alloc(bytes.len(), Protection::READ_WRITE).map_err(refused)?);
        let start = pages.0.as_mut_ptr::<u8>();
        // SAFETY: the pages are new and large enough. At `entry` they then hold a function of this type.
        let entry = unsafe {
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            region::protect(start, bytes.len(), Protection::READ_EXECUTE).map_err(refused)?;
            Entry::SystemV(std::mem::transmute::<*mut u8, crate::code::SystemV>(start.add(entry)))
        };
        Ok(Code::new(entry, streamed, pages))
    }
}

struct Pages(region::Allocation);

// SAFETY: the allocation is owned, and any thread may unmap it.
unsafe impl Send for Pages {}
