//! The memory that kernels work on.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use fusewire_runtime::{Error, ErrorKind, HostData, Result};

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Memory that kernels can use: an allocation of its own, or the host's data in place.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Allocator(Layout),
    Host { _data: HostData },
}

// SAFETY: the buffer owns its memory, or shares immutable data that is itself `Send`.
unsafe impl Send for Buffer {}
// SAFETY: only a launch writes through a shared reference, and its caller promises that there is no other use.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) fn allocate(len: usize) -> Result<Buffer> {
        let refused = || {
            Error::new(ErrorKind::OutOfMemory, format!("out of memory: the host cannot allocate {len} bytes"))
        };
        let layout = Layout::from_size_align(len.max(1), CACHE_LINE).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(refused)?;
        advise_huge_pages(start, len);
        Ok(Buffer { start, len, owner: Owner::Allocator(layout) })
    }

    pub(crate) fn share(data: &HostData) -> Buffer {
        let bytes = data.bytes();
        Buffer {
            start: NonNull::from(bytes).cast(),
            len: bytes.len(),
            owner: Owner::Host { _data: data.clone() },
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn address(&self) -> u64 {
        self.start.as_ptr().expose_provenance() as u64
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        assert!(matches!(self.owner, Owner::Allocator(_)), "shared host data is read-only");
        assert!(bytes.len() <= self.len, "the write is larger than the buffer");
        // SAFETY: the allocation is large enough, and is borrowed exclusively, so `bytes` lies outside it.
        unsafe { self.start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    pub(crate) fn read(&self, bytes: &mut [u8]) {
        assert!(bytes.len() <= self.len, "the read is larger than the buffer");
        // SAFETY: the buffer is large enough, and `bytes` is borrowed exclusively, so it lies outside it.
        unsafe { self.start.as_ptr().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Owner::Allocator(layout) = self.owner {
            // SAFETY: `allocate` got this pointer with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) }
        }
    }
}

/// Asks for huge pages wherever a whole one fits, which saves 511 of every 512 page faults.
fn advise_huge_pages(start: NonNull<u8>, len: usize) {
    let skipped = start.align_offset(HUGE_PAGE);
    let whole = len.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies in the allocation, and the advice leaves its contents alone. It may be refused.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.add(skipped).as_ptr().cast(), whole, libc::MADV_HUGEPAGE);
        }
    }
}
