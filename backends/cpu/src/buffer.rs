//! The memory that kernels work on.

use std::ptr::NonNull;

use fusewire_runtime::{HostBlock, HostData, Result};

/// Memory that kernels can use: an allocation of its own, or the host's data in place.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Own { _block: HostBlock },
    Host { _data: HostData },
}

// SAFETY: the buffer owns its memory, or shares immutable data that is itself `Send`.
unsafe impl Send for Buffer {}
// SAFETY: only a launch writes through a shared reference, and its caller promises that there is no other use.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) fn allocate(len: usize) -> Result<Buffer> {
        let block = HostBlock::new(len)?;
        Ok(Buffer { start: block.start(), len, owner: Owner::Own { _block: block } })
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

    pub(crate) fn bytes(&self, len: usize) -> &[u8] {
        assert!(len <= self.len, "the read is larger than the buffer");
        // SAFETY: the buffer is large enough, and the caller of a launch that writes it promises no other use.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), len) }
    }

    pub(crate) fn bytes_mut(&mut self, len: usize) -> &mut [u8] {
        assert!(matches!(self.owner, Owner::Own { .. }) && len <= self.len, "these bytes cannot be written");
        // SAFETY: the allocation is large enough, and is borrowed exclusively. Its user writes before it reads.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), len) }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        assert!(matches!(self.owner, Owner::Own { .. }), "shared host data is read-only");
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
