//! The memory that kernels work on.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use fusewire_runtime::{Error, ErrorKind, HostData, Result};

const CACHE_LINE: usize = 64;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// A load waits for any earlier store at the same place in a page, and allocators start all large blocks near a
/// page's start. So buffers of at least this size take turns at some places far from there.
const STAGGERED: usize = 16 * PAGE;
const PLACES: [usize; 5] = [2048, 1024, 3072, 1536, 2560];
static TURN: AtomicUsize = AtomicUsize::new(0);

/// Memory that kernels can use: an allocation of its own, or the host's data in place.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Allocator(NonNull<u8>, Layout),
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
        let (alignment, skipped) = match len {
            ..STAGGERED => (CACHE_LINE, 0),
            _ => (
                if len < HUGE_PAGE { PAGE } else { HUGE_PAGE },
                PLACES[TURN.fetch_add(1, Ordering::Relaxed) % PLACES.len()],
            ),
        };
        let layout =
            Layout::from_size_align(len.max(1).saturating_add(skipped), alignment).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let block = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(refused)?;
        advise_huge_pages(block, layout.size());
        // SAFETY: the block has room for the skipped bytes too.
        Ok(Buffer { start: unsafe { block.add(skipped) }, len, owner: Owner::Allocator(block, layout) })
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
        assert!(matches!(self.owner, Owner::Allocator(..)), "shared host data is read-only");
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
        if let Owner::Allocator(block, layout) = self.owner {
            // SAFETY: `allocate` got this pointer with this layout.
            unsafe { alloc::dealloc(block.as_ptr(), layout) }
        }
    }
}

/// Asks for huge pages wherever a whole one fits, which saves 511 of every 512 page faults.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn advise_huge_pages(start: NonNull<u8>, len: usize) {
    let whole = len / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies in the allocation, and the advice leaves its contents alone. It may be refused.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.as_ptr().cast(), whole, libc::MADV_HUGEPAGE);
        }
    }
}
