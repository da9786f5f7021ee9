//! Host memory that a CPU reads at its full speed.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, ErrorKind, Result};

const CACHE_LINE: usize = 64;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// A load waits for any earlier store at the same place in a page, and allocators start all large blocks near a
/// page's start. So buffers of at least this size take turns at some places far from there.
const STAGGERED: usize = 16 * PAGE;
const PLACES: [usize; 5] = [2048, 1024, 3072, 1536, 2560];
static TURN: AtomicUsize = AtomicUsize::new(0);

/// Uninitialised bytes that start on a cache line, in huge pages where the system has them.
pub struct HostBlock {
    start: NonNull<u8>,
    allocation: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the block owns its memory.
unsafe impl Send for HostBlock {}
// SAFETY: a shared reference gives only a raw pointer, whose user answers for each access.
unsafe impl Sync for HostBlock {}

impl HostBlock {
    /// Allocates `len` bytes, or gives an error of kind `OutOfMemory`.
    pub fn new(len: usize) -> Result<HostBlock> {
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
        // glibc maps a page-aligned block anew each time, so all but huge ones are aligned here, within some slack.
        let (asked, slack) = if alignment == HUGE_PAGE { (HUGE_PAGE, 0) } else { (1, alignment) };
        let layout =
            Layout::from_size_align(len.saturating_add(slack + skipped), asked).map_err(|_| refused())?;
        // SAFETY: the size is not zero, since it has slack or a huge page.
        let allocation = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or_else(refused)?;
        advise_huge_pages(allocation, len);
        let padding = allocation.addr().get().wrapping_neg() % alignment;
        // SAFETY: the padding is within the slack, and the allocation has room for the skipped bytes too.
        Ok(HostBlock { start: unsafe { allocation.add(padding + skipped) }, allocation, layout })
    }

    /// The first byte.
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for HostBlock {
    fn drop(&mut self) {
        // SAFETY: `new` got this pointer with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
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
