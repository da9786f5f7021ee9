//! Kernels that their caller runs itself, where a launch would cost more than the work.

use std::num::NonZeroUsize;

use fusewire_ir::kernel::Kernel;
use fusewire_runtime::{Backend, Result};
use smallvec::SmallVec;

use crate::code::{CACHE, Code};
use crate::{Multicore, X64};

/// A kernel of one group, compiled for this processor's widest vectors.
pub struct Direct(Code);

impl Direct {
    /// Compiles it.
    pub fn new(kernel: &Kernel) -> Result<Direct> {
        let threads = Some(NonZeroUsize::MIN);
        let backend =
            X64::widest().map_or_else(|| Multicore::new(threads), |set| Multicore::x64(set, threads))?;
        backend.compile(kernel).map(Direct)
    }

    /// Runs it on this thread, with the address of each buffer and then the bits of each scalar.
    ///
    /// # Safety
    /// The arguments must suit the kernel, and each of its accesses must be in range.
    #[inline]
    pub unsafe fn call(&self, arguments: &[u64]) {
        let mut all = SmallVec::<[u64; 8]>::from_slice(arguments);
        all.push(CACHE);
        // SAFETY: the code is borrowed, and the caller promises the rest.
        unsafe { self.0.entry.call(all.as_ptr(), 0) }
    }
}
